"""Optimal values, hard and soft, with a proven error bound."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lpmdp._arguments.checks import as_positive, as_temperature, require
from lpmdp._bellman.fixed_point import Refined, fixed_point, refine
from lpmdp._bellman.optimality import optimality_operator, preferences
from lpmdp._bellman.ties import first_best_pairs, policy_of, tie_width
from lpmdp._numerics.matrices import sup
from lpmdp.bellman import state_values
from lpmdp.errors import NumericalError
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Indices


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimal values of a model, and its optimal policy.

    Attributes
    ----------
    mdp : MDP
        The model.
    temperature : float
        The temperature at which it was solved.
    q : ndarray
        The value of each state-action pair.
    v : ndarray
        The value of each state.
    error_bound : float
        A proven bound on the error of every entry of `v`. It covers each entry of `q` too, apart from that
        entry's own rounding, which shows only on an action with a huge penalty.
    policy : ndarray
        The probabilities (S, A) of the Boltzmann policy. At temperature 0 the best actions of a state, which
        may be tied to within rounding, have equal shares.
    greedy : ndarray of int
        The best action in each state, and the first of them on a tie.
    """

    mdp: MDP = field(repr=False)
    temperature: float
    q: Array
    v: Array
    error_bound: float

    def refine(self) -> Refined:
        """The optimal values in twice the precision. They take much memory, so they are not kept."""
        return refine(self.mdp, optimality_operator(self.mdp, self.temperature), self.v)

    @cached_property
    def _preferences(self) -> Array:
        return preferences(self.mdp, self.temperature, self.q, self.v)

    @cached_property
    def policy(self) -> Array:
        """Probabilities (S, A): the Boltzmann policy. At temperature 0 the best actions share equally."""
        if self.temperature > 0 or not self._may_have_ties():
            return self.mdp.policy_table(policy_of(self.mdp, self._preferences, self.temperature, self.tie))
        best = self.mdp.policy_table((self.shortfalls == 0).astype(float))
        return np.asarray(best / best.sum(axis=1, keepdims=True))

    def _may_have_ties(self) -> bool:
        gaps = state_values(self.mdp, self._preferences)[self.mdp.pair_states] - self._preferences
        return bool(np.count_nonzero(gaps <= 2 * self.error_bound + self.tie) > self.mdp.n_states)

    @cached_property
    def tie(self) -> float:
        """Rounding of the data breaks ties between actions, as between the rewards 0.3 and 0.1 + 0.2."""
        return tie_width(self.mdp, self.v)

    @cached_property
    def _shortfalls(self) -> tuple[Array, float]:
        refined = self.refine()
        gaps = state_values(self.mdp, refined.advantage)[self.mdp.pair_states] - refined.advantage
        is_tied = gaps <= self.tie
        return np.where(is_tied, 0.0, gaps), sup(gaps[is_tied]) + 2 * refined.error_bound

    @property
    def shortfalls(self) -> Array:
        """By pair: how far its Q is below the best of its state, and 0 for a tie."""
        return self._shortfalls[0]

    @property
    def shortfall_error(self) -> float:
        """A bound on the error of each shortfall, beyond its own rounding."""
        return self._shortfalls[1]

    @cached_property
    def greedy(self) -> Indices:
        """The best action in each state, and the first of them on a tie."""
        return self.mdp.pair_actions[first_best_pairs(self.mdp, self._preferences, self.tie)]


def solve(mdp: MDP, temperature: float = 0.0, tol: float | None = None) -> Solution:
    """Compute the optimal values, with a proven bound on their error.

    They are the fixed point of Q = R + discount * P V_Q, where V_Q is the soft or hard maximum of Q over the
    actions.

    Parameters
    ----------
    mdp : MDP
        The model.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    tol : float, optional
        The largest absolute error to prove. None goes on until rounding is reached, which is that of each
        value where some are far larger than others.

    Returns
    -------
    Solution
        The values `q` and `v`, the `policy`, and the `error_bound`.

    Raises
    ------
    NumericalError
        If that accuracy cannot be proven. The best result found is attached as `partial`.

    Examples
    --------
    >>> solve(MDP([[[0.5, 0.5]], [[0.5, 0.5]]], [1, 2], discount=0.9)).v.round(9)
    array([14.5, 15.5])
    """
    require("mdp", mdp, MDP)
    temperature, tol = as_temperature(temperature), None if tol is None else as_positive("tol", tol)
    found = fixed_point(mdp, optimality_operator(mdp, temperature), tol)
    solution = Solution(mdp, temperature, found.q, found.v, found.error_bound)
    if not found.reached:
        asked = "rounding level" if tol is None else f"tol = {tol:g}"
        message = f"the values could be proven to {found.error_bound:.3g} only, not to {asked}"
        raise NumericalError(f"{message}; pass a larger tol", solution)
    return solution
