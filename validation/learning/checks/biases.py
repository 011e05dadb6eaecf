"""Errors that more samples do not remove: the sampled loss's bias, and the truncation of returns."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from lpmdp import guarantees
from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_count, as_number, require
from lpmdp._bellman.backups import backup
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.draws import pair_distribution
from lpmdp.sampling.simulator import entry_rewards
from lpmdp.solvers.learning.targets import Target
from lpmdp.solvers.planning.evaluation import evaluate_policy
from lpmdp.typing import Array, PolicyLike
from lpmdp.validation.learning.checks.sides import (
    CheckGroup,
    as_numbers,
    at_most,
    distance,
    identity,
    rounding,
)


def check_sampled_loss(
    mdp: MDP,
    q: ArrayLike,
    distribution: ArrayLike | None = None,
    *,
    policy: PolicyLike | None = "optimal",
    temperature: float = 0.0,
    noise: float = 0.0,
) -> CheckGroup:
    """Check that the sampled Bellman loss is the ideal loss plus the variance of the targets.

    For the target y = r + discount * V(s') and any Q, E (Q - y)^2 = E (Q - T Q)^2 + E Var(y | s, a). Every
    expectation is an exact sum.

    Parameters
    ----------
    mdp : MDP
        The model.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).
    distribution : array_like, optional
        Weights for drawing pairs, as a vector over the pairs or an array (S, A). None is uniform.
    policy : array_like or str, default "optimal"
        The policy whose mean of Q gives V, as in `sampled_bellman_loss`. "optimal" takes the maximum.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    CheckGroup
        The check, and the terms of its two sides.

    References
    ----------
    The lecture notes on approximate planning, (4.11). The printed form needs a correction, which the manual
    lists under "Planning from data".

    Examples
    --------
    >>> coin = MDP([[[0.5, 0.5]], [[0.5, 0.5]]], [0, 0], discount=0.5)
    >>> check_sampled_loss(coin, [0, 4]).terms
    {'sampled loss': 6.0, 'ideal loss': 5.0, 'variance': 1.0}
    """
    require("mdp", mdp, MDP)
    q, weights, moves = as_pair_vector(mdp, "q", q), pair_distribution(mdp, distribution), mdp.successors
    target = Target(mdp, policy, temperature)
    values, jitter = target.values(q), as_number("noise", noise, 0) ** 2
    pairs = np.repeat(np.arange(mdp.n_pairs), np.diff(moves.indptr))
    targets, means = entry_rewards(mdp) + mdp.discount * values[moves.indices], backup(mdp, values)
    error = rounding(mdp, target.values(np.abs(q)) if target.probabilities is not None else values, q)
    entry_error = error[pairs] + 2 * EPS * np.abs(targets)

    def mean_square(chances: Array, gaps: Array, errors: Array, extra: float) -> Interval:
        radius = float(chances @ (errors * (2 * np.abs(gaps) + errors)))
        return Interval.around(float(chances @ gaps**2) + extra, radius, (len(gaps) + 16) * EPS)

    chances = weights[pairs] * moves.data
    sampled = mean_square(chances, q[pairs] - targets, entry_error, jitter)
    ideal, variance = (
        mean_square(weights, q - means, error, 0.0),
        mean_square(chances, targets - means[pairs], entry_error, jitter),
    )
    terms = as_numbers(mdp, {"sampled loss": sampled, "ideal loss": ideal, "variance": variance})
    check = identity(mdp, "loss bias", "sampled loss = ideal loss + variance", sampled, ideal.plus(variance))
    return CheckGroup("The bias of the sampled Bellman loss", terms, (check,))


def check_truncation(mdp: MDP, policy: PolicyLike | None, last_step: int) -> CheckGroup:
    """Check the bias of a return that stops after step T.

    For any policy, the mean of that return differs from Q^policy by at most Rmax discount^(T + 1) / (1 -
    discount), where Rmax is the largest absolute reward.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    last_step : int
        The last step T whose reward counts. The first step is 0.

    Returns
    -------
    CheckGroup
        The check, and the terms of its two sides.

    References
    ----------
    The lecture notes on approximate planning, (4.12). The printed form needs a correction, which the manual
    lists under "Planning from data".

    Examples
    --------
    >>> check_truncation(MDP([[[1]]], [10], discount=0.5), None, last_step=0)["truncation"].value
    10.0
    """
    require("mdp", mdp, MDP)
    policy, last_step = mdp.policy_table(as_policy(mdp, policy)), as_count("last_step", last_step, 0)
    target, truth, expected = Target(mdp, policy), evaluate_policy(mdp, policy), mdp.rewards
    for _ in range(last_step):
        expected = backup(mdp, target.values(expected))
    bias = distance(
        expected, truth.q, truth.error_bound + mdp.horizon * sup(target.values(rounding(mdp, truth.v)))
    )
    bound = guarantees.truncation_bound(mdp.discount, sup(mdp.rewards), last_step)
    check = at_most(mdp, "truncation", "|E Y - Q| <= Rmax discount^(T + 1) h", bias, bound)
    return CheckGroup(
        "Truncated returns", as_numbers(mdp, {"bias": bias}) | {"Rmax": sup(mdp.rewards)}, (check,)
    )
