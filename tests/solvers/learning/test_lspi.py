import numpy as np
import pytest

from lpmdp import MDP, ConvergenceWarning, InputError, Problem, Transitions, examples, features, sampling
from lpmdp.solvers import estimate_mdp, least_squares_policy_iteration, solve
from lpmdp.validation import learn


@pytest.mark.parametrize("temperature", [0, 0.3])
@pytest.mark.parametrize(
    "mdp", [examples.inventory(15, 6, 3), examples.grid_world(24)], ids=["dense", "sparse"]
)
def test_with_a_table_it_is_policy_iteration(mdp, temperature):
    weights = np.geomspace(1, 1e-9, mdp.n_pairs)
    found = least_squares_policy_iteration(Problem(mdp, features.tabular(mdp), temperature, weights=weights))
    assert found.converged and found.q == pytest.approx(solve(mdp, temperature).q, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_on_samples_against_sums_over_the_samples(seed):
    mdp, rng = examples.garnet(12, 3, 3, 0.8, seed), np.random.default_rng(seed)
    states, actions = rng.integers(12, size=60), rng.integers(3, size=60)
    rewards, following = rng.random(60), np.r_[np.arange(12), rng.integers(12, size=48)]
    states[:36], actions[:36] = mdp.pair_states, mdp.pair_actions
    phi = features.gaussian(mdp, 3, seed, constant=True)
    found = least_squares_policy_iteration(
        Transitions.from_arrays(states, actions, rewards, following), 0.8, phi
    )
    here, ahead = phi[3 * states + actions], phi[3 * following + found.greedy[following]]
    assert found.converged
    assert found.theta == pytest.approx(np.linalg.solve(here.T @ (here - 0.8 * ahead), here.T @ rewards))


@pytest.mark.parametrize("temperature", [0, 0.1])
def test_episodes_end(temperature):
    lake = MDP.from_gymnasium("FrozenLake-v1", 0.9)
    data = sampling.generative(lake, 20, seed=0)
    found = least_squares_policy_iteration(data, 0.9, temperature=temperature)
    assert found.q == pytest.approx(solve(estimate_mdp(data, 0.9), temperature).q, abs=1e-8)
    assert learn(lake, "lspi", 2000).loss < 0.02


def test_a_cycle_is_reported():
    # The evaluation of either action makes theta prefer the other: it is 10, and then -1.25.
    problem = Problem(MDP([[0, 0]], [[1, 1]], 0.9, layout="next"), [[1], [2]], 0, weights=[1, 1e-9])
    with pytest.warns(ConvergenceWarning):
        found = least_squares_policy_iteration(problem)
    assert not found.converged and len(found.history) < 10 and found.history[-1] > 1e-3


def test_rounding_does_not_choose_among_the_mirrored_rounds_of_a_cycle():
    mdp, answers = examples.grid_world(8), []
    phi = features.polynomial(mdp, 1)
    for seed in range(8):
        rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(12, 12)))[0]
        with pytest.warns(ConvergenceWarning):
            answers.append(least_squares_policy_iteration(Problem(mdp, phi @ rotation, 0)).q)
    assert np.ptp(answers, axis=0).max() < 1e-9


def test_arguments_that_do_not_go_together():
    with pytest.raises(InputError, match="its own discount"):
        least_squares_policy_iteration(examples.showcase(), 0.5)
    with pytest.raises(InputError, match=r"Problem\(mdp, features\)"):
        least_squares_policy_iteration(examples.six_state())
