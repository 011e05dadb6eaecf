"""Tell whether a method that runs for a set number of rounds has reached a fixed point."""

import numpy as np

from lpmdp._bellman.scales import reward_resolution
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.mdp import MDP
from lpmdp.typing import Array


def is_at_rest(model: MDP, temperature: float, values: Array, changes: Array) -> bool:
    """Whether these changes of these values are nothing, entry by entry.

    They are measured against the rewards. Against the values, a steady drift would pass in the end. Nor
    do values count that are so far beyond the rewards that their rounding would hide a drift.
    """
    reach = model.horizon * (sup(model.rewards) + temperature)
    if 0 < 1e8 * reach < sup(values):
        return False
    allowed = 1e-9 * reward_resolution(model, temperature) + 64 * EPS * np.abs(values)
    return bool((np.abs(changes) <= allowed).all())
