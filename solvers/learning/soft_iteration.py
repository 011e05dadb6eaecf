"""Approximate soft policy iteration, (4.35): mirror descent in every state."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_count, as_positive, require
from lpmdp._arguments.limits import check_size
from lpmdp._bellman.backups import reduce_actions, values_and_policy
from lpmdp.errors import InputError
from lpmdp.guarantees import mirror_step_size
from lpmdp.mdp import MDP
from lpmdp.solvers.planning.evaluation import evaluate_policy
from lpmdp.typing import Array


def mirror_policies(mdp: MDP, gains: Array, step_size: float) -> Iterator[Array]:
    """By pair: pi_0 uniform, and pi_{k+1} in proportion to pi_k exp(step_size * gains[k]).

    Row k of `gains` is read only after pi_k has been given, so the caller may fill it in then.
    """
    totals = np.zeros(mdp.n_pairs)
    for gain in gains:
        yield values_and_policy(mdp, totals, 1 / step_size)[1]
        totals += gain - reduce_actions(mdp, np.maximum, gain)[mdp.pair_states]


@dataclass(frozen=True, eq=False)
class SoftIteration:
    """A run of soft policy iteration.

    Attributes
    ----------
    space : MDP
        The states and actions.
    estimates : ndarray
        The estimates Q_0 to Q_K, one per row.
    policies : ndarray
        The policies pi_0 to pi_K by pair, one per row.
    policy : ndarray
        The probabilities (S, A) of the last policy.
    q : ndarray
        The estimate of the last policy's Q-function.
    step_size : float
        The step size alpha.
    """

    space: MDP = field(repr=False)
    estimates: Array = field(repr=False)
    step_size: float

    @cached_property
    def policies(self) -> Array:
        """pi_0..pi_K by pair, one per row."""
        return np.array(list(mirror_policies(self.space, self.estimates, self.step_size)))

    @property
    def policy(self) -> Array:
        """Probabilities (S, A) of the last policy."""
        return self.space.policy_table(self.policies[-1])

    @property
    def q(self) -> Array:
        """The estimate of the last policy's Q-function."""
        return np.asarray(self.estimates[-1])


def soft_policy_iteration(
    mdp: MDP,
    iterations: int,
    evaluator: Callable[[Array], Any] | None = None,
    *,
    step_size: float | None = None,
    clip: bool = True,
) -> SoftIteration:
    """Run soft policy iteration, which is mirror descent in every state.

    From the uniform policy, each round estimates Q_k of pi_k and sets pi_{k+1} in proportion to pi_k
    exp(alpha Q_k).

    Parameters
    ----------
    mdp : MDP
        The model. With an evaluator only its pairs, discount and range of rewards are used, so an estimated
        one will do.
    iterations : int
        The number K of updates of the policy.
    evaluator : callable, optional
        A function from probabilities (S, A) to a Q-function, or to a result with `q`. None evaluates exactly.
    step_size : float, optional
        The step size alpha. None takes the one that makes the regret bound least. That is cautious, and a
        larger one often gives a better last policy.
    clip : bool, default True
        Whether to clip the estimates to the range in which every true value lies.

    Returns
    -------
    SoftIteration
        The estimates and the policies of all rounds.

    References
    ----------
    The lecture notes on approximate planning, (4.35).

    Examples
    --------
    >>> soft_policy_iteration(MDP([[[1], [1]]], [[1, 0]], 0.5), 2, step_size=np.log(3)).policy.round(6)
    array([[0.9, 0.1]])
    """
    rounds = as_count("iterations", iterations, 0) + 1
    check_size(
        "array entries",
        2 * rounds * require("mdp", mdp, MDP).n_pairs,
        "the estimates and policies of all rounds",
    )
    if evaluator is not None and not callable(evaluator):
        raise InputError(f"evaluator must be a function from a policy to a Q-function, not {evaluator!r}")
    low, high = mdp.horizon * float(mdp.rewards.min()), mdp.horizon * float(mdp.rewards.max())
    if step_size is None:
        step_size = mirror_step_size(int(mdp.action_counts.max()), rounds, high - low)
    step_size, estimates = as_positive("step_size", step_size), np.zeros((rounds, mdp.n_pairs))
    for k, probabilities in enumerate(mirror_policies(mdp, estimates, step_size)):
        found = (
            evaluator(mdp.policy_table(probabilities))
            if evaluator
            else evaluate_policy(mdp, mdp.policy_table(probabilities))
        )
        q = as_pair_vector(mdp, f"the estimate of round {k}", getattr(found, "q", found))
        estimates[k] = np.clip(q, low, high) if clip else q
    return SoftIteration(mdp, estimates, step_size)
