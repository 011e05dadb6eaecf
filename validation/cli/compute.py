"""`lpmdp solve` and `lpmdp project`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lpmdp.errors import ConvergenceWarning, InputError
from lpmdp.validation.cli import messages, options, output


def solve(
    model: options.ModelArgument,
    discount: options.DiscountOption = None,
    temperature: Annotated[
        float, Option(help="The temperature of the soft backup, where 0 gives the hard one.")
    ] = 0.0,
    tol: Annotated[float | None, Option(help="The error to prove. By default near rounding.")] = None,
    seed: options.SeedOption = 0,
    layout: options.LayoutOption = None,
    outcome: options.OutcomeOption = None,
    json: options.JsonOption = False,
) -> None:
    """Compute the optimal values and policy, with a proven error bound."""
    from lpmdp import solvers
    from lpmdp._bellman.backups import values_and_policy
    from lpmdp.validation.catalog import build_model
    from lpmdp.validation.output.display import Heading, Table

    with output.working("solving"):
        mdp = build_model(model, discount, seed, layout, outcome).mdp
        solution = solvers.solve(mdp, temperature, tol)
    states, values = list(map(str, mdp.state_labels)), solution.v.tolist()
    actions = [mdp.action_labels[action] for action in solution.greedy.tolist()]
    if not json:
        rows = list(zip(states, (f"{value:.12g}" for value in values), actions, strict=True))
        title = Heading(f"{mdp.describe()}; temperature {temperature:g}")
        bound = f"Every value is within {solution.error_bound:.2g} of the truth, before rounding for display."
        return output.print_parts([title, Table(("state", "value", "best action"), rows), bound])

    def by_state(by_pair: list[float]) -> dict[str, dict[str, float]]:
        table: dict[str, dict[str, float]] = {state: {} for state in states}
        for state, action, value in zip(
            mdp.pair_states.tolist(), mdp.pair_actions.tolist(), by_pair, strict=True
        ):
            table[states[state]][str(mdp.action_labels[action])] = value
        return table

    result = {"discount": mdp.discount, "temperature": temperature, "error_bound": solution.error_bound}
    tables = {
        "values": dict(zip(states, values, strict=True)),
        "policy": dict(zip(states, actions, strict=True)),
    }
    by_pair = {"q": solution.q} | (
        {"probabilities": values_and_policy(mdp, solution.q, temperature)[1]} if temperature else {}
    )
    return output.print_json(
        result | tables | {name: by_state(vector.tolist()) for name, vector in by_pair.items()}
    )


def project(
    model: Annotated[
        str | None, Argument(help="A model, whose Q* is projected; see `lpmdp solve --help`.")
    ] = None,
    target: Annotated[Path | None, Option(help="Project this vector (.npy or .csv) instead of Q*.")] = None,
    features: options.FeaturesOption = None,
    lookahead: options.LookaheadOption = False,
    weights: options.WeightsOption = "uniform",
    p: options.ExponentOption = "auto",
    method: Annotated[str, Option(help="The method: auto, cvxpy or newton.")] = "auto",
    discount: options.DiscountOption = None,
    temperature: options.TemperatureOption = None,
    seed: options.SeedOption = 0,
    layout: options.LayoutOption = None,
    outcome: options.OutcomeOption = None,
    json: options.JsonOption = False,
) -> None:
    """Project Q*, or any vector, on the features in a weighted L_p norm, with a proven distance."""
    from lpmdp import solvers
    from lpmdp._arguments.checks import as_exponent
    from lpmdp.io import loading
    from lpmdp.validation.catalog import parse_exponents
    from lpmdp.validation.output.display import Heading, Table

    if target is None and model and model.lower().endswith(".npy"):
        target, model = Path(model), None
    with output.working("projecting") as say, messages.collected(ConvergenceWarning) as caught:
        if model is None and target is not None:
            if features is None or p == "auto" or "," in p or lookahead:
                raise InputError("without a model, give --features FILE, one --p NUMBER and no --lookahead")
            exponent = as_exponent(parse_exponents(p)[0])
            masses = None if weights == "uniform" else loading.load_weights(weights)
            vector, columns = loading.load_vector(target), loading.load_features(features)
            result = solvers.project(vector, columns, exponent, masses, method)
        else:
            spec = model or "six-state"
            stated = options.ProblemOptions(
                spec, discount, layout, outcome, features, weights, temperature, seed, lookahead
            )
            problem = stated.problem(p)
            if target is None:
                say("solving the model")
                vector = solvers.solve(problem.mdp, problem.temperature).q
                say("projecting")
            else:
                vector = loading.load_vector(target, problem.mdp)
            vector = vector - problem.q([0] * problem.n_features)
            exponent, result = (
                problem.p,
                solvers.project(vector, problem.features, problem.p, problem.weights, method),
            )
    figures = {name: getattr(result, name) for name in ("distance", "lower_bound", "method", "rank")}
    notes = [f"Warning: {warning}." for warning in caught]
    if json:
        return output.print_json(
            {"p": exponent, **figures, "notes": notes, "theta": result.theta, "dual": result.dual}
        )
    rows = [(index, f"{value:.12g}") for index, value in enumerate(result.theta)]
    title = Heading(
        f"Projection at p = {exponent:g} by {result.method}; the features have rank {result.rank}"
    )
    ends = f"The distance is {result.distance:.12g}, and no theta gets below {result.lower_bound:.12g}."
    return output.print_parts([title, ends, *notes, Table(("feature", "theta"), rows)])
