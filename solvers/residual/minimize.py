"""The public face of residual minimisation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_choice, as_count, as_generator, as_positive, require
from lpmdp.errors import ConvergenceWarning, InputError
from lpmdp.problem import Problem
from lpmdp.solvers.residual.minimizers import MINIMIZERS, Minimizer
from lpmdp.solvers.residual.task import Answer, Task
from lpmdp.typing import Array, Schedule, Seed


@dataclass(frozen=True, eq=False)
class Minimum:
    """A minimiser `theta` with `residual` = J_p(theta). `history` has J_p after each step of the best start.

    `lower_bound` is a bound on the global minimum, to solver accuracy. It is 0 but for method "global".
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
    method: str = "newton",
    theta0: Any = None,
    starts: int | None = None,
    seed: Seed = 0,
    *,
    step: float | Schedule | None = None,
    max_iterations: int = 20_000,
    gap: float = 1e-4,
    time_limit: float = 60.0,
    callback: Callable[[Array], None] | None = None,
) -> Minimum:
    """Minimise J_p(theta) = |F Q - Q|_pw with Q = features @ theta. J_p is not convex.

    Parameters
    ----------
    method
        "newton", "lbfgs", "gradient" (the paper's Algorithm 1), "cvxpy" (convex-concave descent) or
        "global" (branch and bound). "gradient" and "lbfgs" need 1 < p < inf.
    theta0, starts
        The first start (0 by default), and the number of starts: 1 if `theta0` is given, else up to 32.
    step
        For "gradient": a constant step, or a function from the iteration to it. It runs one start.
    max_iterations
        The most steps that a start takes on J_p itself.
    gap, time_limit
        For "global": the relative gap to close, and the seconds after which it returns the gap it has.
    callback
        Called with theta at every step of every start.

    A method that stops early returns `converged=False` and gives a `ConvergenceWarning`.

    Examples
    --------
    >>> from lpmdp import examples
    >>> round(minimize_residual(examples.showcase(p=80)).residual, 6)
    1.410382
    """
    require("problem", problem, Problem)
    minimizer, p = MINIMIZERS[as_choice("method", method, MINIMIZERS)], problem.p
    if not minimizer.handles(p):
        others = _names(lambda other: other.handles(p))
        raise InputError(f"method '{method}' needs 1 < p < inf; at p = {p:g} use {others}")
    if step is not None and not minimizer.takes_step:
        raise InputError(f"step is for method {_names(lambda other: other.takes_step)}, not '{method}'")
    if theta0 is None and step is not None:  # the algorithm as printed starts at 0
        theta0 = np.zeros(problem.n_features)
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
        value = problem.residual(theta := np.zeros(problem.n_features))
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
