"""Projections on hundreds of features, and the interior-point method at p = 1 and inf."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

from lpmdp import Problem, examples, features, weighted_norm
from lpmdp.bellman import bellman_operator
from lpmdp.solvers import Projector, project, projected_value_iteration, solve

CAR = examples.mountain_car(20)


def by_highs(target, matrix, p):
    """The dual program: the largest u.target with matrix' u = 0 and u in the dual ball."""
    rows, n = sparse.csr_array(matrix.T), len(target)
    if p == 1:
        return -optimize.linprog(-target, A_eq=rows, b_eq=np.zeros(rows.shape[0]), bounds=(-1, 1)).fun / n
    both, cost = sparse.hstack([rows, -rows]), np.r_[-target, target]
    return -optimize.linprog(cost, np.ones((1, 2 * n)), [1], both, np.zeros(rows.shape[0])).fun


def smooth(rows, columns):
    return np.cos(np.pi * np.outer(np.linspace(0, 1, rows), np.arange(columns)))


@pytest.mark.parametrize("p", [1, math.inf])
@pytest.mark.parametrize(
    "make",
    [
        lambda rng: (solve(CAR, 0.1).q, features.tiles(CAR, 4)),
        lambda rng: (solve(CAR, 0.1).q, features.fourier(CAR, 6)),
        lambda rng: (rng.standard_normal(900), rng.standard_normal((900, 120))),
        lambda rng: (rng.standard_normal(6000), rng.standard_normal((6000, 8))),
        lambda rng: (np.abs(np.linspace(-0.3, 0.7, 3000)), smooth(3000, 12)),
    ],
)
def test_against_highs(make, p):
    target, matrix = make(np.random.default_rng(0))
    found, expected = project(target, matrix, p), by_highs(target, matrix, p)
    assert (found.distance, found.lower_bound) == pytest.approx((expected, expected), rel=1e-7)


@given(st.integers(0, 9999), st.sampled_from([1, math.inf]))
def test_ties_and_huge_outliers_leave_no_gap(seed, p):
    rng = np.random.default_rng(seed)
    rows, columns = int(rng.integers(70, 600)), int(rng.integers(2, 65))
    matrix = smooth(rows, columns) if seed % 2 else rng.integers(0, 2, (rows, columns))
    target = rng.standard_cauchy(rows) ** 3 if seed % 3 else rng.integers(0, 3, rows)
    weights = 10 ** rng.uniform(-8, 0, rows) if seed % 5 == 0 else None
    found = project(target, matrix, p, weights, "newton")
    assert weighted_norm(matrix @ found.theta - target, p, weights) == pytest.approx(
        found.lower_bound, rel=1e-7
    )


def test_copies_for_each_action_are_not_mistaken_for_each_other():
    """The blocks have the same pattern, and only the first two have the same entries and weights."""
    rng = np.random.default_rng(0)
    block, target, weights = rng.random((30, 4)), rng.random(120), np.r_[np.ones(90), rng.random(30)]
    matrix = sparse.block_diag([sparse.csr_array(block), block, block**2, block**2], format="csr")
    expected = np.linalg.lstsq(np.sqrt(weights)[:, None] * matrix.toarray(), np.sqrt(weights) * target)[0]
    assert project(target, matrix, 2, weights).theta == pytest.approx(expected, rel=1e-9)


def test_thousands_of_tiles_take_little_memory():
    car = examples.mountain_car(60)
    target, matrix = solve(car, 0.1).q, features.tiles(car, 10)
    tracemalloc.start()
    found = project(target, matrix, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.lower_bound == pytest.approx(found.distance, rel=1e-8)
    assert peak < 8 * math.prod(matrix.shape) / 3


@pytest.mark.parametrize("weighted", [False, True])
def test_many_dependent_tiles_give_the_rank_and_the_shortest_theta_of_a_dense_solve(weighted):
    car = examples.mountain_car(40)
    matrix = features.tiles(car, 7, on_states=True)
    target = solve(car, 0.1).v
    weights = 10 ** np.random.default_rng(0).uniform(-3 * weighted, 0, len(target))
    roots = np.sqrt(weights)
    expected, _, rank, _ = np.linalg.lstsq(roots[:, None] * matrix.toarray(), roots * target, 1e-9)
    found = project(target, matrix, 2, weights)
    assert rank == found.rank < matrix.shape[1] and rank > 400
    assert found.theta == pytest.approx(expected, abs=1e-7)


def test_a_nearly_dependent_sparse_column_is_not_dropped():
    matrix = features.tiles(examples.mountain_car(40), 7, on_states=True)
    spike = np.eye(matrix.shape[0])[:, [matrix[:, [100]].nonzero()[0][0]]]
    wider = sparse.hstack([matrix, matrix[:, [100]] + sparse.csr_array(1e-5 * spike)], format="csr")
    assert project(spike[:, 0], wider, 2).distance < 1e-9 < 1e-3 < project(spike[:, 0], matrix, 2).lower_bound


@pytest.mark.parametrize("p", [1, 80, 1000, math.inf])
def test_a_target_that_moves_within_the_span_keeps_its_distance(p):
    matrix, target = features.aggregation(CAR, 25), solve(CAR, 0.1).q
    projector = Projector(matrix, p, method="newton")
    first, shifted, changed = (projector(y) for y in (target, target + 7, target * (1 + 1e-9)))
    assert weighted_norm(shifted.fitted - 7 - target, p) == pytest.approx(first.distance, rel=1e-12)
    assert changed.distance / first.distance - 1 == pytest.approx(1e-9, rel=1e-3)


def test_iteration_with_what_it_remembers_is_a_loop_of_fresh_projections():
    grid = examples.grid_world(6, discount=0.9)
    problem, q = Problem(grid, features.tiles(grid, 2, 2), 0.1, 500), np.zeros(grid.n_pairs)
    run = projected_value_iteration(problem, max_iterations=40)
    for theta in run.history.thetas[1:]:
        fresh = project(bellman_operator(grid, q, 0.1), problem.features, 500, method="newton").fitted
        q = problem.q(theta)
        assert q == pytest.approx(fresh, abs=1e-6)
