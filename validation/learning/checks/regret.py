"""The regret of mirror descent, and of approximate soft policy iteration."""

import math
from typing import Any

import numpy as np

from lpmdp import guarantees
from lpmdp._arguments.checks import as_floats, as_positive, as_vector, require
from lpmdp._bellman.backups import policy_values, reduce_actions
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.sampling.draws import pair_distribution
from lpmdp.sampling.samples import require_same_pairs
from lpmdp.solvers.learning.soft_iteration import SoftIteration
from lpmdp.solvers.planning.evaluation import evaluate_policy
from lpmdp.solvers.planning.optimum import solve
from lpmdp.typing import Array
from lpmdp.validation.learning.checks.differences import evaluation_error
from lpmdp.validation.learning.checks.sides import (
    CheckGroup,
    Visits,
    as_numbers,
    at_most,
    identity,
    minus,
    radius,
    rounding,
    size,
    start_value,
)
from lpmdp.validation.verdicts import Check, Verdict, not_applicable


def check_mirror_descent(gains: Any, step_size: float | None = None) -> CheckGroup:
    """Theorem 4.5: sum_k q_k.(x* - x_k) <= ln A / alpha + alpha W^2 (K + 1) / 8, for the best x*.

    `gains` has a row q_k for each round, and W is the largest span of a row. The default step size makes
    the bound least: W sqrt((K + 1) ln A / 2).

    >>> round(check_mirror_descent([[1, 0]])["Theorem 4.5"].bound, 4)
    0.5887
    """
    table = as_floats("gains", gains)
    if table.ndim != 2:
        raise InputError(f"gains must have one row a round and one column an action, not shape {table.shape}")
    rounds, actions = table.shape
    table = as_vector("gains", table.ravel()).reshape(rounds, actions)
    span = float(np.ptp(table, axis=1).max())
    step = (
        guarantees.mirror_step_size(actions, rounds, span)
        if step_size is None
        else as_positive("step_size", step_size)
    )
    table -= table.max(axis=1, keepdims=True)
    mdp = MDP(np.ones((1, actions, 1)), np.zeros((1, actions)), 0.0)
    points = SoftIteration(mdp, table, step).policies
    regret = float(table.sum(axis=0).max() - (table * points).sum())
    left = Interval.around(regret, EPS * (rounds + actions) * rounds * span)
    bound = guarantees.mirror_regret_bound(actions, rounds, span, step)
    check = at_most(mdp, "Theorem 4.5", "regret <= ln A / alpha + alpha W^2 (K + 1) / 8", left, bound)
    return CheckGroup("Mirror descent", {"W": span, "step size": step}, (check,))


def coverage_coefficient(visits: Array, distribution: Array) -> float:
    """The least C with d <= C rho. It is at least h, and infinite if rho misses a pair that d visits."""
    seen = visits > 0
    with np.errstate(divide="ignore", over="ignore"):
        return float((visits[seen] / distribution[seen]).max())


def check_regret(mdp: MDP, run: SoftIteration, distribution: Any = None) -> CheckGroup:
    """(4.37) to (4.40), for a run of `soft_policy_iteration`. With e_k = T^{pi_k} Q_k - Q_k:

        Regret = sum_k J(pi*) - J(pi_k) = (a) + (b) - (c)
        (a) = sum_k <d*, Q_k - V_k> <= h (ln A / alpha + alpha W^2 (K + 1) / 8)
        (b) = sum_k <d*, e_k>,   (c) = sum_k <d_k, e_k>,   |(b)| + |(c)| <= 2 (K + 1) C ebar
        Regret <= the bound on (a) + (K + 1) min(C, sqrt(2 h C)) ebar

    C is the coverage of pi* and of every pi_k by `distribution` (rho; None is uniform), ebar the largest
    root mean square of an e_k under it, and W the largest span of a Q_k over the actions of one state.
    """
    require_same_pairs(mdp, require("run", run, SoftIteration).space, "the model and the run")
    rounds, best = len(run.estimates), solve(mdp)
    sums, coverage, error = _decompose(mdp, run, best.policy, pair_distribution(mdp, distribution))
    (regret, a, b, c), slack = sums, sum(map(radius, sums))
    span = max(
        sup(reduce_actions(mdp, np.maximum, q) - reduce_actions(mdp, np.minimum, q)) for q in run.estimates
    )
    planning = mdp.horizon * guarantees.mirror_regret_bound(
        int(mdp.action_counts.max()), rounds, span, run.step_size
    )
    evaluating = guarantees.evaluation_regret_bound(mdp.discount, rounds, coverage, error)

    def if_covered(name: str, statement: str, left: Interval, bound: float, noise: float = slack) -> Check:
        if coverage < math.inf:
            return at_most(mdp, name, statement, left, bound, noise)
        reason = "The distribution misses a pair that one of the policies visits, so C is infinite."
        return not_applicable(name, statement, Verdict.PREMISE_UNMET, left, reason)

    checks = (
        identity(mdp, "(4.37)", "Regret = (a) + (b) - (c)", regret, minus(a.plus(b), c)),
        if_covered("coverage", "h <= C", Interval.around(mdp.horizon, 1e-9 * mdp.horizon), coverage, 0.0),
        if_covered(
            "(4.38)",
            "|(b)| + |(c)| <= 2 (K + 1) C ebar",
            size(b).plus(size(c)),
            2 * rounds * coverage * error,
        ),
        if_covered(
            "net error", "|(b) - (c)| <= (K + 1) min(C, sqrt(2 h C)) ebar", size(minus(b, c)), evaluating
        ),
        at_most(mdp, "(4.39)", "(a) <= h (ln A / alpha + alpha W^2 (K + 1) / 8)", a, planning),
        if_covered("(4.40)", "Regret <= the bounds on (a) and on |(b) - (c)|", regret, planning + evaluating),
    )
    terms = as_numbers(mdp, dict(zip(("Regret", "(a)", "(b)", "(c)"), sums, strict=True)))
    return CheckGroup("Soft policy iteration", terms | {"C": coverage, "ebar": error, "W": span}, checks)


def _decompose(mdp: MDP, run: SoftIteration, best: Array, rho: Array) -> tuple[list[Interval], float, float]:
    """Regret, (a), (b) and (c); then C and ebar."""
    optimum, ideal = start_value(mdp, evaluate_policy(mdp, best)), Visits(mdp, best)
    sums, peak, error = [Interval(0.0, 0.0)] * 4, ideal.mass, 0.0
    for probabilities, q in zip(run.policies, run.estimates, strict=True):
        policy, gaps = mdp.policy_table(probabilities), evaluation_error(mdp, probabilities, q)
        noise = rounding(mdp, policy_values(mdp, probabilities, np.abs(q)), q)
        own = Visits(mdp, policy)
        terms = (
            minus(optimum, start_value(mdp, evaluate_policy(mdp, policy))),
            ideal.total(q - policy_values(mdp, probabilities, q)[mdp.pair_states], noise),
            ideal.total(gaps, noise),
            own.total(gaps, noise),
        )
        sums = [total.plus(term) for total, term in zip(sums, terms, strict=True)]
        peak, error = np.maximum(peak, own.mass), max(error, math.sqrt(rho @ gaps**2))
    return sums, coverage_coefficient(peak, rho), error
