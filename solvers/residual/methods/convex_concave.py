"""Convex-concave descent in CVXPY, for any p in [1, inf].

Each entry of the residual is convex in theta, so it lies above its tangent. Minimising the norm of any t
above both the residual and minus its tangent is a convex program that never raises J_p.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp

from lpmdp._bellman.backups import policy_average
from lpmdp.solvers.conic import expressions, solver
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Recorder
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


def scaled_problem(function: BellmanResidual, point: Point) -> ScaledProblem:
    """Centre and scale the problem, so that the solver sees numbers near 1."""
    unit, widen = point.value, 1 / float(abs(function.basis).max())
    step = cp.Variable(len(point.x))
    advantage = (function.preferences(point.state.q) - point.state.values[function.mdp.pair_states]) / unit
    residual = point.residual / function.scale / unit
    return ScaledProblem(
        step, unit * widen, function.temperature / unit, residual, advantage, (widen * function.basis) @ step
    )


def _step(function: BellmanResidual, norm: Norm, point: Point) -> Point:
    mdp, model = function.mdp, scaled_problem(function, point)
    means = policy_average(mdp, point.state.policy, function.basis) * (model.stretch / point.value)
    ceiling, values = cp.Variable(mdp.n_pairs), cp.Variable(mdp.n_states)
    q = model.advantage.clip(min=-1e3 * (1 + model.temperature)) + model.change
    constraints = [
        *expressions.above_maximum(mdp, values, q, model.temperature),
        ceiling >= model.residual_with(function, values),
        ceiling >= -model.residual_with(function, means @ model.step),
    ]
    for form in expressions.norm_forms(norm.p):
        objective = expressions.norm_expression(
            cp.multiply(function.scale, ceiling), norm.p, form.power_cones
        )
        if solver.run(cp.Problem(cp.Minimize(objective), constraints), **solver.ACCURATE).has_point:
            trial = norm.at(function, point.x + model.stretch * model.step.value)
            if trial.value <= point.value * (1 + 1e-6):
                return trial
    return point._replace(value=math.inf)


def convex_concave_descent(
    function: BellmanResidual, norm: Norm, point: Point, record: Recorder, steps: int
) -> tuple[Point, bool]:
    """Repeat the step until it gains less than 1e-9 of J_p."""
    for _ in range(min(steps, 200)):
        if function.is_solved(point):
            return point, True
        previous, trial = point.value, _step(function, norm, point)
        if trial.value < previous:
            record(point := trial)
        if trial.value >= previous * (1 - 1e-9):
            return point, math.isfinite(trial.value) or point.value <= 1e4 * function.noise(point)
    return point, False


def minimize(task: Task) -> Answer:
    """Run the method."""
    runs = task.multistart(partial(convex_concave_descent, steps=task.max_iterations))
    if task.theta0 is None and task.starts is None and task.problem.p in (1, math.inf):
        # Each step is a convex program, so the cheaper method looks for the basin.
        return task.answer(runs.direct(newton.best_run(task).point.x, runs.descent))
    starts = task.starting_points(StartRule(1 if is_convex(task.problem.mdp) else 2, fitted=True))
    return task.answer(min((runs.direct(x, runs.descent) for x in starts), key=lambda run: run.point.value))
