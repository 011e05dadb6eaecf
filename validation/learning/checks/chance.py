"""Verdicts on bounds that hold with probability 1 - delta."""

from __future__ import annotations

from dataclasses import replace

from scipy.special import betainc, betaincinv

from lpmdp._arguments.checks import as_count
from lpmdp._numerics.intervals import Interval
from lpmdp.errors import InputError
from lpmdp.guarantees import as_delta
from lpmdp.validation.verdicts import Check, Verdict

SIGNIFICANCE = 1e-6  # a study makes many such tests, and none may cry wolf


def judge_failure_rate(misses: int, trials: int, delta: float, name: str = "failure rate") -> Check:
    """Judge a bound that may fail with probability `delta` by how often it missed.

    It `holds` if the share of misses is at most `delta`. It is `violated` if there are at least two misses,
    and an exact binomial test gives so many a probability below 1e-6. Otherwise it is `undecided`.

    Parameters
    ----------
    misses : int
        The number of trials in which the bound missed.
    trials : int
        The number of independent trials.
    delta : float
        The probability with which the bound may fail.
    name : str, default "failure rate"
        The name of the check.

    Returns
    -------
    Check
        The check. Its `value_range` is the Clopper-Pearson interval at that test's level.

    Examples
    --------
    >>> [judge_failure_rate(misses, 100, 0.05).verdict for misses in (5, 8, 30)]
    ['holds', 'undecided', 'violated']
    """
    misses, trials, delta = as_count("misses", misses, 0), as_count("trials", trials), as_delta(delta)
    if misses > trials:
        raise InputError(f"misses ({misses}) must not be above trials ({trials})")
    tail = float(betainc(misses, trials - misses + 1, delta)) if misses else 1.0
    low = float(betaincinv(misses, trials - misses + 1, SIGNIFICANCE)) if misses else 0.0
    high = 1 - float(betaincinv(trials - misses, misses + 1, SIGNIFICANCE)) if misses < trials else 1.0
    seen = f"The bound missed in {misses:,} of {trials:,} trials"
    chance = f"{seen}. If it is true, that many or more have probability at most {tail:.2g}"
    if misses / trials <= delta:
        verdict, explanation = Verdict.HOLDS, f"{seen}, no more often than promised."
    elif misses > 1 and tail < SIGNIFICANCE:
        verdict, explanation = Verdict.VIOLATED, f"{chance}."
    else:
        verdict, explanation = Verdict.UNDECIDED, f"{chance}; more trials would tell."
    ranges = Interval(low, high), Interval(delta, delta)
    return Check(name, "Pr(miss) <= delta", verdict, misses / trials, delta, explanation, *ranges)


def on_one_draw(check: Check, delta: float) -> Check:
    """The check of a bound that may fail with probability `delta`. One miss does not refute it."""
    check = replace(check, statement=f"{check.statement}, with probability {1 - delta:.12g}")
    if check.verdict is not Verdict.VIOLATED:
        return check
    explanation = "The bound missed on this draw, which it may; judge it by its failure rate over seeds."
    return replace(check, verdict=Verdict.UNDECIDED, explanation=explanation)


def missed(check: Check) -> bool:
    """Whether the left side was surely above the bound."""
    return check.value_range.low > check.bound_range.high
