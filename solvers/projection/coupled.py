"""Newton's method for one block of coupled columns."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import lapack

from lpmdp._numerics.matrices import EPS, Rows, is_sparse, spread_out, sup, take_rows, weighted_gram
from lpmdp._numerics.norms import conjugate, norm
from lpmdp.solvers.descent.continuation import Stage, follow
from lpmdp.solvers.descent.newton_system import newton_step
from lpmdp.solvers.descent.smooth_norm import Point
from lpmdp.typing import Array, Matrix

FAINT = 1e-6  # a row whose curvature is below this share of the largest hardly moves the norm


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

    def evaluate(self, x: Array) -> tuple[Array, None]:
        return self.basis @ x - self.target, None

    def pull_back(self, point: Point, rows: Rows, slope: Array) -> Array:
        if isinstance(rows, slice) or is_sparse(self.basis) or 4 * len(rows) > len(self.target):
            return np.asarray(spread_out(slope, rows, len(self.target)) @ self.basis)
        return np.asarray(slope @ take_rows(self.basis, rows))

    def hessian(self, point: Point, rows: Rows, slope: Array, bend: Array, exact: bool) -> Matrix:
        self.last_hessian = weighted_gram(self.basis, bend, rows)
        return self.last_hessian

    def noise(self, point: Point) -> float:
        return 4 * EPS * point.value

    def softened(self, width: float) -> "LinearResidual":
        return self


def fit_coupled(basis: Matrix, target: Array, start: Array, path: list[Stage]) -> BlockFit:
    """Follow the path. The dual is the norm's gradient, made feasible by further, linearised, steps."""
    function = LinearResidual(basis, target)
    *_, stop = follow(function, start, path)
    point, (rows, dual, bend) = stop.point, stop.norm.expansion(stop.point)
    previous, renewed = math.inf, False
    negligible = 1e-11 * norm(dual, conjugate(stop.norm.p)) / math.sqrt(len(target) * len(start))
    for _ in range(8):
        leftover = function.pull_back(point, rows, dual)
        if (size := sup(leftover)) <= negligible or (size > previous / 4 and renewed):
            break
        if size > previous / 4 or function.last_hessian is None:
            function.hessian(point, rows, dual, bend, renewed := True)
        dual, previous = dual + bend * (basis @ newton_step(leftover, function.last_hessian))[rows], size
    is_determined = False
    if isinstance(hessian := function.last_hessian, np.ndarray):
        # The basis is orthonormal, so a direction on faint rows alone has no more curvature than they do.
        is_determined = not lapack.dpotrf(hessian - 2 * FAINT * bend.max() * np.eye(len(start)))[1]
    return BlockFit(point.x, spread_out(dual, rows, len(target)), is_determined)
