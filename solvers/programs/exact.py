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
from lpmdp.solvers.conic.checked import solve_program
from lpmdp.solvers.conic.expressions import above_state_values
from lpmdp.solvers.conic.size import check_program_size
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
    program = cp.Problem(
        cp.Minimize(cp.sum(values) / mdp.n_states), above_state_values(mdp, values, q, softness)
    )
    try:
        solve_program(program, lambda: sup(state_values(mdp, q.value, softness) - values.value) <= _ACCURACY)
    except NumericalError:
        advice = "lpmdp.solvers.solve gives the same values"
        raise NumericalError(f"CVXPY could not solve the exact program; {advice}") from None
    return np.asarray(mdp.horizon * (level + unit * entropy) + unit * values.value)


def _shortfall_model(mdp: MDP, values: Twofold) -> MDP:
    """The model with the advantages as its rewards, whose optimal values are the errors of `values`."""
    return with_rewards(mdp, (precise_backup(mdp, values) - values[mdp.pair_states]).high)


def _soft_values(mdp: MDP, temperature: float, unit: float) -> Twofold:
    """Exponential cones can fail far above the temperature's scale. The hard answer then sets a finer one."""
    try:
        return Twofold.of(_values(mdp, temperature, unit))
    except NumericalError:
        if not 0 < temperature < unit / 100:
            raise
    errors = _shortfall_model(mdp, hard := Twofold.of(_values(mdp, 0.0, unit)))
    return hard + _values(errors, temperature, float(np.ptp(best_rewards(errors))) + temperature)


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
    check_program_size(mdp, 0, "the exact program")
    given = as_temperature(temperature)
    temperature = given * mdp.has_choices
    values, resolution, unit = (
        Twofold.of(np.zeros(mdp.n_states)),
        reward_resolution(mdp, temperature),
        math.inf,
    )
    # A solver is accurate relative to the largest rewards. Where the finest are far smaller, the program is
    # solved again for the last answer's errors.
    while unit > 100 * resolution:
        errors = _shortfall_model(mdp, values)
        previous, unit = unit, float(np.ptp(best_rewards(errors))) + temperature or resolution
        if not 0 < unit < previous / 100:
            break
        values = (values + _soft_values(errors, temperature, unit)).taken_as_exact()
    q = enclose_optimum(mdp, values, temperature)
    found = precise_values(mdp, q, temperature)
    return Solution(mdp, given, q.high, found.high, sup(found.error) + EPS * sup(found.high))
