"""What the methods share: the value of a next state, and the form of a result."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import entr

from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman.backups import policy_values, reduce_actions, state_values, values_and_policy
from lpmdp._bellman.ties import policy_of
from lpmdp.greedy import greedy_policy
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy, is_optimal
from lpmdp.typing import Array, Indices, Mask


class Target:
    """The V in a target y = r + discount * V(s').

    With no policy, or "optimal", it is the hard or soft maximum of Q, as in (4.9). Otherwise it is the
    policy's mean of Q, as in (4.10), plus temperature times its entropy.
    """

    def __init__(
        self, space: MDP, policy: Any = None, temperature: float = 0.0, ends: Mask | None = None
    ) -> None:
        self.space, self.temperature = require("mdp", space, MDP), as_temperature(temperature)
        self.probabilities = (
            None if policy is None or is_optimal(policy) else as_policy(space, policy, ends=ends)
        )
        soft = self.probabilities is not None and self.temperature > 0
        self._bonus = (
            self.temperature * reduce_actions(space, np.add, entr(self.probabilities)) if soft else 0.0
        )

    def values(self, q: Array) -> Array:
        """V, by state."""
        if self.probabilities is None:
            return state_values(self.space, q, self.temperature)
        return policy_values(self.space, self.probabilities, q) + self._bonus

    def policy(self, q: Array) -> Array:
        """The derivative of V by pair, which is the policy that the target follows."""
        return (
            values_and_policy(self.space, q, self.temperature)[1]
            if self.probabilities is None
            else self.probabilities
        )

    def end_values(self, discount: float) -> Array:
        """By pair, the Q of a state that absorbs with reward 0: only the entropy bonus is left."""
        return discount / (1 - discount) * self.values(np.zeros(self.space.n_pairs))[self.space.pair_states]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A Q-function that was learned from data.

    Attributes
    ----------
    q : ndarray
        The value of each state-action pair.
    v : ndarray
        The value of each state.
    policy : ndarray
        The probabilities (S, A) of the greedy or Boltzmann policy of `q`, or of the policy that was
        evaluated.
    greedy : ndarray of int
        The best action in each state.
    theta : ndarray or None
        The coefficients, for a linear class.
    history : ndarray
        For each round, the largest change of Q, or for a minimiser its loss.
    diverged : bool
        Whether the values grew to a thousand times the size that the data's rewards allow, without settling.
    converged : bool
        Whether `q` is a fixed point of the method on its data, or for a minimiser whether its stopping test
        was met. It is True for a method that does not iterate.
    no_fixed_point : bool
        Whether LSPI came to rest at a policy whose equations have no solution.
    """

    target: Target = field(repr=False)
    q: Array
    history: Array = field(repr=False)
    theta: Array | None = None
    diverged: bool = False
    converged: bool = True
    no_fixed_point: bool = False

    @cached_property
    def policy(self) -> Array:
        """Probabilities (S, A): the greedy or Boltzmann policy of `q`, or the one that was evaluated."""
        target = self.target
        if target.probabilities is None:
            return target.space.policy_table(policy_of(target.space, self.q, target.temperature))
        return target.space.policy_table(target.probabilities)

    @cached_property
    def greedy(self) -> Indices:
        """The best action in each state."""
        return greedy_policy(self.target.space, self.q)

    @cached_property
    def v(self) -> Array:
        """The value of each state."""
        return self.target.values(self.q)
