"""Exact values to 1e-8, against modified policy iteration with its best number of sweeps."""

from functools import partial

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from benchmarks.scripts.planning import soft_values
from benchmarks.timing import Row, best_time, race
from lpmdp import examples
from lpmdp.solvers import solve

SWEEPS = (20, 10, 40, 5, 3, 80, 160)


def quantecon(mdp):
    """Its runs, once numba has compiled. Each is within epsilon / 2."""
    rows = sparse.csr_matrix(mdp.successors, copy=True)
    program = DiscreteDP(
        mdp.rewards.copy(), rows, mdp.discount, mdp.pair_states.copy(), mdp.pair_actions.copy()
    )
    run = partial(program.modified_policy_iteration, epsilon=2e-8, max_iter=10**6)
    run(k=50)
    return {f"QuantEcon, k = {k}": lambda k=k: run(k=k).v for k in SWEEPS}


def models():
    """Each with whether its soft values are timed too."""
    for states in 100, 10_000, 100_000:
        yield f"Garnet, {states:,} states", examples.garnet(states, 4, 5, 0.99, seed=1), True
    yield "Garnet, 20,000 states, 10 actions, 2 successors", examples.garnet(20_000, 10, 2, 0.999, 5), False
    yield "grid, 100 x 100", examples.grid_world(100, discount=0.99), True
    yield "grid, 100 x 100", examples.grid_world(100, 0.4, 0.999), False
    yield "grid, 300 x 300", examples.grid_world(300, discount=0.99), False
    yield "chain, 2,000 states", examples.chain(2000, discount=0.999), False
    yield "inventory", examples.inventory(), True
    yield "two queues", examples.two_queues(), True
    yield "car, 100 x 100", examples.mountain_car(100), True


def rows():
    for name, mdp, is_soft_too in models():
        for temperature in (0, 0.1)[: 1 + is_soft_too]:
            seconds, found = best_time(partial(solve, mdp, temperature, 1e-8))
            if temperature:
                scripts = {f"span rule, k = {k}": partial(soft_values, mdp, 0.1, k) for k in (*SWEEPS, 0)}
            ours = found.q if temperature else found.v
            baseline, its_seconds, difference = race(
                scripts if temperature else quantecon(mdp),
                lambda values: np.abs(values - ours).max(),  # noqa: B023
                3e-8,
            )
            job = f"{'soft' if temperature else 'hard'}: {name}, discount {mdp.discount}"
            yield Row(job, seconds, baseline, its_seconds, 1, f"differ by {difference:.0e}")
