"""Feature matrices, with one row for each available pair.

Bases on states give each action its own copy, so they have (actions x functions) columns, and are sparse.
"""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lpmdp._alignment import feature_rows, padded
from lpmdp._arguments.checks import as_count, as_features, as_generator, as_number, as_positive, require
from lpmdp._arguments.limits import check_size
from lpmdp._frames import in_model_order
from lpmdp._numerics.matrices import dense
from lpmdp._numerics.span import Span
from lpmdp.errors import InputError, library_failures
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Indices, Matrix, MatrixLike, Seed

__all__ = [
    "aggregation",
    "fourier",
    "gaussian",
    "laplacian",
    "per_action",
    "polynomial",
    "radial",
    "tabular",
    "uniform",
    "well_conditioned",
]


def _shape(mdp: MDP, count: int) -> tuple[int, int]:
    require("mdp", mdp, MDP)
    check_size("coupled features", count := as_count("the number of features", count), "features")
    check_size("array entries", mdp.n_pairs * count, "features")
    return mdp.n_pairs, count


def _with_constant(matrix: Array, constant: bool) -> Array:
    if constant:
        matrix[:, 0] = 1.0
    return matrix


def gaussian(mdp: MDP, count: int, seed: Seed = 0, constant: bool = False) -> Array:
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

    Returns
    -------
    ndarray
        The features, with one row per state-action pair.
    """
    return _with_constant(as_generator(seed).standard_normal(_shape(mdp, count)), constant)


def uniform(mdp: MDP, count: int, seed: Seed = 0, constant: bool = False, low: float = 0.0) -> Array:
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

    Returns
    -------
    ndarray
        The features, with one row per state-action pair.
    """
    low = as_number("low", low, high=1)
    return _with_constant(as_generator(seed).uniform(low, 1, _shape(mdp, count)), constant)


def _indicators(columns: Indices) -> Matrix:
    pattern = columns.astype(np.int32), np.arange(len(columns) + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(len(columns)), *pattern))


def tabular(mdp: MDP) -> Matrix:
    """Give each state-action pair its own indicator, so that every Q-function can be represented.

    Parameters
    ----------
    mdp : MDP
        The model.

    Returns
    -------
    sparse array
        The identity matrix.
    """
    return _indicators(np.arange(require("mdp", mdp, MDP).n_pairs))


def aggregation(mdp: MDP, groups: int | ArrayLike) -> Matrix:
    """Give each group of states one indicator per action.

    Parameters
    ----------
    mdp : MDP
        The model.
    groups : int or array_like
        A group label for each state, or the number of groups of consecutive states.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair.
    """
    require("mdp", mdp, MDP)
    groups = in_model_order(mdp.space, "groups", groups)[0]
    if np.ndim(groups) == 0:
        labels = np.arange(mdp.n_states) * min(as_count("groups", groups), mdp.n_states) // mdp.n_states
    elif np.shape(groups) in ((mdp.n_states,), (mdp.n_states - mdp.space.has_end,)):
        labels = np.unique(groups, return_inverse=True)[1]
        labels = np.append(labels, labels.max() + 1)  # for an end state that was left out
    else:
        raise InputError(f"groups must be a count or {mdp.n_states} labels, but has shape {np.shape(groups)}")
    cells = labels[mdp.pair_states] * mdp.n_actions + mdp.pair_actions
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
    given = feature_rows(require("mdp", mdp, MDP), "state_features", state_features)[0]
    given = padded(given, mdp.n_states) if given.shape[0] == mdp.n_states - mdp.space.has_end else given
    table = sparse.csr_array(as_features(given, mdp.n_states))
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


def _unit_coordinates(mdp: MDP) -> Array:
    """Coordinates scaled to [0, 1]; the position in the list of states where the MDP has none."""
    require("mdp", mdp, MDP)
    points = np.arange(mdp.n_states, dtype=float)[:, None] if mdp.coordinates is None else mdp.coordinates
    points = points[~np.isnan(points).any(axis=1)]
    if not len(points):
        raise InputError("every state has a NaN among its coordinates")
    extent = np.ptp(points, axis=0)
    return np.asarray((points - points.min(axis=0))[:, extent > 0] / extent[extent > 0])


def _on_located_states(mdp: MDP, values: Array) -> Matrix:
    """States without coordinates (NaN), such as an episode's end, share one indicator instead."""
    if mdp.coordinates is None or len(values) == mdp.n_states:
        return per_action(mdp, values)
    located = ~np.isnan(mdp.coordinates).any(axis=1)
    table = np.zeros((mdp.n_states, values.shape[1] + 1))
    table[located, :-1], table[~located, -1] = values, 1.0
    return per_action(mdp, table)


def _lattice(mdp: MDP, per_axis: int, axes: int) -> Array:
    count = _shape(mdp, per_axis**axes)[1]
    return np.array(list(itertools.product(range(per_axis), repeat=axes)), dtype=float).reshape(count, axes)


def polynomial(mdp: MDP, degree: int) -> Matrix:
    """Build all polynomials of the states' coordinates up to a total degree, in a Chebyshev basis.

    The coordinates are `mdp.coordinates` scaled to [0, 1], or the states' positions if the model has none.

    Parameters
    ----------
    mdp : MDP
        The model.
    degree : int
        The largest total degree.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair. Each action has its own copy of the columns.
    """
    degree, angles = as_count("degree", degree, 0), np.arccos(2 * _unit_coordinates(mdp) - 1)
    axes = angles.shape[1]
    _shape(mdp, math.comb(degree + axes, axes))
    terms = itertools.combinations_with_replacement(range(axes + 1), degree)
    powers = (np.bincount(np.array(term, dtype=int), minlength=axes + 1)[1:] for term in terms)
    return _on_located_states(mdp, np.column_stack([np.cos(angles * power).prod(axis=1) for power in powers]))


def fourier(mdp: MDP, order: int) -> Matrix:
    """Build the Fourier basis cos(pi c.x) on the states' coordinates x.

    The coordinates are `mdp.coordinates` scaled to [0, 1], or the states' positions if the model has none.

    Parameters
    ----------
    mdp : MDP
        The model.
    order : int
        The largest entry of c. Every vector of whole numbers from 0 to this is used.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair. Each action has its own copy of the columns.
    """
    points = _unit_coordinates(mdp)
    frequencies = _lattice(mdp, as_count("order", order, 0) + 1, points.shape[1])
    return _on_located_states(mdp, np.cos(np.pi * points @ frequencies.T))


def radial(mdp: MDP, centres: int, width: float = 1.0) -> Matrix:
    """Build a constant and Gaussian bumps on a regular lattice over the states' coordinates.

    The coordinates are `mdp.coordinates` scaled to [0, 1], or the states' positions if the model has none.

    Parameters
    ----------
    mdp : MDP
        The model.
    centres : int
        The number of bumps along each axis.
    width : float, default 1.0
        The standard deviation of a bump, in spacings of the lattice.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair. Each action has its own copy of the columns.
    """
    centres, points = as_count("centres", centres), _unit_coordinates(mdp)
    lattice = _lattice(mdp, centres, points.shape[1]) + 0.5
    squares = np.zeros((len(points), len(lattice)))
    for axis in range(points.shape[1]):
        squares += (centres * points[:, axis, None] - lattice[:, axis]) ** 2
    bumps = np.exp(-squares / (2 * as_positive("width", width) ** 2))
    return _on_located_states(mdp, np.c_[np.ones(len(points)), bumps])


def laplacian(mdp: MDP, count: int) -> Matrix:
    """Build the smoothest eigenvectors of the Laplacian of the graph that joins states to their successors.

    Parameters
    ----------
    mdp : MDP
        The model.
    count : int
        The number of eigenvectors.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair. Each action has its own copy of the columns.
    """
    from scipy.sparse import csgraph

    if (count := _shape(mdp, count)[1]) > mdp.n_states:
        raise InputError(f"there are only {mdp.n_states} Laplacian eigenvectors, one per state, not {count}")
    links = _indicators(mdp.pair_states).T @ mdp.successors
    graph = sparse.csr_array(csgraph.laplacian(((links + links.T) > 0).astype(float)))
    return per_action(mdp, _lowest_eigenvectors(graph, count) * math.sqrt(mdp.n_states))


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
