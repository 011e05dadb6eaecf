"""What a policy loses against the optimal one, on the ordinary return without the entropy bonus."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_vector, require
from lpmdp._bellman.scales import reward_resolution
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.mdp import MDP, with_rewards
from lpmdp.policies import as_policy, is_optimal
from lpmdp.solvers.planning.evaluation import evaluate_policy
from lpmdp.solvers.planning.optimum import Solution, solve
from lpmdp.typing import Array, PolicyLike


def state_losses(optimum: Solution, policy: Any) -> Array:
    """V* - V^policy by state, given the hard optimum.

    This is the policy's discounted sum of the shortfalls V* - Q* of its actions. No large values are
    subtracted, so it is accurate whatever their size.
    """
    # The policy is read for this model, not for the one that pays the shortfalls.
    policy = (
        optimum.greedy if is_optimal(policy) else optimum.mdp.policy_table(as_policy(optimum.mdp, policy))
    )
    evaluation = evaluate_policy(with_rewards(optimum.mdp, optimum.shortfalls), policy)
    return np.asarray(
        evaluation.v * (evaluation.v > min(evaluation.error_bound, optimum.mdp.horizon * optimum.tie))
    )


def policy_loss(mdp: MDP, policy: PolicyLike | None, optimal_values: ArrayLike | None = None) -> float:
    """Find the most that a policy loses against the optimal one in any state, without an entropy bonus.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    optimal_values : array_like, optional
        V*, as `solve(mdp).v` gives it. Passing it saves solving the model again.

    Returns
    -------
    float
        The largest V*(s) - V^policy(s).
    """
    require("mdp", mdp, MDP)
    if optimal_values is None:
        return float(state_losses(solve(mdp), policy).max())
    given, evaluation = (
        as_vector("optimal_values", optimal_values, mdp.n_states),
        evaluate_policy(mdp, policy),
    )
    loss = float((given - evaluation.v).max())
    if loss > 1e9 * (evaluation.error_bound + EPS * sup(given)):
        return loss
    # The difference may be rounding alone. Where the given values are V*, to their rounding, V* takes over.
    optimum = solve(mdp)
    excess = given - optimum.v
    excess[np.abs(excess) <= min(optimum.error_bound, 1e-8 * reward_resolution(mdp))] = 0.0
    excess[np.abs(excess) <= 16 * mdp.horizon * EPS * np.abs(given)] = 0.0
    return max(float((state_losses(optimum, policy) + excess).max()), 0.0)
