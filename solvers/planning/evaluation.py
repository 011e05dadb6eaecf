"""The exact value of a policy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.special import entr

from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman.backups import policy_average, policy_values, reduce_actions
from lpmdp._bellman.fixed_point import Operator, fixed_point
from lpmdp.errors import NumericalError
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.typing import Array, PolicyLike


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The values of one policy.

    Attributes
    ----------
    q : ndarray
        The value of each state-action pair.
    v : ndarray
        The value of each state.
    start_value : float
        The mean of `v` over the start distribution.
    error_bound : float
        A proven bound on their error, as in `Solution`.
    """

    q: Array
    v: Array
    start_value: float
    error_bound: float


def evaluate_policy(mdp: MDP, policy: PolicyLike | None, temperature: float = 0.0) -> Evaluation:
    """Compute the values of a policy, with a proven bound on their error.

    They solve Q = R + discount * P V, where V is the policy's mean of Q plus the temperature times its
    entropy.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    temperature : float, default 0.0
        The weight of the policy's entropy. It is also the temperature at which "optimal" is optimal.

    Returns
    -------
    Evaluation
        The values `q`, `v` and `start_value`.

    Raises
    ------
    NumericalError
        If the values cannot be proven to rounding level.

    Examples
    --------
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
