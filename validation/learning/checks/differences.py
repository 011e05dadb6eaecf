"""The performance difference lemmas, term by term."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lpmdp import guarantees
from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import require
from lpmdp._bellman.backups import backup, policy_values
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.solvers.planning.evaluation import evaluate_policy
from lpmdp.solvers.planning.finite_horizon import as_stages, evaluate_finite_horizon
from lpmdp.typing import Array, PolicyLike, PolicyName
from lpmdp.validation.learning.checks.models import model_error, require_comparable
from lpmdp.validation.learning.checks.sides import (
    CheckGroup,
    Visits,
    as_numbers,
    at_most,
    identity,
    minus,
    rounding,
    size,
    start_value,
)


def check_policy_difference(mdp: MDP, policy: PolicyLike | None, other: PolicyLike) -> CheckGroup:
    """Check the performance difference lemma for two policies.

    For any two policies, J(other) - J(policy) = <d^other, Q^policy - V^policy>. J is a policy's mean value
    over the start distribution, d its occupancy measure, and <d, f> the sum of d * f.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    other : array_like or str
        A second policy, in any of the same forms.

    Returns
    -------
    CheckGroup
        The check, and the terms of its two sides.

    References
    ----------
    The lecture notes on approximate planning, Lemma 4.1.

    Examples
    --------
    >>> check_policy_difference(MDP([[[1], [1]]], [[3, 1]], 0.5), [1], [0])["Lemma 4.1"].value
    4.0
    """
    base = evaluate_policy(mdp, policy)
    before, after = start_value(mdp, base), start_value(mdp, evaluate_policy(mdp, other))
    advantage = Visits(mdp, other).total(
        base.q - base.v[mdp.pair_states], 2 * base.error_bound + EPS * np.abs(base.q)
    )
    terms = as_numbers(mdp, {"J(other)": after, "J(policy)": before, "advantage": advantage})
    statement = "J(other) - J(policy) = <d^other, Q - V>"
    return CheckGroup(
        "Two policies", terms, (identity(mdp, "Lemma 4.1", statement, minus(after, before), advantage),)
    )


def check_model_difference(mdp: MDP, estimate: MDP, policy: PolicyLike | None) -> CheckGroup:
    """Check the performance difference lemma for one policy on two models.

    For a true model M and an estimate Mhat, with d taken on Mhat and V on M,

        J(Mhat) - J(M) = <d, (Rhat - R) + discount (Phat - P) V>.

    J is a policy's mean value over the start distribution, d its occupancy measure, and <d, f> the sum of d *
    f.

    Parameters
    ----------
    mdp : MDP
        The model.
    estimate : MDP
        An estimated model, with the same states, actions, discount and start distribution.
    policy : array_like or str
        Probabilities (S, A), one action per state, "uniform" or "optimal". "optimal" means optimal for `mdp`.

    Returns
    -------
    CheckGroup
        The check, and the terms of its two sides.

    References
    ----------
    The lecture notes on approximate planning, Lemma 4.2.
    """
    require_comparable(mdp, estimate)
    policy = mdp.policy_table(as_policy(mdp, policy))
    values, visits = evaluate_policy(mdp, policy), Visits(estimate, policy)
    true, estimated = start_value(mdp, values), start_value(estimate, evaluate_policy(estimate, policy))
    error = 2 * values.error_bound + rounding(mdp, values.v) + rounding(estimate, values.v)
    rewards = visits.total(estimate.rewards - mdp.rewards, 0.0)
    moves = visits.total(mdp.discount * (estimate.kernel @ values.v - mdp.kernel @ values.v), error)
    terms = {"J(Mhat)": estimated, "J(M)": true, "rewards": rewards, "transitions": moves}
    statement = "J(Mhat) - J(M) = rewards + transitions"
    check = identity(mdp, "Lemma 4.2", statement, minus(estimated, true), rewards.plus(moves))
    return CheckGroup("One policy on two models", as_numbers(mdp, terms), (check,))


def check_finite_difference(
    models: MDP | Sequence[MDP],
    estimates: MDP | Sequence[MDP],
    policies: Sequence[PolicyLike] | PolicyName,
    horizon: int | None = None,
) -> CheckGroup:
    """Check the difference of two models' values over H steps with no discount, and the bound on its size.

    With d_t the distribution of the pair at step t on the estimates, and V on the true models,

        J(Mhat) - J(M) = sum_t <d_t, (Rhat_t - R_t) + (Phat_t - P_t) V_{t+1}>.

    Its size is at most H eR + eP span(R) H (H - 1) / 4, where eR and eP are the largest errors of a reward
    and of a row of P.

    Parameters
    ----------
    models : MDP or sequence of MDP
        One model for all steps, or a list with one per step. Their discounts are not used.
    estimates : MDP or sequence of MDP
        The estimated models, in the same form, with the same start distribution.
    policies : sequence of policies or str
        A list with one policy per step, or with one for all steps. Each has the forms that `evaluate_policy`
        takes.
    horizon : int, optional
        The number of steps H. A list of models gives it by its length.

    Returns
    -------
    CheckGroup
        The checks, and the terms of their sides.

    References
    ----------
    The lecture notes on approximate planning, Lemma 4.3.
    """
    true = evaluate_finite_horizon(models, policies, horizon)
    if (steps := len(true.stages)) != (count := len(as_stages(estimates, horizon))):
        raise InputError(f"there are {steps} models, but {count} estimates")
    estimated = evaluate_finite_horizon(estimates, true.policies, horizon)
    stages = list(zip(true.stages, estimated.stages, strict=True))
    errors = [model_error(*both) for both in dict.fromkeys(stages)]
    require_comparable(*stages[0], discounted=False)
    terms, noise = {}, 0.0
    for t, (model, estimate) in enumerate(stages):
        mass, ahead = estimated.occupancy[t], true.v[t + 1]
        terms[f"rewards, step {t + 1}"] = float(mass @ (estimate.rewards - model.rewards))
        terms[f"transitions, step {t + 1}"] = float(mass @ (estimate.kernel @ ahead - model.kernel @ ahead))
        errors_by_pair = rounding(model, true.v[t : t + 2]) + rounding(estimate, estimated.v[t : t + 2])
        noise += 4 * sup(policy_values(model, true.probabilities[t], errors_by_pair))
    gap = Interval.around(estimated.start_value - true.start_value, noise)
    worst = guarantees.ModelError(*map(max, zip(*errors, strict=True)))
    bound = guarantees.finite_simulation_bound(
        worst, steps, max(float(np.ptp(m.rewards)) for m in true.stages)
    )
    mdp = true.stages[0]
    checks = (
        identity(
            mdp, "Lemma 4.3", "J(Mhat) - J(M) = the sum over steps", gap, Interval.around(sum(terms.values()))
        ),
        at_most(
            mdp, "finite simulation", "|J(Mhat) - J(M)| <= H eR + eP span(R) H (H - 1) / 4", size(gap), bound
        ),
    )
    return CheckGroup("One policy on two models, over a finite horizon", terms, checks)


def evaluation_error(mdp: MDP, probabilities: Array, q: Array) -> Array:
    """e = R + discount P V - Q, where V is the mean of Q under a policy given by pair."""
    return backup(mdp, policy_values(mdp, probabilities, q)) - q


def check_general_difference(
    mdp: MDP, policy: PolicyLike | None, other: PolicyLike, q: ArrayLike
) -> CheckGroup:
    """Check the performance difference lemma for two policies and any table of values.

    Let V be the mean of Q under `other`, e = R + discount P V - Q, and mu the start distribution. Then

        J(policy) - mu.V = <d^policy, Q - V> + <d^policy, e>.

    J is a policy's mean value over the start distribution, d its occupancy measure, and <d, f> the sum of d *
    f.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    other : array_like or str
        A second policy, in any of the same forms.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).

    Returns
    -------
    CheckGroup
        The check, and the terms of its two sides.

    References
    ----------
    The lecture notes on approximate planning, Theorem 4.4. The printed form needs a correction, which the
    manual lists under "Planning from data".
    """
    q, probabilities, visits = (
        as_pair_vector(require("mdp", mdp, MDP), "q", q),
        as_policy(mdp, other),
        Visits(mdp, policy),
    )
    values, noise = (
        policy_values(mdp, probabilities, q),
        rounding(mdp, policy_values(mdp, probabilities, np.abs(q)), q),
    )
    true, claimed = (
        start_value(mdp, evaluate_policy(mdp, policy)),
        Interval.around(float(mdp.start @ values), sup(policy_values(mdp, probabilities, noise))),
    )
    advantage = visits.total(q - values[mdp.pair_states], noise)
    error = visits.total(evaluation_error(mdp, probabilities, q), noise)
    terms = {"J(policy)": true, "mu.V": claimed, "advantage": advantage, "error": error}
    statement = "J(policy) - mu.V = advantage + error"
    check = identity(mdp, "Theorem 4.4", statement, minus(true, claimed), advantage.plus(error))
    return CheckGroup("Two policies and any table of values", as_numbers(mdp, terms), (check,))
