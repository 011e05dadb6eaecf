"""SciPy's L-BFGS-B on the scaled norm. On the sum of p-th powers it would report success without moving."""

import math
from functools import partial

import numpy as np
from scipy import optimize

from lpmdp.solvers.descent.newton import FINAL
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Recorder
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.solvers.residual.starts import first_order_rule
from lpmdp.solvers.residual.task import Answer, Task
from lpmdp.typing import Array


def _one_run(
    function: BellmanResidual, norm: Norm, start: Point, final: bool, record: Recorder, steps: int
) -> tuple[Point, int]:
    # SciPy's first step has length 1, and its tests are relative to 1: scale both x and the norm.
    unit = start.value * math.sqrt(len(start.residual)) * min(1.0, 10 * norm.resolution(start))
    best = start

    def objective(offset: Array) -> tuple[float, Array]:
        nonlocal best
        point = norm.at(function, start.x + unit * offset)
        best = point if point.value < best.value else best
        return point.value / start.value, function.gradient(norm, point) * (unit / start.value)

    tolerance = 1e-16 if final else 1e-5 * norm.resolution(start)
    options = {
        "ftol": tolerance,
        "gtol": 0.0,
        "maxcor": 30,
        "maxls": 50,
        "maxiter": steps,
        "maxfun": 50 * steps,
    }
    origin = np.zeros(len(start.x))
    result = optimize.minimize(
        objective, origin, jac=True, method="L-BFGS-B", options=options, callback=lambda _: record(best)
    )
    return best, max(1, result.nit)


def lbfgs_descent(
    function: BellmanResidual, norm: Norm, point: Point, tolerance: float, record: Recorder, steps: int
) -> tuple[Point, bool]:
    """Run L-BFGS-B, and on the last stage restart it for as long as that helps."""
    final = tolerance <= FINAL
    steps = steps if final else min(steps, 300)
    while steps > 0 and not function.is_solved(point):
        previous = point.value
        point, used = _one_run(function, norm, point, final, record, steps)
        steps -= used
        if not final or point.value > previous * (1 - 1e-12):
            break
    return point, final and function.is_stationary(norm, point)


def minimize(task: Task) -> Answer:
    """Run the method: on J_p itself from a given start, and otherwise along the path of norms."""
    runs = task.multistart(partial(lbfgs_descent, steps=task.max_iterations))
    if task.is_local:
        return task.answer(runs.direct(task.first_start, partial(runs.descent, tolerance=FINAL)))
    return task.answer(runs.best_of(task.starting_points(first_order_rule(task.problem.mdp))))
