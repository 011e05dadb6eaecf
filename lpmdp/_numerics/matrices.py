"""The few operations that differ between dense and sparse matrices."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from lpmdp._arguments.limits import check_size
from lpmdp.typing import Array, Indices, Matrix

type Rows = Indices | slice

EPS = float(np.finfo(float).eps)
ALL = slice(None)
_CHUNK_ENTRIES = 2**15


def dense(matrix: Matrix) -> Array:
    """The matrix as a NumPy array."""
    if sparse.issparse(matrix):
        check_size("array entries", math.prod(matrix.shape), "a dense copy of a sparse matrix")
        matrix = matrix.toarray()
    return np.asarray(matrix)


def fastest_form(matrix: Matrix) -> Matrix:
    """A sparse matrix as an array where it is so small or so full that sparsity does not pay."""
    if sparse.issparse(matrix) and matrix.shape[0] * matrix.shape[1] <= 20_000 + 4 * matrix.nnz:
        return matrix.toarray()
    return matrix


def is_sparse(matrix: Matrix) -> bool:
    """Faster than `scipy.sparse.issparse`, for a matrix known to be of one kind or the other."""
    return not isinstance(matrix, np.ndarray)


def take_rows(matrix: Matrix, rows: Rows) -> Matrix:
    """`matrix[rows]`, without a copy when that is every row."""
    if isinstance(rows, slice):
        return matrix if rows == ALL else matrix[rows]
    return matrix[rows] if is_sparse(matrix) else matrix.take(rows, axis=0)


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    """`diag(factors) @ matrix`."""
    if not is_sparse(matrix):
        return matrix * factors[:, None]
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def row_chunks(matrix: Matrix, count: int | None = None, multiple: int = 1) -> Iterator[slice]:
    """Ranges over all rows, or over `count` of them, whose copies stay in cache. One if it is sparse."""
    rows, columns = matrix.shape[0] if count is None else count, matrix.shape[1]
    step = multiple * max(_CHUNK_ENTRIES // max(columns, 1), 4 * columns)
    if is_sparse(matrix) or rows <= 2 * step:
        yield ALL
    else:
        yield from (slice(start, start + step) for start in range(0, rows, step))


def within(rows: Rows, part: slice) -> Rows:
    """A part of a set of rows."""
    return part if isinstance(rows, slice) else rows[part]


def spread_out(values: Array, rows: Rows, length: int) -> Array:
    """A vector with the given values on some rows, and 0 on the others."""
    if isinstance(rows, slice):
        return values
    vector = np.zeros(length)
    vector[rows] = values
    return vector


def product_sizes(matrix: Matrix, vector: Array) -> Array:
    """`abs(matrix) @ abs(vector)`, with no copy of the whole matrix."""
    vector = np.abs(vector)
    if is_sparse(matrix) and matrix.data.min(initial=0) >= 0:
        return np.asarray(matrix @ vector)
    return np.concatenate([abs(take_rows(matrix, rows)) @ vector for rows in row_chunks(matrix)])


def product_rounding(matrix: Matrix, vector: Array) -> Array:
    """An entrywise bound on the rounding error of `matrix @ vector`."""
    terms = np.diff(matrix.indptr) if sparse.issparse(matrix) else np.count_nonzero(vector)
    return np.asarray((terms + 1) * (EPS / 2) * product_sizes(matrix, vector))


def largest_entries(matrix: Matrix, axis: int) -> Array:
    """`abs(matrix).max(axis)`, which copies a dense matrix and is several times slower for a sparse one."""
    if not is_sparse(matrix):
        return np.asarray(np.maximum(matrix.max(axis, initial=0.0), -matrix.min(axis, initial=0.0)))
    sizes = np.zeros(matrix.shape[1 - axis])
    places = np.repeat(np.arange(len(sizes)), np.diff(matrix.indptr)) if axis else matrix.indices
    np.maximum.at(sizes, places, np.abs(matrix.data))
    return sizes


def sup(vector: Array) -> float:
    """The largest absolute entry."""
    return float(np.maximum.reduce(np.abs(vector), axis=None))
