"""The optimal values as the answer of a linear or exponential-cone program, in CVXPY."""

from __future__ import annotations

import math
from contextlib import suppress

import cvxpy as cp
import numpy as np

from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman.backups import backup, backup_rounding, greedy_pairs, state_values
from lpmdp._bellman.fixed_point import fixed_point
from lpmdp._bellman.optimality import optimality_operator
from lpmdp._bellman.precise_backups import enclose_optimum, precise_backup, precise_values
from lpmdp._bellman.scales import best_rewards, is_coarse, reward_resolution
from lpmdp._model_data import ModelData
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.twofold import Twofold
from lpmdp.errors import NumericalError
from lpmdp.mdp import MDP, model_from_data, with_rewards
from lpmdp.solvers.conic.checked import solve_program
from lpmdp.solvers.conic.expressions import above_state_values
from lpmdp.solvers.conic.size import check_program_size
from lpmdp.solvers.planning.optimum import Solution
from lpmdp.typing import Array, Indices

_ACCURACY = 1e-3  # the largest Bellman residual that passes for a solution, in the program's units
_WHOLE_TRANSITIONS = 2000  # up to here the solver is given every pair at once


def _likely_pairs(mdp: MDP, temperature: float) -> Indices:
    """The pairs whose actions count at the optimum that policy iteration finds."""
    q = fixed_point(mdp, optimality_operator(mdp, temperature), None).q
    if not temperature:
        return greedy_pairs(mdp, q)
    return np.flatnonzero(q >= state_values(mdp, q)[mdp.pair_states] - 30 * temperature)


def _solved_on(mdp: MDP, temperature: float, pairs: Indices | None) -> Array:
    """The answer of the program with the constraints of some pairs, if it solves that of all pairs."""
    part = mdp
    if pairs is not None:
        rows = mdp.pair_states[pairs], mdp.pair_actions[pairs], mdp.n_actions, mdp.successors[pairs]
        part = model_from_data(ModelData(*rows, mdp.rewards[pairs]), mdp.discount)
    check_program_size(part, 0, "the exact program")
    values = cp.Variable(mdp.n_states)
    q = part.rewards + mdp.discount * (part.kernel @ values)
    # Where there is no choice, every constraint is tight at the optimum.
    constraints = above_state_values(part, values, q, temperature) if part.has_choices else [values == q]
    solve_program(
        cp.Problem(cp.Minimize(cp.sum(values) / mdp.n_states), constraints),
        lambda: sup(state_values(mdp, backup(mdp, values.value), temperature) - values.value) <= _ACCURACY,
    )
    return np.asarray(values.value)


def _values(mdp: MDP, temperature: float, unit: float) -> Array:
    """The program's answer, with the rewards centred and divided by `unit`."""
    level, softness = float(np.median(best_rewards(mdp))), temperature / unit
    entropy = softness * math.log(mdp.action_counts.max())
    # An action this far behind is never taken, and a huge penalty would only upset the solver.
    floor = -(1 + entropy) * (mdp.horizon + 1) - 50 * softness
    scaled = with_rewards(mdp, np.maximum((mdp.rewards - level) / unit, floor) - entropy)
    likely = _likely_pairs(scaled, softness) if mdp.successors.nnz > _WHOLE_TRANSITIONS else None
    for pairs in (None,) if likely is None or len(likely) == mdp.n_pairs else (likely, None):
        with suppress(NumericalError):
            return mdp.horizon * (level + unit * entropy) + unit * _solved_on(scaled, softness, pairs)
    raise NumericalError("CVXPY could not solve the exact program; lpmdp.solvers.solve gives the same values")


def _with_proof(mdp: MDP, values: Twofold, temperature: float) -> tuple[Array, Array, float]:
    """Q, V and a bound on their error from their residual, in twice the precision if floats will not do."""
    found = state_values(mdp, q := backup(mdp, values.high), temperature)
    size = sup(values.high)
    noise = backup_rounding(mdp, size, sup(found), temperature) + mdp.row_defect * size
    if not is_coarse(mdp, temperature, mdp.horizon * noise):
        return q, found, mdp.horizon * (mdp.discount * sup(found - values.high) * (1 + 8 * EPS) + noise)
    precise = precise_values(mdp, enclosed := enclose_optimum(mdp, values, temperature), temperature)
    return enclosed.high, precise.high, sup(precise.error) + EPS * sup(precise.high)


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
    at temperature 0, and has exponential cones above. On a large model CVXPY is first given only the pairs
    that policy iteration finds to count. It solves from nothing, and its answer is judged on all pairs.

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
    # solved again for the last answer's errors.
    while unit > 100 * resolution:
        errors = _shortfall_model(mdp, values) if unit < math.inf else mdp
        previous, unit = unit, float(np.ptp(best_rewards(errors))) + temperature or resolution
        if not 0 < unit < previous / 100:
            break
        values = (values + _soft_values(errors, temperature, unit)).taken_as_exact()
    return Solution(mdp, given, *_with_proof(mdp, values, temperature))
