"""PVI, convex-concave descent and certificates within a class that constraints cut out."""

import math

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

from lpmdp import InputError, Problem, bellman, examples, features, solvers
from lpmdp.validation import certify, check_paper, compare

CHAIN = examples.river_swim(6, discount=0.8)
MATRIX = features.polynomial(CHAIN, 1).toarray()


def box(theta, q):
    return [cp.abs(theta) <= 1500]


@pytest.mark.parametrize("p", [1, 2, 40, math.inf])
@pytest.mark.parametrize("temperature", [0, 100])
def test_the_minimiser_against_a_global_optimiser_with_bounds(p, temperature):
    problem = Problem(CHAIN, MATRIX, temperature, p, constraints=box)
    certificate = certify(problem)
    peer = optimize.differential_evolution(problem.residual, [(-1500, 1500)] * 4, rng=0, tol=1e-7, popsize=8)
    assert certificate.residual <= peer.fun * (1 + 1e-6) and np.abs(certificate.theta).max() <= 1500 * (
        1 + 1e-12
    )
    assert (certificate.solver, certificate.refined.verdict) == ("cvxpy", "holds")
    assert certificate.best_error.low > 1.01 * certify(problem.replace(constraints=None)).best_error.high


def test_constraints_see_the_whole_q_function_under_lookahead():
    mdp = examples.controlled_queue(30, discount=0.9)
    psi = features.tiles(mdp, 3, 2, on_states=True)
    problem = Problem.on_states(
        mdp, psi, 0.1, 4, constraints=lambda theta, q: [q >= -150, cp.diff(psi @ theta) <= 0]
    )
    certificate = certify(problem)
    assert certificate.refined.verdict == "holds" and certificate.best_error.estimate() > 0
    for theta in certificate.theta, certificate.best.theta:
        assert problem.q(theta).min() == pytest.approx(-150, abs=1e-8) and np.diff(psi @ theta).max() < 1e-9


def test_pvi_with_a_table_and_a_cap_is_clipped_value_iteration():
    mdp, q = examples.six_state(0.5), np.zeros(12)
    for _ in range(80):
        q = np.minimum(bellman.bellman_operator(mdp, q, 0.1), 1.5)
    run = solvers.projected_value_iteration(
        Problem(mdp, np.eye(12), 0.1, 2, constraints=lambda _, q: q <= 1.5)
    )
    assert run.diagnosis == "converged" and run.theta == pytest.approx(q, abs=1e-6)


def test_a_ball_stops_pvi_from_diverging():
    problem = examples.tsitsiklis_van_roy().replace(constraints=lambda theta, _: cp.sum_squares(theta) <= 9)
    run = solvers.projected_value_iteration(problem, theta0=[1])
    assert (run.diagnosis, run.theta[0]) == ("converged", pytest.approx(3))


def test_constraints_that_do_not_bind_change_nothing():
    loose = examples.showcase().replace(constraints=lambda theta, _: cp.norm(theta) <= 1e3)
    assert round(certify(loose).ratio, 4) == 2.1039


def test_what_cannot_honour_constraints_says_so(tmp_path):
    problem = Problem(CHAIN, MATRIX, 1, 2, constraints=box)
    calls = [
        solvers.approximate_program,
        solvers.least_squares_policy_iteration,
        solvers.find_expansion,
        check_paper,
    ]
    calls += [
        lambda p, name=name: certify(p, solver=name) for name in ("newton", "lbfgs", "gradient", "global")
    ]
    calls += [
        lambda p: certify(p, projection="newton"),
        lambda p: solvers.projected_value_iteration(p, method="newton"),
    ]
    for call in calls:
        with pytest.raises(InputError, match="cannot honour"):
            call(problem)
    with pytest.raises(InputError, match="does not cover constraints"):
        certify(problem).save(tmp_path / "c.json")
    for arguments in {"theta": [0, 1501, 0, 0]}, {"solver": lambda problem, rng: [0, 1501, 0, 0]}:
        with pytest.raises(InputError, match="violates constraint 1 by 1,"):
            certify(problem, **arguments)
    rows = compare(problem.replace(constraints=lambda theta, _: theta >= 1), max_iterations=3)
    assert [row.method for row in rows.rows if row.status == "not applicable"] == ["approximate LP", "LSPI"]
    assert rows["theta = 0"].status == "not in the class"
