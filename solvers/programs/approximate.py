"""The approximate linear program. An answer is accepted on its own feasibility and duality gap."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lpmdp._arguments.checks import as_choice, require
from lpmdp._bellman.backups import (
    backup,
    reduce_actions,
    state_values,
    values_and_policy,
)
from lpmdp._bellman.precise_backups import LocalModel, local_model, precise_residual
from lpmdp._bellman.scales import best_rewards, reward_resolution
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.rank import NEARLY_DEPENDENT
from lpmdp._numerics.twofold import Twofold
from lpmdp.errors import ConvergenceWarning, NumericalError
from lpmdp.mdp import with_rewards
from lpmdp.problem import Problem
from lpmdp.solvers.programs.upper_gap import upper_gap
from lpmdp.solvers.programs.upper_solvers import Offer, by_cvxpy, by_interior_point
from lpmdp.solvers.projection.on_span import PROJECTION_METHODS, SpanProjector
from lpmdp.typing import Array

_ACCURACY = 1e-6  # of the gap and the violation, relative to the size of the values
_CVXPY_ENTRIES = 5000  # transitions and entries of the features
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


class _Candidate(NamedTuple):
    """A change of theta, its duality gap, and the larger of that and what its violation is worth."""

    change: Array
    gap: float
    error: float


def _offers(
    problem: Problem, model: LocalModel, unit: float, method: str, may_be_infeasible: bool
) -> Iterator[Offer]:
    """With "auto", the method that suits the size comes first, and the other runs only if that fails."""
    offers = {
        "cvxpy": by_cvxpy(problem, model, unit, may_be_infeasible),
        "newton": by_interior_point(problem, model, unit),
    }
    is_small = problem.mdp.successors.nnz + problem.features.size <= _CVXPY_ENTRIES
    for name in sorted(offers, reverse=not is_small) if method == "auto" else [method]:
        yield from offers[name]


def _candidates(
    problem: Problem, model: LocalModel, unit: float, farthest: float, constant: Array | None, method: str
) -> Iterator[_Candidate]:
    """The answers to the program near a reference and in the given unit, each with its proof."""
    mdp, temperature = model.mdp, problem.temperature
    floor = -farthest * unit - 50 * temperature
    near = LocalModel(with_rewards(mdp, mdp.rewards.clip(min=floor)), model.advantage.clip(min=floor))

    def violation(fitted: Array) -> float:
        return float((backup(mdp, state_values(mdp, model.advantage + fitted, temperature)) - fitted).max())

    for x, prices, shares in _offers(problem, near, unit, method, constant is None and farthest == math.inf):
        change = problem.plain_span.theta_for(x)
        if constant is not None:  # adding a constant makes the answer exactly feasible, and tight
            change = change + mdp.horizon * violation(problem.features @ change) * constant
        fitted = problem.features @ change
        greedy = values_and_policy(mdp, model.advantage + fitted, 0.0)[1]
        shares = shares * (model.advantage >= floor) + 1e-300 * greedy
        policy = shares / reduce_actions(mdp, np.add, shares)[mdp.pair_states]
        gap = upper_gap(problem, model, fitted, prices * (mdp.rewards >= floor), policy)
        yield _Candidate(change, gap, max(gap, mdp.horizon * violation(fitted)))


def _best(candidates: Iterator[_Candidate], allowed: float, may_be_infeasible: bool) -> _Candidate:
    """The first answer whose error is allowed, or else the one with the least."""
    found = []
    for candidate in candidates:
        if candidate.error <= allowed:
            return candidate
        found.append(candidate)
    if not found:
        advice = "; without a constant among the features it may be infeasible, which method 'cvxpy' can tell"
        raise NumericalError("the approximate program could not be solved" + advice * may_be_infeasible)
    return min(found, key=lambda candidate: candidate.error)


def approximate_program(problem: Problem, method: str = "auto") -> UpperFit:
    """Solve the approximate linear program: minimise w.Q over the problem's class subject to Q >= F Q.

    F is hard or soft, and p plays no part. If the features span the constants, the answer lies above Q*.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.
    method : str, default "auto"
        "cvxpy" solves a conic program, and "newton" is an interior-point method that is far faster on all
        but small problems. Both answers get the same proof. "auto" takes CVXPY up to 5,000 transitions and
        entries of the features together. If one method fails, the other runs.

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
    as_choice("method", method, PROJECTION_METHODS)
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
        candidates = _candidates(problem, model, unit, farthest, constant, method)
        candidate = _best(candidates, allowed, constant is None)
        theta, farthest = (theta + candidate.change).taken_as_exact(), _FARTHEST
        model = local_model(mdp, problem.precise_q(theta))
        finest = max(sup(best_rewards(model.mdp)), resolution, temperature)
        if finest < scale / 100 and candidate.error > _ACCURACY * finest:
            scale = unit = max(1e-4 * scale, finest)
        elif candidate.error <= allowed + _ACCURACY * sup(problem.features @ candidate.change):
            break
        elif (retries := retries + 1) <= 3:
            unit = max(unit / 30, temperature)
        else:
            reached = f"its best answer is feasible and optimal to {candidate.error:.2g} only"
            raise NumericalError(f"the approximate program could not be solved: {reached}")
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
