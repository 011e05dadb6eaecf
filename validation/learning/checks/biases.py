"""Errors that more samples do not remove: the sampled loss's bias, and the truncation of returns."""

from typing import Any

import numpy as np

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
from lpmdp.typing import Array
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
    q: Any,
    distribution: Any = None,
    *,
    policy: Any = "optimal",
    temperature: float = 0.0,
    noise: float = 0.0,
) -> CheckGroup:
    """E (Q - y)^2 = E (Q - TQ)^2 + E Var(y | s, a): the sampled loss is the ideal one (4.11) plus a bias.

    Pairs follow `distribution`, and every expectation is an exact sum. `policy`, `temperature` and
    `noise` are those of `sampled_bellman_loss` and of the samplers.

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


def check_truncation(mdp: MDP, policy: Any, last_step: int) -> CheckGroup:
    """|E Y - Q^pi|_inf <= Rmax discount^(T + 1) h, for the return Y of the rewards of steps 0 to T.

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
