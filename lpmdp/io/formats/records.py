"""The rows of a table from any source, and its columns as numbers, flags or labels."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lpmdp._labels import Label, Labels, column_key, find_labels, label_key, listed, notice, parse_label
from lpmdp.errors import InputError
from lpmdp.io.formats import cells
from lpmdp.typing import Array, Indices, Mask

Aliases = Mapping[str, Collection[str]]


def known_names(headers: Sequence[object], aliases: Aliases) -> list[str | None]:
    """The column that each header stands for. Letter case, spaces and punctuation do not count."""
    known = {column_key(alias): name for name, others in aliases.items() for alias in (name, *others)}
    keys = list(map(column_key, headers))
    plain = {known.get(key) for key in keys if "obs" not in key}  # beside a state, an observation is a remark
    return [None if "obs" in key and known.get(key) in plain else known.get(key) for key in keys]


@dataclass(frozen=True)
class Records:
    """A pandas frame whose index is the number of each line or row in its source."""

    source: str
    frame: Any
    unit: str = "row"
    decimal_marks: frozenset[str] = frozenset(".")
    _texts: dict[str | int, tuple[Indices, list[str]]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def select(self, aliases: Aliases, keep: Callable[[str], object] = lambda _: False) -> Records:
        """The known columns under their own names, and those to `keep`. The rest are named in a notice."""
        headers, found, ignored = list(map(str, self.frame.columns)), dict[str, int](), []
        for at, (header, name) in enumerate(zip(headers, known_names(headers, aliases), strict=True)):
            if name in found:
                raise InputError(
                    f"{self.source}: columns {headers[found[name]]!r} and {header!r} both give {name}"
                )
            if name or keep(column_key(header)):
                found[name or column_key(header)] = at
            elif header or (
                any(headers[:at]) and self.frame.iloc[:, at].notna().any()
            ):  # a saved index needs no notice
                ignored.append(header or f"column {at + 1}")
        if ignored:
            notice("%s: these columns are ignored: %s", self.source, listed(ignored, 20))
        return replace(self, frame=self.frame.iloc[:, list(found.values())].set_axis(list(found), axis=1))

    def take(self, rows: Mask) -> Records:
        """Some of the rows. Errors still name the right line."""
        return replace(self, frame=self.frame[rows])

    def assign(self, **columns: Any) -> Records:
        """A copy with columns added or replaced."""
        return replace(self, frame=self.frame.assign(**columns))

    def without(self, *names: str) -> Records:
        """A copy without these columns, where it has them."""
        return replace(self, frame=self.frame.drop(columns=list(names), errors="ignore"))

    def place(self, row: int) -> str:
        """The source and the line of a row."""
        return f"{self.source}, {self.unit} {self.frame.index[row]}"

    def refuse(self, name: str, bad: Mask, rule: str) -> None:
        """Raise at the first row where `bad` holds, naming its line, its value and the rule it breaks."""
        if bad.any():
            value = self.frame[name].iloc[row := int(bad.argmax())]
            shown = repr(value.strip()) if isinstance(value, str) else str(value).removesuffix(".0")
            raise InputError(
                f"{self.place(row)}: {name} is {'empty' if self.empty(name)[row] else shown}; {rule}"
            )

    def texts(self, name: str | int) -> tuple[Indices, list[str]]:
        """A column as positions among its distinct cells, so that each is parsed once."""
        if name in self._texts:
            return self._texts[name]
        try:
            codes, distinct = self.frame[name].factorize()
        except TypeError as error:
            raise InputError(f"{self.source}: {name} must hold one number or name per row") from error
        texts = [str(cell).strip() for cell in distinct.tolist()] + [""] * bool((codes < 0).any())
        return self._texts.setdefault(name, (codes, texts))

    def empty(self, name: str | int) -> Mask:
        """Which cells of a column hold nothing."""
        if self.frame[name].dtype.kind != "O":
            return np.asarray(self.frame[name].isna())
        codes, texts = self.texts(name)
        return np.asarray(np.array([not text for text in texts], dtype=bool)[codes])

    def numbers(self, name: str, finite: bool = True) -> Array:
        """A column of numbers. Unless `finite`, infinities pass and an empty cell is NaN."""
        if self.frame[name].dtype.kind in "iuf":
            values: Array = self.frame[name].to_numpy(float)
        else:
            marks = self.decimal_marks | cells.decimal_marks(self.texts(name)[1])
            decimal = next(iter(marks)) if len(marks) == 1 else None
            values = self._parsed(name, lambda text: cells.parse_number(text, decimal) if text else math.nan)
        if finite:
            self.refuse(name, ~np.isfinite(values), "it must be a finite number")
        return values

    def flags(self, name: str) -> Mask:
        """A column of true and false, or 1 and 0. An empty cell is false."""
        column = self.frame[name]
        return np.asarray(
            column if column.dtype == bool else self._parsed(name, cells.parse_flag), dtype=bool
        )

    def labels(self, *names: str, key: Callable[[str], Label] = label_key) -> tuple[Labels, list[Indices]]:
        """The labels that some columns share, and each column as positions among them.

        Integers come first, in increasing order, then the others in order of appearance. Spellings with the
        same `key` are one label.
        """
        if all(holds_integers(self.frame[name]) for name in names):
            return _code_integers([self.frame[name].to_numpy(np.int64) for name in names])
        columns = [self.texts(name) for name in names]
        spellings: dict[Label, Label] = {}
        keys: dict[str, Label] = {}
        for name, (_, texts) in zip(names, columns, strict=True):
            if "" in texts:
                self.refuse(name, self.empty(name), "it needs a label")
            for text in texts:
                if text not in keys:
                    keys[text] = key(text)
                    spellings.setdefault(keys[text], parse_label(text))
        order = sorted(spellings, key=lambda found: found if isinstance(found, int) else math.inf)
        position = {found: index for index, found in enumerate(order)}
        coded = [np.array([position[keys[text]] for text in texts])[codes] for codes, texts in columns]
        return tuple(spellings[found] for found in order), coded

    def positions(self, name: str, known: Labels) -> Indices:
        """Where each row's label is among a model's."""
        labels, (codes,) = self.labels(name, key=parse_label)
        found: Indices = find_labels(labels, known)[codes]
        self.refuse(name, found < 0, f"the model has no such {name}")
        return found

    def _parsed(self, name: str, parse: Callable[[str], float]) -> Array:
        codes, texts = self.texts(name)
        values = np.empty(len(texts))
        for code, text in enumerate(texts):
            try:
                values[code] = parse(text)
            except ValueError as error:
                self.refuse(name, codes % len(texts) == code, str(error))
        return values[codes]


def holds_integers(column: Any) -> bool:
    """Whether a column is of integers, or of floats that are exactly integers."""
    if column.dtype.kind != "f":
        return bool(column.dtype.kind == "i")
    return bool(((values := column.to_numpy()) == np.trunc(values).clip(-1e15, 1e15)).all())


def _code_integers(columns: list[Indices]) -> tuple[Labels, list[Indices]]:
    low, high = min(int(ids.min()) for ids in columns), max(int(ids.max()) for ids in columns)
    if high - low <= 4 * len(columns[0]):  # ids far apart must not take memory by their size
        used = np.zeros(high - low + 1, dtype=bool)
        for ids in (shifted := [ids - low for ids in columns] if low else columns):
            used[ids] = True
        if used.all():
            return range(low, high + 1), shifted
    import pandas as pd

    codes, distinct = pd.factorize(np.concatenate(columns), sort=True)
    return tuple(distinct.tolist()), np.split(codes, len(columns))
