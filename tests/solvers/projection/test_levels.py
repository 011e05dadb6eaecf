"""For 1 < p < inf the best fit is unique, and every row of it is right, however little it moves the norm."""

import numpy as np
import pytest
from flint import arb, arb_mat, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, sparse
from scipy.interpolate import BSpline

from lpmdp import Problem, examples, features
from lpmdp.solvers import Projector, project, solve
from lpmdp.validation import certify, verify


def hats(rows, count):
    return np.maximum(0, 1 - np.abs(np.linspace(0, count - 1, rows)[:, None] - np.arange(count)))


def bumps(rows, count, width):
    return np.exp(-(((np.linspace(0, count - 1, rows)[:, None] - np.arange(count)) / width) ** 2) / 2)


def splines(rows, count):
    knots = np.r_[0, 0, 0, np.linspace(0, 1, count - 2), 1, 1, 1]
    return BSpline.design_matrix(np.linspace(0, 1, rows), knots, 3).toarray()


def scattered(rows, count, rng):
    matrix = rng.standard_normal((rows, count)) * (rng.random((rows, count)) < 1.5 / count)
    matrix[np.arange(rows), np.arange(rows) % count] = rng.standard_normal(rows)
    return matrix


def error_of(fitted, target, matrix, p):
    """The length of a Newton step in exact arithmetic, times p. That is about |r| for a row that is wrong."""
    triangle, order = linalg.qr(matrix, mode="r", pivoting=True)
    matrix = matrix[:, order[: (np.abs(triangle.diagonal()) > 1e-9).sum()]]
    residual = (fitted - target) / np.abs(fitted - target).max()
    with ctx.workprec(200 + 10 * p):
        slopes = [[arb(r) * abs(arb(r)) ** (p - 2)] for r in residual]
        curvatures = [arb(max(abs(r), 1e-3)) ** (p - 2) for r in residual]  # the floor spares precision
        plain = arb_mat(matrix.tolist())
        weighted = arb_mat([[c * x for x in row] for c, row in zip(curvatures, matrix.tolist(), strict=True)])
        gradient = (plain.transpose() * arb_mat(slopes)).mid()
        step = (weighted.transpose() * plain).mid().solve(gradient, algorithm="approx")
        return max(abs(float(x)) for x in (plain * step).entries())


BASES = {
    "hats": lambda rng: hats(256, 70),
    "splines": lambda rng: splines(256, 70),
    "wide bumps": lambda rng: bumps(256, 70, 1.0),
    "narrow bumps": lambda rng: bumps(256, 70, 0.2),
    "tiles": lambda rng: features.tiles(examples.grid_world(16), 3, on_states=True).toarray(),
    "hats in a plane": lambda rng: np.kron(*[hats(17, 5)[:16]] * 2),
    "scattered": lambda rng: scattered(256, 70, rng),
}


@pytest.mark.parametrize("p", [10, 150])
@pytest.mark.parametrize("basis", BASES)
def test_a_newton_step_in_high_precision_moves_no_row(basis, p):
    rng = np.random.default_rng(1)
    matrix, target = BASES[basis](rng), rng.standard_normal(256) * np.exp(-np.linspace(0, 4, 256))
    assert error_of(project(target, matrix, p).fitted, target, matrix, p) < 1e-3


def test_the_reference_sees_a_wrong_row_that_the_distance_hides():
    matrix, target = hats(60, 15), np.cos(np.arange(60) ** 2) * np.exp(-np.linspace(0, 4, 60))
    found = project(target, matrix, 150)
    wrong = found.fitted + 0.05 * matrix[:, -1]
    assert np.abs(wrong - target).max() == np.abs(found.fitted - target).max()
    assert error_of(wrong, target, matrix, 150) > 1e-2


@pytest.mark.parametrize("p", [200, 1e5])
def test_a_hundred_levels_are_all_fitted(p):
    """The rows come in twos with the same features, so the best fit lies midway between their targets."""
    count = 140
    matrix = sparse.csr_array(np.repeat(np.eye(count) + np.eye(count, k=1), 2, axis=0))
    middles, gaps = np.sin(np.arange(count)), 0.9 ** np.random.default_rng(0).permutation(count)
    target = np.c_[middles + gaps, middles - gaps].ravel()
    assert project(target, matrix, p).fitted == pytest.approx(np.repeat(middles, 2), abs=1e-7)


@settings(max_examples=10)
@given(st.integers(0, 9999), st.sampled_from(list(BASES)), st.sampled_from([4, 40, 1500, 3e4]))
def test_the_fit_does_not_depend_on_the_way_to_it(seed, basis, p):
    rng = np.random.default_rng(seed)
    matrix, weights = BASES[basis](rng), 1e3 ** rng.random(256)
    target = rng.standard_normal(256) * np.exp(-np.linspace(0, 3, 256))
    found = project(target, matrix, p, weights)
    rows, columns = rng.permutation(256), rng.permutation(matrix.shape[1])
    projector = Projector(sparse.csr_array(matrix[rows][:, columns]), p, weights[rows], "newton")
    projector(target[rows] + 0.01 * rng.standard_normal(256))
    assert projector(target[rows]).fitted == pytest.approx(found.fitted[rows], abs=1e-4 * found.distance)


def test_project_a_projector_and_certify_agree_on_many_coupled_features(tmp_path):
    mdp = examples.chain(300)
    matrix, q = features.per_action(mdp, hats(300, 130)), solve(mdp, 0.01).q
    found = project(q, matrix, 80)
    assert error_of(found.fitted[::2], q[::2], hats(300, 130), 80) < 1e-3
    assert Projector(matrix, 80)(q).fitted == pytest.approx(found.fitted, abs=1e-7)

    # Newton's method with 200 digits gives a best residual of 0.2374047483.
    claims = ["best_residual <= 0.23745", "best_residual >= 0.23745"]
    certificate = certify(Problem(mdp, matrix, 0.01, 80), found.theta, claims=claims)
    assert certificate.best_residual == pytest.approx(0.2374047483, rel=1e-7)
    assert [check.verdict for check in certificate.claims] == ["holds", "violated"]
    certificate.save(tmp_path / "c.json")
    assert verify(tmp_path / "c.json").outcome == "proved"
