"""How often each of the paper's findings holds over random features."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

from lpmdp import examples, features
from lpmdp._numerics.matrices import sup
from lpmdp.errors import ConvergenceWarning
from lpmdp.problem import Problem
from lpmdp.solvers.planning.optimum import solve
from lpmdp.solvers.pvi.iteration import projected_value_iteration
from lpmdp.solvers.residual.minimize import minimize_residual
from lpmdp.validation.workers.cores import on_cores

EXPONENTS = (2, 8, 32, 80)
KINDS = ("Gaussian", "U[0,1]", "U[-1,1]")
TEMPERATURES = (0.1, 1.0)
FINDINGS = {
    "l2_pvi_diverges": "(i) L2-PVI diverges",
    "lp_pvi_unstable": "(ii) L80-PVI does not converge",
    "residual_stable": "(iii) residual minimisation converges",
    "p80_beats_p2": "(iv) p = 80 beats p = 2",
    "error_monotone": "(v) the error falls with each p",
    "all_findings": "all five",
}


def findings_for(kind: str, temperature: float, seed: int) -> dict[str, Any]:
    """Run the paper's experiment from theta = 0 on one draw of the features."""
    mdp = examples.six_state()
    low = 0.0 if kind == "U[0,1]" else -1.0
    matrix = (
        features.gaussian(mdp, 6, seed) if kind == "Gaussian" else features.uniform(mdp, 6, seed, low=low)
    )
    problems, optimum = [Problem(mdp, matrix, temperature, p) for p in EXPONENTS], solve(mdp, temperature).q
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        minima = [minimize_residual(problem, starts=1) for problem in problems]
    errors = [sup(matrix @ minimum.theta - optimum) for minimum in minima]
    square = projected_value_iteration(problems[0], max_iterations=20_000, method="newton", tol=1e-6)
    steep = projected_value_iteration(problems[-1], max_iterations=2000, method="newton", tol=1e-6)
    found = {
        "l2_pvi_diverges": square.diagnosis == "diverged",
        "lp_pvi_unstable": steep.diagnosis != "converged",
        "residual_stable": all(minimum.converged for minimum in minima),
        "p80_beats_p2": errors[-1] < errors[0],
        "error_monotone": all(later < earlier for earlier, later in itertools.pairwise(errors)),
    }
    details: dict[str, Any] = {f"error_p{p}": error for p, error in zip(EXPONENTS, errors, strict=True)}
    details |= {"l2_pvi": square.diagnosis.value, "l80_pvi": steep.diagnosis.value}
    case = {"features": kind, "temperature": temperature, "seed": seed}
    return case | found | {"all_findings": all(found.values())} | details


def settings(full: bool) -> list[tuple[str, float]]:
    """The kinds of features and the temperatures to run."""
    return list(itertools.product(KINDS, TEMPERATURES)) if full else [("Gaussian", 1.0)]


def all_findings(seeds: int, full: bool, workers: int) -> Iterator[dict[str, Any]]:
    """One row for each setting and seed, as they finish."""
    cases = [(*setting, seed) for setting in settings(full) for seed in range(seeds)]
    with on_cores(lambda case: findings_for(*case), workers) as run:
        yield from run(cases)
