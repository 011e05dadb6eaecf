import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from lpmdp import MDP, InputError, examples, features, load

GRID = examples.grid_world(5)


def misfit(matrix, target):
    basis = matrix.toarray()
    return np.abs(basis @ np.linalg.lstsq(basis, target)[0] - target).max()


def test_random_features_follow_their_seed():
    assert_array_equal(features.gaussian(GRID, 3, 7), np.random.default_rng(7).standard_normal((100, 3)))
    drawn = features.uniform(GRID, 3, 7, constant=True, low=-1)
    assert_array_equal(drawn[:, 1:], np.random.default_rng(7).uniform(-1, 1, (100, 3))[:, 1:])
    assert (drawn[:, 0] == 1).all()


def test_polynomials_span_their_degree_and_no_more():
    row, column = GRID.coordinates[GRID.pair_states].T
    matrix = features.polynomial(GRID, 2)
    assert matrix.shape == (100, 4 * 6)
    assert misfit(matrix, (row * column - column**2) * GRID.pair_actions + 1) < 1e-12
    assert misfit(matrix, row**2 * column) > 1


def test_fourier_and_radial_values():
    line = examples.chain(3)
    assert_allclose(features.fourier(line, 1).toarray()[::2, :2], [[1, 1], [1, 0], [1, -1]], atol=1e-15)
    bump = np.exp(-0.5 * 0.5**2)
    assert_allclose(features.radial(line, 1).toarray()[::2, :2], [[1, bump], [1, 1], [1, bump]])


@pytest.mark.parametrize("basis", [features.polynomial, features.fourier, features.radial])
def test_the_end_state_has_its_own_feature(basis):
    mdp = load("gym:FrozenLake-v1", 0.9)
    assert misfit(basis(mdp, 2), 1.0 * (mdp.pair_states == 16)) < 1e-12


@pytest.mark.parametrize("size", [12, 2000])
def test_the_laplacian_of_a_line_has_cosines(size):
    found = features.laplacian(examples.chain(size), 3).toarray()[::2, :3]
    cosines = np.cos(np.pi * np.outer(np.arange(size) + 0.5, range(3)) / size) * [1, 2**0.5, 2**0.5]
    assert_allclose(found * np.sign(found[0]), cosines, atol=1e-7)


def test_indicators_skip_unavailable_actions():
    mdp = MDP(np.full((2, 2, 2), 0.5), [[0, 0], [-np.inf, 0]], 0.9)
    assert_array_equal(features.tabular(mdp).toarray(), np.eye(3))
    assert features.aggregation(mdp, ["x", "x"]).toarray().tolist() == [[1, 0], [0, 1], [0, 1]]
    assert features.per_action(mdp, [5, 7]).toarray().tolist() == [[5, 0], [0, 5], [0, 7]]


def test_sparse_features_stay_sparse():
    assert features.per_action(examples.chain(100_000), sparse.eye_array(100_000)).nnz == 200_000


@pytest.mark.parametrize(
    "basis, size, message",
    [
        (features.gaussian, 0, "at least 1"),
        (features.fourier, 10**6, "above the limit"),
        (features.polynomial, 10**6, "above the limit"),
        (features.laplacian, 26, "only 25"),
        (features.aggregation, [0, 1], "25 labels"),
    ],
)
def test_bad_sizes(basis, size, message):
    with pytest.raises(InputError, match=message):
        basis(GRID, size)
