"""Evaluation and planning over H steps with no discount. Models and policies may change with the step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lpmdp._arguments.checks import as_count
from lpmdp._arguments.limits import check_size
from lpmdp._bellman.backups import policy_values, state_values
from lpmdp._bellman.ties import policy_of
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.policies import is_optimal
from lpmdp.sampling.draws import as_policies
from lpmdp.sampling.samples import require_same_pairs
from lpmdp.typing import Array, PolicyLike, PolicyName


@dataclass(frozen=True, eq=False)
class FiniteHorizon:
    """Values and policies over a finite horizon, with one row per step.

    Attributes
    ----------
    stages : sequence of MDP
        The model of each step.
    q : ndarray
        The value of each pair at each step.
    v : ndarray
        The value of each state at each step, and a last row of zeros.
    probabilities : ndarray
        The policy's probability of each pair at each step.
    policies : list of ndarray
        The same as one array (S, A) per step.
    start_value : float
        The expected total reward from the start distribution.
    occupancy : ndarray
        The distribution of the pair at each step.
    """

    stages: Sequence[MDP] = field(repr=False)
    q: Array
    v: Array
    probabilities: Array = field(repr=False)

    @property
    def start_value(self) -> float:
        """The expected total reward, from the first stage's start distribution."""
        return float(self.stages[0].start @ self.v[0])

    @cached_property
    def policies(self) -> list[Array]:
        """Probabilities (S, A) for each step."""
        return [self.stages[0].policy_table(probabilities) for probabilities in self.probabilities]

    @cached_property
    def occupancy(self) -> Array:
        """The law of (s_t, a_t) by pair, one row per step. Each row has mass 1."""
        result, states = np.empty_like(self.q), self.stages[0].start
        for t, stage in enumerate(self.stages):
            result[t] = states[stage.pair_states] * self.probabilities[t]
            states = result[t] @ stage.kernel
        return result


def as_stages(models: MDP | Sequence[MDP], horizon: int | None) -> list[MDP]:
    """One model a step, from a list of them, or from one model and a horizon."""
    stages = list(models) if isinstance(models, Iterable) else [models]
    if not stages or not all(isinstance(stage, MDP) for stage in stages):
        raise InputError("models must be an MDP, or a list with one MDP per step")
    steps = len(stages) if horizon is None and not isinstance(models, MDP) else as_count("horizon", horizon)
    if len(stages) not in (1, steps):
        raise InputError(f"there are {len(stages)} models for a horizon of {steps}")
    check_size("array entries", 4 * steps * stages[0].n_pairs, "the values of all steps")
    for stage in stages:
        require_same_pairs(stages[0], stage, "the models of all steps")
    return stages * (steps // len(stages))


def plan_finite_horizon(models: MDP | Sequence[MDP], horizon: int | None = None) -> FiniteHorizon:
    """Find the best policy for each of H steps with no discount, by backward induction.

    Parameters
    ----------
    models : MDP or sequence of MDP
        One model for all steps, or a list with one per step. Their discounts are not used.
    horizon : int, optional
        The number of steps H. A list of models gives it by its length.

    Returns
    -------
    FiniteHorizon
        The values and the policies.

    Examples
    --------
    >>> plan_finite_horizon(MDP([[[1], [1]]], [[2, 1]], discount=0.9), horizon=3).start_value
    6.0
    """
    return _backwards(as_stages(models, horizon), None)


def evaluate_finite_horizon(
    models: MDP | Sequence[MDP], policies: Sequence[PolicyLike] | PolicyName, horizon: int | None = None
) -> FiniteHorizon:
    """Compute the values of policies over H steps with no discount.

    Parameters
    ----------
    models : MDP or sequence of MDP
        One model for all steps, or a list with one per step. Their discounts are not used.
    policies : sequence of policies or str
        A list with one policy per step, or with one for all steps. Each has the forms that `evaluate_policy`
        takes. "optimal" is the best choice for that step of this horizon.
    horizon : int, optional
        The number of steps H. A list of models gives it by its length.

    Returns
    -------
    FiniteHorizon
        The values.

    Examples
    --------
    >>> evaluate_finite_horizon(MDP([[[1], [1]]], [[2, 1]], discount=0.9), [[0], [1]], horizon=2).start_value
    3.0
    """
    stages = as_stages(models, horizon)
    given = list(policies) if isinstance(policies, Iterable) and not isinstance(policies, str) else policies
    listed = as_policies(stages[0], given)
    if len(listed) not in (1, len(stages)):
        raise InputError(f"there are {len(listed)} policies for a horizon of {len(stages)}")
    # Over a finite horizon, "optimal" is the plan's choice at that step and not the discounted optimum.
    named = [given] if isinstance(given, str) else given
    plan = _backwards(stages, None).probabilities if any(map(is_optimal, named)) else None
    chosen = [
        plan[step]
        if plan is not None and is_optimal(named[step % len(named)])
        else listed[step % len(listed)]
        for step in range(len(stages))
    ]
    return _backwards(stages, chosen)


def _backwards(stages: list[MDP], policies: list[Array] | None) -> FiniteHorizon:
    q, probabilities = np.empty((2, len(stages), stages[0].n_pairs))
    v = np.zeros((len(stages) + 1, stages[0].n_states))
    for t, stage in reversed(list(enumerate(stages))):
        q[t] = stage.rewards + stage.kernel @ v[t + 1]
        if policies is None:
            v[t], probabilities[t] = state_values(stage, q[t]), policy_of(stage, q[t], 0.0)
        else:
            v[t], probabilities[t] = policy_values(stage, policies[t], q[t]), policies[t]
    return FiniteHorizon(stages, q, v, probabilities)
