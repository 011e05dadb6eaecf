"""L_p norms that neither overflow nor underflow."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_exponent, as_vector, as_weights
from lpmdp._numerics.matrices import ALL, Rows
from lpmdp.typing import Array, Indices

# A row whose p-th power is below exp(-50) of the largest changes no sum of up to 1e7 rows.
_NEGLIGIBLE_LOG = -50.0


def row_scale(weights: Array, p: float) -> Array:
    """w^(1/p): the row factors that turn the weighted norm into the plain one."""
    uniform = weights.min() == weights.max()
    return np.full(len(weights), weights[0] ** (1 / p)) if uniform else np.asarray(weights ** (1 / p))


def conjugate(p: float) -> float:
    """The q with 1/p + 1/q = 1."""
    return math.inf if p == 1 else 1 + 1 / (p - 1)


def _power(ratios: Array, p: float) -> Array:
    """ratios^p. For a whole p, repeated squaring is several times faster than `pow`, and as accurate here."""
    if not 2 < p <= 4096 or len(ratios) < 250 * math.log2(p) or p % 1:
        return ratios**p
    result = ratios.copy()
    for bit in f"{int(p):b}"[1:]:
        result *= result
        if bit == "1":
            result *= ratios
    return result


def significant_powers(sizes: Array, largest: float, p: float) -> tuple[Rows, Array]:
    """The rows that count in a sum of p-th powers, and (size / largest)^p on them."""
    if p > 16 and len(sizes) > 50:
        rows = (sizes >= largest * math.exp(_NEGLIGIBLE_LOG / p)).nonzero()[0]
        if len(rows) < len(sizes):
            return rows, _power(sizes[rows] / largest, p)
    return ALL, _power(sizes / largest, p)


def norm(vector: Array, p: float) -> float:
    """The plain L_p norm, for p in [1, inf]."""
    sizes = np.abs(vector)
    largest = float(sizes.max())
    if p == math.inf or not 0 < largest < math.inf:
        return largest
    return largest * math.pow(significant_powers(sizes, largest, p)[1].sum(), 1 / p)


def weighted_norm(vector: ArrayLike, p: float, weights: ArrayLike | None = None) -> float:
    """Compute (sum_i w_i |x_i|^p)^(1/p) without overflow or underflow.

    At p = inf the weights drop out, and the norm is max |x_i|.

    Parameters
    ----------
    vector : array_like
        The numbers x_i.
    p : float
        The exponent of the norm, from 1 to inf.
    weights : array_like, optional
        Positive weights, which are scaled to sum to 1. None is uniform.

    Returns
    -------
    float
        The norm.

    Examples
    --------
    >>> round(weighted_norm([3e200, -3e200], 100) / 1e200, 12)
    3.0
    """
    vector, p = as_vector("vector", vector), as_exponent(p)
    return norm(vector * row_scale(as_weights(weights, len(vector)), p), p)


def group_norms(vector: Array, starts: Indices, groups: Indices, p: float) -> tuple[Array, Array]:
    """The L_p norm of each run of consecutive rows, and a subgradient of it, of dual norm 1."""
    sizes = np.abs(vector)
    largest = np.maximum.reduceat(sizes, starts)
    ratios = sizes / np.where(largest > 0, largest, 1.0)[groups]
    least = math.exp(-600 / (p - 1)) if 2 < p < 1e15 else 0.0  # a power that underflows is very slow
    slopes = np.maximum(ratios, least) ** (p - 1) * (ratios >= least) if p < math.inf else 1.0 * (ratios == 1)
    totals = np.maximum(np.add.reduceat(slopes * ratios, starts), 1.0)
    return largest * totals ** (1 / p), np.sign(vector) * slopes * (totals ** (1 / p - 1))[groups]


def subgradient(vector: Array, p: float) -> Array:
    """A vector u of dual norm 1 with u.vector = |vector|_p; 0 for the zero vector."""
    return group_norms(vector, np.zeros(1, int), np.zeros(len(vector), int), p)[1]
