"""`lpmdp certify` and `lpmdp verify`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from lpmdp.errors import InputError
from lpmdp.validation.cli import options, output

if TYPE_CHECKING:
    from lpmdp.problem import Problem

Save = Annotated[Path | None, Option(help="Write the certificate as one JSON file, for `lpmdp verify`.")]


def _solvers(named: str | None, problem: "Problem", only_one: bool) -> list[str]:
    from lpmdp.solvers.projection.projector import CVXPY_ROWS
    from lpmdp.solvers.residual.minimize import SMOOTH_METHODS

    if named:
        return [name.strip().lower() for name in named.split(",")]
    alone = only_one or problem.p in (1, math.inf) or problem.mdp.n_pairs > CVXPY_ROWS
    return ["newton"] if alone else list(SMOOTH_METHODS)


def certify(
    model: options.Model = "six-state",
    discount: options.Discount = None,
    features: options.Features = None,
    weights: options.Weights = "uniform",
    temperature: options.Temperature = None,
    p: Annotated[
        str, Option("--p", help="One or more norms, as in 2,80,inf,auto (twice the threshold).")
    ] = "auto",
    solver: Annotated[
        str | None,
        Option(
            help="One or more of gradient, lbfgs, newton, cvxpy, global. "
            "By default the first three up to 5,000 pairs, then newton."
        ),
    ] = None,
    theta: Annotated[
        Path | None, Option(help="Certify this vector (.npy or .csv) instead of a solver's.")
    ] = None,
    starts: Annotated[int | None, Option(help="How many starts each solver makes.")] = None,
    time_limit: Annotated[float, Option(help="Seconds for the solver 'global'.")] = 60.0,
    projection: Annotated[str, Option(help="For the best approximation: auto, cvxpy or newton.")] = "auto",
    everything: Annotated[bool, Option("--all", help="Check the paper's other statements too.")] = False,
    seed: options.Seed = 0,
    layout: options.Layout = "sas",
    outcome: options.Outcome = None,
    save: Save = None,
    json: options.Json = False,
) -> None:
    """Check Theorems 10 and 11 and the refined bound against the ground truth."""
    from lpmdp import validation
    from lpmdp.io.loading import load_vector
    from lpmdp.validation.certificates.text import certificate_parts
    from lpmdp.validation.certificates.truth import GroundTruth, Optimum

    if theta and (solver or starts):
        raise InputError("--theta is certified as it is, so --solver and --starts do not go with it")
    if save and "," in p + (solver or ""):
        raise InputError("--save writes one certificate: give one p and one solver")
    problems = options.build_problems(
        model, discount, layout, outcome, features, weights, temperature, p, seed, True
    )
    given = None if theta is None else problems[0].as_theta(str(theta), load_vector(theta))
    settings: dict[str, Any] = {} if theta else {"seed": seed, "starts": starts, "time_limit": time_limit}
    optimum, records, checks = Optimum(problems[0].mdp, problems[0].temperature), [], []
    for index, problem in enumerate(problems):
        certificates = []
        try:
            with output.working(f"p = {problem.p:g}: the ground truth") as say:
                truth = GroundTruth.of(problem, projection, optimum)
                for name in _solvers(solver, problem, only_one=bool(save or theta)):
                    say(f"p = {problem.p:g}: {name}")
                    certificates.append(validation.certify(problem, given, name, truth=truth, **settings))
        finally:  # what is finished is shown, even after Ctrl-C
            if certificates and not json:
                output.print_parts([""] * (index > 0) + certificate_parts(certificates))
        records += [certificate.to_dict() for certificate in certificates]
        checks += [check for certificate in certificates for check in certificate.checks]
        if everything:
            with output.working("the paper's other statements"):
                others = validation.check_paper(problem, certificates[-1], seed)
            records[-1] |= others.to_dict()
            checks += others.checks
            if not json:
                output.print_parts(["", *others.parts()])
        if save:
            certificates[0].save(save)
    if json:
        output.print_json({"problem": problems[0].describe(), "certificates": records})
    output.exit_if_violated(checks)


def verify(
    file: Annotated[Path, Argument(help="A file from `lpmdp certify --save`.")], json: options.Json = False
) -> None:
    """Recheck a saved certificate in ball arithmetic. Only "proved" exits with 0."""
    from lpmdp import validation

    with output.working("checking in ball arithmetic"):
        proof = validation.verify(file)
    output.print_result(proof, json)
    if proof.outcome != "proved":
        raise Exit(output.VIOLATED)
