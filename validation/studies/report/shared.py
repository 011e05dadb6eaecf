"""What the sections of a report share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from lpmdp.validation.output.display import Part, Table

_AXES = ("p_asked", "discount", "features", "weights", "temperature", "model")
MOST_GROUPS = 16
Cell = Callable[[pd.DataFrame], Any]


class Section(NamedTuple):
    """A title, sentences and tables, and perhaps a Matplotlib figure."""

    title: str
    parts: Sequence[Part]
    figure: Any = None


def short(value: Any) -> str:
    """A figure to four digits."""
    return "-" if pd.isna(value) else f"{value:.4g}"


def share(count: int, total: int) -> str:
    """A count with its percentage."""
    return f"{count:,} ({100 * count / total:.3g}%)" if total else "0"


def groups(rows: pd.DataFrame, column: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Rows by the values of a column, in order. Past a readable count, the rest are one group."""
    labels = rows[column].fillna("default").astype(str)
    numbers = {label: pd.to_numeric(label, errors="coerce") for label in labels.unique()}
    order = sorted(
        numbers,
        key=lambda label: (pd.isna(numbers[label]), pd.notna(numbers[label]) and numbers[label], label),
    )
    shown = order if len(order) <= MOST_GROUPS else order[: MOST_GROUPS - 1]
    yield from ((label, rows[labels == label]) for label in shown)
    if len(shown) < len(order):
        yield f"{len(order) - len(shown)} others", rows[~labels.isin(shown)]


def varying(rows: pd.DataFrame, always: Sequence[str] = ()) -> list[str]:
    """The study's axes that take more than one value in these rows, and those to show in any case."""
    return [axis for axis in _AXES if axis in rows and (axis in always or rows[axis].nunique() > 1)]


def table_by(rows: pd.DataFrame, column: str, cells: dict[str, Cell]) -> Table:
    """One line for each value of a column."""
    lines = [
        [label, f"{len(group):,}", *(cell(group) for cell in cells.values())]
        for label, group in groups(rows, column)
    ]
    return Table([column.removesuffix("_asked"), "rows", *cells], lines)


def median(column: str) -> Cell:
    """A cell with a column's median."""
    return lambda rows: (
        short(rows[column].dropna().median()) if column in rows and rows[column].notna().any() else "-"
    )
