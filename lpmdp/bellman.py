"""The Bellman operator, hard (temperature 0) and soft, for loops of your own."""

from __future__ import annotations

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
    """Compute the state values V_Q of a Q-function.

    V_Q(s) = temperature * ln sum_a exp(Q(s, a) / temperature), or max_a Q(s, a) at temperature 0.

    Parameters
    ----------
    mdp : MDP
        The model.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    ndarray
        One value per state.
    """
    return backups.state_values(mdp, *_checked(mdp, q, temperature))


def bellman_operator(mdp: MDP, q: ArrayLike, temperature: float = 0.0) -> Array:
    """Apply the Bellman operator once: F Q = R + discount * P V_Q.

    Parameters
    ----------
    mdp : MDP
        The model.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    ndarray
        A vector over the state-action pairs.
    """
    return backups.backup(mdp, state_values(mdp, q, temperature))


def distance_to_optimum(mdp: MDP, q: ArrayLike, temperature: float = 0.0) -> float:
    """Bound the largest difference between Q and Q* from two backups, without solving the model.

    Parameters
    ----------
    mdp : MDP
        The model.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    float
        A proven bound, which is at most |F Q - Q|_inf / (1 - discount) but for rounding.
    """
    q, temperature = _checked(mdp, q, temperature)
    difference = enclose_optimum(mdp, precise_values(mdp, Twofold.of(q), temperature), temperature) - q
    return float((np.abs(difference.high) + difference.radius).max()) * (1 + 2 * EPS)
