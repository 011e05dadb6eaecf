"""Bring users' vectors, weights and features into the order of a model's state-action pairs."""

from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._arguments.checks import as_features, as_floats, as_vector, as_weights, owned
from lpmdp._frames import Place, RowKind, in_model_order
from lpmdp._labels import notice
from lpmdp._numerics.matrices import dense
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Matrix


def allowed_sizes(mdp: MDP) -> list[tuple[int, int]]:
    """The numbers of states and pairs, and then those without the end state if there is one."""
    shorter = [(mdp.n_states - 1, int(mdp.first_pairs[-2]))] if mdp.space.has_end else []
    return [(mdp.n_states, mdp.n_pairs), *shorter]


def _describe_sizes(mdp: MDP) -> str:
    """The numbers of rows that fit a model, for a message."""
    return ", or without the added end state ".join(
        f"{pairs} available pairs and {states} states" for states, pairs in allowed_sizes(mdp)
    )


def _flattened(mdp: MDP, array: Array, kind: RowKind) -> tuple[Array, RowKind]:
    """The rows of the available pairs, if the first two axes are states and actions. Otherwise no change."""
    if not any(array.shape[:2] == (states, mdp.n_actions) for states, _ in allowed_sizes(mdp)):
        return array, kind
    count = mdp.first_pairs[len(array)]
    return array[mdp.pair_states[:count], mdp.pair_actions[:count]], "pair"


def padded(values: Matrix, rows: int, fill: float = 0.0) -> Matrix:
    """Values with rows added for the end state. A sparse matrix gets zeros."""
    if (lacking := rows - values.shape[0]) == 0:
        return values
    if sparse.issparse(values):
        return sparse.vstack([values, sparse.csr_array((lacking, values.shape[1]))], format="csr")
    return np.concatenate([values, np.full((lacking, *values.shape[1:]), fill)])


def fit_rows(mdp: MDP, name: str, values: Matrix, kind: RowKind) -> tuple[Matrix, RowKind]:
    """Rows for the available pairs or for the states, and which they are. The end state's may be lacking."""
    if kind is not None:
        return values, kind
    rows, sizes = values.shape[0], allowed_sizes(mdp)
    if rows == mdp.n_states == sizes[-1][1] != mdp.n_pairs:
        readings = f"the {rows} states with the added end state, or the {rows} pairs without it"
        raise InputError(f"{name} has {rows} rows, which may be {readings}; label them with state and action")
    for states, pairs in sizes:
        if rows in (pairs, states):
            return values, "pair" if rows == pairs else "state"
        if rows == states * mdp.n_actions:
            return values[(mdp.pair_states * mdp.n_actions + mdp.pair_actions)[:pairs]], "pair"
    raise InputError(f"{name} has {rows} rows, but the model has {_describe_sizes(mdp)}")


def as_pair_vector(
    mdp: MDP, name: str, values: Any, fill: float | None = None, place: Place | None = None
) -> Array:
    """A checked vector over pairs, from such a vector or an (S, A) table. A lacking end state gets 0.

    `fill` is the number for pairs that labelled values leave out, which are otherwise refused.
    """
    values, kind = in_model_order(mdp.space, name, values, fill=fill, place=place)
    array = as_floats(name, values)
    if array.ndim == 2 and kind != "pair":
        array, kind = _flattened(mdp, array, kind)
    elif array.shape == (mdp.n_states,) != (mdp.n_pairs,) and kind != "pair":
        sizes = f"one number for each of the {mdp.n_pairs} state-action pairs"
        raise InputError(f"{name} must have {sizes}, not one for each of the {mdp.n_states} states")
    if array.shape == (allowed_sizes(mdp)[-1][1],):
        array = padded(array, mdp.n_pairs)
    if mdp.space.has_end and array.size != mdp.n_pairs:
        raise InputError(f"{name} has shape {array.shape}, but the model has {_describe_sizes(mdp)}")
    return as_vector(name, array, mdp.n_pairs)


def pair_weights(mdp: MDP, weights: Any, name: str = "weights", place: Place | None = None) -> Array:
    """Checked weights by pair that sum to 1. A weight for each state is shared equally by its actions."""
    if isinstance(weights, str):
        calls = "lpmdp.solvers.stationary_weights or occupancy_weights"
        raise InputError(f"weights must be numbers, or None for uniform, not '{weights}'; see {calls}")
    if weights is None:
        return as_weights(None, mdp.n_pairs)
    values, kind = in_model_order(mdp.space, name, weights, place=place)
    array = as_floats(name, dense(values) if sparse.issparse(values) else values)
    if array.ndim == 2 and kind != "pair":
        array, kind = _flattened(mdp, array, kind)
    array, kind = fit_rows(mdp, name, as_vector(name, array), kind)
    if kind == "state":
        states = mdp.pair_states[: mdp.first_pairs[len(array)]]
        array = as_weights(array, len(array))[states] / mdp.action_counts[states]
    checked = as_weights(padded(array, mdp.n_pairs, array.min()), mdp.n_pairs)
    if len(array) < mdp.n_pairs:  # the least weight leaves wmax / wmin as it is
        notice("%s: the added end state has no weight, so its pairs get the least one given", name)
    return checked


def feature_rows(mdp: MDP, name: str, features: Any, place: Place | None = None) -> tuple[Matrix, RowKind]:
    """Checked features in the model's order, and whether labels or axes show what their rows are."""
    features, kind = in_model_order(mdp.space, name, features, is_features=True, place=place)
    if not sparse.issparse(features) and (features := as_floats(name, features)).ndim == 3:
        features, kind = _flattened(mdp, features, kind)
    return as_features(features), kind


def state_rows(mdp: MDP, features: Any, name: str = "state_features", place: Place | None = None) -> Matrix:
    """Checked features with one row per state. A lacking end state gets zeros."""
    matrix, kind = feature_rows(mdp, name, features, place)
    if matrix.shape[0] not in (states for states, _ in allowed_sizes(mdp)) or (
        kind == "pair" and mdp.has_choices
    ):
        hint = "; the bases of lpmdp.features give that with on_states=True" * (
            matrix.shape[0] == mdp.n_pairs
        )
        raise InputError(f"{name} must have {mdp.n_states} rows, one per state, not {matrix.shape[0]}{hint}")
    return padded(matrix, mdp.n_states)


def pair_features(mdp: MDP, features: Any) -> Matrix:
    """Checked, read-only features with one row per available pair. A lacking end state gets zeros."""
    matrix, kind = feature_rows(mdp, "features", features)
    rows, (states, pairs) = matrix.shape[0], zip(*allowed_sizes(mdp), strict=True)
    if rows in pairs and (kind == "pair" or rows != mdp.n_states or not mdp.has_choices):
        return owned(padded(matrix, mdp.n_pairs))
    hint = ""
    if rows in states:
        hint = "; for features of states, use Problem.on_states or lpmdp.features.per_action(mdp, features)"
        hint += ", and for pairs add rows of zeros for the end state" * (rows in pairs)
    elif rows == mdp.n_states * mdp.n_actions:
        hint = "; leave out the rows of unavailable actions"
    raise InputError(f"features has {rows} rows, but the MDP has {_describe_sizes(mdp)}{hint}")
