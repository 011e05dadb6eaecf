"""A lower bound holds for every theta, also where the features are nearly dependent."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from lpmdp import ConvergenceWarning, Problem, examples, features
from lpmdp.solvers import approximate_program, occupancy_weights, project, solve
from lpmdp.validation import certify, check_approximate_program, compare, verify


def exact_distance(matrix, theta, target):
    """The root mean square distance of a vector of floats, in rational arithmetic."""
    gaps = (
        sum(Fraction(a) * Fraction(b) for a, b in zip(row, theta, strict=True)) - Fraction(y)
        for row, y in zip(matrix, target, strict=True)
    )
    return (float(sum(gap**2 for gap in gaps)) / len(target)) ** 0.5


def truncated_svd_distance(matrix, target):
    fits = (np.linalg.lstsq(matrix, target, rcond=cut)[0] for cut in (1e-8, 1e-12, 3e-16, 1e-16))
    return min(exact_distance(matrix, theta, target) for theta in fits)


def bumps(width):
    return np.exp(-((np.linspace(0, 1, 30)[:, None] - np.linspace(0, 1, 20)) ** 2) / (2 * width**2))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [0.3, 0.2])
def test_a_projection_warns_and_is_as_good_as_a_truncated_svd(width, form):
    matrix, target = bumps(width), np.eye(30)[1]
    with pytest.warns(ConvergenceWarning, match="gap is open.*well_conditioned"):
        found = project(target, form(matrix), 2)
    assert found.lower_bound == 0
    assert found.distance == pytest.approx(exact_distance(matrix, found.theta, target), rel=1e-12)
    assert found.distance <= 1.05 * truncated_svd_distance(matrix, target)


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize(
    ("matrix", "theta"),
    [
        ([[1, 1], [1e-20, 2e-20], [1, 1]], [-1e20, 1e20]),  # dependent in norm, but not in the small row
        ([[1, 1], [1, 1 + 2.0**-44], [1, 1]], [-(2.0**44), 2.0**44]),
    ],
)
def test_a_real_direction_is_not_dropped(matrix, theta):
    assert project([0, 1, 0], matrix, 2).lower_bound <= exact_distance(matrix, theta, [0, 1, 0]) < 1e-15


@pytest.mark.filterwarnings("error")
def test_columns_that_are_dependent_to_rounding_keep_their_proof():
    rng = np.random.default_rng(0)
    basis, target = rng.standard_normal((200, 4)), rng.standard_normal(200)
    found = project(target, basis @ rng.standard_normal((4, 7)), 8)
    assert (found.rank, found.lower_bound) == (4, pytest.approx(project(target, basis, 8).distance, rel=1e-7))


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
def test_a_certificate_is_undecided_until_the_advice_is_taken(tmp_path):
    mdp = examples.forest(30)
    problem = Problem(mdp, features.radial(mdp, 20, width=6).toarray(), p=2)
    found = certify(problem)
    assert found.refined.verdict == "undecided" and "well_conditioned" in found.refined.explanation
    assert found.best_error.low == 0 and np.isnan([found.ratio, found.refined.bound]).all()
    found.save(path := tmp_path / "c.json")
    assert verify(path).outcome == "inconclusive"
    assert check_approximate_program(problem, approximate_program(problem)).verdict == "undecided"
    assert compare(problem, max_iterations=2)["best approximation"].status == "not proven"

    certify(problem.replace(features=features.well_conditioned(problem.features))).save(path)
    assert verify(path).outcome == "proved"


@pytest.mark.parametrize("width", [2, 3, 4, 5])
@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
def test_whatever_holds_on_wide_bumps_is_proved(width, tmp_path):
    mdp = examples.river_swim(20, 0.99)
    weights = occupancy_weights(mdp, solve(mdp).policy)
    found = certify(Problem(mdp, features.radial(mdp, 16, width), 1, 2, weights))
    found.save(path := tmp_path / "c.json")
    expected = ("holds", "proved") if width < 4 else ("undecided", "inconclusive")
    assert (found.refined.verdict, verify(path).outcome) == expected


def test_a_well_conditioned_basis_keeps_the_span_and_the_blocks():
    mdp = examples.chain(300)
    wide = features.radial(mdp, 40, width=5)
    basis = sparse.csr_array(features.well_conditioned(wide)).toarray()
    assert np.linalg.cond(basis) < 1.001 and np.mean(basis**2) == pytest.approx(1)
    assert np.abs(basis @ np.linalg.lstsq(basis, wide.toarray())[0] - wide.toarray()).max() < 1e-8
    assert not (basis[0::2].any(axis=0) & basis[1::2].any(axis=0)).any()


def test_the_command_says_that_the_gap_is_open(lpmdp):
    np.save("features.npy", bumps(0.3)), np.save("target.npy", np.eye(30)[1])
    result = lpmdp("project", "target.npy", "--features", "features.npy", "--p", 2)
    assert result.status == 0 and "well_conditioned" in result.out
