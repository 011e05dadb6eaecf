"""The forms in which other libraries hold transitions, each brought to one row per state-action pair."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._arguments.checks import as_choice, as_floats
from lpmdp._arguments.limits import check_size
from lpmdp._frames import is_labelled
from lpmdp._model_data import ENDED
from lpmdp._numerics.matrices import dense
from lpmdp.errors import InputError
from lpmdp.typing import Array, Matrix

# For each layout, the axes that hold the state, the action and the next state.
LAYOUTS = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}


def is_matrix_list(value: Any) -> bool:
    listed = isinstance(value, list | tuple) or (getattr(value, "dtype", None) == "O" and value.ndim == 1)
    return listed and any(sparse.issparse(item) or getattr(item, "ndim", 0) == 2 for item in value)


def as_csr(name: str, matrix: Any) -> Matrix:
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


def matlab_layout(array: Array) -> str:
    """The layout of MATLAB's MDP toolbox, unless the array fits another as well."""
    if len(set(array.shape)) == 1 and len(array) > 1 and np.allclose(array.sum(axis=2), 1):
        raise InputError(
            "the axes of P may be 'ssa', as in MATLAB's toolbox, or 'sas' or 'ass'; state the layout"
        )
    return "ssa"


def _is_by_action(value: Any) -> bool:
    """Sparse matrices and MATLAB's cells come one per action. NumPy matrices may come one per state."""
    return is_matrix_list(value) and (any(map(sparse.issparse, value)) or isinstance(value, np.ndarray))


def _unstated_layout(transitions: Any, rewards: Any) -> str:
    """The layout of the dense arrays with three axes, where the transitions are a list of matrices."""
    name, stack = ("rewards", rewards) if _is_by_action(transitions) else ("transitions", transitions)
    if _is_by_action(stack) or sparse.issparse(stack) or is_labelled(stack):
        return "sas"
    if len(shape := as_floats(name, stack).shape) != 3 or shape[1] != shape[2]:
        return "sas"
    if shape[0] == shape[1] > 1:
        readings = "one per action (layout='ass') or one per state (layout='sas')"
        raise InputError(f"the {shape[0]} matrices of {name} may be {readings}; state the layout")
    return "ass"


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_ragged(value: Any) -> bool:
    if not isinstance(value, list | tuple) or any(map(sparse.issparse, value)):
        return False
    are_rows = all(isinstance(row, list | tuple) or getattr(row, "ndim", 0) for row in value)
    return are_rows and len(set(map(len, value))) > 1


def _filled_out(transitions: Any, rewards: Any) -> tuple[Any, Any]:
    """Lists by state in which some states have fewer actions. The actions that they lack are the last."""
    counts = list(map(len, transitions))
    if not _is_ragged(rewards) or list(map(len, rewards)) != counts or 0 in counts:
        raise InputError(
            f"the states have {counts[:20]} actions, so rewards needs lists of those lengths, none 0"
        )

    def filled(name: str, rows: Any, fill: float) -> Array:
        given = as_floats(name, [entry for row in rows for entry in row])
        check_size("array entries", len(counts) * max(counts) * given[0].size, name)
        result = np.full((len(counts), max(counts), *given.shape[1:]), fill)
        result[np.arange(max(counts)) < np.array(counts)[:, None]] = given
        return result

    return filled("transitions", transitions, 0.0), filled("rewards", rewards, -np.inf)


def _is_next_state_table(transitions: Any, rewards: Any) -> bool:
    """Whether integers shaped like the rewards are next states, and not the rows of a matrix (S*A, S)."""
    if sparse.issparse(transitions) or sparse.issparse(rewards) or is_matrix_list(rewards):
        return False
    table = as_floats("transitions", transitions)
    if table.ndim != 2 or not table.size or np.asarray(transitions).dtype.kind not in "iu":
        return False
    if isinstance(rewards, Mapping) or table.shape != as_floats("rewards", rewards).shape:
        return False
    is_matrix = len(table) % table.shape[1] == 0 and table.min() >= 0 and (table.sum(axis=1) == 1).all()
    if is_matrix and len(table) > 1:
        readings = "probabilities (layout='sas') or next states (layout='next')"
        raise InputError(f"the integers in transitions may be {readings}; state the layout")
    return not is_matrix


def _deterministic_rows(transitions: Any) -> Matrix:
    """One row per pair, which is empty if the pair ends the episode."""
    if (table := as_floats("transitions", transitions)).ndim != 2 or not table.size:
        raise InputError(f"a table of next states must have shape (S, A), not {table.shape}")
    if (wrong := ~np.isin(table, np.arange(ENDED, len(table)))).any():
        state, action = np.argwhere(wrong)[0]
        rule = f"it must be a whole number from 0 to {len(table) - 1}, or {ENDED} to end the episode"
        raise InputError(
            f"state {state}, action {action}: the next state is {table[state, action]:g}; {rule}"
        )
    moves = table.ravel() != ENDED
    entries = np.ones(moves.sum()), table.ravel()[moves].astype(np.int64), np.append(0, np.cumsum(moves))
    return sparse.csr_array(entries, shape=(table.size, len(table)))


def _is_list_of_rows(transitions: Any, rewards: Any) -> bool:
    """Rows (state, action, next state, probability) can have the shape of a matrix, or of next states."""
    first = transitions[0] if _is_sequence(transitions) and len(transitions) else None
    if first is None or not _is_sequence(first) or not 4 <= len(first) <= 6 or not isinstance(first[3], Real):
        return False
    if isinstance(first[0], str | tuple):
        return True
    table = as_floats("transitions", transitions)
    if (table[:, :3] != np.round(table[:, :3])).any() or not table.sum(axis=1).max() > 1.5:
        return False
    if not (np.abs(table[:, 3] - 0.5) <= 0.5).all():
        return False
    pairs = np.unique(table[:, :2], axis=0, return_inverse=True)[1].ravel()
    sum_to_one = np.allclose(np.bincount(pairs, table[:, 3]), 1, atol=1e-3)
    return sum_to_one and (_is_ragged(rewards) or not _is_next_state_table(transitions, rewards))


def pair_rows(name: str, value: Any, layout: str) -> Matrix:
    """Numbers by transition, with one row per pair (s * A + a), dense or sparse as given."""
    if _is_by_action(value):
        value = [item if sparse.issparse(item) else as_floats(name, item) for item in value]
        shapes = [item.shape for item in value]
        if set(shapes) != {shapes[0][:1] * 2}:
            raise InputError(f"{name} must hold one square matrix per action, of one size, not {shapes}")
        stacked = sparse.vstack([as_csr(f"{name}[{a}]", item) for a, item in enumerate(value)], format="csr")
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


def _without_cell_axis(value: Any) -> Any:
    """SciPy gives a MATLAB cell array as an array of objects with one row."""
    is_cell = getattr(value, "dtype", None) == "O" and isinstance(value, np.ndarray) and value.ndim == 2
    return value.ravel() if is_cell and 1 in value.shape and is_matrix_list(value.ravel()) else value


def transition_rows(transitions: Any, rewards: Any, layout: str | None) -> tuple[Matrix, Any, str]:
    """The transitions with row s * A + a for each pair, the rewards, and the layout that they came in."""
    transitions, rewards = _without_cell_axis(transitions), _without_cell_axis(rewards)
    if layout is not None:
        typed = str(layout).lower().translate(dict.fromkeys(b"(), "))
        layout = as_choice("layout", typed, (*LAYOUTS, "next"))
    if layout in (None, "sas") and _is_ragged(transitions):
        transitions, rewards = _filled_out(transitions, rewards)
    if layout != "next" and _is_list_of_rows(transitions, rewards):
        raise InputError(
            "transitions looks like a list of rows (state, action, next state, probability), and MDP takes "
            "arrays; put the rows in a DataFrame with the columns state, action, next_state, probability and "
            "reward, and pass it to lpmdp.load. For a table of next states, give layout='next'"
        )
    if layout is None and is_matrix_list(transitions):
        layout = _unstated_layout(transitions, rewards)
    if layout == "next" or (layout is None and _is_next_state_table(transitions, rewards)):
        return _deterministic_rows(transitions), rewards, "next"
    return pair_rows("transitions", transitions, layout or "sas"), rewards, layout or "sas"
