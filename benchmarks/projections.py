"""A projection with its proof, against the fastest script that reaches the same fit."""

import math
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.scripts import conic, fitting
from benchmarks.timing import Row, best_time, race
from lpmdp import examples
from lpmdp.solvers import project, solve


def cases():
    """Each with whether plain CVXPY finishes within seconds."""
    for pairs, count, powers in (
        (200, 10, [80]),
        (2000, 20, [1, 3, 80, 1000, math.inf]),
        (10_000, 30, [80, 1000]),
    ):
        for p in powers:
            yield "Garnet", inputs.garnet(pairs, count, p, constant=False), True
    yield "Garnet", inputs.garnet(100_000, 50, math.inf), False
    for p in 1, "auto", math.inf:
        yield "waves on the inventory", inputs.waves(examples.inventory(), 40, 3, p), False
        yield "waves on the car", inputs.waves(examples.mountain_car(), 300, 8, p), False
        yield "tiles on the car", inputs.car_tiles(70, 8, p), False
        yield "squares on a grid", inputs.grid_squares(p=p), p in (1, math.inf)
    yield "tiles on the car", inputs.car_tiles(160, 19), False
    yield "indicators on Taxi", inputs.taxi(1000), True


def allowed(p):
    return 1e-4 if 1 < p < math.inf else 1e-7


def shortfall(found, target, p, fitted):
    """How far a script is off, over what is allowed. Where the best fit is unique, it must find that."""
    error = fitting.mean_norm(fitted - target, p) / found.distance - 1
    if 1 < p < math.inf:
        error = np.abs(fitted - found.fitted).max() / found.distance
    return error / allowed(p)


def rows():
    for name, problem, suits_cvxpy in cases():
        target, matrix, p = solve(problem.mdp, problem.temperature).q, problem.features, problem.p
        seconds, found = best_time(partial(project, target, matrix, p, method="newton"))
        default = best_time(partial(project, target, matrix, p))
        baseline, its_seconds, excess = race(
            {name: partial(script, target, matrix, p) for name, script in fitting.scripts_for(p).items()},
            partial(shortfall, found, target, p),
            1.0,
        )
        notes = f"gap {1 - found.lower_bound / found.distance:.0e}"
        if excess > 1:
            notes += f"; its {'fit' if 1 < p < math.inf else 'distance'} is {excess * allowed(p):.0e} off"
        notes += f"; by CVXPY, the default, {1e3 * default.seconds:.3g} ms" * (
            default.result.method == "cvxpy"
        )
        plain = best_time(partial(conic.projection, target, matrix, p)).seconds if suits_cvxpy else None
        yield Row(inputs.title(name, problem), seconds, baseline, its_seconds, 1, notes, plain)
