"""`lpmdp certify` and `lpmdp verify`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from lpmdp.errors import InputError
from lpmdp.validation.cli import options, output

if TYPE_CHECKING:
    from lpmdp.problem import Problem

_solver_option = partial(Option, rich_help_panel="The solvers")
_folder_option = partial(Option, rich_help_panel="For a study's folder")
SaveOption = Annotated[
    Path | None, Option(help="Write the certificate as one JSON file, for `lpmdp verify`.")
]


def _default_solvers(problem: Problem, only_one: bool) -> list[str]:
    from lpmdp.solvers.projection.on_span import suits_cvxpy
    from lpmdp.solvers.residual.minimizers import DEFAULT, MINIMIZERS

    if only_one or not suits_cvxpy(problem.span):
        return [DEFAULT]
    return [
        name for name, one in MINIMIZERS.items() if one.handles(problem.p) and not one.solves_convex_programs
    ]


def certify(
    model: options.ModelArgument = "six-state",
    discount: options.DiscountOption = None,
    features: options.FeaturesOption = None,
    lookahead: options.LookaheadOption = False,
    weights: options.WeightsOption = "uniform",
    temperature: options.TemperatureOption = None,
    p: Annotated[
        str,
        options.problem_option(
            "--p",
            help="One or more norms, as in 2,80,inf,auto. "
            "auto is about twice the least p at which the paper's theorems apply.",
        ),
    ] = "auto",
    solver: Annotated[
        list[str] | None,
        _solver_option(
            help="One or more of gradient, lbfgs, newton, cvxpy, global and your own functions. "
            "By default the first three up to 5,000 pairs and about 50 features, and newton alone beyond."
        ),
    ] = None,
    theta: Annotated[
        Path | None, _solver_option(help="Certify this vector (.npy or .csv) instead of a solver's.")
    ] = None,
    starts: Annotated[int | None, _solver_option(help="How many starts each solver makes.")] = None,
    time_limit: Annotated[float, _solver_option(help="The seconds allowed to the solver 'global'.")] = 60.0,
    projection: Annotated[
        str, _solver_option(help="The method for the best approximation: auto, cvxpy or newton.")
    ] = "auto",
    everything: Annotated[bool, Option("--all", help="Check the paper's other statements too.")] = False,
    claim: Annotated[
        list[str] | None,
        Option(
            help='Judge this inequality too, as in "error <= 2 * horizon * best_error". It can be repeated.'
        ),
    ] = None,
    files: options.WithOption = None,
    seed: options.SeedOption = 0,
    layout: options.LayoutOption = None,
    outcome: options.OutcomeOption = None,
    save: SaveOption = None,
    json: options.JsonOption = False,
) -> None:
    """Check the error bounds for residual minimisation.

    These are Theorems 10 and 11 of Yang, Lim and Lee (arXiv:2604.06837), and a refined bound for every p.
    """
    from lpmdp import validation
    from lpmdp.io.loading import load_vector
    from lpmdp.validation.certificates.claims.language import parse_claims
    from lpmdp.validation.certificates.text import certificate_parts
    from lpmdp.validation.certificates.truth import GroundTruth, Optimum
    from lpmdp.validation.user_code.files import load_functions

    if theta and (solver or starts):
        raise InputError("--theta is certified as it is, so --solver and --starts do not go with it")
    if save and "," in p + ",".join(solver or ()):
        raise InputError("--save writes one certificate: give one p and one solver")
    claims, functions = [one.text for one in parse_claims(claim)], load_functions(files)
    named = [options.named_solver(name, functions) for name in ",".join(solver).split(",")] if solver else []
    stated = options.ProblemOptions(
        model, discount, layout, outcome, features, weights, temperature, seed, lookahead, functions
    )
    stated.check_output(save, theta, *files or ())
    problems = stated.problems(p)
    given = None if theta is None else load_vector(theta, length=problems[0].n_features)
    settings: dict[str, Any] = {} if theta else {"starts": starts, "time_limit": time_limit}
    optimum, records, checks = Optimum(problems[0].mdp, problems[0].temperature), [], []
    for index, problem in enumerate(problems):
        certificates = []
        try:
            with output.working(f"p = {problem.p:g}: the ground truth") as say:
                truth = GroundTruth.of(problem, projection, optimum)
                shared: dict[str, Any] = {"claims": claims, "seed": seed, "truth": truth}
                for one in named or _default_solvers(problem, only_one=bool(save or theta)):
                    say(f"p = {problem.p:g}: {getattr(one, '__name__', one)}")
                    certificates.append(
                        validation.certify(
                            problem, given, one, **shared, **({} if callable(one) else settings)
                        )
                    )
        finally:  # what is finished is shown, even after Ctrl-C
            if certificates and not json:
                output.print_parts([""] * (index > 0) + certificate_parts(certificates))
        if save:
            certificates[0].save(save)
        records += [certificate.to_dict() for certificate in certificates]
        checks += [check for certificate in certificates for check in certificate.checks]
        if everything:
            with output.working("the paper's other statements"):
                others = validation.check_paper(problem, certificates[-1], seed)
            records[-1] |= others.to_dict()
            checks += others.checks
            if not json:
                output.print_parts(["", *others.parts()])
    if json:
        output.print_json({"problem": problems[0].describe(), "certificates": records})
    output.exit_if_violated(checks)


def verify(
    path: Annotated[Path, Argument(help="A file from `lpmdp certify --save`, or the folder of a study.")],
    rows: Annotated[int, _folder_option(help="How many rows to draw at random and compute again.")] = 50,
    everything: Annotated[bool, _folder_option("--all", help="Compute every row again.")] = False,
    seed: Annotated[int, _folder_option(help="The seed of that draw.")] = 0,
    files: options.WithOption = None,
    workers: options.WorkersOption = None,
    json: options.JsonOption = False,
) -> None:
    """Recheck a certificate or a study's folder in ball arithmetic. Only "proved" exits with 0."""
    from lpmdp import validation
    from lpmdp.validation.user_code.files import load_functions

    with output.working("checking") as say:

        def progress(done: int, total: int) -> None:
            say(f"{done:,} of {total:,} rows checked")

        proof = validation.verify(
            path, "all" if everything else rows, seed, load_functions(files), workers, progress
        )
    output.print_result(proof, json)
    if proof.outcome != "proved":
        raise Exit(output.INTERRUPTED if proof.interrupted else output.VIOLATED)
