"""Residual minimisation from one start, against the fastest script that reaches the same residual."""

from functools import partial

from benchmarks import inputs
from benchmarks.scripts import planning
from benchmarks.timing import Row, best_time, race
from lpmdp import Problem, examples, features
from lpmdp.solvers import minimize_residual


def cases():
    yield "six-state", examples.showcase(80)
    for pairs, count in (2000, 20), (10_000, 30):
        for p in 8, 80, 1000:
            yield "Garnet", inputs.garnet(pairs, count, p)
    yield "Garnet with no constant", inputs.garnet(2000, 20, 80, constant=False)
    grid = examples.grid_world(25, discount=0.999)
    yield "Fourier blocks on a grid", Problem(grid, features.fourier(grid, 2), 0.1, 80)
    yield "two queues with lookahead", inputs.queues()
    yield "squares on a grid", inputs.grid_squares()
    yield "tiles on the car", inputs.car_tiles(40, 4)
    yield "indicators on Taxi", inputs.taxi()


def one_start(problem):
    return minimize_residual(problem.replace(), starts=1)  # a new problem, so that conditioning is timed too


def rows():
    for name, problem in cases():
        seconds, found = best_time(partial(one_start, problem))
        baseline, its_seconds, excess = race(
            planning.minimisers(problem),
            lambda q: planning.residual_of(problem, q) / found.residual - 1,  # noqa: B023
            1e-6,
        )
        notes = f"its residual is {abs(excess):.0e} {'higher' if excess > 0 else 'lower'}"
        yield Row(
            inputs.title(name, problem), seconds, baseline, its_seconds, 1, notes * bool(abs(excess) > 1e-6)
        )
