"""The global minimum of J_p, by branch and bound over convex relaxations.

A state's soft maximum is a chain of two-way ones, m' = Q + softplus(g) with g = m - Q. On a box of the
g's, m' is relaxed to lie between that convex function and its secant.
"""

import heapq
import itertools
import time
from collections.abc import Callable

import cvxpy as cp
import numpy as np

from lpmdp._progress import MINIMISATIONS, report
from lpmdp.solvers.conic import expressions, solver
from lpmdp.solvers.descent.smooth_norm import Norm, Point
from lpmdp.solvers.projection.projector import project
from lpmdp.solvers.residual.methods import newton
from lpmdp.solvers.residual.methods.convex_concave import scaled_problem
from lpmdp.solvers.residual.multistart import Run
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.solvers.residual.task import Answer, Task
from lpmdp.typing import Array

_SOLVER_ACCURACY = 1e-7  # relative to the first incumbent's residual


class Relaxation:
    """The convex program on a box, in units of the first incumbent's residual."""

    def __init__(self, function: BellmanResidual, p: float, centre: Point) -> None:
        mdp, self.model = function.mdp, scaled_problem(function, centre)
        firsts, self.links = mdp.first_pairs[:-1], np.setdiff1d(np.arange(mdp.n_pairs), mdp.first_pairs)
        # Both the incumbent and the global minimiser are within h wmin^(-1/p) J_p of Q* in the sup norm.
        reach = 4 * mdp.horizon / float(function.scale.min())
        # An action this far behind never counts, and a huge penalty would only upset the solver.
        advantage = self.model.advantage.clip(min=-2 * reach - 50 * self.model.temperature)
        q, running = advantage + self.model.change, cp.Variable(mdp.n_pairs)
        self.gaps, self.gains = running[self.links - 1] - q[self.links], running[self.links] - q[self.links]
        self.low, self.high, self.slope, self.offset = (cp.Parameter(len(self.links)) for _ in range(4))
        temperature = self.model.temperature
        floor = (
            temperature * cp.logistic(self.gaps / temperature) if temperature > 1e-5 else cp.pos(self.gaps)
        )
        self.secants = self.gains <= cp.multiply(self.slope, self.gaps) + self.offset
        constraints = [
            running[firsts] == q[firsts],
            self.gains >= floor,
            self.secants,
            self.gaps >= self.low,
            self.gaps <= self.high,
        ]
        residual = cp.multiply(
            function.scale, self.model.residual_with(function, running[mdp.first_pairs[1:] - 1])
        )
        # The value is read from a variable, since CVXPY's own evaluation of a large p overflows.
        bound = cp.Variable()
        norms = (
            expressions.norm_expression(residual, p, form.power_cones) for form in expressions.norm_forms(p)
        )
        self.programs = [cp.Problem(cp.Minimize(bound), [*constraints, size <= bound]) for size in norms]
        at_centre = self._gaps_at(advantage)
        self.first_box = at_centre - reach, at_centre + reach

    def softplus(self, gaps: Array) -> Array:
        """temperature * ln(1 + exp(g / temperature))."""
        temperature = self.model.temperature
        return np.asarray(
            temperature * np.logaddexp(0, gaps / temperature) if temperature else gaps.clip(min=0)
        )

    def _gaps_at(self, q: Array) -> Array:
        running = q.copy()
        for link in self.links:
            running[link] += self.softplus(running[link - 1] - q[link])
        return np.asarray(running[self.links - 1] - q[self.links])

    def solve(self, low: Array, high: Array) -> float | None:
        """A lower bound in the box: inf if it is empty, None if the solver fails."""
        self.low.value, self.high.value = low, high
        self.slope.value = (self.softplus(high) - self.softplus(low)) / np.maximum(high - low, 1e-300)
        self.offset.value = self.softplus(low) - self.slope.value * low
        rough = None
        for program, settings in zip(self.programs, ({}, solver.CAUTIOUS), strict=True):
            status = solver.run(program, **settings)
            if status in (solver.Status.SOLVED, solver.Status.INFEASIBLE):
                return float(program.value) - _SOLVER_ACCURACY
            # Clarabel calls an answer almost solved at a gap of 5e-5 and an infeasibility of 1e-4.
            rough = float(program.value) * (1 - 1e-3) - 1e-3 if status is solver.Status.INACCURATE else None
        return rough

    def cut(self, low: Array, high: Array, solved: bool) -> tuple[int, float]:
        """The link to split, and where: the one whose secant the last answer gained most from."""
        gaps, scores = (low + high) / 2, high - low
        if solved:
            gaps, prices = self.gaps.value, np.abs(self.secants.dual_value)
            scores = (self.gains.value - self.softplus(gaps)) * (prices + prices.mean() / 10 + 1e-9)
        link = int(np.argmax(scores))
        if min(-low[link], high[link]) > 2 * self.model.temperature:
            return link, 0.0
        margin = (high[link] - low[link]) / 4
        return link, float(np.clip(gaps[link], low[link] + margin, high[link] - margin))


def branch_and_bound(
    function: BellmanResidual,
    norm: Norm,
    best: Point,
    polish: Callable[[Array], Point],
    gap: float,
    time_limit: float,
) -> tuple[Point, float, bool]:
    """The best point, a lower bound on J_p, and whether they agree to the relative `gap`."""
    if function.is_solved(best):
        return best, 0.0, True
    deadline, centre = time.monotonic() + time_limit, best
    relaxation, order = Relaxation(function, norm.p, centre), itertools.count()
    boxes = [(0.0, next(order), *relaxation.first_box)]
    settled = np.inf  # the least bound among the boxes that need no more work

    def threshold() -> float:
        return (1 - gap) * best.value / centre.value - 2 * _SOLVER_ACCURACY

    while boxes and boxes[0][0] < threshold() and time.monotonic() < deadline:
        report(
            MINIMISATIONS,
            "the global minimum lies between %.7g and %.7g",
            boxes[0][0] * centre.value,
            best.value,
        )
        bound, _, low, high = heapq.heappop(boxes)
        value = relaxation.solve(low, high)
        bound = max(bound, value) if value is not None else bound
        if value is not None and bound < threshold():
            x = centre.x + relaxation.model.stretch * relaxation.model.step.value
            if (trial := norm.at(function, x)).value < best.value * (1 - gap / 10):
                best = min(trial, polish(x), key=lambda point: point.value)
        if bound >= threshold():
            settled = min(settled, bound)
            continue
        link, at = relaxation.cut(low, high, solved=value is not None)
        left_high, right_low = high.copy(), low.copy()
        left_high[link] = right_low[link] = at
        heapq.heappush(boxes, (bound, next(order), low, left_high))
        heapq.heappush(boxes, (bound, next(order), right_low, high))
    lower = min(settled, boxes[0][0] if boxes else np.inf)
    return best, float(min(lower * centre.value, best.value)), bool(lower >= threshold())


def minimize(task: Task) -> Answer:
    """Run the method, with Newton's answer as the first incumbent."""
    problem, function, run = task.problem, task.coordinates.function, newton.best_run(task)
    if not problem.mdp.has_choices:  # the residual is linear, so its least norm is a projection's distance
        slopes = function.jacobian(function.basis)
        bound = project(-function.mdp.rewards, slopes, problem.p, problem.weights).lower_bound
        allowed = task.gap * run.point.value + 100 * function.noise(run.point)
        return task.answer(run._replace(converged=run.point.value - bound <= allowed), bound)
    history = list(run.history)

    def polish(x: Array) -> Point:
        point = newton.polish(task, x).point
        history.append(point.value)
        return point

    best, lower, closed = branch_and_bound(
        function, Norm(problem.p), run.point, polish, task.gap, task.time_limit
    )
    return task.answer(Run(best, closed, history), lower)
