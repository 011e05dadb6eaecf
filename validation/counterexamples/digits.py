"""Give a candidate's numbers as few digits as its verdict and its score allow."""

import math
from collections.abc import Iterator
from decimal import Decimal

import numpy as np
from scipy import linalg

from lpmdp._numerics.matrices import sup
from lpmdp.mdp import with_rewards
from lpmdp.typing import Array
from lpmdp.validation.counterexamples.candidates import with_moves
from lpmdp.validation.counterexamples.race import Track
from lpmdp.validation.counterexamples.screening import Trial
from lpmdp.validation.counterexamples.space import Candidate

_MOST_DIGITS = 9
_SINGLE_NUMBERS = 100  # of one kind; no reader goes through more of them one by one


def _numbers(candidate: Candidate, part: str) -> Array:
    if part == "transitions":
        return candidate.moves()
    return np.array(candidate.mdp.rewards if part == "rewards" else getattr(candidate, part), float, ndmin=1)


def _with_numbers(candidate: Candidate, part: str, numbers: Array) -> Candidate:
    if part == "transitions":  # the likeliest move takes up what rounding leaves
        rest = 1 - numbers.sum(axis=2, keepdims=True)
        likeliest = np.eye(len(numbers))[candidate.moves().argmax(axis=2)]
        return with_moves(candidate, (numbers + rest * likeliest).round(12).clip(0))
    if part == "rewards":
        return candidate._replace(mdp=with_rewards(candidate.mdp, numbers))
    return candidate._replace(**{part: float(numbers[0]) if part == "temperature" else numbers})  # type: ignore[arg-type]


def _rounded(numbers: Array, digits: int, size: float) -> Array:
    """To so many digits of a number of this size."""
    places = digits - 1 - math.floor(math.log10(size or 1.0))
    return np.array([round(float(x), places) + 0.0 for x in numbers.flat]).reshape(numbers.shape)


def _equivalents(numbers: Array, part: str) -> Iterator[Array]:
    """Forms that may do as well: other bases of the same span, and other units."""
    if part == "features":
        for rows in linalg.qr(numbers.T, pivoting=True)[2], np.abs(numbers).sum(axis=1).argsort():
            if np.linalg.cond(pivots := numbers[rows[: numbers.shape[1]]]) < 1e3:
                yield numbers @ np.linalg.inv(pivots)
    if part in ("rewards", "weights") and numbers.any():
        yield from (numbers * unit / sup(numbers) for unit in (1, 10, 100, 1000))
    yield numbers


def _length(number: float) -> tuple[int, int, bool]:
    """Shorter is simpler, and 0 and then 1 are the simplest."""
    digits = Decimal(repr(float(number))).normalize()
    return len(digits.as_tuple().digits) * (number != 0), len(f"{digits:f}".lstrip("-")), abs(number) != 1


def _simpler(number: float, others: Array) -> list[float]:
    options = {0.0, math.copysign(1, number), *others[np.abs(others - number).argsort()[:3]].tolist()}
    for digits in range(1, _length(number)[0]):
        step = 10.0 ** (math.floor(math.log10(abs(number))) - digits + 1)
        options |= set(_rounded(number + np.array([-step, step]) / 2, digits, abs(number)).tolist())
    simpler = (option for option in options if _length(option) < _length(number))
    return sorted(simpler, key=lambda option: (_length(option), abs(option - number), option))


def fewer_digits(track: Track, trial: Trial, least: float) -> Iterator[Trial]:
    """Ever shorter forms of a trial's candidate, with its verdict and a score of at least `least`."""
    parts = [
        part
        for part in ("transitions", "features", "rewards", "weights", "temperature")
        if part in track.space.varied
    ]

    def first_to_do(part: str, forms: Iterator[Array], floor: float) -> Trial | None:
        assert trial.candidate
        tried = (track.screen(_with_numbers(trial.candidate, part, form), floor) for form in forms)
        return next(
            (one for one in tried if one.score >= floor and one.is_violated == trial.is_violated), None
        )

    for index, part in enumerate(parts):
        assert trial.candidate
        forms = list(_equivalents(_numbers(trial.candidate, part), part))
        rounded = (_rounded(form, digits, sup(form)) for digits in range(1, _MOST_DIGITS) for form in forms)
        # The first parts must leave some of the slack to the others.
        floor = least + min(trial.score - least, 0.2) * (len(parts) - 1 - index) / len(parts) / 2
        if found := first_to_do(part, rounded, floor):
            yield (trial := found)
    for part in [part for part in parts if part != "transitions"] * (2 if trial.is_violated else 0):
        assert trial.candidate
        size = _numbers(trial.candidate, part).size
        for at in range(size if size <= _SINGLE_NUMBERS else 0):
            assert trial.candidate
            numbers = _numbers(trial.candidate, part)
            place = (np.arange(size) == at).reshape(numbers.shape)
            options = _simpler(float(numbers.flat[at]), np.unique(numbers))
            if found := first_to_do(part, (np.where(place, option, numbers) for option in options), least):
                yield (trial := found)
