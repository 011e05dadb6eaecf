"""The two approximate linear programs, in the form  min weights . fit  subject to  excess(theta) <= 0.

    on states    V = features @ theta             excess = T V - V    (de Farias and Van Roy, 2003)
    on pairs     Q = offset + features @ theta    excess = F Q - Q

The maximum over actions is hard or soft. Putting any policy in its place gives an affine function that lies
below the excess. That is a *cut*, which every feasible theta meets.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr

from lpmdp._bellman.backups import backup, policy_average, policy_values, reduce_actions, values_and_policy
from lpmdp._bellman.precise_backups import local_model, precise_backup
from lpmdp._numerics.matrices import EPS, product_sizes, take_rows
from lpmdp._numerics.twofold import precise_product
from lpmdp.mdp import with_rewards
from lpmdp.problem import Problem
from lpmdp.typing import Array, Indices, Matrix

_ROUNDINGS = 8 * EPS


class Excesses(NamedTuple):
    """The fit of a theta, the excess of each constraint, and by pair the policy that attains the maximum."""

    fit: Array
    excess: Array
    policy: Array


class Program(ABC):
    """A program in theta less an `origin`, whose large parts have cancelled in the rewards of `mdp`.

    `level` is the objective at the origin, and `resolution` the finest difference between rewards.
    """

    def __init__(
        self, problem: Problem, features: Matrix, weights: Array, origin: Array, resolution: float
    ) -> None:
        self.mdp, self.temperature, self.resolution = problem.mdp, problem.temperature, resolution
        self.features, self.weights, self.origin, self.level = features, weights, origin, 0.0

    @abstractmethod
    def at(self, theta: Array) -> Excesses:
        """Every constraint at one theta."""

    @abstractmethod
    def excess_under(self, policy: Array, theta: Array) -> Array:
        """The value of every constraint's cut."""

    def _worth(self, policy: Array, q: Array) -> Array:
        """What a policy has of Q in each state, with its entropy."""
        entropy = reduce_actions(self.mdp, np.add, entr(policy)) if self.temperature else 0.0
        return policy_values(self.mdp, policy, q) + self.temperature * entropy

    @abstractmethod
    def cuts(self, rows: Indices, policy: Array) -> tuple[Matrix, Array]:
        """The slopes and the values at 0 of some constraints, under a policy."""

    @abstractmethod
    def rounding(self, theta: Array, policy: Array) -> Array:
        """For each constraint, the excess that the rounding of its terms can explain."""


class OnStates(Program):
    """One constraint for each state."""

    def __init__(self, problem: Problem, weights: Array, origin: Array, resolution: float) -> None:
        super().__init__(problem, problem.state_features, weights, origin, resolution)
        if origin.any():
            values = precise_product(self.features, origin)
            rewards = precise_backup(self.mdp, values) - values[self.mdp.pair_states]
            self.mdp, self.level = with_rewards(self.mdp, rewards.high), float(weights @ values.high)

    def at(self, theta: Array) -> Excesses:
        fit = self.features @ theta
        values, policy = values_and_policy(self.mdp, backup(self.mdp, fit), self.temperature)
        return Excesses(fit, values - fit, policy)

    def excess_under(self, policy: Array, theta: Array) -> Array:
        fit = self.features @ theta
        return np.asarray(self._worth(policy, backup(self.mdp, fit)) - fit)

    def cuts(self, rows: Indices, policy: Array) -> tuple[Matrix, Array]:
        mdp, counts = self.mdp, self.mdp.action_counts[rows]
        ends = np.cumsum(counts)
        pairs = np.arange(ends[-1]) + np.repeat(mdp.first_pairs[rows] - ends + counts, counts)
        shares = policy[pairs]
        mixing = sparse.csr_array((shares, np.arange(len(pairs)), np.append(0, ends)))
        ahead = (mixing @ take_rows(mdp.kernel, pairs)) @ self.features
        gains = np.add.reduceat(shares * mdp.rewards[pairs] + self.temperature * entr(shares), ends - counts)
        return mdp.discount * ahead - take_rows(self.features, rows), gains

    def rounding(self, theta: Array, policy: Array) -> Array:
        sizes = product_sizes(self.features, theta)
        ahead = policy_values(self.mdp, policy, self.mdp.kernel @ sizes + np.abs(self.mdp.rewards))
        return _ROUNDINGS * (sizes + ahead + self.temperature)


class OnPairs(Program):
    """One constraint for each pair. `advantage` is the origin's Q less its largest entry in each state."""

    def __init__(self, problem: Problem, weights: Array, origin: Array, resolution: float) -> None:
        super().__init__(problem, problem.features, weights, origin, resolution)
        self.advantage: Array = np.zeros(self.mdp.n_pairs)
        if origin.any() or problem.offset is not None:
            q = problem.precise_q(origin)
            (self.mdp, self.advantage), self.level = local_model(self.mdp, q), float(weights @ q.high)

    def at(self, theta: Array) -> Excesses:
        fit = self.features @ theta
        values, policy = values_and_policy(self.mdp, self.advantage + fit, self.temperature)
        return Excesses(fit, backup(self.mdp, values) - fit, policy)

    def excess_under(self, policy: Array, theta: Array) -> Array:
        fit = self.features @ theta
        return np.asarray(backup(self.mdp, self._worth(policy, self.advantage + fit)) - fit)

    def cuts(self, rows: Indices, policy: Array) -> tuple[Matrix, Array]:
        mdp = self.mdp
        moves = take_rows(mdp.successors if sparse.issparse(self.features) else mdp.kernel, rows)
        values = self._worth(policy, self.advantage)
        slopes = mdp.discount * (moves @ policy_average(mdp, policy, self.features))
        return slopes - take_rows(self.features, rows), mdp.rewards[rows] + mdp.discount * (moves @ values)

    def rounding(self, theta: Array, policy: Array) -> Array:
        sizes = product_sizes(self.features, theta)
        ahead = self.mdp.kernel @ policy_values(self.mdp, policy, sizes + np.abs(self.advantage))
        return np.asarray(_ROUNDINGS * (sizes + ahead + np.abs(self.mdp.rewards) + self.temperature))
