"""Put labelled numbers, from pandas, a dictionary or a file, into a model's order. Labels beat position."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from lpmdp._arguments.checks import as_floats
from lpmdp._id_columns import doubt_first_feature, refuse_ids_as_values
from lpmdp._indexes import index_positions, key_index, leading_labels
from lpmdp._labels import Labels, column_key, find_labels, listed, notice
from lpmdp._tuple_labels import has_tuples
from lpmdp.errors import InputError
from lpmdp.typing import Indices

# No one-letter headers here: a feature may well be called s or a.
LABEL_COLUMNS = {"state": ("idstate", "idstatefrom", "state_id"), "action": ("idaction", "action_id")}
_KINDS = {column_key(alias): kind for kind, others in LABEL_COLUMNS.items() for alias in (kind, *others)}
_INDEX_KINDS = _KINDS | dict.fromkeys(["s", "states", "obs", "observation", "observations"], "state")
_INDEX_KINDS |= dict.fromkeys(["a", "actions"], "action")
is_index_header = re.compile(r"index|id|unnamed\d").fullmatch
_CELLS = "must be a table with one number or name in each cell"
RowKind = Literal["pair", "state"] | None
Place = Callable[[int], str]


class Space(NamedTuple):
    """A model's labels and pairs. If it `has_end`, its last state only ends episodes, and needs no row."""

    states: Labels
    actions: Labels
    pair_states: Indices
    pair_actions: Indices
    has_end: bool = False


_NO_MODEL = Space((), (), np.zeros(0, dtype=int), np.zeros(0, dtype=int))


def is_labelled(values: Any) -> bool:
    """Whether this is a pandas object or a dictionary. Some sparse matrices are dictionaries too."""
    return hasattr(values, "reset_index") or (isinstance(values, Mapping) and not hasattr(values, "nnz"))


@contextmanager
def _plain_cells(name: str) -> Iterator[None]:
    """pandas fails in many ways on cells that hold lists or arrays, and the cause is always that."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} {_CELLS}") from error


def _is_text(column: Any) -> bool:
    return column.dtype.kind == "O" and all(
        isinstance(cell, str | tuple) for cell in column.dropna().unique()
    )


def _row_labels(
    space: Space, frame: Any, kinds: Mapping[str, str] = _KINDS
) -> tuple[dict[str, tuple[Any, bool]], Any]:
    """The labels of the rows by kind, each with whether its name says so, and the remaining columns."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    named = {_INDEX_KINDS[key]: level for level in levels if (key := column_key(level.name)) in _INDEX_KINDS}
    others = [level for level in levels if column_key(level.name) not in _INDEX_KINDS]
    saved_index, kept = [], list[int]()
    for at, (header, column) in enumerate(frame.items()):
        kind = kinds.get(key := column_key(header))
        for candidate, known in (("state", space.states), ("action", space.actions)):
            if not kind and candidate not in named and _is_text(column):
                kind = candidate if (find_labels(column.dropna().unique(), known) >= 0).any() else None
        if kind and kind not in named:
            named[kind] = column
        elif is_index_header(key) and not kept and at + 1 < frame.shape[1]:
            saved_index.append(column)
        else:
            kept.append(at)
    keys = {kind: (labels, True) for kind, labels in named.items()}
    unnamed = saved_index or others
    is_default = not saved_index and type(frame.index).__name__ == "RangeIndex"
    if "state" not in keys and unnamed and not (is_default and "action" in keys and kept):
        labels, rest = leading_labels(unnamed, space.states)
        keys["state"] = labels, len(unnamed) > 1 or "action" in keys
        unnamed = rest
    if "action" not in keys and unnamed and len(saved_index or levels) > 1:
        keys["action"] = leading_labels(unnamed, space.actions)[0], True
    return keys, frame if len(kept) == frame.shape[1] else frame.iloc[:, kept]


def _without_text(name: str, frame: Any) -> Any:
    """The columns of numbers. The others are named in a notice."""
    text = np.array([_is_text(column) for _, column in frame.items()], dtype=bool)
    if text.any() and not text.all():
        notice("%s: these columns of text are ignored: %s", name, listed(list(frame.columns[text]), 20))
        return frame.loc[:, ~text]
    return frame


def without_labels(name: str, values: Any, is_features: bool = False) -> Any:
    """The numbers of a table in its own order, where there is no model to match its labels to."""
    if not is_labelled(values):
        return values
    keys, frame = _row_labels(_NO_MODEL, values)
    labels, is_named = keys.get("state", (values.index, False))
    if is_named or "action" in keys or labels.dtype.kind not in "iuf":
        notice("%s: there is no model to match the labels to, so the order alone counts", name)
    elif labels.is_unique and not (np.diff(labels) > 0).all():
        raise InputError(
            f"{name}: its row numbers are out of order, so the order meant is unclear; sort or remove them"
        )
    frame = _without_text(name, frame)
    if is_features and not is_named and frame.size:
        doubt_first_feature(name, frame, (), is_short=False)
    return frame.to_numpy()


def _has_states_across(space: Space, frame: Any) -> bool:
    """Whether the columns are states, as in a transposed table. Numbers alone do not show that."""
    if _INDEX_KINDS.get(column_key(frame.columns.name)) == "state":
        return True
    if frame.shape[1] < 2 or all(str(header).isdigit() for header in frame.columns):
        return False
    is_state, is_action = (find_labels(frame.columns, known).min() >= 0 for known in space[:2])
    return bool(is_state and not is_action)


def _gather(array: Any, rows: Indices, fill: float | None, missing: Callable[[int], str]) -> Any:
    if fill is None and rows.min() < 0:
        raise InputError(missing(int(rows.argmin())))
    return array[rows] if rows.min() >= 0 else np.vstack([array, np.full((1, array.shape[1]), fill)])[rows]


def _ordered_columns(frame: Any, known: Labels, kind: str, name: str, fill: float | None) -> Any:
    """A table whose columns are headed by actions or by next states, in the model's order."""
    is_named = _INDEX_KINDS.get(column_key(frame.columns.name)) == kind
    if not _has_header(frame) or (frame.shape[1] == 1 and not is_named):
        return frame.to_numpy()
    if (found := index_positions(frame.columns, known, kind, is_named, lambda _: f"{name}, header")) is None:
        return frame.to_numpy()
    if len(set(found)) < len(found):
        raise InputError(f"{name} has two columns for one {kind}")
    columns = np.full(len(known), -1)
    columns[found] = np.arange(len(found))
    return _gather(
        frame.to_numpy().T, columns, fill, lambda at: f"{name} has no column for {kind} {known[at]}"
    ).T


def _has_header(frame: Any) -> bool:
    return not all(re.fullmatch(r"column \d+|V\d+", str(header)) for header in frame.columns)


def _as_pandas(space: Space, name: str, values: Any) -> Any:
    """The keys of a dictionary are states or pairs. The keys of dictionaries inside it are actions."""
    import pandas as pd

    if not isinstance(values, Mapping):
        return values
    index, rows = key_index(list(values)), list(values.values())
    if not all(isinstance(row, Mapping | list | np.ndarray) for row in rows):
        return pd.Series(rows, index)
    if any(isinstance(row, np.ndarray) and row.ndim != 1 for row in rows):
        raise InputError(f"{name} {_CELLS}")
    is_square = len(space.states) > 1 and set(map(str, space.states)) == set(map(str, space.actions))
    if is_square and any(isinstance(row, Mapping) for row in rows):
        readings = "the outer keys may be states, or actions as `DataFrame.to_dict` gives them"
        raise InputError(f"{name}: {readings}; use pairs (state, action) as keys, or a DataFrame")
    if len(set(map(len, rows))) > 1:  # some states have fewer actions
        rows = [row if isinstance(row, Mapping) else dict(enumerate(row)) for row in rows]
    return pd.DataFrame(rows, index)


def _labels_and_values(space: Space, name: str, values: Any, is_features: bool, fill: float | None) -> Any:
    import pandas as pd

    if values.ndim == 1:  # its entries are the values, whatever it is called
        return _row_labels(space, values.to_frame().iloc[:, :0])[0], values.to_numpy()[:, None]
    # Short names such as s are labels in a table of values, but may well be features.
    has_short = any(_INDEX_KINDS.get(column_key(header)) == "state" for header in values.columns)
    keys, frame = _row_labels(space, values, _INDEX_KINDS if has_short and not is_features else _KINDS)
    frame = _without_text(name, frame)
    if is_features:
        if "state" in keys and not keys["state"][1] and keys["state"][0].dtype.kind != "O" and frame.size:
            is_short = _INDEX_KINDS.get(column_key(frame.columns[0])) == "state"
            doubt_first_feature(name, frame, space.states, is_short)
        return keys, frame.to_numpy()
    if _has_states_across(space, frame):
        frame = frame.set_axis(pd.Index((keys.get("action") or keys["state"])[0].to_numpy())).T
        keys = {"state": (frame.index, True)}
    elif "action" in keys:
        return keys, frame.to_numpy()
    if not keys["state"][1] and find_labels(frame.columns, space.actions).min(initial=0) < 0:
        refuse_ids_as_values(name, frame, space.states, _has_header(frame))
    return keys, _ordered_columns(frame, space.actions, "action", name, fill)


def _ordered_rows(
    space: Space, name: str, keys: Any, array: Any, fill: float | None, place: Place
) -> tuple[Any, RowKind]:
    import pandas as pd

    if "state" not in keys:
        raise InputError(f"{name} has labels of actions, but none of states")
    (states, is_named), by_pair = keys["state"], "action" in keys
    if (found := index_positions(states, space.states, "state", is_named, place)) is None:
        return array, None
    count = len(space.states) - (space.has_end and found.max() < len(space.states) - 1)
    wanted = np.arange(count)
    if by_pair:
        actions = np.asarray(index_positions(keys["action"][0], space.actions, "action", True, place))
        found = found * len(space.actions) + actions
        wanted = (space.pair_states * len(space.actions) + space.pair_actions)[space.pair_states < count]
    if (repeated := pd.Index(found).duplicated()).any():
        row = int(repeated.argmax())
        raise InputError(f"{place(row)}: state is {states.tolist()[row]!r}; an earlier row has its labels")

    def missing(at: int) -> str:
        if not by_pair:
            return f"{name} has no row for state {space.states[at]}"
        state, action = space.states[space.pair_states[at]], space.actions[space.pair_actions[at]]
        return f"{name} has no row for state {state}, action {action}"

    if by_pair and fill is not None and not array.shape[1]:  # a list of pairs, such as a policy's choices
        array = np.ones((len(array), 1))
    return _gather(array, pd.Index(found).get_indexer(wanted), fill, missing), "pair" if by_pair else "state"


def in_model_order(
    space: Space,
    name: str,
    values: Any,
    *,
    is_features: bool = False,
    fill: float | None = None,
    place: Place | None = None,
) -> tuple[Any, RowKind]:
    """The values in the model's order, and whether labels say that their rows are pairs or states.

    Unless it `is_features`, the columns of a table by state are actions. A missing row or column is
    refused, or given the number `fill`. The rows of the end state are left off if they are missing.
    """
    if not is_labelled(values):
        return values, None
    import pandas as pd

    if not len(values):
        raise InputError(f"{name} is empty")
    with _plain_cells(name):
        keys, array = _labels_and_values(space, name, _as_pandas(space, name, values), is_features, fill)
        array, kind = _ordered_rows(
            space, name, keys, array, fill, place or (lambda row: f"{name}, row {row}")
        )
    array = np.where(pd.isna(array), np.nan, array) if array.dtype.kind == "O" else array
    return array[:, 0] if array.shape[1] == 1 and not is_features else array, kind


def by_next_state(name: str, values: Any, states: Labels | None, actions: Labels | None) -> Any:
    """DataFrames with one column per next state, alone or in a list, as arrays in the model's order.

    Where the model has no labels, the frame's own names give the order.
    """
    if isinstance(values, list | tuple) and any(hasattr(item, "reset_index") for item in values):
        states = (
            tuple(values[0].columns)
            if states is None and _has_names(getattr(values[0], "columns", ()))
            else states
        )
        return [by_next_state(f"{name}[{at}]", item, states, [0]) for at, item in enumerate(values)]
    if not hasattr(values, "reset_index") or values.ndim != 2:
        return values
    with _plain_cells(name):
        keys, frame = _row_labels(_NO_MODEL, values)
    if any(_is_text(column) for _, column in frame.items()):
        raise InputError(
            f"{name} needs a column of numbers for each next state; pass a table of rows to load"
        )
    if states is None:
        states = tuple(frame.columns) if _has_names(frame.columns) else range(frame.shape[1])
    if actions is None:
        if has_tuples(states):
            keys = _row_labels(_NO_MODEL._replace(states=states), values)[0]
        named = keys["action"][0].unique() if "action" in keys else ()
        actions = tuple(named) if _has_names(named) else range(max(len(frame) // max(len(states), 1), 1))
    space = Space(states, actions, *np.divmod(np.arange(len(states) * len(actions)), len(actions)))
    rows = in_model_order(space, name, values, is_features=True, fill=0.0)[0]
    return _ordered_columns(type(frame)(rows, columns=frame.columns), states, "next state", name, 0.0)


def _has_names(labels: Any) -> bool:
    return any(isinstance(label, str | tuple) for label in labels)


def by_state(space: Space, name: str, values: Any, fill: float) -> Any:
    """Values by state in the model's order. A state that has none, such as the end, gets `fill`."""
    array = in_model_order(space, name, values, is_features=name == "coordinates", fill=fill)[0]
    if array is None:
        return None
    array = as_floats(name, array)
    if space.has_end and array.shape[:1] == (len(space.states) - 1,):
        return np.concatenate([array, np.full((1, *array.shape[1:]), fill)])
    return array


def _names_one_state(space: Space, start: Any) -> bool:
    """Whether a start is a label or a position. A tuple may also be masses."""
    if not isinstance(start, tuple):
        is_name = isinstance(start, int | str) and not isinstance(start, bool)
        return is_name and not len(space.states) == start == 1
    if not has_tuples(space.states):
        return False
    state = int(find_labels([start], space.states)[0])
    fits = len(start) in (len(space.states), len(space.states) - space.has_end)
    if (
        state >= 0
        and fits
        and all(isinstance(part, Real) and float(part) >= 0 for part in start)
        and any(start)
    ):
        cure = f"give {{{start}: 1}} for the state, or a list for masses"
        raise InputError(f"start={start} may be the state with that label, or a mass for each state; {cure}")
    return state >= 0 or not fits


def as_start(space: Space, start: Any) -> Any:
    """Masses by state, from such masses or from the label or position of one state."""
    start = start.item() if isinstance(start, np.ndarray | np.generic) and start.ndim == 0 else start
    if not _names_one_state(space, start):
        return by_state(space, "start", start, 0.0)
    state = int(find_labels([start], space.states)[0])
    if isinstance(start, int) and 0 <= start < len(space.states):
        if state not in (-1, start):
            readings = f"the state labelled {start}, or the one at that position, {space.states[start]}"
            raise InputError(f"start={start} may be {readings}; give a dictionary, as in {{{start}: 1}}")
        state = start
    if state < 0:
        raise InputError(f"start is {start!r}, but the model has no such state")
    return np.arange(len(space.states)) == state
