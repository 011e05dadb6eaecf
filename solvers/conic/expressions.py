"""The L_p norm and the Bellman backup, stated in CVXPY so that its solver copes with them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_exponent, as_floats, as_temperature, as_weights, require
from lpmdp._bellman.backups import policy_matrix
from lpmdp._numerics.norms import norm, row_scale
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.solvers.conic.solver import ACCURATE, CAUTIOUS, TIGHT

_LEAST_TEMPERATURE = 1e-7  # the solver cannot tell a lower one from 0


class Form(NamedTuple):
    """A way to state and solve an L_p norm."""

    power_cones: bool
    settings: dict[str, float]


def norm_forms(p: float) -> list[Form]:
    """The forms to try, best first."""
    if p in (1, 2, math.inf):
        return [Form(False, TIGHT), Form(False, {})]
    return [Form(True, CAUTIOUS), Form(False, ACCURATE)]


def norm_expression(vector: Any, p: float, power_cones: bool = False) -> Any:
    """|vector|_p. Beyond the rational exponents that CVXPY can state, the nearest of 1 and inf."""
    if p > 2**19 or p < 1 + 2**-18:
        return cp.norm_inf(vector) if p > 2 else cp.norm1(vector)
    if p == 2:
        return cp.norm2(vector)
    # The default denominator silently solves p = 1024 for anything up to 2047, and fails above.
    atom = cp.pnorm(vector, p, approx=False) if power_cones else cp.pnorm(vector, p, max_denom=2**20)
    atom.numeric = lambda values: norm(np.ravel(values[0]), p)  # CVXPY's own value overflows at large p
    return atom


def _as_vector(name: str, value: Any) -> Any:
    """A table is read row by row, as lpmdp lists pairs, and not column by column, as CVXPY would."""
    expression = value if isinstance(value, cp.Expression) else cp.Constant(as_floats(name, value))
    return expression if expression.ndim == 1 else cp.vec(expression, order="C")


def weighted_norm_expression(
    vector: cp.Expression, p: float, weights: ArrayLike | None = None, *, power_cones: bool = False
) -> cp.Expression:
    """State the norm (sum_i w_i |x_i|^p)^(1/p) for a CVXPY program.

    Use it in place of `cp.pnorm`, which silently rounds a p above 1024, fails from 2048 on, and has a value
    that overflows. The solver is most accurate if the entries are near 1 in size.

    Parameters
    ----------
    vector : cvxpy.Expression
        The numbers x_i.
    p : float
        The exponent of the norm, from 1 to inf. Above 500,000 the norm is that of p = inf, and within 4e-6
        of 1 it is that of p = 1.
    weights : array_like, optional
        Positive weights, which are scaled to sum to 1. None is uniform.
    power_cones : bool, default False
        Whether to use power cones in place of second-order ones. The program is smaller, but it needs the
        careful settings that `solve_program` tries.

    Returns
    -------
    cvxpy.Expression
        A convex scalar expression.

    Examples
    --------
    >>> round(float(weighted_norm_expression(cp.Constant([3e4, -3e4]), 5000).value), 6)
    30000.0
    """
    vector, p = _as_vector("vector", vector), as_exponent(p)
    scale = row_scale(as_weights(weights, vector.size), p)
    return norm_expression(cp.multiply(scale, vector), p, power_cones)


def _over_pairs(mdp: MDP, q: Any) -> Any:
    vector = _as_vector("q", q)
    if vector.size != require("mdp", mdp, MDP).n_pairs:
        raise InputError(f"q must have {mdp.n_pairs} entries, one for each pair, but has shape {np.shape(q)}")
    return vector


def state_values_expression(mdp: MDP, q: cp.Expression, temperature: float = 0.0) -> cp.Expression:
    """State the hard or soft maximum of Q over each state's actions, for a CVXPY program.

    Parameters
    ----------
    mdp : MDP
        The model.
    q : cvxpy.Expression
        An affine or convex expression, with one entry per state-action pair.
    temperature : float, default 0.0
        The temperature of the soft maximum. Below 1e-7 it is the hard one, as the solver sees it.

    Returns
    -------
    cvxpy.Expression
        A convex expression, with one entry per state.
    """
    q, temperature, parts = _over_pairs(mdp, q), as_temperature(temperature), []
    for count in np.unique(mdp.action_counts):
        pairs = np.flatnonzero(mdp.action_counts[mdp.pair_states] == count)
        table = cp.reshape(
            q if len(pairs) == mdp.n_pairs else q[pairs], (len(pairs) // count, count), order="C"
        )
        if count == 1:
            parts.append(table[:, 0])
        elif temperature < _LEAST_TEMPERATURE:
            parts.append(cp.max(table, axis=1))
        else:
            parts.append(temperature * cp.log_sum_exp(table / temperature, axis=1))
    return (
        parts[0] if len(parts) == 1 else cp.hstack(parts)[mdp.action_counts.argsort(kind="stable").argsort()]
    )


def bellman_expression(mdp: MDP, q: cp.Expression, temperature: float = 0.0) -> cp.Expression:
    """State the Bellman backup F Q = R + discount * P V_Q, for a CVXPY program.

    It is convex in Q, so `bellman_expression(mdp, q) <= q` is a convex constraint. The reverse is not.

    Parameters
    ----------
    mdp : MDP
        The model.
    q : cvxpy.Expression
        An affine or convex expression, with one entry per state-action pair.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    cvxpy.Expression
        A convex expression, with one entry per pair.

    Examples
    --------
    >>> bellman_expression(MDP([[[1], [1]]], [[1, 0]], 0.5), cp.Constant([4, 6])).value
    array([4., 3.])
    """
    values = state_values_expression(mdp, q, temperature)
    return mdp.rewards + (mdp.discount * mdp.kernel) @ values


def above_state_values(
    mdp: MDP, values: cp.Expression, q: cp.Expression, temperature: float = 0.0
) -> list[cp.Constraint]:
    """State `values >= state_values_expression(mdp, q, temperature)` so that its multipliers give a policy.

    Parameters
    ----------
    mdp : MDP
        The model.
    values : cvxpy.Expression
        An affine expression, with one entry per state.
    q : cvxpy.Expression
        An affine expression, with one entry per state-action pair.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    list of cvxpy.Constraint
        The constraints. The first has a multiplier for each pair, and in each state these are in proportion
        to the policy that attains the maximum.
    """
    advantage = _over_pairs(mdp, q) - values[mdp.pair_states]
    if as_temperature(temperature) < _LEAST_TEMPERATURE or not mdp.has_choices:
        return [advantage <= 0]
    shares = cp.Variable(mdp.n_pairs)
    by_state = policy_matrix(mdp, np.ones(mdp.n_pairs))
    return [cp.ExpCone(advantage / temperature, np.ones(mdp.n_pairs), shares), by_state @ shares <= 1]
