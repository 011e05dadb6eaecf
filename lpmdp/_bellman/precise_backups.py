"""Bellman backups in twice the precision, for models whose values differ by many orders of magnitude.

They are for the model in which each row of P is scaled to sum to exactly 1.
"""

from typing import NamedTuple

import numpy as np

from lpmdp._bellman.backups import greedy_pairs, state_values
from lpmdp._numerics.matrices import EPS
from lpmdp._numerics.twofold import Twofold, precise_product
from lpmdp.mdp import MDP, with_rewards
from lpmdp.typing import Array


def precise_backup(mdp: MDP, values: Twofold) -> Twofold:
    """R + discount * P V."""
    ahead = precise_product(mdp.successors, values.times(mdp.discount))
    if mdp.row_defect:
        ahead -= Twofold.of(mdp.row_excess * ahead.high, (mdp.branching + 8) * EPS**2 * np.abs(ahead.high))
    return ahead + mdp.rewards


def maximum_rounding(mdp: MDP, temperature: float) -> Array:
    """By state, a bound on the rounding of a soft maximum of numbers whose largest is near 0."""
    return np.asarray(EPS * temperature * np.where(mdp.action_counts > 1, mdp.action_counts + 4, 0))


def _split(mdp: MDP, q: Twofold) -> tuple[Twofold, Twofold]:
    """The largest entry in each state, and Q less that."""
    largest = q[greedy_pairs(mdp, q.high)].taken_as_exact()
    return largest, q - largest[mdp.pair_states]


def advantages(mdp: MDP, q: Twofold) -> Array:
    """Q less the largest entry of its state, up to a rounding that is common to that state."""
    return _split(mdp, q)[1].high


def precise_values(mdp: MDP, q: Twofold, temperature: float) -> Twofold:
    """V_Q. The error of an action that is far from the best one does not reach it."""
    largest, advantage = _split(mdp, q)
    values = state_values(mdp, advantage.high, temperature)
    # The maximum is monotone and convex, so it moves furthest when all of Q moves up.
    error = state_values(mdp, advantage.high + 2 * advantage.radius, temperature) - values
    return largest + Twofold.of(values, np.abs(error) + maximum_rounding(mdp, temperature))


def precise_residual(mdp: MDP, q: Twofold, temperature: float) -> Twofold:
    """F Q - Q."""
    return precise_backup(mdp, precise_values(mdp, q, temperature)) - q


def enclose_optimum(mdp: MDP, values: Twofold, temperature: float) -> Twofold:
    """Q*, enclosed from any state values V: it is within discount * h * |TV - V| of their backup."""
    values = values.taken_as_exact()
    q = precise_backup(mdp, values)
    change = precise_values(mdp, q, temperature) - values
    largest = float((np.abs(change.high) + change.radius).max())
    return q.widened(mdp.discount * mdp.horizon * (1 + 8 * EPS) * largest)


class LocalModel(NamedTuple):
    """The Bellman operator near a reference Q0, in which the large parts of Q0 and R have cancelled:

    F(Q0 + X) - Q0 = backup(mdp, state_values(advantage + X)).
    """

    mdp: MDP
    advantage: Array


def local_model(mdp: MDP, reference: Twofold) -> LocalModel:
    """The model as it is seen from the Q-function `reference`."""
    largest, advantage = _split(mdp, reference)
    return LocalModel(with_rewards(mdp, (precise_backup(mdp, largest) - reference).high), advantage.high)
