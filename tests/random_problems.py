"""Seeded problems over the whole range that the defaults must handle."""

import numpy as np

from lpmdp import MDP, Problem, examples, features


def random_features(mdp, rng):
    count = int(rng.integers(1, min(mdp.n_pairs, 10) + 1))
    few = int(rng.integers(1, min(mdp.n_states, 4) + 1))
    makers = [
        lambda: features.gaussian(mdp, count, rng),
        lambda: features.gaussian(mdp, count, rng, constant=True),
        lambda: features.uniform(mdp, count, rng),
        lambda: features.uniform(mdp, count, rng, constant=True),
        lambda: features.aggregation(mdp, few),
        lambda: features.tabular(mdp),
        lambda: features.polynomial(mdp, few),
        lambda: features.fourier(mdp, few),
        lambda: features.radial(mdp, few),
        lambda: features.laplacian(mdp, few),
        lambda: features.gaussian(mdp, count, rng) @ rng.standard_normal((count, count + 2)),
    ]
    return makers[rng.integers(len(makers))]()


def random_problem(seed):
    rng = np.random.default_rng(seed)

    def log_uniform(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    states, actions = int(rng.integers(2, 31)), int(rng.integers(1, 5))
    garnet = examples.garnet(states, actions, int(rng.integers(1, min(states, 5) + 1)), seed=rng)
    rewards = (garnet.rewards - rng.choice([0, 0.5, 1])).reshape(states, actions) * log_uniform(1e-6, 1e6)
    if rng.random() < 0.25:
        rewards[:, 1:][rng.random((states, actions - 1)) < 0.3] = -np.inf
    mdp = MDP(garnet.transitions, rewards, 1 - log_uniform(0.01, 0.5))
    weights = None if rng.random() < 0.4 else log_uniform(2, 1e6) ** rng.random(mdp.n_pairs)
    return Problem(mdp, random_features(mdp, rng), log_uniform(1e-3, 10), log_uniform(1.1, 30_000), weights)


def two_minima():
    """Theta = 10 is exact, and there is a local minimum at -4.812677."""
    return Problem(MDP([[[1], [1]]], [[-8, 2]], 0.9), [1, 2], 0.1, 80)


def with_constant(seed, p=80):
    mdp = examples.six_state()
    return Problem(mdp, features.gaussian(mdp, 6, seed, constant=True), 1.0, p)
