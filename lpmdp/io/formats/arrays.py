"""Models held as arrays, in the layouts in use."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._arguments.checks import as_choice, as_floats
from lpmdp._arguments.limits import check_size
from lpmdp._model_data import ModelData
from lpmdp._numerics.matrices import dense
from lpmdp.errors import InputError
from lpmdp.typing import Array, Matrix

# For each layout, the axes that hold the state, the action and the next state.
LAYOUTS = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}


def _is_matrix_list(value: Any) -> bool:
    listed = isinstance(value, list | tuple) or (getattr(value, "dtype", None) == "O" and value.ndim == 1)
    return listed and any(sparse.issparse(item) or getattr(item, "ndim", 0) == 2 for item in value)


def _as_csr(name: str, matrix: Any) -> Matrix:
    """A canonical copy of a two-dimensional matrix."""
    check_size("state-action pairs", max(matrix.shape), name)
    check_size("transitions", matrix.nnz if sparse.issparse(matrix) else int(np.count_nonzero(matrix)), name)
    if sparse.issparse(matrix) and matrix.format in ("csr", "csc"):
        # SciPy does not check indices that were passed in directly, and reads past the end with them.
        size = matrix.shape[matrix.format == "csr"]
        if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < size:
            at = int(np.argmax((matrix.indices < 0) | (matrix.indices >= size)))
            line = np.searchsorted(matrix.indptr, at, side="right") - 1
            place = f"{'row' if matrix.format == 'csr' else 'column'} {line}"
            raise InputError(f"{name}, {place}: index {matrix.indices[at]} is out of range 0 to {size - 1}")
    result = sparse.csr_array(matrix, copy=True)
    result.data = as_floats(name, result.data)
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


def _fitting_layouts(array: Array, stated: str) -> list[str]:
    """The other layouts that the shape allows; of several, those whose rows sum to 1."""
    fits = [
        name for name, (s, _, t) in LAYOUTS.items() if name != stated and array.shape[s] == array.shape[t]
    ]
    return [name for name in fits if np.allclose(array.sum(axis=LAYOUTS[name][2]), 1)] or fits


def _pair_rows(name: str, value: Any, layout: str) -> Matrix:
    """Numbers by transition, with one row per pair (s * A + a), dense or sparse as given."""
    if _is_matrix_list(value) and (any(map(sparse.issparse, value)) or isinstance(value, np.ndarray)):
        shapes = [np.shape(item) for item in value]
        if set(shapes) != {(shapes[0][0],) * 2}:
            raise InputError(f"{name} must hold one square matrix an action, of one size, not {shapes}")
        stacked = sparse.vstack([_as_csr(f"{name}[{a}]", item) for a, item in enumerate(value)], format="csr")
        return stacked[np.arange(stacked.shape[0]).reshape(len(value), -1).T.ravel()]
    array = value if sparse.issparse(value) else as_floats(name, value)
    if array.ndim == 3 and array.size:
        state, action, successor = LAYOUTS[layout]
        if array.shape[state] != array.shape[successor]:
            fits = " or ".join(f"'{other}'" for other in _fitting_layouts(dense(array), layout))
            advice = f"it fits layout {fits}" if fits else "two of its axes must be the states"
            raise InputError(f"{name} has shape {array.shape}, which is not layout '{layout}'; {advice}")
        return array.transpose((state, action, successor)).reshape((-1, array.shape[state]))
    if array.ndim != 2 or 0 in array.shape or array.shape[0] % array.shape[1]:
        raise InputError(f"{name} must have shape (S, A, S) or (S*A, S), not {array.shape}")
    if layout != "sas":
        raise InputError(
            f"layout '{layout}' is for three axes; a matrix {name} has row s*A + a for each pair"
        )
    return array


def _transition_rewards(successors: Matrix, table: Matrix, n_actions: int) -> tuple[Array, Array]:
    """The reward of each stored transition, and a reward by pair that is -inf where it is unavailable."""
    table = _as_csr("rewards", table) if sparse.issparse(table) else table
    if not (table.data if sparse.issparse(table) else table).max(initial=0) < np.inf:
        entries = sparse.coo_array(table)
        at = int(np.argmin(entries.data < np.inf))
        state, action = divmod(int(entries.row[at]), n_actions)
        place = f"state {state}, action {action}, next state {entries.col[at]}"
        raise InputError(f"{place}: the reward is {entries.data[at]}; it must be finite")
    counts = np.diff(successors.indptr)
    rows = np.repeat(np.arange(len(counts)), counts)
    rewards = dense(table[rows, successors.indices]).ravel()
    marks = np.where((counts == 0) & ((table == -np.inf).sum(axis=1) > 0), -np.inf, 0.0)
    marks[rows[rewards == -np.inf]] = -np.inf
    return rewards, marks


def from_arrays(transitions: Any, rewards: Any, layout: str = "sas") -> ModelData:
    """A model from P and R. See `MDP` for the shapes."""
    layout = as_choice("layout", str(layout).lower().translate(dict.fromkeys(b"(), ")), LAYOUTS)
    rows = _pair_rows("transitions", transitions, layout)
    successors = _as_csr("transitions", rows)
    n_rows, n_states = successors.shape
    n_actions = n_rows // n_states

    listed = _is_matrix_list(rewards)
    given = rewards if listed or sparse.issparse(rewards) else as_floats("rewards", rewards)
    shape = (len(given), *np.shape(given[0])) if listed else given.shape
    by_transition = None
    if shape in ((n_states, n_actions), (n_rows,)):
        by_pair = dense(given).ravel()
    elif shape == (n_states,):
        by_pair = np.repeat(dense(given), n_actions)
    elif (len(shape) == 3 or shape == rows.shape) and (
        table := _pair_rows("rewards", given, layout)
    ).shape == rows.shape:
        by_transition, by_pair = _transition_rewards(successors, table, n_actions)
    else:
        hint = "; transpose it" if shape == (n_actions, n_states) else ""
        raise InputError(
            f"rewards has shape {shape}, but with {n_states} states and {n_actions} actions it must be "
            f"({n_states}, {n_actions}) by pair, ({n_states},) by state, or shaped like the transitions{hint}"
        )

    available = by_pair != -np.inf
    if by_transition is not None:
        by_transition = by_transition[np.repeat(available, np.diff(successors.indptr))]
    pairs = np.flatnonzero(available)
    return ModelData(
        *np.divmod(pairs, n_actions),
        n_actions,
        successors if available.all() else successors[pairs],
        rewards=by_pair[pairs].astype(float) if by_transition is None else None,
        transition_rewards=by_transition,
        dense=not sparse.issparse(rows),
    )


def from_quantecon(program: Any) -> ModelData:
    """A model from a `DiscreteDP`, in its product form or its state-action form."""
    if not all(hasattr(program, name) for name in ("R", "Q", "beta", "s_indices", "a_indices")):
        raise InputError(f"expected a quantecon.markov.DiscreteDP, not {type(program).__name__}")
    if program.s_indices is None:
        return replace(from_arrays(program.Q, program.R), discount=program.beta)
    states, actions = np.asarray(program.s_indices), np.asarray(program.a_indices)
    rewards = as_floats("R", program.R)
    order = np.lexsort((actions, states))
    order = order[rewards[order] != -np.inf]
    return ModelData(
        states[order],
        actions[order],
        int(actions.max()) + 1,
        _as_csr("Q", program.Q)[order],
        rewards=rewards[order],
        discount=program.beta,
        dense=not sparse.issparse(program.Q),
    )
