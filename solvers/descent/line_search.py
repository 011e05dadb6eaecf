"""The length of a step along a Newton direction."""

from collections.abc import Callable

from lpmdp._numerics.matrices import EPS
from lpmdp.solvers.descent.smooth_norm import Point

# Gains are relative to the norm, and are measured in Newton decrements.
_NEARLY_LINEAR = 0.6  # a quadratic gains half a decrement, so a larger gain suggests a longer step
_SUFFICIENT_GAIN = 1e-3  # Armijo's constant
_LONGEST = 1e6  # with one active row the norm is linear, and doubling must stop somewhere
_MOST_SHORTENINGS = 60  # each at least halves the step, which is then below rounding


def line_search(move: Callable[[float], Point], start: Point, decrement: float) -> tuple[Point, float] | None:
    """The point and the length that pass Armijo's test, or None if no step lowers the norm.

    With few active rows the norm is nearly linear, so the step can grow as well as shrink.
    """
    length, trial = 1.0, move(1.0)
    if trial.value < start.value * (1 - _NEARLY_LINEAR * decrement):
        while length < _LONGEST and (longer := move(2 * length)).value < trial.value:
            length, trial = 2 * length, longer
        return trial, length
    for _ in range(_MOST_SHORTENINGS):
        change = trial.value / start.value - 1
        if change < -_SUFFICIENT_GAIN * length * decrement:
            return trial, length
        if length * decrement < EPS / 4:
            break
        # The minimum of the parabola through what is known, kept between a tenth and a half of the step.
        length *= min(0.5, max(0.1, 0.5 * length * decrement / (change + length * decrement)))
        trial = move(length)
    return None
