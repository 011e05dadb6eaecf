"""Damped Newton steps on the L_p norm of a residual, for projections and Bellman residuals alike.

Progress is measured by the Newton decrement, which is twice the relative gain expected of a step.
"""

import math
from typing import NamedTuple

from scipy.linalg import blas

from lpmdp._numerics.matrices import EPS
from lpmdp._progress import PROJECTIONS, report
from lpmdp.solvers.descent.curvature import Curvature
from lpmdp.solvers.descent.line_search import line_search
from lpmdp.solvers.descent.smooth_norm import Bending, Norm, Point, Recorder, Residual
from lpmdp.typing import Array

FINAL = 1e-13  # the tolerance of a descent whose answer is returned
_FINAL_STEPS, _STAGE_STEPS = 1000, 150  # a stage only has to give the next one a good start

# Damping is the step's length over the trust radius.
_LIGHT_DAMPING = 0.1  # above it, a small step may be due to the damping and not to convergence
_IDLE_DAMPING = 1e-3  # below it the radius does nothing, and is dropped
_SHORT_STEP = 0.3  # a line search that keeps less of the step shows that the Hessian misleads
_NEGLIGIBLE_STEP = 1e-11  # the mean square move of a row, in units of the width over which the norm bends
_FAST_FALL = 0.9  # while each step leaves less of the residual, Gauss-Newton steps are the better ones
_NOISY_DECREMENT = 1e3  # times the rounding; up to here a failed line search means convergence
AS_GOOD_AS_ZERO = 1e-120  # residuals begin near 1, and the squares of smaller ones would underflow
_NEARLY_DONE = 1e-8  # a decrement that still counts as converged when the steps run out


def _row_cutoff(tolerance: float, n_rows: int) -> float:
    """Rows whose p-th power is below this share of the largest are left out of the Hessian."""
    return max(0.1 * tolerance**3, 1e-14) * min(1.0, 1000 / n_rows)


class _Proposal(NamedTuple):
    """A Newton step, with its decrement, its damping and the relative rounding error of the norm."""

    step: Array
    decrement: float
    damping: float
    noise: float


class _Progress:
    """The state of one descent: its point, its trust radius and its Hessian."""

    def __init__(self, function: Residual, norm: Norm, point: Point, tolerance: float) -> None:
        self.function, self.norm, self.point, self.tolerance = function, norm, point, tolerance
        self.curvature = Curvature(function, norm, _row_cutoff(tolerance, len(point.residual)))
        self.inverse_radius, self.reuse_hessian = 0.0, False
        self.unjudged_decrement = math.inf  # of the last step, if that was too small for the norm to judge

    def propose(self) -> _Proposal:
        point = self.point
        noise = 4 * EPS + self.function.noise(point) / point.value
        step, decrement = self.curvature.step(point, self.inverse_radius, self.reuse_hessian)
        is_damped = decrement > 0 and self.inverse_radius
        damping = self.inverse_radius * self.curvature.length(point, step) if is_damped else 0.0
        return _Proposal(step, decrement, damping, noise)

    def _moved(self, step: Array) -> Point:
        return self.norm.at(self.function, self.point.x + step)

    def is_last(self, proposal: _Proposal) -> bool:
        """Whether no error to speak of is left after this step."""
        point, (step, decrement, damping, _) = self.point, proposal
        limit = math.sqrt(_NEGLIGIBLE_STEP * len(point.residual)) * self.norm.bend_width(point)
        negligible = blas.dnrm2(step) <= limit  # where the Hessian is 0, the step's square would overflow
        return damping < _LIGHT_DAMPING and bool(
            negligible or decrement <= self.tolerance * self.norm.resolution(point)
        )

    def take_unjudged(self, proposal: _Proposal) -> bool:
        """Take a step whose gain is lost in rounding. Returns whether the decrement has stalled."""
        trial = self._moved(proposal.step)
        if taken := trial.value <= self.point.value * (1 + min(proposal.noise, 1e-3)):
            self.point = trial
        stalled = not taken or proposal.decrement > self.unjudged_decrement / 2
        # A damped step or a reused Hessian may stall where a plain Newton step would not.
        conclusive = stalled and not self.inverse_radius and self.curvature.is_fresh
        self.inverse_radius, self.unjudged_decrement, self.reuse_hessian = (
            0.0,
            proposal.decrement,
            not stalled,
        )
        return conclusive

    def take_searched(self, proposal: _Proposal) -> bool:
        """Take as much of a step as the line search allows. Returns whether any of it lowers the norm."""
        found = line_search(
            lambda length: self._moved(length * proposal.step), self.point, proposal.decrement
        )
        if found is None:
            self.reuse_hessian = False
            return False
        falls_fast = self.norm.p == 2 and found[0].value <= _FAST_FALL * self.point.value
        self.curvature.bending = Bending.NONE if falls_fast else Bending.EXACT
        (self.point, length), self.unjudged_decrement = found, math.inf
        self.reuse_hessian = length >= 1
        if length < _SHORT_STEP:
            self.inverse_radius = _SHORT_STEP / (
                length * self.curvature.length(self.point, proposal.step) or 1.0
            )
        elif length >= 1:
            self.inverse_radius *= (proposal.damping > _IDLE_DAMPING * length) / (10 * length)
        return True


def descend(
    function: Residual,
    norm: Norm,
    point: Point,
    tolerance: float,
    record: Recorder | None = None,
    steps: int = _FINAL_STEPS,
) -> tuple[Point, bool]:
    """Step until the Newton decrement is below `tolerance` times the norm's resolution, or is all noise.

    Returns the last point, and whether that happened.
    """
    progress = _Progress(function, norm, point, tolerance)
    for number in range(1, min(steps, _FINAL_STEPS if tolerance <= FINAL else _STAGE_STEPS) + 1):
        report(
            PROJECTIONS,
            "Newton step %d at p = %g, with the norm at %.7g",
            number,
            norm.p,
            progress.point.value,
        )
        if not AS_GOOD_AS_ZERO < progress.point.value < math.inf:
            return progress.point, progress.point.value < math.inf
        proposal = progress.propose()
        if not proposal.decrement > 0:
            return progress.point, proposal.decrement > -proposal.noise
        if (is_last := progress.is_last(proposal)) or proposal.decrement <= proposal.noise:
            if progress.take_unjudged(proposal) or is_last:
                return progress.point, True
        elif progress.take_searched(proposal):
            if record:
                record(progress.point)
        elif progress.curvature.is_fresh:
            return progress.point, proposal.decrement <= _NOISY_DECREMENT * proposal.noise
    return progress.point, proposal.decrement <= _NEARLY_DONE and proposal.damping < _LIGHT_DAMPING
