"""Names of states, actions and columns: when two spellings are one name, and where a model has it."""

import logging
import re
import threading
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal

import numpy as np
from scipy import sparse

from lpmdp._tuple_labels import parse_tuple, plain_label
from lpmdp.errors import InputError
from lpmdp.typing import Indices

Labels = Sequence[Hashable]
Label = int | str | tuple[Hashable, ...]  # as a table can spell it
# Whatever is left out of a user's data, or added to it, is reported here.
notice = logging.getLogger("lpmdp").warning
_WHOLE = re.compile(r"[+-]?\d{1,99}(\.0*|,0{1,2}|([.,]\d{1,30})?[eE]\+?\d{1,2})?")


def whole_number(cell: str) -> int | None:
    """The integer that 7, 7.0 and 7.0e+00 all stand for."""
    if not _WHOLE.fullmatch(cell):
        return None
    value = Decimal(cell.replace(",", "."))
    return int(value) if value == int(value) else None


def parse_label(cell: str) -> Label:
    """An integer or a tuple where that loses nothing; 007 stays text."""
    if cell.startswith("("):
        return parse_tuple(cell) or cell
    number = None if re.match(r"0\d", cell) else whole_number(cell)
    return cell if number is None else number


def label_key(label: object) -> Label:
    """What the spellings of one label share, whatever their letter case or leading zeros."""
    if isinstance(label, str) and label.startswith("("):
        label = parse_label(label)
    if isinstance(label, tuple):
        return tuple(part if type(part) is int else label_key(part) for part in label)
    number = whole_number(text := str(label))
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()) if number is None else number


def column_key(header: object) -> str:
    """A header without letter case, punctuation or a bracketed unit."""
    return re.sub(r"\(.*\)$|\[.*\]$|[\W_]", "", str(header).strip().casefold().replace("s'", "sprime"))


def as_labels(name: str, labels: Labels | None, count: int | None = None) -> Labels:
    """Distinct labels, as plain Python values. None numbers `count` of them from 0."""
    if labels is None:
        return range(count or 0)
    if isinstance(labels, range) and labels == range(count or len(labels)):
        return labels
    if not np.iterable(labels) or sparse.issparse(labels):
        raise InputError(f"{name} must be a list of names, not of class {type(labels).__name__}")
    result = tuple(map(plain_label, labels.tolist() if isinstance(labels, np.ndarray) else labels))
    for kind in set(map(type, result)):
        if hasattr(kind, "shape"):
            raise InputError(f"{name} must be a list of names, but holds one of class {kind.__name__}")
    count, distinct = count or len(result), len(set(map(str, result)))
    if len(result) != count or distinct != count:
        raise InputError(f"{name} must be {count} distinct names, not {len(result)} with {distinct} distinct")
    return range(count) if result == tuple(range(count)) else result


def find_labels(given: Labels, known: Labels) -> Indices:
    """Where each label is among the known ones, as spelled or else in another spelling. -1 if nowhere."""
    exact = {str(label): at for at, label in enumerate(known)}
    loose: dict[Label, int] = {}
    if any(str(label) not in exact for label in given):
        for at, key in enumerate(map(label_key, known)):
            loose[key] = -1 if key in loose else at
    texts = zip(given, map(str, given), strict=True)
    found = (exact[text] if text in exact else loose.get(label_key(label), -1) for label, text in texts)
    return np.fromiter(found, np.int64)


def listed(names: Labels, most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most:,} more" * (len(names) > most))


@contextmanager
def without_notices() -> Iterator[None]:
    """Keep quiet about a reading that is only being tried. Other threads are still heard."""
    logger, thread = logging.getLogger("lpmdp"), threading.get_ident()
    logger.addFilter(from_others := lambda record: record.thread != thread)
    try:
        yield
    finally:
        logger.removeFilter(from_others)


def notice_ends(source: str, labels: Labels, states: Indices, cause: str) -> None:
    """Name the states that were taken to end an episode, since a slip in the data looks the same."""
    if len(states):
        names = listed([labels[state] for state in states])
        notice("%s: a state %s ends the episode, at reward 0: %s", source, cause, names)
