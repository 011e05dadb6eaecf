"""Seeded small MDPs with unavailable actions, and rewards far outside [0, 1]."""

import numpy as np

from lpmdp import MDP

RANGES = [(0, 1), (-1, 1), (-10, 30), (100, 101), (-5, -5)]


def random_mdp(seed, states=None, actions=None, discount=None, rewards=None):
    rng = np.random.default_rng(seed)
    states, actions = states or int(rng.integers(1, 7)), actions or int(rng.choice([1, 2, 3, 8]))
    discount = rng.choice([0, 0.3, 0.9, 0.99]) if discount is None else discount
    table = rng.uniform(*(rewards or RANGES[rng.integers(len(RANGES))]), (states, actions))
    barred = rng.random((states, actions)) < 0.25
    barred[np.arange(states), rng.integers(actions, size=states)] = False
    table[barred] = -np.inf
    return MDP(_rows(rng, (states, actions, states)), table, discount, start=_rows(rng, (states,)))


def _rows(rng, shape):
    weights = rng.random(shape)
    weights *= (rng.random(shape) < 0.7) | (weights == weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def random_policy(mdp, seed):
    table = mdp.table(np.random.default_rng(seed).random(mdp.n_pairs) ** 4, 0)
    return table / table.sum(axis=1, keepdims=True)
