"""Seeded problems over the whole range that the defaults must handle."""

from dataclasses import replace

import numpy as np

from lpmdp import MDP, Problem, examples, features
from lpmdp.mdp import model_data, model_from_data

GYMNASIUM = "FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1"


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


def forbid(mdp, penalty):
    """The model with one more action, which stays put and pays -penalty."""
    states = mdp.n_states
    moves = np.zeros((states, mdp.n_actions + 1, states))
    moves[mdp.pair_states, mdp.pair_actions], moves[:, -1] = mdp.successors.toarray(), np.eye(states)
    rewards = np.c_[mdp.table(mdp.rewards), -penalty * np.ones(states)]
    return MDP(moves, rewards, mdp.discount, start=mdp.start, coordinates=mdp.coordinates)


def add_trap(mdp, penalty):
    """The model with one more action, which leads to a last state where every step pays -penalty."""
    states = mdp.n_states
    moves, rewards = (
        np.zeros((states + 1, mdp.n_actions + 1, states + 1)),
        np.zeros((states + 1, mdp.n_actions + 1)),
    )
    moves[mdp.pair_states, mdp.pair_actions, :-1], rewards[:-1, :-1] = (
        mdp.successors.toarray(),
        mdp.table(mdp.rewards),
    )
    moves[:, -1, -1] = moves[-1, :, -1] = 1
    rewards[-1] = -penalty
    return MDP(moves, rewards, mdp.discount, start=np.r_[mdp.start, 0])


def shift(mdp, offset):
    """The model with `offset` added to every reward."""
    return model_from_data(replace(model_data(mdp), rewards=mdp.rewards + offset, transition_rewards=None))


def structured_model(rng):
    discount, states = float(rng.choice([0.8, 0.9, 0.95, 0.99, 0.999])), int(rng.integers(5, 31))
    makers = [
        lambda: examples.grid_world(int(rng.integers(3, 7)), rng.choice([0, 0.2]), discount),
        lambda: examples.chain(states, rng.choice([0, 0.1, 0.3]), discount),
        lambda: examples.river_swim(states, discount),
        lambda: examples.forest(states, discount=discount),
        lambda: MDP.from_gymnasium(str(rng.choice(GYMNASIUM, p=[0.6, 0.1, 0.15, 0.15])), discount),
    ]
    return makers[rng.integers(len(makers))]()


def structured_problem(seed):
    """A structured model with a smooth or nearly dependent basis, and often a penalty or an offset."""
    rng = np.random.default_rng(seed)
    mdp, twist = structured_model(rng), rng.random()
    if twist < 0.25:
        mdp = forbid(mdp, rng.choice([1e3, 1e6, 1e9, 1e12, 1e15, 1e30]))
    elif twist < 0.5:
        mdp = shift(mdp, rng.choice([-1, 1]) * 10.0 ** rng.integers(2, 13))
    size = int(rng.integers(1, 11 if mdp.coordinates.shape[1] == 1 else 5))
    points = np.nan_to_num(mdp.coordinates).sum(axis=1)
    makers = [
        lambda: features.polynomial(mdp, size),
        lambda: features.fourier(mdp, size),
        lambda: features.radial(mdp, size + 1),
        lambda: features.radial(mdp, 2 * size, width=rng.uniform(2, 6)),
        lambda: features.per_action(mdp, np.vander(points, size + 1)),
        lambda: features.aggregation(mdp, size + 1),
        lambda: features.laplacian(mdp, min(size + 1, mdp.n_states)),
        lambda: features.gaussian(mdp, size + 1, rng, constant=True),
        lambda: features.tabular(mdp),
    ]
    matrix = makers[rng.integers(len(makers))]()
    weights = None if rng.random() < 0.7 else 100 ** rng.random(mdp.n_pairs)
    p = [2, 2, "auto", "auto", 8, 80, 1.5, 1, np.inf][rng.integers(9)]
    return Problem(mdp, matrix, rng.choice([0, 0.01, 0.1, 1, 1]), p, weights)


def symmetric_problem(seed):
    """A model with mirror images, and features that often cannot tell its actions apart."""
    rng = np.random.default_rng(seed)
    discount, size = float(rng.choice([0.8, 0.95, 0.99])), int(rng.integers(1, 4))
    makers = [
        lambda: examples.chain(int(rng.integers(4, 25)), rng.choice([0, 0.1]), discount),
        lambda: examples.grid_world(int(rng.integers(3, 6)), rng.choice([0, 0.2]), discount),
        lambda: examples.mountain_car(int(rng.integers(4, 8))),
    ]
    mdp = makers[rng.integers(len(makers))]()
    basis = [features.polynomial, features.fourier, features.aggregation][rng.integers(3)]
    settings = rng.choice([0, 0.1]), [2, 8, "auto"][rng.integers(3)]
    if rng.random() < 0.4:
        return Problem.on_states(mdp, basis(mdp, size, on_states=True), *settings)
    return Problem(mdp, basis(mdp, size), *settings)


def coupled_problem(seed):
    """Over 128 local features that share rows, at a p where most rows hardly move the norm."""
    rng = np.random.default_rng(seed)
    states, count = int(rng.integers(280, 400)), int(rng.integers(129, 160))
    mdp = [examples.chain, examples.forest, examples.river_swim][rng.integers(3)](states)
    distances = np.linspace(0, count - 1, states)[:, None] - np.arange(count)
    bases = [
        np.maximum(0, 1 - np.abs(distances)),
        np.maximum(0, 1 - (distances / 1.5) ** 2) ** 2,
        1.0 * (np.abs(distances) < 1.3),
    ]
    matrix = features.per_action(mdp, bases[rng.integers(len(bases))])
    return Problem(mdp, matrix, rng.choice([0.01, 0.1]), [8, 80, "auto"][rng.integers(3)])
