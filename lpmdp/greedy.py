"""The policies of a Q-function: the greedy one and the Boltzmann one."""

from __future__ import annotations

from numpy.typing import ArrayLike

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman.backups import greedy_pairs, values_and_policy
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Indices


def greedy_policy(mdp: MDP, q: ArrayLike) -> Indices:
    """Choose the action with the largest Q in each state, and the first of them on a tie.

    Parameters
    ----------
    mdp : MDP
        The model.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).

    Returns
    -------
    ndarray of int
        One action per state.
    """
    return require("mdp", mdp, MDP).pair_actions[greedy_pairs(mdp, as_pair_vector(mdp, "q", q))]


def boltzmann_policy(mdp: MDP, q: ArrayLike, temperature: float) -> Array:
    """Give each action a probability in proportion to exp(Q / temperature).

    Parameters
    ----------
    mdp : MDP
        The model.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).
    temperature : float
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    ndarray
        Probabilities (S, A). At temperature 0 they are those of the greedy policy.
    """
    temperature = as_temperature(temperature)
    return require("mdp", mdp, MDP).policy_table(
        values_and_policy(mdp, as_pair_vector(mdp, "q", q), temperature)[1]
    )
