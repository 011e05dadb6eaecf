"""The user's logged transitions, and policies to evaluate on them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_path, require
from lpmdp._frames import Place
from lpmdp.errors import InputError
from lpmdp.io.formats import columns
from lpmdp.io.formats.grids import read_grid
from lpmdp.io.formats.log_table import Log, coded, read_log, sample_rows
from lpmdp.io.formats.records import Records
from lpmdp.io.formats.tables import header_names, read_table
from lpmdp.io.loading import about
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.samples import Transitions, ends_in_model
from lpmdp.typing import Array, Indices, Mask, TableSource

_SAVED_SERIES = columns.PAIR | {"state": [""]}  # pandas writes an unnamed index under an empty header
_SHARES = {"probability": [*columns.PROBABILITY["probability"], "proportion"]}


def load_transitions(
    path: TableSource | Iterable[Any], like: MDP | None = None, *, match_case: bool | None = None
) -> Transitions:
    """Read a log from a table with the columns state, action, reward and next_state.

    A column such as `terminated` or `done` marks the ends of episodes. Without a column of next states,
    each row leads to the state of the next. Columns that are not used are named in a warning of the logger
    "lpmdp". Logs of RLDS and Minari are read as they are. For a Gymnasium vector environment, add a column
    `env` with the number of each row's environment, and a column `autoreset` with its mode.

    Parameters
    ----------
    path : str or Path or DataFrame or dict or iterable
        A CSV file, which may be compressed, an .xlsx, Parquet, .npz or .mat file, a DataFrame, a dictionary
        of arrays, or one or more episodes, such as a Minari dataset.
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
    log = read_log(path, None if like is None else require("like", like, MDP).state_labels)
    data = _without_model(log, match_case) if like is None else _with_model(log, like)
    rows = sample_rows(log.table, data.pairs)
    return replace(
        data, pairs=data.pairs[rows], rewards=data.rewards[rows], next_states=data.next_states[rows]
    )


def _without_model(log: Log, match_case: bool | None) -> Transitions:
    names, (states, next_states) = coded(log.table, ("state", "next_state"), match_case)
    moves, (actions,) = coded(log.table, ("action",), match_case)
    samples = states, actions, log.table.numbers("reward"), next_states
    done = log.done if log.is_flagged else None
    return Transitions.from_arrays(*samples, done=done, state_labels=names, action_labels=moves)


def _with_model(log: Log, like: MDP) -> Transitions:
    table = log.table
    states, next_states = (table.positions(name, like.state_labels) for name in ("state", "next_state"))
    actions = _allowed_actions(table, states, like)
    if log.lacks_next.any():  # the model must say where such a step leads
        ends = ends_in_model(like, states, actions)
        rule = "the step has no next state, and in the model it does not lead to exactly one end"
        table.refuse("action", log.lacks_next & (ends < 0), rule)
        next_states = np.where(log.lacks_next, ends, next_states)
    done = log.done if log.is_flagged else None
    return Transitions.from_arrays(
        states, actions, table.numbers("reward"), next_states, done=done, like=like
    )


def _allowed_actions(table: Records, states: Indices, mdp: MDP) -> Indices:
    actions = table.positions("action", mdp.action_labels)
    listed = np.isin(states * mdp.n_actions + actions, mdp.pair_states * mdp.n_actions + mdp.pair_actions)
    table.refuse("action", ~listed, "the model does not allow it in that state")
    return actions


def load_policy(path: str | Path, mdp: MDP, ends: Mask | None = None) -> Array:
    """Read a policy from a table with the columns state, action and, if need be, probability.

    The file may instead hold a table of states by actions.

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
    import pandas as pd

    def as_table(values: Any, place: Place | None = None) -> Array:
        if file.suffix.lower() == ".mat" and np.ndim(values) == 1 and np.min(values) >= 1 and mdp.has_choices:
            raise InputError("its actions may count from 0 or from 1; save a table of probabilities instead")
        return mdp.policy_table(as_policy(mdp, values, ends=ends, place=place))

    require("mdp", mdp, MDP)
    with about(file := as_path(path)):
        if file.suffix.lower() == ".npy" or "action" not in header_names(file, columns.PAIR):
            return read_grid(file, as_table, mdp.space.has_end)
        required = columns.PAIR
        if "state" not in header_names(file, required) and "state" in header_names(file, _SAVED_SERIES):
            required = _SAVED_SERIES
        table = read_table(file, required, _SHARES, ("state", "action")).select(required | _SHARES)
        states = table.positions("state", mdp.state_labels)
        pairs = mdp.pair_index(states, _allowed_actions(table, states, mdp))
        masses = np.bincount(
            pairs, table.numbers("probability") if "probability" in table else None, mdp.n_pairs
        )
        labels = (
            pd.Index(known, name=kind, tupleize_cols=False)
            for kind, known in (("state", mdp.state_labels), ("action", mdp.action_labels))
        )
        return as_table(pd.DataFrame(mdp.table(masses, 0.0), *labels))
