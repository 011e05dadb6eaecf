"""Fit a target block by block, each at its own scale."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from lpmdp._numerics.matrices import EPS, dense, fastest_form, scale_rows, sup, take_rows
from lpmdp._numerics.norms import conjugate, group_norms, norm, subgradient
from lpmdp._numerics.rank import independent_columns
from lpmdp._numerics.span import Block, Span
from lpmdp.solvers.descent.continuation import stages_from
from lpmdp.solvers.projection.coupled import FAINT, BlockFit, fit_coupled
from lpmdp.solvers.projection.separate import dual_shares, fit_separate
from lpmdp.typing import Array

_DEEPEST = 24


@dataclass
class BlockFitter:
    """Fits targets on one span. `confirmed` turns False when CVXPY fails on a block."""

    span: Span
    p: float
    depth: int = 0
    confirmed: bool = True
    last_fits: dict[int, tuple[Array, Array]] = field(default_factory=dict)  # by block: target and answer

    def fit(self, target: Array, conic: bool = False, warm: bool = False) -> tuple[Array, Array]:
        """Theta, and a dual vector over all rows."""
        span, p = self.span, self.p
        self.confirmed = True
        scaled = span.scale * target
        theta = span.theta(span.least_squares(scaled))
        left = scaled - span.scale * (span.features @ theta)
        dual, outside = np.zeros(len(target)), np.ones(len(target), bool)
        coordinates, distances = [], []
        for index, block in enumerate(span.blocks):
            # A second pass removes what rounding left of the least-squares fit.
            base = block.least_squares(left[block.rows])
            part = left[block.rows] - block.basis @ base
            size, distance = sup(part), 0.0
            if size > EPS / 4 * sup(scaled[block.rows]) or (size and block.starts is not None):
                part /= size
                x, block_dual, _ = self._fit_block(index, block, part, conic, warm)
                base, distance = base + size * x, size * norm(block.basis @ x - part, p)
                dual[block.rows] = block_dual / (norm(block_dual, conjugate(p)) or 1.0)
            outside[block.rows] = False
            coordinates.append(base)
            distances.append(distance)

        row_sets = [block.rows for block in span.blocks]
        if len(rows := np.flatnonzero(outside)):
            dual[rows] = subgradient(-left[rows], p)
            row_sets.append(rows)
            distances.append(norm(left[rows], p))
        for row_set, share in zip(row_sets, dual_shares(np.array(distances), p), strict=True):
            dual[row_set] *= share
        return theta + span.theta(coordinates), dual

    def _newton(self, block: Block, target: Array, start: Array | None, width: float = 0.0) -> BlockFit:
        """From a start that is good to about `width`, or along the whole path without one."""
        origin = np.zeros(block.basis.shape[1])
        if self.p == 2:
            return BlockFit(origin, -target)
        if block.starts is not None:
            return fit_separate(block, target, origin if start is None else start, self.p)
        if start is None:  # the origin is the least-squares fit, so the path's first stage is done
            return fit_coupled(block.basis, target, origin, stages_from(self.p, 0.4))
        return fit_coupled(block.basis, target, start, stages_from(self.p, width))

    def _fit_block(self, index: int, block: Block, target: Array, conic: bool, warm: bool) -> BlockFit:
        last_target, start = self.last_fits.get(index, (target, None)) if warm else (target, None)
        change = sup(target - last_target)
        fit = self._newton(block, target, start if change < 0.3 else None, change / 4)
        if conic:
            fit = self._ground_truth(block, target, fit)
        if 2 < self.p < math.inf and block.starts is None and not fit.is_determined and self.depth < _DEEPEST:
            fit = fit._replace(x=fit.x + self._faint_correction(block, target - block.basis @ fit.x))
        self.last_fits[index] = target, fit.x
        return fit

    def _ground_truth(self, block: Block, target: Array, guess: BlockFit) -> BlockFit:
        """CVXPY's answer, polished: the solver alone leaves theta good to about 1e-6."""
        from lpmdp.solvers.projection.working_set import solve_conic

        basis, goal, units = block.basis, target, np.ones(len(guess.x))
        if block.starts is not None:
            # One program serves all the one-column blocks, once each is scaled to a distance of 1.
            groups = basis.indices
            distances = group_norms(basis @ guess.x - target, block.starts, groups, self.p)[0]
            distances = np.maximum(distances, 1e-3 * group_norms(target, block.starts, groups, self.p)[0])
            units = np.where(distances > 0, distances, 1.0)
            goal = target / units[groups]
        if (x := solve_conic(basis, goal, self.p, guess.x / units)) is None:
            self.confirmed = False
            return guess
        polished = self._newton(block, target, x := x * units, 1e-5)
        if self.p in (1, math.inf) and block.starts is None:
            # The linear program's vertex is as a rule closer than the smoothed answer.
            return polished._replace(x=min(x, polished.x, key=lambda at: norm(basis @ at - target, self.p)))
        return polished

    def _faint_correction(self, block: Block, left: Array) -> Array | float:
        """Fit the rows too small to move the norm, in the directions that the other rows leave free."""
        counts = np.abs(left) >= sup(left) * FAINT ** (1 / (self.p - 2))
        if counts.all() or block.features is None:
            return 0.0
        split = independent_columns(take_rows(block.features, np.flatnonzero(counts)))
        if not len(split.dropped):
            return 0.0
        faint = np.flatnonzero(~counts)
        features, free = take_rows(block.features, faint), split.null_space()
        free = sparse.csr_array(free) if sparse.issparse(features) else free
        moves = features @ free
        moves = moves * (abs(moves) > 1e-11 * (abs(features) @ abs(free)))  # cancelled entries are 0
        moves = fastest_form(sparse.csr_array(moves)) if sparse.issparse(moves) else dense(moves)
        moves = scale_rows(moves, self.span.scale[block.rows][faint])
        change = np.zeros(len(left))
        change[faint] = moves @ BlockFitter(Span(moves), self.p, self.depth + 1).fit(left[faint])[0]
        correction = block.least_squares(change)
        no_worse = norm(left - block.basis @ correction, self.p) <= norm(left, self.p) * (1 + 1e-13)
        return correction if no_worse else 0.0
