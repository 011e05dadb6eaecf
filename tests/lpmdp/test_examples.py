import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lpmdp import InputError, examples
from lpmdp.solvers import solve


@pytest.mark.parametrize("states, branching", [(50, 3), (6, 6)])
def test_garnet_has_its_branching_and_follows_its_seed(states, branching):
    first, again, other = (examples.garnet(states, 2, branching, seed=seed) for seed in (1, 1, 2))
    assert ((first.successors.toarray() > 0).sum(axis=1) == branching).all()
    assert_array_equal(first.successors.toarray(), again.successors.toarray())
    assert not np.array_equal(first.rewards, other.rewards)


def test_forest_has_the_values_of_pymdptoolbox():
    # pymdptoolbox, src/tests/test_PolicyIteration.py
    assert_allclose(solve(examples.forest(discount=0.9)).v, [26.244, 29.484, 33.484], rtol=1e-12)
    assert_allclose(solve(examples.forest(discount=0.96)).v, [74.6496, 78.1056, 82.1056], rtol=1e-12)


def test_without_slips_values_fall_with_distance():
    grid = examples.grid_world(4, slip=0, discount=0.9)
    assert_allclose(solve(grid).v, 10 * 0.9 ** (6 - grid.coordinates.sum(axis=1)))
    assert_allclose(solve(examples.chain(5, slip=0, discount=0.9)).v, [10, 9, 8.1, 9, 10])


def test_a_slip_goes_sideways():
    assert_allclose(examples.grid_world(3).successors.toarray()[4 * 4], [0, 0.8, 0, 0.1, 0, 0.1, 0, 0, 0])


def test_river_swim_rewards_the_patient():
    mdp = examples.river_swim()
    assert_allclose(mdp.rewards[[0, -1]], [5, 3000])
    assert solve(mdp).greedy.tolist() == [1] * 6
    assert solve(mdp.with_discount(0.1)).greedy[0] == 0


def test_the_counterexamples_have_their_features():
    assert np.linalg.matrix_rank(examples.baird().features) == 7
    problem = examples.tsitsiklis_van_roy()
    backup = problem.mdp.discount * problem.mdp.transitions @ problem.features
    assert_allclose(np.linalg.lstsq(problem.features, backup)[0], 1.1088)


@pytest.mark.parametrize("family", [examples.garnet, examples.grid_world, examples.chain, examples.forest])
def test_a_huge_example_is_refused(family):
    with pytest.raises(InputError, match="above the limit"):
        family(10**12)
