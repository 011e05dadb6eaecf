"""Where the table in a text file begins, what separates its cells, and when that has two answers."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from lpmdp._labels import column_key
from lpmdp.errors import InputError
from lpmdp.io.formats.cells import is_number
from lpmdp.io.formats.records import Aliases, known_names
from lpmdp.io.formats.streams import TextFile

CURE = "write decimal points, and a header of names above the columns"
_SEPARATORS = "\t;|, "


class Layout(NamedTuple):
    """One way to read a file: the data start after `skip` lines, and "" heads a column with no name."""

    separator: str
    skip: int
    headers: list[str]
    reading: str = ""
    is_unlikely: bool = False  # it counts only against another reading


def read_head(file: TextFile) -> list[str]:
    """The first lines, which decide the layout."""
    with file.open() as text:
        lines = [line.rstrip("\r\n") for line in text.readlines(2**20)[:1000]]
    if not any(map(str.strip, lines)):
        raise InputError(f"{file.path}: the file is empty")
    return lines


def split(line: str, separator: str, trim: bool = True) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while trim and cells and not cells[-1]:
        cells.pop()
    return cells


def _header(line: str, separator: str, below: list[str]) -> list[str]:
    """NumPy's # is not a column, and R's row names are one although they have no header."""
    headers, rows = split(re.sub("^# ", "", line), separator), [row for row in below if row.strip()][:50]
    cells = [split(row, separator) for row in rows]
    if {len(row) for row in cells} != {len(headers) + 1}:
        return headers
    counts = separator in " \t" and [row[0] for row in cells] == [str(n + 1) for n in range(len(rows))]
    return [""] * (counts or all(row.startswith('"') for row in (line, *rows))) + headers


def find_header(head: list[str], wanted: Aliases) -> Layout:
    """The first line that names the most of the wanted columns. Whatever precedes it is a title."""
    best, most = (",", 0), 0
    for at, line in enumerate(head[:100]):
        for separator in _SEPARATORS if most < len(wanted) else "":
            if (found := len({*known_names(split(line, separator), wanted)} - {None})) > most:
                best, most = (separator, at), found
    separator, at = best
    return Layout(separator, at + 1, _header(head[at], separator, head[at + 1 :]))


def _is_data(line: str, separator: str, width: int) -> bool:
    """Whether a line is a row of numbers, sound or not. A faulty one must not be skipped as a title."""
    cells = split(line, separator)
    values = [
        is_number(cell) or bool(re.fullmatch(r"(?i)n/?a|null|none|true|false|#\S+[!?a]", cell))
        for cell in cells
    ]
    if width == 1:
        return values == [True] or bool(re.fullmatch(r'""|[-+.]?\d\S*|\S+ -?\d+[.,]\d+', line.strip()))
    names = set(filter(None, cells))
    if not cells[0] and any(names == {str(first + n) for n in range(len(names))} for first in (0, 1)):
        return False  # the header of a saved index and numbered columns
    if values[0] or not cells[0]:
        return any(values)
    if separator == " ":
        return len(cells) == width and values[-1]
    return any(values) and len(cells) >= min(width, 3)


def find_grids(head: list[str], labels: Aliases) -> Iterator[Layout]:
    """Every way to read a block of numbers whose header is optional."""
    # A spreadsheet writes the empty row under a title as "".
    head = [
        "" if at and line == '""' and " " in head[at - 1].strip() else line for at, line in enumerate(head)
    ]
    rows = {at: line for at, line in enumerate(head) if line.strip(_SEPARATORS) and line[:2] != "# "}
    last = next((line for line in reversed(rows.values()) if re.search(r"(?i)\d|true|false", line)), "")
    bare = re.sub(r'"[^"]*"|(?<=[,;])\s*\t|\t\s*(?=[,;])', "0", last).strip()  # tabs may be padding
    spaced = re.search(r"\d +[-+.\d]", bare) or (" " in bare and "," not in bare)
    separator = next((mark for mark in "\t;|" if mark in bare), " " if spaced else ",")
    width = len(split(last, separator))
    for at, line in rows.items():
        cells = split(line, separator) or [""]
        if len(cells) >= width and (known_names(cells, labels)[0] or column_key(cells[0]) == "index"):
            yield Layout(separator, at + 1, cells)
            return
        if (any(cells) or line == '""') and _is_data(line, separator, width):
            above = next((line for line in reversed(head[:at]) if line.strip(_SEPARATORS)), "")
            lines = [line.strip() for number, line in rows.items() if number >= at]
            headers, width = (
                _header(above, separator, lines),
                max(len(split(row, separator)) for row in lines),
            )
            is_wider = (
                width < len(headers) <= len(split(lines[-1], separator, trim=False))
            )  # the last column is empty
            yield from _readings(lines, Layout(separator, at, headers), len(headers) if is_wider else width)
            return


def _comma_readings(lines: list[str]) -> list[tuple[str, int, str]]:
    """The separator and the width with which lines such as 9,1 can be read."""
    two, one = (",", 2, f"{lines[0]!r} as two whole numbers"), (";", 1, "one number with a decimal comma")
    if any(re.search(r"^[^,]*$|^-0,|,0\d", line) for line in lines):
        return [one]
    if all(re.fullmatch("[01],[01]", line) for line in lines):  # indicators
        return [two]
    counts = any(all(line.startswith(f"{n},") for n, line in enumerate(lines, first)) for first in (0, 1))
    if counts and len(lines) > 1:  # a row number and a value would fit wherever one number does
        raise InputError(f"{lines[0]!r} may be two whole numbers or {one[2]}; {CURE}")
    return [two, one]


def _readings(lines: list[str], found: Layout, width: int) -> Iterator[Layout]:
    """A comma may be a decimal mark, and a first line 0,1,2 may be the header that pandas writes."""
    shapes = [(found.separator, width, "")]
    are_whole = all(re.fullmatch(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?", line) for line in lines)
    if are_whole and len(found.headers) != 2 and any("," in line for line in lines):
        shapes = _comma_readings(lines)
    for separator, count, reading in shapes:
        headers = found.headers if len(found.headers) == count else []
        first, numbers = split(lines[0], separator), list(map(str, range(count + 1)))
        if not headers and lines[1:] and (first == numbers[:-1] or (first == numbers[1:] and count > 1)):
            yield Layout(separator, found.skip + 1, first, f"{lines[0]!r} as a header", first[0] == "1")
            reading = reading or "that line as the first row of numbers"
        yield Layout(separator, found.skip, headers or [f"column {n + 1}" for n in range(count)], reading)
