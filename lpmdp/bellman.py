"""The Bellman operator, hard (temperature 0) and soft, for loops of your own."""

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman import backups
from lpmdp._bellman.precise_backups import enclose_optimum, precise_values
from lpmdp._numerics.matrices import EPS
from lpmdp._numerics.twofold import Twofold
from lpmdp.mdp import MDP
from lpmdp.typing import Array

__all__ = ["bellman_operator", "distance_to_optimum", "state_values"]


def _checked(mdp: MDP, q: ArrayLike, temperature: float) -> tuple[Array, float]:
    return as_pair_vector(require("mdp", mdp, MDP), "q", q), as_temperature(temperature)


def state_values(mdp: MDP, q: ArrayLike, temperature: float = 0.0) -> Array:
    """V_Q(s) = temperature * ln sum_a exp(Q(s, a) / temperature), or max_a Q(s, a) at temperature 0."""
    return backups.state_values(mdp, *_checked(mdp, q, temperature))


def bellman_operator(mdp: MDP, q: ArrayLike, temperature: float = 0.0) -> Array:
    """F Q = R + discount * P V_Q."""
    return backups.backup(mdp, state_values(mdp, q, temperature))


def distance_to_optimum(mdp: MDP, q: ArrayLike, temperature: float = 0.0) -> float:
    """A proven bound on |Q - Q*|_inf, from two backups. It is at most h |FQ - Q|_inf, to rounding."""
    q, temperature = _checked(mdp, q, temperature)
    difference = enclose_optimum(mdp, precise_values(mdp, Twofold.of(q), temperature), temperature) - q
    return float((np.abs(difference.high) + difference.radius).max()) * (1 + 2 * EPS)
