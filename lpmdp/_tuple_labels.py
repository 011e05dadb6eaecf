"""Labels that are tuples: their spelling as text, their parts in an index, and their use as coordinates."""

import ast
import re
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from lpmdp.typing import Array

_WHOLE = r" *(?:0|-?[1-9]\d{0,17}) *"
_WHOLE_NUMBERS = re.compile(rf"\((?:{_WHOLE},)+{_WHOLE}\)")
# Python's literals for numbers and plain text, so that nothing else is ever handed to its parser.
_LITERALS = re.compile(r"""\((?:[-+.,() \d]|(?<=\d)e(?=[-+\d])|True|False|None|'[^'\\]*'|"[^"\\]*")*\)""")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)|np\.(True|False)_")
_PLAIN = {int, float, str}


def parse_tuple(text: str) -> tuple[Hashable, ...] | None:
    """The tuple that Python prints as this text, if there is one.

    >>> [parse_tuple(text) for text in ("(0,1)", "(np.int64(2), 'up')", "(5)", "(left)")]
    [(0, 1), (2, 'up'), None, None]
    """
    if _WHOLE_NUMBERS.fullmatch(text):
        return tuple(map(int, text[1:-1].split(",")))
    text = _NUMPY_SCALAR.sub(r"\1\2", text)
    if len(text) > 1000 or not _LITERALS.fullmatch(text):
        return None
    try:
        value = ast.literal_eval(text)
    except ValueError, SyntaxError:
        return None
    return value if isinstance(value, tuple) else None


def plain_label(label: Any) -> Any:
    """A label in Python's own types, which print alike everywhere. A row of an array becomes a tuple."""
    kind = type(label)
    if kind in _PLAIN or (kind is tuple and _PLAIN.issuperset(map(type, label))):
        return label
    if isinstance(label, np.generic | np.ndarray):
        label = label.tolist()
    return tuple(map(plain_label, label)) if type(label) in (list, tuple) else label


def tuple_widths(labels: Sequence[Any]) -> list[int]:
    """The lengths of the labels that are tuples, longest first."""
    if isinstance(labels, range):
        return []
    return sorted({len(label) for label in labels if isinstance(label, tuple)}, reverse=True)


def has_tuples(labels: Sequence[Any]) -> bool:
    """Whether any label is a tuple."""
    return bool(tuple_widths(labels))


def is_distribution(entry: Any, length: int) -> bool:
    """Whether a tuple could also be so many probabilities."""
    if not isinstance(entry, tuple | list) or len(entry) != length:
        return False
    return all(isinstance(part, Real) and float(part) >= 0 for part in entry) and abs(sum(entry) - 1) < 1e-3


def joined(columns: list[Any]) -> Any:
    """An index of tuples, from one pandas column or level for each part."""
    import pandas as pd

    return pd.Index(list(zip(*(column.tolist() for column in columns), strict=True)), tupleize_cols=False)


def label_coordinates(labels: Sequence[Any]) -> Array | None:
    """The labels as points, if the tuples among them are equally many numbers. Other labels get NaN."""
    if isinstance(labels, range):
        return None
    points = {}
    for at, label in enumerate(labels):
        point = parse_tuple(label) if isinstance(label, str) and label.startswith("(") else label
        if isinstance(point, tuple):
            points[at] = point
    kinds = {type(part) for point in points.values() for part in point}
    if len(set(map(len, points.values()))) != 1 or not kinds or not all(issubclass(k, Real) for k in kinds):
        return None
    try:
        located = np.array(list(points.values()), dtype=float)
    except OverflowError:
        return None
    if not np.isfinite(located).all():
        return None
    coordinates = np.full((len(labels), located.shape[1]), np.nan)
    coordinates[list(points)] = located
    return coordinates
