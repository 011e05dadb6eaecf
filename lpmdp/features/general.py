"""Features that need no coordinates: random ones, indicators, and the eigenvectors of the model's graph."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lpmdp._alignment import state_rows
from lpmdp._arguments.checks import as_count, as_features, as_generator, as_number, require
from lpmdp._arguments.limits import check_size
from lpmdp._frames import in_model_order
from lpmdp._numerics.matrices import dense
from lpmdp._numerics.span import Span
from lpmdp._tuple_labels import plain_label
from lpmdp.errors import InputError, library_failures
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Indices, Matrix, MatrixLike, Seed


def checked_shape(mdp: MDP, count: int, on_states: bool = False) -> tuple[int, int]:
    """The rows and the columns of a dense basis, if that size is allowed."""
    require("mdp", mdp, MDP)
    check_size("coupled features", count := as_count("the number of features", count), "features")
    check_size("array entries", mdp.n_pairs * count, "features")
    return mdp.n_states if on_states else mdp.n_pairs, count


def _with_constant(matrix: Array, constant: bool) -> Array:
    if constant:
        matrix[:, 0] = 1.0
    return matrix


def gaussian(
    mdp: MDP, count: int, seed: Seed = 0, constant: bool = False, *, on_states: bool = False
) -> Array:
    """Draw features from the standard normal distribution.

    Parameters
    ----------
    mdp : MDP
        The model.
    count : int
        The number of columns.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    constant : bool, default False
        Whether to replace the first column by ones.
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

    Returns
    -------
    ndarray
        The features, with one row per state-action pair.
    """
    return _with_constant(as_generator(seed).standard_normal(checked_shape(mdp, count, on_states)), constant)


def uniform(
    mdp: MDP, count: int, seed: Seed = 0, constant: bool = False, low: float = 0.0, *, on_states: bool = False
) -> Array:
    """Draw features uniformly between `low` and 1.

    Parameters
    ----------
    mdp : MDP
        The model.
    count : int
        The number of columns.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    constant : bool, default False
        Whether to replace the first column by ones.
    low : float, default 0.0
        The lower end of the interval.
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

    Returns
    -------
    ndarray
        The features, with one row per state-action pair.
    """
    low = as_number("low", low, high=1)
    return _with_constant(as_generator(seed).uniform(low, 1, checked_shape(mdp, count, on_states)), constant)


def _indicators(columns: Indices) -> Matrix:
    pattern = columns.astype(np.int32), np.arange(len(columns) + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(len(columns)), *pattern))


def tabular(mdp: MDP, *, on_states: bool = False) -> Matrix:
    """Give each state-action pair its own indicator, so that every Q-function can be represented.

    Parameters
    ----------
    mdp : MDP
        The model.
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

    Returns
    -------
    sparse array
        The identity matrix.
    """
    require("mdp", mdp, MDP)
    return _indicators(np.arange(mdp.n_states if on_states else mdp.n_pairs))


def _sortable(groups: Any) -> Any:
    """Group labels that NumPy can sort. Tuples, and labels of mixed kinds, are numbered as they appear."""
    if isinstance(groups, np.ndarray) and groups.dtype.kind != "O":
        return groups
    if all(isinstance(group, str) for group in groups) or all(isinstance(group, Real) for group in groups):
        return groups
    numbers: dict[str, int] = {}
    return [numbers.setdefault(str(plain_label(group)), len(numbers)) for group in groups]


def aggregation(mdp: MDP, groups: int | ArrayLike, *, on_states: bool = False) -> Matrix:
    """Give each group of states one indicator per action.

    Parameters
    ----------
    mdp : MDP
        The model.
    groups : int or array_like
        A group label for each state, or the number of groups of consecutive states.
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair.
    """
    require("mdp", mdp, MDP)
    groups = in_model_order(mdp.space, "groups", groups)[0]
    groups = dense(groups) if sparse.issparse(groups) else groups
    if isinstance(groups, list | tuple | np.ndarray) and np.iterable(groups):
        groups = _sortable(groups)
    if np.ndim(groups) == 0:
        labels = np.arange(mdp.n_states) * min(as_count("groups", groups), mdp.n_states) // mdp.n_states
    elif np.shape(groups) in ((mdp.n_states,), (mdp.n_states - mdp.space.has_end,)):
        labels = np.unique(groups, return_inverse=True)[1]
        labels = np.append(labels, labels.max() + 1)  # for an end state that was left out
    else:
        raise InputError(f"groups must be a count or {mdp.n_states} labels, but has shape {np.shape(groups)}")
    cells = (
        labels[: mdp.n_states] if on_states else labels[mdp.pair_states] * mdp.n_actions + mdp.pair_actions
    )
    return _indicators(np.unique(cells, return_inverse=True)[1])


def per_action(mdp: MDP, state_features: MatrixLike) -> Matrix:
    """Turn features of states into features of pairs, with one copy of the columns for each action.

    Parameters
    ----------
    mdp : MDP
        The model.
    state_features : array_like or sparse array
        One row per state and one column per feature.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair.
    """
    table = sparse.csr_array(state_rows(require("mdp", mdp, MDP), state_features))
    check_size("array entries", np.diff(table.indptr) @ mdp.action_counts, "features")
    rows, width = table[mdp.pair_states], table.shape[1]
    columns = rows.indices + np.repeat(mdp.pair_actions * width, np.diff(rows.indptr))
    return sparse.csr_array((rows.data, columns, rows.indptr), shape=(mdp.n_pairs, mdp.n_actions * width))


def well_conditioned(features: MatrixLike) -> Matrix:
    """Replace nearly dependent features, such as wide radial bumps, by a basis that is far from dependent.

    Directions whose singular value is below 1e-10 of the largest may be left out, since floats do not fix
    them. Groups of columns that share no row stay apart.

    Parameters
    ----------
    features : array_like or sparse array
        The features, with one column each, dense or sparse.

    Returns
    -------
    ndarray or sparse array
        The basis, with the same rows. Each column has a root mean square of 1.
    """
    matrix = as_features(features)
    span = Span(matrix)
    if not span.rank:
        raise InputError("every feature is 0, so they have no basis")
    return span.joint_basis * math.sqrt(matrix.shape[0])


def laplacian(mdp: MDP, count: int, *, on_states: bool = False) -> Matrix:
    """Build the smoothest eigenvectors of the Laplacian of the graph that joins states to their successors.

    Parameters
    ----------
    mdp : MDP
        The model.
    count : int
        The number of eigenvectors.
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair. Each action has its own copy of the columns.
    """
    from scipy.sparse import csgraph

    if (count := checked_shape(mdp, count)[1]) > mdp.n_states:
        raise InputError(f"there are only {mdp.n_states} Laplacian eigenvectors, one per state, not {count}")
    links = _indicators(mdp.pair_states).T @ mdp.successors
    graph = sparse.csr_array(csgraph.laplacian(((links + links.T) > 0).astype(float)))
    values = _lowest_eigenvectors(graph, count) * math.sqrt(mdp.n_states)
    return values if on_states else per_action(mdp, values)


@library_failures("finding the Laplacian's eigenvectors")
def _lowest_eigenvectors(graph: Matrix, count: int) -> Array:
    from scipy import linalg
    from scipy.sparse.linalg import ArpackNoConvergence, eigsh

    size = graph.shape[0]
    if size <= max(1500, 4 * count):
        return np.asarray(linalg.eigh(dense(graph), subset_by_index=(0, count - 1))[1])
    start = np.random.default_rng(0).standard_normal(size)
    try:  # Lanczos alone suits well-mixed graphs, whose factors would fill in
        values, vectors = eigsh(graph, count, which="SA", v0=start, ncv=2 * count + 40, maxiter=25, tol=1e-10)
    except ArpackNoConvergence:
        values, vectors = eigsh(graph.tocsc(), count, sigma=-1e-6, v0=start)
    return np.asarray(vectors[:, np.argsort(values)])
