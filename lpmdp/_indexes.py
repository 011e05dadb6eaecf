"""Match the entries of a pandas index to a model's labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lpmdp._labels import Labels, find_labels, notice
from lpmdp._tuple_labels import joined, tuple_widths
from lpmdp.errors import InputError
from lpmdp.typing import Indices


def index_positions(
    given: Any, known: Labels, kind: str, is_named: bool, place: Callable[[int], str]
) -> Indices | None:
    """Where the entries of an index are among the model's labels. None if they are not labels."""
    numbers = given.to_numpy() if not is_named and given.dtype.kind in "iuf" else None
    rising = numbers is not None and bool((np.diff(numbers) > 0).all())
    if rising and len(given) > len(known):
        return None
    codes, distinct = given.factorize(use_na_sentinel=False)
    found: Indices = find_labels(distinct.tolist(), known)[codes]
    if numbers is not None and len(distinct) < len(given):  # as after a concat
        notice("%s: the index repeats itself, so the order alone counts", place(0))
        return None
    if found.min() >= 0:
        if numbers is None or not (rising and numbers[0] in (0, 1) and np.ptp(numbers) == len(found) - 1):
            return found
        if (found == np.arange(len(found))).all():
            return None
        readings = f"{numbers[0]:g} to {numbers[-1]:g} may be positions, or the labels of {kind}s"
        raise InputError(f"{place(0)}: {readings}, whose order differs; name them '{kind}', or remove them")
    if rising:
        return None
    if numbers is None and not is_named and found.max() < 0:
        notice("%s: no %s has a name like %r, so the order alone counts", place(0), kind, distinct[0])
        return None
    row = int(found.argmin())
    rule = "" if numbers is None else ", and row numbers must count up"
    raise InputError(f"{place(row)}: {kind} is {given.tolist()[row]!r}; the model has no such {kind}{rule}")


def leading_labels(levels: list[Any], known: Labels) -> tuple[Any, list[Any]]:
    """The labels in the first level of an index, and the other levels. A tuple may take a level per part."""
    for width in tuple_widths(known):
        if 1 < width <= len(levels):
            labels = joined(levels[:width])
            is_tuple = find_labels(labels.unique().tolist(), known) >= 0
            is_first = find_labels(levels[0].unique().tolist(), known) >= 0
            if is_tuple.all() and is_first.all():
                readings = f"{labels[0]} may be one label, or begin with the label {labels[0][0]}"
                raise InputError(f"{readings}; give the labels in columns headed 'state' and 'action'")
            if not is_first.all() and (is_tuple.any() or not is_first.any()):
                return labels, levels[width:]
    return levels[0], levels[1:]


def key_index(keys: list[Any]) -> Any:
    """The keys of a dictionary as an index. Tuples get a level per part, whether they are states or pairs."""
    import pandas as pd

    are_tuples = all(isinstance(key, tuple) for key in keys)
    if are_tuples and len(set(map(len, keys))) == 1 and len(keys[0]) > 1:
        return pd.MultiIndex.from_tuples(keys)
    return pd.Index(keys, name="state", tupleize_cols=False)
