"""Bring users' vectors, weights and features into the order of a model's state-action pairs."""

from typing import Any

from scipy import sparse

from lpmdp._arguments.checks import as_features, as_floats, as_vector, as_weights, owned
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Matrix


def _in_pair_order(mdp: MDP, name: str, values: Any) -> Any:
    """A pandas object that has a `state` and an `action` for each row, sorted to match. Else as it is."""
    if not hasattr(values, "reset_index"):
        return values
    frame = values.to_frame() if values.ndim == 1 else values
    if {"state", "action"} <= set(frame.columns):
        frame = frame.set_index(["state", "action"])
    if set(frame.index.names) != {"state", "action"}:
        return values
    found = frame.index.reorder_levels(["state", "action"])
    rows = {(str(state), str(action)): row for row, (state, action) in enumerate(found)}
    pairs = zip(mdp.pair_states, mdp.pair_actions, strict=True)
    order = [rows.get((str(mdp.state_labels[s]), str(mdp.action_labels[a])), -1) for s, a in pairs]
    if len(rows) < len(found) or -1 in order:
        fault = f"no row for {mdp.pair_name(order.index(-1))}" if -1 in order else "two rows for one pair"
        raise InputError(f"{name} has {fault}")
    return frame.iloc[order]


def as_pair_vector(mdp: MDP, name: str, values: Any) -> Array:
    """A checked vector over pairs, from such a vector or from an (S, A) array."""
    array = as_floats(name, _in_pair_order(mdp, name, values))
    if array.shape == (mdp.n_states, mdp.n_actions):
        array = array[mdp.pair_states, mdp.pair_actions]
    elif array.shape == (mdp.n_states,) != (mdp.n_pairs,):
        sizes = f"one number for each of the {mdp.n_pairs} state-action pairs"
        raise InputError(f"{name} must have {sizes}, not one for each of the {mdp.n_states} states")
    return as_vector(name, array, mdp.n_pairs)


def pair_weights(mdp: MDP, weights: Any) -> Array:
    """Checked weights by pair that sum to 1. A weight for each state is shared equally by its actions."""
    if isinstance(weights, str):
        calls = "lpmdp.solvers.stationary_weights or occupancy_weights"
        raise InputError(f"weights must be numbers, or None for uniform, not '{weights}'; see {calls}")
    if weights is None:
        return as_weights(None, mdp.n_pairs)
    weights = as_floats("weights", _in_pair_order(mdp, "weights", weights))
    if weights.shape == (mdp.n_states,) != (mdp.n_pairs,):
        weights = (as_weights(weights, mdp.n_states) / mdp.action_counts)[mdp.pair_states]
    return as_weights(as_pair_vector(mdp, "weights", weights), mdp.n_pairs)


def pair_features(mdp: MDP, features: Any) -> Matrix:
    """Checked, read-only features with one row for each available pair."""
    grid = mdp.n_states * mdp.n_actions
    if not sparse.issparse(features):
        features = as_floats("features", _in_pair_order(mdp, "features", features))
        if features.ndim == 3 and features.shape[:2] == (mdp.n_states, mdp.n_actions):
            features = features[mdp.pair_states, mdp.pair_actions]
    if features.ndim in (1, 2) and (rows := features.shape[0]) != mdp.n_pairs:
        hint = ""
        if rows == mdp.n_states:
            hint = "; for features of states, use lpmdp.features.per_action(mdp, features)"
        elif rows == grid:
            hint = "; leave out the rows of unavailable actions"
        raise InputError(f"features has {rows} rows, but the MDP has {mdp.n_pairs} available pairs{hint}")
    return owned(as_features(features, mdp.n_pairs))
