"""An approximate linear program by the interior-point method, for many features.

A soft maximum takes several cuts for each feature, and each round of them is dear. Newton steps need none.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lpmdp._bellman.backups import policy_matrix, policy_values, reduce_actions, values_and_policy
from lpmdp._numerics.cholesky import cholesky_solver
from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import ALL, Rows, dense, fastest_form, is_sparse, sup, take_rows
from lpmdp.solvers.descent.ceilings import LinearCost
from lpmdp.solvers.descent.interior import Pace, central_path
from lpmdp.solvers.descent.newton_system import newton_step
from lpmdp.solvers.descent.smooth_norm import Point
from lpmdp.solvers.programs.basis import Basis
from lpmdp.solvers.programs.relaxation import reach
from lpmdp.solvers.programs.statements import OnPairs, Program
from lpmdp.solvers.projection.coupled import LinearResidual
from lpmdp.solvers.residual.objective import BellmanResidual, State
from lpmdp.typing import Array, Matrix

_PACE = Pace(100, 0.7)
_MOST_STEPS, _MOST_OFFERS = 6, 8


@dataclass(frozen=True)
class _StateResidual(BellmanResidual):
    """x -> T V - V, for V = own @ x, whose lookahead is Q = advantage + basis @ x."""

    own: Matrix = None

    def evaluate(self, x: Array) -> tuple[Array, State]:
        q = self.basis @ x
        values, policy = values_and_policy(self.mdp, self.preferences(q), self.temperature)
        return values - self.own @ x, State(q, values, policy)

    def through_values(self, point: Point, rows: Rows, slope: Array) -> tuple[Array, Array]:
        return slope[self.mdp.pair_states] * point.state.policy, slope

    def pull_back(self, point: Point, rows: Rows, slope: Array) -> Array:
        return np.asarray(self.through_values(point, rows, slope)[0] @ self.basis - slope @ self.own)

    def push_forward(self, point: Point, step: Array) -> Array:
        return np.asarray(policy_values(self.mdp, point.state.policy, self.basis @ step) - self.own @ step)

    def jacobian(self, means: Matrix, rows: Rows = ALL) -> Matrix:
        own = take_rows(self.own, rows)
        return take_rows(means, rows) - (own if is_sparse(means) else dense(own))


def _excess(program: Program, fits: Matrix) -> BellmanResidual:
    mdp, ones = program.mdp, np.ones(fits.shape[0])
    if isinstance(program, OnPairs):
        return BellmanResidual(mdp, fits, program.temperature, ones, program.advantage)
    ahead = mdp.discount * (mdp.successors @ fits)
    return _StateResidual(mdp, ahead, program.temperature, ones, mdp.rewards, fits)


def _balanced(
    function: BellmanResidual, cost: Array, point: Point, prices: Array
) -> tuple[Array, Array, float]:
    """Multipliers and a policy, rescaled by Newton steps until the Lagrangian has next to no slope.

    Also gives what is left of that slope, charged over the distance at which the optimum can lie.
    """
    mdp, policy = function.mdp, point.state.policy
    best = prices, policy, np.inf
    for _ in range(_MOST_STEPS):
        point = point._replace(state=point.state._replace(policy=policy))
        slope = cost + function.pull_back(point, ALL, prices)
        charge = float(np.abs(slope) @ reach(point.x))
        if not charge < best[2] / 2:
            break
        best = prices, policy, charge
        if charge <= 1e-10 * np.abs(cost) @ np.abs(point.x):
            break
        means, flows = function.means(policy), function.through_values(point, ALL, prices)[0]
        jacobian, deviations = function.jacobian(means), function.deviations(means)
        hessian = weighted_gram(jacobian, prices) + weighted_gram(deviations, flows)
        solve = cholesky_solver(hessian, 1e-14 * hessian.diagonal() + 1e-300)
        step = -solve(slope) if solve else newton_step(slope, hessian)
        prices = prices * np.maximum(1 + jacobian @ step, 0)
        policy = policy * np.maximum(1 + deviations @ step, 0)
        policy /= reduce_actions(mdp, np.add, policy)[mdp.pair_states]
    return best


def _with_state_values(
    function: BellmanResidual, cost: Array, start: Array, height: float
) -> Iterator[tuple[Point, Array, float]]:
    """The path of the hard program in Q as a linear one, with V >= Q and Q >= R + discount P V."""
    mdp, fits, width = function.mdp, function.basis, len(cost)
    own_state = policy_matrix(mdp, np.ones(mdp.n_pairs)).T
    rows = sparse.block_array([[-fits, mdp.discount * mdp.successors], [fits, -own_state]], format="csr")
    limits = -np.concatenate([mdp.rewards, function.preferences(np.zeros(mdp.n_pairs))])
    goal = LinearCost(np.append(cost, np.zeros(mdp.n_states)), 2 * mdp.horizon)
    values = np.full(mdp.n_states, height * (1 + 0.25 / mdp.horizon))
    for iterate in central_path(LinearResidual(fastest_form(rows), limits), goal, np.append(start, values)):
        x, (prices, shares) = iterate.point.x[:width], np.split(iterate.dual, 2)
        policy = shares / reduce_actions(mdp, np.add, shares)[mdp.pair_states]
        yield iterate.point._replace(x=x, state=State(x, x, policy)), prices, iterate.gap


def late_iterates(program: Program, basis: Basis) -> Iterator[tuple[Array, float]]:
    """Each theta near the end of the central path, with a lower bound on the objective."""
    mdp, fits = program.mdp, fastest_form(program.features @ basis.lift)
    function, cost = _excess(program, fits), program.weights @ fits
    # With a constant in the span, this start is feasible by a wide margin.
    excess = function.evaluate(np.zeros(len(cost)))[0]
    height = mdp.horizon * (float(excess.max()) + sup(excess) + program.resolution)
    start = height * basis.ones
    # The path meets a hard maximum through soft ones, and sticks if the features resolve nearly every state.
    if isinstance(program, OnPairs) and not program.temperature and 4 * len(cost) > mdp.n_states:
        path = _with_state_values(function, cost, start, height)
    else:
        iterates = central_path(function, LinearCost(cost, mdp.horizon), start, pace=_PACE)
        path = ((iterate.point, iterate.dual, iterate.gap) for iterate in iterates)
    late = (
        (point, prices)
        for point, prices, gap in path
        if mdp.horizon * gap <= 1e-7 * max(abs(cost @ point.x), program.resolution)
    )
    for point, multipliers in itertools.islice(late, _MOST_OFFERS):
        theta = basis.theta(point.x)
        prices, policy, charge = _balanced(function, cost, point, multipliers)
        yield theta, float(cost @ point.x + prices @ program.excess_under(policy, theta)) - charge
