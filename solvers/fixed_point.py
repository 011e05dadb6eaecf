"""Modified policy iteration with a proven error bound, shared by planning and policy evaluation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lpmdp.bellman import backup, backup_rounding, largest_step_reward
from lpmdp.matrices import EPS, Array, Matrix
from lpmdp.mdp import MDP
from lpmdp.solvers.chains import ChainSolver

# From Q: the state values, and a way to build the chain (states x states) of the policy that attains them.
Improvement = Callable[[Array], tuple[Array, Callable[[], Matrix]]]


class FixedPoint(NamedTuple):
    """Values, a bound on their error in the sup norm, and whether the accuracy asked for was reached."""

    q: Array
    v: Array
    error_bound: float
    reached: bool


def iterate(mdp: MDP, improve: Improvement, temperature: float, tol: float | None) -> FixedPoint:
    """Iterate until MacQueen's bounds prove the accuracy `tol`, or rounding stops them from narrowing.

    With c = TV - V, the fixed point lies in TV + discount * h * [min c, max c]. So V matters only up to
    a constant, and is kept centred: rounding then grows with its span, not its size.
    """
    horizon, reward_size = mdp.horizon, largest_step_reward(mdp, temperature)
    ahead = mdp.discount * horizon
    chains = ChainSolver(mdp.discount, mdp.n_states)
    values, q, spread = np.zeros(mdp.n_states), mdp.rewards, 0.0
    best_span, stalled, first_span = math.inf, 0, 0.0
    for _ in range(1000 + 4 * mdp.n_states):
        improved, build_chain = improve(q)
        change = improved - values
        low, high = float(change.min()), float(change.max())
        span, shift = high - low, ahead * (low + high) / 2
        size = reward_size + spread
        noise = backup_rounding(mdp, spread, size, temperature)
        floor = horizon * (noise + mdp.discount * mdp.row_defect * (abs(shift) + size)) + 4 * EPS * abs(shift)
        error_bound = ahead * span / 2 + floor
        at_rounding = ahead * span / 2 <= floor
        stalled = stalled + 1 if best_span <= span <= 1e3 * noise else 0
        best_span, first_span = min(best_span, span), first_span or span
        if (at_rounding if tol is None else error_bound <= tol or span == 0) or stalled > 3:
            break
        if chains.sweeps_left > 0:
            goal = floor if tol is None else max(tol - floor, floor / 8)
            # Early policies are about to change, so they are evaluated only roughly.
            target = max(span * min(0.1, span / first_span), goal / ahead)
            values = values + chains.sweep(build_chain(), change - (low + high) / 2, target, most=40)
        else:
            values = values + chains.solve(build_chain(), change - (low + high) / 2)
        low, high = float(values.min()), float(values.max())
        values -= (low + high) / 2
        q, spread = backup(mdp, values), (high - low) / 2
    reached = span <= 1e3 * noise or at_rounding if tol is None else error_bound <= tol
    return FixedPoint(q + shift, improved + shift, error_bound, reached)
