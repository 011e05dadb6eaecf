"""Convex-concave descent in CVXPY, for any p in [1, inf].

Each entry of the residual is convex in theta, so it lies above its tangent. Minimising the norm of any t
above both the residual and minus its tangent is a convex program that never raises J_p.
"""

import itertools
import math
from contextlib import suppress
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from lpmdp._bellman.backups import policy_average
from lpmdp._numerics.matrices import sup
from lpmdp.errors import NumericalError
from lpmdp.solvers.conic import expressions
from lpmdp.solvers.conic.checked import solve_program
from lpmdp.solvers.conic.feasible_set import FeasibleSet
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Recorder
from lpmdp.solvers.projection.constrained import ConstrainedProjector
from lpmdp.solvers.residual.methods import newton
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.solvers.residual.starts import StartRule, is_convex
from lpmdp.solvers.residual.task import Answer, Task
from lpmdp.typing import Array


class ScaledProblem(NamedTuple):
    """The problem around a point, in units of its residual: x = point.x + stretch * step."""

    step: Any
    stretch: float
    temperature: float
    residual: Array  # F Q - Q at the point
    advantage: Array  # Q - V_Q at the point
    change: Any  # of Q, as an expression in the step

    def residual_with(self, function: BellmanResidual, value_change: Any) -> Any:
        """F Q - Q after the step, if V_Q changes as given."""
        return self.residual + function.mdp.discount * (function.mdp.kernel @ value_change) - self.change


def scaled_problem(function: BellmanResidual, point: Point, step: Any = None) -> ScaledProblem:
    """Centre and scale the problem, so that the solver sees numbers near 1."""
    unit, widen = point.value, 1 / float(abs(function.basis).max())
    step = cp.Variable(len(point.x)) if step is None else step
    advantage = (function.preferences(point.state.q) - point.state.values[function.mdp.pair_states]) / unit
    residual = point.residual / function.scale / unit
    return ScaledProblem(
        step, unit * widen, function.temperature / unit, residual, advantage, (widen * function.basis) @ step
    )


class ConvexConcave:
    """The descent on one task. Under constraints it keeps the theta of its point, which x may not fix."""

    def __init__(self, task: Task) -> None:
        self.task, problem = task, task.problem
        self.feasible = problem.constraints and FeasibleSet(
            problem.constraints, problem.plain_span, problem.offset
        )
        self.theta: Array = np.zeros(problem.n_features)

    def _step(self, function: BellmanResidual, norm: Norm, point: Point) -> tuple[Point, Array]:
        mdp, feasible, found = function.mdp, self.feasible, [(point._replace(value=math.inf), self.theta)]
        unit, z = point.value * self.task.problem.plain_span.scale[0], cp.Variable(len(self.theta))
        model = scaled_problem(function, point, z[: len(point.x)] if feasible else None)
        means = policy_average(mdp, point.state.policy, function.basis) * (model.stretch / point.value)
        ceiling, values = cp.Variable(mdp.n_pairs), cp.Variable(mdp.n_states)
        q = model.advantage.clip(min=-1e3 * (1 + model.temperature)) + model.change
        constraints = [
            *expressions.above_state_values(mdp, values, q, model.temperature),
            ceiling >= model.residual_with(function, values),
            ceiling >= -model.residual_with(function, means @ model.step),
            *(feasible.program(z, self.theta, unit)[0] if feasible else ()),
        ]

        def is_no_worse() -> bool:
            x, theta = point.x + model.stretch * model.step.value, self.theta
            if feasible:
                if (restored := feasible.restored(theta + unit * (feasible.chart @ z.value), unit)) is None:
                    return False
                x, theta = self.task.coordinates.x_of(restored), restored
            if (trial := norm.at(function, x)).value <= point.value * (1 + 1e-6):
                found.append((trial, theta))
            return len(found) > 1

        for form in expressions.norm_forms(norm.p):
            weights = self.task.problem.weights
            size = expressions.weighted_norm_expression(
                ceiling, norm.p, weights, power_cones=form.power_cones
            )
            with suppress(NumericalError):
                solve_program(cp.Problem(cp.Minimize(size), constraints), is_no_worse)
                break
        return found[-1]

    def __call__(
        self, function: BellmanResidual, norm: Norm, point: Point, record: Recorder
    ) -> tuple[Point, bool]:
        """Repeat the step until it gains less than 1e-9 of J_p."""
        for _ in range(min(self.task.max_iterations, 200)):
            if function.is_solved(point):
                return point, True
            previous, (trial, theta) = point.value, self._step(function, norm, point)
            if trial.value < previous:
                point, self.theta = trial, theta
                record(point)
            if trial.value >= previous * (1 - 1e-9):
                return point, math.isfinite(trial.value) or point.value <= 1e4 * function.noise(point)
        return point, False


def _within_constraints(task: Task) -> Answer:
    """The starts are projected on the class. By default the first is the minimiser without constraints."""
    problem, coordinates, descent = task.problem, task.coordinates, ConvexConcave(task)
    assert problem.constraints
    projector = ConstrainedProjector(problem.span, problem.p, "auto", problem.constraints, problem.offset)
    runs, is_default = task.multistart(descent), task.theta0 is None and task.starts is None
    starts = task.starting_points(StartRule(1 if is_convex(problem.mdp) else 4, fitted=True))
    answers, tried = [], list[Array]()
    for x in itertools.chain([newton.best_run(task).point.x] if is_default else [], starts):
        descent.theta = projector.fit(problem.features @ coordinates.theta_at(x)).theta
        start = coordinates.x_of(descent.theta)
        if not any(sup(start - other) <= 1e-6 * sup(start) for other in tried):
            tried.append(start)
            run = runs.direct(start, descent)
            answers.append((run.point.value, Answer(descent.theta, run.converged, run.history)))
        if is_default and len(tried) == 1 and sup(start - x) <= 1e-9 * sup(x):
            break  # the constraints do not bind
    return min(answers, key=lambda entry: entry[0])[1]


def minimize(task: Task) -> Answer:
    """Run the method."""
    if task.problem.constraints:
        return _within_constraints(task)
    runs = task.multistart(ConvexConcave(task))
    if task.theta0 is None and task.starts is None and task.problem.p in (1, math.inf):
        # Each step is a convex program, so the cheaper method looks for the basin.
        return task.answer(runs.direct(newton.best_run(task).point.x, runs.descent))
    starts = task.starting_points(StartRule(1 if is_convex(task.problem.mdp) else 2, fitted=True))
    return task.answer(min((runs.direct(x, runs.descent) for x in starts), key=lambda run: run.point.value))
