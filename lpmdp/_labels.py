"""Names of states, actions and columns: when two spellings are one name, and where a model has it."""

import logging
import re
import threading
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal

import numpy as np

from lpmdp.errors import InputError
from lpmdp.typing import Indices

Labels = Sequence[Hashable]
# Whatever is left out of a user's data, or added to it, is reported here.
notice = logging.getLogger("lpmdp").warning
_WHOLE = re.compile(r"[+-]?\d{1,99}(\.0*|,0{1,2}|([.,]\d{1,30})?[eE]\+?\d{1,2})?")


def whole_number(cell: str) -> int | None:
    """The integer that 7, 7.0 and 7.0e+00 all stand for."""
    if not _WHOLE.fullmatch(cell):
        return None
    value = Decimal(cell.replace(",", "."))
    return int(value) if value == int(value) else None


def parse_label(cell: str) -> int | str:
    """An integer where that loses nothing; 007 stays text."""
    number = None if re.match(r"0\d", cell) else whole_number(cell)
    return cell if number is None else number


def label_key(label: object) -> int | str:
    """What the spellings of one label share, whatever their letter case or leading zeros."""
    number = whole_number(text := str(label))
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()) if number is None else number


def column_key(header: object) -> str:
    """A header without letter case, punctuation or a bracketed unit."""
    return re.sub(r"\(.*\)$|\[.*\]$|[\W_]", "", str(header).strip().casefold().replace("s'", "sprime"))


def as_labels(name: str, labels: Labels | None, count: int) -> Labels:
    """So many distinct labels, as plain Python values. None numbers them from 0."""
    if labels is None or (isinstance(labels, range) and labels == range(count)):
        return range(count)
    items = labels.tolist() if isinstance(labels, np.ndarray) else labels
    result = tuple(label.item() if isinstance(label, np.generic) else label for label in items)
    if len(result) != count or len(set(map(str, result))) != count:
        distinct = len(set(map(str, result)))
        raise InputError(f"{name} must be {count} distinct names, not {len(result)} with {distinct} distinct")
    return range(count) if result == tuple(range(count)) else result


def find_labels(given: Labels, known: Labels) -> Indices:
    """Where each label is among the known ones, as spelled or else in another spelling. -1 if nowhere."""
    exact = {str(label): at for at, label in enumerate(known)}
    loose: dict[int | str, int] = {}
    if any(str(label) not in exact for label in given):
        for at, key in enumerate(map(label_key, known)):
            loose[key] = -1 if key in loose else at
    found = (exact[text] if text in exact else loose.get(label_key(text), -1) for text in map(str, given))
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
