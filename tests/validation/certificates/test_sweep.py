"""The defaults on structured models, with smooth or nearly dependent bases, penalties and offsets.

`make sweep` runs 1,000 seeds, through the variable LPMDP_SWEEP.
"""

import math
import os

import numpy as np
import pytest
from flint import arb, ctx

from lpmdp.solvers import solve
from lpmdp.validation import certify, verify
from lpmdp.validation.certificates.proof.balls import Enclosures
from lpmdp.validation.certificates.proof.schema import read_certificate
from tests.random_problems import structured_problem


def rival_fits(problem):
    """Least-squares fits with several cuts, reweighted towards the problem's norm."""
    matrix = problem.features if isinstance(problem.features, np.ndarray) else problem.features.toarray()
    target, units = solve(problem.mdp, problem.temperature).q, np.abs(matrix).max(axis=0) + 1e-300
    for cut in 1e-10, 1e-14, 1e-16:
        roots = np.sqrt(problem.weights)
        for _ in range(3):
            theta = np.linalg.lstsq(matrix / units * roots[:, None], target * roots, rcond=cut)[0] / units
            yield theta
            gaps = np.abs(matrix @ theta - target)
            roots = roots * (gaps / (gaps.max() or 1) + 1e-3) ** np.clip((problem.p - 2) / 4, -0.25, 0.5)


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("LPMDP_SWEEP", "40"))))
def test_structured_problems(seed, tmp_path):
    found = certify(problem := structured_problem(seed))
    found.save(path := tmp_path / "c.json")
    with ctx.workprec(400):
        exact = Enclosures(read_certificate(path))
        errors = [
            exact.weighted_norm(exact.errors(exact.q(list(map(arb, fit))))) for fit in rival_fits(problem)
        ]
    assert not any(error < found.best_error.low for error in errors)

    if found.refined.verdict == "undecided":  # floats cannot hold the best theta
        assert problem.span.condition > 1e6 or problem.mdp.rewards.min() < -1e14
    else:
        assert (found.refined.verdict, verify(path).outcome) in (("holds", "proved"), ("exact", "proved"))
    if found.refined.verdict == "exact":
        assert found.best_error.low == 0 and math.isnan(found.ratio)
        assert found.best_error.high <= 1e-9 * np.abs(solve(problem.mdp, problem.temperature).v).max()
