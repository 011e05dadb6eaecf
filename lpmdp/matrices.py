"""Array types, and the few operations that differ between dense and sparse matrices."""

from collections.abc import Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lpmdp.limits import check_size

Array: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Rows: TypeAlias = Indices | slice
Matrix: TypeAlias = Any  # a two-dimensional Array or a scipy.sparse.csr_array
Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator

EPS = float(np.finfo(float).eps)
ALL = slice(None)
_CHUNK_ENTRIES = 2**18
_T = TypeVar("_T")


def frozen(matrix: _T) -> _T:
    """Make an array or a sparse matrix read-only, in place."""
    held: Any = matrix
    for part in (held.data, held.indices, held.indptr) if sparse.issparse(held) else (held,):
        part.flags.writeable = False
    return matrix


def dense(matrix: Matrix) -> Array:
    """The matrix as a NumPy array."""
    if sparse.issparse(matrix):
        check_size("array entries", matrix.shape[0] * matrix.shape[1], "a dense copy of a sparse matrix")
        matrix = matrix.toarray()
    return np.asarray(matrix)


def fastest_form(matrix: Matrix) -> Matrix:
    """A sparse matrix as an array where it is so small or so full that sparsity does not pay."""
    if sparse.issparse(matrix) and matrix.shape[0] * matrix.shape[1] <= 20_000 + 4 * matrix.nnz:
        return matrix.toarray()
    return matrix


def take_rows(matrix: Matrix, rows: Rows) -> Matrix:
    """`matrix[rows]`, without a copy when that is every row."""
    if isinstance(rows, slice):
        return matrix if rows == ALL else matrix[rows]
    return matrix[rows] if sparse.issparse(matrix) else matrix.take(rows, axis=0)


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    """`diag(factors) @ matrix`."""
    if not sparse.issparse(matrix):
        return matrix * factors[:, None]
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def row_chunks(matrix: Matrix, count: int | None = None) -> Iterator[slice]:
    """Ranges over all rows, or over `count` of them, whose copies stay in cache. One if it is sparse."""
    rows, columns = matrix.shape[0] if count is None else count, matrix.shape[1]
    step = max(_CHUNK_ENTRIES // max(columns, 1), 4 * columns)
    if sparse.issparse(matrix) or rows <= step:
        yield ALL
    else:
        yield from (slice(start, start + step) for start in range(0, rows, step))


def weighted_gram(matrix: Matrix, weights: Array) -> Matrix:
    """`matrix' diag(weights) matrix`, for weights of any sign."""
    total = None
    for rows in row_chunks(matrix):
        part = take_rows(matrix, rows)
        product = part.T @ scale_rows(part, weights[rows])
        total = product if total is None else total + product
    return total


def product_rounding(matrix: Matrix, vector: Array) -> Array:
    """An entrywise bound on the rounding error of `matrix @ vector`."""
    terms = np.diff(matrix.indptr) if sparse.issparse(matrix) else np.count_nonzero(vector)
    sizes = np.concatenate([abs(take_rows(matrix, rows)) @ np.abs(vector) for rows in row_chunks(matrix)])
    return np.asarray((terms + 1) * (EPS / 2) * sizes)


def sup(vector: Array) -> float:
    """The largest absolute entry."""
    return float(max(vector.max(), -vector.min())) + 0.0
