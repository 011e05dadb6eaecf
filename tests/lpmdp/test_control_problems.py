import numpy as np
import pytest
from scipy import stats

from lpmdp import MDP, examples, features
from lpmdp.solvers import evaluate_policy, solve


def test_two_queues_have_the_known_values():
    mdp = examples.two_queues()
    optimal = mdp.start @ solve(mdp).v
    assert (round(optimal), round(optimal - evaluate_policy(mdp, "uniform").start_value, 1)) == (-110, 74.5)
    assert mdp.coordinates[51].tolist() == [1, 1]


def test_the_controlled_queue_under_one_rate_is_a_birth_death_chain():
    mdp = examples.controlled_queue(60, discount=0.999999)
    # At the rate 0.6 the length is geometric with ratio 1/3, so its mean is 1/2.
    cost = -1e-6 * evaluate_policy(mdp, np.full(60, 2)).start_value
    assert cost == pytest.approx(0.5 + 60 * 0.6**3, rel=1e-5)
    assert (np.diff(solve(examples.controlled_queue(300)).greedy[:200]) >= 0).all()


def test_the_inventory_against_scipys_geometric_law():
    mdp, demand = examples.inventory(30, 12, demand=4), stats.geom(1 / 5, loc=-1)
    pair = int(mdp.pair_index(np.array([3]), np.array([7]))[0])
    row = mdp.successors[[pair]].toarray()[0]
    assert row[:12] == pytest.approx([demand.sf(9), *demand.pmf(np.arange(9, -1, -1)), 0])
    assert mdp.rewards[pair] == pytest.approx(4 * (10 - row @ np.arange(30)) - 0.5 - 14 - 10)
    assert (examples.inventory().n_pairs, mdp.action_counts[-1]) == (8825, 1)


def test_the_mountain_car_moves_as_gymnasiums_does_on_average():
    import gymnasium

    mdp, car = examples.mountain_car(25), gymnasium.make("MountainCar-v0").unwrapped
    for pair in np.flatnonzero(mdp.rewards < 0)[::37]:
        car.state = mdp.coordinates[mdp.pair_states[pair]]
        car.step(int(mdp.pair_actions[pair]))
        assert (mdp.successors[[pair]] @ mdp.coordinates)[0] == pytest.approx(car.state, abs=1e-9)
    # Pushing right alone cannot climb out in the hundred-odd steps that swinging takes.
    assert mdp.start @ solve(mdp).v > evaluate_policy(mdp, np.full(625, 2)).start_value + 5


def test_tiles():
    line = features.tiles(examples.chain(9), 2, 2, on_states=True).toarray()
    assert line[:, :2].argmax(axis=1).tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1]
    assert line[:, 2:].argmax(axis=1).tolist() == [0, 0, 0, 1, 1, 1, 1, 2, 2]
    car = features.tiles(examples.mountain_car(), 4)
    assert (car.shape, set(car.sum(axis=1))) == ((4800, 573), {8})
    lake = features.tiles(MDP.from_gymnasium("FrozenLake-v1", 0.9), 2, 3, on_states=True)
    assert lake.sum(axis=1).tolist() == [3] * 16 + [1]


@pytest.mark.parametrize("name", ["polynomial", "fourier", "radial", "tiles", "laplacian", "aggregation"])
def test_a_basis_on_states_is_what_each_action_gets_a_copy_of(name):
    mdp, build = MDP.from_gymnasium("FrozenLake-v1", 0.9), getattr(features, name)
    copies = features.per_action(mdp, build(mdp, 2, on_states=True))
    assert (copies @ copies.T).toarray() == pytest.approx((build(mdp, 2) @ build(mdp, 2).T).toarray())
