"""Exact values to 1e-8, against QuantEcon's modified policy iteration and against soft value iteration."""

from functools import partial

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from benchmarks.baselines import soft_value_iteration
from benchmarks.timing import Row, best_time
from lpmdp import examples
from lpmdp.solvers import solve


def tuned_quantecon(mdp):
    """The least time over its number of sweeps k, once numba has compiled."""
    rows = sparse.csr_matrix(mdp.transitions, copy=True)
    program = DiscreteDP(
        mdp.rewards.copy(), rows, mdp.discount, mdp.pair_states.copy(), mdp.pair_actions.copy()
    )
    run = partial(program.modified_policy_iteration, epsilon=2e-8, max_iter=10**6)  # it is within epsilon / 2
    run(k=50)
    timings = ((*best_time(partial(run, k=k), 0.4), k) for k in (3, 5, 10, 20, 40, 80, 160))
    return min(timings, key=lambda timing: timing[0])


def rows():
    garnets = [
        (f"Garnet, {states:,} states", examples.garnet(states, 4, 5, 0.99, seed=1))
        for states in (10_000, 100_000)
    ]
    grids = [(f"grid, {side} x {side}", examples.grid_world(side, discount=0.99)) for side in (100, 300)]
    untuned = [
        ("Garnet, 100 states", examples.garnet(100, 4, 5, 0.99)),
        ("Garnet, 20,000 states, 10 actions, 2 successors", examples.garnet(20_000, 10, 2, 0.999, seed=5)),
        ("grid, 100 x 100", examples.grid_world(100, 0.4, 0.999)),
        ("chain, 2,000 states", examples.chain(2000, discount=0.999)),
    ]
    for cases, target in ((garnets, 2), (grids, 1), (untuned, None)):
        for name, mdp in cases:
            plain_seconds, plain, k = tuned_quantecon(mdp)
            seconds, ours = best_time(partial(solve, mdp, tol=1e-8))
            accuracy = f"differ by {np.abs(ours.v - plain.v).max():.0e}"
            yield Row(
                f"hard: {name}, discount {mdp.discount}",
                f"QuantEcon, k = {k}",
                seconds,
                plain_seconds,
                target,
                accuracy,
            )
    for (name, mdp), target in ((garnets[0], 20), (grids[0], 5), (untuned[0], 20)):
        plain_seconds, q = best_time(partial(soft_value_iteration, mdp, 0.1))
        seconds, ours = best_time(partial(solve, mdp, 0.1, 1e-8))
        accuracy = f"differ by {np.abs(ours.q - q).max():.0e}"
        yield Row(
            f"soft: {name}, discount {mdp.discount}",
            "soft value iteration",
            seconds,
            plain_seconds,
            target,
            accuracy,
        )
