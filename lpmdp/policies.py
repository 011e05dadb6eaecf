"""Policies as users give and get them: an (S, A) array of probabilities, one action per state, or a name."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_choice, as_floats, as_temperature, require
from lpmdp._bellman.backups import greedy_pairs, reduce_actions, values_and_policy
from lpmdp._bellman.fixed_point import fixed_point
from lpmdp._bellman.optimality import optimality_operator, preferences
from lpmdp.errors import InputError
from lpmdp.mdp import MDP, ROW_SUM_TOLERANCE
from lpmdp.typing import Array, Indices

NAMED_POLICIES = "uniform", "optimal"


def is_optimal(policy: Any) -> bool:
    """Whether a policy argument is the name "optimal"."""
    return isinstance(policy, str) and policy == "optimal"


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


def as_policy(mdp: MDP, policy: Any, temperature: float = 0.0) -> Array:
    """The probability of each pair, from probabilities (S, A) or by pair, actions by state, or a name.

    None is "uniform". "optimal" is the optimal policy of `mdp` at the given temperature.
    """
    require("mdp", mdp, MDP)
    if policy is None or isinstance(policy, str):
        if as_choice("policy, if it is a name,", policy or "uniform", NAMED_POLICIES) == "uniform":
            return np.asarray(1 / mdp.action_counts[mdp.pair_states])
        optimum = fixed_point(mdp, optimality_operator(mdp, temperature), None)
        return values_and_policy(mdp, preferences(mdp, temperature, optimum.q, optimum.v), temperature)[1]
    array = as_floats("policy", policy)
    # With one action per state the two vector forms have one length; probabilities are then all 1.0.
    by_pair = mdp.n_pairs == mdp.n_states and np.asarray(policy).dtype.kind == "f" and (array == 1).all()
    if array.shape == (mdp.n_states,) and not by_pair:
        if not (whole := np.isfinite(array) & (array == np.round(array))).all():
            state = mdp.state_labels[int(whole.argmin())]
            raise InputError(f"policy: state {state} has action {array[whole.argmin()]}, not a whole number")
        result: Array = np.zeros(mdp.n_pairs)
        result[mdp.pair_index(np.arange(mdp.n_states), array.clip(-(2**53), 2**53).astype(np.int64))] = 1.0
        return result
    if array.shape not in ((mdp.n_states, mdp.n_actions), (mdp.n_pairs,)):
        forms = f"({mdp.n_states}, {mdp.n_actions}) probabilities or {mdp.n_states} actions"
        raise InputError(f"policy must be {forms}, but has shape {array.shape}")
    result = as_pair_vector(mdp, "policy", array)
    if result.min() < 0:
        raise InputError(f"policy: {mdp.pair_name(int(result.argmin()))} has probability {result.min()}")
    totals = reduce_actions(mdp, np.add, result)
    if abs(totals[worst := int(np.abs(totals - 1).argmax())] - 1) > ROW_SUM_TOLERANCE:
        place = f"policy: in state {mdp.state_labels[worst]}"
        raise InputError(f"{place} the available actions' probabilities sum to {totals[worst]:.9g}, not 1")
    return np.asarray(result / totals[mdp.pair_states])
