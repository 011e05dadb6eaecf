"""The exact value of a policy."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import entr

from lpmdp.arguments import as_number, require
from lpmdp.bellman import policy_average, policy_values, reduce_actions
from lpmdp.errors import NumericalError
from lpmdp.matrices import EPS, Array, sup
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.solvers.fixed_point import iterate


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A policy's values: `q` by pair, `v` by state, and `start_value`, the mean of `v` over `mdp.start`."""

    q: Array
    v: Array
    start_value: float
    error_bound: float


def evaluate_policy(mdp: MDP, policy: Any, temperature: float = 0.0) -> Evaluation:
    """Solve Q = R + discount * P V with V(s) = sum_a policy(a | s) Q(s, a) + temperature * entropy.

    `policy` is an (S, A) array of probabilities or one action a state. None is the uniform policy.

    >>> evaluate_policy(MDP([[[1], [1]]], [[1, 0]], discount=0.9), [[0.5, 0.5]]).v.round(9)
    array([5.])
    """
    require("mdp", mdp, MDP)
    temperature = as_number("temperature", temperature, 0, 1e100)
    odds = as_policy(mdp, policy)
    bonus = temperature * reduce_actions(mdp, np.add, entr(odds)) if temperature else 0.0
    chain = cache(lambda: policy_average(mdp, odds, mdp.kernel))
    found = iterate(mdp, lambda q: (policy_values(mdp, odds, q) + bonus, chain), temperature, None)
    averaging = mdp.horizon * EPS * mdp.n_actions * sup(found.q) if ((odds > 0) & (odds < 1)).any() else 0.0
    result = Evaluation(found.q, found.v, float(mdp.start @ found.v), found.error_bound + averaging)
    if not found.reached:
        raise NumericalError(f"the policy's values could be proven to {result.error_bound:.3g} only", result)
    return result


def policy_loss(mdp: MDP, policy: Any, optimal_values: Array) -> float:
    """max over states of V* - V^policy, on the ordinary return without the entropy bonus."""
    evaluation = evaluate_policy(mdp, policy)
    loss = float((optimal_values - evaluation.v).max())
    return loss if loss > 2 * evaluation.error_bound else 0.0
