"""The directions in which a fit may still move, once the values of some rows are settled.

Rows are settled by Gaussian elimination on the columns. An entry that cancels is set to exactly 0, and any
other is kept however small it is: at a large p, a large residual pulls even on the far tail of a feature.
"""

import numpy as np
from scipy import sparse

from lpmdp._numerics.matrices import fastest_form, is_sparse, largest_entries, row_chunks
from lpmdp.typing import Array, Indices, Matrix

# A sum stands for an exact 0 if it is below this share of its terms, and no more than the rounding that
# entries of size 1 gather. Small terms may be left of an earlier cancellation, so the share is not tiny.
_CANCELLED, _GATHERED_ROUNDING = 1e-5, 1e-9
_TINY = 1e-280
_BATCH = 128  # rows that are eliminated as one dense table


class FreeMoves:
    """The free directions, as the columns of `matrix`, which is overwritten.

    Attributes
    ----------
    rows
        The rows of the fit that they move, which are the rows of `matrix`.
    reach
        The largest entry in each of these rows.
    """

    def __init__(self, matrix: Matrix, rows: Indices) -> None:
        reach = largest_entries(matrix, axis=1)
        moved = np.flatnonzero(reach > _TINY)
        self.matrix = fastest_form(matrix if len(moved) == len(rows) else matrix[moved])
        self.rows, self.reach = rows[moved], reach[moved]

    def rescale(self) -> None:
        """Bring each direction's largest entry close to 1, by a power of 2, which rounds nothing."""
        sizes = np.exp2(np.ceil(np.log2(largest_entries(self.matrix, axis=0) + _TINY)))
        if is_sparse(self.matrix):
            self.matrix.data /= sizes[self.matrix.indices]
        else:
            self.matrix /= sizes
        self.reach = largest_entries(self.matrix, axis=1)

    def part(self, chosen: Indices) -> tuple[Matrix, Indices]:
        """Some rows, each divided by its reach, on the columns that they use, and those columns."""
        part = self.matrix[chosen]
        if not is_sparse(part):
            columns = np.flatnonzero(part.any(axis=0))
            return part[:, columns] / self.reach[chosen, None], columns
        columns, positions = np.unique(part.indices, return_inverse=True)
        entries = part.data / np.repeat(self.reach[chosen], np.diff(part.indptr))
        shape = len(chosen), len(columns)
        return fastest_form(sparse.csr_array((entries, positions, part.indptr), shape)), columns

    def settled(self, least_pivots: Array) -> FreeMoves:
        """The directions that move no row of the fit by as much as its entry of `least_pivots`."""
        free = self
        while len(chosen := np.flatnonzero(free.reach >= least_pivots[free.rows])[:_BATCH]):
            table, columns = free.part(chosen)
            table = table.toarray() if is_sparse(table) else table
            pivots, mixes = _eliminate(table, least_pivots[free.rows[chosen]] / free.reach[chosen])
            basis = _remaining_directions(free.matrix.shape[1], columns, pivots, mixes)
            free = FreeMoves(_mixed(free.matrix, basis), free.rows)
        free.rescale()  # only now, since the descent has not seen a direction at its new size
        return free


def _without_cancelled(sums: Matrix, terms: Matrix) -> Matrix:
    """`terms` has the size of the terms of each sum, and is overwritten."""
    entries = terms.data if is_sparse(terms) else terms
    np.minimum(_CANCELLED * entries, _GATHERED_ROUNDING, out=entries)
    return sums * (abs(sums) > terms)


def _mixed(matrix: Matrix, basis: Matrix) -> Matrix:
    """`matrix @ basis`, in which what cancels is 0."""
    if is_sparse(matrix):
        return _without_cancelled(matrix @ basis, abs(matrix) @ abs(basis))
    mixed, sizes = np.empty((len(matrix), basis.shape[1])), abs(basis)
    for rows in row_chunks(matrix):
        mixed[rows] = _without_cancelled(matrix[rows] @ basis, abs(matrix[rows]) @ sizes)
    return mixed


def _eliminate(table: Array, least_pivots: Array) -> tuple[list[int], Array]:
    """The pivot columns, and how much of each has to be added to every other column to clear their rows."""
    n_rows, pivots = len(table), list[int]()
    # Below the table, each pivot column gets a row that follows its coefficient through the elimination.
    table = np.vstack([table, np.zeros_like(table)])
    while True:
        sizes = np.abs(table[:n_rows]) / least_pivots[:, None]
        row, column = np.unravel_index(sizes.argmax(), sizes.shape)
        if pivots and sizes[row, column] < 1:
            return pivots, table[n_rows : n_rows + len(pivots)]
        table[n_rows + len(pivots), column] = 1.0
        pivots.append(int(column))
        rows, columns = table[:, column].nonzero()[0], table[row].nonzero()[0]
        old = table[rows[:, None], columns]
        taken = np.outer(table[rows, column], table[row, columns] / table[row, column])
        table[rows[:, None], columns] = _without_cancelled(old - taken, np.abs(old))


def _remaining_directions(width: int, columns: Indices, pivots: list[int], mixes: Array) -> Matrix:
    """A column for each direction that is no pivot: itself, and its mix of the pivots."""
    others = np.delete(np.arange(width), columns[pivots])
    pivot, mixed = mixes.nonzero()
    rows = np.concatenate([others, columns[pivots][pivot]])
    places = np.concatenate([np.arange(len(others)), np.searchsorted(others, columns[mixed])])
    entries = np.concatenate([np.ones(len(others)), mixes[pivot, mixed]])
    return sparse.csr_array((entries, (rows, places)), (width, len(others)))
