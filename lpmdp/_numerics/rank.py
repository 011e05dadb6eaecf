"""Which columns of a matrix are independent, and how to make them orthonormal."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from lpmdp._arguments.limits import check_size
from lpmdp._numerics.cholesky import Solve, banded_pivots, cholesky_solver
from lpmdp._numerics.matrices import EPS, dense, sup
from lpmdp.typing import Array, Indices, Matrix

FAR_FROM_DEPENDENT = 1e6  # a condition number
LARGEST_PROVABLE_CONDITION = 1e12  # beyond, rounding takes most of any lower bound
NEARLY_DEPENDENT = (
    "the features are nearly dependent, so floats do not fix their best fit; "
    "lpmdp.features.well_conditioned(features) gives a basis for which they do"
)
SPARSE_CONDITION = 1e4  # up to here sparse features are used as they are, and not whitened
_BANDED_FROM = 400  # columns
_FEW_ROUNDINGS = 32 * EPS


@dataclass(frozen=True)
class Columns:
    """A split of the columns: `matrix[:, dropped] = matrix[:, kept] @ dependence`, to rounding.

    `matrix[:, kept] @ whitening` is close to orthonormal. `condition` is the factor by which that
    product magnifies rounding errors. Many local features have no `whitening`, which would be dense, and a
    `gram_solver` in its place.
    """

    kept: Indices
    dropped: Indices
    dependence: Array
    whitening: Matrix
    condition: float
    gram_solver: Solve | None = None

    def solve(self, moments: Array) -> Array:
        """The answer of the kept columns' normal equations."""
        return (
            self.gram_solver(moments) if self.gram_solver else self.whitening @ (self.whitening.T @ moments)
        )

    def null_space(self) -> Array:
        """A basis of the coefficient vectors that give 0, as sparse as the dependence is."""
        basis = np.zeros((len(self.kept) + len(self.dropped), len(self.dropped)))
        basis[self.kept] = -self.dependence
        basis[self.dropped, np.arange(len(self.dropped))] = 1.0
        return basis

    def least_norm_lift(self) -> Array:
        """The map from coefficients of the kept columns to the shortest equivalent over all columns."""
        lift = np.eye(len(self.kept) + len(self.dropped))[:, self.kept]
        if not len(self.dropped):
            return lift
        null = self.null_space()
        null /= np.abs(null).max(axis=0)
        return np.asarray(lift - null @ linalg.lstsq(null, lift)[0])


def _from_triangle(triangle: Array, order: Indices, rank: int, lengths: Array) -> Columns:
    """Read the split off a pivoted triangular factor of the columns scaled by `lengths`."""
    kept, dropped = order[:rank], order[rank:]
    inverse = np.triu(lapack.dtrtri(triangle[:rank, :rank])[0]) if rank else np.zeros((0, 0))
    condition = float(np.sqrt((inverse * inverse).sum()))
    dependence = inverse @ triangle[:rank, rank:]
    # Noise here would tie a column of very different scale into a dependence that it has no part in.
    dependence[np.abs(dependence) < min(64 * EPS * condition, 1e-13)] = 0.0
    dependence *= lengths[dropped] / lengths[kept, None]
    position = np.argsort(kept)
    whitening = inverse / lengths[kept, None]
    return Columns(kept[position], dropped, dependence[position], whitening[position], condition)


def _by_band(gram: Matrix, lengths: Array) -> Columns | None:
    """For local features, whose Gram matrix is banded. Dependent columns have pivots near the shift."""
    units = sparse.diags_array(1 / lengths)
    gram = sparse.csr_array(units @ gram @ units)
    if (pivots := banded_pivots(gram, 1e-13)) is None:
        return None
    kept, dropped = np.flatnonzero(pivots > 1e-7), np.flatnonzero(pivots <= 1e-7)
    rows = gram[kept]
    if (solve := cholesky_solver(rows[:, kept], 0.0, directly=True)) is None:
        return None
    # The mean of z' G^-1 z over random z is the square of the condition that `_from_triangle` gives.
    probes = np.random.default_rng(0).standard_normal((len(kept), 16))
    condition = 2 * math.sqrt(np.vdot(probes, solve(probes)) / 16)
    if not condition < SPARSE_CONDITION:
        return None
    dependence = solve(right := rows[:, dropped].toarray()) if len(dropped) else np.zeros((len(kept), 0))
    if len(dropped):
        dependence += solve(right - rows[:, kept] @ dependence)
    dependence[np.abs(dependence) < 1e-13] = 0.0
    dependence *= lengths[dropped] / (sizes := lengths[kept])[:, None]
    return Columns(kept, dropped, dependence, None, condition, lambda x: (solve((x.T / sizes).T).T / sizes).T)


def _by_cholesky(matrix: Matrix, tolerance: float) -> Columns | None:
    """The fast way, through the Gram matrix. None if the columns are too close to dependent for it."""
    with np.errstate(all="ignore"):
        gram = matrix.T @ matrix
    lengths = np.sqrt(gram.diagonal())
    if sparse.issparse(matrix):
        lengths[np.bincount(matrix.indices, minlength=len(lengths)) == 0] = 1.0
    if not 1e-100 < lengths.min() <= lengths.max() < 1e100:
        return None
    columns = _by_band(gram, lengths) if sparse.issparse(gram) and len(lengths) > _BANDED_FROM else None
    if columns is None:
        triangle, pivots, rank, _ = lapack.dpstrf(dense(gram) / lengths / lengths[:, None], tol=1e-8)
        if rank < len(lengths) and not sparse.issparse(matrix):
            return None
        columns = _from_triangle(np.triu(triangle), pivots - 1, rank, lengths)
    if columns.condition > FAR_FROM_DEPENDENT:
        return None
    if not len(columns.dropped):
        return columns
    # A Gram matrix cannot tell 1e-8 from 0, so test a random mix of the dropped columns on the rows.
    mix = np.random.default_rng(0).uniform(1, 2, len(columns.dropped)) / lengths[columns.dropped]
    probe = columns.null_space() @ mix
    probe[columns.kept] -= columns.solve((matrix.T @ (matrix @ probe))[columns.kept])
    return columns if sup(matrix @ probe) <= tolerance * sup(abs(matrix) @ np.abs(probe)) else None


def spans_all_columns(matrix: Matrix, columns: Columns) -> bool:
    """Whether a lower bound over the kept columns may stand for one over all columns.

    Smooth bases have singular values that fall through eps with no gap. What looks dependent there is a real
    direction, along which a large theta fits better.
    """
    if not len(columns.dropped) or len(columns.kept) == matrix.shape[0]:
        return columns.condition <= LARGEST_PROVABLE_CONDITION
    if columns.condition > FAR_FROM_DEPENDENT:
        return False
    units = dense(abs(matrix).max(axis=0)).ravel()
    scaled, null = matrix * (1 / np.where(units > 0, units, 1.0)), columns.null_space()
    # Each row is judged at its own size: a large theta makes a small row count.
    allowed = _FEW_ROUNDINGS * np.sqrt((scaled * scaled).sum(axis=1))[:, None]
    for part in np.array_split(null, 1 + null.shape[1] // 64, axis=1):
        moments = (matrix.T @ (matrix @ part))[columns.kept]
        part[columns.kept] -= columns.solve(moments)
        if (np.abs(matrix @ part) > allowed * np.abs(part * units[:, None]).max(axis=0)).any():
            return False
    return True


def independent_columns(matrix: Matrix) -> Columns:
    """Split the columns. They are scaled first, and only what is dependent to rounding is dropped."""
    check_size("coupled features", matrix.shape[1], "features that share rows")
    tolerance = EPS * (16 + 2 * np.sqrt(max(matrix.shape)))
    if columns := _by_cholesky(matrix, tolerance):
        return columns
    scaled = np.array(dense(matrix), order="F")
    largest = np.maximum(scaled.max(axis=0), -scaled.min(axis=0))
    largest[largest == 0] = 1.0
    scaled /= largest
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->j", scaled, scaled)), 1.0)
    scaled /= lengths
    square = linalg.qr(scaled, mode="raw", overwrite_a=True, check_finite=False)[1]
    triangle, order = linalg.qr(square, mode="r", pivoting=True, check_finite=False)
    rank = int((np.abs(triangle.diagonal()) > tolerance).sum())
    return _from_triangle(triangle, order, rank, largest * lengths)
