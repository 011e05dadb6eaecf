"""The optimality operator, and the preferences from which the optimal policy is read."""

from collections.abc import Callable

from lpmdp._bellman.backups import greedy_pairs, policy_average, state_values, values_and_policy
from lpmdp._bellman.fixed_point import Operator, refine
from lpmdp._bellman.scales import is_coarse
from lpmdp._numerics.matrices import EPS, sup, take_rows
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Matrix


def optimality_operator(mdp: MDP, temperature: float) -> Operator:
    """The operator whose state values are the hard or soft maximum over actions."""

    def improve(q: Array) -> tuple[Array, Callable[[], Matrix]]:
        if temperature == 0:
            return state_values(mdp, q), lambda: take_rows(mdp.kernel, greedy_pairs(mdp, q))
        values, policy = values_and_policy(mdp, q, temperature)
        return values, lambda: policy_average(mdp, policy, mdp.kernel)

    return Operator(improve, temperature)


def preferences(mdp: MDP, temperature: float, q: Array, values: Array) -> Array:
    """The optimal Q, or the advantages where Q is too large to show the differences between actions."""
    if not is_coarse(mdp, temperature, EPS * sup(values)):
        return q
    return refine(mdp, optimality_operator(mdp, temperature), values).advantage
