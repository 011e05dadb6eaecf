"""The exact value of a policy."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import entr

from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman.backups import policy_average, policy_values, reduce_actions
from lpmdp._bellman.fixed_point import Operator, fixed_point
from lpmdp.errors import NumericalError
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.typing import Array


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
    temperature = as_temperature(temperature)
    probabilities = as_policy(mdp, policy, temperature)
    bonus = temperature * reduce_actions(mdp, np.add, entr(probabilities)) if temperature else 0.0
    chain = cache(lambda: policy_average(mdp, probabilities, mdp.kernel))
    mean = partial(policy_values, mdp, probabilities)
    is_mixed = ((probabilities > 0) & (probabilities < 1)).any()
    operator = Operator(lambda q: (mean(q) + bonus, chain), temperature, mean if is_mixed else None)
    found = fixed_point(mdp, operator, None)
    result = Evaluation(found.q, found.v, float(mdp.start @ found.v), found.error_bound)
    if not found.reached:
        raise NumericalError(f"the policy's values could be proven to {result.error_bound:.3g} only", result)
    return result
