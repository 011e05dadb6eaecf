"""The paper's model, random and scalable families, and known counterexamples."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from lpmdp import features
from lpmdp._arguments.checks import as_count, as_generator, as_number
from lpmdp._arguments.limits import check_size
from lpmdp._model_data import ModelData
from lpmdp.errors import InputError
from lpmdp.examples.outcomes import from_outcomes, numbered_states
from lpmdp.mdp import MDP, model_from_data
from lpmdp.problem import Problem
from lpmdp.typing import Indices, Seed

SHOWCASE_SEED = 24


def six_state(discount: float = 0.95) -> MDP:
    """Build the MDP of the paper's experiment: six states, two actions and deterministic moves.

    Parameters
    ----------
    discount : float, default 0.95
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Section VII.
    """
    moves = [[1, 3], [2, 4], [0, 5], [4, 0], [5, 1], [3, 2]]
    rewards = [[0.8, 1.2], [0.8, -0.4], [1.0, 0.2], [0.2, 0.6], [-0.6, 0.4], [-0.8, 0.3]]
    return MDP(np.eye(6)[moves], rewards, discount)


def showcase(p: float | str = 80, temperature: float = 1.0) -> Problem:
    """Build the six-state problem, with Gaussian features selected to show all five of the paper's findings.

    Parameters
    ----------
    p : float or str, default 80
        The exponent of the norm, or "auto".
    temperature : float, default 1.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    Problem
        The problem, with six features.
    """
    mdp = six_state()
    return Problem(mdp, features.gaussian(mdp, 6, seed=SHOWCASE_SEED), temperature, p)


def _distinct_draws(rng: np.random.Generator, rows: int, size: int, population: int) -> Indices:
    """In each row, a sorted uniform sample without replacement (Floyd's method)."""
    if size * size > population and rows * population < 10**8:
        return np.sort(rng.random((rows, population)).argpartition(size - 1, axis=1)[:, :size], axis=1)
    draws = np.empty((size, rows), np.int32)
    for column, top in enumerate(range(population - size, population)):
        candidate = rng.integers(top + 1, size=rows, dtype=np.int32)
        draws[column] = np.where((draws[:column] == candidate).any(axis=0), top, candidate)
    return np.sort(draws.T, axis=1)


def garnet(
    states: int = 100, actions: int = 4, branching: int = 5, discount: float = 0.95, seed: Seed = 0
) -> MDP:
    """Draw a random MDP of the Garnet family.

    Each pair has distinct successors drawn uniformly, probabilities drawn uniformly from the simplex, and a
    reward drawn uniformly from [0, 1].

    Parameters
    ----------
    states : int, default 100
        The number of states.
    actions : int, default 4
        The number of actions.
    branching : int, default 5
        The number of successors of each pair.
    discount : float, default 0.95
        The discount factor, in [0, 1).
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.

    Returns
    -------
    MDP
        The model.
    """
    states, actions = as_count("states", states), as_count("actions", actions)
    if (branching := as_count("branching", branching)) > states:
        raise InputError(f"branching ({branching}) must not be above the number of states ({states})")
    check_size("state-action pairs", pairs := states * actions, "the Garnet")
    check_size("transitions", pairs * branching, "the Garnet")
    rng = as_generator(seed)
    columns = _distinct_draws(rng, pairs, branching, states).ravel()
    entries = rng.dirichlet(np.ones(branching), pairs).ravel(), columns, np.arange(pairs + 1) * branching
    successors = sparse.csr_array(entries, shape=(pairs, states))
    data = ModelData(*np.divmod(np.arange(pairs), actions), actions, successors, rng.random(pairs))
    return model_from_data(data, discount)


def grid_world(size: int = 10, slip: float = 0.2, discount: float = 0.95) -> MDP:
    """Build a square grid whose far corner absorbs and pays 1 at every step.

    Parameters
    ----------
    size : int, default 10
        The number of cells along each side.
    slip : float, default 0.2
        The probability that a move goes sideways.
    discount : float, default 0.95
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model, with the actions up, right, down and left.
    """
    size, slip = as_count("size", size, 2), as_number("slip", slip, 0, 1)
    cells = numbered_states("the grid", size * size, 4)
    row, column = np.divmod(cells, size)
    goal = cells == cells[-1]
    moves = [
        np.where(goal, cells, np.clip(row + down, 0, size - 1) * size + np.clip(column + right, 0, size - 1))
        for down, right in ((-1, 0), (0, 1), (1, 0), (0, -1))
    ]
    turns = (0, 1 - slip), (1, slip / 2), (3, slip / 2)
    outcomes = [
        (a, moves[(a + turn) % 4], probabilities, goal * 1.0)
        for a in range(4)
        for turn, probabilities in turns
    ]
    names = "up", "right", "down", "left"
    return from_outcomes(names, outcomes, discount, coordinates=np.c_[row, column], start=cells == 0)


def chain(states: int = 20, slip: float = 0.1, discount: float = 0.95) -> MDP:
    """Build a walk on a line whose two ends pay 1.

    Parameters
    ----------
    states : int, default 20
        The number of states.
    slip : float, default 0.1
        The probability that a step goes the other way.
    discount : float, default 0.95
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model, with the actions left and right.
    """
    line, slip = numbered_states("the chain", states, 2), as_number("slip", slip, 0, 1)
    steps = np.maximum(line - 1, 0), np.minimum(line + 1, line[-1])
    pay = ((line == 0) | (line == line[-1])) * 1.0
    outcomes = [
        (a, steps[a ^ turn], probabilities, pay)
        for a in (0, 1)
        for turn, probabilities in ((0, 1 - slip), (1, slip))
    ]
    return from_outcomes(("left", "right"), outcomes, discount)


def river_swim(states: int = 6, discount: float = 0.95) -> MDP:
    """Build RiverSwim, in which the large reward is far away and hard to reach.

    Drifting left always succeeds and pays 5 at the bank. Swimming right succeeds with probability 0.3, and
    pays 10,000 at the far end.

    Parameters
    ----------
    states : int, default 6
        The number of states.
    discount : float, default 0.95
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model.
    """
    line = numbered_states("RiverSwim", states, 2)
    left, right = np.maximum(line - 1, 0), np.minimum(line + 1, line[-1])
    last = line == line[-1]
    outcomes = [
        (0, left, 1.0, 5.0 * (line == 0)),
        (1, right, 0.3, 1e4 * last),
        (1, line, np.where(last, 0.0, 0.6), 0.0),
        (1, left, np.where(last, 0.7, 0.1), 0.0),
    ]
    return from_outcomes(("left", "right"), outcomes, discount, start=line == 0)


def forest(states: int = 3, fire: float = 0.1, discount: float = 0.95) -> MDP:
    """Build pymdptoolbox's forest, in which one waits and risks a fire, or cuts.

    The oldest stand pays 4 for waiting and 2 for cutting.

    Parameters
    ----------
    states : int, default 3
        The number of ages.
    fire : float, default 0.1
        The probability of a fire at each step.
    discount : float, default 0.95
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model.
    """
    age, fire = numbered_states("the forest", states, 2), as_number("fire", fire, 0, 1)
    oldest = age == age[-1]
    outcomes = [
        (0, np.minimum(age + 1, age[-1]), 1 - fire, 4.0 * oldest),
        (0, 0 * age, fire, 4.0 * oldest),
        (1, 0 * age, 1.0, 1.0 * (age > 0) + oldest),
    ]
    return from_outcomes(("wait", "cut"), outcomes, discount, start=age == 0)


def nearly_tight(p: float | str = 80, eta: float = 5e-4, discount: float = 0.95) -> Problem:
    """Build a two-state problem whose error comes close to the refined bound as p grows and `eta` shrinks.

    Parameters
    ----------
    p : float or str, default 80
        The exponent of the norm, or "auto".
    eta : float, default 0.0005
        How far the first state's feature lies above the discount.
    discount : float, default 0.95
        The discount factor, in [0, 1).

    Returns
    -------
    Problem
        The problem, with one feature.
    """
    eta = as_number("eta", eta)
    mdp = MDP([[[0, 1]], [[0, 1]]], [-1 - discount, 1 - discount], discount)
    return Problem(mdp, [[discount + eta], [1.0]], p=p)


def baird(p: float | str = 2, discount: float = 0.99) -> Problem:
    """Build Baird's star under its target policy, with his eight features, which span everything.

    Parameters
    ----------
    p : float or str, default 2
        The exponent of the norm, or "auto".
    discount : float, default 0.99
        The discount factor, in [0, 1).

    Returns
    -------
    Problem
        The problem, at temperature 0.
    """
    mdp = MDP(np.eye(7)[[6] * 7], np.zeros(7), discount)
    return Problem(mdp, np.c_[np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]], temperature=0, p=p)


def tsitsiklis_van_roy(p: float | str = 2, discount: float = 0.99) -> Problem:
    """Build Tsitsiklis and Van Roy's example, on which least-squares value iteration diverges.

    Parameters
    ----------
    p : float or str, default 2
        The exponent of the norm, or "auto".
    discount : float, default 0.99
        The discount factor, in [0, 1).

    Returns
    -------
    Problem
        The problem, at temperature 0.
    """
    mdp = MDP([[0, 1, 0], [0, 0.9, 0.1], [0, 0, 1]], np.zeros(3), discount)
    return Problem(mdp, [[1.0], [2.0], [0.0]], temperature=0, p=p)
