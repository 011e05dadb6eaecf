"""The proof of an answer to the approximate linear program."""

import numpy as np
from scipy.special import entr

from lpmdp._bellman.backups import backup, policy_values, reduce_actions, state_values
from lpmdp._bellman.precise_backups import LocalModel
from lpmdp._numerics.cholesky import cholesky_solver
from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers.descent.newton_system import newton_step
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

_MOST_STEPS, _NEGLIGIBLE_SLOPE = 6, 1e-11


def _balanced(problem: Problem, mdp: MDP, prices: Array, policy: Array) -> tuple[Array, Array, float]:
    """Rescale the multipliers and the policy by Newton steps, so that the Lagrangian loses its slope.

    What is left of the slope is given as a multiple of the weights, at its largest.
    """
    basis, weights, states = problem.plain_span.joint_basis, problem.weights, mdp.pair_states
    if not basis.shape[1]:
        return prices, policy, 0.0
    function, best = BellmanResidual(mdp, basis, problem.temperature, problem.scale), (prices, policy, np.inf)
    metric = weighted_gram(basis, weights)
    for _ in range(_MOST_STEPS):
        flows = mdp.discount * (prices @ mdp.kernel)[states] * policy
        slope = (weights + flows - prices) @ basis
        if (left := sup(basis @ newton_step(slope, metric))) > best[2] / 2:
            break
        if (best := (prices, policy, left))[2] <= _NEGLIGIBLE_SLOPE:
            break
        means = function.means(policy)
        hessian = weighted_gram(jacobian := function.jacobian(means), prices)
        hessian = hessian + weighted_gram(deviations := function.deviations(means), flows)
        solve = cholesky_solver(hessian, 1e-14 * hessian.diagonal() + 1e-300)
        step = -solve(slope) if solve else newton_step(slope, hessian)
        prices, policy = (
            prices * np.maximum(1 + jacobian @ step, 0),
            policy * np.maximum(1 + deviations @ step, 0),
        )
        policy /= reduce_actions(mdp, np.add, policy)[states]
    return best


def upper_gap(problem: Problem, model: LocalModel, q: Array, prices: Array, policy: Array) -> float:
    """How far w.q can be above the optimum, by any multipliers `prices` >= 0 and any policy.

    The policy's backup lies below F, so the Lagrangian with it is affine in Q, and is below w.Q wherever Q is
    feasible. What is left of its slope is charged over the distance at which the optimum can lie.
    """
    mdp, weights, preferences = model.mdp, problem.weights, model.advantage + q
    prices, policy, left = _balanced(problem, mdp, prices, policy)
    entropy = problem.temperature * reduce_actions(mdp, np.add, entr(policy))
    slack = q - backup(mdp, policy_values(mdp, policy, preferences) + entropy)
    # Every feasible Q lies above Q*, and MacQueen's bound says how far below q that can be.
    values = state_values(mdp, preferences, problem.temperature)
    image = backup(mdp, values)
    fall = values - state_values(mdp, model.advantage + image, problem.temperature)
    reach = float(weights @ (q - image)) + mdp.discount * mdp.horizon * float(fall.max())
    rounding = 8 * EPS * mdp.horizon * (sup(q) + problem.temperature * mdp.has_choices)
    return max(float(prices @ slack), 0.0) + 2 * left * max(reach, 0.0) + rounding
