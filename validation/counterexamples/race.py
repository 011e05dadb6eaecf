"""A race of structures: CMA-ES tunes the numbers of each, and the leaders get ever more certificates.

Transitions are mostly held fixed and deterministic within a run, since CMA-ES on free transitions fails
from about five states on. The plan of each round depends on the seed and on earlier rounds alone, so
the result is the same for any number of workers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lpmdp.errors import InputError
from lpmdp.validation.counterexamples.candidates import draw, mutate, structure
from lpmdp.validation.counterexamples.encoding import Encoding
from lpmdp.validation.counterexamples.screening import FAILED, UNRELIABLE, Trial, screen
from lpmdp.validation.counterexamples.space import Candidate, SearchSpace, Sizes

# By stage: how many runs a round advances, and by how many certificates. The last stage repeats.
_STAGES = ((8, 40), (4, 80), (2, 160), (2, 160))
_FIRST_STARTS, _DRAWS = 2, 6
_FULL_COVARIANCE = 120  # free numbers; beyond, a diagonal covariance learns faster and costs less
_FREE_MOVES = 40  # entries of the transitions, up to which a run may vary them
_LEAST_GAIN = 1e-4
_LEADERS, _PROPOSALS = 4, 4


@dataclass
class Runner:
    """One structure and its optimiser. Without a `parent` it draws its own start."""

    limits: Sizes
    parent: Candidate | None = None
    keeps_moves: bool = False
    best: Trial = field(default_factory=lambda: Trial(None, FAILED))
    stage: int = 0
    idle_legs: int = 0
    starts: int = _FIRST_STARTS
    encoding: Encoding | None = None
    optimiser: Any = None

    def disqualify(self) -> None:
        """End a run whose best did not stand the full judgement."""
        self.best, self.idle_legs = Trial(None, UNRELIABLE), len(_STAGES)


class Leg(NamedTuple):
    """A runner's task, and after it is done the trials that it took and the messages of those that failed."""

    place: int
    runner: Runner
    trials: int
    seed: int
    failures: tuple[str, ...] = ()


def _drawn(space: SearchSpace, limits: Sizes, rng: np.random.Generator) -> Trial:
    try:
        return screen(space, draw(space, limits, rng), _FIRST_STARTS)
    except InputError as error:
        return Trial(None, FAILED, failure=str(error))


def _set_up(space: SearchSpace, runner: Runner, origin: Candidate, rng: np.random.Generator) -> None:
    import cmaes

    frees_moves = origin.mdp.n_pairs * origin.mdp.n_states <= _FREE_MOVES and rng.random() < 0.2
    varied = space.varied if frees_moves and not runner.keeps_moves else space.varied - {"transitions"}
    runner.encoding = Encoding(origin, varied, by_values=rng.random() < 0.7)
    if len(centre := runner.encoding.centre()):
        method = cmaes.CMA if len(centre) <= _FULL_COVARIANCE else cmaes.SepCMA
        spread = 0.2 if runner.parent is None else 10 ** rng.uniform(-2.3, -0.7)
        runner.optimiser = method(centre, spread)


def _trials(space: SearchSpace, runner: Runner, count: int, rng: np.random.Generator) -> list[Trial]:
    trials = []
    if runner.encoding is None:
        if runner.parent is None:
            trials = [_drawn(space, runner.limits, rng) for _ in range(_DRAWS)]
        else:
            trials = [screen(space, runner.parent, runner.starts)]
        if (origin := max(trials, key=lambda trial: trial.rank).candidate) is None:
            return trials
        _set_up(space, runner, origin, rng)
    optimiser, encoding = runner.optimiser, runner.encoding
    if optimiser is None or encoding is None:  # no number is free, so only chance can help
        return trials + [_drawn(space, runner.limits, rng) for _ in range(count - len(trials))]
    optimiser.reseed_rng(int(rng.integers(2**31)))  # it does not survive the trip between processes
    while len(trials) + optimiser.population_size / 2 <= count or not trials:
        vectors = [optimiser.ask() for _ in range(optimiser.population_size)]
        generation = [screen(space, encoding.decode(vector), runner.starts) for vector in vectors]
        optimiser.tell([(vector, -trial.score) for vector, trial in zip(vectors, generation, strict=True)])
        trials += generation
        if optimiser.should_stop():
            runner.idle_legs = len(_STAGES)
            break
    return trials


def run_leg(space: SearchSpace, leg: Leg) -> Leg:
    """Advance one runner. Its new best is judged again with all starts before it counts."""
    trials = _trials(space, runner := leg.runner, leg.trials, np.random.default_rng(leg.seed))
    best = hasty = max(trials, key=lambda trial: trial.rank)
    if hasty.candidate and hasty.rank > runner.best.rank and not callable(space.solver):
        trials.append(best := screen(space, hasty.candidate))
        if best.score < hasty.score - 1e-3:  # the optimiser has found where few starts miss the minimum
            runner.starts = min(3 * runner.starts, 32)
    runner.idle_legs += 1 if best.score < runner.best.score + _LEAST_GAIN else -min(runner.idle_legs, 1)
    runner.best = max(runner.best, best, key=lambda trial: trial.rank)
    runner.stage = min(runner.stage + 1, len(_STAGES) - 1)
    return leg._replace(
        trials=len(trials), failures=tuple(trial.failure for trial in trials if trial.failure)
    )


@dataclass
class Track:
    """What the races of one search share: its workers, its random numbers and its counts."""

    space: SearchSpace
    rng: np.random.Generator
    run_legs: Callable[[list[Leg]], Any]
    report: Callable[[Trial], None]
    trials: int = 0
    failed: int = 0
    first_failure: str | None = None

    def screen(self, candidate: Candidate, least: float) -> Trial:
        """Judge one candidate in this process: quickly, and with all starts if its score reaches `least`."""
        self.trials += 1
        trial = screen(self.space, candidate, _FIRST_STARTS)
        needs_care = trial.score >= least and candidate.mdp.has_choices and not callable(self.space.solver)
        return screen(self.space, candidate) if needs_care else trial

    def run(self, runners: list[tuple[Runner, int]]) -> list[Runner]:
        """Advance each runner by its number of certificates. They come back in the same order."""
        legs = [Leg(place, *task, int(self.rng.integers(2**63))) for place, task in enumerate(runners)]
        with closing(self.run_legs(list(legs))) as results:
            for leg in results:
                legs[leg.place] = leg
                self.trials += leg.trials
                self.report(leg.runner.best)
        for leg in legs:
            self.failed += len(leg.failures)
            self.first_failure = self.first_failure or next(iter(leg.failures), None)
        return [leg.runner for leg in legs]


@dataclass
class Breeder:
    """Starts that are made from good runs. Left to chance, nearly all would repeat one local optimum."""

    track: Track
    limits: Sizes
    tried: Counter[Hashable] = field(default_factory=Counter)

    def _mutant(self, parents: list[Candidate]) -> Candidate:
        leaders, rng = parents[:_LEADERS], self.track.rng
        return mutate(self.track.space, leaders[int(len(leaders) * rng.random() ** 2)], self.limits, rng)

    def offspring(self, ranked: list[Runner]) -> Candidate | None:
        """A change of the best run of a leading structure, towards a structure that was seldom tried."""
        if not (parents := [runner.best.candidate for runner in ranked if runner.best.candidate]):
            return None
        if "transitions" not in self.track.space.varied:
            return self._mutant(parents)
        best_of: dict[Hashable, Candidate] = {}
        for parent in parents:
            best_of.setdefault(structure(parent), parent)
        proposals = [self._mutant(list(best_of.values())) for _ in range(_PROPOSALS)]
        chosen = min(proposals, key=lambda one: self.tried[structure(one)])
        self.tried[structure(chosen)] += 1
        return chosen


def race(
    track: Track, limits: Sizes, budget: int, parents: Iterable[Candidate] = ()
) -> Iterator[list[Runner]]:
    """Run rounds until the budget is spent, and give the leaders after each, best first."""
    waiting, parents, breeder = list[Runner](), iter(parents), Breeder(track, limits)
    end, ranked = track.trials + budget, list[Runner]()

    def newcomer(index: int) -> Runner:
        if (parent := next(parents, None)) is None and index % 2:
            parent = breeder.offspring(ranked)
        return Runner(limits, parent)

    while track.trials < end:
        plan = []
        for stage, (places, trials) in reversed(list(enumerate(_STAGES))):
            ready = [runner for runner in waiting if runner.stage == stage and runner.idle_legs < 2]
            ready.sort(key=lambda runner: runner.best.rank, reverse=True)
            plan += [
                (runner, trials) for runner in (ready[:places] if stage else map(newcomer, range(places)))
            ]
        spent = np.cumsum([0, *(trials for _, trials in plan)])
        plan = [task for task, before in zip(plan, spent, strict=False) if track.trials + before < end]
        waiting = [runner for runner in waiting if not any(runner is other for other, _ in plan)]
        waiting += track.run(plan)
        ranked = sorted(waiting, key=lambda runner: runner.best.rank, reverse=True)
        yield ranked[:_LEADERS]
