"""Verdicts on claims whose two sides are known as intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from lpmdp._numerics.intervals import Interval

EQUALITY_SLACK = 1e-5
PREMISE_SLACK = 1e-6


class Verdict(StrEnum):
    """What a check found. Each verdict compares equal to its text.

    - "holds": the statement is true here, with all numerical error allowed for.
    - "exact": both sides are 0, to rounding.
    - "out_of_regime": the statement's constant does not exist for this problem.
    - "premise_unmet": a premise is false, so the statement says nothing.
    - "undecided": numerical error is too large to tell.
    - "violated": the statement is false here, by more than all numerical error.
    """

    HOLDS = "holds"
    EXACT = "exact"
    OUT_OF_REGIME = "out_of_regime"
    PREMISE_UNMET = "premise_unmet"
    UNDECIDED = "undecided"
    VIOLATED = "violated"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Check:
    """One statement judged on one problem.

    Attributes
    ----------
    name : str
        The name of the result, such as "Theorem 10".
    statement : str
        The inequality or identity.
    verdict : Verdict
        What was found.
    value, bound : float
        The left and the right side, with any >= turned round. A bound that does not exist is infinite, and a
        side that is not known to three digits is NaN.
    value_range, bound_range : Interval
        Intervals that hold the true sides, with rounding and solver error allowed for.
    share : float
        The part of the bound that the value uses.
    explanation : str
        The verdict in a sentence, with advice where there is any.
    """

    name: str
    statement: str
    verdict: Verdict
    value: float
    bound: float
    explanation: str
    value_range: Interval
    bound_range: Interval

    @property
    def share(self) -> float:
        """The part of the bound that the value uses; NaN unless the bound applies and is positive."""
        applies = self.verdict in (Verdict.HOLDS, Verdict.VIOLATED, Verdict.UNDECIDED)
        return self.value / self.bound if applies and 0 < self.bound < math.inf else math.nan

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data, ready for JSON.

        Returns
        -------
        dict
            The fields.
        """
        return dict(vars(self))


def compare_sides(left: Interval, right: Interval, play: float | None = None) -> Verdict:
    """Decide left <= right. This is the one rule for slack.

    An equality cannot be met exactly, so the left side may be above the right by 1e-5 of the larger one.
    Where the sides are made of several quantities, `play` is how far the slack of those moves them. It can
    only lessen what holds, so that a constant on both sides gains nothing. Within it nothing is violated.
    """
    if left.high <= right.low:
        return Verdict.HOLDS
    slack = EQUALITY_SLACK * max(abs(left.high), abs(right.low))
    if left.high - right.low <= (slack if play is None else min(slack, play)) < math.inf:
        return Verdict.HOLDS
    return Verdict.VIOLATED if left.low - right.high > (play or 0.0) else Verdict.UNDECIDED


def explain(verdict: Verdict, left: Interval, right: Interval, value: float | None = None) -> str:
    """The sentence for a verdict on left <= right. `value` is the left side as it is shown."""
    if verdict is Verdict.VIOLATED:
        return "The left side is above the bound by more than all numerical error."
    if verdict is Verdict.UNDECIDED and left.low > right.high:
        return (
            "The left side is above the bound, but a change of 5e-6 in the errors that the claim names, as "
            "a solver's inaccuracy may cause, would close the gap."
        )
    if verdict is Verdict.UNDECIDED:
        sides = [f"between {side.low:.7g} and {side.high:.7g}" for side in (left, right)]
        return f"The left side lies {sides[0]}, and the bound {sides[1]}, so neither is surely larger."
    if left.high > right.low:
        return "The bound holds with equality, to 1e-5."
    share = (left.estimate() if value is None else value) / (right.estimate() or math.nan)
    used = f", and {100 * share:.3g}% of it is used" if 0 < share <= 1 and right.low > 0 else ""
    return f"The bound holds{used}."


def judge_inequality(
    name: str, statement: str, left: Interval, right: Interval, negligible: float = 0.0
) -> Check:
    """Check left <= right, for a statement with no premise.

    Sides that may both be 0 are `exact`, if neither can be further from 0 than `negligible`.
    """
    verdict = compare_sides(left, right)
    explanation = explain(verdict, left, right)
    zero = all(-negligible <= side.low <= 0 <= side.high <= negligible for side in (left, right))
    if verdict is Verdict.UNDECIDED and zero:
        verdict, explanation = Verdict.EXACT, "Both sides are 0, to rounding."
    sides = left.estimate(2 * negligible), right.estimate(2 * negligible)
    return Check(name, statement, verdict, *sides, explanation, left, right)


def judge_identity(
    name: str, statement: str, left: float, right: float, tolerance: float, negligible: float
) -> Check:
    """Check left = right, to an absolute tolerance.

    Agreement shows nothing if the tolerance is above `negligible` and leaves the sides no three digits.
    """
    difference, ranges = abs(left - right), [Interval.around(side, tolerance / 2) for side in (left, right)]
    verdict = Verdict.HOLDS if difference <= tolerance else Verdict.VIOLATED
    explanation = f"The two sides differ by {difference:.2g}, where numerical error allows {tolerance:.2g}."
    if verdict is Verdict.HOLDS and math.isnan(ranges[0].estimate(negligible)):
        verdict, left, right = Verdict.UNDECIDED, math.nan, math.nan
        explanation = f"Numerical error, at {tolerance:.2g}, is too coarse to compare the two sides."
    return Check(name, statement, verdict, left, right, explanation, *ranges)


def not_applicable(
    name: str, statement: str, verdict: Verdict, left: Interval, explanation: str, value: float | None = None
) -> Check:
    """A statement that gives no bound here."""
    value, unbounded = left.estimate() if value is None else value, Interval(math.inf, math.inf)
    return Check(name, statement, verdict, value, math.inf, explanation, left, unbounded)
