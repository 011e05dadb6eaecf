"""Finish a projection at 2 < p < inf, where small residuals are lost in the sum of p-th powers.

The minimiser of sum |r_i|^p is unique. But at p = 1000 a row with 96% of the largest residual adds less than
rounding to that sum, so a descent leaves the directions that only such rows decide wherever they fall.

Here they are fitted level by level. The rows with the most curvature are settled, and Newton's method goes on
in the directions that they leave free, at the scale of the rows that these move. It uses only derivatives of
the sum, in logarithms, so a large row that hardly moves any more hides nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import EPS, scale_rows, sup
from lpmdp._progress import PROJECTIONS, report
from lpmdp.errors import NumericalError
from lpmdp.solvers.descent.continuation import stages
from lpmdp.solvers.descent.newton_system import newton_step
from lpmdp.solvers.projection.free_moves import FreeMoves
from lpmdp.typing import Array, Indices, Matrix

FAINT = 1e-6  # a row whose curvature is below this share of the largest belongs to a lower level
SHARPEST = 1e8  # beyond this p, rounding leaves the powers no digits to compare, as at p = inf
_STAGE_REACH = 8.0  # a stage of the path serves until the logarithm of its largest power has fallen this far
_MOST_STEPS = 2000
_TINY = 1e-300
_CALLS = (*PROJECTIONS, "certify")


class _Goal(NamedTuple):
    """A descent ends when each row with a `share` of the top curvature moves by under `change` * |r| / p."""

    share: float
    change: float


_ROUGH = _Goal(1e-2, 0.5)


def fit_lower_levels(features: Matrix, scale: Array, residual: Array, p: float) -> Array:
    """The residual of the best fit on the scaled rows, from one of size 1 whose largest rows are right."""
    residual = residual.copy()
    final = _Goal(FAINT, max(1e-5, 1e-9 * p))  # the rounding of the directions can move a row by 1e-9
    last_run = {stage.p: math.inf for stage in stages(p) if stage.p < p}  # the level at which each ran
    free = FreeMoves(scale_rows(features, scale), np.arange(len(residual)))
    free.rescale()
    free = _below_top_level(free, residual, p)
    while len(free.rows):
        report(_CALLS, "fitting the smaller residuals: %d directions are left", free.matrix.shape[1])
        own = residual[free.rows]
        level = float(_log_pulls(free, own, p).max()) / (p - 1)
        due = [power for power, last in last_run.items() if (last - level) * power > _STAGE_REACH]
        for power in last_run:
            if power >= min(due, default=p):
                own, last_run[power] = _descend(free, own, power, _ROUGH), level
        residual[free.rows] = _descend(free, own, p, final)
        free = _below_top_level(free, residual, p)
    return residual


def _log_sizes(vector: Array) -> Array:
    return np.asarray(np.log(np.abs(vector) + _TINY))


def _log_pulls(free: FreeMoves, residual: Array, p: float) -> Array:
    """The logarithm of each row's largest term in the gradient."""
    return np.asarray(np.log(free.reach) + (p - 1) * _log_sizes(residual))


def _below_top_level(free: FreeMoves, residual: Array, p: float) -> FreeMoves:
    """Settle the rows whose curvature, |r|^(p - 2) times the square of an entry, is not faint."""
    log_roots = (p - 2) / 2 * _log_sizes(residual)
    least = (log_roots[free.rows] + np.log(free.reach)).max() + math.log(FAINT) / 2
    return free.settled(np.exp(np.clip(least - log_roots, -650, 50)))


def _descend(free: FreeMoves, residual: Array, p: float, goal: _Goal) -> Array:
    """Newton's method on the rows whose pull is not lost beside the strongest."""
    for _ in range(_MOST_STEPS):
        log_pulls = _log_pulls(free, residual, p)
        log_pulls -= log_pulls.max()
        rows = np.flatnonzero(log_pulls > math.log(EPS))
        sizes, pulls = np.abs(residual[rows]) + _TINY, np.exp(log_pulls[rows])
        unit = sizes[pulls.argmax()]
        curvatures = pulls * free.reach[rows] * unit / sizes
        slopes = np.copysign(pulls, residual[rows])
        change = _newton_change(free, rows, slopes, curvatures)
        # A row that the directions hardly reach stands still however hard it pulls. The decrement shows that.
        decrement = -(slopes / free.reach[rows]) @ change[rows] / pulls.sum()
        change *= unit / (p - 1)
        counts = curvatures >= goal.share * curvatures.max()
        is_still = p * sup(change[rows][counts]) <= goal.change * sizes[counts].max()
        # Rows that can be fitted exactly would fall for ever, so rounding ends the descent too.
        if (is_still and decrement <= goal.change**2) or sup(change) <= 4 * EPS:
            return residual
        length = _step_length(residual, change, p)
        if not length:  # rounding hides the slope
            return residual
        residual = residual + length * change
    raise NumericalError("the fit of the rows with small residuals did not settle")


def _newton_change(free: FreeMoves, rows: Indices, slopes: Array, curvatures: Array) -> Array:
    """What a Newton step on some rows does to all."""
    part, columns = free.part(rows)
    step = np.zeros(free.matrix.shape[1])
    step[columns] = newton_step(slopes @ part, weighted_gram(part, curvatures), EPS)
    return np.asarray(free.matrix @ step)


def _step_length(residual: Array, change: Array, p: float) -> float:
    """A power of 2 near the least sum along a line, found by the slope alone."""
    moved = np.flatnonzero(change)
    residual, change = residual[moved], change[moved]
    log_changes, directions = _log_sizes(change), np.sign(change)
    log_changes -= (log_changes + (p - 1) * _log_sizes(residual)).max()

    def slope(length: float) -> float:
        reached = residual + length * change
        logs = log_changes + (p - 1) * _log_sizes(reached)
        largest = logs.max()
        total = (directions * np.sign(reached)) @ np.exp(np.maximum(logs - largest, -100))
        return float(total) * math.exp(min(max(largest, -600), 600))

    length, overshoot = 1.0, -slope(0.0) / 2
    if overshoot <= 0:
        return 0.0
    while slope(2 * length) < 0:
        length *= 2
    while slope(length) > overshoot:
        length /= 2
    return length
