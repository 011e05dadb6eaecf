"""Projected value iteration: Q <- projection of F Q on the features."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_choice, as_count, as_positive, require
from lpmdp._bellman.backups import backup, state_values
from lpmdp._bellman.precise_backups import LocalModel, local_model
from lpmdp._bellman.scales import is_coarse
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.norms import norm
from lpmdp._numerics.twofold import Twofold
from lpmdp._progress import report
from lpmdp.errors import InputError, NumericalError
from lpmdp.problem import Problem
from lpmdp.solvers.planning.optimum import solve
from lpmdp.solvers.projection.on_span import PROJECTION_METHODS, Projection, SpanProjector, suits_cvxpy
from lpmdp.solvers.projection.projector import projector_for
from lpmdp.solvers.pvi.diagnosis import Diagnosis, Monitor
from lpmdp.typing import Array

_KEPT_ENTRIES = 50_000_000


@dataclass(frozen=True, eq=False)
class History:
    """The course of a run of projected value iteration, in the problem's norm.

    Attributes
    ----------
    problem : Problem
        The problem.
    thetas : ndarray
        The start and every iterate, one per row, up to 50 million numbers in all.
    steps : ndarray
        |Q_{k+1} - Q_k| for each step k.
    residuals : ndarray
        |F Q_k - Q_k| for each step k.
    expansions : ndarray
        Each step over the one before.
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
        """Measure the distance from each iterate to Q*.

        Parameters
        ----------
        norm : str, default "sup"
            "sup" for the largest error, or "weighted" for the problem's norm.

        Returns
        -------
        ndarray
            One distance for each row of `thetas`.
        """
        measure = sup if as_choice("norm", norm, ("sup", "weighted")) == "sup" else self.problem.norm
        if len(self.thetas) <= len(self):
            raise InputError(f"only the first {len(self.thetas)} iterates were kept; run fewer steps")
        problem, optimum = self.problem, solve(self.problem.mdp, self.problem.temperature)
        if is_coarse(problem.mdp, problem.temperature, EPS * sup(optimum.q)):
            precise = optimum.refine().q
            errors = ((problem.precise_q(x) - precise).high for x in self.thetas)
        else:
            errors = (problem.q(theta) - optimum.q for theta in self.thetas)
        return np.array([measure(error) for error in errors])


@dataclass(frozen=True, eq=False)
class Iteration:
    """The end of a run of projected value iteration.

    Attributes
    ----------
    theta : ndarray
        The last coefficients.
    diagnosis : Diagnosis
        How the run ended.
    iterations : int
        The number of steps.
    period : int
        The least period of the cycle, or 0 if there is none.
    cross_checked : bool
        Whether CVXPY solved the last projection.
    history : History
        The course of the run.
    """

    theta: Array = field(repr=False)
    diagnosis: Diagnosis
    iterations: int
    period: int
    cross_checked: bool
    history: History = field(repr=False)


def _cross_check(problem: Problem, target: Array, fast: Projection) -> bool:
    exact = SpanProjector(problem.span, problem.p, "auto").fit(target)
    if max(exact.lower_bound, fast.lower_bound) > min(exact.distance, fast.distance):
        raise NumericalError("CVXPY and Newton's method disagree on the last projection", exact)
    return exact.method == "cvxpy"


def projected_value_iteration(
    problem: Problem,
    theta0: ArrayLike | None = None,
    max_iterations: int | None = None,
    method: str = "auto",
    *,
    tol: float = 1e-9,
    callback: Callable[[int, Array], bool | None] | None = None,
) -> Iteration:
    """Repeat Q <- projection of F Q in the problem's norm, and diagnose how that ends.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.
    theta0 : array_like, optional
        The start. None is 0.
    max_iterations : int, optional
        The most steps. None allows ten times what a contraction at the rate of the discount needs, and at
        least 2,000.
    method : str, default "auto"
        "cvxpy" or "newton" for every projection. "auto" iterates with Newton's method, proves each distance,
        and checks the last step with CVXPY up to 5,000 pairs and about 50 features that share rows.
        Constraints need CVXPY at every step.
    tol : float, default 1e-09
        A run has converged when its steps shrink and fall below tol * (1 - discount) times the Bellman
        residual, or reach rounding level.
    callback : callable, optional
        Called with the step's number and theta. It stops the run by returning True.

    Returns
    -------
    Iteration
        The last `theta`, the `diagnosis` and the `history`. Divergence is a result, not an error.

    Examples
    --------
    >>> from lpmdp import examples
    >>> run = projected_value_iteration(examples.tsitsiklis_van_roy(), theta0=[1])
    >>> run.diagnosis, float(run.history.expansions[-1].round(4))
    ('diverged', 1.1088)
    """
    require("problem", problem, Problem)
    mdp, tol, method = (
        problem.mdp,
        as_positive("tol", tol, 1),
        as_choice("method", method, PROJECTION_METHODS),
    )
    if max_iterations is None:
        max_iterations = max(2000, math.ceil(10 * mdp.horizon * math.log(mdp.horizon / tol)))
    theta = np.zeros(problem.n_features) if theta0 is None else problem.as_theta("theta0", theta0)
    first_choice = "newton" if method == "auto" and not problem.constraints else method
    projector = projector_for(problem.span, problem.p, first_choice, problem.constraints, problem.offset)
    # The iterate is the Q of `reference`, plus `q`.
    reference, q = Twofold.of(np.zeros(len(theta))), problem.features @ theta
    at_zero = problem.offset is None
    model = (
        LocalModel(mdp, np.zeros(mdp.n_pairs)) if at_zero else local_model(mdp, problem.precise_q(reference))
    )
    values = state_values(mdp, model.advantage + q, problem.temperature)
    monitor, thetas, steps, residuals = Monitor(problem, tol, model, q), [theta], [], []
    for number in range(1, as_count("max_iterations", max_iterations) + 1):
        target = backup(model.mdp, values)
        try:
            projection = projector.fit(target)
        except NumericalError:
            if first_choice == method:
                raise
            projection = SpanProjector(problem.span, problem.p, "cvxpy").fit(target)
        steps.append(norm(problem.scale * (projection.fitted - q), problem.p))
        residuals.append(norm(problem.scale * (target - q), problem.p))
        report(
            ("projected_value_iteration",),
            "step %d of projected value iteration, of length %.3g",
            number,
            steps[-1],
        )
        theta = reference.high + (reference.low + projection.theta)
        if number * len(theta) <= _KEPT_ENTRIES:
            thetas.append(theta)
        values = state_values(mdp, model.advantage + projection.fitted, problem.temperature)
        diagnosis, q = monitor.judge(q, target, projection, values), projection.fitted
        if (callback and callback(number, theta)) or diagnosis is not Diagnosis.UNDECIDED:
            break
        if monitor.is_coarse:
            reference = (reference + projection.theta).taken_as_exact()
            model, q = local_model(mdp, problem.precise_q(reference)), np.zeros(len(q))
            values, monitor = (
                state_values(mdp, model.advantage + q, problem.temperature),
                Monitor(problem, tol, model, q),
            )
    checked = projection.method == "cvxpy"
    if first_choice != method and not checked and suits_cvxpy(problem.span):
        checked = _cross_check(problem, target, projection)
    period = monitor.since_mark if diagnosis is Diagnosis.CYCLING else 0
    history = History(problem, np.array(thetas), np.array(steps), np.array(residuals))
    return Iteration(theta, diagnosis, len(steps), period, checked, history)
