"""Models, features, weights and vectors from files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lpmdp._alignment import as_pair_vector, feature_rows, fit_rows, padded, pair_weights, state_rows
from lpmdp._arguments.checks import as_discount, as_features, as_path, as_vector, as_weights, require
from lpmdp._frames import Place, without_labels
from lpmdp._model_data import ModelData
from lpmdp._numerics.matrices import dense
from lpmdp.errors import InputError
from lpmdp.features import per_action
from lpmdp.io.formats import columns
from lpmdp.io.formats.grids import read_grid
from lpmdp.io.formats.gym import from_gymnasium
from lpmdp.io.formats.model_table import read_transitions
from lpmdp.io.formats.npz import own_model, read_arrays, user_model
from lpmdp.io.formats.tables import ARCHIVES, header_names, source_name
from lpmdp.mdp import MDP, model_from_data
from lpmdp.typing import Array, Matrix, TableSource


@contextmanager
def about(path: str | Path) -> Iterator[None]:
    """Put the file's name before the message of a check that does not know it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error


def load(
    path: TableSource,
    discount: float | None = None,
    *,
    layout: str | None = None,
    outcome: int | str | None = None,
) -> MDP:
    """Read a model from a transition table, from the arrays P and R, or from "gym:ID".

    A transition table has the columns state, action, next_state, probability and reward. Columns that are
    not used are named in a warning of the logger "lpmdp".

    Parameters
    ----------
    path : str or Path or DataFrame or dict
        A CSV file, which may be compressed, an .xlsx, Parquet, .npz or .mat file, a DataFrame, a dictionary
        of arrays, or "gym:" and the id of an environment.
    discount : float, optional
        The discount factor. None takes the file's own.
    layout : str, optional
        The axes of the array P, as in `MDP`. The default is "sas", and in a .mat file "ssa".
    outcome : int or str, optional
        Which model to take from a table with an idoutcome column.

    Returns
    -------
    MDP
        The model.
    """
    discount = None if discount is None else as_discount(discount)
    with about(name := source_name(path)):
        return model_from_data(_read_model(path, name, layout, outcome), discount)


def _read_model(source: Any, name: str, layout: str | None, outcome: int | str | None) -> ModelData:
    is_archive = isinstance(source, str | os.PathLike) and Path(name).suffix.lower() in ARCHIVES
    content = read_arrays(Path(name)) if is_archive else source
    is_own, is_gym = is_archive and "lpmdp_format" in content, name.startswith("gym:")
    is_arrays = isinstance(content, Mapping) and not {"state", "action"} <= header_names(
        content, columns.PAIR
    )
    if not (is_own or is_gym or is_arrays):
        return read_transitions(content, outcome, name)
    if outcome is not None:
        raise InputError("outcome is only for tables with an idoutcome column")
    if is_gym:
        return from_gymnasium(name.removeprefix("gym:"))
    return own_model(Path(name), content) if is_own else user_model(name, content, layout)


def _has_end(mdp: MDP | None) -> bool:
    return mdp is not None and require("mdp", mdp, MDP).space.has_end


def load_features(path: str | Path, mdp: MDP | None = None, *, on_states: bool = False) -> Matrix:
    """Read features from a table, or from a .npy, .mat or sparse .npz file.

    Parameters
    ----------
    path : str or Path
        The file.
    mdp : MDP, optional
        The model. With it, labels put the rows in the model's order, and a file with one row per state gives
        each action its own copy of the columns.
    on_states : bool, default False
        Whether to keep one row per state, for `Problem.on_states`.

    Returns
    -------
    ndarray or sparse array
        The features. Sparse ones stay sparse.
    """

    def convert(values: Any, place: Place | None) -> Matrix:
        if mdp is None:
            return as_features(without_labels(str(path), values, is_features=True))
        if on_states:
            return state_rows(mdp, values, str(path), place)
        matrix, kind = fit_rows(mdp, str(path), *feature_rows(mdp, str(path), values, place))
        return per_action(mdp, matrix) if kind == "state" else padded(matrix, mdp.n_pairs)

    with about(file := as_path(path)):
        return read_grid(file, convert, _has_end(mdp))


def load_weights(path: str | Path, mdp: MDP | None = None) -> Array:
    """Read positive weights, and scale them to sum to 1.

    Parameters
    ----------
    path : str or Path
        The file.
    mdp : MDP, optional
        The model. With it, the file may also hold a table of states by actions, or one weight per state,
        which its actions share equally.

    Returns
    -------
    ndarray
        The weights.
    """

    def convert(values: Any, place: Place | None) -> Array:
        if mdp is not None:
            return pair_weights(mdp, values, str(path), place)
        weights = as_vector("weights", dense(without_labels(str(path), values)))
        return as_weights(weights, len(weights))

    with about(file := as_path(path)):
        return read_grid(file, convert, _has_end(mdp))


def load_vector(path: str | Path, mdp: MDP | None = None, *, length: int | None = None) -> Array:
    """Read the numbers in one column or one row of a table, or in a .npy file.

    Parameters
    ----------
    path : str or Path
        The file.
    mdp : MDP, optional
        The model, for a vector over its pairs. Labels then put the rows in the model's order, and the file
        may hold a table of states by actions.
    length : int, optional
        How many numbers are expected. This settles whether a first line "0" is a header.

    Returns
    -------
    ndarray
        The numbers.
    """

    def convert(values: Any, place: Place | None) -> Array:
        if mdp is not None:
            return as_pair_vector(mdp, str(path), values, place=place)
        return as_vector("its content", dense(without_labels(str(path), values)), length)

    with about(file := as_path(path)):
        return read_grid(file, convert, _has_end(mdp))
