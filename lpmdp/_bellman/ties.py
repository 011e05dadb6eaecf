"""The one rule for ties: actions are tied if no more than the rounding of Q lies between them."""

import numpy as np

from lpmdp._bellman.backups import greedy_pairs, state_values, values_and_policy
from lpmdp._bellman.scales import reward_resolution
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Indices


def tie_width(mdp: MDP, values: Array) -> float:
    """The rounding that a solve or a fit leaves in every state, however small that state's own value is.

    A state of huge value must not blur the others, so ties never add up to a loss that matters.
    """
    return min(1e-13 * sup(values), 1e-7 * reward_resolution(mdp) / mdp.horizon)


def tied_gaps(values: Array, width: float) -> Array:
    """By state, how far below its value an action can be and still be tied for best."""
    return np.maximum(width, 4 * EPS * np.abs(values))


def first_best_pairs(mdp: MDP, q: Array, width: float | None = None) -> Indices:
    """In each state, the first pair that is tied for best. Advantages need the `width` of their Q."""
    values = state_values(mdp, q)
    allowed = tied_gaps(values, tie_width(mdp, values) if width is None else width)
    return greedy_pairs(mdp, 1.0 * (values[mdp.pair_states] - q <= allowed[mdp.pair_states]))


def policy_of(mdp: MDP, q: Array, temperature: float, width: float | None = None) -> Array:
    """By pair: the Boltzmann policy of Q, or at temperature 0 the greedy one."""
    if temperature:
        return values_and_policy(mdp, q, temperature)[1]
    policy = np.zeros(mdp.n_pairs)
    policy[first_best_pairs(mdp, q, width)] = 1.0
    return policy
