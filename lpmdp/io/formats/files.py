"""Model files, by their extension."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from lpmdp._model_data import ModelData
from lpmdp.errors import InputError
from lpmdp.io.formats.model_table import write_transitions
from lpmdp.io.formats.npz import write_npz

_WRITERS = {".npz": write_npz, ".csv": write_transitions}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is written in full."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".lpmdp-{uuid4().hex}.tmp"
    try:
        try:
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from error


def write_model(data: ModelData, path: str | Path) -> None:
    """Write a model as .npz or .csv. A failure leaves an earlier file as it was."""
    if (write := _WRITERS.get((path := Path(path)).suffix.lower())) is None:
        raise InputError(f"{path}: a model is saved as {' or '.join(_WRITERS)}")
    with replacing(path) as temporary:
        write(data, temporary)
