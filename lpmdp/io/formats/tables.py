"""Tables from text, workbooks, Parquet, NumPy archives, DataFrames and dictionaries of arrays."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp._arguments.limits import check_size
from lpmdp._labels import listed, notice
from lpmdp.errors import InputError, import_extra
from lpmdp.io.formats.delimited import read_records
from lpmdp.io.formats.layouts import find_header, read_head
from lpmdp.io.formats.npz import read_arrays
from lpmdp.io.formats.records import Aliases, Records, known_names
from lpmdp.io.formats.streams import FORMATS, TextFile, reading

ARCHIVES, PARQUET = (".npz", ".mat"), (".parquet", ".pq")


def source_name(source: Any) -> str:
    """What messages call a table: its path, if it has one."""
    if isinstance(source, str | os.PathLike):
        return str(source)
    if not isinstance(source, Mapping) and not hasattr(source, "columns"):
        forms = "a file's path, a DataFrame or a dictionary of arrays"
        raise InputError(f"expected {forms}, not a {type(source).__name__}")
    return "the table"


def read_parquet(path: Path) -> Any:
    """The DataFrame in a Parquet file."""
    with reading(path), import_extra("pyarrow.parquet", "tables").ParquetFile(path) as file:
        check_size("array entries", file.metadata.num_rows * file.metadata.num_columns, str(path))
        return file.read().to_pandas()


def as_column(values: Any) -> Any:
    """One column as an array. A single value has no axis."""
    import pandas as pd

    if isinstance(values, pd.Series) and values.dtype.kind == "O":
        return values.array  # text and categories are numbered fastest in pandas' own form
    array = np.asarray(pd.Series(values) if isinstance(values, list | tuple) else values)  # types may mix
    array = np.char.decode(array, "utf-8", "backslashreplace") if array.dtype.kind == "S" else array
    return array.ravel() if array.ndim and array.size == len(array) else array


def _from_columns(name: str, source: Any, aliases: Aliases) -> Records:
    """A single value is repeated down its column. Arrays of other shapes, such as metadata, are left out."""
    import pandas as pd

    if isinstance(source, pd.DataFrame):  # levels with a name are columns, as after a groupby
        source = source.reset_index([level for level in source.index.names if level not in (None, *source)])
    elif isinstance(source, Mapping):
        indexes = [values.index for values in source.values() if isinstance(values, pd.Series)]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise InputError(
                f"{name}: its Series may go by position or by their indexes, which differ; pass a DataFrame"
            )
    given = source.items() if hasattr(source, "items") else [(key, source[key]) for key in source.columns]
    headers, arrays = zip(*((header, as_column(values)) for header, values in given), strict=True)
    known = zip(headers, arrays, known_names(headers, aliases), strict=True)
    shapes = {header: array.shape for header, array, column in known if column and array.ndim}
    if len(set(shapes.values())) != 1 or len(shape := max(shapes.values())) != 1 or not shape[0]:
        hint = ""
        if any(len(found) > 1 for found in shapes.values()):
            hint = "; flatten the steps of several environments and number them in a column env, and give"
            hint += " states that have several parts as a list of tuples"
        elif len(set(shapes.values())) > 1:
            hint = "; pass episodes that each have one more observation than actions as a list"
        need = "the columns need one number or name per row"
        raise InputError(f"{name}: {need}, but have the shapes {shapes}{hint}")
    kept = {at: array for at, array in enumerate(arrays) if array.shape in (shape, ())}
    if ignored := [header for at, header in enumerate(headers) if at not in kept]:
        notice("%s: these arrays are ignored: %s", name, listed(ignored, 20))
    frame = pd.DataFrame(
        {at: array if array.ndim else np.full(shape, array) for at, array in kept.items()}, copy=False
    )
    return Records(name, frame.set_axis([headers[at] for at in kept], axis=1))


def held_columns(source: Any) -> Any:
    """A DataFrame or a dictionary of arrays, or None for a file that is read as text."""
    if not isinstance(source, str | os.PathLike):
        return source
    suffix = (path := Path(source)).suffix.lower()
    return read_arrays(path) if suffix in ARCHIVES else read_parquet(path) if suffix in PARQUET else None


def _headers(columns: Any) -> list[Any]:
    if isinstance(columns, Mapping):
        return list(columns)
    return [*columns.columns, *filter(None, getattr(getattr(columns, "index", None), "names", ()))]


def header_names(source: Any, wanted: Aliases) -> set[str | None]:
    """Which of the wanted columns a table has."""
    if (columns := held_columns(source)) is not None:
        return set(known_names(_headers(columns), wanted))
    with reading(path := Path(source)):
        return set(known_names(find_header(read_head(TextFile(path)), wanted).headers, wanted))


def _require(name: str, headers: list[Any], required: Aliases) -> None:
    if missing := [column for column in required if column not in known_names(headers, required)]:
        columns = "; ".join(" or ".join([column, *required[column]]) for column in missing)
        hint = ". Costs are rewards with the sign changed" if "reward" in missing else ""
        hint = f". {FORMATS}" if len(missing) >= len(required) - 2 else hint
        raise InputError(f"{name}: found no header with all the columns needed. Missing: {columns}{hint}")


def read_table(
    source: Any, required: Aliases, optional: Aliases, labels: Collection[str], name: str | None = None
) -> Records:
    """A table with a header, under the headers that it has. See `Records.select`.

    `required` and `optional` give each column's name, and the other headers that may stand for it. The
    cells of the columns in `labels` are never read as decimals.
    """
    name, aliases = name or source_name(source), {**required, **optional}
    if (columns := held_columns(source)) is not None:
        _require(name, _headers(columns), required)
        return _from_columns(name, columns, aliases)
    with reading(path := Path(source)):
        layout = find_header(head := read_head(file := TextFile(path)), required)
        _require(name, layout.headers, required)
        names = known_names(layout.headers, aliases)
        return read_records(file, head, layout, [at for at, found in enumerate(names) if found in labels])
