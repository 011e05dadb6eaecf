"""Policies as users give and get them: an (S, A) array of probabilities, or one action a state."""

from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_floats, as_temperature, require
from lpmdp._bellman.backups import greedy_pairs, reduce_actions, values_and_policy
from lpmdp.errors import InputError
from lpmdp.mdp import MDP, ROW_SUM_TOLERANCE
from lpmdp.typing import Array, Indices


def greedy_policy(mdp: MDP, q: Any) -> Indices:
    """The first best action in each state."""
    return require("mdp", mdp, MDP).pair_actions[greedy_pairs(mdp, mdp.by_pair("q", q))]


def boltzmann_policy(mdp: MDP, q: Any, temperature: float) -> Array:
    """Probabilities (S, A) in proportion to exp(Q / temperature); greedy at temperature 0."""
    temperature = as_temperature(temperature)
    return require("mdp", mdp, MDP).policy_table(values_and_policy(mdp, mdp.by_pair("q", q), temperature)[1])


def as_policy(mdp: MDP, policy: Any) -> Array:
    """The probability of each pair, from (S, A) probabilities, actions by state or probabilities by pair.

    None is the uniform policy.
    """
    require("mdp", mdp, MDP)
    if policy is None:
        return np.asarray(1 / mdp.action_counts[mdp.pair_states])
    array = as_floats("policy", policy)
    # With one action a state the two vector forms have one length; probabilities are then all 1.0.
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
    result = mdp.by_pair("policy", array)
    if result.min() < 0:
        raise InputError(f"policy: {mdp.pair_name(int(result.argmin()))} has probability {result.min()}")
    totals = reduce_actions(mdp, np.add, result)
    if abs(totals[worst := int(np.abs(totals - 1).argmax())] - 1) > ROW_SUM_TOLERANCE:
        place = f"policy: in state {mdp.state_labels[worst]}"
        raise InputError(f"{place} the available actions' probabilities sum to {totals[worst]:.9g}, not 1")
    return np.asarray(result / totals[mdp.pair_states])
