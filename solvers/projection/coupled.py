"""Newton's method for one block of coupled columns, for 1 < p < inf."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from lpmdp._numerics.cholesky import Solve, cholesky_solver
from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import EPS, Rows, is_sparse, spread_out, sup, take_rows
from lpmdp._numerics.norms import conjugate, norm
from lpmdp._numerics.span import Block
from lpmdp.solvers.descent.continuation import Stage, follow
from lpmdp.solvers.descent.newton import AS_GOOD_AS_ZERO
from lpmdp.solvers.descent.newton_system import newton_step
from lpmdp.solvers.descent.smooth_norm import Bending, Point
from lpmdp.solvers.projection.levels import FAINT
from lpmdp.typing import Array, Matrix


class BlockFit(NamedTuple):
    """Coordinates x that minimise |basis @ x - target|_p, and a dual vector with basis' dual = 0.

    `is_determined` says that every direction is decided by rows that count in the norm.
    """

    x: Array
    dual: Array
    is_determined: bool = False


@dataclass
class LinearResidual:
    """basis @ x - target, for a target of size 1."""

    basis: Matrix
    target: Array
    last_hessian: Matrix = None
    is_linear: ClassVar[bool] = True

    @cached_property
    def transposed(self) -> Matrix:
        return self.basis.T

    def evaluate(self, x: Array) -> tuple[Array, None]:
        return self.basis @ x - self.target, None

    def pull_back(self, point: Point, rows: Rows, slope: Array) -> Array:
        if isinstance(rows, slice) or is_sparse(self.basis) or 4 * len(rows) > len(self.target):
            return np.asarray(self.transposed @ spread_out(slope, rows, len(self.target)))
        return np.asarray(slope @ take_rows(self.basis, rows))

    def push_forward(self, point: Point, step: Array) -> Array:
        return np.asarray(self.basis @ step)

    def hessian(
        self, point: Point, rows: Rows, slope: Array, bend: Array, bending: Bending, faintest: float = 0.0
    ) -> Matrix:
        self.last_hessian = weighted_gram(self.basis, bend, rows)
        return self.last_hessian

    def noise(self, point: Point) -> float:
        return 4 * EPS * point.value

    def softened(self, width: float) -> LinearResidual:
        return self


def feasible_dual(
    function: LinearResidual, dual: Array, bend: Array, solve: Solve, p: float
) -> tuple[Array, bool]:
    """Remove what is left of basis' dual by further, linearised, steps. Also says whether that succeeded."""
    best, previous, basis = dual, math.inf, function.basis
    negligible = 1e-11 * norm(dual, conjugate(p)) / math.sqrt(math.prod(basis.shape))
    for _ in range(8):
        if (size := sup(leftover := function.transposed @ dual)) < previous:
            best = dual
        if not negligible < size <= previous / 4:
            break
        dual, previous = dual - bend * (basis @ solve(leftover)), size
    return best, size <= negligible


def fit_coupled(block: Block, target: Array, start: Array, path: list[Stage]) -> BlockFit:
    """Follow a path of norms. The dual is the gradient of the last."""
    function = LinearResidual(block.basis, target)
    *_, stop = follow(function, start, path)
    if stop.point.value <= AS_GOOD_AS_ZERO:
        return BlockFit(stop.point.x, np.zeros(len(target)), True)
    point, (rows, slope, row_bend) = stop.point, stop.norm.expansion(stop.point)
    dual, bend = (spread_out(vector, rows, len(target)) for vector in (slope, row_bend))
    for is_fresh in (False, True)[function.last_hessian is None :]:
        if is_fresh:
            function.hessian(point, rows, slope, row_bend, Bending.NONE)
        dual, is_feasible = feasible_dual(
            function, dual, bend, lambda right: newton_step(-right, function.last_hessian), stop.norm.p
        )
        if is_feasible:
            break
    # In an orthonormal basis, a direction on faint rows alone has no more curvature than they do.
    is_determined = block.is_whitened and cholesky_solver(function.last_hessian, -2 * FAINT * sup(bend))
    return BlockFit(point.x, dual, bool(is_determined))
