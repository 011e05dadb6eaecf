"""The optimal values as the answer of a linear or exponential-cone program, in CVXPY."""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np

from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman.backups import state_values
from lpmdp._bellman.precise_backups import enclose_optimum, precise_backup, precise_values
from lpmdp._bellman.scales import best_rewards, reward_resolution
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.twofold import Twofold
from lpmdp.errors import NumericalError
from lpmdp.mdp import MDP, with_rewards
from lpmdp.solvers.conic import expressions, solver
from lpmdp.solvers.planning.optimum import Solution
from lpmdp.typing import Array

_ACCURACY = 1e-3  # the largest Bellman residual that passes for a solution, in the program's units


def _values(mdp: MDP, temperature: float, unit: float) -> Array:
    """The program's answer, with the rewards centred and divided by `unit`."""
    level, softness = float(np.median(best_rewards(mdp))), temperature / unit
    entropy = softness * math.log(mdp.action_counts.max())
    # An action this far behind is never taken, and a huge penalty would only upset the solver.
    rewards = (
        np.maximum((mdp.rewards - level) / unit, -(1 + entropy) * (mdp.horizon + 1) - 50 * softness) - entropy
    )
    values = cp.Variable(mdp.n_states)
    q = rewards + mdp.discount * (mdp.kernel @ values)
    constraints = expressions.above_maximum(mdp, values, q, softness)
    for status in solver.attempts(cp.Problem(cp.Minimize(cp.sum(values) / mdp.n_states), constraints)):
        if status.has_point and sup(state_values(mdp, q.value, softness) - values.value) <= _ACCURACY:
            return np.asarray(mdp.horizon * (level + unit * entropy) + unit * values.value)
    raise NumericalError("CVXPY could not solve the exact program; lpmdp.solvers.solve gives the same values")


def exact_program(mdp: MDP, temperature: float = 0.0) -> Solution:
    """Compute the optimal values by a convex program, as a cross-check on `solve`.

    The program minimises sum V subject to V >= the maximum over actions of R + discount * P V. It is linear
    at temperature 0, and has exponential cones above.

    Parameters
    ----------
    mdp : MDP
        The model.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    Solution
        The values. Their `error_bound` is proven from their residual.

    Raises
    ------
    NumericalError
        If CVXPY gives no answer with a small residual.

    Examples
    --------
    >>> exact_program(MDP([[[0.5, 0.5]], [[0.5, 0.5]]], [1, 2], discount=0.9)).v.round(6)
    array([14.5, 15.5])
    """
    require("mdp", mdp, MDP)
    given = as_temperature(temperature)
    temperature = given * mdp.has_choices
    values, resolution, unit = (
        Twofold.of(np.zeros(mdp.n_states)),
        reward_resolution(mdp, temperature),
        math.inf,
    )
    # A solver is accurate relative to the largest rewards. Where the finest are far smaller, the program is
    # solved again with the advantages as rewards, whose values are the last answer's errors.
    while unit > 100 * resolution:
        errors = with_rewards(mdp, (precise_backup(mdp, values) - values[mdp.pair_states]).high)
        previous, unit = unit, float(np.ptp(best_rewards(errors))) + temperature or resolution
        if not 0 < unit < previous / 100:
            break
        values = (values + _values(errors, temperature, unit)).taken_as_exact()
    q = enclose_optimum(mdp, values, temperature)
    found = precise_values(mdp, q, temperature)
    return Solution(mdp, given, q.high, found.high, sup(found.error) + EPS * sup(found.high))
