"""The regret of mirror descent, and of approximate soft policy iteration."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from lpmdp import guarantees
from lpmdp._arguments.checks import as_floats, as_positive, as_vector, require
from lpmdp._bellman.backups import policy_values, reduce_actions
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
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


def check_mirror_descent(gains: ArrayLike, step_size: float | None = None) -> CheckGroup:
    """Check the regret bound of mirror descent from the uniform distribution.

    For any gains whose span in a round is at most W, the regret against the best fixed action is at most ln A
    / alpha + alpha W^2 (K + 1) / 8, over K + 1 rounds.

    Parameters
    ----------
    gains : array_like
        One row per round and one column per action.
    step_size : float, optional
        The step size alpha. None takes the one that makes the bound least.

    Returns
    -------
    CheckGroup
        The check, and the terms of its two sides.

    References
    ----------
    The lecture notes on approximate planning, Theorem 4.5. The printed form needs a correction, which the
    manual lists under "Planning from data".

    Examples
    --------
    >>> round(check_mirror_descent([[1, 0]])["Theorem 4.5"].bound, 4)
    0.5887
    """
    table = as_floats("gains", gains)
    if table.ndim != 2:
        raise InputError(
            f"gains must have one row per round and one column per action, not shape {table.shape}"
        )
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


def check_regret(mdp: MDP, run: SoftIteration, distribution: ArrayLike | None = None) -> CheckGroup:
    """Check the regret of soft policy iteration, term by term.

    Let e_k = T^{pi_k} Q_k - Q_k, let d* and d_k be the occupancy measures of pi* and pi_k, and h = 1 / (1 -
    discount).

        Regret = sum_k J(pi*) - J(pi_k) = (a) + (b) - (c)
        (a) = sum_k <d*, Q_k - V_k> <= h (ln A / alpha + alpha W^2 (K + 1) / 8)
        (b) = sum_k <d*, e_k>,   (c) = sum_k <d_k, e_k>,   |(b)| + |(c)| <= 2 (K + 1) C ebar
        Regret <= the bound on (a) + (K + 1) min(C, sqrt(2 h C)) ebar

    W is the largest span of a Q_k over the actions of one state, and ebar the largest root mean square of an
    e_k under the data's distribution rho. The bounds with C need d* <= C rho and every d_k <= C rho for a
    finite C.

    Parameters
    ----------
    mdp : MDP
        The model.
    run : SoftIteration
        The result of `soft_policy_iteration`.
    distribution : array_like, optional
        The distribution rho, as weights over the pairs or an array (S, A). None is uniform.

    Returns
    -------
    CheckGroup
        The checks, and the terms of their sides.

    References
    ----------
    The lecture notes on approximate planning, (4.37) to (4.40). The printed form needs a correction, which
    the manual lists under "Planning from data".
    """
    require_same_pairs(mdp, require("run", run, SoftIteration).space, "the model and the run")
    rounds, best = len(run.estimates), solve(mdp)
    sums, coverage, error = _decompose(
        mdp, run, mdp.policy_table(as_policy(mdp, best.greedy)), pair_distribution(mdp, distribution)
    )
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
