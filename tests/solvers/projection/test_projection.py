import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

from lpmdp import NumericalError
from lpmdp._numerics.norms import conjugate, norm
from lpmdp.solvers import Projector, project
from lpmdp.solvers.conic import solver
from lpmdp.solvers.projection import blockwise, working_set

both = pytest.mark.parametrize("method", ["cvxpy", "newton"])
EXPONENTS = [1, 1.0001, 1.1, 1.5, 2, math.pi, 8, 80, 1500, 5000, 3e4, 1e8, math.inf]


def best_constant(p):
    """Of (0, 0, 1)."""
    return 0.0 if p < 1.001 else 1 / (1 + 2 ** (1 / (p - 1)))


@both
@pytest.mark.parametrize("p", EXPONENTS)
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_best_constant(method, p, scale):
    result = project(np.array([0, 0, scale]), np.ones(3), p, method=method)
    assert result.theta[0] == pytest.approx(scale * best_constant(p), abs=1e-12 * scale)
    assert result.method == method


@both
@pytest.mark.parametrize("p", EXPONENTS)
def test_the_dual_proves_the_distance(method, p):
    rng = np.random.default_rng(3)
    matrix, target, weights = (
        rng.standard_normal((300, 5)),
        rng.standard_t(3, 300),
        rng.dirichlet(np.ones(300)),
    )
    result, scale = project(target, matrix, p, weights, method), weights ** (1 / p)
    dual = result.dual / norm(result.dual, conjugate(p))
    assert np.abs((scale * dual) @ matrix).max() < 1e-10
    assert abs(dual @ (scale * target)) == pytest.approx(
        norm(scale * (matrix @ result.theta - target), p), rel=1e-8
    )
    assert result.distance * (1 - 1e-8) <= result.lower_bound <= result.distance


@both
@pytest.mark.parametrize("p", [1, math.inf])
def test_linear_programs_agree_with_highs(method, p):
    rng = np.random.default_rng(1)
    matrix, target = rng.standard_normal((150, 4)), rng.standard_normal(150)
    slack = np.eye(150) if p == 1 else np.ones((150, 1))
    costs = np.r_[np.zeros(4), np.full(slack.shape[1], 1 / slack.shape[1])]
    program = optimize.linprog(
        costs, np.block([[matrix, -slack], [-matrix, -slack]]), np.r_[target, -target], bounds=(None, None)
    )
    assert project(target, matrix, p, method=method).distance == pytest.approx(program.fun, rel=1e-8)


@both
def test_one_active_row(method):
    result = project([-1.95, 0.05], [0.0005, 0.05], 80, method=method)
    assert (round(result.theta[0], 7), round(result.distance, 9)) == (-35.4570632, 1.915826777)


@both
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_column_is_dropped_for_its_scale(method, form):
    x = np.arange(500.0)
    result = project(np.exp(x / 250), form(np.vander(x, 7)), 80, method=method)
    same_span = project(np.exp(x / 250), np.polynomial.chebyshev.chebvander(x / 249.5 - 1, 6), 80)
    assert result.rank == 7
    assert result.distance == pytest.approx(same_span.distance, rel=1e-7)
    assert result.lower_bound == pytest.approx(result.distance, rel=1e-6)


@both
def test_dependent_columns_give_the_shortest_theta(method):
    result = project([0, 2], [[1, 1], [1, 1]], 2, method=method)
    assert (result.rank, result.fitted.tolist()) == (1, pytest.approx([1, 1]))
    assert result.theta == pytest.approx([0.5, 0.5])
    assert project([3, 4], np.zeros((2, 2)), math.inf, method=method).distance == 4


@both
@pytest.mark.parametrize("p", [1.5, 80, 5000, math.inf])
@pytest.mark.parametrize("coding", [np.eye(2), [[1, 0], [1, 1]], [[2, -1, 1], [1, 3, 4]]])
def test_each_block_is_solved_at_its_own_scale(method, p, coding):
    matrix = np.eye(2)[[0, 0, 1, 1, 1]] @ coding
    fitted = project([-1, 1, 0, 0, 1], matrix, p, method=method).fitted
    assert fitted[[0, 2]] == pytest.approx([0, best_constant(p)], abs=1e-9)


@both
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_faint_rows_decide_their_own_directions(method, form):
    """Hat functions overlap, so they are one block, yet the small residuals alone fix the last ones."""
    x = np.linspace(0, 3, 13)
    matrix, target = np.maximum(0, 1 - np.abs(x[:, None] - np.arange(4))), np.cos(7 * x) * np.exp(-x)
    theta = project(target, form(matrix), 80, method=method).theta
    with mpmath.workdps(300):
        exact, basis = mpmath.matrix(theta), mpmath.matrix(matrix)
        for _ in range(5):
            residual = basis * exact - mpmath.matrix(target)
            weighted = basis.T * mpmath.diag([value**78 for value in residual])
            exact -= mpmath.lu_solve(79 * weighted * basis, weighted * residual)
    assert theta == pytest.approx([float(value) for value in exact], abs=1e-8)


@both
def test_light_rows_in_a_hidden_block(method):
    weights = [1, 1, 1e-30, 1e-30]
    assert project([0, 2, 5, 7], [[1, 0], [1, 0], [1, 1], [1, 1]], 2, weights, method).theta == pytest.approx(
        [1, 5]
    )


def test_sparse_features_stay_sparse():
    rng, size = np.random.default_rng(0), 200_000
    groups, target = rng.integers(40_000, size=size), rng.random(size)
    result = project(target, sparse.csr_array((np.ones(size), (np.arange(size), groups))), 80)
    members = target[groups == groups[0]]
    assert result.method == "newton"
    assert result.fitted[0] == pytest.approx(
        optimize.brentq(lambda c: ((c - members) ** 79).sum(), 0, 1, xtol=1e-14)
    )


def test_sparse_tilings_with_dependent_columns():
    rng = np.random.default_rng(0)
    x, target = rng.random(3000), rng.standard_normal(3000)
    tiles = np.hstack([np.eye(31)[(30 * x + shift).astype(int)] for shift in (0, 0.3, 0.6)])
    sparse_fit, dense_fit = (
        project(target, form, 6, method="newton") for form in (sparse.csr_array(tiles), tiles)
    )
    assert sparse_fit.rank == np.linalg.matrix_rank(tiles)
    assert sparse_fit.theta == pytest.approx(np.linalg.pinv(tiles, rcond=1e-10) @ dense_fit.fitted, abs=1e-7)


@given(st.integers(0, 9999), st.sampled_from(EXPONENTS), st.integers(-100, 100))
def test_methods_agree_at_any_scale(seed, p, decades):
    rng = np.random.default_rng(seed)
    rows, columns = int(rng.integers(8, 120)), int(rng.integers(1, 7))
    matrix = rng.integers(-1, 2, (rows, columns)) if seed % 2 else rng.random((rows, columns))
    target, weights = rng.standard_cauchy(rows), 10 ** rng.uniform(-6, 0, rows)
    truth = project(target, matrix, p, weights, "cvxpy")
    fast = project(target * 10.0**decades, matrix * 10 ** rng.uniform(-9, 9, columns), p, weights, "newton")
    assert fast.distance / 10.0**decades == pytest.approx(truth.distance, rel=2e-8)


@pytest.mark.parametrize(
    ("rows", "columns", "ran"),
    [(5000, 3, "cvxpy"), (5001, 3, "newton"), (200, 50, "cvxpy"), (200, 51, "newton")],
)
@pytest.mark.parametrize("p", [1, 80, math.inf])
def test_auto_takes_cvxpy_where_its_program_is_small(rows, columns, p, ran):
    rng = np.random.default_rng(0)
    assert project(rng.random(rows), rng.random((rows, columns)), p).method == ran


@pytest.mark.parametrize("p", [1, 3, 80, math.inf])
def test_cvxpy_finds_the_optimum_from_a_wrong_scout(p):
    rng = np.random.default_rng(0)
    basis, target = np.linalg.qr(rng.standard_normal((400, 4)))[0], rng.uniform(-1, 1, 400)
    best = project(target, basis, p, method="newton").theta
    found = working_set.solve_conic(basis, target, p, best + 0.5)
    assert norm(basis @ found - target, p) == pytest.approx(norm(basis @ best - target, p), rel=2e-6)


def test_a_failed_solver_is_not_passed_off_as_cvxpy(monkeypatch):
    monkeypatch.setattr(solver, "run", lambda *_, **__: solver.Status.FAILED)
    arguments = [0, 1, 5], [[1, 0], [1, 1], [1, 2]], 4
    assert project(*arguments).method == "newton"
    with pytest.raises(NumericalError, match="CVXPY could not"):
        project(*arguments, method="cvxpy")


def test_an_open_gap_raises_with_the_partial_result(monkeypatch):
    monkeypatch.setattr(
        blockwise, "fit_coupled", lambda block, target, *_: blockwise.BlockFit(np.zeros(2), -target)
    )
    with pytest.raises(NumericalError, match="only be proven") as caught:
        project([0, 1, 5, 2], [[1, 0], [1, 1], [1, 2], [1, 3]], 4, method="newton")
    assert 0 < caught.value.partial.lower_bound < caught.value.partial.distance


@pytest.mark.parametrize("p", [1, 1.3, 80, math.inf])
def test_a_warm_projector_gives_the_cold_answers(p):
    rng = np.random.default_rng(0)
    matrix, target = rng.standard_normal((80, 4)), rng.standard_normal(80)
    projector = Projector(matrix, p, method="newton")
    for change in (0, 1e-9, 1e-3, 0.1, 10):
        target = target + change * rng.standard_normal(80)
        assert projector(target).theta == pytest.approx(project(target, matrix, p).theta, abs=1e-6)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"target": [1, np.inf]}, r"target\[1\] is inf"),
        ({"target": [1, 2, 3]}, "3 rows"),
        ({"target": [1j, 2]}, "real numbers"),
        ({"weights": [1, 0]}, "mix in some uniform"),
        ({"p": 0.9}, "at least 1"),
        ({"method": "simplex"}, "auto, cvxpy, newton"),
    ],
)
def test_bad_input(change, words):
    with pytest.raises(ValueError, match=words):
        project(**{"target": [1, 2], "features": [1, 1], "p": 2} | change)
