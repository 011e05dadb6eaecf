"""Verdicts on claims whose two sides are known as intervals."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from lpmdp.intervals import Interval

EQUALITY_SLACK = 1e-5
PREMISE_SLACK = 1e-6


class Verdict(StrEnum):
    """What a check found."""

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
    """One statement on one problem: its left side `value`, its right side `bound`, and the verdict.

    The ranges enclose the true sides, with rounding and solver error allowed for. A bound that does
    not exist is infinite.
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
        """The fields, for JSON."""
        return dict(vars(self))


def compare_sides(
    left: Interval, right: Interval, excess: float = 1.0, value: float | None = None
) -> tuple[Verdict, str]:
    """Decide left <= right. A violation must exceed `excess` times the right side."""
    if left.high <= right.low:
        value = left.middle if value is None else value
        used = f", and {100 * value / right.middle:.3g}% of it is used" if 0 < value <= right.low else ""
        return Verdict.HOLDS, f"The bound holds{used if right.high < math.inf else ''}."
    if left.high <= right.low + EQUALITY_SLACK * abs(right.low):
        return Verdict.HOLDS, "The bound holds with equality, to 1e-5."
    if left.low > excess * right.high:
        return Verdict.VIOLATED, "The left side is above the bound by more than all numerical error."
    return (
        Verdict.UNDECIDED,
        "The two sides are closer than their numerical error, so neither is surely larger.",
    )


def judge_inequality(name: str, statement: str, left: Interval, right: Interval) -> Check:
    """Check left <= right, for a statement with no premise. Sides that are both 0 to rounding are `exact`."""
    verdict, explanation = compare_sides(left, right)
    if verdict is Verdict.UNDECIDED and left.low <= 0 <= left.high and right.low <= 0 <= right.high:
        verdict, explanation = Verdict.EXACT, "Both sides are 0, to rounding."
    return Check(name, statement, verdict, left.middle, right.middle, explanation, left, right)


def judge_identity(name: str, statement: str, left: float, right: float, tolerance: float) -> Check:
    """Check left = right, to an absolute tolerance."""
    difference = abs(left - right)
    verdict = Verdict.HOLDS if difference <= tolerance else Verdict.VIOLATED
    explanation = f"The two sides differ by {difference:.2g}, where numerical error allows {tolerance:.2g}."
    sides = Interval.around(left, tolerance / 2), Interval.around(right, tolerance / 2)
    return Check(name, statement, verdict, left, right, explanation, *sides)


def not_applicable(
    name: str, statement: str, verdict: Verdict, left: Interval, explanation: str, value: float | None = None
) -> Check:
    """A statement that gives no bound here."""
    value, unbounded = left.middle if value is None else value, Interval(math.inf, math.inf)
    return Check(name, statement, verdict, value, math.inf, explanation, left, unbounded)
