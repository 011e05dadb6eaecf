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


def best_rewards(mdp: MDP) -> Array:
    """The largest reward in each state."""
    return reduce_actions(mdp, np.maximum, mdp.rewards)


def typical_reward(mdp: MDP) -> float:
    """The upper median of the states' best rewards, which neither a penalty nor a rare prize moves."""
    return float(np.partition(best_rewards(mdp), mdp.n_states // 2)[mdp.n_states // 2])


def reward_resolution(mdp: MDP, temperature: float = 0.0) -> float:
    """The size of the finest kind of difference between rewards. It is 0 only if Q* is 0.

    The differences are the rewards' distances from 0 and from the typical reward, and the temperature.
    """
    temperature = temperature * mdp.has_choices
    gaps = np.abs(np.concatenate([mdp.rewards, mdp.rewards - typical_reward(mdp), [temperature]]))
    # Scale alone cannot tell {1e-17, 1} from {1, 1e17}. The first is rounding noise, the second a penalty.
    largest = float(gaps.max())
    unit = min(1.0, largest)
    least = np.where(gaps > 1e-12 * unit, gaps, largest).min()
    finest = float((gaps * (gaps <= _SAME_SCALE * least)).max())
    # A temperature blurs all that is far smaller, unless it would blur every reward.
    return max(finest, 1e-6 * unit, min(temperature, 1e3 * float(np.ptp(mdp.rewards))))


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
