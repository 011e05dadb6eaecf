"""Files of numbers with optional labels: features, weights, vectors and tables of states by actions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lpmdp._frames import LABEL_COLUMNS, Place, is_index_header
from lpmdp._labels import column_key, parse_label, without_notices
from lpmdp.errors import InputError
from lpmdp.io.formats.cells import is_number
from lpmdp.io.formats.delimited import read_records
from lpmdp.io.formats.layouts import CURE, find_grids, read_head
from lpmdp.io.formats.npz import read_matrix
from lpmdp.io.formats.records import Records, known_names
from lpmdp.io.formats.streams import FORMATS, TextFile, reading
from lpmdp.io.formats.tables import PARQUET, read_parquet


def _column(table: Records, name: str, is_label: bool, finite: bool) -> Any:
    """Labels, numbers, or text that may be either labels or remarks."""
    import pandas as pd

    if is_label:
        labels, (codes,) = table.labels(name, key=parse_label)
        return pd.Series(labels).to_numpy()[codes]
    if table.frame[name].dtype.kind in "iuf" and not table.empty(name).all():
        return table.numbers(name, finite)
    texts = table.texts(name)[1]
    if {text.casefold() for text in texts} <= {"true", "false"}:
        return table.flags(name).astype(float)
    return table.numbers(name, finite) if any(map(is_number, texts)) else table.frame[name].to_numpy(object)


def _label_columns(headers: list[str]) -> set[int]:
    first_named = next((at for at, header in enumerate(headers) if header), 0)
    named = {at for at, kind in enumerate(known_names(headers, LABEL_COLUMNS)) if kind}
    has_index = bool(is_index_header(column_key(headers[0]))) and len(headers) > 1
    return named | set(range(first_named or has_index))


def _as_frame(table: Records, finite: bool) -> Any:
    """The DataFrame that pandas would hold, with "Unnamed: 0" for the header of a saved index."""
    import pandas as pd

    headers, columns = list(table.frame.columns), list[tuple[str, Any]]()
    labels, kinds = _label_columns(headers), known_names(headers, LABEL_COLUMNS)
    for at, header in enumerate(headers):
        name = kinds[at] or header or f"column {at + 1}"
        alone = replace(table, frame=table.frame.iloc[:, [at]].set_axis([name], axis=1))
        if header or not alone.empty(name).all():  # a sheet may begin in its second column
            shown = f"Unnamed: {len(columns)}" if at in labels and not header else name
            columns.append((shown, _column(alone, name, at in labels, finite)))
    frame = pd.DataFrame(dict(enumerate(values for _, values in columns)))
    return frame.set_axis([name for name, _ in columns], axis=1)


def _converted[T](table: Records, convert: Callable[[Any, Place | None], T]) -> T:
    """An empty cell may stand for an unavailable action. Where it does not, the error names its line."""
    frame = _as_frame(table, finite=False)
    try:
        return convert(frame, table.place)
    except InputError:
        _as_frame(table, finite=True)
        raise


def _fits(table: Records, convert: Callable[[Any, Place | None], object]) -> bool:
    """Whether a reading has a wanted shape. A faulty value, such as a weight of 0, does not rule it out."""
    ones = replace(table, frame=table.frame.notna() * 1.0)
    with without_notices():
        for candidate in table, ones:
            with suppress(InputError):
                _converted(candidate, convert)
                return True
    return False


def read_grid[T](path: Path, convert: Callable[[Any, Place | None], T], has_end: bool) -> T:
    """Convert the numbers in a file. If its text can be read in several ways, exactly one must fit.

    If the model `has_end`, one row too many still fits, so even a first line 1,2,3 may be a header.
    """
    if path.suffix.lower() in (".npy", ".npz", ".mat", *PARQUET):
        return convert(read_parquet(path) if path.suffix.lower() in PARQUET else read_matrix(path), None)
    with reading(path):
        head = read_head(file := TextFile(path))
        layouts = [found for found in find_grids(head, LABEL_COLUMNS) if has_end or not found.is_unlikely]
    fault, possible = InputError(f"{path}: found no line of numbers. {FORMATS}"), []
    for layout in layouts:
        try:
            with reading(path):
                table = read_records(file, head, layout, _label_columns(layout.headers))
        except InputError as error:
            fault = error
            continue
        if len(layouts) == 1 or _fits(table, convert):
            possible.append((layout, table))
        elif layout is layouts[-1] and all(found.is_unlikely for found, _ in possible):
            return _converted(table, convert)  # its own error says what is wrong
    if all(layout.is_unlikely for layout, _ in possible):
        raise fault
    if len(possible) > 1:
        readings = ", and with ".join(layout.reading for layout, _ in possible)
        raise InputError(f"{path}: it fits with {readings}; {CURE}")
    return _converted(possible[0][1], convert)
