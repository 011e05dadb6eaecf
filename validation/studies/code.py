"""The user's source files in a folder: a copy of each for a referee, and its hash in the record."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from lpmdp.errors import InputError
from lpmdp.io.formats.writing import writing
from lpmdp.validation.user_code.sources import Sources

CODE = "inputs/code"


def hashes_of(sources: Sources) -> dict[str, str]:
    """The SHA-256 of each file, whatever system's line ends it has."""
    return {name: hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest() for name, text in sources.items()}


def check_unchanged(stored: Mapping[str, str], sources: Sources) -> None:
    """Refuse a file that is not the one of this name from which the folder's rows came."""
    for name, found in hashes_of(sources).items():
        if stored.get(name, found) != found:
            raise InputError(
                f"{name} has changed since the study ran; the folder has that version as {CODE}/{name}. Put "
                "new functions in a file of their own, and run a changed one in a new folder"
            )


def check_same_file(function: str, file: str | None, stored: Mapping[str, str], sources: Sources) -> None:
    """Refuse a function that came from `file`, unless that is among the sources, under any name."""
    known = {digest for name, digest in stored.items() if f"/{name}".endswith(f"/{file}")}
    if known and sources and known.isdisjoint(hashes_of(sources).values()):
        raise InputError(
            f"the folder's rows for {function} come from {file}, of which it has a copy in {CODE}. Give that "
            "file, or run the study in a new folder"
        )


def altered_copies(stored: Mapping[str, str], folder: Path) -> list[str]:
    """The files of which the folder lacks the recorded version."""
    copies = {name: path.read_bytes() for name in stored if (path := folder / CODE / name).is_file()}
    found = hashes_of(copies)
    return [name for name, digest in stored.items() if found.get(name) != digest]


def write_sources(sources: Sources, folder: Path) -> None:
    """Write the files below a folder, from which they can then be imported."""
    for name, text in sources.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            with writing(path) as file:
                file.write(text)
