"""A model from the arrays P and R."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._arguments.checks import as_floats
from lpmdp._frames import Space, by_next_state, in_model_order, is_labelled
from lpmdp._labels import Labels, as_labels, notice, notice_ends
from lpmdp._model_data import ENDED, ModelData, from_rows, with_end_label
from lpmdp._numerics.matrices import dense
from lpmdp.errors import InputError
from lpmdp.io.formats.array_forms import as_csr, is_matrix_list, pair_rows, transition_rows
from lpmdp.typing import Array, Indices, Matrix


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
    successors = sparse.vstack([data.successors[kept], loops], "csr")
    order = np.argsort(states, kind="stable")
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


def _with_end_state(data: ModelData) -> ModelData:
    """A deterministic model in which the pairs with no next state lead to an added end state."""
    labels, ending = data.state_labels or (), np.diff(data.successors.indptr) == 0
    if not ending.any():
        return data
    if ENDED in labels:
        readings = f"a next state of {ENDED} may end the episode, or be the state with that label"
        raise InputError(f"{readings}; give the next states as positions from 0, or relabel that state")
    if data.rewards is None:
        raise InputError(
            f"rewards by transition have no place for a next state of {ENDED}; give them by pair"
        )
    if not (acts := np.bincount(data.pair_states, minlength=len(labels))).all():
        raise InputError(f"state {labels[int(acts.argmin())]} has no available action")
    notice("transitions: a next state of %d ends the episode, in %d of the pairs", ENDED, ending.sum())
    next_states = np.full(len(ending), len(labels))
    next_states[~ending] = data.successors.indices
    steps = data.pair_states, data.pair_actions, next_states, np.ones(len(ending)), data.rewards
    return from_rows(*steps, with_end_label(labels), data.action_labels or ())


def _transition_rewards(successors: Matrix, table: Matrix, n_actions: int) -> tuple[Array, Array]:
    """The reward of each stored transition, and a reward by pair that is -inf where it is unavailable."""
    table = as_csr("rewards", table) if sparse.issparse(table) else table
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


def from_arrays(
    transitions: Any,
    rewards: Any,
    layout: str | None = None,
    state_labels: Labels | None = None,
    action_labels: Labels | None = None,
) -> ModelData:
    """A model from P and R. See `MDP` for the shapes."""
    transitions = by_next_state("transitions", transitions, state_labels, action_labels)
    if isinstance(rewards, list | tuple):
        rewards = by_next_state("rewards", rewards, state_labels, action_labels)
    rows, rewards, layout = transition_rows(transitions, rewards, layout)
    successors = as_csr("transitions", rows)
    n_rows, n_states = successors.shape
    n_actions = n_rows // n_states
    states = as_labels("state_labels", state_labels, n_states)
    actions = as_labels("action_labels", action_labels, n_actions)
    if is_labelled(rewards) and getattr(rewards, "shape", None) == rows.shape and n_states > 1:
        rewards = by_next_state("rewards", rewards, state_labels, action_labels)
    elif is_labelled(rewards):
        every_pair = Space(states, actions, *np.divmod(np.arange(n_rows), n_actions))
        rewards = in_model_order(every_pair, "rewards", rewards)[0]

    listed = is_matrix_list(rewards)
    given = rewards if listed or sparse.issparse(rewards) else as_floats("rewards", rewards)
    shape = (len(given), *getattr(given[0], "shape", ("?", "?"))) if listed else given.shape
    by_transition = None
    if shape in ((n_states, n_actions), (n_rows,)):
        by_pair = dense(given).ravel()
    elif shape in ((n_states,), (n_states, 1)):
        by_pair = np.repeat(dense(given).ravel(), n_actions)
    elif (len(shape) == 3 or shape == rows.shape) and (
        table := pair_rows("rewards", given, "sas" if layout == "next" else layout)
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
    if layout == "next":
        return _with_end_state(data)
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
        as_csr("Q", program.Q)[order],
        rewards=rewards[order],
        discount=program.beta,
        dense=not sparse.issparse(program.Q),
    )
