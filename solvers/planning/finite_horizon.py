"""Evaluation and planning over H steps with no discount. Models and policies may change with the step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_count
from lpmdp._arguments.limits import check_size
from lpmdp._bellman.backups import policy_values, values_and_policy
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.policies import is_optimal
from lpmdp.sampling.draws import as_policies
from lpmdp.sampling.samples import require_same_pairs
from lpmdp.typing import Array


@dataclass(frozen=True, eq=False)
class FiniteHorizon:
    """Values and policies, with one row per step."""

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
        """The law of (s_t, a_t) by pair, one row a step. Each row has mass 1."""
        result, states = np.empty_like(self.q), self.stages[0].start
        for t, stage in enumerate(self.stages):
            result[t] = states[stage.pair_states] * self.probabilities[t]
            states = result[t] @ stage.kernel
        return result


def as_stages(models: MDP | Sequence[MDP], horizon: int | None) -> list[MDP]:
    """One model a step, from a list of them, or from one model and a horizon."""
    stages = list(models) if isinstance(models, Iterable) else [models]
    if not stages or not all(isinstance(stage, MDP) for stage in stages):
        raise InputError("models must be an MDP, or a list with one MDP a step")
    steps = len(stages) if horizon is None and not isinstance(models, MDP) else as_count("horizon", horizon)
    if len(stages) not in (1, steps):
        raise InputError(f"there are {len(stages)} models for a horizon of {steps}")
    check_size("array entries", 4 * steps * stages[0].n_pairs, "the values of all steps")
    for stage in stages:
        require_same_pairs(stages[0], stage, "the models of all steps")
    return stages * (steps // len(stages))


def plan_finite_horizon(models: MDP | Sequence[MDP], horizon: int | None = None) -> FiniteHorizon:
    """Backward induction: Q_t = R_t + P_t max_a Q_{t+1}. The models' discounts are not used.

    >>> plan_finite_horizon(MDP([[[1], [1]]], [[2, 1]], discount=0.9), horizon=3).start_value
    6.0
    """
    return _backwards(as_stages(models, horizon), None)


def evaluate_finite_horizon(
    models: MDP | Sequence[MDP], policies: Sequence[Any], horizon: int | None = None
) -> FiniteHorizon:
    """Q_t = R_t + P_t V_{t+1}, for a list with one policy a step, or with one policy for all steps.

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
            v[t], probabilities[t] = values_and_policy(stage, q[t], 0.0)
        else:
            v[t], probabilities[t] = policy_values(stage, policies[t], q[t]), policies[t]
    return FiniteHorizon(stages, q, v, probabilities)
