"""Projected value iteration: Q <- projection of F Q on the features."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from lpmdp.arguments import as_choice, as_count, as_positive, require
from lpmdp.bellman import bellman_operator, largest_step_reward
from lpmdp.errors import InputError, NumericalError
from lpmdp.matrices import EPS, Array, product_rounding, sup
from lpmdp.problem import Problem
from lpmdp.solvers.exact import solve
from lpmdp.solvers.projection.projector import CVXPY_ROWS, METHODS, Projection, Projector

_BLOW_UP = 1e8  # times the largest value that the MDP, or the start, can account for
_KEPT_ENTRIES = 50_000_000


class Diagnosis(StrEnum):
    """How a run ended. `undecided` means that the steps ran out first."""

    CONVERGED = "converged"
    DIVERGED = "diverged"
    CYCLING = "cycling"
    UNDECIDED = "undecided"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False)
class History:
    """A run, in the problem's norm: `steps[k]` is |Q_{k+1} - Q_k| and `residuals[k]` is |F Q_k - Q_k|.

    `thetas` has the start and every iterate, up to 50 million numbers.
    """

    problem: Problem
    thetas: Array = field(repr=False)
    steps: Array = field(repr=False)
    residuals: Array = field(repr=False)

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def expansions(self) -> Array:
        """Each step over the one before: the factor by which projection and backup together expanded."""
        return np.asarray(self.steps[1:] / self.steps[:-1])

    def errors(self, norm: str = "sup") -> Array:
        """The distance from each of `thetas` to Q*, in the "sup" norm or the problem's "weighted" one."""
        measure = sup if as_choice("norm", norm, ("sup", "weighted")) == "sup" else self.problem.norm
        if len(self.thetas) <= len(self):
            raise InputError(f"only the first {len(self.thetas)} iterates were kept; run fewer steps")
        optimum = solve(self.problem.mdp, self.problem.temperature).q
        return np.array([measure(self.problem.features @ theta - optimum) for theta in self.thetas])


@dataclass(frozen=True, eq=False)
class Iteration:
    """The last `theta` and the `diagnosis`. `period` is the length of a cycle, or 0.

    `cross_checked` says whether CVXPY solved the last projection.
    """

    theta: Array = field(repr=False)
    diagnosis: Diagnosis
    iterations: int
    period: int
    cross_checked: bool
    history: History = field(repr=False)


class _Monitor:
    """Watches the iterates for an end. Cycles are found by Brent's method.

    Steps are judged against the Bellman residual and rounding, not against the size of Q: a large offset
    or one large state would hide what the rest is doing.
    """

    def __init__(self, problem: Problem, start: Array, tol: float) -> None:
        mdp, self.features, self.horizon = problem.mdp, problem.features, problem.mdp.horizon
        self.size = max(largest_step_reward(mdp, problem.temperature), sup(start))
        self.ceiling, self.tolerance = _BLOW_UP * mdp.horizon * self.size, tol / mdp.horizon
        # Smoothing leaves a projection good to this share of its distance.
        self.smoothing = 0.0 if 2 <= problem.p < 1e6 else 1e-9
        self.mark, self.since_mark, self.patience, self.shortest = start, 0, 1, math.inf
        self.last_step = 0.0

    def judge(self, projection: Projection, step: float, residual: float) -> Diagnosis:
        q, largest = projection.fitted, sup(projection.fitted)
        if largest > self.ceiling:
            return Diagnosis.DIVERGED
        noise = 8 * EPS * largest + self.smoothing * projection.distance
        if step < 1e-6 * largest:
            noise += 4 * sup(product_rounding(self.features, projection.theta))
        shrinking, self.last_step = step < self.last_step, step
        if step <= noise or (shrinking and step <= max(self.tolerance * residual, EPS * self.size)):
            return Diagnosis.CONVERGED
        self.since_mark, self.shortest = self.since_mark + 1, min(self.shortest, step)
        returned = self.since_mark > 1 and sup(q - self.mark) <= 1e-8 * self.shortest + noise
        if returned and self.shortest > 1e-7 * residual + 100 * self.horizon * noise:
            return Diagnosis.CYCLING
        if self.since_mark == self.patience:
            self.mark, self.since_mark, self.patience, self.shortest = q, 0, 2 * self.patience, math.inf
        return Diagnosis.UNDECIDED


def _cross_check(problem: Problem, target: Array, fast: Projection) -> bool:
    exact = Projector.on_span(problem.span, problem.p, "auto")(target)
    if max(exact.lower_bound, fast.lower_bound) > min(exact.distance, fast.distance):
        raise NumericalError("CVXPY and Newton's method disagree on the last projection", exact)
    return exact.method == "cvxpy"


def projected_value_iteration(
    problem: Problem,
    theta0: Any = None,
    max_iterations: int | None = None,
    method: str = "auto",
    *,
    tol: float = 1e-9,
    callback: Callable[[int, Array], bool | None] | None = None,
) -> Iteration:
    """Iterate Q <- projection of F Q, in the problem's norm. Temperature 0 gives the hard backup.

    Parameters
    ----------
    max_iterations
        By default ten times what a contraction at the rate of the discount needs, and at least 2,000.
    method
        "cvxpy" or "newton" for every step. "auto" iterates with Newton, each distance proven by its
        duality gap, and checks the last step with CVXPY up to 5,000 pairs.
    tol
        A run has converged when its steps shrink and fall below tol * (1 - discount) of the Bellman
        residual, or reach rounding level.
    callback
        Called with the step's number and theta. It stops the run by returning True.

    Examples
    --------
    >>> from lpmdp import examples
    >>> run = projected_value_iteration(examples.tsitsiklis_van_roy(), theta0=[1])
    >>> run.diagnosis, float(run.history.expansions[-1].round(4))
    ('diverged', 1.1088)
    """
    require("problem", problem, Problem)
    mdp, tol, method = problem.mdp, as_positive("tol", tol, 1), as_choice("method", method, METHODS)
    if max_iterations is None:
        max_iterations = max(2000, math.ceil(10 * mdp.horizon * math.log(mdp.horizon / tol)))
    theta = np.zeros(problem.n_features) if theta0 is None else problem.as_theta("theta0", theta0)
    projector = Projector.on_span(problem.span, problem.p, "newton" if method == "auto" else method)
    q = problem.features @ theta
    monitor, thetas, steps, residuals = _Monitor(problem, q, tol), [theta], [], []
    for number in range(1, as_count("max_iterations", max_iterations) + 1):
        target = bellman_operator(mdp, q, problem.temperature)
        try:
            projection = projector(target)
        except NumericalError:
            if method != "auto":
                raise
            projection = Projector.on_span(problem.span, problem.p, "cvxpy")(target)
        change = projection.fitted - q
        steps.append(problem.norm(change))
        residuals.append(problem.norm(residual := target - q))
        theta, q = projection.theta, projection.fitted
        if number * len(theta) <= _KEPT_ENTRIES:
            thetas.append(theta)
        diagnosis = monitor.judge(projection, sup(change), sup(residual))
        if (callback and callback(number, theta)) or diagnosis is not Diagnosis.UNDECIDED:
            break
    checked = projection.method == "cvxpy"
    if method == "auto" and not checked and mdp.n_pairs <= CVXPY_ROWS:
        checked = _cross_check(problem, target, projection)
    period = monitor.since_mark if diagnosis is Diagnosis.CYCLING else 0
    history = History(problem, np.array(thetas), np.array(steps), np.array(residuals))
    return Iteration(theta, diagnosis, len(steps), period, checked, history)
