"""The ratio of a residual minimiser's error to the best error, with no proof."""

import numpy as np

from benchmarks.scripts import fitting, planning


def least_residual(problem, script, starts):
    """The best Q from the origin and from random starts."""
    rng, size = np.random.default_rng(0), problem.mdp.horizon * np.sqrt(problem.mdp.n_pairs)
    points = [
        None,
        *(size ** rng.random() * rng.standard_normal(problem.n_features) for _ in range(starts - 1)),
    ]
    return min(
        (script(problem, start=point) for point in points), key=lambda q: planning.residual_of(problem, q)
    )


def ratio(problem, script=planning.lbfgs, starts=1, fit=fitting.lbfgs):
    """The ratio, and the residual."""
    offset = 0.0 if problem.offset is None else problem.offset
    optimum = planning.soft_values(problem.mdp, problem.temperature, 20 * (problem.mdp.discount > 0.95))
    best, found = (
        offset + fit(optimum - offset, problem.features, problem.p),
        least_residual(problem, script, starts),
    )
    errors = [fitting.mean_norm(q - optimum, problem.p) for q in (found, best)]
    return errors[0] / errors[1], planning.residual_of(problem, found)
