"""Verdicts on the quasi-optimality bounds.

Their proofs use one fact about the minimiser, J_p(theta) <= J_p(best approximation). That can be checked,
while global optimality as a rule cannot.
"""

from dataclasses import dataclass

from lpmdp.intervals import Interval
from lpmdp.validation.verdicts import PREMISE_SLACK, Check, Verdict, compare_sides, not_applicable


@dataclass(frozen=True)
class Evidence:
    """All that a verdict rests on, each quantity as an interval."""

    error: Interval
    best_error: Interval
    residual: Interval
    best_residual: Interval
    rounding_level: float

    @property
    def is_exact(self) -> bool:
        """Whether Q* is representable and theta found it, so that the ratio is 0/0."""
        return max(self.error.high, self.best_error.high) <= self.rounding_level

    @property
    def excess(self) -> Interval:
        """rho = max(1, J_p(theta) / J_p(best)). For any theta, the bounds hold times rho."""
        return Interval(*(max(1.0, end) for end in self.residual.over(self.best_residual)))

    @property
    def premise_met(self) -> bool:
        """False only if the residual is surely above that of the best approximation."""
        return self.is_exact or self.excess.low <= 1 + PREMISE_SLACK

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
    value = left.middle if value is None else value
    if constant is None:
        return not_applicable(name, statement, Verdict.OUT_OF_REGIME, left, regime_advice, value)
    right = constant.times(evidence.best_error)
    if evidence.is_exact:
        verdict, sentence = (
            Verdict.EXACT,
            "The features represent Q* and theta finds it: both sides are 0, to rounding.",
        )
    elif not evidence.premise_met:
        ratio = f"{evidence.excess.low:.7g} times" if evidence.best_residual.low else "above"
        verdict = Verdict.PREMISE_UNMET
        sentence = f"Its residual is {ratio} the best fit's, so theta is no minimiser; {premise_advice}."
    else:
        verdict, sentence = compare_sides(left, right, evidence.excess.high, value)
    return Check(name, statement, verdict, value, right.middle, sentence, left, right)
