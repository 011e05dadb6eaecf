"""`lpmdp pvi`, `lpmdp compare` and `lpmdp reproduce`."""

import signal
import threading
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from lpmdp.validation.cli import options, output

StepsOption = Annotated[
    int | None, Option(help="The most PVI steps. By default it follows from the discount.")
]
_DIAGNOSES = {
    "converged": "The steps have shrunk to nothing.",
    "diverged": "Q has grown 1e8 times beyond any value of this MDP.",
    "cycling": "The iterates repeat every {period} steps.",
    "undecided": "The run ended before it converged, diverged or cycled; raise --max-iterations.",
}


def pvi(
    model: options.ModelArgument = "six-state",
    discount: options.DiscountOption = None,
    features: options.FeaturesOption = None,
    lookahead: options.LookaheadOption = False,
    weights: options.WeightsOption = "uniform",
    temperature: options.TemperatureOption = None,
    p: options.ExponentOption = "auto",
    theta0: Annotated[
        Path | None, Option(help="The start (.npy or .csv). By default 0, or ones if 0 is Q*.")
    ] = None,
    max_iterations: StepsOption = None,
    method: Annotated[str, Option(help="The method for the projections: auto, cvxpy or newton.")] = "auto",
    plot: Annotated[Path | None, Option(help="Draw the run in a .png, .pdf or .svg file.")] = None,
    seed: options.SeedOption = 0,
    layout: options.LayoutOption = None,
    outcome: options.OutcomeOption = None,
    json: options.JsonOption = False,
) -> None:
    """Run projected value iteration, and say whether it converges, diverges or cycles."""
    import numpy as np

    from lpmdp import solvers
    from lpmdp.io import loading
    from lpmdp.validation.certificates.truth import Optimum
    from lpmdp.validation.output.display import Heading, Table

    if plot:
        from lpmdp.validation.output import plotting

        plotting.check_picture_path(plot)
    stated = options.ProblemOptions(
        model, discount, layout, outcome, features, weights, temperature, seed, lookahead
    )
    stated.check_output(plot, theta0)
    problem = stated.problem(p)
    at_rest = problem.residual(np.zeros(problem.n_features)) == 0
    start = np.full(problem.n_features, float(at_rest))
    if theta0:
        start = loading.load_vector(theta0, length=len(start))
    interrupted = threading.Event()  # Ctrl-C ends the run after the present step, and the result is shown
    previous = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        with output.working("iterating"):
            run = solvers.projected_value_iteration(
                problem, start, max_iterations, method, callback=lambda *_: interrupted.is_set()
            )
    finally:
        signal.signal(signal.SIGINT, previous)
    history, error = (
        run.history,
        (problem.precise_q(run.theta) - Optimum(problem.mdp, problem.temperature).q).high,
    )
    figures: dict[str, Any] = {
        "iterations": run.iterations,
        "error": problem.norm(error),
        "sup_error": float(abs(error).max()),
        "residual": problem.residual(run.theta),
        "last_step": float(history.steps[-1]),
        "last_expansion": float(history.expansions[-1]) if len(history) > 1 else None,
        "cross_checked": run.cross_checked,
    }
    if json:
        series = {name: getattr(history, name) for name in ("steps", "residuals", "expansions")}
        result = {"diagnosis": run.diagnosis, "period": run.period, "p": problem.p, "theta": run.theta}
        output.print_json(result | figures | {"history": series})
    else:
        table = Table(
            ("at the end", ""), [(name.replace("_", " "), value) for name, value in figures.items()]
        )
        sentence = f"{run.diagnosis}: {_DIAGNOSES[run.diagnosis].format(period=run.period)}"
        output.print_parts([Heading(problem.describe()), sentence, table])
    if plot:
        plotting.save_picture(plotting.plot_iteration(run), plot, dpi=150)
    if interrupted.is_set():
        raise Exit(output.INTERRUPTED)


def compare(
    model: options.ModelArgument = "six-state",
    discount: options.DiscountOption = None,
    features: options.FeaturesOption = None,
    lookahead: options.LookaheadOption = False,
    weights: options.WeightsOption = "uniform",
    temperature: options.TemperatureOption = None,
    p: options.ExponentOption = "auto",
    max_iterations: StepsOption = None,
    solver: Annotated[
        list[str] | None, Option(help="Functions of yours to add as rows, with commas between them.")
    ] = None,
    files: options.WithOption = None,
    seed: options.SeedOption = 0,
    layout: options.LayoutOption = None,
    outcome: options.OutcomeOption = None,
    json: options.JsonOption = False,
) -> None:
    """Compare the best approximation, residual minimisation, PVI, the approximate LP and LSPI."""
    from lpmdp.validation import comparison
    from lpmdp.validation.user_code.files import load_functions

    functions = load_functions(files)
    methods = (
        [options.named_solver(name, functions) for name in ",".join(solver).split(",")] if solver else []
    )
    stated = options.ProblemOptions(
        model, discount, layout, outcome, features, weights, temperature, seed, lookahead, functions
    )
    problem = stated.problem(p)
    rows: list[comparison.MethodResult] = []
    result = None
    try:
        with output.working("comparing") as say:

            def finished(row: comparison.MethodResult) -> None:
                rows.append(row)
                say(f"{len(rows)} of {len(comparison.BUILT_IN_ROWS) + len(methods)} methods done")

            result = comparison.compare(problem, seed, max_iterations, finished, methods=methods)
    finally:  # what is finished is shown, even after Ctrl-C
        if rows:
            output.print_result(result or comparison.Comparison(problem, tuple(rows), ()), json)
    output.exit_if_violated(result.checks)
    if any(row.status == "failed" for row in rows):
        raise Exit(output.NUMERICAL_FAILURE)


def reproduce(
    out: Annotated[Path, Option(help="The folder for the figures and their data.")],
    seeds: Annotated[int, Option(help="How many feature seeds to count the findings over.")] = 100,
    full: Annotated[
        bool, Option("--full", help="Count with uniform features and at temperature 0.1 too.")
    ] = False,
    workers: options.WorkersOption = None,
) -> None:
    """Reproduce the paper's figures, and count how often its findings hold."""
    from lpmdp import validation

    with output.progress_bar("feature seeds") as advance:
        result = validation.reproduce(out, seeds, workers, full, advance)
    output.print_parts([*result.parts(), f"Figures and data are in {out}."])
