"""Fit a target block by block, each at its own scale."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.norms import conjugate, group_norms, norm, subgradient
from lpmdp._numerics.span import Block, Span
from lpmdp.solvers.descent.continuation import stages_from
from lpmdp.solvers.projection.coupled import BlockFit, fit_coupled
from lpmdp.solvers.projection.levels import SHARPEST, fit_lower_levels
from lpmdp.solvers.projection.polyhedral import central_start, fit_polyhedral
from lpmdp.solvers.projection.separate import dual_shares, fit_separate
from lpmdp.typing import Array

_MANY_COLUMNS = 100  # from here, and at twice this p, Newton's path takes hundreds of steps


class _Solved(NamedTuple):
    """A block's target, its answer and its distance, all in units of `size`, and a dual of dual norm 1."""

    size: float
    target: Array
    x: Array
    dual: Array
    distance: float
    trend: tuple[Array, Array] | None  # how the target and the answer changed from the fit before

    def start_for(self, target: Array) -> Array:
        """The answer, moved on along its trend as far as the target has."""
        if self.trend is None or not (length := self.trend[0] @ self.trend[0]):
            return self.x
        share = (target - self.target) @ self.trend[0] / length
        return self.x + share * self.trend[1] if abs(share) < 2 else self.x


@dataclass
class BlockFitter:
    """Fits targets on one span. `confirmed` turns False when CVXPY fails on a block."""

    span: Span
    p: float
    confirmed: bool = True
    last_fits: dict[int, _Solved] = field(default_factory=dict)  # by block

    def fit(self, target: Array, conic: bool = False, quickly: bool = False) -> tuple[Array, Array]:
        """Theta, and a dual vector over all rows. Working `quickly` means taking short cuts that may fail."""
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
            solved, rounding = (
                self.last_fits.get(index) if quickly else None,
                EPS * np.abs(scaled[block.rows]),
            )
            # A target that has moved only within the span, as late in an iteration, leaves the same part.
            if solved is None or conic or (np.abs(part - solved.size * solved.target) > 8 * rounding).any():
                size = sup(part)
                is_left = size > rounding.max() / 4 or (size and block.starts is not None)
                solved = self._fit_block(index, block, part / size, size, conic, quickly) if is_left else None
            if solved:
                base, dual[block.rows] = base + solved.size * solved.x, solved.dual
            outside[block.rows] = False
            coordinates.append(base)
            distances.append(solved.size * solved.distance if solved else 0.0)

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
        if start is None and block.is_whitened and min(len(origin), self.p / 2) >= _MANY_COLUMNS:
            start = central_start(block, target, self.p)
        if start is None:  # the origin is the least-squares fit, so the path's first stage is done
            return fit_coupled(block, target, origin, stages_from(self.p, 0.4))
        return fit_coupled(block, target, start, stages_from(self.p, width))

    def _fit_block(
        self, index: int, block: Block, target: Array, size: float, conic: bool, quickly: bool
    ) -> _Solved:
        last = self.last_fits.get(index) if quickly else None
        if self.p in (1, math.inf) and block.starts is None:
            fit = fit_polyhedral(block, target, self.p, quickly)
        elif last and (change := sup(target - last.target)) < 0.3:
            fit = self._newton(block, target, last.start_for(target), change / 4)
        else:
            fit = self._newton(block, target, None)
        if conic:
            fit = self._ground_truth(block, target, fit)
        x, is_open = fit.x, 2 < self.p <= SHARPEST and block.starts is None and not fit.is_determined
        if is_open and block.features is not None:
            residual = block.basis @ x - target
            best = fit_lower_levels(block.features, self.span.scale[block.rows], residual, self.p)
            x = x + block.least_squares(best - residual)
        dual, distance = (
            fit.dual / (norm(fit.dual, conjugate(self.p)) or 1.0),
            norm(block.basis @ x - target, self.p),
        )
        self.last_fits[index] = _Solved(
            size, target, x, dual, distance, last and (target - last.target, x - last.x)
        )
        return self.last_fits[index]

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
        if self.p in (1, math.inf) and block.starts is None:
            return guess._replace(x=min(x, guess.x, key=lambda at: norm(basis @ at - target, self.p)))
        return self._newton(block, target, x * units, 1e-5)
