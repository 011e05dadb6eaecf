"""The defaults on structured models, with smooth or nearly dependent bases, penalties, offsets and ties.

`make sweep` sets the variable LPMDP_SWEEP to 1,000 seeds.
"""

import math
import os

import numpy as np
import pytest
from flint import arb, ctx

from lpmdp import greedy_policy
from lpmdp.solvers import Projector, policy_loss, solve
from lpmdp.validation import certify, verify
from lpmdp.validation.certificates.proof.balls import Enclosures
from lpmdp.validation.certificates.proof.schema import read_certificate
from tests.random_problems import coupled_problem, structured_problem, symmetric_problem

SEEDS = int(os.environ.get("LPMDP_SWEEP", "40"))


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
@pytest.mark.parametrize("seed", range(SEEDS))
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


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_symmetric_problems(seed, tmp_path):
    problem, rng = symmetric_problem(seed), np.random.default_rng(seed)
    mdp, found = problem.mdp, certify(problem)
    low, high = found.greedy_loss_range
    assert found.greedy_loss == pytest.approx(policy_loss(mdp, greedy_policy(mdp, problem.q(found.theta))))
    for _ in range(4):  # whatever rounding does to theta, a plain argmax loses what the range allows
        theta = found.theta * (1 + 2e-16 * rng.uniform(-1, 1, len(found.theta)))
        loss = policy_loss(mdp, mdp.table(problem.q(theta)).argmax(axis=1))
        assert low * (1 - 1e-8) - 1e-9 <= loss <= high * (1 + 1e-8) + 1e-9

    claims = [f"greedy_loss <= {1.001 * high + 1e-6}", f"greedy_loss + 1e-6 <= {0.999 * low}"]
    judged = certify(problem, found.theta, claims=claims, truth=found.truth)
    assert [check.verdict for check in judged.claims] == ["holds", "violated"]
    judged.save(path := tmp_path / "c.json")
    assert [finding.outcome for finding in verify(path).findings[-2:]] == ["proved", "proved"]


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(SEEDS // 10))
def test_many_coupled_features(seed):
    problem, rng = coupled_problem(seed), np.random.default_rng(seed)
    found = certify(problem, np.zeros(problem.n_features))
    rows, columns = rng.permutation(problem.mdp.n_pairs), rng.permutation(problem.n_features)
    shuffled = Projector(problem.features[rows][:, columns], problem.p)(found.truth.q[rows])
    assert shuffled.fitted == pytest.approx(found.best.fitted[rows], abs=1e-4 * found.best.distance)
    theta = shuffled.theta[np.argsort(columns)]
    assert problem.residual(theta) == pytest.approx(found.best_residual, rel=1e-5)
