"""Where a delimited file's table begins, and what separates its cells."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from lpmdp._arguments.limits import check_size
from lpmdp.errors import InputError
from lpmdp.io.formats.cells import column_key, is_number

Aliases = Mapping[str, Collection[str]]
ENCODING = "utf-8-sig"
SEPARATORS = "\t;|, "
_HEAD_LINES, _HEAD_CHARACTERS = 1000, 2**20
_MISSING = {"na", "n/a", "#n/a", "null", "none", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}


@dataclass(frozen=True)
class Dialect:
    """The data start after `skip` lines. `names` has one name per column, "" where there is none."""

    separator: str
    skip: int
    names: list[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Check a file's size, and turn a failure to open or decode it into an InputError."""
    try:
        check_size("file bytes", path.stat().st_size, str(path))
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from error
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path}: not CSV text in UTF-8 ({error}); save it as 'CSV UTF-8'") from error


def read_head(path: Path) -> list[str]:
    """The first lines of a file."""
    with path.open(encoding=ENCODING) as file:
        lines = [line.rstrip("\n") for line in islice(file.readlines(_HEAD_CHARACTERS), _HEAD_LINES)]
    if not any(map(str.strip, lines)):
        raise InputError(f"{path}: the file is empty")
    return lines


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def count_cells(line: str, separator: str) -> int:
    """The number of cells in a line, empty ones included."""
    return len(_cells(line, separator))


def split(line: str, separator: str) -> list[str]:
    """The cells of a line, without padding or trailing empty ones."""
    cells = [cell.strip() for cell in _cells(line, separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _named(path: Path, number: int, cells: list[str], aliases: Aliases) -> list[str]:
    known = {column_key(alias): name for name, others in aliases.items() for alias in (name, *others)}
    names = [known.get(column_key(cell), column_key(cell)) for cell in cells]
    for name in aliases:
        if len(same := [cell for cell, found in zip(cells, names, strict=True) if found == name]) > 1:
            raise InputError(f"{path}, line {number}: columns {same[0]!r} and {same[1]!r} both give {name}")
    return names


def find_header(path: Path, head: list[str], required: Aliases, optional: Aliases) -> Dialect:
    """The first line that names every required column. Whatever precedes it is a title."""
    wanted = {name: {column_key(alias) for alias in (name, *others)} for name, others in required.items()}
    fewest: list[str] = list(required)
    for number, line in enumerate(head[:100], 1):
        for separator in SEPARATORS:
            keys = set(map(column_key, cells := split(line, separator)))
            if not (missing := [name for name in required if not keys & wanted[name]]):
                return Dialect(separator, number, _named(path, number, cells, {**required, **optional}))
            fewest = min(fewest, missing, key=len)
    columns = "; ".join(" or ".join(dict.fromkeys([name, *required[name]])) for name in fewest)
    hint = ". Costs are rewards with the sign changed" if "reward" in fewest else ""
    raise InputError(f"{path}: found no header line with all the columns needed. Missing: {columns}{hint}")


def _separator(line: str) -> str:
    bare = re.sub(r'"[^"]*"', "0", line).strip()
    if re.search(r"[,;]\s*\t|\t\s*[,;]", bare):  # tabs as padding
        bare = bare.replace("\t", "")
    spaced = re.search(r"\d +[-+.\d]", bare) or (" " in bare and "," not in bare)
    return next((mark for mark in "\t;|" if mark in bare), " " if spaced else ",")


def _is_one_column(path: Path, lines: list[str], header: list[str], vector: bool) -> bool:
    """Whether lines such as 0,5 hold one number with a decimal comma, and not two integers."""
    matches = [re.fullmatch(r"([+-]?\d+)(?:,(\d+(?:[eE][+-]?\d+)?))?", line.strip()) for line in lines]
    parts = [(match[1], match[2]) for match in matches if match]
    if len(parts) < len(lines) or len(header) == 2 or not any(right for _, right in parts):
        return False
    if any(not right or left == "-0" or re.match(r"0\d", right) for left, right in parts):
        return True
    lefts, rights = (list(side) for side in zip(*parts, strict=True))
    counts = lefts in ([str(row + first) for row in range(len(lefts))] for first in (0, 1))
    if vector and (header or not counts):
        return len(lines) > 1 or bool(header)
    if not vector and (set(lefts) == {"1"} or "0" in rights or set(rights) == {"1"}):
        return False
    cause = f"{lines[0].strip()!r} may be two whole numbers or one with a decimal comma"
    raise InputError(f"{path}: {cause}; name two columns in a header, or write decimal points")


def _holds_data(line: str, separator: str, width: int) -> bool:
    """Whether a line is a row of numbers, sound or not. A faulty one must not be skipped as a title."""
    cells = split(line, separator)
    values = [is_number(cell) or cell.casefold() in _MISSING for cell in cells]
    if width == 1 and re.fullmatch(r'""|[-+.]?\d\S*|\S+ -?\d+[.,]\d+', line.strip()):
        return True
    if not cells or cells == ["", *map(str, range(len(cells) - 1))]:  # the header that pandas writes
        return False
    if column_key(cells[0]) in ("state", "idstate", "index"):  # a header, though numbers follow
        return False
    if values[0] or not cells[0]:
        return any(values)
    if separator == " ":
        return len(cells) == width and values[-1]
    return any(values) and len(cells) >= min(width, 3)


def find_grid(path: Path, head: list[str], labels: Aliases, vector: bool) -> Dialect:
    """The start of a block of numbers, whose header and label columns are optional."""
    filled = [(at, line) for at, line in enumerate(head) if line.strip(SEPARATORS) and line[:2] != "# "]
    # A spreadsheet writes the empty row under a title as "".
    filled = [(at, line) for at, line in filled if not (at and line == '""' and " " in head[at - 1].strip())]
    last = next((line for _, line in reversed(filled) if re.search(r"\d", line)), "")
    width = len(split(last, separator := _separator(last)))
    first = next((at for at, (_, line) in enumerate(filled) if _holds_data(line, separator, width)), None)
    if first is None:
        raise InputError(f"{path}: found no line of numbers")
    skip = filled[first][0]
    above = next((line for line in reversed(head[:skip]) if line.strip(SEPARATORS)), "")
    header = split(above.removeprefix("# "), separator)
    if separator == "," and _is_one_column(path, [line for _, line in filled[first:]], header, vector):
        separator, width = ";", 1
    if len(header) != width:
        return Dialect(separator, skip, [f"column {index + 1}" for index in range(width)])
    names = _named(path, skip, header, labels)
    shown = [name if name in labels else cell for name, cell in zip(names, header, strict=True)]
    return Dialect(separator, skip, shown)
