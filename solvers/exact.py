"""Optimal values, hard and soft, with a proven error bound."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from lpmdp.arguments import as_number, as_positive, require
from lpmdp.bellman import greedy_pairs, policy_average, state_values, values_and_policy
from lpmdp.errors import NumericalError
from lpmdp.matrices import Array, Indices, Matrix, take_rows
from lpmdp.mdp import MDP
from lpmdp.policies import boltzmann_policy, greedy_policy
from lpmdp.solvers.fixed_point import iterate


@dataclass(frozen=True, eq=False)
class Solution:
    """Optimal values: `q` by pair and `v` by state, each within `error_bound` of the truth."""

    mdp: MDP = field(repr=False)
    temperature: float
    q: Array
    v: Array
    error_bound: float

    @cached_property
    def policy(self) -> Array:
        """Probabilities (S, A): the Boltzmann policy, which at temperature 0 is the greedy one."""
        return boltzmann_policy(self.mdp, self.q, self.temperature)

    @cached_property
    def greedy(self) -> Indices:
        """The best action in each state."""
        return greedy_policy(self.mdp, self.q)


def solve(mdp: MDP, temperature: float = 0.0, tol: float | None = None) -> Solution:
    """The fixed point of Q = R + discount * P V_Q, where V_Q is the soft or, at 0, the hard maximum.

    Parameters
    ----------
    tol
        The absolute error to prove, in the sup norm. None goes on until rounding is reached.

    Raises
    ------
    NumericalError
        If that accuracy cannot be proven. The best solution found is attached as `partial`.

    Examples
    --------
    >>> solve(MDP([[[0.5, 0.5]], [[0.5, 0.5]]], [1, 2], discount=0.9)).v.round(9)
    array([14.5, 15.5])
    """
    require("mdp", mdp, MDP)
    temperature = as_number("temperature", temperature, 0, 1e100)
    tol = None if tol is None else as_positive("tol", tol)

    def improve(q: Array) -> tuple[Array, Callable[[], Matrix]]:
        if temperature == 0:
            return state_values(mdp, q), lambda: take_rows(mdp.kernel, greedy_pairs(mdp, q))
        values, policy = values_and_policy(mdp, q, temperature)
        return values, lambda: policy_average(mdp, policy, mdp.kernel)

    found = iterate(mdp, improve, temperature, tol)
    solution = Solution(mdp, temperature, found.q, found.v, found.error_bound)
    if not found.reached:
        asked = "rounding level" if tol is None else f"tol = {tol:g}"
        message = f"the values could be proven to {found.error_bound:.3g} only, not to {asked}"
        raise NumericalError(f"{message}; pass a larger tol", solution)
    return solution
