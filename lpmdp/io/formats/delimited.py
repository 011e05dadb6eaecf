"""The one reader of delimited text, as people and spreadsheets save it."""

import csv
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lpmdp._arguments.limits import LIMITS, check_size
from lpmdp._model_data import Labels
from lpmdp.errors import InputError
from lpmdp.io.formats import cells
from lpmdp.io.formats.dialects import (
    ENCODING,
    Aliases,
    Dialect,
    count_cells,
    find_grid,
    find_header,
    read_head,
    reading,
    split,
)
from lpmdp.typing import Array, Indices

PAIR_COLUMNS = {
    "state": ("idstatefrom", "idstate", "from_state", "state_from", "current_state", "from", "source", "s"),
    "action": ("idaction", "act", "a"),
}


@dataclass(frozen=True)
class Records:
    """The data rows of a file. Columns go by the names asked for, whatever the header called them."""

    path: Path
    dialect: Dialect
    frame: Any  # a pandas.DataFrame, whose index counts the file's data rows
    decimal_marks: set[str]

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    @property
    def names(self) -> list[str]:
        """The columns that have a name, from left to right."""
        return list(self.frame.columns)

    def take(self, rows: NDArray[np.bool_]) -> "Records":
        """Some of the rows. Errors still name the right line."""
        return replace(self, frame=self.frame[rows])

    def place(self, row: int) -> str:
        """The file and line of a row. The file is read again, so this is for errors only."""
        with self.path.open(encoding=ENCODING, newline="") as file:
            lines = islice(file, self.dialect.skip, None)
            reader = csv.reader(lines, delimiter=self.dialect.separator, skipinitialspace=True)
            filled = (reader.line_num for found in reader if any(map(str.strip, found)))
            line = next(islice(filled, int(self.frame.index[row]), None), reader.line_num)
        return f"{self.path}, line {self.dialect.skip + line}"

    def refuse(self, name: str, bad: NDArray[np.bool_], rule: str) -> None:
        """Raise at the first row where `bad` holds, naming its line, its value and the rule it breaks."""
        if bad.any():
            row = int(bad.argmax())
            value = self.frame[name].iloc[row]
            shown = "empty" if value != value else repr(value.strip()) if isinstance(value, str) else value
            raise InputError(f"{self.place(row)}: {name} is {shown}; {rule}")

    def numbers(self, name: str, finite: bool = True) -> Array:
        """A column of numbers. Unless `finite`, infinities pass and an empty cell is NaN."""
        values: Array = self.frame[name].to_numpy() if self._holds(name, "iuf") else self._typed_numbers(name)
        values = values.astype(float, copy=False)
        if finite:
            self.refuse(name, ~np.isfinite(values), "it must be a finite number")
        return values

    def flags(self, name: str) -> NDArray[np.bool_]:
        """A column of true and false, or 1 and 0. An empty cell is false."""
        return self._parsed(name, cells.parse_flag).astype(bool)

    def labels(self, *names: str, exact: bool = False) -> tuple[Labels, list[Indices]]:
        """The labels that some columns share, and each column as positions among them.

        Integers come first, in increasing order, then text in order of appearance. Unless `exact`,
        spellings that differ only in letter case or leading zeros are one label.
        """
        if all(self._holds(name, "i") for name in names):
            return _code_integers([self.frame[name].to_numpy() for name in names])
        columns = [self._texts(name) for name in names]
        key = cells.parse_label if exact else cells.label_key
        spellings: dict[int | str, int | str] = {}
        for name, (codes, texts) in zip(names, columns, strict=True):
            self.refuse(name, np.array([not text for text in texts])[codes], "it needs a label")
            for text in texts:
                spellings.setdefault(key(text), cells.parse_label(text))
        order = sorted(spellings, key=lambda found: found if isinstance(found, int) else math.inf)
        position = {found: index for index, found in enumerate(order)}
        coded = [np.array([position[key(text)] for text in texts])[codes] for codes, texts in columns]
        return tuple(spellings[found] for found in order), coded

    def _holds(self, name: str, kinds: str) -> bool:
        return self.frame[name].dtype.kind in kinds

    def _texts(self, name: str) -> tuple[Indices, list[str]]:
        """A column as positions among its distinct cells, so that each is parsed once."""
        codes, distinct = self.frame[name].factorize(use_na_sentinel=False)
        return codes, ["" if cell != cell else str(cell).strip() for cell in distinct.tolist()]

    def _parsed(self, name: str, parse: Callable[[str], float]) -> Array:
        codes, texts = self._texts(name)
        values = np.empty(len(texts))
        for code, text in enumerate(texts):
            try:
                values[code] = parse(text)
            except ValueError as error:
                self.refuse(name, codes == code, str(error))
        return values[codes]

    def _typed_numbers(self, name: str) -> Array:
        marks = self.decimal_marks | cells.decimal_marks(self._texts(name)[1])
        decimal = next(iter(marks)) if len(marks) == 1 else None
        return self._parsed(name, lambda text: cells.parse_number(text, decimal) if text else math.nan)


def _code_integers(columns: list[Indices]) -> tuple[Labels, list[Indices]]:
    low, high = min(int(ids.min()) for ids in columns), max(int(ids.max()) for ids in columns)
    if high - low > 4 * len(columns[0]):  # ids far apart must not take memory by their size
        import pandas as pd

        codes, distinct = pd.factorize(np.concatenate(columns), sort=True)
        return tuple(distinct.tolist()), np.split(codes, len(columns))
    columns = [ids - low for ids in columns] if low else columns
    used = np.zeros(high - low + 1, dtype=bool)
    for ids in columns:
        used[ids] = True
    if used.all():
        return range(low, high + 1), columns
    position = np.cumsum(used) - 1
    return tuple((np.flatnonzero(used) + low).tolist()), [position[ids] for ids in columns]


def _parse(path: Path, dialect: Dialect, width: int, text: Collection[int], decimal: str) -> Any:
    import pandas as pd

    # Before 3.1 the default parser drops digits, and a saved model would not read back the same.
    inexact = [int(part) for part in pd.__version__.split(".")[:2]] < [3, 1]
    with path.open(encoding=ENCODING, newline="") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are read again as text
        warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would drop cells
        # pandas is faster on a path, but a stray quote in a title would make it skip rows of data.
        by_path = sum(file.readline().count('"') % 2 for _ in range(dialect.skip)) == 0
        try:
            return pd.read_csv(
                path if by_path else file,
                skiprows=dialect.skip if by_path else 0,
                sep=r"\s+" if dialect.separator == " " else dialect.separator,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(text, object) or None,
                decimal=decimal,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                compression=None,
                **({"float_precision": "round_trip"} if inexact else {}),
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise InputError(f"{path}: {str(error).split('C error:')[-1].strip()}") from error


def _without_blank_rows(frame: Any) -> Any:
    """Drop rows of empty cells, and comments. The index goes on counting the comments."""
    if frame[0].dtype.kind in "iub":
        return frame

    def matches(column: Any, test: Callable[[str], bool]) -> Any:
        if column.dtype.kind != "O":
            return column.isna().to_numpy()
        codes, distinct = column.factorize()
        return np.array([*(test(str(cell).strip()) for cell in distinct), True])[codes]

    suspects = frame[matches(frame[0], lambda cell: not cell or cell.startswith("# "))]
    blank = np.logical_and.reduce([matches(suspects[column], lambda cell: not cell) for column in frame])
    comments = suspects.index[~matches(suspects[0], lambda cell: not cell)]
    kept = frame.drop(suspects.index[blank])
    return kept.reset_index(drop=True)[~kept.index.isin(comments)] if len(suspects) else frame


def _check_entries(path: Path, width: int) -> None:
    if path.stat().st_size > 2 * LIMITS["array entries"]:  # an entry takes two bytes at least
        with path.open("rb") as file:
            lines = sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))
        check_size("array entries", lines * width, str(path))


def _read(path: Path, head: list[str], dialect: Dialect, labels: Collection[str]) -> Records:
    lines, separator = head[dialect.skip :], dialect.separator
    sample = {cell for line in lines for cell in enumerate(split(line, separator))}
    named = {at for at, name in enumerate(dialect.names) if name in labels}
    text = {at for at, cell in sample if at in named and not re.fullmatch(r"0|-?[1-9][0-9]*", cell)}
    marks = cells.decimal_marks({cell for at, cell in sample if at not in named})
    width = max([len(dialect.names), *(count_cells(line, separator) for line in lines)])
    # Where 1.234 may mean 1234, pandas must leave it as text.
    comma = "," in marks or (separator == ";" and not marks)
    decimal = "," if comma and separator != "," and "." not in marks else "."
    text = set(range(width)) if comma and decimal == "." else text

    _check_entries(path, width)
    frame = _parse(path, dialect, width, text, decimal)
    mixed = {at for at in frame if frame[at].dtype == object or (at in named and frame[at].dtype.kind != "i")}
    if mixed - text:
        frame = _parse(path, dialect, width, text | mixed, decimal)
    if width == 1 and (empty := frame[0].isna().to_numpy()).any():  # "", as pandas writes a NaN
        raise InputError(f"{path}: entry {empty.argmax() + 1} is empty; it must be a number")
    return _named_table(Records(path, dialect, _without_blank_rows(frame), marks))


def _named_table(table: Records) -> Records:
    frame, names = table.frame, table.dialect.names
    if not len(frame):
        raise InputError(f"{table.path}: there are no rows of data")
    for extra in frame.columns[len(names) :]:
        filled = frame[extra].dropna().astype(str).str.strip() != ""
        if filled.any():
            place = table.place(frame.index.get_loc(filled.idxmax()))
            advice = "a number with a decimal comma needs quotes, or another separator"
            raise InputError(f"{place}: there are more cells than the {len(names)} columns; {advice}")
    repeated = {name for name, count in Counter(names).items() if count > 1}
    kept = {at: f"{name} ({at + 1})" if name in repeated else name for at, name in enumerate(names) if name}
    return replace(table, frame=frame[list(kept)].rename(columns=kept))


def read_table(
    path: str | Path, required: Aliases, optional: Aliases | None = None, labels: Collection[str] = ()
) -> Records:
    """A file with a header line.

    Parameters
    ----------
    required, optional
        For each column's name, the other headers that may stand for it. Letter case, spaces and
        punctuation do not count.
    labels
        The columns that `Records.labels` will be asked for. Their cells are never read as decimals.
    """
    with reading(path := Path(path)):
        head = read_head(path)
        return _read(path, head, find_header(path, head, required, optional or {}), labels)


def read_grid(path: str | Path, labels: Aliases, vector: bool = False) -> Records:
    """A block of numbers with an optional header, which may name the `labels` columns.

    `vector` says that one column or one row is expected, which settles what 0,5 means.
    """
    with reading(path := Path(path)):
        head = read_head(path)
        return _read(path, head, find_grid(path, head, labels, vector), labels)
