"""The one way in which a file is written, and the checks that keep a user's files from being replaced."""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from lpmdp.errors import InputError


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def check_output(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse a path that is one of the inputs, under any name, or that cannot be written."""
    if _is_stream(path):
        return
    for source in inputs:
        if source and path.exists() and os.path.exists(source) and path.samefile(source):
            raise InputError(f"{path} is an input of this command and would be lost; write to another file")
    folder = Path(os.path.realpath(path)).parent
    faults = {
        errno.EISDIR: path.is_dir(),
        errno.ENOENT: not folder.is_dir(),
        errno.EACCES: not all(os.access(place, os.W_OK) for place in (folder, path) if place.exists()),
    }
    for code, applies in faults.items():
        if applies:
            raise InputError(f"{path}: cannot write it: {os.strerror(code)}")


def check_own_files(folder: Path, beginnings: Mapping[str, str]) -> None:
    """Refuse a folder in which a file to be written does not begin as lpmdp's own file of that name does."""
    for name, pattern in beginnings.items():
        if (path := folder / name).is_file():
            with path.open("rb") as file:
                if not re.match(pattern.encode(), file.read(4096), re.DOTALL):
                    raise not_ours(path)


def not_ours(path: Path) -> InputError:
    """The refusal to replace a user's file in an output folder."""
    return InputError(f"{path} was not made by lpmdp and would be lost; move it, or choose another folder")


@contextmanager
def writing(path: Path, encoding: str | None = None) -> Iterator[IO[Any]]:
    """A file to write: text if it has an encoding, and otherwise bytes.

    It takes the place of `path`, with the same mode, once it is whole on disk. A stream is written to.
    """
    check_output(path)
    target = Path(os.path.realpath(path))
    written = path if _is_stream(path) else target.parent / f".lpmdp-{uuid4().hex}.tmp"
    try:
        with written.open("w" if encoding else "wb", encoding=encoding, newline=encoding and "") as file:
            if written is not path and target.exists():
                shutil.copymode(target, written)
            yield file
            if written is not path:  # or a crash could leave an empty file in place of the old one
                file.flush()
                os.fsync(file.fileno())
        if written is not path:
            written.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from error
    finally:
        if written is not path:
            written.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write text as UTF-8."""
    with writing(path, "utf-8") as file:
        file.write(text)
