"""The public face of residual minimisation."""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_choice, as_count, as_generator, as_positive, require
from lpmdp._bellman.precise_backups import local_model
from lpmdp._bellman.scales import is_coarse
from lpmdp._numerics.matrices import EPS, fastest_form, sup
from lpmdp._numerics.twofold import Twofold, precise_product
from lpmdp.errors import ConvergenceWarning, InputError
from lpmdp.problem import Problem
from lpmdp.solvers.descent.continuation import stages_from
from lpmdp.solvers.descent.newton import FINAL, descend
from lpmdp.solvers.descent.smooth_norm import Norm, Point
from lpmdp.solvers.projection.projector import project
from lpmdp.solvers.residual.methods.gradient import Schedule, as_schedule, gradient_descent, scheduled_descent
from lpmdp.solvers.residual.multistart import Run, Search
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.solvers.residual.starts import policy_iteration_start, starting_points
from lpmdp.typing import Array, Seed

METHODS = ("gradient", "lbfgs", "newton", "cvxpy", "global")
SMOOTH_METHODS = METHODS[:3]
_MOST_MOVES = 12  # each gains some thirteen digits, and values stay below 1e150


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


class _Minimiser:
    """One call's objective in well-conditioned coordinates, and a method for each way to minimise it."""

    def __init__(
        self, problem: Problem, theta0: Array | None, starts: int | None, seed: Seed, steps: int
    ) -> None:
        self.problem, self.theta0, self.starts, self.steps = problem, theta0, starts, steps
        self.rng, self.span = as_generator(seed), problem.plain_span
        self.function = BellmanResidual(
            problem.mdp, self.span.joint_basis, problem.temperature, problem.scale
        )
        self.origin = Twofold.of(np.zeros(problem.n_features))
        self.watch: Callable[[Array], None] | None = None
        if self.span.rank:
            self._move_origin()
        self.first_offset = self.origin.low * 0 if theta0 is None else (-self.origin + theta0).high
        self.first = np.zeros(self.span.joint_basis.shape[1])
        if theta0 is not None and len(self.first):
            fitted = self.span.scale * (problem.features @ self.first_offset)
            self.first = np.concatenate(self.span.least_squares(fitted)) / self.span.scale[0]

    def _move_origin(self) -> None:
        """Where Q is so large that its rounding hides the residual, work relative to a rough answer."""
        problem, mdp = self.problem, self.problem.mdp
        magnified = max(1.0, self.span.condition / 1e3)  # by the cancellation in features @ theta
        noise = EPS * mdp.horizon * (sup(mdp.rewards) + problem.temperature)
        for move in range(_MOST_MOVES):
            first_of_cancelling = move == 0 and magnified > 1
            if not (first_of_cancelling or is_coarse(mdp, problem.temperature, mdp.horizon * noise)):
                return
            x = policy_iteration_start(self.function, self.span, np.zeros(self.span.joint_basis.shape[1]))
            point = Norm(problem.p).at(self.function, x)
            if (noise := magnified * self.function.noise(point)) <= 1e-10 * point.value:
                return
            self.origin = (self.origin + self.offset(x)).taken_as_exact()
            model = local_model(mdp, precise_product(problem.features, self.origin))
            self.function = replace(self.function, mdp=model.mdp, advantage=model.advantage)

    def offset(self, x: Array) -> Array:
        return self.span.theta(self.span.split(x * self.span.scale[0]))

    def from_offset(self, offset: Array) -> Array:
        return self.origin.high + (self.origin.low + offset)

    def theta(self, x: Array) -> Array:
        return self.from_offset(self.offset(x))

    def _search(self, descent: Any) -> Search:
        watch = self.watch
        return Search(self.function, self.problem.p, descent, watch and (lambda x: watch(self.theta(x))))

    def _points(self, method: str) -> Any:
        count = self.starts or (1 if self.theta0 is not None else None)
        return starting_points(method, self.problem, self.function, self.first, count, self.rng)

    @property
    def _is_local(self) -> bool:
        """A lone given start is descended from, with no detour through other norms."""
        return self.theta0 is not None and (self.starts or 1) == 1

    def newton(self) -> Run:
        search = self._search(partial(descend, steps=self.steps))
        run = search.best_of(self._points("newton"))
        return self._polish(self.first) if run.point.value > run.history[0] and self._is_local else run

    def _polish(self, x: Array) -> Run:
        """Newton's method from a start whose basin is to be kept."""
        run = self._search(partial(descend, steps=self.steps)).along(x, stages_from(self.problem.p, 1e-3))
        assert run is not None
        return run

    def lbfgs(self) -> Run:
        from lpmdp.solvers.residual.methods.lbfgs import lbfgs_descent

        search = self._search(descent := partial(lbfgs_descent, steps=self.steps))
        if self._is_local:
            return search.direct(self.first, partial(descent, tolerance=FINAL))
        return search.best_of(self._points("lbfgs"))

    def gradient(self, schedule: Schedule | None) -> Run:
        """This method works on theta itself, as the paper does."""
        raw = replace(self.function, basis=fastest_form(self.problem.features))
        watch, first = self.watch, self.first_offset
        descent = partial(gradient_descent, steps=self.steps)
        search = Search(raw, self.problem.p, descent, watch and (lambda x: watch(self.from_offset(x))))
        if schedule:
            return search.direct(first, partial(scheduled_descent, steps=self.steps, schedule=schedule))
        if self._is_local:
            return search.direct(first, partial(search.descent, tolerance=FINAL))
        others = map(self.offset, itertools.islice(self._points("gradient"), 1, None))
        return search.best_of(itertools.chain([first], others))

    def cvxpy(self) -> Run:
        from lpmdp.solvers.residual.methods.convex_concave import convex_concave_descent

        search, descent = self._search(None), partial(convex_concave_descent, steps=self.steps)
        if self.theta0 is None and self.starts is None and self.problem.p in (1, math.inf):
            # Each step is a convex program, so the cheaper method looks for the basin.
            return search.direct(self.newton().point.x, descent)
        return min(
            (search.direct(x, descent) for x in self._points("cvxpy")), key=lambda run: run.point.value
        )

    def globally(self, gap: float, time_limit: float) -> tuple[Run, float]:
        from lpmdp.solvers.residual.methods.branch_and_bound import branch_and_bound

        run = self.newton()
        if self.problem.mdp.n_pairs == self.problem.mdp.n_states:  # one action: the residual is linear
            problem, slopes = self.problem, self.function.jacobian(self.function.basis)
            bound = project(-self.function.mdp.rewards, slopes, problem.p, problem.weights).lower_bound
            allowed = gap * run.point.value + 100 * self.function.noise(run.point)
            return run._replace(converged=run.point.value - bound <= allowed), bound
        history = list(run.history)

        def polish(x: Array) -> Point:
            point = self._polish(x).point
            history.append(point.value)
            return point

        best, lower, closed = branch_and_bound(
            self.function, Norm(self.problem.p), run.point, polish, gap, time_limit
        )
        return Run(best, closed, history), lower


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
    method = as_choice("method", method, METHODS)
    if method in ("gradient", "lbfgs") and problem.p in (1, math.inf):
        raise InputError(f"method '{method}' needs 1 < p < inf; at p = {problem.p:g} use 'cvxpy' or 'newton'")
    if step is not None and method != "gradient":
        raise InputError(f"step is for method 'gradient', not '{method}'")
    theta0 = None if theta0 is None else problem.as_theta("theta0", theta0)
    theta0 = np.zeros(problem.n_features) if theta0 is None and step is not None else theta0
    starts = None if starts is None else as_count("starts", starts)
    minimiser = _Minimiser(problem, theta0, starts, seed, as_count("max_iterations", max_iterations))
    minimiser.watch, lower = callback, 0.0
    if not len(minimiser.first):  # every feature is 0
        theta: Array = np.zeros(problem.n_features)
        value = problem.residual(theta)
        return Minimum(theta, value, True, method, np.array([value]), value if method == "global" else 0.0)

    if method == "gradient":
        run = minimiser.gradient(as_schedule(step))
    elif method == "global":
        run, lower = minimiser.globally(as_positive("gap", gap, 1), as_positive("time_limit", time_limit))
    else:
        run = getattr(minimiser, method)()
    theta = minimiser.from_offset(run.point.x) if method == "gradient" else minimiser.theta(run.point.x)
    residual = problem.residual(theta)
    if not run.converged:
        advice = (
            f"the global minimum is at least {lower:.7g}" if method == "global" else "it may not be a minimum"
        )
        warnings.warn(f"'{method}' stopped early at residual {residual:.7g}: {advice}", ConvergenceWarning, 2)
    return Minimum(theta, residual, run.converged, method, np.array(run.history), min(lower, residual))
