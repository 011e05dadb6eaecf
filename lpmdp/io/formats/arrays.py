"""Models held as arrays, in the layouts in use."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._arguments.checks import as_choice, as_floats
from lpmdp._arguments.limits import check_size
from lpmdp._frames import Space, in_model_order, is_labelled
from lpmdp._labels import Labels, as_labels, notice_ends
from lpmdp._model_data import ModelData
from lpmdp._numerics.matrices import dense
from lpmdp.errors import InputError
from lpmdp.typing import Array, Indices, Matrix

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


def matlab_layout(array: Array) -> str:
    """The layout of MATLAB's MDP toolbox, unless the array fits another as well."""
    if len(set(array.shape)) == 1 and len(array) > 1 and np.allclose(array.sum(axis=2), 1):
        raise InputError(
            "the axes of P may be 'ssa', as in MATLAB's toolbox, or 'sas' or 'ass'; state the layout"
        )
    return "ssa"


def _list_layout(matrices: Any) -> str:
    """A list of NumPy matrices may have one for each action, or one for each state."""
    shapes = {np.shape(matrix) for matrix in matrices}
    if len(shapes) > 1 or len(set(shape := shapes.pop())) > 1:
        return "sas"
    if shape[0] == len(matrices) > 1:
        readings = "one per action (layout='ass') or one per state (layout='sas')"
        raise InputError(f"the {len(matrices)} matrices of transitions may be {readings}; state the layout")
    return "ass"


def _is_ragged(value: Any) -> bool:
    rows = value if isinstance(value, list | tuple) else ()
    return all(isinstance(row, list | tuple) or np.ndim(row) for row in rows) and len(set(map(len, rows))) > 1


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
    if sparse.issparse(transitions) or _is_matrix_list(transitions) or _is_matrix_list(rewards):
        return False
    if (table := as_floats("transitions", transitions)).ndim != 2 or np.asarray(
        transitions
    ).dtype.kind not in "iu":
        return False
    if not table.size or (
        table.shape != getattr(rewards, "shape", None) and table.shape != as_floats("rewards", rewards).shape
    ):
        return False
    is_matrix = len(table) % table.shape[1] == 0 and bool((np.abs(table).sum(axis=1) == 1).all())
    if is_matrix and len(table) > 1:
        readings = "probabilities (layout='sas') or next states (layout='next')"
        raise InputError(f"the integers in transitions may be {readings}; state the layout")
    return not is_matrix


def _deterministic_rows(transitions: Any) -> Matrix:
    if (table := as_floats("transitions", transitions)).ndim != 2 or not table.size:
        raise InputError(f"a table of next states must have shape (S, A), not {table.shape}")
    if (wrong := ~np.isin(table, np.arange(len(table)))).any():
        state, action = np.argwhere(wrong)[0]
        rule = f"it must be a whole number from 0 to {len(table) - 1}"
        raise InputError(
            f"state {state}, action {action}: the next state is {table[state, action]:g}; {rule}"
        )
    entries = np.ones(table.size), table.ravel().astype(np.int64), np.arange(table.size + 1)
    return sparse.csr_array(entries, shape=(table.size, len(table)))


def _with_ends(data: ModelData, ends: Indices) -> ModelData:
    """Make the states from which nothing moves absorb, with as many actions as any other state."""
    n_states, labels = data.successors.shape[1], data.state_labels or ()
    if not (kept := ~np.isin(data.pair_states, ends)).any():
        return data
    if data.rewards is not None and (paid := ~kept & (data.rewards != 0)).any():
        state, reward = labels[data.pair_states[paid][0]], data.rewards[paid][0]
        readings = f"its reward {reward:g} may be paid once, for ever or never"
        cure = "set the reward to 0, or give the state a next state"
        raise InputError(f"state {state} has only rows of zeros, so {readings}; {cure}")
    notice_ends("transitions", labels, ends, "whose rows are all 0")
    widest = int(np.bincount(data.pair_states[kept]).max())
    states = np.append(data.pair_states[kept], added := np.repeat(ends, widest))
    actions = np.append(data.pair_actions[kept], np.tile(np.arange(widest), len(ends)))
    loops = sparse.csr_array((np.ones(len(added)), added, np.arange(len(added) + 1)), (len(added), n_states))
    successors, order = (
        sparse.vstack([data.successors[kept], loops], "csr"),
        np.argsort(states, kind="stable"),
    )
    zeros, by_pair, by_transition = np.zeros(len(added)), data.rewards, data.transition_rewards
    if by_pair is not None:
        by_pair = np.append(by_pair[kept], zeros)[order]
    if by_transition is not None:
        owners = np.repeat(states, np.diff(successors.indptr))
        by_transition = np.append(by_transition, zeros)[np.argsort(owners, kind="stable")]
    fields: dict[str, Any] = {
        "rewards": by_pair,
        "transition_rewards": by_transition,
        "successors": successors[order],
    }
    return replace(data, pair_states=states[order], pair_actions=actions[order], **fields)


def _pair_rows(name: str, value: Any, layout: str) -> Matrix:
    """Numbers by transition, with one row per pair (s * A + a), dense or sparse as given."""
    if _is_matrix_list(value) and (any(map(sparse.issparse, value)) or isinstance(value, np.ndarray)):
        shapes = [np.shape(item) for item in value]
        if set(shapes) != {(shapes[0][0],) * 2}:
            raise InputError(f"{name} must hold one square matrix per action, of one size, not {shapes}")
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


def _without_cell_axis(value: Any) -> Any:
    """SciPy gives a MATLAB cell array as an array of objects with one row."""
    is_cell = getattr(value, "dtype", None) == "O" and isinstance(value, np.ndarray) and value.ndim == 2
    return value.ravel() if is_cell and 1 in value.shape and _is_matrix_list(value.ravel()) else value


def from_arrays(
    transitions: Any,
    rewards: Any,
    layout: str | None = None,
    state_labels: Labels | None = None,
    action_labels: Labels | None = None,
) -> ModelData:
    """A model from P and R. See `MDP` for the shapes."""
    transitions, rewards = _without_cell_axis(transitions), _without_cell_axis(rewards)
    if layout is not None:
        layout = as_choice(
            "layout", str(layout).lower().translate(dict.fromkeys(b"(), ")), (*LAYOUTS, "next")
        )
    if (
        layout in (None, "sas")
        and _is_ragged(rewards)
        and isinstance(transitions, list | tuple)
        and _is_ragged(transitions)
    ):
        transitions, rewards = _filled_out(transitions, rewards)
    if layout == "next" or (layout is None and _is_next_state_table(transitions, rewards)):
        rows, layout = _deterministic_rows(transitions), "sas"
    else:
        is_dense_list = (
            isinstance(transitions, list | tuple)
            and _is_matrix_list(transitions)
            and not any(map(sparse.issparse, transitions))
        )
        layout = layout or (_list_layout(transitions) if is_dense_list else "sas")
        rows = _pair_rows("transitions", transitions, layout)
    successors = _as_csr("transitions", rows)
    n_rows, n_states = successors.shape
    n_actions = n_rows // n_states
    states = as_labels("state_labels", state_labels, n_states)
    actions = as_labels("action_labels", action_labels, n_actions)
    if is_labelled(rewards) and (np.shape(rewards) != rows.shape or n_states == 1):
        rewards = in_model_order(
            Space(states, actions, *np.divmod(np.arange(n_rows), n_actions)), "rewards", rewards
        )[0]

    listed = _is_matrix_list(rewards)
    given = rewards if listed or sparse.issparse(rewards) else as_floats("rewards", rewards)
    shape = (len(given), *np.shape(given[0])) if listed else given.shape
    by_transition = None
    if shape in ((n_states, n_actions), (n_rows,)):
        by_pair = dense(given).ravel()
    elif shape in ((n_states,), (n_states, 1)):
        by_pair = np.repeat(dense(given).ravel(), n_actions)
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
    data = ModelData(
        *np.divmod(pairs, n_actions),
        n_actions,
        successors if available.all() else successors[pairs],
        rewards=by_pair[pairs].astype(float) if by_transition is None else None,
        transition_rewards=by_transition,
        state_labels=states,
        action_labels=actions,
        dense=not sparse.issparse(rows),
    )
    moves = np.diff(successors.indptr[::n_actions]) > 0
    return data if moves.all() else _with_ends(data, np.flatnonzero(~moves))


def from_quantecon(program: Any) -> ModelData:
    """A model from a `DiscreteDP`, in its product form or its state-action form."""
    if not all(hasattr(program, name) for name in ("R", "Q", "beta", "s_indices", "a_indices")):
        raise InputError(f"expected a quantecon.markov.DiscreteDP, not {type(program).__name__}")
    if program.s_indices is None:
        return replace(from_arrays(program.Q, program.R, "sas"), discount=program.beta)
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
