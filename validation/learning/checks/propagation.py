"""How the errors of fitted Q-iteration add up, and what the resulting policy loses."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpmdp import guarantees
from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import require
from lpmdp._bellman.backups import backup, policy_values, state_values
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import sup
from lpmdp.errors import InputError
from lpmdp.greedy import greedy_policy
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.draws import reward_width
from lpmdp.solvers.learning.targets import Target
from lpmdp.solvers.planning.evaluation import Evaluation, evaluate_policy
from lpmdp.solvers.planning.optimum import Solution, solve
from lpmdp.typing import Array, PolicyLike
from lpmdp.validation.learning.checks.chance import on_one_draw
from lpmdp.validation.learning.checks.models import model_error
from lpmdp.validation.learning.checks.sides import (
    CheckGroup,
    as_numbers,
    at_most,
    distance,
    loss_range,
    radius,
    rounding,
)
from lpmdp.validation.verdicts import Check, Verdict, not_applicable


def true_values(mdp: MDP, target: Target) -> Solution | Evaluation:
    """The true values that a method with this target tries to learn."""
    if target.probabilities is None:
        return solve(mdp, target.temperature)
    return evaluate_policy(mdp, mdp.policy_table(target.probabilities), target.temperature)


class ErrorTrace:
    """Record the error Err_k = Q_k - T Q_{k-1} of each round of fitted Q-iteration on the true model.

    Pass it as the `callback` of `fitted_q_iteration`, and then ask for its checks. Only the first and the
    last Q are kept.

    Parameters
    ----------
    mdp : MDP
        The true model.
    policy : array_like or str, default "optimal"
        The policy that the iteration evaluates. "optimal" is for an iteration that takes the maximum.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    """

    def __init__(self, mdp: MDP, policy: PolicyLike | None = "optimal", temperature: float = 0.0) -> None:
        self.mdp, self.target = mdp, Target(mdp, policy, temperature)
        self.errors: list[float] = []
        self._ends: list[Array] = []
        self._noise = 0.0

    def __call__(self, q: Any) -> None:
        """Take the next iterate, beginning with Q_0."""
        q = as_pair_vector(self.mdp, "q", q)
        if self._ends:
            values = self.target.values(self._ends[-1])
            self.errors.append(sup(q - backup(self.mdp, values)))
            self._noise = max(self._noise, sup(rounding(self.mdp, values, q)))
        self._ends[1:] = [q]

    def findings(self) -> CheckGroup:
        """Check the last iterate's error against the errors of the rounds, as `check_propagation` does.

        Returns
        -------
        CheckGroup
            The checks, and the terms of their sides.
        """
        largest, mdp, rounds = self._largest(), self.mdp, len(self.errors)
        (first, last), truth = self._ends, true_values(mdp, self.target)
        error, noise = distance(last, truth.q, truth.error_bound), mdp.horizon * self._noise
        carried = float(mdp.discount ** np.arange(rounds)[::-1] @ self.errors)
        forgotten = mdp.discount**rounds * sup(first - truth.q)
        entropy = mdp.discount * self.target.temperature * math.log(mdp.n_actions)
        reach = sup(first) + mdp.horizon * (sup(mdp.rewards) + entropy)
        coarse = guarantees.propagation_bound(mdp.discount, rounds, largest.middle, reach)
        checks = (
            at_most(
                mdp, "(4.32)", "|Q_K - Q*| <= discounted errors + start", error, carried + forgotten, noise
            ),
            at_most(mdp, "(4.33)", "|Q_K - Q*| <= the same, from the largest error", error, coarse, noise),
        )
        terms = as_numbers(
            mdp, {"largest error": largest, "discounted errors": Interval.around(carried, noise)}
        )
        terms["start"] = forgotten
        return CheckGroup("Error propagation", terms, checks)

    def check_reused(self, estimate: MDP) -> Check:
        """Check |Err_k| <= eR + discount h B eP / 2, for hard tabular rounds from Q_0 = 0 on one data set.

        Parameters
        ----------
        estimate : MDP
            The tabular model of that data set.

        Returns
        -------
        Check
            The check.
        """
        error, width = model_error(self.mdp, estimate), float(np.ptp(estimate.rewards))
        bound = guarantees.reused_round_error(error, self.mdp.discount, width)
        return self._round_check("|Err_k| <= eR + discount h B eP / 2", bound)

    def check_fresh(self, samples_per_pair: int, delta: float = 0.05, noise: float = 0.0) -> Check:
        """Check |Err_k| <= B h sqrt(ln(2 n K / delta) / (2 m)), for hard tabular rounds on new samples.

        Parameters
        ----------
        samples_per_pair : int
            The number m of new samples of each pair in each round.
        delta : float, default 0.05
            The probability with which the bound may fail.
        noise : float, default 0.0
            A fair coin adds this amount to each sampled reward, or subtracts it.

        Returns
        -------
        Check
            The check. One miss is `undecided`.
        """
        mdp, width = self.mdp, reward_width(self.mdp, noise)
        bound = guarantees.fresh_round_error(
            mdp.n_pairs, len(self.errors), samples_per_pair, mdp.discount, width, delta
        )
        return on_one_draw(self._round_check("|Err_k| <= B h sqrt(ln(2 n K / delta) / (2 m))", bound), delta)

    def _round_check(self, statement: str, bound: float) -> Check:
        largest = self._largest()
        if self._ends[0].any() or self.target.temperature:
            reason = "This bound is for the hard backup, from Q_0 = 0."
            return not_applicable("round error", statement, Verdict.PREMISE_UNMET, largest, reason)
        return at_most(self.mdp, "round error", statement, largest, bound)

    def _largest(self) -> Interval:
        if not self.errors:
            raise InputError("error propagation needs at least two iterates, Q_0 and Q_1")
        return Interval.around(max(self.errors), 2 * self._noise)


def check_propagation(
    mdp: MDP,
    iterates: Iterable[ArrayLike],
    *,
    policy: PolicyLike | None = "optimal",
    temperature: float = 0.0,
) -> CheckGroup:
    """Check how the errors of the rounds of an iteration add up.

    For any sequence Q_0 to Q_K, with Err_k = Q_k - T Q_{k-1}, h = 1 / (1 - discount) and the sup norm,

        |Q_K - Q*| <= sum_k discount^(K - k) |Err_k| + discount^K |Q_0 - Q*|
                   <= (1 - discount^K) h max_k |Err_k| + discount^K (|Q_0| + Rmax h).

    Parameters
    ----------
    mdp : MDP
        The model.
    iterates : iterable of array_like
        The Q-functions, beginning with Q_0.
    policy : array_like or str, default "optimal"
        The policy that the iteration evaluates. "optimal" is for an iteration that takes the maximum.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    CheckGroup
        The checks, and the terms of their sides.

    References
    ----------
    The lecture notes on approximate planning, (4.32) and (4.33). The printed form needs a correction, which
    the manual lists under "Planning from data".

    Examples
    --------
    >>> round(check_propagation(MDP([[[1]]], [10], discount=0.5), [[0], [10]])["(4.33)"].bound, 9)
    10.0
    """
    trace = ErrorTrace(mdp, policy, temperature)
    for q in require("iterates", iterates, Iterable):
        trace(q)
    return trace.findings()


def check_greedy_loss(mdp: MDP, q: ArrayLike, policy: PolicyLike | None = None) -> CheckGroup:
    """Check what a policy that is nearly greedy for Q can lose.

    For any Q, the loss in any state is at most 2 h |Q - Q*|_inf + h * shortfall, where h = 1 / (1 -
    discount). The shortfall is the most by which the policy's mean of Q is below its maximum, so it is 0 for
    the greedy policy.

    Parameters
    ----------
    mdp : MDP
        The model.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).
    policy : array_like or str, optional
        Probabilities (S, A), one action per state, "uniform" or "optimal". None takes the greedy policy of
        `q`.

    Returns
    -------
    CheckGroup
        The check, and the terms of its two sides.

    References
    ----------
    The lecture notes on approximate planning, Section 4.13.
    """
    q = as_pair_vector(require("mdp", mdp, MDP), "q", q)
    policy = greedy_policy(mdp, q) if policy is None else policy
    best = solve(mdp)
    loss, q_range = loss_range(best, policy, in_any_state=True), distance(q, best.q, best.error_bound)
    shortfall = float(
        policy_values(mdp, as_policy(mdp, policy), state_values(mdp, q)[mdp.pair_states] - q).max()
    )
    bound = guarantees.greedy_loss_bound(mdp.discount, max(q_range.middle, 0.0)) + mdp.horizon * shortfall
    statement = "max (V* - V) <= 2 h |Q - Q*|" + (" + h shortfall" if shortfall else "")
    check = at_most(mdp, "greedy loss", statement, loss, bound, 2 * mdp.horizon * radius(q_range))
    return CheckGroup(
        "The greedy policy", as_numbers(mdp, {"|Q - Q*|": q_range}) | {"shortfall": shortfall}, (check,)
    )
