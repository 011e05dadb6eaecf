"""Newton's method for one block of coupled columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lpmdp.matrices import EPS, Array, Matrix, Rows, take_rows, weighted_gram
from lpmdp.solvers.continuation import Stage, follow
from lpmdp.solvers.newton import Point, newton_step


class Fit(NamedTuple):
    """Coordinates x that minimise |basis @ x - target|_p, and a dual vector with basis' dual = 0."""

    x: Array
    dual: Array


@dataclass(frozen=True)
class LinearResidual:
    """basis @ x - target, for a target of size 1."""

    basis: Matrix
    target: Array

    def evaluate(self, x: Array) -> tuple[Array, None]:
        return self.basis @ x - self.target, None

    def derivatives(
        self, point: Point, rows: Rows, slope: Array, bend: Array, exact: bool
    ) -> tuple[Array, Matrix]:
        part = take_rows(self.basis, rows)
        return slope @ part, weighted_gram(part, bend)

    def noise(self, point: Point) -> float:
        return 4 * EPS * point.value

    def softened(self, width: float) -> "LinearResidual":
        return self


def fit_coupled(basis: Matrix, target: Array, start: Array, path: list[Stage]) -> Fit:
    """Follow the path. The dual is the norm's gradient after one more, linearised, step."""
    function = LinearResidual(basis, target)
    *_, stop = follow(function, start, path)
    rows, slope, bend = stop.norm.expansion(stop.point, cutoff=1e-22)
    gradient, hessian = function.derivatives(stop.point, rows, slope, bend, exact=True)
    dual = np.zeros(len(target))
    dual[rows] = slope + bend * (take_rows(basis, rows) @ newton_step(gradient, hessian))
    return Fit(stop.point.x, dual)
