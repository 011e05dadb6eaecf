"""Residual minimisation from one start, against L-BFGS-B on log J_p."""

from functools import partial

from benchmarks.baselines import lbfgs_on_log_residual
from benchmarks.timing import Row, best_time
from lpmdp import Problem, examples, features
from lpmdp.solvers import minimize_residual


def cases():
    for pairs, count in ((2000, 20), (10_000, 30)):
        mdp = examples.garnet(pairs // 4, 4, 5, 0.95, seed=1)
        for p, target in ((8, 1), (80, 2), (1000, 8)):
            yield (
                f"Garnet, {pairs:,} x {count}",
                Problem(mdp, features.gaussian(mdp, count, 2, True), 1.0, p),
                target,
            )
    mdp = examples.garnet(500, 4, 5, 0.95, seed=1)
    yield "Garnet with no constant, 2,000 x 20", Problem(mdp, features.gaussian(mdp, 20, 2), 1.0, 80), 2
    grid = examples.grid_world(25, discount=0.999)
    yield (
        "Fourier blocks on a grid at 0.999, 2,500 x 36",
        Problem(grid, features.fourier(grid, 2), 0.1, 80),
        2,
    )
    yield "six-state, 12 x 6", examples.showcase(80), None


def one_start(problem):
    return minimize_residual(problem.replace(), starts=1)  # a new problem, so that conditioning is timed too


def rows():
    for name, problem, target in cases():
        plain_seconds, theta = best_time(partial(lbfgs_on_log_residual, problem))
        seconds, result = best_time(partial(one_start, problem))
        accuracy = f"its residual / ours - 1 = {problem.residual(theta) / result.residual - 1:.0e}"
        yield Row(f"{name}, p = {problem.p:g}", "L-BFGS-B", seconds, plain_seconds, target, accuracy)
