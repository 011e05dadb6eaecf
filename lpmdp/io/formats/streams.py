"""Open a user's file within the size limits, as text whether it is plain, compressed or a workbook."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from lpmdp._arguments.limits import LIMITS, check_size
from lpmdp._labels import listed, notice
from lpmdp.errors import InputError, import_extra

FORMATS = (
    "lpmdp reads tables as CSV or other delimited text (also .gz, .bz2, .xz or .zip), .xlsx, .parquet or "
    ".npz, and arrays P and R in .npz or .mat, but not Cassandra's or PRISM's format"
)
_DAMAGE = (
    ValueError,
    TypeError,
    EOFError,
    RuntimeError,
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Check a file's size, and turn a failure to open or decode it into an InputError."""
    try:
        check_size("file bytes", path.stat().st_size, str(path))
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        byte = error.object[error.start : error.start + 1]
        western, cyrillic = (byte.decode(page, "replace") for page in ("cp1252", "cp1251"))
        readings = f"{byte.hex()} may be {western!r} (Western), {cyrillic!r} (Cyrillic) or another letter"
        raise InputError(
            f"{path}: not UTF-8, and the byte {readings}; save it as 'CSV UTF-8'. {FORMATS}"
        ) from error
    except (*_DAMAGE, csv.Error, KeyError) as error:
        raise InputError(f"{path}: not a readable {path.suffix} file ({error}). {FORMATS}") from error


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(f"{path}: it must hold one table, but holds {len(names)} files. {FORMATS}")
        return archive.open(names[0])


def _first_sheet(path: Path) -> bytes:
    """A workbook's first sheet as tab-separated text, so that titles and typed numbers are read as in CSV."""
    with zipfile.ZipFile(path) as archive:
        check_size("file bytes", sum(member.file_size for member in archive.infolist()), f"{path}, unpacked")
    book = import_extra("openpyxl", "tables").load_workbook(path, read_only=True, data_only=True)
    try:
        sheet, *others = book.worksheets
        check_size("array entries", (sheet.max_row or 1) * (sheet.max_column or 1), str(path))
        sheet.reset_dimensions()  # some programs store a wrong size, which would cut rows off
        writer = csv.writer(text := io.StringIO(), delimiter="\t")
        for row in sheet.values:  # 1.234 is written 1.2340, whose point cannot be a thousands separator
            writer.writerow(
                f"{cell!r}0" if type(cell) is float and repr(cell)[-4:-3] == "." else cell for cell in row
            )
    finally:
        book.close()
    if others:
        notice("%s: these sheets are ignored: %s", path, listed([other.title for other in others]))
    return text.getvalue().encode()


_UNPACK: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


class TextFile:
    """A file that can be read as text, more than once."""

    def __init__(self, path: Path) -> None:
        self.path, suffix = path, path.suffix.lower()
        self.is_plain = suffix not in (*_UNPACK, ".xlsx")
        self._bytes: Callable[[], Any] = partial(_UNPACK.get(suffix, partial(open, mode="rb")), path)
        if suffix == ".xlsx":
            self._bytes = partial(io.BytesIO, _first_sheet(path))
        with self._bytes() as file:
            # This gives UTF-8, unless the first bytes show UTF-16.
            self.encoding = json.detect_encoding(file.read(4))

    def open(self) -> IO[str]:
        """The text, from its beginning."""
        return io.TextIOWrapper(self._bytes(), self.encoding, newline="")

    def check_cells(self, width: int) -> None:
        """Refuse a table that is past the limits once unpacked, without holding it in memory."""
        if self.is_plain and self.path.stat().st_size < 2 * LIMITS["array entries"]:  # a cell takes two bytes
            return
        size = lines = 0
        with self._bytes() as file:
            while block := file.read(2**20):
                size, lines = size + len(block), lines + block.count(b"\n")
                check_size("file bytes", size, f"{self.path}, unpacked")
                check_size("array entries", lines * width, str(self.path))
