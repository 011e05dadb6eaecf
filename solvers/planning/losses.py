"""What a policy loses against the optimal one, on the ordinary return without the entropy bonus."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_vector, require
from lpmdp._bellman.backups import backup
from lpmdp._bellman.scales import reward_resolution
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.mdp import MDP, model_data, model_from_data, with_rewards
from lpmdp.policies import as_policy, is_optimal
from lpmdp.solvers.planning.evaluation import evaluate_policy
from lpmdp.solvers.planning.optimum import Solution, solve
from lpmdp.typing import Array, Mask, PolicyLike


class Losses(NamedTuple):
    """V* - V^policy by state, and a bound on the error of every entry."""

    by_state: Array
    error_bound: float


def enclosed_losses(optimum: Solution, policy: Array) -> Losses:
    """The losses of a policy that is given by pair, against the hard optimum.

    They are the policy's discounted sum of the shortfalls V* - Q* of its actions. No large values are
    subtracted, so they are accurate whatever the size of V*.
    """
    mdp = optimum.mdp
    if not policy @ optimum.shortfalls:
        return _enclosed(optimum, np.zeros(mdp.n_states), 0.0, roundings=0)
    found = evaluate_policy(with_rewards(mdp, optimum.shortfalls), mdp.policy_table(policy))
    # The probability exp(-x) has the rounding of x, which is below 750 where it counts.
    roundings = 2 * (750 + mdp.n_actions) if (policy % 1).any() else 8
    return _enclosed(optimum, found.v, found.error_bound, roundings)


def _enclosed(optimum: Solution, sums: Array, error: float, roundings: int) -> Losses:
    """The losses for discounted sums of shortfalls that are known to `error`. Mere noise becomes 0."""
    horizon = optimum.mdp.horizon
    losses = np.where(sums > min(error, horizon * optimum.tie), sums, 0.0)
    each_step = optimum.shortfall_error + roundings * EPS * sup(losses)
    return Losses(losses, error + sup(sums - losses) + horizon * each_step)


def extreme_losses(optimum: Solution, allowed: Mask, known: Losses) -> tuple[Losses, Losses]:
    """The least and the most that a policy can lose if it takes only `allowed` pairs.

    `known` is for one such policy. One choice of actions is the best in all states at once, and one the
    worst, since each is the optimum of a model in which the shortfalls are the costs or the rewards.
    """
    mdp = optimum.mdp
    ahead = backup(with_rewards(mdp, optimum.shortfalls), known.by_state)
    change = sup((ahead - known.by_state[mdp.pair_states])[allowed])
    if change <= known.error_bound:  # no other choice matters, as among the actions of an end state
        alike = Losses(known.by_state, known.error_bound + mdp.horizon * change)
        return alike, alike
    data = model_data(mdp)
    kept = {name: getattr(data, name)[allowed] for name in ("pair_states", "pair_actions", "successors")}

    def extreme(sign: int) -> Losses:
        rewards = sign * optimum.shortfalls[allowed]
        found = solve(model_from_data(replace(data, rewards=rewards, transition_rewards=None, **kept)))
        return _enclosed(optimum, sign * found.v, found.error_bound, roundings=8)

    return extreme(-1), extreme(1)


def state_losses(optimum: Solution, policy: Any) -> Array:
    """V* - V^policy by state, for a policy in any form that users give."""
    return enclosed_losses(
        optimum, as_policy(optimum.mdp, optimum.greedy if is_optimal(policy) else policy)
    ).by_state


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
