"""How often the default multistart finds the global minimum, as branch and bound proves it."""

import numpy as np
from joblib import Parallel, delayed

from benchmarks.timing import Row, best_time
from lpmdp import MDP, Problem, examples, features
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
    slow_seconds, proven = best_time(lambda: minimize_residual(problem, "global", gap=5e-5), 0)
    single = minimize_residual(problem, starts=1)
    return (
        seconds,
        slow_seconds,
        *(found.residual * (1 - 1e-4) <= proven.lower_bound for found in (default, single)),
    )


def rows():
    seconds, slow_seconds, found, single = np.sum(Parallel(-1)(map(delayed(trial), FRESH_SEEDS)), axis=0)
    accuracy = f"proven global to 1e-4 on {found:.0f}; one start on {single:.0f}"
    yield Row(
        f"default multistart, {len(FRESH_SEEDS)} small problems",
        "global solver",
        seconds,
        slow_seconds,
        None,
        accuracy,
    )
