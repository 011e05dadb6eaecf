"""Bases on the coordinates of the states."""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy import sparse

from lpmdp._arguments.checks import as_count, as_positive, require
from lpmdp._arguments.limits import check_size
from lpmdp._labels import listed, notice
from lpmdp.errors import InputError
from lpmdp.features.general import checked_shape, per_action
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Indices, Matrix


def _positions(mdp: MDP) -> Array:
    """The states' positions in their list, which stand in where there are no coordinates."""
    labels = mdp.state_labels[: mdp.n_states - mdp.space.has_end]
    if not isinstance(labels, range):
        tuples = [label for label in labels if isinstance(label, tuple)]
        if tuples:
            raise InputError(
                f"the states {listed(tuples, 3)} are not all tuples of equally many finite numbers, so they "
                "give no coordinates; give the model coordinates"
            )
        first = labels[0]
        if not isinstance(first, int) or labels != tuple(range(first, first + len(labels))):
            notice("the model has no coordinates, so the basis follows the order of %s", listed(labels))
    return np.arange(mdp.n_states, dtype=float)[:, None]


def _unit_coordinates(mdp: MDP) -> Array:
    """Coordinates scaled to [0, 1]; the position in the list of states where the MDP has none."""
    require("mdp", mdp, MDP)
    points = _positions(mdp) if mdp.coordinates is None else mdp.coordinates
    points = points[~np.isnan(points).any(axis=1)]
    if not len(points):
        raise InputError("every state has a NaN among its coordinates")
    extent = np.ptp(points, axis=0)
    return np.asarray((points - points.min(axis=0))[:, extent > 0] / extent[extent > 0])


def _on_located_states(mdp: MDP, values: Matrix, on_states: bool) -> Matrix:
    """States without coordinates (NaN), such as an episode's end, share one indicator instead."""
    if mdp.coordinates is not None and values.shape[0] < mdp.n_states:
        unlocated = np.asarray(np.isnan(mdp.coordinates).any(axis=1))
        spread = sparse.eye_array(mdp.n_states, format="csc")[:, ~unlocated] @ values
        is_sparse = sparse.issparse(values)
        values = (
            sparse.hstack([spread, sparse.csr_array(unlocated[:, None])], "csr")
            if is_sparse
            else np.c_[spread, unlocated]
        )
    return values if on_states else per_action(mdp, values)


def _lattice(mdp: MDP, per_axis: int, axes: int) -> Array:
    count = checked_shape(mdp, per_axis**axes)[1]
    return np.array(list(itertools.product(range(per_axis), repeat=axes)), dtype=float).reshape(count, axes)


def polynomial(mdp: MDP, degree: int, *, on_states: bool = False) -> Matrix:
    """Build all polynomials of the states' coordinates up to a total degree, in a Chebyshev basis.

    The coordinates are `mdp.coordinates` scaled to [0, 1], or the states' positions if the model has none.

    Parameters
    ----------
    mdp : MDP
        The model.
    degree : int
        The largest total degree.
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair. Each action has its own copy of the columns.
    """
    degree, angles = as_count("degree", degree, 0), np.arccos(2 * _unit_coordinates(mdp) - 1)
    axes = angles.shape[1]
    checked_shape(mdp, math.comb(degree + axes, axes))
    terms = itertools.combinations_with_replacement(range(axes + 1), degree)
    powers = (np.bincount(np.array(term, dtype=int), minlength=axes + 1)[1:] for term in terms)
    return _on_located_states(
        mdp, np.column_stack([np.cos(angles * power).prod(axis=1) for power in powers]), on_states
    )


def fourier(mdp: MDP, order: int, *, on_states: bool = False) -> Matrix:
    """Build the Fourier basis cos(pi c.x) on the states' coordinates x.

    The coordinates are `mdp.coordinates` scaled to [0, 1], or the states' positions if the model has none.

    Parameters
    ----------
    mdp : MDP
        The model.
    order : int
        The largest entry of c. Every vector of whole numbers from 0 to this is used.
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair. Each action has its own copy of the columns.
    """
    points = _unit_coordinates(mdp)
    frequencies = _lattice(mdp, as_count("order", order, 0) + 1, points.shape[1])
    return _on_located_states(mdp, np.cos(np.pi * points @ frequencies.T), on_states)


def radial(mdp: MDP, centres: int, width: float = 1.0, *, on_states: bool = False) -> Matrix:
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
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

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
    return _on_located_states(mdp, np.c_[np.ones(len(points)), bumps], on_states)


def tiles(mdp: MDP, per_axis: int, tilings: int = 8, *, on_states: bool = False) -> Matrix:
    """Build a tile coding: several shifted grids over the coordinates, with an indicator for each tile.

    The coordinates are `mdp.coordinates` scaled to [0, 1], or the states' positions if the model has none.
    Each grid is shifted from the last by (1, 3, 5, ...) / tilings of a tile. Empty tiles are left out.

    Parameters
    ----------
    mdp : MDP
        The model.
    per_axis : int
        The number of tiles that span each axis.
    tilings : int, default 8
        The number of grids.
    on_states : bool, default False
        Whether to give one row per state, for `Problem.on_states`.

    Returns
    -------
    sparse array
        The features, with one row per state-action pair. Each action has its own copy of the columns.
    """
    points, tilings = _unit_coordinates(mdp), as_count("tilings", tilings)
    check_size("array entries", mdp.n_pairs * tilings, "features")
    check_size("coupled features", per_axis := as_count("per_axis", per_axis), "the tiles of one axis")
    scaled, strides, columns = (
        points * per_axis * (1 - 1e-9),
        2 * np.arange(points.shape[1]) + 1,
        list[Indices](),
    )
    for tiling in range(tilings):
        cells = (scaled + tiling * strides % tilings / tilings).astype(int)
        numbers = np.unique(np.c_[np.zeros(len(cells), int), cells], axis=0, return_inverse=True)[1].ravel()
        columns.append(numbers + (columns[-1].max() + 1 if columns else 0))
    entries = (
        np.ones(len(points) * tilings),
        np.transpose(columns).ravel(),
        tilings * np.arange(len(points) + 1),
    )
    return _on_located_states(mdp, sparse.csr_array(entries), on_states)
