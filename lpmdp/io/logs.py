"""The user's logged transitions, and policies to evaluate on them, from CSV files."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from lpmdp._model_data import END_LABEL, with_end_label
from lpmdp.io.formats.delimited import PAIR_COLUMNS, Records, read_table
from lpmdp.io.formats.log_table import OPTIONAL, coded, read_log, sample_rows
from lpmdp.io.loading import label_positions
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.samples import Transitions
from lpmdp.typing import Array, Indices, Mask


def load_transitions(
    path: str | Path, like: MDP | None = None, *, match_case: bool | None = None
) -> Transitions:
    """Read a log from a table with the columns state, action, reward and next_state.

    Parameters
    ----------
    path : str or Path
        The file.
    like : MDP, optional
        The model whose labels and available pairs the log uses. None takes the pairs that occur.
    match_case : bool, optional
        Whether labels that differ only in letter case or leading zeros are distinct. None refuses a log that
        has such labels.

    Returns
    -------
    Transitions
        The transitions.
    """
    table = read_log(Path(path))
    done = table.flags("terminal") if "terminal" in table else None
    data = _without_model(table, done, match_case) if like is None else _with_model(table, done, like)
    if done is not None:  # a state in which the log merely stops is unknown, not an end
        finished = np.bincount(data.next_states[done], minlength=data.space.n_states) > 0
        data = replace(data, ends=finished & ~_goes_on(data.states, data.next_states, done, len(finished)))
    rows = sample_rows(table, data.pairs)
    return replace(
        data, pairs=data.pairs[rows], rewards=data.rewards[rows], next_states=data.next_states[rows]
    )


def _goes_on(states: Indices, next_states: Indices, done: Mask, n_states: int) -> Mask:
    """By state: whether some episode went on from it."""
    return np.bincount(np.concatenate([states, next_states[~done]]), minlength=n_states) > 0


def _without_model(table: Records, done: Mask | None, match_case: bool | None) -> Transitions:
    names, (states, next_states) = coded(table, ("state", "next_state"), match_case)
    moves, (actions,) = coded(table, ("action",), match_case)
    # Where other episodes go on from the last state of one, that episode ends in a state of its own.
    if (
        done is not None
        and (ending := done & _goes_on(states, next_states, done, len(names))[next_states]).any()
    ):
        next_states, names = np.where(ending, len(names), next_states), with_end_label(names)
    columns = states, actions, table.numbers("reward"), next_states
    return Transitions.from_arrays(*columns, state_labels=names, action_labels=moves)


def _with_model(table: Records, done: Mask | None, like: MDP) -> Transitions:
    states, next_states = (
        label_positions(table, name, like.state_labels) for name in ("state", "next_state")
    )
    actions = _allowed_actions(table, states, like)
    if done is not None and like.state_labels[-1] == END_LABEL:  # the model's reader moved its endings there
        moved = done & (like.successors[like.pair_index(states, actions), next_states] == 0)
        next_states = np.where(moved, like.n_states - 1, next_states)
    return Transitions.from_arrays(states, actions, table.numbers("reward"), next_states, like=like)


def _allowed_actions(table: Records, states: Indices, mdp: MDP) -> Indices:
    actions = label_positions(table, "action", mdp.action_labels)
    listed = np.isin(states * mdp.n_actions + actions, mdp.pair_states * mdp.n_actions + mdp.pair_actions)
    table.refuse("action", ~listed, "the model does not allow it in that state")
    return actions


def load_policy(path: str | Path, mdp: MDP, ends: Mask | None = None) -> Array:
    """Read a policy from a table with the columns state, action and, if need be, probability.

    Parameters
    ----------
    path : str or Path
        The file.
    mdp : MDP
        The model.
    ends : ndarray of bool, optional
        For each state, whether it ends the episode. Those need no row, nor do states with one action.

    Returns
    -------
    ndarray
        Probabilities (S, A).
    """
    table = read_table(
        path, PAIR_COLUMNS, {"probability": OPTIONAL["probability"]}, labels=("state", "action")
    )
    states = label_positions(table, "state", mdp.state_labels)
    pairs = mdp.pair_index(states, _allowed_actions(table, states, mdp))
    probabilities = np.bincount(
        pairs, table.numbers("probability") if "probability" in table else None, mdp.n_pairs
    )
    free = (mdp.action_counts == 1) | (False if ends is None else ends)
    free[states] = False
    return mdp.policy_table(
        as_policy(mdp, mdp.policy_table(np.where(free[mdp.pair_states], as_policy(mdp, None), probabilities)))
    )
