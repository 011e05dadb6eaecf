"""How often the default multistart finds the global minimum, as branch and bound proves it."""

import warnings

import numpy as np
from joblib import Parallel, delayed

from benchmarks.timing import Row, best_time
from lpmdp import MDP, ConvergenceWarning, Problem, examples, features
from lpmdp.solvers import minimize_residual

FRESH_SEEDS = range(1000, 1200)  # the default was tuned on seeds 0 to 199


def small_problem(seed):
    rng = np.random.default_rng(seed)
    states, actions = int(rng.integers(2, 8)), int(rng.integers(2, 4))
    garnet = examples.garnet(states, actions, int(rng.integers(1, 3)), seed=rng)
    mdp = MDP(
        garnet.transitions, garnet.rewards - rng.choice([0, 0.5, 1]), rng.choice([0.8, 0.9, 0.95, 0.99])
    )
    make = features.gaussian if rng.random() < 0.5 else features.uniform
    matrix = make(mdp, int(rng.integers(1, min(5, mdp.n_pairs - 1) + 1)), rng, constant=rng.random() < 0.5)
    return Problem(mdp, matrix, rng.choice([0.01, 0.1, 1]), rng.choice([2, 8, 80, 1000]))


def trial(seed):
    problem = small_problem(seed)
    seconds, default = best_time(lambda: minimize_residual(problem), 0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        slow_seconds, proven = best_time(lambda: minimize_residual(problem, "global", gap=5e-5), 0)
    single = minimize_residual(problem, starts=1)
    matched = [found.residual * (1 - 1e-4) <= proven.residual for found in (default, single)]
    return seconds, slow_seconds, *matched, 1 - proven.lower_bound / default.residual


def rows():
    seconds, slow_seconds, default, single, gaps = np.transpose(
        Parallel(-1)(map(delayed(trial), FRESH_SEEDS))
    )
    accuracy = (
        f"matches its best on {default.sum():.0f} (one start: {single.sum():.0f}); proven global to 1e-4 on "
        f"{(gaps <= 1e-4).sum()}, and to {gaps.max():.1e} on all"
    )
    job = f"default multistart, {len(FRESH_SEEDS)} small problems"
    yield Row(job, "global solver", seconds.sum(), slow_seconds.sum(), None, accuracy)
