"""Parse delimited text whose layout is known."""

import re
import warnings
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np

from lpmdp.errors import InputError
from lpmdp.io.formats.cells import decimal_marks
from lpmdp.io.formats.layouts import Layout, split
from lpmdp.io.formats.records import Records, holds_integers
from lpmdp.io.formats.streams import TextFile


def _parse(file: TextFile, layout: Layout, width: int, text: Collection[int], decimal: str) -> Any:
    import pandas as pd

    # Before 3.1 the default parser drops digits, and a saved model would not read back the same.
    inexact = [int(part) for part in pd.__version__.split(".")[:2]] < [3, 1]
    with file.open() as lines, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are read again as text
        warnings.simplefilter("error", pd.errors.ParserWarning)  # pandas would drop cells
        # pandas is faster on a path, but a stray quote in a title would make it skip rows of data.
        by_path = not sum(lines.readline().count('"') % 2 for _ in range(layout.skip)) and file.is_plain
        try:
            frame = pd.read_csv(
                file.path if by_path else lines,
                skiprows=layout.skip if by_path else 0,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(text, object) or None,
                decimal=decimal,
                encoding=file.encoding.removesuffix("-sig") if by_path else None,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                compression=None,
                **({"float_precision": "round_trip"} if inexact else {}),
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            detail = str(error).split("C error:")[-1].strip()
            cause = f"its lines do not split into {width} cells each ({detail})"
            raise InputError(f"{file.path}: {cause}; look for a stray quote or separator") from error
    return frame.set_axis(frame.index + layout.skip + 1)


def _without_blank_rows(table: Records) -> Records:
    if table.frame[0].dtype.kind in "iub":
        return table
    dropped = table.empty(0).copy()
    suspects = table.take(dropped)
    dropped[dropped] = np.logical_and.reduce([suspects.empty(column) for column in table.frame])
    if table.frame[0].dtype.kind == "O":
        dropped |= table.frame[0].str.startswith("# ", na=False).to_numpy(bool)
    return table.take(~dropped) if dropped.any() else table


def read_records(file: TextFile, head: list[str], layout: Layout, labels: Collection[int]) -> Records:
    """The rows of a file under their headers. The columns at `labels` are never read as decimals."""
    rows = [split(line, layout.separator, trim=False) for line in head[layout.skip :]]
    sample = {cell for row in rows for cell in enumerate(row)}
    marks = frozenset(decimal_marks({cell for at, cell in sample if at not in labels}))
    text = {at for at, cell in sample if at in labels and re.match(r"0\d|.*,", cell)}
    # Where 1.234 may mean 1234, pandas gets a mark that no number has, and so leaves such cells as text.
    decimal = "." if "," not in marks and (marks or layout.separator != ";") else "\a"
    decimal = "," if marks == {","} and layout.separator != "," else decimal
    file.check_cells(width := max([len(layout.headers), *map(len, rows)]))
    frame = _parse(file, layout, width, text, decimal)
    mixed = {at for at in frame if frame[at].dtype == object}
    mixed |= {at for at in labels if frame[at].dtype.kind != "O" and not holds_integers(frame[at].dropna())}
    frame = _parse(file, layout, width, text | mixed, decimal) if mixed - text else frame
    if width == 1:  # pandas writes a NaN as "", which is no blank line
        with file.open() as lines:
            for number, line in enumerate(islice(lines, layout.skip, None), layout.skip + 1):
                if line.strip() == '""':
                    raise InputError(f"{file.path}, line {number}: the entry is empty; it must be a number")
    table, count = _without_blank_rows(Records(str(file.path), frame, "line", marks)), len(layout.headers)
    if not len(table):
        raise InputError(f"{file.path}: there are no rows of data")
    for extra in range(count, width):
        if not (empty := table.empty(extra)).all():
            advice = "a number with a decimal comma needs quotes, or another separator"
            raise InputError(
                f"{table.place(int(empty.argmin()))}: there are more cells than the {count} columns; {advice}"
            )
    return Records(table.source, table.frame.iloc[:, :count].set_axis(layout.headers, axis=1), "line", marks)
