"""The L_p norm of a vector-valued function, and its derivatives row by row."""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from lpmdp._numerics.matrices import ALL, Rows
from lpmdp._numerics.norms import significant_powers
from lpmdp.typing import Array, Matrix


class Point(NamedTuple):
    """A residual and its norm. `powers` holds (size / largest)^p on the `rows` that count."""

    x: Array
    residual: Array
    state: Any
    value: float
    largest: float
    rows: Rows
    powers: Array
    p: float


Recorder = Callable[[Point], None]


class Bending(Enum):
    """How much of the residual's own curvature a Hessian includes. NONE gives Gauss-Newton steps."""

    NONE = auto()
    CONVEX = auto()
    EXACT = auto()


class Residual(Protocol):
    """A vector-valued function of x, in coordinates that are close to orthonormal."""

    is_linear: ClassVar[bool]

    def evaluate(self, x: Array) -> tuple[Array, Any]:
        """The residual, and whatever its derivatives need."""

    def pull_back(self, point: Point, rows: Rows, slope: Array) -> Array:
        """J' slope, with J the Jacobian on some rows."""

    def push_forward(self, point: Point, step: Array) -> Array:
        """J step."""

    def hessian(
        self, point: Point, rows: Rows, slope: Array, bend: Array, bending: Bending, faintest: float = ...
    ) -> Matrix:
        """J' diag(bend) J on some rows, plus the residual's own curvature along `slope`.

        That curvature leaves out the rows that weigh less than the share `faintest` of the heaviest.
        """

    def noise(self, point: Point) -> float:
        """The rounding error of the residual's norm."""

    def softened(self, width: float) -> Residual:
        """The function with its kinks rounded over `width`; itself if none is sharper."""


class Norm(NamedTuple):
    """The L_p norm of sqrt(r^2 + smoothing^2). Smoothing bounds the curvature at r = 0 when p < 2."""

    p: float
    smoothing: float = 0.0

    def at(self, function: Residual, x: Array) -> Point:
        """Evaluate the function and the norm."""
        return self.of(x, *function.evaluate(x))

    def of(self, x: Array, residual: Array, state: Any) -> Point:
        """The norm of a residual that is already known."""
        sizes = np.sqrt(residual * residual + self.smoothing**2) if self.smoothing else np.abs(residual)
        largest = float(np.maximum.reduce(sizes))
        if not 0 < largest < math.inf:
            return Point(
                x, residual, state, largest if largest == 0 else math.inf, largest, ALL, sizes, self.p
            )
        rows, powers = significant_powers(sizes, largest, self.p)
        value = largest * math.pow(np.add.reduce(powers), 1 / self.p)
        return Point(x, residual, state, value, largest, rows, powers, self.p)

    def expansion(self, point: Point, cutoff: float = 0.0) -> tuple[Rows, Array, Array]:
        """Rows, and the slope and curvature in each of (sum |r|^p) / p, divided by that sum.

        The slope is the gradient of the log of the norm. Rows with a power below `cutoff` are left out.
        """
        rows, powers = point.rows, point.powers
        total = float(np.add.reduce(powers))
        if (
            cutoff
            and self.p > 4
            and len(powers) > 50
            and 2 * np.count_nonzero(keep := powers > cutoff) < len(point.residual)
        ):
            rows, powers = keep.nonzero()[0] if isinstance(rows, slice) else rows[keep], powers[keep]
        residual = point.residual[rows]
        squares = residual * residual + (self.smoothing**2 or 1e-40 * point.largest**2)
        factor = powers / (squares * total) if self.p != 2 else np.full(len(powers), point.value**-2)
        bend = self.p - 1 + (2 - self.p) * self.smoothing**2 / squares if self.smoothing else self.p - 1
        return rows, factor * residual, factor * bend

    def bend_width(self, point: Point) -> float:
        """The change of a residual over which the norm is close to quadratic."""
        return self.smoothing or point.largest / self.p

    def resolution(self, point: Point) -> float:
        """The relative change of the norm over which it is close to quadratic."""
        return self.smoothing / point.value if self.smoothing else 1 / self.p
