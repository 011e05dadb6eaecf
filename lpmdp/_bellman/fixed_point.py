"""Modified policy iteration with a proven error bound, shared by planning and policy evaluation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lpmdp._bellman.backups import backup, backup_rounding
from lpmdp._bellman.chains import ChainSolver
from lpmdp._bellman.precise_backups import maximum_rounding, precise_backup
from lpmdp._bellman.scales import is_coarse, reward_resolution
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.twofold import Twofold
from lpmdp._progress import report
from lpmdp.mdp import MDP, with_rewards
from lpmdp.typing import Array, Matrix

_MOST_REFINEMENTS = 60  # each gains at least three digits, and values stay below 1e150


class Operator(NamedTuple):
    """How a Bellman operator takes state values from Q: by a maximum, or by a policy's mean.

    `improve` gives the values, and a way to build the chain (states x states) of the policy that attains
    them. `mean` is the policy's mean by state, if it mixes actions: their rewards may then cancel.
    """

    improve: Callable[[Array], tuple[Array, Callable[[], Matrix]]]
    temperature: float
    mean: Callable[[Array], Array] | None = None


class FixedPoint(NamedTuple):
    """Values, a bound on their error in the sup norm, and whether the accuracy asked for was reached."""

    q: Array
    v: Array
    error_bound: float
    reached: bool


class Refined(NamedTuple):
    """State values in twice the precision, their backup, the advantages Q - V, and a bound on V's error."""

    v: Twofold
    q: Twofold
    advantage: Array
    error_bound: float
    reached: bool


def _iterate(mdp: MDP, operator: Operator, tol: float) -> FixedPoint:
    """Iterate until MacQueen's bounds prove the accuracy `tol`, or rounding stops them from narrowing.

    With c = TV - V, the fixed point lies in TV + discount * h * [min c, max c]. So V matters only up to
    a constant, and is kept centred: rounding then grows with its span, not its size.
    """
    horizon, ahead = mdp.horizon, mdp.discount * mdp.horizon
    cancelling = mdp.n_actions * sup(operator.mean(np.abs(mdp.rewards))) if operator.mean else 0.0
    chains = ChainSolver(mdp.discount, mdp.n_states)
    values, q, spread = np.zeros(mdp.n_states), mdp.rewards, 0.0
    best_span, stalled, first_span = math.inf, 0, 0.0
    for _ in range(1000 + 4 * mdp.n_states):
        improved, build_chain = operator.improve(q)
        change = improved - values
        low, high = float(change.min()), float(change.max())
        span, shift = high - low, ahead * (low + high) / 2
        # Only entries of Q near a state's value reach that value, so a huge penalty adds no rounding.
        size = max(-low, high) + spread + cancelling
        noise = backup_rounding(mdp, spread, size, operator.temperature)
        floor = horizon * (noise + mdp.discount * mdp.row_defect * (abs(shift) + size)) + 4 * EPS * abs(shift)
        error_bound = ahead * span / 2 + floor
        report(("solve", "evaluate_policy"), "the values are within %.1e", error_bound)
        at_rounding = ahead * span / 2 <= floor
        stalled = stalled + 1 if best_span <= span <= 1e3 * noise else 0
        best_span, first_span = min(best_span, span), first_span or span
        if error_bound <= tol or at_rounding or stalled > 3:
            break
        if chains.sweeps_left > 0:
            # Early policies are about to change, so they are evaluated only roughly.
            target = max(span * min(0.1, span / first_span), max(tol - floor, floor) / ahead)
            most = 40 if span > 1e-3 * first_span else 160
            values = values + chains.sweep(build_chain(), change - (low + high) / 2, target, most)
        else:
            values = values + chains.solve(build_chain(), change - (low + high) / 2)
        low, high = float(values.min()), float(values.max())
        values -= (low + high) / 2
        q, spread = backup(mdp, values), (high - low) / 2
    reached = error_bound <= tol or at_rounding or span <= 1e3 * noise
    return FixedPoint(q + shift, improved + shift, error_bound, reached)


def refine(mdp: MDP, operator: Operator, start: Array) -> Refined:
    """Iterative refinement, until each state's value is right to its own rounding.

    With the advantages of V as its rewards, the same model has the error of V as its values. They are
    small where V is good, however large V and the rewards are.
    """
    values, goal = Twofold.of(start), EPS * reward_resolution(mdp, operator.temperature)
    soft_rounding, previous, stalls = maximum_rounding(mdp, operator.temperature), math.inf, 0
    for _ in range(_MOST_REFINEMENTS):
        q = precise_backup(mdp, values)
        advantage = q - values[mdp.pair_states]
        change = operator.improve(advantage.high)[0]
        uncertain = advantage.radius + EPS * (mdp.n_actions + 2) * np.abs(advantage.high)
        noise = np.abs(operator.improve(advantage.high + uncertain)[0] - change) + soft_rounding
        # A state that cannot get better is left alone, since its noise would hide the others' errors.
        # Noise also flows in from other states, so after a stall the precision of a float has to do.
        own = np.abs(values.high) / mdp.horizon if stalls else np.abs(values.low)
        settled = np.abs(change) <= 4 * (noise + EPS * own)
        left = mdp.horizon * sup(change * ~settled)
        stalls += left > previous / 2
        if left <= goal or stalls > 1:
            break
        rewards = operator.mean(advantage.high)[mdp.pair_states] if operator.mean else advantage.high
        found = _iterate(with_rewards(mdp, rewards - (change * settled)[mdp.pair_states]), operator, goal / 4)
        values, previous = (values + found.v).taken_as_exact(), left
    reached = left <= max(goal, 1e3 * mdp.horizon * sup(soft_rounding))
    return Refined(values, q, advantage.high, mdp.horizon * sup(np.abs(change) + noise), reached)


def fixed_point(mdp: MDP, operator: Operator, tol: float | None) -> FixedPoint:
    """Solve to the accuracy `tol`. None asks for the rounding of the values that matter."""
    found = _iterate(mdp, operator, tol or 0.0)
    if found.reached and not (
        found.error_bound > tol if tol else is_coarse(mdp, operator.temperature, found.error_bound)
    ):
        return found
    refined = refine(mdp, operator, found.v)
    error_bound = refined.error_bound + EPS * sup(refined.v.high)
    reached = error_bound <= tol if tol else refined.reached
    return FixedPoint(refined.q.high, refined.v.high, error_bound, reached)
