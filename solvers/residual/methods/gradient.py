"""The paper's Algorithm 1: normalised gradient descent."""

import itertools
import math
from dataclasses import replace
from functools import partial

import numpy as np

from lpmdp._numerics.matrices import fastest_form, sup
from lpmdp.solvers.descent.newton import FINAL
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Recorder
from lpmdp.solvers.residual.multistart import Multistart
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.solvers.residual.starts import first_order_rule
from lpmdp.solvers.residual.task import Answer, Task
from lpmdp.typing import Schedule


def _normaliser(function: BellmanResidual, norm: Norm, point: Point) -> float:
    """c = (m / J_p)^(p - 1), with m the sup norm of the residual. The paper's direction is grad J_p / c."""
    largest = sup(point.residual / function.scale) if point.value else 1.0
    return math.exp(min((norm.p - 1) * math.log(largest / (point.value or 1.0)), 600.0))


def scheduled_descent(
    function: BellmanResidual, norm: Norm, point: Point, record: Recorder, steps: int, schedule: Schedule
) -> tuple[Point, bool]:
    """The algorithm as printed: theta -= alpha_k * G, with no test on the step."""
    flat = 1e-9 * float(abs(function.basis).max())
    for k in range(steps):
        gradient = function.gradient(norm, point)
        if function.is_solved(point) or math.sqrt(gradient @ gradient) < flat:
            break
        with np.errstate(all="ignore"):
            trial = norm.at(function, point.x - schedule(k) / _normaliser(function, norm, point) * gradient)
        if not trial.value < 1e100:
            return point, False
        record(point := trial)
    return point, function.is_stationary(norm, point)


def gradient_descent(
    function: BellmanResidual, norm: Norm, point: Point, tolerance: float, record: Recorder, steps: int
) -> tuple[Point, bool]:
    """The same direction, with a Barzilai-Borwein trial step and Armijo's test on J_p."""
    final = tolerance <= FINAL
    flat = (1e-9 if final else 1e-6) * float(abs(function.basis).max())
    gradient, normaliser = function.gradient(norm, point), _normaliser(function, norm, point)
    alpha = 1.0
    for k in range(steps if final else min(steps, 500)):
        square = float(gradient @ gradient)
        if math.sqrt(square) <= flat or (k % 16 == 0 and function.is_solved(point)):
            break
        for _ in range(60):
            trial = norm.at(function, point.x - alpha / normaliser * gradient)
            if trial.value < point.value - 1e-4 * alpha / normaliser * square:
                break
            alpha /= 2
        else:
            break
        new_gradient, normaliser = function.gradient(norm, trial), _normaliser(function, norm, trial)
        turn = new_gradient - gradient
        curvature = float((trial.x - point.x) @ turn)
        alpha = normaliser * curvature / float(turn @ turn) if curvature > 1e-150 else 2 * alpha
        point, gradient = trial, new_gradient
        record(point)
    return point, final and function.is_stationary(norm, point)


def minimize(task: Task) -> Answer:
    """Run the method. It works on theta itself and not in conditioned coordinates, as the paper does."""
    coordinates, callback, steps = task.coordinates, task.callback, task.max_iterations
    function = replace(coordinates.function, basis=fastest_form(task.problem.features))
    watch = callback and (lambda shift: callback(coordinates.theta_at_shift(shift)))
    runs = Multistart(function, task.problem.p, partial(gradient_descent, steps=steps), watch)
    first = coordinates.shift_of(task.theta0)
    if task.schedule:
        run = runs.direct(first, partial(scheduled_descent, steps=steps, schedule=task.schedule))
    elif task.is_local:
        run = runs.direct(first, partial(runs.descent, tolerance=FINAL))
    else:
        others = itertools.islice(task.starting_points(first_order_rule(task.problem.mdp)), 1, None)
        run = runs.best_of(itertools.chain([first], map(coordinates.span.theta_for, others)))
    return Answer(coordinates.theta_at_shift(run.point.x), run.converged, run.history)
