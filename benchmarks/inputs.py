"""Models and features in the shapes that the field uses."""

import numpy as np

from lpmdp import MDP, Problem, examples, features


def garnet(pairs, count, p="auto", constant=True, seed=1):
    mdp = examples.garnet(pairs // 4, 4, 5, 0.95, seed)
    return Problem(mdp, features.gaussian(mdp, count, seed + 1, constant), 1.0, p)


def unit_coordinates(mdp):
    return (mdp.coordinates - mdp.coordinates.min(axis=0)) / np.ptp(mdp.coordinates, axis=0)


def grid_squares(side=50, squares=10, p="auto"):
    mdp = examples.grid_world(side, discount=0.99)
    labels = (unit_coordinates(mdp) * squares * (1 - 1e-9)).astype(int) @ [squares, 1]
    return Problem(mdp, features.aggregation(mdp, labels), 0.1, p)


def car_tiles(size, per_axis, p="auto"):
    return Problem(mdp := examples.mountain_car(size), features.tiles(mdp, per_axis), 0.1, p)


def waves(mdp, count, frequency, p="auto"):
    """Random Fourier features of the state and the action, with a constant."""
    rng = np.random.default_rng(0)
    points = np.c_[unit_coordinates(mdp)[mdp.pair_states], mdp.pair_actions / (mdp.n_actions - 1)]
    phases = points @ rng.normal(0, frequency, (points.shape[1], count - 1)) + rng.uniform(0, 7, count - 1)
    return Problem(mdp, np.c_[np.ones(mdp.n_pairs), np.cos(phases)], 0.1, p)


def taxi(p="auto"):
    """For each action, indicators of the taxi's cell, of the errand, and of the end."""
    mdp, states = MDP.from_gymnasium("Taxi-v4", 0.99), np.arange(500)
    table = np.zeros((501, 46))
    table[states, states // 20] = table[states, 25 + states % 20] = table[500, 45] = 1
    return Problem(mdp, features.per_action(mdp, table), 0.1, p)


def queues(p="auto"):
    mdp = examples.two_queues()
    return Problem.on_states(mdp, features.polynomial(mdp, 2, on_states=True), 0.01, p)


def small_problem(seed):
    rng = np.random.default_rng(seed)
    states, actions = int(rng.integers(2, 8)), int(rng.integers(2, 4))
    garnet = examples.garnet(states, actions, int(rng.integers(1, 3)), seed=rng)
    mdp = MDP(
        garnet.transitions, garnet.rewards - rng.choice([0, 0.5, 1]), rng.choice([0.8, 0.9, 0.95, 0.99])
    )
    make = features.gaussian if rng.random() < 0.5 else features.uniform
    matrix = make(mdp, int(rng.integers(1, min(5, mdp.n_pairs - 1) + 1)), rng, constant=rng.random() < 0.5)
    return Problem(mdp, matrix, rng.choice([0.01, 0.1, 1]), rng.choice([2, 8, 80, 1000]))


def title(name, problem):
    return f"{name}, {problem.mdp.n_pairs:,} x {problem.n_features:,}, p = {problem.p:g}"
