"""Newton steps from a Hessian that is damped where it misleads, and reused where it is costly."""

import math

import numpy as np

from lpmdp._numerics.matrices import ALL
from lpmdp.solvers.descent.newton_system import newton_step
from lpmdp.solvers.descent.smooth_norm import Bending, Norm, Point, Residual
from lpmdp.typing import Array, Matrix

_COSTLY_HESSIAN = 500_000  # multiplications; below this a fresh Hessian costs little more than a gradient
_FAST_CONVERGENCE = 0.1  # a reused Hessian must cut the decrement by this factor, or a fresh one is cheaper
_METRIC_LIFETIME = 10  # damped steps; the metric only scales the damping, so an old one will do


def _largest_fall(p: float) -> float:
    """How far the log of the sum of powers may fall before the rows that count are other ones.

    At p = 2 all rows count alike, so the Hessian stays good for much longer.
    """
    return 12 if p == 2 else 1


class Curvature:
    """Gives Newton steps. A costly Hessian is kept, with BFGS updates, for as long as it converges fast."""

    def __init__(self, function: Residual, norm: Norm, cutoff: float) -> None:
        self.function, self.norm, self.cutoff = function, norm, cutoff
        self.hessian: Matrix = None
        self.metric: Matrix = None
        self.metric_age = 0
        self.is_fresh, self.bending = True, Bending.NONE if norm.p == 2 else Bending.EXACT
        self.last: tuple[Point, Array, float] | None = None

    def _updated_step(self, point: Point, gradient: Array) -> Array | None:
        assert self.last is not None
        before, old_gradient, old_decrement = self.last
        if self.norm.p * math.log(before.value / point.value) > _largest_fall(self.norm.p):
            return None
        # Both gradients and the Hessian are brought to the scale of the new point's sum of powers.
        rescale = (before.value / point.value) ** self.norm.p
        moved, turned = point.x - before.x, gradient - rescale * old_gradient
        pushed = rescale * (self.hessian @ moved)
        if min(along := float(moved @ turned), modelled := float(moved @ pushed)) <= 0:
            return None
        self.hessian = (
            rescale * self.hessian
            + turned[:, None] * (turned / along)
            - pushed[:, None] * (pushed / modelled)
        )
        step = newton_step(gradient, self.hessian)
        return step if 0 < -gradient @ step < _FAST_CONVERGENCE * old_decrement else None

    def length(self, point: Point, step: Array) -> float:
        """How far a step moves the residual over all rows. Q can move much further, along its slow modes."""
        if self.function.is_linear:
            return math.sqrt(step @ step)
        if self.metric is None or self.metric_age > _METRIC_LIFETIME:
            ones = np.ones(len(point.residual))
            self.metric, self.metric_age = self.function.hessian(point, ALL, ones, ones, Bending.NONE), 0
        return math.sqrt(abs(step @ (self.metric @ step)))

    def _damped_step(self, gradient: Array, inverse_radius: float) -> Array:
        if not inverse_radius or self.metric is None:
            return newton_step(gradient, self.hessian, inverse_radius * math.sqrt(gradient @ gradient))
        self.metric_age += 1
        steepness = math.sqrt(abs(gradient @ newton_step(gradient, self.metric)))
        return newton_step(gradient, self.hessian + (inverse_radius * steepness) * self.metric)

    def step(self, point: Point, inverse_radius: float, reuse: bool) -> tuple[Array, float]:
        """The step, no longer than the radius, and the Newton decrement: twice the relative gain foreseen."""
        rows, slope, bend = self.norm.expansion(point, self.cutoff)
        gradient = self.function.pull_back(point, rows, slope)
        costly = len(slope) * len(gradient) ** 2 > _COSTLY_HESSIAN and isinstance(self.hessian, np.ndarray)
        step = self._updated_step(point, gradient) if reuse and costly and not inverse_radius else None
        self.is_fresh = step is None
        if step is None:
            self.hessian = self.function.hessian(point, rows, slope, bend, self.bending)
            step = self._damped_step(gradient, inverse_radius)
        self.last = point, gradient, -float(gradient @ step)
        return step, self.last[2]
