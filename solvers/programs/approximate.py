"""The approximate linear program. An answer is accepted on its own feasibility and duality gap."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_choice, as_distribution, require
from lpmdp._bellman.backups import reduce_actions, state_values
from lpmdp._bellman.scales import best_rewards, reward_resolution
from lpmdp._frames import by_state
from lpmdp._numerics.matrices import EPS
from lpmdp._numerics.rank import NEARLY_DEPENDENT
from lpmdp.errors import ConvergenceWarning, NumericalError
from lpmdp.problem import Problem
from lpmdp.solvers.conic.solver import InfeasibleError
from lpmdp.solvers.programs.basis import Basis
from lpmdp.solvers.programs.central import late_iterates
from lpmdp.solvers.programs.cutting import ACCURACY, Attempt, CuttingPlanes, noise, objective_size
from lpmdp.solvers.programs.statements import OnPairs, OnStates, Program
from lpmdp.typing import Array

_METHODS = ("auto", "highs", "newton", "cvxpy")
_CANCELLING = (
    "the features are nearly dependent where the weights lie, so floats do not fix the answer; use features "
    "that are small there, such as plain powers of the state, or flatter weights"
)
_FEW_FEATURES = 48
_CVXPY_ENTRIES = 5000  # transitions and entries of the features


@dataclass(frozen=True, eq=False)
class UpperFit:
    """The answer of the approximate linear program.

    Attributes
    ----------
    theta : ndarray
        The coefficients.
    q, v : ndarray
        Their Q-function and their state values. With state features, `v` is `state_features @ theta` and `q`
        looks one step ahead of it. Otherwise `v` is the hard or soft maximum of `q`.
    objective : float
        The weighted sum of `v` for state features, and otherwise of `q`.
    weights : ndarray
        The weights of that sum.
    violation : float
        The most by which a backup exceeds the fit.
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
    v: Array = field(repr=False)
    weights: Array = field(repr=False)


def _weights(problem: Problem, relevance: ArrayLike | None) -> Array:
    """Those of the objective: by state for state features, and otherwise by pair."""
    mdp, on_states = problem.mdp, problem.state_features is not None
    if relevance is None:
        return reduce_actions(mdp, np.add, problem.weights) if on_states else problem.weights
    shares = as_distribution("relevance", by_state(mdp.space, "relevance", relevance, 0.0), mdp.n_states)
    return shares if on_states else (shares / mdp.action_counts)[mdp.pair_states]


def _origin(problem: Problem, basis: Basis, resolution: float) -> Array:
    """0, or the values of an offset in the rewards whose rounding would hide their differences."""
    mdp = problem.mdp
    level = mdp.horizon * float(np.median(best_rewards(mdp)))
    if basis.constant is None or mdp.horizon * EPS * abs(level) <= 1e-8 * resolution:
        return np.zeros(problem.n_features)
    return level * basis.constant


def _attempt(program: Program, theta: Array) -> Attempt:
    at = program.at(theta)
    return Attempt(theta, at, max(float((at.excess - program.rounding(theta, at.policy)).max()), 0.0))


def _made_feasible(planes: CuttingPlanes, theta: Array) -> Attempt:
    """Adding h times the violation to the fit meets every constraint, if the features span the constants."""
    program, constant = planes.program, planes.basis.constant
    given = _attempt(program, theta)
    if constant is None or not given.violation:
        return given
    return _attempt(program, theta + program.mdp.horizon * given.violation * constant)


def _proved(planes: CuttingPlanes, theta: Array, lower: float) -> Attempt | None:
    """Another method's theta, if the lower bound shows that it is optimal."""
    program, answer = planes.program, _made_feasible(planes, theta)
    error = max(float(program.weights @ answer.at.fit) - lower, program.mdp.horizon * answer.violation)
    return answer if error <= planes.allowed(answer.at) else None


def _solved(program: Program, basis: Basis, method: str) -> tuple[Attempt, float]:
    """An answer, and a lower bound on the objective. Cuts finish whatever another method leaves unproved."""
    planes, start = CuttingPlanes(program, basis), np.zeros(program.features.shape[1])
    if method == "newton" and basis.constant is not None:
        for start, lower in late_iterates(program, basis):
            if answer := _proved(planes, start, lower):
                return answer, lower
    elif method == "cvxpy":
        from lpmdp.solvers.programs.whole import solve_whole

        start = solve_whole(program, basis)
    answer = planes.run(start)
    lower = planes.relaxation.lower_bound()
    first = _proved(planes, start, lower) if method == "cvxpy" else None
    return first or (_made_feasible(planes, answer.theta) if answer.violation else answer), lower


def approximate_program(
    problem: Problem, method: str = "auto", *, relevance: ArrayLike | None = None
) -> UpperFit:
    """Solve the approximate linear program, whose answer lies above the optimal values.

    For a problem from `Problem.on_states`, it minimises the weighted sum of V = state_features @ theta,
    subject to V >= T V. For any other, it minimises that of Q, subject to Q >= F Q. The maximum over actions
    is hard or soft, and p plays no part.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the weights.
    method : str, default "auto"
        "highs" adds the most violated constraints to a small linear program, until there are none. "newton"
        is an interior-point method, and "cvxpy" solves the whole program. "highs" finishes whatever those two
        leave unproved. "auto" takes CVXPY up to 5,000 transitions and entries of the features together. On a
        larger problem it takes "highs" up to 48 features, and "newton" for more.
    relevance : array_like, optional
        The state-relevance weights: one for each state, of which some may be 0. They are scaled to sum to 1.
        None takes the problem's weights, in which a state weighs as much as its pairs together.

    Returns
    -------
    UpperFit
        The answer, with its violation and its duality gap.

    Raises
    ------
    InfeasibleError
        If no theta is feasible, which can happen only without a constant in the span. The program is never
        unbounded, since every feasible fit lies above the optimal values.
    NumericalError
        If the answer is not feasible and optimal to 1e-6 of its objective, whatever the solver's status.

    Warns
    -----
    ConvergenceWarning
        If the features are nearly dependent, so that a lower objective may be feasible.

    References
    ----------
    D. P. de Farias and B. Van Roy, The linear programming approach to approximate dynamic programming,
    Operations Research 51 (2003).

    Examples
    --------
    >>> from lpmdp import examples
    >>> jobs = np.arange(1000)
    >>> problem = Problem.on_states(examples.controlled_queue(1000), np.vander(jobs, 4), temperature=0)
    >>> round(approximate_program(problem, relevance=0.9**jobs).objective, 2)
    -352.28
    """
    require("problem", problem, Problem).refuse_constraints("the approximate linear program")
    mdp, weights, method = problem.mdp, _weights(problem, relevance), as_choice("method", method, _METHODS)
    on_states = problem.state_features is not None
    features = problem.state_features if on_states else problem.features
    if method == "auto":
        method = "newton" if problem.n_features > _FEW_FEATURES else "highs"
        method = "cvxpy" if mdp.successors.nnz + features.size <= _CVXPY_ENTRIES else method
    basis, resolution = Basis(features, weights), reward_resolution(mdp, problem.temperature) or 1.0
    statement = OnStates if on_states else OnPairs
    program = statement(problem, weights, _origin(problem, basis, resolution), resolution)
    try:
        (change, at, violation), lower = _solved(program, basis, method)
    except InfeasibleError as cause:
        if basis.constant is not None:
            raise NumericalError(
                "the approximate program could not be solved, though it is feasible"
            ) from cause
        advice = "add a constant column to the features"
        raise InfeasibleError(f"the approximate linear program is infeasible; {advice}") from None

    objective = float(weights @ at.fit)
    allowed = ACCURACY * objective_size(program, at)
    rounding = noise(program, change)
    gap = max(objective - lower, 0.0) + rounding
    is_provable = basis.span.is_complete and rounding <= allowed
    error = max(abs(objective - lower) if is_provable else 0.0, mdp.horizon * violation)
    if not error <= max(allowed, rounding):
        reached = f"its best answer is feasible and optimal to {error:.2g} only"
        raise NumericalError(f"the approximate program could not be solved: {reached}")
    if not is_provable:
        gap, reason = math.inf, _CANCELLING if basis.span.is_complete else NEARLY_DEPENDENT
        warnings.warn(f"a lower objective may be feasible: {reason}", ConvergenceWarning, stacklevel=2)

    theta = program.origin + change
    if program.origin.any():  # theta has been rounded
        at = statement(problem, weights, theta, resolution).at(0 * theta)
    q = problem.q(theta)
    v = features @ theta if on_states else state_values(mdp, q, problem.temperature)
    figures = program.level + objective, max(float(at.excess.max()), 0.0), gap
    return UpperFit(theta, *figures, basis.constant is not None, q, v, weights)
