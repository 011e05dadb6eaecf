"""All methods on one problem, side by side."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lpmdp._arguments.checks import as_choice, require
from lpmdp.errors import NumericalError
from lpmdp.problem import Problem
from lpmdp.solvers.programs.approximate import InfeasibleError, approximate_program
from lpmdp.solvers.projection.on_span import NEARLY_DEPENDENT
from lpmdp.solvers.pvi.iteration import projected_value_iteration
from lpmdp.solvers.residual.minimize import minimize_residual
from lpmdp.solvers.residual.minimizers import DEFAULT, MINIMIZERS, minimizer_for
from lpmdp.typing import Array, Seed, Solver
from lpmdp.validation.certificates.quantities import Quantities
from lpmdp.validation.certificates.truth import GroundTruth
from lpmdp.validation.output.display import Displayed, Heading, Part, Table
from lpmdp.validation.program_checks import check_approximate_program
from lpmdp.validation.user_code.calls import UserCodeError, check_signature, name_of, run_solver
from lpmdp.validation.verdicts import Check

BUILT_IN_ROWS = ("best approximation", "PSBRM", "L2 residual", "Lp PVI", "L2 PVI", "approximate LP")
FIGURES = ("error", "sup_error", "residual", "greedy_loss", "boltzmann_loss")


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
    theta : ndarray or None
        The coefficients.
    failure : str or None
        What went wrong in a solver of your own.
    """

    method: str
    status: str
    error: float | None = None
    sup_error: float | None = None
    residual: float | None = None
    greedy_loss: float | None = None
    boltzmann_loss: float | None = None
    theta: Array | None = None
    failure: str | None = None

    def figures(self) -> dict[str, Any]:
        """The errors, the residual and the losses, by name."""
        return {name: getattr(self, name) for name in FIGURES}


def measure(truth: GroundTruth, method: str, status: str, theta: Array) -> MethodResult:
    """The error, the residual and the policies' losses of one theta."""
    quantities = Quantities(truth, theta)
    return MethodResult(
        method, status, theta=theta, **{name: getattr(quantities, name).value for name in FIGURES}
    )


def _measure_solver(
    truth: GroundTruth, name: str, problem: Problem, solver: Solver | str, seed: Seed
) -> MethodResult:
    if not callable(solver):
        minimum = minimize_residual(problem, minimizer_for(problem, solver), seed=seed)
        return measure(truth, name, "converged" if minimum.converged else "stopped early", minimum.theta)
    try:
        return measure(truth, name, "done", run_solver(solver, problem, seed))
    except UserCodeError as error:
        return MethodResult(name, "failed", failure=str(error))


def measure_pvi(
    truth: GroundTruth, method: str, problem: Problem, max_iterations: int | None = None
) -> MethodResult:
    """PVI in the norm of `problem`. A run that diverged has no answer."""
    run = projected_value_iteration(problem, max_iterations=max_iterations)
    if run.diagnosis == "diverged":
        return MethodResult(method, run.diagnosis.value)
    return measure(truth, method, run.diagnosis.value, run.theta)


def measure_program(truth: GroundTruth) -> tuple[MethodResult, Check | None]:
    """The approximate linear program, and its bound if it is feasible."""
    try:
        fit = approximate_program(truth.problem)
    except InfeasibleError:
        return MethodResult("approximate LP", "infeasible"), None
    except NumericalError:
        return MethodResult("approximate LP", "not solved"), None
    check = check_approximate_program(truth.problem, fit, truth.optimum)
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

    def parts(self) -> list[Part]:
        header = "method", "status", "error", "sup error", "residual", "greedy loss", "Boltzmann loss"
        parts: list[Part] = [
            Heading(self.problem.describe()),
            Table(header, [(row.method, row.status, *row.figures().values()) for row in self.rows]),
        ]
        parts += [
            f"{c.name} ({c.statement}; {c.value:.6g} and {c.bound:.6g}): {c.explanation}" for c in self.checks
        ]
        parts += [f"Failed: {row.failure}" for row in self.rows if row.failure]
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
    "Lp PVI" and "L2 PVI" (projected value iteration), and "approximate LP".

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
    rows: list[MethodResult] = []

    def add(row: MethodResult) -> None:
        rows.append(row)
        if on_result:
            on_result(row)

    proven = not math.isnan(truth.best_error.estimate(truth.rounding_level))
    add(measure(truth, "best approximation", "proven" if proven else "not proven", truth.best.theta))
    for name, version in (("PSBRM", problem), ("L2 residual", square)):
        add(_measure_solver(truth, name, version, DEFAULT, seed))
    for name, version in (("Lp PVI", problem), ("L2 PVI", square)):
        add(measure_pvi(truth, name, version, max_iterations))
    row, check = measure_program(truth)
    add(row)
    for name, solver in own.items():
        add(_measure_solver(truth, name, problem, solver, seed))
    return Comparison(problem, tuple(rows), (check,) if check else ())
