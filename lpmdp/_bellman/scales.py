"""The size of the differences that matter in a model.

Tolerances must not follow the largest reward: an action may be forbidden by a reward of -1e30, and all
rewards may share an offset of 1e12.
"""

import math

import numpy as np

from lpmdp._bellman.backups import reduce_actions
from lpmdp._numerics.matrices import sup
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Mask

_SAME_SCALE = 1e4  # differences within this factor of each other are of one kind
_LEVELS = 64


def best_rewards(mdp: MDP) -> Array:
    """The largest reward in each state."""
    return reduce_actions(mdp, np.maximum, mdp.rewards)


def reward_resolution(mdp: MDP, temperature: float = 0.0) -> float:
    """The size of the finest kind of difference between rewards. It is 0 only if Q* is 0.

    The differences are the temperature, the rewards themselves, each reward's distance from the best in its
    state, and the distances between the states' best rewards.
    """
    temperature, best = temperature * mdp.has_choices, best_rewards(mdp)
    # The nearest neighbours among many rewards are close by chance alone, so only some are compared.
    levels = np.unique(best)
    between_states = np.diff(levels[:: len(levels) // _LEVELS + 1])
    gaps = np.concatenate(
        [np.abs(mdp.rewards), best[mdp.pair_states] - mdp.rewards, between_states, [temperature]]
    )
    # Scale alone cannot tell {1e-17, 1} from {1, 1e17}. The first is rounding noise, the second a penalty.
    largest = float(gaps.max())
    unit = min(1.0, largest)
    least = np.where(gaps > 1e-12 * unit, gaps, largest).min()
    finest = float((gaps * (gaps <= _SAME_SCALE * least)).max())
    # A temperature blurs all that is far smaller, unless it would blur every reward.
    return max(finest, 1e-3 * unit, min(temperature, 1e3 * float(np.ptp(mdp.rewards))))


def is_coarse(mdp: MDP, temperature: float, error: float) -> bool:
    """Whether an error of this size leaves fewer than eight digits of the differences between rewards."""
    return error > 1e-8 * reward_resolution(mdp, temperature)


def negligible_error(mdp: MDP, temperature: float = 0.0) -> float:
    """The largest numerical error with which a check may still take a side to be 0, or two sides equal."""
    return 1e-3 * (reward_resolution(mdp, temperature) or 1.0)


def is_forbidden(mdp: MDP) -> Mask:
    """By pair: whether its reward is so far below the best in its state that it can only be a penalty."""
    return np.asarray(best_rewards(mdp)[mdp.pair_states] - mdp.rewards > _SAME_SCALE * reward_resolution(mdp))


def largest_step(mdp: MDP, temperature: float) -> float:
    """The most that one step of a best action adds to a value, in size: a reward and the entropy bonus."""
    return sup(best_rewards(mdp)) + temperature * math.log(mdp.n_actions)
