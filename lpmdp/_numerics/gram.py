"""Weighted Gram matrices, of which every Newton and interior-point step needs one."""

import numpy as np
from scipy import sparse

from lpmdp._numerics.matrices import ALL, Rows, is_sparse, row_chunks, scale_rows, take_rows, within
from lpmdp.typing import Array, Indices, Matrix

_PANEL_ROWS = 384
_LARGEST_DENSE_GRAM = 2500  # columns
# Rough costs in nanoseconds: a term of a sparse product and of a dense one, an entry moved, and a call.
_SPARSE_TERM, _DENSE_TERM, _MOVE, _CALL = 3.0, 0.015, 2.0, 40_000.0


def weighted_gram(matrix: Matrix, weights: Array, rows: Rows = ALL) -> Matrix:
    """`matrix[rows]' diag(weights) matrix[rows]`, for weights of any sign. It is dense if that is faster.

    Weights in single precision ask for the product in single precision, which takes half the time.
    """
    if is_sparse(matrix):
        matrix = take_rows(matrix, rows)
        return _by_panels(matrix, weights) if _panels_pay(matrix) else matrix.T @ scale_rows(matrix, weights)
    total = None
    for part in row_chunks(matrix, len(weights)):
        product = _dense_gram(take_rows(matrix, within(rows, part)), weights[part])
        total = product if total is None else total + product
    return total


def _dense_gram(block: Array, weights: Array) -> Array:
    if block.size > 4000 and weights.min() >= 0:
        scaled = np.multiply(block, np.sqrt(weights)[:, None], dtype=weights.dtype)
        return scaled.T @ scaled  # NumPy multiplies a matrix by its own transpose in half the time
    return np.asarray(block.T @ (block * weights[:, None]))


def _used_columns(matrix: Matrix, first: int, last: int) -> Indices:
    used = np.zeros(matrix.shape[1], bool)
    used[matrix.indices[matrix.indptr[first] : matrix.indptr[last]]] = True
    return np.flatnonzero(used)


def _panels_pay(matrix: Matrix) -> bool:
    """Neighbouring rows often use the same few columns, on which a dense product beats a sparse one."""
    n_rows, n_columns = matrix.shape
    if n_columns > _LARGEST_DENSE_GRAM:
        return False
    height, counts = min(n_rows, _PANEL_ROWS), np.diff(matrix.indptr).astype(float)
    width = len(_used_columns(matrix, (n_rows - height) // 2, (n_rows + height) // 2))
    panel = width * (width * (height * _DENSE_TERM + 2 * _MOVE) + height * _MOVE) + _CALL
    by_panels = -(-n_rows // _PANEL_ROWS) * panel + n_columns**2
    return bool(by_panels < _SPARSE_TERM * (counts @ counts + 3 * matrix.nnz) + 5 * _CALL)


def _by_panels(matrix: Matrix, weights: Array) -> Array:
    n_rows, n_columns = matrix.shape
    total, position = np.zeros((n_columns, n_columns)), np.zeros(n_columns, matrix.indices.dtype)
    for first in range(0, n_rows, _PANEL_ROWS):
        last = min(first + _PANEL_ROWS, n_rows)
        used, pointers = _used_columns(matrix, first, last), matrix.indptr[first : last + 1]
        position[used], stored = np.arange(len(used)), slice(pointers[0], pointers[-1])
        entries = matrix.data[stored], position[matrix.indices[stored]], pointers - pointers[0]
        panel = sparse.csr_array(entries, shape=(last - first, len(used))).toarray()
        total.ravel()[(used[:, None] * n_columns + used).ravel()] += _dense_gram(
            panel, weights[first:last]
        ).ravel()
    return total
