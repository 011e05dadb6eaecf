"""The public face of residual minimisation."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_choice, as_count, as_generator, as_positive, require
from lpmdp.errors import ConvergenceWarning, InputError, UnsupportedError
from lpmdp.problem import Problem
from lpmdp.solvers.projection.projector import projector_for
from lpmdp.solvers.residual.minimizers import MINIMIZERS, Minimizer, default_minimizer
from lpmdp.solvers.residual.task import Answer, Task
from lpmdp.typing import Array, Schedule, Seed


@dataclass(frozen=True, eq=False)
class Minimum:
    """The answer of a residual minimiser.

    Attributes
    ----------
    theta : ndarray
        The coefficients.
    residual : float
        J_p(theta).
    converged : bool
        Whether the method met its stopping test.
    method : str
        The method that ran.
    history : ndarray
        J_p after each step from the best start.
    lower_bound : float
        A bound on the global minimum, to solver accuracy. It is 0 unless the method is "global".
    """

    theta: Array
    residual: float
    converged: bool
    method: str
    history: Array = field(repr=False)
    lower_bound: float = 0.0


def _names(test: Callable[[Minimizer], bool]) -> str:
    return " or ".join(f"'{name}'" for name, minimizer in MINIMIZERS.items() if test(minimizer))


def _as_schedule(step: float | Schedule | None) -> Schedule | None:
    if step is None or callable(step):
        return step
    constant = as_positive("step", step)
    return lambda _: constant


def minimize_residual(
    problem: Problem,
    method: str | None = None,
    theta0: ArrayLike | None = None,
    starts: int | None = None,
    seed: Seed = 0,
    *,
    step: float | Schedule | None = None,
    max_iterations: int = 20_000,
    gap: float = 1e-4,
    time_limit: float = 60.0,
    callback: Callable[[Array], None] | None = None,
) -> Minimum:
    """Minimise the Bellman residual J_p(theta) = |F Q - Q|, where Q = `problem.q(theta)`.

    J_p is not convex, so by default the method runs from several starts. It never sees Q*.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.
    method : str, optional
        "newton", "lbfgs", "gradient" (the paper's Algorithm 1), "cvxpy" (convex-concave descent) or "global"
        (branch and bound). "gradient" and "lbfgs" need 1 < p < inf. Only "cvxpy" honours constraints, so None
        is "cvxpy" for a problem that has any, and otherwise "newton".
    theta0 : array_like, optional
        The first start. None is 0.
    starts : int, optional
        The number of starts. None is 1 if `theta0` is given, and otherwise up to 34, by the size of the
        problem.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    step : float or callable, optional
        For "gradient": a constant step size, or a function from the number of the iteration to the step size.
        There is then one start and no line search.
    max_iterations : int, default 20000
        The most steps that one start takes on J_p itself.
    gap : float, default 0.0001
        For "global": the relative gap to close between the answer and the lower bound.
    time_limit : float, default 60.0
        For "global": the seconds after which it returns the gap that it has.
    callback : callable, optional
        Called with theta at every step of every start.

    Returns
    -------
    Minimum
        The coefficients `theta`, their `residual`, and whether the method `converged`.

    Warns
    -----
    ConvergenceWarning
        If the method stops before its stopping test is met.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Algorithm 1.

    Examples
    --------
    >>> from lpmdp import examples
    >>> round(minimize_residual(examples.showcase(p=80)).residual, 6)
    1.410382
    """
    require("problem", problem, Problem)
    method = default_minimizer(problem) if method is None else method
    minimizer, p = MINIMIZERS[as_choice("method", method, MINIMIZERS)], problem.p
    if not minimizer.handles(p):
        others = _names(lambda other: other.handles(p))
        raise InputError(f"method '{method}' needs 1 < p < inf; at p = {p:g} use {others}")
    if problem.constraints and not minimizer.takes_constraints:
        others = _names(lambda other: other.takes_constraints)
        raise UnsupportedError(f"method '{method}' cannot honour constraints; use {others}")
    if step is not None and not minimizer.takes_step:
        raise InputError(f"step is for method {_names(lambda other: other.takes_step)}, not '{method}'")
    if theta0 is None and step is not None:  # the algorithm as printed starts at 0
        theta0 = np.zeros(problem.n_features)
    if minimizer.solves_convex_programs and problem.mdp.has_choices:
        from lpmdp.solvers.conic.size import check_program_size

        check_program_size(problem.mdp, 4 * problem.features.size, f"method '{method}'")
    task = Task(
        problem,
        theta0=None if theta0 is None else problem.as_theta("theta0", theta0),
        starts=None if starts is None else as_count("starts", starts),
        rng=as_generator(seed),
        max_iterations=as_count("max_iterations", max_iterations),
        schedule=_as_schedule(step),
        gap=as_positive("gap", gap, 1),
        time_limit=as_positive("time_limit", time_limit),
        callback=callback,
    )
    if problem.plain_span.rank:
        answer = minimizer.run(task)
    else:  # every feature is 0, so every theta is a global minimiser
        zero = np.zeros(problem.mdp.n_pairs)
        theta = projector_for(problem.span, p, "auto", problem.constraints, problem.offset).fit(zero).theta
        value = problem.residual(theta)
        answer = Answer(theta, True, [value], value if minimizer.bounds_global_minimum else 0.0)
    residual, lower = problem.residual(answer.theta), answer.lower_bound
    if not answer.converged:
        known = (
            f"the global minimum is at least {lower:.7g}"
            if minimizer.bounds_global_minimum
            else "it may not be a minimum"
        )
        warnings.warn(f"'{method}' stopped early at residual {residual:.7g}: {known}", ConvergenceWarning, 2)
    return Minimum(
        answer.theta, residual, answer.converged, method, np.array(answer.history), min(lower, residual)
    )
