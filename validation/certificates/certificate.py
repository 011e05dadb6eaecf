"""The certificate: how good one theta is, and whether the theory's bounds hold for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from lpmdp._arguments.checks import require
from lpmdp._numerics.intervals import Interval
from lpmdp.errors import InputError, UnsupportedError
from lpmdp.io.formats.writing import write_text
from lpmdp.problem import Problem
from lpmdp.solvers.projection.on_span import Projection
from lpmdp.solvers.residual.minimize import Minimum, minimize_residual
from lpmdp.solvers.residual.minimizers import minimizer_for
from lpmdp.typing import Array, Seed, Solver
from lpmdp.validation.certificates.claims.judge import Judge
from lpmdp.validation.certificates.claims.language import BOUNDS, BUILT_IN, Claim, parse_claims
from lpmdp.validation.certificates.evidence import Evidence
from lpmdp.validation.certificates.greedy_losses import range_figures
from lpmdp.validation.certificates.quantities import Quantities
from lpmdp.validation.certificates.text import certificate_parts, premise_advice
from lpmdp.validation.certificates.truth import GroundTruth
from lpmdp.validation.output.display import Displayed, Part
from lpmdp.validation.user_code.calls import as_member, name_of, run_solver
from lpmdp.validation.verdicts import Check

GIVEN = "given"


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Displayed):
    """The verdicts on one theta, and the figures behind them.

    Errors are distances to the soft Q* in the problem's norm. A figure that is not known to three digits is
    NaN. Printing a certificate shows a table.

    Attributes
    ----------
    theorem10, theorem11, refined : Check
        The three bounds, each with its `verdict`, its left side `value` and its right side `bound`.
    residual_bound : Check
        The bound error <= K * residual, which needs no premise.
    claims : tuple of Check
        The verdicts on your own claims, in their order.
    theta : ndarray
        The coefficients that were judged.
    solver : str
        The name of the method or function that found them, or "given".
    error, sup_error : float
        The error of theta, and its largest error in any pair.
    centred_error : float
        The error once the best constant is added to Q. A constant changes no policy.
    best : Projection
        The best approximation of Q*.
    best_error : Interval
        Both ends of its error, E.
    ratio, zero_ratio : float
        The error of theta, and that of theta = 0, over E. They are NaN where E is 0.
    residual, best_residual : float
        The Bellman residuals of theta and of the best approximation.
    sup_residual : float
        The largest residual of theta in any pair.
    constant, refined_constant, residual_constant : float
        The paper's constant C, which is infinite out of its regime, the refined constant, and K.
    rate, threshold : float
        The effective rate, and the p above which it is below 1.
    greedy_loss, boltzmann_loss : float
        The most that each policy of Q loses in any state, against the optimum without entropy.
    start_loss : float
        What the greedy policy loses from the model's start distribution.
    greedy_loss_range, start_loss_range : Interval
        The least and the most that those two can be, over the choices among tied actions. The figures
        themselves are for the first of them, which `greedy_policy` takes.
    minimum : Minimum or None
        A built-in solver's result. It is None for any other theta.
    truth : GroundTruth
        Q* and its best approximation, which `certify` can reuse.
    evidence : Evidence
        The intervals on which the verdicts rest.
    """

    truth: GroundTruth
    theta: Array
    solver: str
    minimum: Minimum | None
    evidence: Evidence
    theorem10: Check
    theorem11: Check
    refined: Check
    residual_bound: Check
    claims: tuple[Check, ...]
    threshold: float
    rate: float
    constant: float
    refined_constant: float
    residual_constant: float
    error: float
    sup_error: float
    centred_error: float
    residual: float
    sup_residual: float
    best_residual: float
    ratio: float
    zero_ratio: float
    greedy_loss: float
    start_loss: float
    boltzmann_loss: float
    greedy_loss_range: Interval
    start_loss_range: Interval

    @property
    def problem(self) -> Problem:
        """The problem that was certified."""
        return self.truth.problem

    @property
    def best(self) -> Projection:
        """The best approximation of Q*."""
        return self.truth.best

    @property
    def best_error(self) -> Interval:
        """Both ends of the best error."""
        return self.evidence.best_error

    @property
    def checks(self) -> tuple[Check, ...]:
        """The built-in bounds, and then the claims."""
        return *(getattr(self, name) for name in BOUNDS), *self.claims

    def figures(self) -> dict[str, Any]:
        """Every single number and flag, by name."""
        numbers = {name: value for name, value in vars(self).items() if isinstance(value, float)}
        return {
            "solver": self.solver,
            "p": self.problem.p,
            **numbers,
            **range_figures(self),
            "best_error": self.best_error.estimate(self.evidence.rounding_level),
            "best_error_low": self.best_error.low,
            "best_error_high": self.best_error.high,
            "premise_met": self.evidence.premise_met,
            "converged": self.minimum and self.minimum.converged,
            "residual_lower_bound": self.minimum.lower_bound if self.minimum else 0.0,
            "projection": self.best.method,
            "rank": self.best.rank,
        }

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data, ready for JSON.

        Returns
        -------
        dict
            The verdicts, the figures and both vectors of coefficients.
        """
        verdicts = {name: getattr(self, name).to_dict() for name in BOUNDS}
        verdicts["claims"] = [check.to_dict() for check in self.claims]
        return (
            verdicts | self.figures() | {"theta": self.theta.tolist(), "best_theta": self.best.theta.tolist()}
        )

    def parts(self) -> list[Part]:
        return certificate_parts([self])

    def save(self, path: str | Path) -> None:
        """Write the problem, the vectors and the claims to one JSON file, for `verify` to recheck.

        Parameters
        ----------
        path : str or Path
            The file.

        Raises
        ------
        InputError
            If the problem has constraints, which `verify` does not cover.
        """
        if self.problem.constraints:
            raise UnsupportedError("`verify` does not cover constraints, so this certificate cannot be saved")
        from lpmdp.validation.certificates.proof.export import certificate_json

        write_text(Path(path), certificate_json(self))


def assess(
    truth: GroundTruth,
    theta: Array,
    claims: Sequence[Claim] = (),
    minimum: Minimum | None = None,
    solver: str = GIVEN,
) -> Certificate:
    """The certificate of one theta, which is that of `minimum` or else came from `solver`."""
    quantities = Quantities(truth, theta)
    judge = Judge(quantities, premise_advice(minimum, is_given=solver == GIVEN))
    fields: dict[str, Any] = {
        name: judge.check(BUILT_IN[name], bound.title, bound.statement) for name, bound in BOUNDS.items()
    }
    for name in (name for name, kind in Certificate.__annotations__.items() if kind == "float"):
        figure = quantities[name]
        fields[name] = figure.value if figure else math.inf if name == "constant" else math.nan
    fields |= quantities.loss_ranges()
    own = tuple(judge.check(claim, f"Claim {number}") for number, claim in enumerate(claims, 1))
    solver = minimum.method if minimum else solver
    return Certificate(truth, theta, solver, minimum, quantities.evidence, claims=own, **fields)


def certify(
    problem: Problem,
    theta: ArrayLike | None = None,
    solver: str | Solver | None = None,
    projection: str = "auto",
    *,
    claims: str | Sequence[str] = (),
    seed: Seed = 0,
    truth: GroundTruth | None = None,
    **options: Any,
) -> Certificate:
    """Judge how good an approximate Q-function is, and whether the theory's bounds hold for it.

    Let e be the distance of Q = `problem.q(theta)` to the soft optimum Q* in the problem's norm, and let E be
    the least distance of any theta, which the best approximation Qbar attains. Four statements are checked:

        Theorem 10      e <= C E
        Theorem 11      |Q - Qbar| <= (1 + C) E
        refined bound   e <= Cref E
        residual bound  e <= K * (the Bellman residual of theta)

    Every distance is in the problem's norm. The first three need the premise that the Bellman residual
    of theta is at most that of Qbar, as it is for a global minimiser. The first two also need the rate
    g = discount * (n wmax / wmin)^(1/p) to be below 1, for n pairs with weights w, and they have
    C = (1 + g) / (1 - g). Cref and K exist for every p, and `bounds.refined_constants` gives their formulas.

    Each side is an interval that allows for all numerical error. A verdict is "holds", "violated" or
    "undecided" by those intervals, "exact" if both are 0, "premise_unmet" if theta's residual is too large,
    and "out_of_regime" if g is not below 1.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm, as in `Problem(mdp, features)`.
    theta : array_like, optional
        The coefficients to judge. None lets `solver` find them.
    solver : str or callable, optional
        The method of `minimize_residual`: "newton", "lbfgs", "gradient", "cvxpy" or "global". At p = 1 and
        inf, "newton" hands over to "cvxpy" up to 2,000 pairs. None is "newton", or "cvxpy" under constraints.
        Your own solver is a function `solver(problem, rng)` that returns theta.
    projection : str, default "auto"
        The method of `project` for the best approximation: "auto", "cvxpy" or "newton".
    claims : str or sequence of str, optional
        Your own inequalities among the certificate's quantities, such as
        "error <= 2 * horizon * best_error if residual <= best_residual". The manual lists the quantities
        under "Claims", and so does the message for a claim that cannot be read.
    seed : int or numpy.random.Generator, default 0
        The seed of the solver's random numbers.
    truth : GroundTruth, optional
        The `truth` of an earlier certificate of this same problem, to save computing it again.
    **options : dict
        Further arguments of `minimize_residual`, such as `starts`, `theta0` or `time_limit`.

    Returns
    -------
    Certificate
        The checks `theorem10`, `theorem11`, `refined`, `residual_bound` and `claims`, each with a `verdict`,
        and the figures behind them.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Theorems 10 and 11.

    Examples
    --------
    >>> from lpmdp import Problem, examples, features
    >>> mdp = examples.six_state()
    >>> certificate = certify(Problem(mdp, features.gaussian(mdp, 6, seed=24), temperature=1.0, p=80))
    >>> certificate.theorem10.verdict, round(certificate.ratio, 5)
    ('holds', 2.10387)
    >>> certify(certificate.problem, claims="error <= 2 * best_error").claims[0].verdict
    'violated'
    """
    require("problem", problem, Problem)
    if truth is not None and truth.problem is not problem:
        raise InputError("truth belongs to another problem")
    if (theta is not None or callable(solver)) and options:
        raise InputError(f"no built-in solver runs here, so {', '.join(options)} cannot be used")
    parsed = parse_claims(claims)
    solver = solver if callable(solver) else minimizer_for(problem, solver)
    theta = None if theta is None else as_member(problem, theta)
    truth = truth or GroundTruth.of(problem, projection)
    if theta is not None:
        return assess(truth, theta, parsed)
    if callable(solver):
        return assess(truth, run_solver(solver, problem, seed), parsed, solver=name_of(solver))
    minimum = minimize_residual(problem, solver, seed=seed, **options)
    return assess(truth, minimum.theta, parsed, minimum)
