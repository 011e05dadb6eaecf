"""Two ways to solve the approximate linear program near a reference. Neither one's word is taken."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lpmdp._bellman.backups import policy_matrix
from lpmdp._bellman.precise_backups import LocalModel
from lpmdp._numerics.matrices import fastest_form, sup
from lpmdp.problem import Problem
from lpmdp.solvers.conic.size import check_program_size
from lpmdp.solvers.descent.ceilings import LinearCost
from lpmdp.solvers.descent.interior import Iterate, Pace, central_path
from lpmdp.solvers.descent.smooth_norm import Residual
from lpmdp.solvers.projection.coupled import LinearResidual
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array, Matrix

_GAP, _USEFUL_GAP = 1e-9, 1e-4  # in the program's unit
_MOST_OFFERS = 4
_FEW_FEATURES, _MOST_UNKNOWNS = 64, 3000
# Each runs if the path before it stuck. Hard kinks skip the first.
_PACES = (Pace(25, 0.1), Pace(100, 0.7), Pace(1000, 0.8))


class Offer(NamedTuple):
    """Coordinates in the span's basis, the multipliers of Q >= F Q, and a policy up to its scale."""

    x: Array
    prices: Array
    shares: Array


def _late_iterates(
    function: Residual, cost: LinearCost, start: Array, unit: float, pace: Pace | None = None
) -> Iterator[Iterate]:
    """The last points of the central path, or the best one if it does not get that far."""
    best, best_gap, offers = None, _USEFUL_GAP * unit, 0
    for iterate in central_path(function, cost, start, pace=pace):
        if iterate.gap < best_gap:
            best, best_gap = iterate, iterate.gap
        if iterate.gap <= _GAP * unit:
            yield iterate
            if (offers := offers + 1) == _MOST_OFFERS:
                return
    yield from [best] if best else []


def _with_state_values(model: LocalModel, basis: Matrix) -> LinearResidual:
    """The hard program's constraints, as rows of at most 0, in the coefficients and the state values."""
    mdp = model.mdp
    own_state = policy_matrix(mdp, np.ones(mdp.n_pairs)).T
    rows = sparse.block_array([[-basis, mdp.discount * mdp.successors], [basis, -own_state]], format="csr")
    return LinearResidual(fastest_form(rows), -np.concatenate([mdp.rewards, model.advantage]))


def by_interior_point(problem: Problem, model: LocalModel, unit: float) -> Iterator[Offer]:
    """As a rule the only unknowns are the coefficients, and a hard maximum is approached through soft ones.

    With many features that can fail. The linear program with the state values as further unknowns does not.
    """
    mdp, span, basis = model.mdp, problem.plain_span, problem.plain_span.joint_basis
    if not span.rank:
        return
    ones, width, cost = np.ones(mdp.n_pairs), basis.shape[1], problem.weights @ basis
    function = BellmanResidual(mdp, basis, problem.temperature, ones, model.advantage)
    # With a constant in the span, this start is feasible by a wide margin.
    residual = function.evaluate(np.zeros(width))[0]
    height = mdp.horizon * (residual.max() + (margin := sup(residual) + unit))
    start = height * span.coordinates_of(ones)
    is_hard = not problem.temperature and mdp.has_choices
    can_lift = is_hard and width + mdp.n_states <= _MOST_UNKNOWNS
    if not can_lift or width <= _FEW_FEATURES:
        goal = LinearCost(cost, mdp.horizon, is_linear=False)
        for pace in _PACES[is_hard:]:
            for point, _, prices, *_ in _late_iterates(function, goal, start, unit, pace):
                yield Offer(point.x, prices, point.state.policy)
    if not can_lift:
        return
    goal = LinearCost(np.concatenate([cost, np.zeros(mdp.n_states)]), 2 * mdp.horizon, is_linear=True)
    start = np.concatenate([start, np.full(mdp.n_states, height + margin / 2)])
    for point, _, prices, *_ in _late_iterates(_with_state_values(model, basis), goal, start, unit):
        yield Offer(point.x[:width], *np.split(prices, 2))


def by_cvxpy(problem: Problem, model: LocalModel, unit: float, may_be_infeasible: bool) -> Iterator[Offer]:
    """The conic program's answers, one for each setting of the solver."""
    import cvxpy as cp

    from lpmdp.solvers.conic import expressions, solver

    mdp, span = model.mdp, problem.plain_span
    check_program_size(mdp, 2 * problem.features.size, "the approximate linear program")
    basis = span.joint_basis if span.rank else np.zeros((mdp.n_pairs, 1))
    stretch = 1 / float(abs(basis).max() or 1.0)
    x, values = cp.Variable(basis.shape[1]), cp.Variable(mdp.n_states)
    q = (stretch * basis) @ x
    above_backup = q >= mdp.rewards / unit + mdp.discount * (mdp.kernel @ values)
    # Exponential cones can fail at a low temperature, and then the hard maximum is nearly right.
    for softness in dict.fromkeys((problem.temperature / unit, 0.0)):
        maximum = expressions.above_state_values(mdp, values, model.advantage / unit + q, softness)
        for status in solver.attempts(cp.Problem(cp.Minimize(problem.weights @ q), [above_backup, *maximum])):
            if status is solver.Status.INFEASIBLE and may_be_infeasible:
                advice = "add a constant column to the features"
                raise solver.InfeasibleError(f"the approximate linear program is infeasible; {advice}")
            if status.has_point:
                shares = expressions.maximum_shares(maximum)
                yield Offer(unit * stretch * x.value, np.maximum(above_backup.dual_value, 0), shares)
