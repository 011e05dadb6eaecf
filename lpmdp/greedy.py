"""The policies of a Q-function: the greedy one and the Boltzmann one."""

from __future__ import annotations

from numpy.typing import ArrayLike

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman.ties import first_best_pairs, policy_of
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Indices


def greedy_policy(mdp: MDP, q: ArrayLike) -> Indices:
    """Choose the action with the largest Q in each state, and the first of them on a tie.

    Actions are tied if only rounding lies between them. As a rule, that is 1e-13 of the largest state value.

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
    return require("mdp", mdp, MDP).pair_actions[first_best_pairs(mdp, as_pair_vector(mdp, "q", q))]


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
    q = as_pair_vector(require("mdp", mdp, MDP), "q", q)
    return mdp.policy_table(policy_of(mdp, q, as_temperature(temperature)))
