"""Convex baselines in CVXPY: the exact programs, and the approximate linear program."""

import math
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

from lpmdp.arguments import as_number, require
from lpmdp.bellman import backup, bellman_operator, distance_to_optimum, state_values
from lpmdp.errors import InputError, NumericalError
from lpmdp.matrices import Array, sup
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers import convex
from lpmdp.solvers.exact import Solution
from lpmdp.solvers.projection.projector import Projector


class InfeasibleError(InputError):
    """No theta satisfies the constraints of the approximate linear program."""


@dataclass(frozen=True, eq=False)
class UpperFit:
    """The answer `q = features @ theta` of the approximate linear program, and its `objective` w.q.

    `violation` is the most by which F Q exceeds Q. The error bound needs `spans_constants`.
    """

    theta: Array
    objective: float
    violation: float
    spans_constants: bool
    q: Array = field(repr=False)


def _level_and_unit(mdp: MDP, temperature: float) -> tuple[float, float]:
    """A typical reward for a step, and the size of the rewards around it."""
    entropy = temperature * math.log(mdp.action_counts.max())
    return float(np.median(mdp.rewards)) + entropy, float(np.ptp(mdp.rewards)) + temperature or 1.0


def _solve(program: cp.Problem, name: str) -> convex.Outcome:
    for settings in (convex.FIRM, convex.CAUTIOUS | convex.FIRM, {}):
        if (outcome := convex.run(program, **settings)) is not convex.Outcome.FAILED:
            return outcome
    raise NumericalError(f"CVXPY could not solve {name}")


def exact_program(mdp: MDP, temperature: float = 0.0) -> Solution:
    """Minimise sum V subject to V >= the maximum over actions of R + discount * P V.

    At temperature 0 this is the linear program, and above it the exponential-cone program. It is a
    cross-check on `solve`, which is faster and more accurate. `error_bound` is proven from the residual.

    >>> exact_program(MDP([[[0.5, 0.5]], [[0.5, 0.5]]], [1, 2], discount=0.9)).v.round(6)
    array([14.5, 15.5])
    """
    require("mdp", mdp, MDP)
    temperature = as_number("temperature", temperature, 0, 1e100)
    level, unit = _level_and_unit(mdp, temperature)
    values = cp.Variable(mdp.n_states)
    q = (mdp.rewards - level) / unit + mdp.discount * (mdp.kernel @ values)
    constraints = convex.above_maximum(mdp, values, q, temperature / unit)
    objective = cp.Minimize(cp.sum(values) / mdp.n_states)
    if not _solve(cp.Problem(objective, constraints), "the exact program").has_point:
        raise NumericalError("CVXPY took the exact program for infeasible, which it never is")
    found = backup(mdp, level * mdp.horizon + unit * values.value)
    error_bound = distance_to_optimum(mdp, found, temperature)
    return Solution(mdp, temperature, found, state_values(mdp, found, temperature), error_bound)


def approximate_program(problem: Problem) -> UpperFit:
    """Minimise w.Q over Q = features @ theta subject to Q >= F Q, hard or soft. p plays no part.

    If the features span the constants, the answer lies above Q* and
    |Q - Q*|_1w <= 2 h min |Q_theta - Q*|_inf (de Farias and Van Roy, 2003).

    Raises
    ------
    InfeasibleError
        If no theta is feasible, which can happen only without a constant.
    """
    require("problem", problem, Problem)
    mdp, span = problem.mdp, problem.plain_span
    constant = Projector.on_span(span, 2, "newton")(np.ones(mdp.n_pairs))
    spans_constants = sup(constant.fitted - 1) <= 1e-9
    level, unit = _level_and_unit(mdp, problem.temperature)
    if not spans_constants:
        level, unit = 0.0, unit + abs(level)
    basis = span.joint_basis if span.rank else np.zeros((mdp.n_pairs, 1))
    stretch = 1 / float(abs(basis).max() or 1.0)
    x, values = cp.Variable(basis.shape[1]), cp.Variable(mdp.n_states)
    q = (stretch * basis) @ x
    constraints = [
        q >= (mdp.rewards - level) / unit + mdp.discount * (mdp.kernel @ values),
        *convex.above_maximum(mdp, values, q, problem.temperature / unit),
    ]
    if not _solve(
        cp.Problem(cp.Minimize(problem.weights @ q), constraints), "the approximate program"
    ).has_point:
        if spans_constants:
            raise NumericalError(
                "CVXPY took the approximate program for infeasible, though it has a constant"
            )
        raise InfeasibleError(
            "the approximate linear program is infeasible; add a constant column to the features"
        )
    theta = (
        span.theta(span.split(x.value * (unit * stretch * span.scale[0])))
        + level * mdp.horizon * constant.theta
    )

    def violation() -> float:
        fitted = problem.features @ theta
        return float((bellman_operator(mdp, fitted, problem.temperature) - fitted).max())

    if spans_constants:  # adding a constant makes the solver's answer exactly feasible, and tight
        theta = theta + mdp.horizon * violation() * constant.theta
    fitted = problem.features @ theta
    return UpperFit(theta, float(problem.weights @ fitted), max(violation(), 0.0), spans_constants, fitted)
