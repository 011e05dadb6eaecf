"""The certificate: how good one theta is, and whether the theory's bounds hold for it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpmdp import bounds
from lpmdp._arguments.checks import require
from lpmdp._bellman.backups import values_and_policy
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import sup
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold
from lpmdp.errors import InputError
from lpmdp.problem import Problem
from lpmdp.solvers.planning.losses import state_losses
from lpmdp.solvers.projection.on_span import Projection, SpanProjector
from lpmdp.solvers.residual.minimize import Minimum, minimize_residual
from lpmdp.solvers.residual.minimizers import minimizer_for
from lpmdp.typing import Array, Seed
from lpmdp.validation.certificates.text import certificate_parts, premise_advice, regime_advice
from lpmdp.validation.certificates.theorems import Evidence, judge_bound
from lpmdp.validation.certificates.truth import GroundTruth
from lpmdp.validation.output.display import Displayed, Part
from lpmdp.validation.verdicts import Check

BOUNDS = ("theorem10", "theorem11", "refined")


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Displayed):
    """The verdicts on one theta, and the figures behind them.

    Errors are distances to the soft Q* in the problem's norm. A figure that is not known to three digits is
    NaN. Printing a certificate shows a table.

    Attributes
    ----------
    theorem10, theorem11, refined : Check
        The three bounds, each with its `verdict`, its left side `value` and its right side `bound`.
    theta : ndarray
        The coefficients that were judged.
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
    constant, refined_constant : float
        The paper's constant C, which is infinite out of its regime, and the refined constant.
    rate, threshold : float
        The effective rate, and the p above which it is below 1.
    greedy_loss, boltzmann_loss : float
        The most that each policy of Q loses in any state, against the optimum without entropy.
    minimum : Minimum or None
        The solver's result. It is None for a given theta.
    truth : GroundTruth
        Q* and its best approximation, which `certify` can reuse.
    evidence : Evidence
        The intervals on which the verdicts rest.
    """

    truth: GroundTruth
    theta: Array
    minimum: Minimum | None
    evidence: Evidence
    theorem10: Check
    theorem11: Check
    refined: Check
    threshold: float
    rate: float
    constant: float
    refined_constant: float
    error: float
    sup_error: float
    centred_error: float
    residual: float
    best_residual: float
    ratio: float
    zero_ratio: float
    greedy_loss: float
    boltzmann_loss: float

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
    def solver(self) -> str:
        """The method that found theta, or "given"."""
        return self.minimum.method if self.minimum else "given"

    @property
    def checks(self) -> tuple[Check, Check, Check]:
        """The three bounds."""
        return self.theorem10, self.theorem11, self.refined

    def figures(self) -> dict[str, Any]:
        """Every single number and flag, by name."""
        numbers = {name: value for name, value in vars(self).items() if isinstance(value, float)}
        return {
            "solver": self.solver,
            "p": self.problem.p,
            **numbers,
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
        verdicts = {name: check.to_dict() for name, check in zip(BOUNDS, self.checks, strict=True)}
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
        """
        from lpmdp.validation.certificates.proof.export import write_certificate

        write_certificate(self, Path(path))


def policy_losses(truth: GroundTruth, q: Array) -> tuple[float, float]:
    """The loss of the greedy and of the Boltzmann policy of Q."""
    mdp, optimum = truth.problem.mdp, truth.optimum.hard
    greedy, soft = (values_and_policy(mdp, q, level)[1] for level in (0.0, truth.problem.temperature))
    loss = float(state_losses(optimum, greedy).max())
    return loss, loss if np.array_equal(greedy, soft) else float(state_losses(optimum, soft).max())


def _centred_error(problem: Problem, error: Twofold) -> float:
    ones = Span(np.ones((problem.mdp.n_pairs, 1)), problem.scale)
    centred = error - np.full(problem.mdp.n_pairs, np.median(error.high))
    return SpanProjector(ones, problem.p, "newton").fit(centred.high).distance


def assess(truth: GroundTruth, theta: Array, minimum: Minimum | None = None) -> Certificate:
    """The certificate of one theta."""
    problem, mdp, misfit = truth.problem, truth.problem.mdp, truth.misfit(theta)
    evidence = Evidence.of(truth, misfit)
    rate = bounds.effective_rate(mdp.discount, problem.weights, problem.p)
    constant, refined = (
        bounds.paper_constant(rate),
        bounds.refined_constants(mdp, problem.weights, problem.p)[1],
    )

    def size(vector: Twofold) -> float:
        return truth.known(problem.norm(vector.high), vector)

    error, best_error = size(misfit.error), truth.best_error.estimate()
    advice = regime_advice(problem, rate.middle), premise_advice(minimum)

    def judge(name: str, statement: str, factor: Interval | None, left: Interval, value: float) -> Check:
        sides: dict[str, Any] = {
            "left": left,
            "value": value,
            "regime_advice": advice[0],
            "premise_advice": advice[1],
        }
        return judge_bound(name, statement, evidence, factor, **sides)

    def over_best(value: float) -> float:
        return value / best_error if best_error > 0 else math.nan

    greedy_loss, boltzmann_loss = policy_losses(truth, problem.features @ theta)
    return Certificate(
        truth,
        theta,
        minimum,
        evidence,
        judge("Theorem 10", "error <= C E", constant, evidence.error, error),
        judge(
            "Theorem 11",
            "distance to best fit <= (1 + C) E",
            constant and constant.plus(Interval(1.0, 1.0)),
            evidence.distance_to_best,
            size(misfit.error - truth.best_misfit.error),
        ),
        judge("Refined bound", "error <= Cref E", refined, evidence.error, error),
        threshold=bounds.threshold(mdp.discount, problem.weights),
        rate=rate.middle,
        constant=constant.middle if constant else math.inf,
        refined_constant=refined.middle,
        error=error,
        sup_error=truth.known(sup(misfit.error.high), misfit.error),
        centred_error=truth.known(_centred_error(problem, misfit.error), misfit.error),
        residual=size(misfit.residual),
        best_residual=size(truth.best_misfit.residual),
        ratio=over_best(error),
        zero_ratio=over_best(problem.norm(truth.q)),
        greedy_loss=greedy_loss,
        boltzmann_loss=boltzmann_loss,
    )


def certify(
    problem: Problem,
    theta: ArrayLike | None = None,
    solver: str = "newton",
    projection: str = "auto",
    *,
    seed: Seed = 0,
    truth: GroundTruth | None = None,
    **options: Any,
) -> Certificate:
    """Judge how good an approximate Q-function is, and whether the theory's bounds hold for it.

    Let Q = features @ theta, let e be its distance to the soft optimum Q* in the problem's norm, and let E be
    the least distance of any theta, which the best approximation Qbar attains. Three statements are checked:

        Theorem 10      e <= C E
        Theorem 11      |Q - Qbar| <= (1 + C) E
        refined bound   e <= Cref E

    Every distance is in the problem's norm. All three statements need the premise that the Bellman residual
    of theta is at most that of Qbar, as it is for a global minimiser. The first two also need the rate
    g = discount * (n wmax / wmin)^(1/p) to be below 1, for n pairs with weights w, and they have
    C = (1 + g) / (1 - g). Cref exists for every p, and `bounds.refined_constants` gives its formula.

    Each side is an interval that allows for all numerical error. A verdict is "holds", "violated" or
    "undecided" by those intervals, "exact" if both are 0, "premise_unmet" if theta's residual is too large,
    and "out_of_regime" if g is not below 1.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm, as in `Problem(mdp, features)`.
    theta : array_like, optional
        The coefficients to judge. None lets `solver` find them.
    solver : str, default "newton"
        The method of `minimize_residual`: "newton", "lbfgs", "gradient", "cvxpy" or "global". At p = 1 and
        inf, "newton" hands over to "cvxpy" up to 2,000 pairs.
    projection : str, default "auto"
        The method of `project` for the best approximation: "auto", "cvxpy" or "newton".
    seed : int or numpy.random.Generator, default 0
        The seed of the solver's random starts.
    truth : GroundTruth, optional
        The `truth` of an earlier certificate of this same problem, to save computing it again.
    **options : dict
        Further arguments of `minimize_residual`, such as `starts`, `theta0` or `time_limit`.

    Returns
    -------
    Certificate
        The checks `theorem10`, `theorem11` and `refined`, each with a `verdict`, and the figures behind them.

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
    """
    require("problem", problem, Problem)
    if truth is not None and truth.problem is not problem:
        raise InputError("truth belongs to another problem")
    if theta is not None and options:
        raise InputError(f"no solver runs for a given theta, so {', '.join(options)} cannot be used")
    solver = minimizer_for(problem, solver)
    theta = None if theta is None else problem.as_theta("theta", theta)
    truth = truth or GroundTruth.of(problem, projection)
    if theta is not None:
        return assess(truth, theta)
    minimum = minimize_residual(problem, solver, seed=seed, **options)
    return assess(truth, minimum.theta, minimum)
