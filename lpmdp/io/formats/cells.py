"""What the text of one cell means: a number or a flag."""

import re
from collections.abc import Iterable

from lpmdp._labels import whole_number

_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\uff0e": "."})
_SPACED_GROUP = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "x", "wahr", "vrai"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "", "falsch", "faux"], False)


def _digits(cell: str) -> str:
    text = _SPACED_GROUP.sub("", cell.translate(_SIGNS)).strip().removesuffix("%").strip()
    negative = re.fullmatch(r"\((\d.*)\)|(\d.*)-", text)  # as accounting formats show it
    return f"-{negative[1] or negative[2]}" if negative else text


def _shown_mark(text: str) -> str | None:
    """The decimal mark that a number proves by itself. 1,234 and 1.234 prove none."""
    marks = re.findall("[.,]", text)
    if not marks or not re.fullmatch(r"[-+.,\deE]*\d", text):
        return None
    if _GROUPED[marks[-1]].fullmatch(text):
        return None if len(marks) == 1 else ",."[marks[-1] == ","]
    return str(marks[-1])


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove to be in use."""
    return {mark for cell in cells if (mark := _shown_mark(_digits(cell)))}


def parse_number(cell: str, decimal: str | None = ".") -> float:
    """A number as people type it. `decimal` settles 1,234 and 1.234. The ValueError says what is wrong.

    >>> [parse_number(cell) for cell in ("0,25", "25%", "1/4", "1,234.5")]
    [0.25, 0.25, 0.25, 1234.5]
    """
    if ratio := re.fullmatch(r"([+-]?\d+) */ *([1-9]\d*)", cell):
        return float(ratio[1]) / float(ratio[2])
    text = _digits(cell)
    mark = _shown_mark(text) or decimal
    if mark is None and any(pattern.fullmatch(text) for pattern in _GROUPED.values()):
        raise ValueError("the mark may be a decimal or a thousands separator; drop it, or add a decimal 0")
    group = "." if mark == "," else ","
    whole, point, rest = text.partition(mark or ".")
    if _GROUPED[group].fullmatch(whole):
        whole = whole.replace(group, "")
    try:
        return float(f"{whole}{'.' if point else ''}{rest}".replace("_", "?")) / (100 if "%" in cell else 1)
    except ValueError:
        raise ValueError("it must be a number") from None


def is_number(cell: str) -> bool:
    """Whether the cell reads as a number."""
    try:
        parse_number(cell)
    except ValueError:
        return False
    return True


def parse_flag(cell: str) -> bool:
    """True or false, in the usual spellings. An empty cell is false."""
    if (flag := _FLAGS.get(cell.casefold(), whole_number(cell))) not in (0, 1):
        raise ValueError("it must be true or false, or 1 or 0")
    return bool(flag)
