"""Both projection methods against plain `cp.pnorm`."""

import math
from functools import partial

import numpy as np

from benchmarks.baselines import plain_projection, scaled_norm
from benchmarks.timing import Row, best_time
from lpmdp import examples, features
from lpmdp.solvers import project, solve

TARGETS = {
    (200, 10, 80): (30, None),
    (2000, 20, 80): (300, 20),
    (2000, 20, 1000): (None, 20),
    (10_000, 30, 80): (700, 60),
    (10_000, 30, 1000): (None, 60),
}


def cases():
    for (pairs, count, p), targets in TARGETS.items():
        mdp = examples.garnet(pairs // 4, 4, 5, 0.95, seed=1)
        yield (
            f"Garnet's Q*, {pairs:,} x {count}",
            solve(mdp, 1.0).q,
            features.gaussian(mdp, count, 2),
            p,
            targets,
        )
    rng, x = np.random.default_rng(7), np.linspace(-1, 1, 2000)
    gaussian, smooth = rng.standard_normal((2000, 20)), np.polynomial.chebyshev.chebvander(x, 19)
    for p in (80, 1000):
        yield "smooth residuals, 2,000 x 20", 1 / (1 + 25 * x**2), smooth, p, (None, 2)
    yield "heavy tails, 2,000 x 20", rng.standard_t(2, 2000), gaussian, 80, (None, None)
    for p in (1, 1.1, 3, math.inf):
        yield "Gaussian residuals, 2,000 x 20", rng.standard_normal(2000), gaussian, p, (None, None)
    grid = examples.grid_world(25, discount=0.999)
    q = solve(grid, 1.0).q
    yield "aggregation on a grid, 2,500 x 100", q, features.aggregation(grid, 25), 80, (None, None)
    yield "sparse Fourier blocks on a grid, 2,500 x 36", q, features.fourier(grid, 2), 80, (None, None)


def rows():
    for name, target, matrix, p, targets in cases():
        plain_seconds, theta = best_time(partial(plain_projection, target, matrix, p))
        for method, goal in zip(("newton", "cvxpy"), targets, strict=True):
            seconds, result = best_time(partial(project, target, matrix, p, method=method))
            ours = result.distance / result.lower_bound - 1
            plain = scaled_norm(matrix @ theta - target, p) / result.lower_bound - 1
            yield Row(
                f"{method}: {name}, p = {p:g}",
                "cp.pnorm",
                seconds,
                plain_seconds,
                goal,
                f"gap {ours:.0e}; its {plain:.0e}",
            )
