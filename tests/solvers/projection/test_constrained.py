import math
import os

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse

from lpmdp import InputError, examples, features, weighted_norm
from lpmdp.solvers import InfeasibleError, Projector, project, solve
from lpmdp.solvers.conic import solver
from lpmdp.solvers.projection import constrained

EXPONENTS = [1, 1.2, 2, 3, 80, 1000, math.inf]


def monotone(theta, fitted):
    return [cp.diff(fitted) >= 0]


def direct_distance(target, matrix, p, weights, rows, limits):
    """The least distance subject to rows @ theta <= limits, by HiGHS or by SLSQP from HiGHS's answer."""
    scale = (weights / weights.sum()) ** (1 / p)
    a, b, (n, k) = matrix * scale[:, None], target * scale, matrix.shape
    slack = np.eye(n) if p < 2 else np.ones((n, 1))
    system = np.block([[a, -slack], [-a, -slack], [rows, np.zeros((len(rows), slack.shape[1]))]])
    cost = np.r_[np.zeros(k), np.ones(slack.shape[1])]
    theta = optimize.linprog(cost, system, np.r_[b, -b, limits], bounds=(None, None)).x[:k]

    def size(x):
        r = a @ x - b
        value = weighted_norm(r, p) * n ** (1 / p)
        return value, a.T @ (np.sign(r) * np.abs(r / value) ** (p - 1))

    if 1 < p < math.inf:
        allowed = optimize.LinearConstraint(rows, ub=limits)
        options = {"ftol": 1e-15, "maxiter": 2000}
        theta = optimize.minimize(
            size, theta, jac=True, method="SLSQP", constraints=allowed, options=options
        ).x
    return weighted_norm(matrix @ theta - target, p, weights)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LPMDP_SWEEP", "28"))))
def test_against_a_direct_solve_that_sees_well_scaled_data(seed):
    rng, p = np.random.default_rng(seed), EXPONENTS[seed % 7]
    n, k = int(rng.integers(20, 70)), int(rng.integers(2, 8))
    x = np.linspace(-1, 1, n)
    matrix, weights = np.polynomial.chebyshev.chebvander(x, k - 1), 10 ** (-4 * rng.random(n) * (seed % 2))
    if seed % 5 == 0:
        matrix = np.c_[matrix, matrix[:, :2] @ [1, 2.0]]
    target, box = x + np.sin(5 * x) + 0.3 * rng.standard_normal(n), rng.uniform(0.1, 0.8, matrix.shape[1])
    rows = np.r_[-np.diff(matrix, axis=0), np.eye(len(box)), -np.eye(len(box))]
    expected = direct_distance(target, matrix, p, weights, rows, np.r_[np.zeros(n - 1), box, box])

    size, units = 2.0 ** rng.integers(-30, 30), 2.0 ** rng.integers(-25, 25, len(box))
    if seed % 5 == 0:  # the shortest of many thetas is no longer the same when columns have other units
        units = units**0.25 // 1 + 1

    def rules(theta, fitted):
        return [cp.diff(fitted) >= 0, cp.abs(theta) <= size * box / units]

    found = project(size * target, matrix * units, p, weights, constraints=rules)
    assert found.distance == pytest.approx(size * expected, rel=1e-6)
    assert found.distance * (1 - 1e-6) <= found.lower_bound <= size * expected * (1 + 1e-8)
    assert np.diff(found.fitted).min() >= -1e-12 * size
    assert (np.abs(found.theta) * units <= size * box * (1 + 1e-12)).all()


@pytest.mark.parametrize("offset", [0, 1e8])
def test_isotonic_regression(offset):
    rng = np.random.default_rng(0)
    target, weights = np.arange(200) / 50 + rng.standard_normal(200), rng.random(200) + 0.1
    found = project(target + offset, sparse.eye_array(200), 2, weights, constraints=monotone)
    expected = optimize.isotonic_regression(target, weights=weights).x
    assert found.fitted - offset == pytest.approx(expected, abs=1e-9 + 1e-14 * offset)
    assert found.lower_bound == pytest.approx(found.distance, rel=1e-6 + 1e-13 * offset)


@pytest.mark.parametrize("size", [1e-8, 1, 1e8])
@pytest.mark.parametrize("p", EXPONENTS)
@pytest.mark.parametrize("square", [False, True])
def test_a_ball(size, p, square):
    """By symmetry the answer is the point of the unit sphere with equal entries."""

    def ball(theta, fitted):
        return cp.sum_squares(theta) <= size**2 if square else cp.norm(theta) <= size

    found = project(np.full(4, 3 * size), np.eye(4), p, constraints=ball)
    assert (found.distance, found.lower_bound) == pytest.approx((2.5 * size, 2.5 * size), rel=1e-6)
    assert np.linalg.norm(found.theta) <= size * (1 + 1e-9)


def test_a_kink_an_equality_and_a_matrix_inequality():
    lasso = project([3, 1.5, 0.2, -0.1], np.eye(4), 2, constraints=lambda theta, _: cp.norm1(theta) <= 2)
    assert lasso.theta == pytest.approx([1.75, 0.25, 0, 0], abs=1e-6)
    assert lasso.lower_bound == pytest.approx(math.sqrt(2 * 1.25**2 + 0.05) / 2, rel=1e-6)
    simplex = project([1, 0.6, -2], np.eye(3), 2, constraints=lambda t, _: [cp.sum(t) == 1, t >= 0])
    assert simplex.theta == pytest.approx([0.7, 0.3, 0], abs=1e-12)
    nearest = project(
        [1, 2, 2, 1], np.eye(4), 2, constraints=lambda t, _: cp.reshape(t, (2, 2), order="C") >> 0
    )
    assert (*nearest.theta, nearest.lower_bound) == pytest.approx([1.5] * 4 + [0.5], abs=1e-5)
    capped = project([5, -5], np.eye(2), 3, constraints=lambda t, _: cp.norm_inf(t) + cp.abs(t[0]) <= 2)
    assert capped.lower_bound == pytest.approx(capped.distance, rel=1e-6)


def test_an_answer_outside_a_constraints_domain():
    found = project([-1, -1], np.eye(2), 2, constraints=lambda theta, _: cp.sum(cp.log(theta)) >= 0)
    assert (*found.theta, found.lower_bound) == pytest.approx([1, 1, 2], abs=1e-4)


def test_rounding_is_no_constraint():
    x = np.linspace(0.1, 7.3, 50)
    found = project(3 * x, np.c_[np.ones(50), x], 4, constraints=lambda _, fitted: cp.diff(fitted, 2) >= 0)
    assert found.theta == pytest.approx([0, 3], abs=1e-12)


def test_a_target_in_the_span_but_far_from_the_class():
    found = project([1e-9, 1e-9], [1, 1], 8, constraints=lambda theta, _: theta >= 1e6)
    assert (found.theta[0], found.lower_bound) == pytest.approx((1e6, 1e6))


def test_sparse_dependent_tiles():
    mdp = examples.controlled_queue(300)
    matrix, x = features.tiles(mdp, 6, 4, on_states=True), np.linspace(0, 1, 300)
    projector = Projector(matrix, 8, constraints=lambda theta, fitted: [*monotone(theta, fitted), theta >= 0])
    for target in x + np.sin(9 * x) / 3, x - 0.5:
        found = projector(target)
        assert found.lower_bound == pytest.approx(found.distance, rel=1e-6)
        assert found.distance > project(target, matrix, 8).distance * 1.5 and found.theta.min() >= -1e-14


@pytest.mark.parametrize("p", [1.3, 2, 80])
def test_a_guess_spares_cvxpy_most_rows_and_a_bad_one_does_no_harm(p, monkeypatch):
    x, sizes, run = np.linspace(-1, 1, 400), [], solver.run
    target, matrix = x + np.sin(5 * x), np.vander(x, 6) * 10.0 ** np.arange(6)

    def counting(program, **settings):
        sizes.append(program.size_metrics.num_scalar_leq_constr)
        return run(program, **settings)

    monkeypatch.setattr(solver, "run", counting)
    quick = project(target, matrix, p, constraints=monotone)
    assert 0 < max(sizes) < 399
    for bad in 0.0, 1e3, math.nan:
        monkeypatch.setattr(constrained, "constrained_guess", lambda *_, z=bad: np.full(6, z))
        found = project(target, matrix, p, constraints=monotone)
        assert (found.lower_bound, found.distance) == pytest.approx((quick.distance,) * 2, rel=1e-6)


@pytest.mark.parametrize("side", [9, 30])
def test_dependent_tiles_leave_no_open_gap(side):
    mdp = examples.grid_world(side)
    matrix, target = features.tiles(mdp, side // 3, 5, on_states=True), solve(mdp, 0.01).v

    def rules(theta, fitted):
        return [theta >= 0, fitted <= 0.8 * target.max()]

    theta, found = cp.Variable(matrix.shape[1]), project(target, matrix, 2, constraints=rules)
    direct = cp.Problem(cp.Minimize(cp.sum_squares(matrix @ theta - target)), rules(theta, matrix @ theta))
    distance = math.sqrt(direct.solve("CLARABEL") / len(target))
    assert (found.lower_bound, found.distance) == pytest.approx((distance, distance), rel=1e-6)


@pytest.mark.parametrize(
    ("rules", "error", "words"),
    [
        (lambda t, f: [t[0] >= 1, f[0] <= 0.999], InfeasibleError, "no theta"),
        (lambda t, f: [cp.norm(t) <= 1, t >= 0.8], InfeasibleError, "no theta"),
        (lambda t, f: [t >= 0, cp.norm(t) >= 1], InputError, "constraint 2 is not convex"),
        (lambda t, f: [t <= cp.Variable()], InputError, "variable of its own"),
        (lambda t, f: [np.diff(f) >= 0], InputError, "use cp and not np"),
        (lambda t, f: [True], InputError, "not a bool"),
        (lambda t, f: None, InputError, "not a NoneType"),
        ([cp.Variable() >= 0], InputError, "must be a function"),
    ],
)
def test_bad_constraints(rules, error, words):
    with pytest.raises(error, match=words):
        project([0, 0], np.eye(2), 3, constraints=rules)


def test_newton_cannot_honour_them():
    with pytest.raises(InputError, match="cannot honour"):
        project([1, 0], np.eye(2), 3, method="newton", constraints=monotone)


@pytest.mark.parametrize(
    ("rules", "theta"),
    [
        (lambda t, _: cp.inv_pos(t[0]) <= 2, [0.5, 1]),
        (lambda t, _: cp.power(t, 3) <= 0.125, [0, 0.5]),
        (lambda t, _: cp.power(t, 1.5) <= 1, [0, 1]),
        (lambda t, _: cp.sqrt(t[0] + 1) >= 0, [-1, 1]),
    ],
)
def test_a_functions_domain_is_a_constraint_too(rules, theta):
    found, expected = (
        project([-2, 1], np.eye(2), 2, constraints=rules),
        weighted_norm(np.subtract(theta, [-2, 1]), 2),
    )
    assert (found.distance, found.lower_bound) == pytest.approx((expected, expected), rel=1e-6)


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize(("tiny", "size"), [(1e-10, cp.norm1), (1e-12, cp.norm)])
def test_feasibility_is_not_judged_by_the_distance(tiny, size):
    found = project([-2, 1], np.diag([tiny, 1]), 2, constraints=lambda t, _: size(t) <= 0.5)
    assert (
        size(found.theta).value <= 0.5 + 1e-9
        and found.lower_bound <= math.sqrt(4.25 / 2) <= found.distance + 1e-9
    )
    for scale, gap in (1e9, 1), (1, 1e-9):
        with pytest.raises(InfeasibleError):
            project([-2 * scale, scale], np.eye(2), 2, constraints=lambda t, _, gap=gap: [t >= gap, t <= 0])


def test_a_projector_follows_a_parameter():
    cap = cp.Parameter(value=0.0)
    projector = Projector(np.eye(2), 2, constraints=lambda theta, _: theta <= cap)
    first = projector([-2, 1]).theta
    cap.value = -0.05
    assert (first[1], projector([-2, 1]).theta[1]) == pytest.approx((0, -0.05), abs=1e-12)
