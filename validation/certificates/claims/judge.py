"""The verdict on a claim. The built-in bounds and users' own claims all come through here."""

import math
from collections.abc import Callable, Iterable

from lpmdp import bounds
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS
from lpmdp._numerics.rank import NEARLY_DEPENDENT
from lpmdp.problem import Problem
from lpmdp.validation.certificates.claims.arithmetic import apply
from lpmdp.validation.certificates.claims.language import (
    ERRORS,
    LOSSES,
    MINIMISER,
    OF_THETA,
    Claim,
    Expression,
    Inequality,
    Undefined,
    evaluate,
    names_in,
)
from lpmdp.validation.certificates.quantities import Quantities, Quantity
from lpmdp.validation.verdicts import EQUALITY_SLACK, PREMISE_SLACK, Check, Verdict, compare_sides, explain

_OF_THE_BEST_FIT = {
    "best_error", "best_residual", "distance_to_best", "distance_to_any_best", "ratio", "zero_ratio",
}  # fmt: skip
_ZERO, _MISSING = Interval(0.0, 0.0), Quantity.exact(math.inf)
_ROUNDING = 1e-10
_COARSE_THETA = (
    "Rounding theta to floats moves Q by more than the best error. Mark a forbidden action with -inf in "
    "place of a huge penalty, remove an offset from the rewards, or pass the features through "
    "lpmdp.features.well_conditioned."
)
_COARSE_OPTIMUM = (
    "Rounding is too coarse to tell whether the best error is above 0. If a huge penalty forbids an action, "
    "mark it with -inf instead."
)
_OUTSIDE = {
    "sqrt": "takes the root of a negative number",
    "log": "takes the logarithm of a number that is not positive",
    "/": "divides by 0, or infinity by infinity",
    "**": "takes a power that has no value in floats",
}


def regime_advice(problem: Problem, rate: float) -> str:
    """The sentence for a statement that needs C(p), where that does not exist."""
    p = bounds.least_even_p(problem.mdp.discount, problem.weights)
    return f"The effective rate {rate:.6g} is not below 1, so C(p) does not exist; p = {p} or more would do."


class Judge:
    """Verdicts on one theta. `advice` says what to try if it is no minimiser."""

    def __init__(self, quantities: Quantities, advice: str = "") -> None:
        self.quantities, self.evidence, self.advice = quantities, quantities.evidence, advice

    def _figure(self, name: str) -> Quantity:
        figure = self.quantities[name]
        assert figure
        return figure

    def _is_rounding(self, name: str) -> bool:
        if name in LOSSES:
            return self._figure(name).value == 0 and not self._figure(name).depends_on_ties
        return name in ERRORS and self.evidence.is_exact

    def _ends(self, name: str) -> Interval:
        ends = self._figure(name).ends
        return Interval(0.0, ends.high) if self._is_rounding(name) else ends

    def _enclose(self, side: Expression, ends: Callable[[str], Interval] | None = None) -> Interval:
        def leaf(item: float | str) -> Interval:
            return (ends or self._ends)(item) if isinstance(item, str) else Interval(item, item)

        return evaluate(side, leaf, apply)

    def _is_zero(self, inequality: Inequality) -> bool:
        """Whether both sides are 0 once the quantities that are mere rounding are."""

        def ends(name: str) -> Interval:
            return _ZERO if self._is_rounding(name) else self._figure(name).ends

        return [self._enclose(side, ends) for side in inequality] == [_ZERO, _ZERO]

    def side(self, side: Expression) -> Quantity:
        """One side of an inequality. It is infinite if it has no value."""
        if not all(figures := [self.quantities[name] for name in names_in(side)]):
            return _MISSING
        try:
            ends = self._enclose(side)
            if any(figure and math.isnan(figure.value) for figure in figures):
                return Quantity(math.nan, ends)
            shown = self._enclose(side, lambda name: Quantity.exact(self._figure(name).value).ends)
        except Undefined as error:
            return _MISSING if error.surely else Quantity(math.nan, Interval(-math.inf, math.inf))
        return Quantity(shown.middle, ends)

    def check(self, claim: Claim, name: str = "Claim", statement: str | None = None) -> Check:
        """The verdict, with both sides."""
        left, right = map(self.side, claim.conclusion)
        try:
            verdict, sentence = self._decide(claim, left.value)
        except Undefined as error:
            cause = _OUTSIDE.get(error.operation, "has an infinite term that leaves it no value")
            verdict = Verdict.OUT_OF_REGIME if error.surely else Verdict.UNDECIDED
            sentence = f"{'Here' if error.surely else 'For all that rounding can tell,'} the claim {cause}."
        statement = statement or claim.text
        return Check(name, statement, verdict, left.value, right.value, sentence, left.ends, right.ends)

    def _missing(self, names: Iterable[str]) -> str | None:
        """Why one of the quantities does not exist."""
        missing, problem = {name for name in names if self.quantities[name] is None}, self.quantities.problem
        if "constant" in missing:
            return regime_advice(problem, self.quantities.rate.value)
        return "The best error is 0, so no ratio to it exists." if missing else None

    def _compare(self, inequality: Inequality, slack: float) -> Verdict:
        """The verdict, if each error and loss may be off by `slack`, and each constant by rounding."""
        left, right = map(self._enclose, inequality)
        if left.high <= right.low:
            return Verdict.HOLDS

        def widened(name: str) -> Interval:
            low, high = self._ends(name)
            share = slack if name in OF_THETA else _ROUNDING * (low < high)
            return Interval(low * (1 - share), high * (1 + share))

        wide_left, wide_right = (self._enclose(side, widened) for side in inequality)
        if left.low > right.high:  # the ends that decide a violation
            moves = left.low - wide_left.low, wide_right.high - right.high
        else:
            moves = wide_left.high - left.high, right.low - wide_right.low
        play = sum(filter(math.isfinite, (*moves, 64 * EPS * abs(right.low))))
        return compare_sides(left, right, play)

    def _premise(self, premise: Inequality) -> bool | None:
        """Whether a premise is met, to rounding. None if its intervals do not tell."""
        if self._is_zero(premise):
            return True
        left, right = map(self._enclose, premise)
        return False if left.low > right.high else self._compare(premise, _ROUNDING) is Verdict.HOLDS or None

    def _decide(self, claim: Claim, value: float) -> tuple[Verdict, str]:
        evidence, is_sure = self.evidence, True
        if reason := self._missing(claim.names):
            return Verdict.OUT_OF_REGIME, reason
        for premise in (premise for premise in claim.premises if premise != MINIMISER):
            if (is_met := self._premise(premise)) is False:
                low, high = (self.side(side).value for side in reversed(premise))
                return Verdict.PREMISE_UNMET, f"A premise is false, since {high:.7g} is above {low:.7g}."
            is_sure &= bool(is_met)
        if self._is_zero(claim.conclusion):
            cause = "The features represent Q* and theta finds it: both" if evidence.is_exact else "Both"
            return Verdict.EXACT, f"{cause} sides are 0, to rounding."
        if evidence.nearly_dependent and claim.names & _OF_THE_BEST_FIT:
            return Verdict.UNDECIDED, f"The best error has no lower bound: {NEARLY_DEPENDENT}."

        needs_minimiser = MINIMISER in claim.premises and not evidence.is_exact
        if needs_minimiser and not evidence.premise_met:
            ratio = f"{evidence.excess.low:.7g} times" if evidence.best_residual.low else "above"
            sentence = f"Its residual is {ratio} the best fit's, so theta is no minimiser; {self.advice}."
            return Verdict.PREMISE_UNMET, sentence
        excess = evidence.excess if needs_minimiser else Interval(1.0, 1.0)
        verdict = self._compare(claim.conclusion, EQUALITY_SLACK / 2)
        left, right = map(self._enclose, claim.conclusion)
        sentence = explain(verdict, left, right, value)
        if verdict is Verdict.VIOLATED and not (is_sure and excess.high <= 1 + PREMISE_SLACK / 2):
            verdict = Verdict.UNDECIDED
            sentence = "The inequality is false, but rounding leaves its premise open."
        tied = [name for name in LOSSES if name in claim.names and self._figure(name).depends_on_ties]
        if verdict is Verdict.UNDECIDED and tied:
            low, high = self._figure(tied[0]).choices or _ZERO
            sentence = (
                f"The choice among tied actions puts {tied[0]} between {low:.7g} and {high:.7g}, which "
                "leaves the claim open."
            )
        elif verdict is Verdict.UNDECIDED and excess.low > 1 + PREMISE_SLACK:
            sentence = _COARSE_THETA
        elif verdict is Verdict.UNDECIDED and evidence.best_error.low == 0 and claim.names & _OF_THE_BEST_FIT:
            sentence = _COARSE_OPTIMUM
        return verdict, sentence
