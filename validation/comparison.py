"""All methods on one problem, side by side."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lpmdp._arguments.checks import as_choice, require
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.rank import NEARLY_DEPENDENT
from lpmdp.errors import ConvergenceWarning, InputError, NumericalError, TooLargeError, UnsupportedError
from lpmdp.problem import Problem
from lpmdp.solvers.conic.solver import InfeasibleError
from lpmdp.solvers.learning.lspi import least_squares_policy_iteration
from lpmdp.solvers.programs.approximate import approximate_program
from lpmdp.solvers.pvi.iteration import projected_value_iteration
from lpmdp.solvers.residual.minimize import minimize_residual
from lpmdp.solvers.residual.minimizers import MINIMIZERS, minimizer_for
from lpmdp.typing import Array, Seed, Solver
from lpmdp.validation.certificates.greedy_losses import range_figures
from lpmdp.validation.certificates.quantities import Quantities
from lpmdp.validation.certificates.text import weight_notes
from lpmdp.validation.certificates.truth import GroundTruth
from lpmdp.validation.output.display import TIES, Displayed, Heading, Part, Table, with_range
from lpmdp.validation.program_checks import check_approximate_program
from lpmdp.validation.user_code.calls import UserCodeError, as_member, check_signature, name_of, run_solver
from lpmdp.validation.verdicts import Check

ZERO, RANDOM = "theta = 0", "uniformly random policy"
BUILT_IN_ROWS = (
    "best approximation",
    "PSBRM",
    "L2 residual",
    "Lp PVI",
    "L2 PVI",
    "approximate LP",
    "LSPI",
    ZERO,
    RANDOM,
)
FIGURES = ("error", "sup_error", "residual", "start_loss", "greedy_loss", "boltzmann_loss")


class MethodResult(NamedTuple):
    """One method's row in a comparison. Without an answer, its figures are None.

    Attributes
    ----------
    method : str
        The name of the method.
    status : str
        How it ended.
    error, sup_error : float or None
        The distance to Q* in the problem's norm, and the largest error in any pair.
    residual : float or None
        The Bellman residual in the problem's norm.
    greedy_loss, boltzmann_loss : float or None
        The most that each policy of the answer loses in any state.
    start_loss : float or None
        What the greedy policy loses from the model's start distribution. The row of the uniformly random
        policy has that policy's losses here and in `greedy_loss`.
    theta : ndarray or None
        The coefficients.
    failure : str or None
        Why the method failed, or could not take the problem on.
    greedy_loss_range, start_loss_range : Interval or None
        The least and the most that those losses can be, over the choices among tied actions. The figures
        themselves are for the first of them, which `greedy_policy` takes.
    """

    method: str
    status: str
    error: float | None = None
    sup_error: float | None = None
    residual: float | None = None
    greedy_loss: float | None = None
    boltzmann_loss: float | None = None
    theta: Array | None = None
    start_loss: float | None = None
    failure: str | None = None
    greedy_loss_range: Interval | None = None
    start_loss_range: Interval | None = None

    def figures(self) -> dict[str, Any]:
        """The errors, the residual and the losses, by name."""
        return {name: getattr(self, name) for name in FIGURES} | range_figures(self)


def measure(truth: GroundTruth, method: str, status: str, theta: Array) -> MethodResult:
    """The error, the residual and the policies' losses of one theta."""
    quantities = Quantities(truth, theta)
    figures: dict[str, Any] = {name: getattr(quantities, name).value for name in FIGURES}
    figures |= quantities.loss_ranges()
    return MethodResult(method, status, theta=theta, **figures)


def _measure_solver(
    truth: GroundTruth, problem: Problem, solver: Solver | str | None, seed: Seed
) -> MethodResult:
    if callable(solver):
        return measure(truth, "", "done", run_solver(solver, problem, seed))
    minimum = minimize_residual(problem, minimizer_for(problem, solver), seed=seed)
    return measure(truth, "", "converged" if minimum.converged else "stopped early", minimum.theta)


def measure_lspi(truth: GroundTruth) -> MethodResult:
    """Least-squares policy iteration on the model."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = least_squares_policy_iteration(truth.problem)
    if found.no_fixed_point:
        return MethodResult("LSPI", "no fixed point")
    assert found.theta is not None
    return measure(truth, "LSPI", "converged" if found.converged else "not converged", found.theta)


def _measure_zero(truth: GroundTruth) -> MethodResult:
    try:
        return measure(truth, ZERO, "", as_member(truth.problem, np.zeros(truth.problem.n_features)))
    except InputError:
        return MethodResult(ZERO, "not in the class")


def _measure_random_policy(truth: GroundTruth) -> MethodResult:
    losses = truth.optimum.random_losses
    return MethodResult(
        RANDOM, "", greedy_loss=float(losses.max()), start_loss=float(truth.problem.mdp.start @ losses)
    )


def _row(name: str, method: Callable[[], MethodResult]) -> MethodResult:
    """One method that fails must not cost the others their rows."""
    try:
        return method()._replace(method=name)
    except (TooLargeError, MemoryError) as error:
        return MethodResult(name, "too large", failure=str(error) or "it ran out of memory")
    except UnsupportedError as error:
        return MethodResult(name, "not applicable", failure=str(error))
    except (UserCodeError, NumericalError) as error:
        return MethodResult(name, "failed", failure=str(error))


def measure_pvi(
    truth: GroundTruth, method: str, problem: Problem, max_iterations: int | None = None
) -> MethodResult:
    """PVI in the norm of `problem`. A run that diverged has no answer."""
    run = projected_value_iteration(problem, max_iterations=max_iterations)
    if run.diagnosis == "diverged":
        return MethodResult(method, run.diagnosis.value)
    return measure(truth, method, run.diagnosis.value, run.theta)


def measure_program(truth: GroundTruth, on_pairs: bool = False) -> tuple[MethodResult, Check | None]:
    """The approximate linear program, and its bound if it is feasible. `on_pairs` always states it in Q."""
    problem = truth.problem
    if on_pairs:
        settings = problem.temperature, problem.p, problem.weights
        problem = Problem(problem.mdp, problem.features, *settings, offset=problem.offset)
    try:
        fit = approximate_program(problem)
    except InfeasibleError:
        return MethodResult("approximate LP", "infeasible"), None
    except NumericalError:
        return MethodResult("approximate LP", "not solved"), None
    check = check_approximate_program(problem, fit, truth.optimum)
    return measure(
        truth, "approximate LP", "solved" if fit.gap < math.inf else "not proven", fit.theta
    ), check


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """All methods on one problem. Index it by the name of a method, such as "PSBRM".

    Attributes
    ----------
    problem : Problem
        The problem.
    rows : tuple of MethodResult
        One result per method.
    checks : tuple of Check
        The error bound of the approximate linear program, if that has an answer.
    """

    problem: Problem
    rows: tuple[MethodResult, ...]
    checks: tuple[Check, ...]

    def __getitem__(self, method: str) -> MethodResult:
        return {row.method: row for row in self.rows}[method]

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data, ready for JSON.

        Returns
        -------
        dict
            The rows and the checks.
        """
        rows, checks = [row._asdict() for row in self.rows], [check.to_dict() for check in self.checks]
        return {"problem": self.problem.describe(), "methods": rows, "checks": checks}

    def _losses(self, row: MethodResult) -> tuple[Any, ...]:
        start = with_range(row.start_loss, row.start_loss_range)
        worst = with_range(row.greedy_loss, row.greedy_loss_range)
        is_soft = self.problem.temperature > 0 or row.boltzmann_loss is None
        return row.method, start, worst, row.boltzmann_loss if is_soft else worst

    def parts(self) -> list[Part]:
        fits = [(row.method, row.status, row.error, row.sup_error, row.residual) for row in self.rows]
        losses = [self._losses(row) for row in self.rows]
        parts: list[Part] = [
            Heading(self.problem.describe()),
            Table(
                ("method", "status", "error", "sup error", "residual"),
                [row for row in fits if row[0] != RANDOM],
            ),
            Table(
                ("policy's loss", "greedy, from the start", "greedy, worst state", "Boltzmann, worst state"),
                losses,
            ),
        ]
        if any(isinstance(loss, str) for row in losses for loss in row[1:]):
            parts.append(TIES)
        parts += [
            f"{c.name} ({c.statement}; {c.value:.6g} and {c.bound:.6g}): {c.explanation}" for c in self.checks
        ]
        parts += [f"{row.method}: {row.failure}" for row in self.rows if row.failure]
        parts += weight_notes(self.problem)
        if any(row.status == "infeasible" for row in self.rows):
            parts.append("The approximate LP is infeasible; it never is if the features span the constants.")
        if self.rows[0].status == "not proven" and self.problem.span.is_ill_conditioned:
            parts.append(f"The best approximation is not proven: {NEARLY_DEPENDENT}.")
        return parts


def _by_name(solvers: Sequence[Solver | str]) -> dict[str, Solver | str]:
    named: dict[str, Solver | str] = {}
    for solver in solvers:
        if callable(solver):
            check_signature(solver, "solver")
        name = (
            name_of(solver)
            if callable(solver)
            else as_choice("a method that is no function", solver, MINIMIZERS)
        )
        named[f"{name} ({len(named) + 1})" if name in named or name in BUILT_IN_ROWS else name] = solver
    return named


def compare(
    problem: Problem,
    seed: Seed = 0,
    max_iterations: int | None = None,
    on_result: Callable[[MethodResult], None] | None = None,
    *,
    methods: Sequence[Solver | str] = (),
) -> Comparison:
    """Run every approximate method on one problem, and measure each answer in the same way.

    The rows are "best approximation", "PSBRM" (residual minimisation in the problem's norm), "L2 residual",
    "Lp PVI" and "L2 PVI" (projected value iteration), "approximate LP" and "LSPI". The rows "theta = 0" and
    "uniformly random policy" show what doing nothing gives. Each row has the loss of its greedy policy both
    from the start and in the worst state, since the two can rank the methods differently.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    max_iterations : int, optional
        The most steps of projected value iteration. None takes its default.
    on_result : callable, optional
        Called with each row as it finishes.
    methods : sequence of callable or str, optional
        Further rows: your own solvers, each a function `solver(problem, rng)` that returns theta, or methods
        of `minimize_residual`. Each row has the solver's name. If one fails, its `failure` says why.

    Returns
    -------
    Comparison
        The rows, which print as a table.

    Examples
    --------
    >>> from lpmdp import examples
    >>> comparison = compare(examples.showcase(p=80))
    >>> comparison["L2 PVI"].status, round(comparison["PSBRM"].sup_error, 5)
    ('diverged', 23.70715)
    """
    require("problem", problem, Problem)
    own = _by_name([methods] if callable(methods) or isinstance(methods, str) else methods)
    truth, square = GroundTruth.of(problem), problem.replace(p=2)
    rows, checks = list[MethodResult](), list[Check]()

    def program() -> MethodResult:
        row, check = measure_program(truth)
        checks.extend([check] if check else [])
        return row

    proven = not math.isnan(truth.best_error.estimate(truth.rounding_level))
    built_in: list[Callable[[], MethodResult]] = [
        partial(measure, truth, "", "proven" if proven else "not proven", truth.best.theta),
        *(partial(_measure_solver, truth, version, None, seed) for version in (problem, square)),
        *(partial(measure_pvi, truth, "", version, max_iterations) for version in (problem, square)),
        program,
        partial(measure_lspi, truth),
        partial(_measure_zero, truth),
        partial(_measure_random_policy, truth),
    ]
    runs = dict(zip(BUILT_IN_ROWS, built_in, strict=True))
    runs |= {name: partial(_measure_solver, truth, problem, solver, seed) for name, solver in own.items()}
    for name, run in runs.items():
        twin = {"L2 residual": "PSBRM", "L2 PVI": "Lp PVI"}.get(name) if problem.p == 2 else None
        rows.append(rows[BUILT_IN_ROWS.index(twin)]._replace(method=name) if twin else _row(name, run))
        if on_result:
            on_result(rows[-1])
    return Comparison(problem, tuple(rows), tuple(checks))
