"""How far an estimated model is from the true one, and what that costs."""

from __future__ import annotations

import numpy as np

from lpmdp import guarantees
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.errors import InputError
from lpmdp.guarantees import ModelError
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.samples import require_same_pairs
from lpmdp.solvers.planning.evaluation import evaluate_policy
from lpmdp.solvers.planning.optimum import solve
from lpmdp.typing import PolicyLike
from lpmdp.validation.learning.checks.chance import on_one_draw
from lpmdp.validation.learning.checks.sides import (
    CheckGroup,
    as_numbers,
    at_most,
    distance,
    loss_range,
    minus,
    radius,
    size,
    start_value,
)


def require_comparable(mdp: MDP, estimate: MDP, discounted: bool = True) -> None:
    """Refuse two models that differ in more than their rewards and transitions."""
    require_same_pairs(mdp, estimate, "the two models")
    if discounted and mdp.discount != estimate.discount:
        raise InputError(f"the two models must share a discount, not {mdp.discount} and {estimate.discount}")
    if not np.array_equal(mdp.start, estimate.start):
        raise InputError("the two models must share a start distribution")


def model_error(mdp: MDP, estimate: MDP) -> ModelError:
    """eR = |Rhat - R|_inf, and eP = the largest sum over s' of |Phat - P|."""
    require_same_pairs(mdp, estimate, "the two models")
    rows = abs(estimate.successors - mdp.successors).sum(axis=1)
    return ModelError(sup(estimate.rewards - mdp.rewards), float(rows.max()))


def check_simulation(mdp: MDP, estimate: MDP, policy: PolicyLike | None = None) -> CheckGroup:
    """Check what planning on an estimated model can cost.

    Let Esim be `guarantees.simulation_bound` of the two models' distance, gap(pi) the difference of a
    policy's value between them, and opt the policy's loss on the estimate. For any bounded rewards:

        Theorem 4.1   loss <= gap(pi*) + gap(policy) + opt
        Theorem 4.2   the policy's Q-functions on the two models differ by at most Esim
        Theorem 4.3   so do the optimal Q-functions
        (4.18)        loss <= 2 Esim + opt

    Parameters
    ----------
    mdp : MDP
        The model.
    estimate : MDP
        An estimated model, with the same states, actions, discount and start distribution.
    policy : array_like or str, optional
        Probabilities (S, A), one action per state, "uniform" or "optimal". "optimal" means optimal for `mdp`.
        None takes the optimal policy of `estimate`.

    Returns
    -------
    CheckGroup
        The checks, and the terms of their sides.

    References
    ----------
    The lecture notes on approximate planning, Theorems 4.1 to 4.3 and (4.18). The printed form needs a
    correction, which the manual lists under "Planning from data".

    Examples
    --------
    >>> true, estimate = (MDP([[[1], [1]]], [rewards], 0.5) for rewards in ([0.6, 0.4], [0.49, 0.51]))
    >>> check = check_simulation(true, estimate)["(4.18)"]
    >>> round(check.value, 9), round(check.bound, 9), check.verdict
    (0.4, 0.44, 'holds')
    """
    require_comparable(mdp, estimate)
    best, planned, error = solve(mdp), solve(estimate), model_error(mdp, estimate)
    policy = mdp.policy_table(as_policy(mdp, planned.greedy if policy is None else policy))
    true, estimated = evaluate_policy(mdp, policy), evaluate_policy(estimate, policy)
    optimum, achieved, expected = (start_value(mdp, values) for values in (best, true, estimated))
    loss, opt = loss_range(best, policy), loss_range(planned, policy)
    best_gap = size(minus(optimum, start_value(mdp, evaluate_policy(estimate, best.greedy))))
    own_gap = size(minus(achieved, expected))
    parts = best_gap.plus(own_gap).plus(opt)
    bound = guarantees.simulation_bound(error, mdp.discount, float(np.ptp(mdp.rewards)))
    policy_gap = distance(estimated.q, true.q, estimated.error_bound + true.error_bound)
    optimal_gap = distance(planned.q, best.q, planned.error_bound + best.error_bound)
    checks = (
        at_most(
            mdp, "Theorem 4.1", "loss <= gap(pi*) + gap(policy) + opt", loss, parts.middle, radius(parts)
        ),
        at_most(mdp, "Theorem 4.2", "|Q^policy on Mhat - on M| <= Esim", policy_gap, bound),
        at_most(mdp, "Theorem 4.3", "|Q* on Mhat - on M| <= Esim", optimal_gap, bound),
        at_most(mdp, "(4.18)", "loss <= 2 Esim + opt", loss, 2 * bound + opt.middle, radius(opt)),
    )
    terms = as_numbers(mdp, {"loss": loss, "gap(pi*)": best_gap, "gap(policy)": own_gap, "opt": opt})
    terms |= {"eR": error.reward, "eP": error.transition, "Esim": bound}
    return CheckGroup("Planning on an estimated model", terms, checks)


def check_radii(mdp: MDP, estimate: MDP, radii: ModelError, delta: float = 0.05) -> CheckGroup:
    """Check on one draw whether Hoeffding's radii cover the error of an estimated model.

    The radii may miss with probability delta, so one miss is `undecided`. `judge_failure_rate` judges many
    draws.

    Parameters
    ----------
    mdp : MDP
        The model.
    estimate : MDP
        An estimated model, with the same states, actions, discount and start distribution.
    radii : ModelError
        The radii, from `guarantees.confidence_radii`.
    delta : float, default 0.05
        The probability with which the bound may fail.

    Returns
    -------
    CheckGroup
        One check for the rewards and one for the transitions.

    References
    ----------
    The lecture notes on approximate planning, (4.28) and (4.29). The printed form needs a correction, which
    the manual lists under "Planning from data".
    """
    error, delta = model_error(mdp, estimate), guarantees.as_delta(delta)
    noise, radii = EPS * (mdp.branching + 4), guarantees.as_model_error("radii", radii)
    rewards = Interval.around(error.reward, noise * sup(mdp.rewards * (estimate.rewards != mdp.rewards)))
    moves = Interval.around(error.transition, noise)
    checks = (
        at_most(mdp, "(4.28)", "eR <= its radius", rewards, radii.reward),
        at_most(mdp, "(4.29)", "eP <= its radius", moves, radii.transition),
    )
    terms = {"eR": error.reward, "eP": error.transition}
    return CheckGroup("Hoeffding's radii", terms, tuple(on_one_draw(check, delta / 2) for check in checks))
