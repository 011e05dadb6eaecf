"""Say where, and why, a value is not an array of real numbers."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

_MOST_AXES = 64  # NumPy's limit, which also stops at a list that holds itself


class _Fault(Exception):
    """The place of a faulty entry, and what it holds."""


def _described(value: Any) -> str:
    if value is None:
        return "None"
    if isinstance(value, str | bytes):
        return f"the text {value[:40]!r}"
    if sparse.issparse(value):
        return "a sparse matrix; pass its .toarray()"
    if isinstance(value, int):
        return "too large for a float"
    return f"of class {type(value).__name__}"


def _sized(shape: tuple[int, ...]) -> str:
    if not shape:
        return "is one number"
    return f"has length {shape[0]}" if len(shape) == 1 else f"has shape {shape}"


def _shape(place: str, value: Any, depth: int) -> tuple[int, ...]:
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biuf":
            return tuple(value.shape)
        if value.dtype.kind not in "OUS":
            raise _Fault(f"{place} holds {value.dtype}")
        value = value.tolist()
    if isinstance(value, Real) and not (isinstance(value, int) and value.bit_length() > 1023):
        return ()
    if not isinstance(value, list | tuple | range) or depth > _MOST_AXES:
        raise _Fault(f"{place} is {_described(value)}")
    first: tuple[int, ...] = ()
    for at, item in enumerate(value):
        shape = _shape(f"{place}[{at}]", item, depth + 1)
        if at == 0:
            first = shape
        elif shape != first:
            raise _Fault(f"{place}[0] {_sized(first)} and {place}[{at}] {_sized(shape)}")
    return len(value), *first


def first_fault(name: str, value: Any) -> str:
    """The first entry that keeps a value from being an array of real numbers, in words.

    >>> first_fault("rewards", [[5, 10], [-1]])
    'rewards[0] has length 2 and rewards[1] has length 1'
    """
    try:
        _shape(name, value, 0)
    except _Fault as fault:
        return str(fault)
    return "its entries are themselves arrays; stack them into one"
