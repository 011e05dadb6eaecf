"""The copies of a study's input files that its folder holds, so that it stands alone."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath

from lpmdp._arguments.limits import check_size
from lpmdp.errors import InputError
from lpmdp.io.formats.writing import writing
from lpmdp.validation.studies.study_file import Study

INPUTS = "inputs"


def digest_of(path: Path) -> str:
    """The SHA-256 of a file."""
    check_size("file bytes", path.stat().st_size, str(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _base_name(name: str) -> str:
    return PureWindowsPath(name).name  # which knows both kinds of separator


def copy_name(name: str, digest: str) -> str:
    """Where a folder keeps a file. It has the same ending, and a name that every system allows."""
    mark, base = re.sub(r"[^0-9a-f]", "", digest), re.sub(r"[^A-Za-z0-9._-]", "_", _base_name(name))
    return f"{INPUTS}/{mark[:12]}-{base[-80:]}"


def with_files(study: Study, folder: Path, stored: Mapping[str, str]) -> Study:
    """The study with the path of each file that it names: the original, or else the folder's copy.

    An absolute path gives way to the file's name, unless the folder already has rows under that path.
    """
    names, paths = {}, dict[str, str]()
    for given in study.file_names():
        is_absolute = PurePosixPath(given).is_absolute() or PureWindowsPath(given).is_absolute()
        name, original = (
            _base_name(given) if is_absolute and given not in stored else given,
            Path(study.folder, given),
        )
        if os.path.isfile(original) and (original.suffix or not study.is_built_in(given)):
            path = original
        elif name in stored:
            path = folder / copy_name(name, stored[name])
        elif original.suffix and not study.is_built_in(given):
            raise InputError(f"{original}: there is no such file")
        else:
            continue
        if paths.setdefault(name, found := str(path.resolve())) != found:
            raise InputError(f"two of the study's files are named {name}; give them by relative paths")
        names[given] = name
    return study.with_file_names(names).model_copy(update={"paths": paths})


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, writing(target) as copy:
        shutil.copyfileobj(original, copy)


def copy_files(study: Study, digests: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Copy in what the folder lacks, and give the path of each copy."""
    paths = {}
    for name, digest in digests.items():
        target = folder / copy_name(name, digest)
        if not (target.is_file() and digest_of(target) == digest):
            _copy(Path(study.paths[name]), target)
            if digest_of(target) != digest:
                target.unlink()
                raise InputError(
                    f"{study.paths[name]} changed while it was being copied; run the study again"
                )
        paths[name] = str(target.resolve())
    return paths


def stored_paths(
    study: Study, digests: Mapping[str, str], folder: Path, needed: Collection[object]
) -> dict[str, str]:
    """The needed files as they were when the study ran. A folder of version 1 has no copies."""
    paths = {}
    for name in (name for name in digests if name in needed):
        copy = folder / copy_name(name, digests[name])
        places = [copy] if copy.exists() else [Path(study.folder, name), folder / _base_name(name)]
        found = (place for place in places if os.path.isfile(place) and digest_of(place) == digests[name])
        if (path := next(found, None)) is None:
            where = f"at {copy}" if copy.exists() else f"in {folder}"
            raise InputError(f"{name} has changed or moved since the study ran; put a copy of it {where}")
        paths[name] = str(path.resolve())
    return paths
