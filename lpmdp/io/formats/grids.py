"""Files of numbers with optional labels: features, weights, vectors and tables of states by actions."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from lpmdp._frames import INDEX_HEADERS, LABEL_COLUMNS, Place
from lpmdp._labels import column_key, parse_label
from lpmdp.errors import InputError
from lpmdp.io.formats.cells import is_number
from lpmdp.io.formats.delimited import read_records
from lpmdp.io.formats.layouts import CURE, Layout, find_grids, read_head
from lpmdp.io.formats.npz import read_matrix
from lpmdp.io.formats.records import Records, known_names
from lpmdp.io.formats.streams import FORMATS, TextFile, reading
from lpmdp.io.formats.tables import PARQUET, read_parquet

_T = TypeVar("_T")


def _column(table: Records, name: str, is_label: bool) -> Any:
    """Labels, numbers, or text that may be either labels or remarks."""
    import pandas as pd

    if is_label:
        labels, (codes,) = table.labels(name, key=parse_label)
        return pd.Series(labels).to_numpy()[codes]
    if table.frame[name].dtype.kind in "iuf" and not table.empty(name).all():
        return table.numbers(name)
    texts = table.texts(name)[1]
    if {text.casefold() for text in texts} <= {"true", "false"}:
        return table.flags(name).astype(float)
    return table.numbers(name) if any(map(is_number, texts)) else table.frame[name].to_numpy(object)


def _read(file: TextFile, head: list[str], layout: Layout) -> tuple[Any, Place]:
    """A DataFrame as pandas would hold it, with "Unnamed: 0" for the header of a saved index."""
    import pandas as pd

    headers, kinds = layout.headers, known_names(layout.headers, LABEL_COLUMNS)
    first_named = next(at for at, header in enumerate(headers) if header)
    labels = {at for at, kind in enumerate(kinds) if kind or at < first_named}
    labels |= {0} if column_key(headers[0]) in INDEX_HEADERS and len(headers) > 1 else set()
    table, columns = read_records(file, head, layout, labels), list[tuple[str, Any]]()
    for at, header in enumerate(headers):
        name = kinds[at] or header or f"column {at + 1}"
        alone = replace(table, frame=table.frame.iloc[:, [at]].set_axis([name], axis=1))
        if header or not alone.empty(name).all():  # a sheet may begin in its second column
            columns.append(
                (
                    name if header or at > first_named else f"Unnamed: {len(columns)}",
                    _column(alone, name, at in labels),
                )
            )
    frame = pd.DataFrame(dict(enumerate(values for _, values in columns)))
    return frame.set_axis([name for name, _ in columns], axis=1), table.place


@contextmanager
def _holding_notices(held: list[logging.LogRecord]) -> Iterator[None]:
    """A reading that is not taken must not be reported on."""

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    (logger := logging.getLogger("lpmdp")).addFilter(hold)
    try:
        yield
    finally:
        logger.removeFilter(hold)


def read_grid(path: Path, convert: Callable[[Any, Place | None], _T]) -> _T:
    """Convert the numbers in a file. If its text can be read in several ways, exactly one must convert."""
    if path.suffix.lower() in (".npy", ".npz", ".mat", *PARQUET):
        return convert(read_parquet(path) if path.suffix.lower() in PARQUET else read_matrix(path), None)
    results, errors = {}, []
    with reading(path):
        head = read_head(file := TextFile(path))
        layouts = list(find_grids(head, LABEL_COLUMNS))
    for layout in layouts:
        try:
            with reading(path):
                frame, place = _read(file, head, layout)
            with _holding_notices(notices := list[logging.LogRecord]()):
                results[layout.reading] = convert(frame, place), notices
        except InputError as error:
            errors.append(error)
    if len(results) > 1:
        raise InputError(f"{path}: it fits with {', and with '.join(results)}; {CURE}")
    if not results:
        raise errors[-1] if errors else InputError(f"{path}: found no line of numbers. {FORMATS}")
    ((result, notices),) = results.values()
    for record in notices:
        logging.getLogger("lpmdp").handle(record)
    return result
