"""The span of the features, split into blocks that share no row, each with a well-conditioned basis.

At large p a block with small residuals hardly moves the norm, so each is solved at its own scale.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from lpmdp._numerics.cholesky import Solve, cholesky_solver
from lpmdp._numerics.matrices import ALL, EPS, Rows, dense, fastest_form, is_sparse, scale_rows, take_rows
from lpmdp._numerics.rank import (
    FAR_FROM_DEPENDENT,
    LARGEST_PROVABLE_CONDITION,
    SPARSE_CONDITION,
    Columns,
    independent_columns,
    spans_all_columns,
)
from lpmdp.errors import library_failures
from lpmdp.typing import Array, Indices, Matrix

# Nearly dependent features are cut off at these shares of their largest singular value. At the first,
# rounding theta still leaves six digits of the fit. The others may give a projection a closer one.
_CUTS = (1e-10, 1e-12, 1e-14, 1e-15, 3e-16, 1e-16, 3e-17)


class SingularVectors(NamedTuple):
    """A singular value decomposition, as `features @ lift = basis`, with the values over the largest."""

    basis: Array
    lift: Array
    values: Array


@dataclass(frozen=True)
class Block:
    """Part of the span: `scale[rows] * features[rows][:, columns] @ lift` equals `basis`.

    With `starts`, it stands for many one-column blocks at once: column j lives on the run of rows
    that begins at `starts[j]`, and has length 1. With `singular`, the features are nearly dependent,
    and `basis` has only their leading singular vectors.
    """

    rows: Rows
    columns: Indices
    basis: Matrix
    lift: Matrix
    condition: float
    starts: Indices | None = None
    features: Matrix = None  # independent columns that span the block, with their exact zeros, unscaled
    singular: SingularVectors | None = None
    null: Array | None = None  # orthonormal coefficients that give 0, and that `lift` has not removed
    is_whitened: bool = True  # the basis is close to orthonormal

    def cut_at(self, cut: float) -> Block:
        """The block with the singular vectors above a share of the largest value."""
        if self.singular is None:
            return self
        kept = slice(np.count_nonzero(self.singular.values > cut))
        basis, lift = np.ascontiguousarray(self.singular.basis[:, kept]), self.singular.lift[:, kept]
        return replace(self, basis=basis, lift=lift, condition=1 / cut)

    @cached_property
    def _gram_solver(self) -> Solve | None:
        """For basis' basis, unless that is the identity to rounding."""
        if self.starts is not None or self.singular or (self.condition < 30 and self.is_whitened):
            return None
        return cholesky_solver(self.transposed @ self.basis, 0.0, directly=True)

    def coefficients(self, coordinates: Matrix) -> Matrix:
        """The shortest coefficients of the block's columns, for one vector of coordinates or several."""
        lifted = self.lift @ coordinates
        return lifted if self.null is None else lifted - self.null @ (self.null.T @ lifted)

    @cached_property
    def transposed(self) -> Matrix:
        return self.basis.T

    def from_moments(self, moments: Matrix) -> Matrix:
        """Solve the normal equations, for one vector of moments basis' y or a matrix of them."""
        return moments if self._gram_solver is None else self._gram_solver(dense(moments))

    def least_squares(self, vector: Array) -> Array:
        """The coordinates of the orthogonal projection of a vector over this block's rows."""
        return np.asarray(self.from_moments(self.transposed @ vector))


class Span:
    """The span of `diag(scale) @ features`.

    Attributes
    ----------
    kept
        Columns that form a basis. The others are combinations of them, to rounding.
    blocks
        The parts of the span. Rows on which every feature is 0 are in none.
    condition
        The factor by which the bases magnify rounding errors.
    is_complete
        False if features are so nearly dependent that the blocks leave out part of their span.
    """

    def __init__(self, features: Matrix, scale: Array | None = None) -> None:
        self.features = features
        self.scale = np.ones(features.shape[0]) if scale is None else scale
        with library_failures("factorising the features"):
            found = list(_blocks(features, self.scale, uncover=True))
        self.blocks = [block for block, _ in found if block.basis.shape[1]]
        self.kept = np.unique(np.concatenate([np.zeros(0, int), *(kept for _, kept in found)]))
        self.rank = len(self.kept)
        self.is_complete = all(block.singular is None for block in self.blocks)

    @property
    def condition(self) -> float:
        return max((block.condition for block in self.blocks), default=1.0)

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether the features' conditioning can be the reason for an open gap."""
        return self.condition > FAR_FROM_DEPENDENT

    def finer_cuts(self) -> Iterator[Span]:
        """Spans that keep more and more of the singular vectors of nearly dependent features."""
        widths = [block.basis.shape[1] for block in self.blocks]
        for cut in _CUTS[1:]:
            finer = copy(self)
            vars(finer).pop("joint_basis", None)
            finer.blocks = [block.cut_at(cut) for block in self.blocks]
            if widths != (widths := [block.basis.shape[1] for block in finer.blocks]):
                yield finer

    @cached_property
    def row_groups(self) -> Indices:
        """A label for each row, which it shares with the rows whose fit is tied to its own."""
        groups, count = np.zeros(len(self.scale), int), 1
        for block in self.blocks:
            groups[block.rows] = count + (0 if block.starts is None else block.basis.indices)
            count += 1 if block.starts is None else len(block.starts)
        return groups

    def theta(self, coordinates: Sequence[Array]) -> Array:
        """The shortest coefficient vector with the given coordinates in each block."""
        theta = np.zeros(self.features.shape[1])
        for block, part in zip(self.blocks, coordinates, strict=True):
            theta[block.columns] += block.coefficients(part)
        return theta

    def least_squares(self, vector: Array) -> list[Array]:
        """The coordinates, block by block, of the orthogonal projection of a vector."""
        return [block.least_squares(vector[block.rows]) for block in self.blocks]

    def theta_for(self, x: Array) -> Array:
        """The theta with features @ theta = joint_basis @ x, for a span whose rows are all scaled alike."""
        return self.joint_theta(x * self.scale[0])

    def joint_theta(self, x: Array) -> Array:
        """The shortest theta with scale * (features @ theta) = joint_basis @ x."""
        ends = np.cumsum([block.basis.shape[1] for block in self.blocks], dtype=int)
        return self.theta(np.split(x, ends)[:-1])

    def coordinates_of(self, vector: Array) -> Array:
        """The x for which joint_basis @ x is closest to a vector."""
        return np.concatenate(self.least_squares(vector))

    @cached_property
    def joint_lift(self) -> Matrix:
        """The sparse matrix for which scale * (features @ joint_lift) is `joint_basis`."""
        placing = sparse.eye_array(self.features.shape[1], format="csc")
        lifts = [placing[:, block.columns] @ sparse.csc_array(block.lift) for block in self.blocks]
        return sparse.hstack([placing[:, :0], *lifts], format="csr")

    @cached_property
    def joint_basis(self) -> Matrix:
        """All the blocks' bases side by side, over all rows."""
        n_rows = len(self.scale)
        if not self.blocks:
            return np.zeros((n_rows, 0))
        if isinstance(self.blocks[0].rows, slice):
            return self.blocks[0].basis
        stacked = sparse.block_diag([sparse.coo_array(block.basis) for block in self.blocks], format="coo")
        rows = np.concatenate([np.asarray(block.rows) for block in self.blocks])
        entries = stacked.data, (rows[stacked.row].astype(np.int32), stacked.col.astype(np.int32))
        return fastest_form(sparse.csr_array(entries, shape=(n_rows, stacked.shape[1])))


def _component_labels(matrix: Matrix) -> tuple[Indices, Indices]:
    """Label rows and columns by the group of columns that share rows. Empty rows get -1."""
    counts = np.diff(matrix.indptr)
    leaders = matrix.indices[matrix.indptr[:-1][counts > 0]]
    column_labels = np.arange(matrix.shape[1])
    if counts.max() > 1:
        from scipy.sparse.csgraph import connected_components

        links = np.ones(matrix.nnz, bool), (np.repeat(leaders, counts[counts > 0]), matrix.indices)
        graph = sparse.csr_array(links, shape=(matrix.shape[1],) * 2)
        column_labels = connected_components(graph, directed=False)[1]
    row_labels = np.full(matrix.shape[0], -1)
    row_labels[counts > 0] = column_labels[leaders]
    return row_labels, column_labels


def _members(labels: Indices, chosen: Indices) -> list[Indices]:
    order = np.argsort(labels, kind="stable")
    begins, ends = (np.searchsorted(labels[order], chosen + shift) for shift in (0, 1))
    return [order[begin:end] for begin, end in zip(begins, ends, strict=True)]


def _blocks(features: Matrix, scale: Array, uncover: bool) -> Iterator[tuple[Block, Indices]]:
    """Each block, with the independent columns behind it."""
    n_rows, n_columns = features.shape
    if not sparse.issparse(features) and n_columns > 1 and (features[0].all() or features.all(axis=1).any()):
        yield from _coupled(features, scale, uncover)
        return
    matrix = sparse.csr_array(features)
    row_labels, column_labels = _component_labels(matrix)
    widths = np.bincount(column_labels)
    if len(lone := np.flatnonzero((row_labels >= 0) & (widths[row_labels] == 1))):
        block = _one_column_blocks(matrix, scale, lone)
        yield block, block.columns
    wide = np.flatnonzero(widths > 1)
    last: tuple[Array, ...] = ()
    for rows, columns in zip(_members(row_labels, wide), _members(column_labels, wide), strict=True):
        whole = len(rows) == n_rows and len(columns) == n_columns
        part = matrix if whole else matrix[rows][:, columns]
        # The copies of the features for each action are factorised once, and share their memory.
        content = part.indptr, part.indices, part.data, scale[rows]
        if not last or not all(map(np.array_equal, content, last)):
            found, last = list(_coupled(fastest_form(part), scale[rows], uncover)), content
        for block, kept in found:
            placed = replace(block, rows=block.rows if whole else rows[block.rows], columns=columns)
            vars(placed)["_gram_solver"] = block._gram_solver
            yield placed, columns[kept]


def _one_column_blocks(matrix: Matrix, scale: Array, rows: Indices) -> Block:
    rows = rows[np.argsort(matrix.indices[matrix.indptr[rows]], kind="stable")]
    entries = matrix.indptr[rows]
    is_first = np.diff(matrix.indices[entries], prepend=-1) > 0
    starts, groups = np.flatnonzero(is_first), np.cumsum(is_first, dtype=np.int32) - 1
    values = matrix.data[entries] * scale[rows]
    largest = np.maximum.reduceat(np.abs(values), starts)
    lengths = largest * np.sqrt(np.add.reduceat((values / largest[groups]) ** 2, starts))
    basis = sparse.csr_array((values / lengths[groups], groups, np.arange(len(rows) + 1, dtype=np.int32)))
    return Block(rows, matrix.indices[entries[starts]], basis, sparse.diags_array(1 / lengths), 1.0, starts)


def _coupled(features: Matrix, scale: Array, uncover: bool) -> Iterator[tuple[Block, Indices]]:
    """The blocks of columns that share rows. Rank is decided without the weights, which cannot change it."""
    split = independent_columns(features)
    kept, given, columns = split.kept, features, np.arange(features.shape[1])
    if not spans_all_columns(features, split):
        yield _truncated(given, scale), kept
        return
    features, null = features[:, split.kept] if len(split.dropped) else features, None
    if is_sparse(features) and (split.whitening is None or split.condition < SPARSE_CONDITION):
        # A dense lift would be far larger than the features.
        lift = sparse.eye_array(len(columns), format="csc")[:, kept]
        null = np.linalg.qr(split.null_space())[0] if len(split.dropped) else None
    else:
        lift = split.least_norm_lift()
    if uncover and (hidden := _uncovered(features, split)):
        recoded, recoding = hidden
        for block, _ in _blocks(recoded, scale, uncover=False):
            outer, singular = lift @ recoding[:, block.columns], block.singular
            singular = singular and singular._replace(lift=outer @ singular.lift)
            block = replace(block, columns=columns, lift=outer @ block.lift, singular=singular)
            yield replace(block, condition=block.condition * 64 * split.condition), kept
        return

    unscaled, factor = features, float(scale[0])
    if scale.min() < scale.max():
        features, factor = scale_rows(features, scale), 1.0
        split = independent_columns(features)
        if len(split.dropped) or split.condition > LARGEST_PROVABLE_CONDITION:
            # Some direction is seen only by rows that weigh less than rounding.
            yield _truncated(given, scale), kept
            return
    # Whitening would fill in the zeros, which keep the minimisers' steps cheap.
    has_zeros = is_sparse(features) or 12 * np.count_nonzero(features) < features.size
    if is_whitened := not has_zeros or split.condition >= SPARSE_CONDITION:
        whitening, features = split.whitening, dense(features)
    else:
        whitening = sparse.diags_array(1 / np.sqrt((features * features).sum(axis=0)))
    basis = features @ whitening
    basis, lift = basis if is_sparse(basis) else np.ascontiguousarray(basis), lift @ whitening / factor
    yield (
        Block(
            ALL, columns, basis, lift, split.condition, features=unscaled, null=null, is_whitened=is_whitened
        ),
        kept,
    )


def _truncated(features: Matrix, scale: Array) -> Block:
    scaled = dense(features) * scale[:, None]
    largest = np.abs(scaled).max(axis=0)
    units = largest * np.linalg.norm(scaled / largest, axis=0)
    left, values, right = linalg.svd(scaled / units, full_matrices=False, check_finite=False)
    kept = values > _CUTS[-1] * values[0]
    lift = right[kept].T / values[kept] / units[:, None]
    singular = SingularVectors(left[:, kept], lift, values[kept] / values[0])
    return Block(ALL, np.arange(features.shape[1]), None, None, np.inf, singular=singular).cut_at(_CUTS[0])


def _uncovered(features: Matrix, split: Columns) -> tuple[Matrix, Array] | None:
    """A sparse recoding `features @ recoding` that shows blocks which the given columns hide, if any.

    Groups coded as [constant, indicator] are an example. The basis that is the identity on some rows
    has the zeros of any such coding.
    """
    if sparse.issparse(features) or split.condition > FAR_FROM_DEPENDENT or len(split.kept) < 2:
        return None
    noise = 64 * EPS * split.condition
    # Rows of different blocks are orthogonal in an orthonormal basis. As a rule no row is to the first.
    overlaps = np.abs(features @ (split.whitening @ (features[0] @ split.whitening)))
    if overlaps.min() > noise * overlaps.max():
        return None
    basis = features @ split.whitening
    pivots = np.argsort(linalg.lu(basis, p_indices=True, check_finite=False)[0])[: basis.shape[1]]
    inverse = np.linalg.inv(take_rows(basis, pivots))
    basis = basis @ inverse
    basis[np.abs(basis) <= noise * np.abs(basis).max(axis=1, keepdims=True)] = 0.0
    if basis.all(axis=1).any():
        return None
    recoded = sparse.csr_array(basis)
    return (recoded, split.whitening @ inverse) if _component_labels(recoded)[1].max() > 0 else None
