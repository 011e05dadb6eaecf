"""Vectors in twice the precision of a float, each entry with a bound on its error.

A difference of order 1 between values of order 1e15 is lost in floats. Here a number is the sum of two
floats, and sums and products keep what rounding would drop (the error-free transformations of Knuth, Dekker
and Rump).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lpmdp._numerics.matrices import EPS, is_sparse
from lpmdp.typing import Array, Indices, Matrix

_CHUNK_ENTRIES = 2**14  # a chunk and its temporary arrays stay in cache


def _two_sum(first: Array, second: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what its rounding dropped."""
    total = first + second
    taken = total - first
    return total, (first - (total - taken)) + (second - taken)


def _halves(numbers: Array) -> tuple[Array, Array]:
    """Two parts of 26 bits each, whose products are exact. Rounding the bits themselves cannot overflow."""
    high = ((numbers.view(np.int64) + 2**26) & -(2**27)).view(float)
    return high, numbers - high


def _two_product(first: Array, second: Array) -> tuple[Array, Array]:
    """The rounded product, and exactly what its rounding dropped."""
    (a, b), (c, d), rounded = _halves(first), _halves(second), first * second
    return rounded, (((a * c - rounded) + a * d) + b * c) + b * d


@dataclass(frozen=True)
class Twofold:
    """A vector that is within `error` of `high + low`, entry by entry. `high` is that sum as a float."""

    high: Array
    low: Array
    error: Array

    @classmethod
    def of(cls, vector: Array, error: Array | float = 0.0) -> Twofold:
        """A vector of floats, which is exact unless an error is given."""
        zeros = np.zeros(len(vector))
        return cls(np.asarray(vector, float), zeros, zeros + error)

    @property
    def radius(self) -> Array:
        """How far `high` alone can be from the true vector."""
        return np.abs(self.low) + self.error

    def __getitem__(self, rows: Indices) -> Twofold:
        return Twofold(self.high[rows], self.low[rows], self.error[rows])

    def __neg__(self) -> Twofold:
        return Twofold(-self.high, -self.low, self.error)

    def __add__(self, other: Twofold | Array) -> Twofold:
        other = other if isinstance(other, Twofold) else Twofold.of(other)
        high, dropped = _two_sum(self.high, other.high)
        rounding = EPS * (np.abs(dropped) + np.abs(self.low) + np.abs(other.low))
        return Twofold(*_two_sum(high, dropped + (self.low + other.low)), self.error + other.error + rounding)

    def __sub__(self, other: Twofold | Array) -> Twofold:
        return self + -other

    def times(self, factor: float) -> Twofold:
        """The product with one float."""
        high, dropped = _two_product(self.high, np.array([factor]))
        low = factor * self.low
        error = abs(factor) * self.error + EPS * (np.abs(dropped) + np.abs(low))
        return Twofold(*_two_sum(high, dropped + low), error)

    def widened(self, error: Array | float) -> Twofold:
        """The same vector with a further error."""
        return Twofold(self.high, self.low, self.error + error)

    def taken_as_exact(self) -> Twofold:
        """`high + low` itself, for a vector that is ours to choose, such as an iterate."""
        return Twofold(self.high, self.low, np.zeros(len(self.high)))


def _row_sums(
    entries: Array, factors: Twofold, by_row: Callable[[Array], Array], by_entry: Callable[[Array], Array]
) -> list[Array]:
    """Three vectors whose sum is each row's sum of `entries * factors`, and a bound on its error."""
    terms, dropped = _two_product(entries, factors.high)
    size, count = by_row(np.abs(terms)), by_row(1.0 * (entries != 0))
    # Adding and removing a pivot rounds the terms of a row to one grid, on which their sum is exact.
    pivot = by_entry(4 * size)
    coarse = (terms + pivot) - pivot
    error = 5 * EPS**2 * count * (count - 1) * size
    if factors.low.any() or factors.error.any():
        small = entries * factors.low
        error += EPS * (count + 1) * by_row(np.abs(small) + np.abs(dropped))
        error += by_row(np.abs(entries) * factors.error)
        dropped += small
    return [by_row(coarse), by_row(terms - coarse), by_row(dropped), error]


def _chunk_product(matrix: Matrix, vector: Twofold, first: int, last: int) -> list[Array]:
    if not is_sparse(matrix):
        ones = np.ones(matrix.shape[1])
        return _row_sums(matrix[first:last], vector, lambda x: x @ ones, lambda x: x[:, None])
    pointers = matrix.indptr[first : last + 1]
    stored, rows = slice(pointers[0], pointers[-1]), np.repeat(np.arange(last - first), np.diff(pointers))

    def by_row(terms: Array) -> Array:
        return np.bincount(rows, terms, last - first).astype(float, copy=False)

    return _row_sums(matrix.data[stored], vector[matrix.indices[stored]], by_row, lambda x: x[rows])


def precise_product(matrix: Matrix, vector: Twofold | Array) -> Twofold:
    """`matrix @ vector`, for a dense or a CSR matrix. Each row is as accurate as if it stood alone."""
    vector = vector if isinstance(vector, Twofold) else Twofold.of(vector)
    n_rows = matrix.shape[0]
    step = max(_CHUNK_ENTRIES * n_rows // max(matrix.size, 1), 1)
    sums = np.empty((4, n_rows))
    for first in range(0, n_rows, step):
        sums[:, first : first + step] = _chunk_product(matrix, vector, first, min(first + step, n_rows))
    coarse, fine, dropped, error = sums
    return Twofold(*_two_sum(coarse, fine), error) + Twofold.of(dropped)
