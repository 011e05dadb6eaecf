"""Transition tables: one row for each state, action and next state."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp._arguments.limits import check_size
from lpmdp._labels import Label, Labels, label_key, notice_ends, parse_label, whole_number
from lpmdp._model_data import ModelData, from_rows, with_end_label
from lpmdp.errors import InputError
from lpmdp.io.formats import columns
from lpmdp.io.formats.records import Records
from lpmdp.io.formats.tables import read_table
from lpmdp.io.formats.writing import writing
from lpmdp.typing import Array, Indices, Mask

VERSION = 1
_REQUIRED = columns.PAIR | columns.NEXT_STATE | columns.PROBABILITY | columns.REWARD
_OPTIONAL = (
    columns.FLAGS
    | columns.FACTORS
    | {
        "outcome": ["idoutcome"],
        "start": ["start_probability"],
        "state_position": [],
        "action_position": [],
        "lpmdp_format": [],
    }
)
_is_coordinate = re.compile(r"coordinate\d*").fullmatch
Key = Callable[[str], Label]


def read_transitions(source: Any, outcome: Any = None, name: str | None = None) -> ModelData:
    """The model in a table. `outcome` picks one where an idoutcome column holds several."""
    given = read_table(source, _REQUIRED, _OPTIONAL, ("state", "action", "next_state", "outcome"), name)
    check_size("transitions", len(given), given.source)
    table = _one_outcome(given.select(_REQUIRED | _OPTIONAL, keep=_is_coordinate), outcome)
    version = _setting(table, "lpmdp_format")
    if version not in (None, VERSION):
        raise InputError(
            f"{table.source}: this lpmdp reads table format {VERSION}, not {version:g}; upgrade it"
        )
    table = _with_discount_as_flag(columns.with_mask_as_flag(table))
    done = columns.episode_ends(table)[0]
    table = columns.with_next_states(table, done & columns.lacks_next_state(table) if done.any() else done)
    # Low and low are one label in a typed table and two in ours, unless only the other reading is a model.
    first, second = (label_key, parse_label) if version is None else (parse_label, label_key)
    data, unflagged = _model(table, done, first)
    if not _rows_sum_to_one(data) and _rows_sum_to_one((other := _model(table, done, second))[0]):
        data, unflagged = other
    notice_ends(table.source, data.state_labels or (), unflagged, "with no rows")
    return replace(data, discount=_setting(table, "discount"))


def _with_discount_as_flag(table: Records) -> Records:
    """A discount of 0 in some rows only marks the ends. The others may state the model's discount."""
    if "discount" not in table:
        return table
    discounts = table.numbers("discount", finite=False)
    if not (discounts == 0).any() or not (discounts > 0).any():
        return table
    table = columns.with_factor_as_flag(table, "discount", columns.zero_discounts(table))
    return table.assign(discount=np.where(np.isin(discounts, (0, 1)), np.nan, discounts))


def _rows_sum_to_one(data: ModelData) -> bool:
    return bool(np.abs(data.successors @ np.ones(data.successors.shape[1]) - 1).max() < 1e-3)


def _one_outcome(table: Records, outcome: Any) -> Records:
    if "outcome" not in table:
        if outcome is not None:
            raise InputError(
                f"{table.source}: outcome {outcome} was asked for, but there is no idoutcome column"
            )
        return table
    labels, (codes,) = table.labels("outcome")
    keys = [label_key(label) for label in labels]
    if outcome is None and len(keys) == 1:
        return table
    if outcome is None or label_key(outcome) not in keys:
        held = f"the idoutcome column holds {len(keys)} models, {labels[0]} to {labels[-1]}"
        wrong = "" if outcome is None else f", and none is {outcome}"
        raise InputError(f"{table.source}: {held}{wrong}; pick one (outcome={labels[0]!r}, or --outcome)")
    return table.take(codes == keys.index(label_key(outcome)))


def _gathered(table: Records, name: str, owners: Indices, count: int) -> Array:
    """One value per owner, from a column that gives it in any of the owner's rows. NaN where none does."""
    column, values = table.numbers(name, finite=False), np.full(count, np.nan)
    given = np.flatnonzero(~np.isnan(column))[::-1]
    values[owners[given]] = column[given]
    table.refuse(name, ~np.isnan(column) & (column != values[owners]), "an earlier row gives another value")
    return values


def _setting(table: Records, name: str) -> float | None:
    if name not in table:
        return None
    value = float(_gathered(table, name, np.zeros(len(table), dtype=int), 1)[0])
    return None if np.isnan(value) else value


def _coded(table: Records, names: tuple[str, ...], key: Key) -> tuple[Labels, list[Indices]]:
    """Labels and codes, in the order that the file states if it states one."""
    labels, codes = table.labels(*names, key=key)
    if "lpmdp_format" in table:
        labels = [_unescaped(label) for label in labels]
    if (column := f"{names[0]}_position") in table:
        order = np.argsort(_gathered(table, column, codes[0], len(labels)), kind="stable")
        labels, codes = [labels[at] for at in order], [np.argsort(order)[code] for code in codes]
    return labels, codes


def _model(table: Records, done: Mask, key: Key) -> tuple[ModelData, Indices]:
    """The model, and the states that end an episode although no flag says so."""
    state_labels, (states, next_states) = _coded(table, ("state", "next_state"), key)
    action_labels, (actions,) = _coded(table, ("action",), key)
    probabilities, rewards = table.numbers("probability"), table.numbers("reward", finite=False)
    table.refuse("probability", (probabilities < 0) | (probabilities > 1.001), "it must be between 0 and 1")
    table.refuse("reward", ~(rewards < np.inf), "it must be a finite number, or -inf if unavailable")
    goes_on = np.bincount(states, minlength=len(state_labels)) > 0
    unflagged = states[:0] if goes_on.all() else np.unique(next_states[~done & ~goes_on[next_states]])
    # A state without rows absorbs already. Any other would go on paying after the end.
    if done.any() and (ending := done & goes_on[next_states]).any():
        next_states = np.where(ending, len(state_labels), next_states)
        state_labels = with_end_label(state_labels)
    rows = [states, actions, next_states, probabilities, rewards]
    if (barred := rewards == -np.inf).any():
        pairs = states * len(action_labels) + actions
        kept = ~np.isin(pairs, pairs[barred])
        table.refuse("reward", ~np.isin(states, states[kept]), "its state has no available action")
        rows = [column[kept] for column in rows]
    arguments: list[Any] = [*rows, state_labels, action_labels]
    return replace(from_rows(*arguments), **_by_state(table, states, len(state_labels))), unflagged


def _by_state(table: Records, states: Indices, count: int) -> dict[str, Any]:
    fields = {}
    if "start" in table:
        fields["start"] = np.nan_to_num(_gathered(table, "start", states, count), posinf=np.inf)
    if axes := list(filter(_is_coordinate, table.frame)):
        fields["coordinates"] = np.column_stack([_gathered(table, name, states, count) for name in axes])
    return fields


def _escaped(label: object) -> object:
    """A label between apostrophes, if a spreadsheet or the reader might take it for anything but text."""
    if type(label) is int:
        return label if abs(label) < 10**15 else f"#{label}"  # a spreadsheet keeps 15 digits
    if isinstance(label, tuple) and parse_label(str(tuple(label))) == label:
        return str(tuple(label))
    text = str(label)
    plain = text[:1].isalpha() and text == text.strip() and text.casefold() not in ("true", "false")
    return text if plain else f"'{text}'"


def _unescaped(label: Any) -> Any:
    if not isinstance(label, str):
        return label
    if label[0] == "#" and whole_number(label[1:]) is not None:
        return parse_label(label[1:])
    return label[1:-1] if label[0] == label[-1] == "'" else label


def _label_columns(name: str, cells: Any, codes: Indices) -> dict[str, Any]:
    """A column of labels, and their positions unless these are the labels."""
    in_order = all(type(cell) is int for cell in cells) and (cells[1:] > cells[:-1]).all()
    return {name: cells[codes]} | ({} if in_order else {f"{name}_position": codes})


def write_transitions(data: ModelData, path: Path) -> None:
    """Write a table that other programs can read too. What they do not need is in further columns."""
    import pandas as pd

    matrix, n_states = data.successors, data.successors.shape[1]
    state_cells, action_cells = (
        np.array([_escaped(label) for label in labels or range(count)], dtype=object)
        for labels, count in ((data.state_labels, n_states), (data.action_labels, data.n_actions))
    )
    pairs = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    rewards: Any = data.transition_rewards if data.rewards is None else data.rewards[pairs]
    unused = np.setdiff1d(np.arange(data.n_actions), data.pair_actions)  # kept by a row that bars them
    states = np.append(data.pair_states[pairs], 0 * unused)
    by_state = _label_columns("state", state_cells, states)
    by_action = _label_columns("action", action_cells, np.append(data.pair_actions[pairs], unused))
    fields = {
        "idstatefrom": by_state.pop("state"),
        "idaction": by_action.pop("action"),
        "idstateto": state_cells[np.append(matrix.indices, 0 * unused)],
        "probability": np.append(matrix.data, 0 * unused),
        "reward": np.append(rewards, np.full(len(unused), -np.inf)),
        "lpmdp_format": VERSION,
        "discount": data.discount,
    }
    frame = pd.DataFrame(fields | by_state | by_action)
    first_rows = np.unique(states, return_index=True)[1]
    if data.start is not None and (data.start != 1 / n_states).any():
        frame["start"] = pd.Series(data.start, index=first_rows)
    for axis, values in enumerate([] if data.coordinates is None else data.coordinates.T, 1):
        frame[f"coordinate_{axis}"] = pd.Series(values, index=first_rows)
    # Spreadsheets need the byte-order mark for other alphabets; plain text reads better without it.
    plain = all(str(cell).isascii() for cell in (*state_cells, *action_cells))
    with writing(path, "utf-8" if plain else "utf-8-sig") as file:
        frame.to_csv(file, index=False, lineterminator="\r\n")
