"""The approximate linear program, in CVXPY. An answer is accepted on its own feasibility and duality gap."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.special import entr

from lpmdp._arguments.checks import require
from lpmdp._bellman.backups import (
    backup,
    policy_average,
    policy_values,
    reduce_actions,
    state_values,
    values_and_policy,
)
from lpmdp._bellman.precise_backups import LocalModel, local_model, precise_residual
from lpmdp._bellman.scales import best_rewards, reward_resolution
from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.rank import NEARLY_DEPENDENT
from lpmdp._numerics.twofold import Twofold
from lpmdp.errors import ConvergenceWarning, NumericalError
from lpmdp.problem import Problem
from lpmdp.solvers.conic import expressions, solver
from lpmdp.solvers.conic.size import check_program_size
from lpmdp.solvers.descent.newton_system import newton_step
from lpmdp.solvers.projection.on_span import SpanProjector
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

_ACCURACY = 1e-6  # of the gap and the violation, relative to the size of the values
_FARTHEST = 100  # in the units of a later round; a constraint with more slack is moved up to here


@dataclass(frozen=True, eq=False)
class UpperFit:
    """The answer of the approximate linear program.

    Attributes
    ----------
    theta : ndarray
        The coefficients.
    q : ndarray
        Their Q-function.
    objective : float
        The weighted sum of `q`.
    violation : float
        The most by which F Q exceeds Q.
    gap : float
        The most by which a feasible theta can have a lower objective. It is infinite for nearly dependent
        features.
    spans_constants : bool
        Whether the features span the constant vector, which the error bound needs.
    """

    theta: Array
    objective: float
    violation: float
    gap: float
    spans_constants: bool
    q: Array = field(repr=False)


def _duality_gap(problem: Problem, model: LocalModel, q: Array, prices: Array, policy: Array) -> float:
    """How far w.q can be above the optimum, by any multipliers `prices` >= 0 and any policy.

    The policy's backup lies below F, so the Lagrangian with it is affine in Q, and is below w.Q wherever Q is
    feasible. What is left of its slope is charged over the distance at which the optimum can lie.
    """
    mdp, weights, preferences = model.mdp, problem.weights, model.advantage + q
    entropy = problem.temperature * reduce_actions(mdp, np.add, entr(policy))
    slack = q - backup(mdp, policy_values(mdp, policy, preferences) + entropy)
    basis = problem.plain_span.joint_basis
    jacobian = BellmanResidual(mdp, basis, problem.temperature, problem.scale).jacobian(
        policy_average(mdp, policy, basis)
    )
    if basis.shape[1]:  # one Newton step on the multipliers removes most of the slope
        step = newton_step(weights @ basis + prices @ jacobian, weighted_gram(jacobian, prices))
        prices = prices * np.maximum(1 + jacobian @ step, 0)
        left = sup(basis @ newton_step(weights @ basis + prices @ jacobian, weighted_gram(basis, weights)))
    else:
        left = 0.0
    # Every feasible Q lies above Q*, and MacQueen's bound says how far below q that can be.
    values = state_values(mdp, preferences, problem.temperature)
    image = backup(mdp, values)
    fall = values - state_values(mdp, model.advantage + image, problem.temperature)
    reach = float(weights @ (q - image)) + mdp.discount * mdp.horizon * float(fall.max())
    rounding = 8 * EPS * mdp.horizon * (sup(q) + problem.temperature * mdp.has_choices)
    return max(float(prices @ slack), 0.0) + 2 * left * max(reach, 0.0) + rounding


class _Candidate(NamedTuple):
    """A change of theta, its duality gap, and the larger of that and what its violation is worth."""

    change: Array
    gap: float
    error: float


def _candidates(
    problem: Problem, model: LocalModel, unit: float, farthest: float, constant: Array | None
) -> Iterator[_Candidate]:
    """The answers to the program near a reference and in the given unit, one for each solver setting."""
    mdp, span, temperature = model.mdp, problem.plain_span, problem.temperature
    basis = span.joint_basis if span.rank else np.zeros((mdp.n_pairs, 1))
    stretch, floor = 1 / float(abs(basis).max() or 1.0), -farthest * unit - 50 * temperature
    x, values = cp.Variable(basis.shape[1]), cp.Variable(mdp.n_states)
    q = (stretch * basis) @ x
    above_backup = q >= mdp.rewards.clip(min=floor) / unit + mdp.discount * (mdp.kernel @ values)

    def violation(fitted: Array) -> float:
        return float((backup(mdp, state_values(mdp, model.advantage + fitted, temperature)) - fitted).max())

    # Exponential cones can fail at a low temperature, and then the hard maximum is nearly right.
    for softness in dict.fromkeys((temperature / unit, 0.0)):
        maximum = expressions.above_state_values(
            mdp, values, model.advantage.clip(min=floor) / unit + q, softness
        )
        for status in solver.attempts(cp.Problem(cp.Minimize(problem.weights @ q), [above_backup, *maximum])):
            if status is solver.Status.INFEASIBLE and constant is None and farthest == math.inf:
                advice = "add a constant column to the features"
                raise solver.InfeasibleError(f"the approximate linear program is infeasible; {advice}")
            if not status.has_point:
                continue
            change = span.theta_for(unit * stretch * x.value)
            if (
                constant is not None
            ):  # adding a constant makes the solver's answer exactly feasible, and tight
                change = change + mdp.horizon * violation(problem.features @ change) * constant
            fitted = problem.features @ change
            prices = np.maximum(above_backup.dual_value, 0) * (mdp.rewards >= floor)
            shares = expressions.maximum_shares(maximum) * (model.advantage >= floor)
            shares += 1e-300 * values_and_policy(mdp, model.advantage + fitted, 0.0)[1]
            policy = shares / reduce_actions(mdp, np.add, shares)[mdp.pair_states]
            gap = _duality_gap(problem, model, fitted, prices, policy)
            yield _Candidate(change, gap, max(gap, mdp.horizon * violation(fitted)))


def _best(candidates: Iterator[_Candidate], allowed: float) -> _Candidate:
    """The first answer whose error is allowed, or else the one with the least."""
    found = []
    for candidate in candidates:
        if candidate.error <= allowed:
            return candidate
        found.append(candidate)
    if not found:
        raise NumericalError("CVXPY gave no answer to the approximate program")
    return min(found, key=lambda candidate: candidate.error)


def approximate_program(problem: Problem) -> UpperFit:
    """Solve the approximate linear program: minimise w.Q over the problem's class subject to Q >= F Q.

    F is hard or soft, and p plays no part. If the features span the constants, the answer lies above Q*.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.

    Returns
    -------
    UpperFit
        The answer, with its violation and its duality gap.

    Raises
    ------
    InfeasibleError
        If no theta is feasible, which can happen only without a constant in the span.
    NumericalError
        If the solver's answer is not feasible and optimal to 1e-6 of the values, whatever its status.

    Warns
    -----
    ConvergenceWarning
        If the features are nearly dependent, so that a lower objective may be feasible.
    """
    require("problem", problem, Problem)
    problem.refuse_constraints("the approximate linear program")
    mdp, temperature = problem.mdp, problem.temperature
    check_program_size(mdp, 2 * problem.features.size, "the approximate linear program")
    ones = SpanProjector(problem.plain_span, 2, "newton").fit(np.ones(mdp.n_pairs))
    constant = ones.theta if sup(ones.fitted - 1) <= 1e-9 else None
    level = float(np.median(mdp.rewards)) + temperature * math.log(mdp.action_counts.max())
    theta = Twofold.of(np.zeros(problem.n_features) if constant is None else level * mdp.horizon * constant)
    model = local_model(mdp, problem.precise_q(theta))
    resolution = reward_resolution(mdp, temperature) or 1.0
    scale = unit = sup(model.mdp.rewards) + temperature * mdp.has_choices or resolution
    farthest, retries = math.inf, 0
    # A solver is accurate relative to the largest rewards. Where the differences that matter are far
    # smaller, or its answer is rejected, the program is solved again near that answer, in a smaller unit.
    while True:
        allowed = _ACCURACY * (mdp.horizon * scale + float(problem.weights @ np.abs(model.mdp.rewards)))
        candidate = _best(_candidates(problem, model, unit, farthest, constant), allowed)
        theta, farthest = (theta + candidate.change).taken_as_exact(), _FARTHEST
        model = local_model(mdp, problem.precise_q(theta))
        finer = max(1e-4 * scale, sup(best_rewards(model.mdp)), resolution, temperature)
        if finer < scale / 100:
            scale = unit = finer
        elif candidate.error <= allowed + _ACCURACY * sup(problem.features @ candidate.change):
            break
        elif (retries := retries + 1) <= 3:
            unit = max(unit / 30, temperature)
        else:
            reached = f"its best answer is feasible and optimal to {candidate.error:.2g} only"
            raise NumericalError(f"CVXPY could not solve the approximate program: {reached}")
    q = problem.precise_q(theta.high)
    violation = max(float(precise_residual(mdp, q, temperature).high.max()), 0.0)
    # The program saw the features through a basis, which is only as good as they are conditioned.
    gap = candidate.gap + EPS * problem.plain_span.condition * mdp.horizon * sup(
        problem.features @ candidate.change
    )
    if not problem.plain_span.is_complete:
        gap = math.inf
        warnings.warn(
            f"a lower objective may be feasible: {NEARLY_DEPENDENT}", ConvergenceWarning, stacklevel=2
        )
    return UpperFit(theta.high, float(problem.weights @ q.high), violation, gap, constant is not None, q.high)
