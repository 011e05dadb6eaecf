"""Columns that may hold ids under a header that does not say so, and must not pass for numbers."""

import re
from typing import Any

import numpy as np

from lpmdp._labels import Labels, find_labels, listed, notice
from lpmdp._tuple_labels import joined, tuple_widths
from lpmdp.errors import InputError
from lpmdp.typing import Array

_ID_HEADER = re.compile(r"(?i:(^|[\W_])(id|idx|index))$|[a-z](Id|ID)$")


def _is_whole(values: Any) -> bool:
    numbers = values.to_numpy()
    if numbers.dtype.kind != "f":
        return bool(numbers.dtype.kind in "iu")
    return bool(np.isfinite(numbers).all() and (numbers == np.round(numbers)).all())


def _ranks(frame: Any, states: Labels) -> tuple[Array, list[Any]] | None:
    """The order in which the first columns would put the rows, and their headers, if they could be ids.

    Ids name different states, with one column for each part of a tuple, or they count without a gap.
    """
    first = frame.iloc[:, 0]
    if not _is_whole(first):
        return None
    for width in (*tuple_widths(states), 1):
        if 0 < width < frame.shape[1] and len(frame) <= len(states):
            labels = first if width == 1 else joined([frame.iloc[:, at] for at in range(width)])
            if labels.is_unique and (found := find_labels(labels.tolist(), states)).min() >= 0:
                return found.astype(float), list(frame.columns[:width])
    numbers = first.to_numpy(float)
    if np.ptp(numbers) == len(numbers) - 1 and first.is_unique:
        return numbers, [frame.columns[0]]
    return None


def refuse_ids_as_values(name: str, frame: Any, states: Labels, has_header: bool) -> None:
    """Refuse a table of states by actions, whose header names no actions, if a column could be ids."""
    if frame.shape[1] < 2 or len(frame) < 2 or frame.columns.dtype.kind != "O":
        return
    is_two_named = has_header and frame.shape[1] == 2  # then the ids may as well come second
    for table in (frame, frame.iloc[:, ::-1]) if is_two_named else (frame,):
        first = table.iloc[:, 0]
        stands_out = _is_whole(first) and first.is_unique and not _is_whole(table.iloc[:, 1:])
        found = _ranks(table, states)
        # Two rows of whole numbers count by chance, as those of any deterministic policy do.
        counts = found is not None and (len(table) > 2 or stands_out)
        if counts or (has_header and stands_out):
            headers = listed(found[1] if found else [table.columns[0]])
            raise InputError(
                f"{name}: {headers} may be the states, or the values of an action; give the states' labels "
                "in one column headed 'state', remove the ids, or head each column with its action"
            )


def doubt_first_feature(name: str, frame: Any, states: Labels, is_short: bool) -> None:
    """Refuse a first feature that is likely to be ids, and name one that could be.

    The number of a state is a common feature, so it passes in its own order. `is_short` is for a header
    such as s, which heads the states in other tables.
    """
    header = frame.columns[0]
    could_be_ids = isinstance(header, str) and frame.shape[1] > 1 and len(frame) > 2
    found = _ranks(frame, states) if could_be_ids else None
    if found is not None and header in states:  # the columns are next states
        return
    if found is not None and ((np.diff(found[0]) < 0).any() or _ID_HEADER.search(header)):
        raise InputError(
            f"{name}: {listed(found[1])} may be the states, or a feature; give the states' labels in one "
            "column headed 'state', remove the ids, or put another feature first"
        )
    if is_short or (found is not None and len(found[1]) == 1):
        notice("%s: %r is read as a feature; head it 'state' if it holds labels", name, header)
