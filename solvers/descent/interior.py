"""Mehrotra's primal-dual interior-point method, for projections, residuals and programs alike.

Newton's method needs about one step for each row that comes to count, and so hundreds where there are
hundreds of unknowns. This needs a few dozen, however many unknowns there are.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lpmdp._numerics.cholesky import Solve, cholesky_solver
from lpmdp._numerics.matrices import ALL, sup
from lpmdp._progress import PROGRAMS, PROJECTIONS, report
from lpmdp.solvers.descent.ceilings import Ceiling, Move, Mover, System
from lpmdp.solvers.descent.smooth_norm import Bending, Point, Residual
from lpmdp.typing import Array

_MOST_STEPS, _PATIENCE = 150, 15  # a path that takes longer than the second to halve its gap is stuck
_TO_BOUNDARY = 0.995
_MOST_CORRECTORS, _LONG_ENOUGH = 2, 0.6
_FAINTEST = 1e-12  # every direction must be centred, even one that only such faint rows decide
_EXACT_FROM = 1e-3  # the relative gap from which negative curvature is worth a try


class Pace(NamedTuple):
    """For a curved residual: over how many gaps kinks are rounded, and the least share of the gap kept."""

    rounding: float = 2.5
    least_centring: float = 0.2


class Iterate(NamedTuple):
    """A point, on the function as it was `rounded`, and its multipliers net of their signs.

    `gap` is the mean of slack and infeasibility under the multipliers, in units of the residual.
    `bend` and `solve` are from the last Hessian.
    """

    point: Point
    rounded: Residual
    dual: Array
    gap: float
    bend: Array
    solve: Solve | None


class _Step(NamedTuple):
    move: Move
    slacks: Array
    multipliers: Array
    primal_length: float
    dual_length: float


def _longest(values: Array, changes: Array) -> float:
    return 1 / max(1.0, -float((changes / values).min()) / _TO_BOUNDARY)


def _point(function: Residual, x: Array) -> Point:
    residual, state = function.evaluate(x)
    return Point(x, residual, state, largest := sup(residual), largest, ALL, residual, np.inf)


def _factorised(function: Residual, point: Point, dual: Array, bend: Array, is_near: bool) -> Solve | None:
    for bending in (Bending.EXACT, Bending.CONVEX)[function.is_linear or not is_near :]:
        hessian = function.hessian(point, ALL, dual, bend, bending, _FAINTEST)
        diagonal = np.abs(hessian.diagonal())
        for shift in (0.0, 1e-15, 1e-13, 1e-10, 1e-7) if bending is Bending.CONVEX else (1e-14,):
            if solve := cholesky_solver(hessian, shift * diagonal + 1e-6 * shift * diagonal.max()):
                return solve
    return None


class _Path:
    """The variables of the method, and one step of it."""

    def __init__(self, function: Residual, ceiling: Ceiling, x: Array, pace: Pace) -> None:
        self.function, self.ceiling, self.rounded, self.point = (
            function,
            ceiling,
            function,
            _point(function, x),
        )
        self.pace, self.last_length = pace, 1.0
        self.level, self.multipliers = ceiling.start(self.point.residual)
        room = ceiling.heights(self.level, self.multipliers)[0] - ceiling.signs * self.point.residual
        self.slacks = room if room.min() > 0 else np.abs(room) + np.abs(room).mean()

    def measure(self) -> float:
        """Round the kinks to the present gap, and take what a step from here needs. Returns the gap."""
        signs, multipliers = self.ceiling.signs, self.multipliers
        self.products, self.total = self.slacks * multipliers, float(multipliers.sum())
        self.complementarity = float(self.products.sum())
        rounded = self.function.softened(self.pace.rounding * self.complementarity / self.total)
        if rounded is not self.rounded:
            self.rounded, self.point = rounded, _point(rounded, self.point.x)
        heights, rise = self.ceiling.heights(self.level, multipliers)
        self.misfit = heights - signs * self.point.residual - self.slacks
        self.infeasibility = float(np.vdot(multipliers, np.abs(self.misfit)))
        self.stiffness, self.dual = 1 / (self.slacks / multipliers + rise), signs[:, 0] @ multipliers
        return (self.complementarity + self.infeasibility) / self.total

    def _towards(self, mover: Mover, wanted: Array) -> _Step:
        """The step that changes the products of slacks and multipliers by `wanted`."""
        by_multiplier = wanted / self.multipliers
        change = self.stiffness * (by_multiplier - self.misfit)
        move = mover(self.multipliers + change)
        change += self.stiffness * (self.ceiling.signs * move.residual - move.ceiling)
        slacks = by_multiplier - self.slacks * change / self.multipliers
        return _Step(move, slacks, change, _longest(self.slacks, slacks), _longest(self.multipliers, change))

    def _corrected(self, mover: Mover) -> _Step:
        _, slacks, multipliers, primal, dual = self._towards(mover, -self.products)
        left = np.vdot(self.slacks + primal * slacks, self.multipliers + dual * multipliers)
        least = 0.0 if self.function.is_linear else max(self.pace.least_centring, 1 - self.last_length)
        centre = min(max((left / self.complementarity) ** 3, least), 1.0) * self.complementarity / slacks.size
        trust = 1.0 if self.function.is_linear else min(primal, dual)
        return self._lengthened(mover, centre - self.products - trust * slacks * multipliers, centre)

    def _lengthened(self, mover: Mover, wanted: Array, centre: float) -> _Step:
        """Gondzio's correctors: pull in the products that would stray furthest on a longer step."""
        step = self._towards(mover, wanted)
        for _ in range(_MOST_CORRECTORS):
            if min(lengths := (step.primal_length, step.dual_length)) > _LONG_ENOUGH:
                break
            primal, dual = (min(1.0, 1.5 * length + 0.2) for length in lengths)
            products = (self.slacks + primal * step.slacks) * (self.multipliers + dual * step.multipliers)
            wanted = wanted + np.maximum(products.clip(centre / 10, 10 * centre) - products, -10 * centre)
            longer = self._towards(mover, wanted)
            if not longer.primal_length + longer.dual_length > 1.02 * sum(lengths):
                break
            step = longer
        return step

    def advance(self, solve: Solve) -> None:
        function, point = self.rounded, self.point
        system = System(partial(function.pull_back, point, ALL), partial(function.push_forward, point), solve)
        move, slacks, multipliers, primal, dual = self._corrected(
            self.ceiling.mover(system, self.stiffness, self.multipliers)
        )
        for shortenings_left in reversed(range(12)):
            self.point = _point(function, point.x + primal * move.x)
            if function.is_linear or not shortenings_left:
                break
            # A step must stay where the residual's linear model holds.
            error = np.abs(self.point.residual - point.residual - primal * move.residual)
            allowed = self.complementarity + self.infeasibility / 2
            if (self.multipliers @ error).sum() < allowed and error.max() < 0.3 * point.largest:
                break
            primal, dual = primal / 2, min(dual, primal)
        self.level, self.slacks = self.level + primal * move.level, self.slacks + primal * slacks
        self.multipliers, self.last_length = self.multipliers + dual * multipliers, primal


def central_path(
    function: Residual,
    ceiling: Ceiling,
    x: Array,
    solver_for: Callable[[Array], Solve | None] | None = None,
    pace: Pace | None = None,
) -> Iterator[Iterate]:
    """The iterates from a start whose residual is not 0, until the caller has enough or they break down.

    `solver_for` takes the rows' weights in the Hessian of a linear function, and replaces its factorisation.
    """
    path, solve, bend = _Path(function, ceiling, x, pace or Pace()), None, 0 * x
    gaps: list[float] = []
    for number in range(1, _MOST_STEPS + 1):
        with np.errstate(all="ignore"):
            gap = path.measure()
        gaps.append(gap)
        is_stuck = not function.is_linear and number > _PATIENCE and gap > gaps[-_PATIENCE] / 2
        if is_stuck or not 0 < gap < np.inf:
            return
        report(
            (*PROJECTIONS, *PROGRAMS, "minimize_residual"),
            "interior-point step %d, with a gap of %.1e",
            number,
            gap,
        )
        yield Iterate(path.point, path.rounded, path.dual, gap, bend, solve)
        with np.errstate(all="ignore"):
            bend, is_near = ceiling.bend(path.stiffness), gap < _EXACT_FROM * path.point.largest
            solve = (solver_for and solver_for(bend)) or _factorised(
                path.rounded, path.point, path.dual, bend, is_near
            )
            if not solve:
                return
            path.advance(solve)
