"""NumPy's and MATLAB's files: users' arrays, and our own versioned archive. Nothing is ever unpickled."""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from lpmdp._arguments.checks import as_count, as_floats
from lpmdp._arguments.limits import check_size
from lpmdp._labels import Labels, listed, notice
from lpmdp._model_data import ModelData
from lpmdp.errors import InputError
from lpmdp.io.formats.array_forms import matlab_layout
from lpmdp.io.formats.arrays import from_arrays
from lpmdp.io.formats.streams import FORMATS, reading
from lpmdp.io.formats.writing import writing
from lpmdp.typing import Matrix

VERSION = 1
_USER_NAMES = {
    "P": ("p", "transitions", "transition", "t"),
    "R": ("r", "rewards", "reward"),
    "discount": ("discount", "gamma", "beta"),
    "start": ("start",),
    "coordinates": ("coordinates",),
    "state_labels": ("state_labels",),
    "action_labels": ("action_labels",),
}


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    """Report every fault in a file's content under its name."""
    with reading(path):
        try:
            yield
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except KeyError as error:
            raise InputError(f"{path}: the array {error} is missing") from error


def _read_array(file: IO[bytes], name: str, stored: int) -> Any:
    """An array whose header has been checked against the limits and the `stored` bytes."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{name} holds pickled Python objects, which are not safe to load; save plain arrays"
        )
    check_size("array entries", math.prod(shape), name)
    if math.prod(shape) * dtype.itemsize > stored:
        raise InputError(f"{name} is cut short: shape {shape} does not fit in its {stored} bytes")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _read_archive(file: IO[bytes]) -> dict[str, Any]:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        check_size("file bytes", sum(member.file_size for member in members), "unpacked")
        for member in members:
            with archive.open(member) as part:
                name = member.filename.removesuffix(".npy")
                arrays[name] = _read_array(part, name, member.file_size)
    return arrays


def _read_matlab(file: IO[bytes]) -> dict[str, Any]:
    from scipy.io import matlab

    try:
        for name, shape, kind in matlab.whosmat(file):
            check_size("array entries", max(shape) if kind == "sparse" else math.prod(shape), name)
        found = matlab.loadmat(file, squeeze_me=True, spmatrix=False)
    except (matlab.MatReadError, NotImplementedError, IndexError) as error:
        raise InputError(f"not a readable .mat file ({error}); save it with the option '-v7'") from error
    return {name: value for name, value in found.items() if not name.startswith("__")}


def read_arrays(path: Path) -> dict[str, Any]:
    """The arrays in a .npz or .mat file, by name."""
    with _naming_faults(path), path.open("rb") as file:
        return _read_matlab(file) if path.suffix.lower() == ".mat" else _read_archive(file)


def _successors(arrays: dict[str, Any]) -> Matrix:
    shape = tuple(arrays["shape"].tolist())
    check_size("state-action pairs", max(shape), "the matrix")
    matrix = sparse.csr_array(
        (as_floats("data", arrays["data"]), arrays["indices"], arrays["indptr"]), shape=shape
    )
    matrix.check_format(full_check=True)  # SciPy would read past the end with a bad index
    return matrix


def read_matrix(path: Path) -> Matrix:
    """The array in a .npy file, in a .npz or .mat file with one array, or from `scipy.sparse.save_npz`."""
    with _naming_faults(path), path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            return as_floats("the array", _read_array(file, "the array", path.stat().st_size))
        arrays = _read_matlab(file) if path.suffix.lower() == ".mat" else _read_archive(file)
        if len(arrays) == 1:
            name, array = arrays.popitem()
            return array if sparse.issparse(array) else as_floats(name, array)
        if "format" not in arrays:
            raise InputError(f"it must hold one array or one sparse matrix, but holds {list(arrays)}")
        check_size("state-action pairs", arrays["shape"].max(), "the matrix")
        file.seek(0)
        matrix = sparse.load_npz(file)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return sparse.csr_array(matrix)


def own_model(path: Path, arrays: dict[str, Any]) -> ModelData:
    """The model in the arrays of an archive of ours."""
    with _naming_faults(path):
        return _own_model(arrays)


def user_model(source: str, arrays: Mapping[str, Any], layout: str | None) -> ModelData:
    """The model in arrays called P and R. MATLAB's toolbox keeps P as (state, next state, action)."""
    found: dict[str, Any] = {}
    ignored = [key for key in arrays if not str(key).startswith("__")]
    for name, aliases in _USER_NAMES.items():
        keys = [name] if name in arrays else [key for key in arrays if str(key).lower() in aliases]
        if len(keys) > 1:
            raise InputError(f"the arrays {keys[0]} and {keys[1]} both give {name}")
        if keys:
            found[name] = arrays[keys[0]]
            ignored.remove(keys[0])
    if not {"P", "R"} <= set(found):
        raise InputError(f"it holds {list(arrays)}; save a model with numpy.savez(path, P=P, R=R). {FORMATS}")
    if ignored:
        notice("%s: these arrays are ignored: %s", source, listed(ignored, 20))
    if source.lower().endswith(".mat") or "__header__" in arrays:
        for name in {"state_labels", "action_labels"} & set(found):  # MATLAB pads text to one length
            cells = np.atleast_1d(np.squeeze(found[name])).tolist()
            found[name] = [cell.rstrip() if isinstance(cell, str) else cell for cell in cells]
        if np.size(found.get("start", ())) == 1:
            raise InputError("start may count the states from 0 or from 1; give one probability per state")
        if layout is None and getattr(found["P"], "ndim", 0) == 3:
            layout = matlab_layout(as_floats("P", found["P"]))
    labels = found.pop("state_labels", None), found.pop("action_labels", None)
    return replace(from_arrays(found.pop("P"), found.pop("R"), layout, *labels), **found)


def _hashable(label: Any) -> Any:
    return tuple(map(_hashable, label)) if isinstance(label, list) else label


def _own_model(arrays: dict[str, Any]) -> ModelData:
    if (version := arrays["lpmdp_format"].item()) != VERSION:
        raise InputError(f"this lpmdp reads archive format {VERSION}, not {version}; upgrade it")
    successors, n_actions = _successors(arrays), as_count("n_actions", arrays["n_actions"].item())
    states, actions = (arrays[name].astype(np.int64, casting="safe") for name in ("states", "actions"))
    by_pair = "rewards" in arrays
    rewards = as_floats("rewards", arrays["rewards" if by_pair else "transition_rewards"])
    n_pairs, n_states = successors.shape
    check_size("state-action pairs", n_actions, "the actions")
    if not (
        states.shape == actions.shape == (n_pairs,)
        and rewards.shape == (n_pairs if by_pair else successors.nnz,)
        and ((states >= 0) & (states < n_states) & (actions >= 0) & (actions < n_actions)).all()
        and (np.diff(states * n_actions + actions) > 0).all()
        and successors.has_canonical_format
    ):
        raise InputError("its arrays do not fit together; it has been changed since it was saved")
    fields = {name: arrays.get(name) for name in ("discount", "start", "coordinates")}
    for name in {"state_labels", "action_labels"} & set(arrays):
        fields[name] = _hashable(json.loads(arrays[name].tobytes()))
    fields["rewards" if by_pair else "transition_rewards"] = rewards
    return ModelData(states, actions, n_actions, successors, dense=bool(arrays["dense"]), **fields)


def _label_bytes(labels: Labels | None) -> Any:
    """Labels as JSON, which keeps 1 and "1" apart without pickling."""
    if labels is None or labels == range(len(labels)):
        return None
    text = json.dumps(
        list(labels), default=lambda item: item.item() if isinstance(item, np.generic) else str(item)
    )
    return np.frombuffer(text.encode(), dtype=np.uint8)


def write_npz(data: ModelData, path: Path) -> None:
    """Write everything that a model holds."""
    plain = "n_actions", "rewards", "transition_rewards", "discount", "start", "coordinates", "dense"
    arrays = {name: getattr(data, name) for name in plain}
    arrays |= {name: getattr(data.successors, name) for name in ("data", "indices", "indptr", "shape")}
    arrays |= {name: _label_bytes(getattr(data, name)) for name in ("state_labels", "action_labels")}
    arrays |= {"states": data.pair_states, "actions": data.pair_actions, "lpmdp_format": VERSION}
    with writing(path) as file:
        np.savez(file, **{name: value for name, value in arrays.items() if value is not None})
