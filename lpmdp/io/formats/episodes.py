"""Logs that are held episode by episode, as Minari and RLDS hold them, brought to one set of columns."""

from collections.abc import Iterable, Mapping
from operator import length_hint
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._arguments.limits import check_size
from lpmdp._labels import listed, notice
from lpmdp._tuple_labels import plain_label
from lpmdp.errors import InputError
from lpmdp.io.formats import columns
from lpmdp.io.formats.records import Aliases, known_names
from lpmdp.io.formats.tables import as_column

_ROWS = "for a list of rows, pass a DataFrame of them with the columns state, action, reward and next_state"


def _is_sequence(value: Any) -> bool:
    return bool(np.iterable(value)) and not sparse.issparse(value)


def _fields(episode: Any) -> Mapping[Any, Any] | None:
    """The arrays of an episode by name, or None if it is no episode."""
    if isinstance(episode, Mapping):
        steps = episode.get("steps")
        if isinstance(steps, Mapping):
            return steps
        if "action" in known_names(list(episode), columns.PAIR) or not _is_sequence(steps):
            return episode
        rows = list(episode["steps"])
        if not rows or not all(isinstance(row, Mapping) for row in rows):
            return episode
        return {key: [plain_label(row.get(key)) for row in rows] for key in rows[0]}
    if hasattr(episode, "columns"):
        return {header: episode[header] for header in episode.columns}
    if hasattr(episode, "observations") and hasattr(episode, "actions"):
        return dict(episode._asdict() if hasattr(episode, "_asdict") else vars(episode))
    return None


def _as_labels(values: Any) -> Any:
    """A column of labels. Minari holds tuples as one array for each part, or as rows of integers."""
    are_parts = isinstance(values, tuple) and all(getattr(part, "ndim", 0) == 1 for part in values)
    if are_parts and len(set(map(len, values))) == 1:
        return np.fromiter(zip(*(part.tolist() for part in values), strict=True), object)
    column = as_column(values)
    if column.ndim == 2 and column.dtype.kind in "iu":
        return np.fromiter(map(tuple, column.tolist()), object)
    return column


def _with_next_states(name: str, fields: Mapping[Any, Any], aliases: Aliases) -> Mapping[Any, Any]:
    """One observation more than there are actions gives both the states and the next states."""
    headers = dict(zip(known_names(list(fields), aliases), fields, strict=True))
    if "next_state" in headers or not {"state", "action", "reward"} <= set(headers):
        return fields
    observations, rewards = fields[headers["state"]], fields[headers["reward"]]
    if length_hint(observations) == length_hint(rewards) and not isinstance(observations, tuple):
        return fields
    states, rewards = _as_labels(observations), as_column(rewards)
    if rewards.ndim != 1 or states.shape != (len(rewards) + 1,):
        return fields
    for flag in {"terminal", "done", "truncated"} & set(headers):
        marks = np.asarray(as_column(fields[headers[flag]]))
        if marks.ndim == 1 and marks.dtype.kind in "biuf" and (marks[:-1] == 1).any():
            raise InputError(
                f"{name}: one more observation than actions fits one episode, but {headers[flag]} is true "
                "before the last step; pass a list of episodes, or give a column next_state"
            )
    steps = {headers["state"]: states[:-1], headers["action"]: _as_labels(fields[headers["action"]])}
    return {"autoreset": "disabled", **fields, **steps, "next_state": states[1:]}


def _known_columns(name: str, fields: Mapping[Any, Any], aliases: Aliases) -> dict[Any, Any]:
    """The columns of one episode that have a meaning, all of one length."""
    kinds = known_names(list(fields), aliases)
    known = {key: as_column(fields[key]) for key, kind in zip(fields, kinds, strict=True) if kind}
    shapes = {key: column.shape for key, column in known.items() if column.ndim}
    if not shapes:
        raise InputError(f"{name} has no arrays of steps; {_ROWS}")
    shape = max(shapes.values())
    if len(shape) != 1 or set(shapes.values()) != {shape}:
        raise InputError(f"{name}: the columns need one number or name per row, but have the shapes {shapes}")
    return {key: np.broadcast_to(column, shape) for key, column in known.items()}


def _concatenated(episodes: Iterable[Any], aliases: Aliases) -> dict[Any, Any]:
    parts: list[dict[Any, Any]] = []
    ignored, lengths = dict[Any, None](), [0]
    for number, episode in enumerate(episodes):
        name, fields = f"episode {number}", _fields(episode)
        if fields is None:
            kind = type(episode).__name__
            raise InputError(f"{name} must be a DataFrame or a dictionary of arrays, not a {kind}; {_ROWS}")
        fields = {"autoreset": "disabled", **_with_next_states(name, fields, aliases)}
        part = _known_columns(name, fields, aliases)
        if parts and part.keys() != parts[0].keys():
            raise InputError(f"{name} and episode 0 differ in the columns {listed([*{*part} ^ {*parts[0]}])}")
        parts.append(part)
        ignored |= dict.fromkeys(key for key in fields if key not in part)
        lengths.append(lengths[-1] + len(part["autoreset"]))
        check_size("samples", lengths[-1], "the episodes")
    if not parts:
        raise InputError("the list of episodes is empty")
    if ignored:
        notice("the episodes: these arrays are ignored: %s", listed(list(ignored), 20))
    kinds = dict(zip(parts[0], known_names(list(parts[0]), aliases), strict=True))
    table = {key: _end_to_end([part[key] for part in parts]) for key in kinds if kinds[key] != "episode"}
    if "next_state" not in kinds.values():
        table["episode"] = np.repeat(np.arange(len(parts)), np.diff(lengths))
    return table


def _end_to_end(arrays: list[Any]) -> Any:
    are_numbers = all(array.dtype.kind in "biuf" for array in arrays)
    return np.concatenate(arrays, dtype=None if are_numbers else object)


def as_table(name: str, source: Any, aliases: Aliases) -> Any:
    """The columns of one episode, or of several end to end. Any other table comes back as it is."""
    if hasattr(source, "columns"):
        return source
    fields = _fields(source)
    if fields is not None:
        return _with_next_states(name, fields, aliases)
    if not _is_sequence(source):
        forms = "a file's path, a DataFrame, a dictionary of arrays or a list of episodes"
        raise InputError(f"expected {forms}, not a {type(source).__name__}")
    return _concatenated(source, aliases)
