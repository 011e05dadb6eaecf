"""Verdicts on the quasi-optimality bounds.

Their proofs use one fact about the minimiser, J_p(theta) <= J_p(best approximation). That can be checked,
while global optimality as a rule cannot.
"""

from __future__ import annotations

from dataclasses import dataclass

from lpmdp._numerics.intervals import Interval
from lpmdp.solvers.projection.on_span import NEARLY_DEPENDENT
from lpmdp.validation.certificates.truth import GroundTruth, Misfit
from lpmdp.validation.verdicts import PREMISE_SLACK, Check, Verdict, compare_sides, not_applicable

_COARSE_THETA = (
    "Rounding theta to floats moves Q by more than the best error. Mark a forbidden action with -inf in "
    "place of a huge penalty, remove an offset from the rewards, or pass the features through "
    "lpmdp.features.well_conditioned."
)
_COARSE_OPTIMUM = (
    "Rounding is too coarse to tell whether the best error is above 0. If a huge penalty forbids an action, "
    "mark it with -inf instead."
)


@dataclass(frozen=True)
class Evidence:
    """The intervals on which the verdicts of a certificate rest.

    Attributes
    ----------
    error, best_error : Interval
        The errors of theta and of the best approximation.
    residual, best_residual : Interval
        Their Bellman residuals.
    rounding_level : float
        An error below this is rounding of the data.
    is_exact : bool
        Whether the features represent Q* and theta finds it.
    premise_met : bool
        False only if the residual is above that of the best approximation by more than rounding explains.
    nearly_dependent : bool
        Whether the features' conditioning leaves the best error without a lower bound.
    """

    error: Interval
    best_error: Interval
    residual: Interval
    best_residual: Interval
    rounding_level: float
    is_exact: bool
    premise_met: bool
    nearly_dependent: bool

    @classmethod
    def of(cls, truth: GroundTruth, misfit: Misfit) -> Evidence:
        """The evidence on the theta that has this misfit."""
        problem, level, best_error = truth.problem, truth.rounding_level, truth.best_error
        error, residual, best_residual = map(problem.norm_range, (*misfit, truth.best_misfit.residual))
        is_exact = truth.is_exact(misfit.error)
        met = truth.residual_beyond_rounding(misfit.residual) <= (1 + PREMISE_SLACK) * best_residual.high
        unproven = problem.span.is_ill_conditioned and best_error.low == 0 and not truth.is_representable
        return cls(error, best_error, residual, best_residual, level, is_exact, is_exact or met, unproven)

    @property
    def excess(self) -> Interval:
        """rho = max(1, J_p(theta) / J_p(best)). For any theta, the bounds hold times rho."""
        return Interval(*(max(1.0, end) for end in self.residual.over(self.best_residual)))

    @property
    def distance_to_best(self) -> Interval:
        """The distance to any best approximation, which need not be unique, by the triangle inequality."""
        return Interval(
            max(0.0, self.error.low - self.best_error.high), self.error.high + self.best_error.high
        )


def judge_bound(
    name: str,
    statement: str,
    evidence: Evidence,
    constant: Interval | None,
    *,
    left: Interval | None = None,
    value: float | None = None,
    regime_advice: str = "",
    premise_advice: str = "",
) -> Check:
    """Decide left <= constant * best error. The left side is the error, unless it is given."""
    left = evidence.error if left is None else left
    value = left.estimate() if value is None else value
    if constant is None:
        return not_applicable(name, statement, Verdict.OUT_OF_REGIME, left, regime_advice, value)
    right = constant.times(evidence.best_error)
    if evidence.is_exact:
        sentence = "The features represent Q* and theta finds it: both sides are 0, to rounding."
        return Check(name, statement, Verdict.EXACT, value, right.high, sentence, left, right)
    if evidence.nearly_dependent:
        verdict, sentence = Verdict.UNDECIDED, f"The best error has no lower bound: {NEARLY_DEPENDENT}."
    elif not evidence.premise_met:
        ratio = f"{evidence.excess.low:.7g} times" if evidence.best_residual.low else "above"
        verdict = Verdict.PREMISE_UNMET
        sentence = f"Its residual is {ratio} the best fit's, so theta is no minimiser; {premise_advice}."
    else:
        verdict, sentence = compare_sides(left, right, evidence.excess.high, value)
        if verdict is Verdict.UNDECIDED and evidence.excess.low > 1 + PREMISE_SLACK:
            sentence = _COARSE_THETA
        elif verdict is Verdict.UNDECIDED and evidence.best_error.low == 0:
            sentence = _COARSE_OPTIMUM
    return Check(name, statement, verdict, value, right.estimate(), sentence, left, right)
