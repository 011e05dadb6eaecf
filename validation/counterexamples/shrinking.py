"""Make a counterexample readable: the fewest states, actions and features, and then deterministic moves."""

import math
from collections.abc import Iterator

import numpy as np

from lpmdp.validation.counterexamples.candidates import smaller, with_moves
from lpmdp.validation.counterexamples.digits import fewer_digits
from lpmdp.validation.counterexamples.race import Runner, Track, race
from lpmdp.validation.counterexamples.screening import Trial
from lpmdp.validation.counterexamples.space import Candidate, Sizes

_CLEAR_VIOLATION = math.log(1.25)  # a share that leaves room for rounding the numbers
_LEAST_VIOLATION = math.log(1.005)


def _within(track: Track, trial: Trial, size: str, limits: Sizes, budget: int) -> Trial | None:
    """A counterexample with one fewer of `size`: by deleting one, or else by a race that starts from that."""
    assert trial.candidate
    options = []
    for candidate in smaller(track.space, trial.candidate, size, track.rng):
        options.append(option := track.screen(candidate, least=0.0))
        if option.is_violated:
            return option
    options.sort(key=lambda option: option.rank, reverse=True)
    parents = [option.candidate for option in options[:6] if option.candidate]
    budget = min(budget, 300 * math.prod(limits))  # a smaller space is searched sooner
    leaders = (runners[0].best for runners in race(track, limits, budget if parents else 0, parents))
    return next((best for best in leaders if best.is_violated), None)


def _tuned(track: Track, candidate: Candidate) -> Trial:
    """The same structure, with numbers that violate the claim more clearly."""
    runners = [Runner(candidate.sizes, candidate, keeps_moves=True) for _ in range(2)]
    for _ in range(4):
        runners = track.run([(runner, 80) for runner in runners])
        best = max((runner.best for runner in runners), key=lambda trial: trial.rank)
        if best.rank > (True, _CLEAR_VIOLATION):
            break
    return best


def _deterministic(track: Track, trial: Trial) -> Iterator[Trial]:
    assert trial.candidate
    moves = trial.candidate.moves()
    likeliest = np.eye(len(moves))[moves.argmax(axis=2)]
    if (mixed := np.argwhere(moves.max(axis=2) < 1)).size == 0:
        return
    if (found := _tuned(track, with_moves(trial.candidate, likeliest))).is_violated:
        yield found
        return
    for state, action in mixed:
        (changed := moves.copy())[state, action] = likeliest[state, action]
        if (found := track.screen(with_moves(trial.candidate, changed), least=0.0)).is_violated:
            moves = changed
            yield found


def shrink(track: Track, trial: Trial, budget: int) -> Iterator[Trial]:
    """Ever simpler counterexamples. Each attempt at a smaller size may spend `budget` certificates."""
    limits = track.space.limits
    for size in Sizes._fields:
        while trial.candidate and (present := getattr(trial.candidate.sizes, size)) > 1:
            if not (found := _within(track, trial, size, limits._replace(**{size: present - 1}), budget)):
                break
            yield (trial := found)
        limits = limits._replace(**{size: present})
    for found in _deterministic(track, trial) if "transitions" in track.space.varied else ():
        yield (trial := found)
    if trial.candidate and trial.score < _CLEAR_VIOLATION and track.space.varied:
        yield (trial := max(trial, _tuned(track, trial.candidate), key=lambda one: one.rank))
    yield from fewer_digits(track, trial, min(trial.score / 2, _LEAST_VIOLATION))
