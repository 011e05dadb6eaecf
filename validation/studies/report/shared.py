"""What the sections of a report share."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import ROUND_DOWN, Context
from typing import Any, NamedTuple

import pandas as pd
from scipy import special

from lpmdp.validation.output.display import Part, Table

_AXES = ("p_asked", "discount", "features", "weights", "temperature", "model")
PROBLEM = ("model", "instance", "discount", "features", "temperature", "weights", "p_asked")
MOST_GROUPS = 16
Cell = Callable[[pd.DataFrame], Any]


class Section(NamedTuple):
    """A title, sentences and tables, and perhaps a Matplotlib figure."""

    title: str
    parts: Sequence[Part]
    figure: Any = None
    is_prose: bool = False  # then its tables are aligned to the left


def short(value: Any) -> str:
    """A figure to four digits."""
    return "-" if pd.isna(value) else f"{value:.4g}"


def spare_factor(largest_share: float) -> str:
    """How many times smaller a bound could be and still hold. It is rounded down, so that it is true."""
    factor = max(1 / float(largest_share), 1.0)  # a bound that holds with equality may be a hair above 1
    return f"{float(Context(3 if factor >= 1.01 else 5, ROUND_DOWN).create_decimal(repr(factor))):g}"


def share(count: int, total: int) -> str:
    """A count with its percentage."""
    return f"{count:,} ({100 * count / total:.3g}%)" if total else "0"


def mean_interval(values: pd.Series, least: float = -math.inf) -> str:
    """The mean and its 95% Student interval, from one value for each independent draw."""
    if len(values) < 2:
        return short(values.mean())
    radius = special.stdtrit(len(values) - 1, 0.975) * values.sem()
    return f"{values.mean():.3g} [{max(values.mean() - radius, least):.3g}, {values.mean() + radius:.3g}]"


def labels_of(values: pd.Series) -> list[str]:
    """The distinct values as text: numbers in order, and then words."""
    numbers = {label: pd.to_numeric(label, errors="coerce") for label in values.astype(str).unique()}
    return sorted(numbers, key=lambda x: (pd.isna(numbers[x]), pd.notna(numbers[x]) and numbers[x], x))


def groups(rows: pd.DataFrame, column: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Rows by the values of a column, in order. Past a readable count, the rest are one group."""
    labels = rows[column].fillna("default").astype(str)
    order = labels_of(labels)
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
