"""Models, features, weights and vectors from files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from lpmdp._alignment import as_pair_vector, pair_weights
from lpmdp._arguments.checks import as_discount, as_features, as_path, as_vector, as_weights
from lpmdp._model_data import Labels
from lpmdp._numerics.matrices import dense
from lpmdp.errors import InputError
from lpmdp.features import per_action
from lpmdp.io.formats.cells import column_key, label_key
from lpmdp.io.formats.delimited import Records, read_grid
from lpmdp.io.formats.gym import from_gymnasium
from lpmdp.io.formats.model_table import read_transitions
from lpmdp.io.formats.npz import read_matrix, read_npz
from lpmdp.mdp import MDP, model_from_data
from lpmdp.typing import Array, Indices, Matrix

# No one-letter headers here: a feature may well be called s or a.
_LABEL_COLUMNS = {"state": ("idstate", "idstatefrom", "state_id"), "action": ("idaction", "action_id")}
_ROW_NUMBERS = re.compile(r"index|id|unnamed0")


@contextmanager
def _about(path: str | Path) -> Iterator[None]:
    """Put the file's name before the message of a check that does not know it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error


def load(
    path: str | Path, discount: float | None = None, *, layout: str = "sas", outcome: int | str | None = None
) -> MDP:
    """Read a model from a transition table, a .npz file or "gym:ID".

    Parameters
    ----------
    path : str or Path
        The file, or "gym:" and the id of an environment.
    discount : float, optional
        The discount factor. None takes the file's own.
    layout : str, default "sas"
        The axes of the array P in a file: "sas" (state, action, next state), "ass" or "ssa".
    outcome : int or str, optional
        Which model to take from a table with an idoutcome column.

    Returns
    -------
    MDP
        The model.
    """
    discount = None if discount is None else as_discount(discount)
    name, file = str(path), as_path(path)
    is_gym, is_archive = name.startswith("gym:"), file.suffix.lower() == ".npz"
    with _about(name if is_gym else file):
        if outcome is not None and (is_gym or is_archive):
            raise InputError("outcome is only for tables with an idoutcome column")
        if is_gym:
            return model_from_data(from_gymnasium(name.removeprefix("gym:")), discount)
        if file.suffix.lower() in (".npy", ".xlsx", ".xls", ".ods", ".mat", ".pkl", ".json"):
            raise InputError("a model file is a CSV table, or a .npz file with the arrays P and R")
        data = read_npz(file, layout) if is_archive else read_transitions(file, outcome)
        return model_from_data(data, discount)


def label_positions(table: Records, name: str, known: Labels) -> Indices:
    """Where each row's label is among the model's: as spelled, or else in another spelling."""
    labels, (codes,) = table.labels(name, exact=True)
    exact = {str(label): at for at, label in enumerate(known)}
    loose: dict[int | str, int] = {}
    if any(str(label) not in exact for label in labels):
        for at, label in enumerate(known):
            key = label_key(label)
            loose[key] = -1 if key in loose else at
    found = np.array([exact.get(str(label), loose.get(label_key(label), -1)) for label in labels])[codes]
    table.refuse(name, found < 0, f"the model has no such {name}")
    return np.asarray(found)


def _model_order(table: Records, mdp: MDP) -> Indices:
    """For each pair of the model, or each state if the table has no actions, the row that gives it."""
    keys, wanted = label_positions(table, "state", mdp.state_labels), np.arange(mdp.n_states)
    if "action" in table:
        keys = keys * mdp.n_actions + label_positions(table, "action", mdp.action_labels)
        wanted = mdp.pair_states * mdp.n_actions + mdp.pair_actions
    listed, rows = np.unique(keys, return_index=True)
    table.refuse("state", ~np.isin(np.arange(len(keys)), rows), "an earlier row has the same labels")
    if not (present := np.isin(wanted, listed)).all():
        at = int(present.argmin())
        missing = mdp.pair_name(at) if "action" in table else f"state {mdp.state_labels[at]}"
        raise InputError(f"there is no row for {missing}")
    return np.asarray(rows[np.searchsorted(listed, wanted)])


def _counts_rows(table: Records, name: str) -> bool:
    """Whether a column only numbers the rows, as a saved index does."""
    if len(table.names) == 1 or not _ROW_NUMBERS.fullmatch(column_key(name)) or name != table.names[0]:
        return False
    numbers = table.numbers(name)
    table.refuse(name, numbers != numbers[0] + np.arange(len(numbers)), "row numbers must count up by 1")
    return True


def _read_numbers(path: Path, mdp: MDP | None, vector: bool) -> tuple[Matrix, bool | None]:
    """A file's numbers, and whether its labels say that they go by state; None if it has no labels."""
    if path.suffix.lower() in (".npy", ".npz"):
        return read_matrix(path), None
    table = read_grid(path, _LABEL_COLUMNS, vector)
    names = [name for name in table.names if name not in _LABEL_COLUMNS and not _counts_rows(table, name)]
    if not names:
        raise InputError("there is no column of numbers beside the labels")
    if vector and mdp is not None and "action" not in table:  # a column per action, headed by its label
        headed = {label_key(name): name for name in names}
        if len(ordered := [headed.get(label_key(label), "") for label in mdp.action_labels]) == len(names):
            names = ordered if sorted(ordered) == sorted(names) else names
    values = np.column_stack([table.numbers(name) for name in names])
    if "action" in table and "state" not in table:
        raise InputError("a column of actions needs a column of states")
    for name in set(_LABEL_COLUMNS) & set(table.names):
        table.labels(name)  # refuses a row without labels, such as one of totals
    if mdp is None or "state" not in table:
        return values, None
    return values[_model_order(table, mdp)], "action" not in table


def _fit_rows(values: Matrix, mdp: MDP, by_state: bool | None) -> tuple[Matrix, bool]:
    """Rows for the available pairs or for the states, and which of the two they are."""
    rows, grid = values.shape[0], mdp.n_states * mdp.n_actions
    if by_state is not None or rows == mdp.n_pairs:
        return values, bool(by_state)
    if rows == mdp.n_states:
        return values, True
    if rows == grid:
        return values[mdp.pair_states * mdp.n_actions + mdp.pair_actions], False
    sizes = f"{mdp.n_pairs} available pairs and {mdp.n_states} states"
    hint = "; is the first row a header of numbers?" if rows - 1 in (mdp.n_pairs, mdp.n_states) else ""
    raise InputError(f"there are {rows} rows, but the model has {sizes}{hint}")


def load_features(path: str | Path, mdp: MDP | None = None) -> Matrix:
    """Read features from a CSV, .npy or sparse .npz file.

    Parameters
    ----------
    path : str or Path
        The file.
    mdp : MDP, optional
        The model. With it, labels put the rows in the model's order, and a file with one row per state gives
        each action its own copy of the columns.

    Returns
    -------
    ndarray or sparse array
        The features. Sparse ones stay sparse.
    """
    with _about(file := as_path(path)):
        values, by_state = _read_numbers(file, mdp, vector=False)
        if mdp is None:
            return as_features(values)
        if values.ndim == 3 and values.shape[:2] == (mdp.n_states, mdp.n_actions):
            values = values[mdp.pair_states, mdp.pair_actions]
        values, by_state = _fit_rows(as_features(values), mdp, by_state)
        return per_action(mdp, values) if by_state else values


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
    with _about(file := as_path(path)):
        values, by_state = _read_numbers(file, mdp, vector=True)
        values = dense(values)
        if mdp is not None and by_state is not False and values.shape == (mdp.n_states, mdp.n_actions):
            values, by_state = as_pair_vector(mdp, "weights", values), False
        weights = as_vector("weights", values)
        if mdp is None:
            return as_weights(weights, len(weights))
        return pair_weights(mdp, _fit_rows(weights, mdp, by_state)[0])


def load_vector(path: str | Path) -> Array:
    """Read the numbers in one column or one row of a table, or in a .npy file.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    ndarray
        The numbers.
    """
    with _about(file := as_path(path)):
        return as_vector("the content", dense(_read_numbers(file, None, vector=True)[0]))
