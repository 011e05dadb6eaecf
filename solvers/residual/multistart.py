"""Run a descent from several starts, and keep the best."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lpmdp._numerics.norms import norm
from lpmdp._progress import MINIMISATIONS, report
from lpmdp.solvers.descent.continuation import Descent, Stage, Stop, follow, stages, stages_from
from lpmdp.solvers.descent.newton import FINAL
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Recorder
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

_SAME_BASIN = 0.02  # of the residual's size; two paths that come this close have joined
_SHARPEST_ENTRY = 200  # a random start is too rough for a larger p
_MOST_ENTRIES = 4
_HEAT, _HEAT_WIDTH = 1e-2, 1e-4  # the tolerance of a rough run, and the sharpest stage that it takes


class Run(NamedTuple):
    """Where one start ended, on the true objective, and J_p after each step."""

    point: Point
    converged: bool
    history: list[float]


@dataclass
class Multistart:
    """Descents on one objective. It remembers where paths went, so that none is followed twice."""

    function: BellmanResidual
    p: float
    descent: Descent
    watch: Callable[[Array], None] | None = None
    visited: dict[Stage, list[Array]] = field(default_factory=dict)

    def _recorder(self, history: list[float]) -> Recorder:
        def record(point: Point) -> None:
            history.append(point.value if point.p == self.p else norm(point.residual, self.p))
            report(
                MINIMISATIONS, "step %d from this start, with a residual of %.7g", len(history), history[-1]
            )
            if self.watch:
                self.watch(point.x)

        return record

    def begin(self, x: Array) -> tuple[Point, list[float], Recorder]:
        """The start of a run, its history, and the function that adds a step to that."""
        history: list[float] = []
        record = self._recorder(history)
        record(start := Norm(self.p).at(self.function, x))
        return start, history, record

    def direct(self, x: Array, descent: Callable[..., tuple[Point, bool]]) -> Run:
        """Descend on J_p itself, with no path that leads up to it."""
        start, history, record = self.begin(x)
        return Run(*descent(self.function, Norm(self.p), start, record=record), history)

    def _joins_earlier_path(self, stop: Stop) -> bool:
        """Whether a stage ended near an earlier start's end of it. Sharper norms have narrower basins."""
        seen, point = self.visited.setdefault(stop.stage, []), stop.point
        reach = point.largest / self.function.scale.max() * math.sqrt(len(point.residual))
        near = _SAME_BASIN * math.sqrt(min(1.0, 8 * stop.stage.width)) * reach
        if seen and np.linalg.norm(np.array(seen) - point.x, axis=1).min() < near:
            return True
        seen.append(point.x)
        return False

    def along(self, x: Array, path: list[Stage], final: float = FINAL) -> Run | None:
        """Follow a path of norms. None if it joins one that was followed before."""
        start, history, record = self.begin(x)
        if self.function.is_solved(start):
            return Run(start, True, history)
        descent = partial(self.descent, record=record)
        for stop in follow(self.function, x, path, descent, start, final):
            if self._joins_earlier_path(stop):
                return None
        end = Norm(self.p).of(stop.point.x, stop.point.residual, stop.point.state)
        return Run(end, stop.converged, [*history, end.value])

    def best_of(self, starts: Iterable[Array]) -> Run:
        """The lowest end over the starts."""
        return best_among(self.function, map(self.along, starts, _paths(self.p)))

    def winner_of(self, starts: Iterable[Array]) -> Run:
        """Run every start roughly, and only the best to the end, which costs the most."""
        width = max(1 / self.p, _HEAT_WIDTH) if self.p >= 2 else _HEAT_WIDTH
        paths = ([stage for stage in path if stage.width >= width] for path in _paths(self.p))
        heat = best_among(self.function, map(partial(self.along, final=_HEAT), starts, paths))
        run = replace(self, visited={}).along(heat.point.x, stages_from(self.p, width))
        assert run is not None
        return run._replace(history=heat.history[:-2] + run.history)


def best_among(function: BellmanResidual, runs: Iterable[Run | None]) -> Run:
    """The lowest end. It stops early at a residual of 0."""
    best = None
    for run in filter(None, runs):
        best = run if best is None or _improves(run, best) else best
        if function.is_solved(best.point):
            break
    assert best is not None
    return best


def entry_powers(p: float) -> list[float]:
    """The norms at which starts begin. Basins change with p, so not all begin at 2."""
    powers = dict.fromkeys(stage.p for stage in stages(p) if stage.p < _SHARPEST_ENTRY)
    return list(powers)[:_MOST_ENTRIES]


def _paths(p: float) -> Iterator[list[Stage]]:
    """A path for each start. Pairs of starts take turns to skip the first stages."""
    for entry in itertools.cycle(range(len(entry_powers(p)) if p > 2 else 1)):
        yield from (stages(p)[entry:],) * 2


def _improves(run: Run, best: Run) -> bool:
    """Among ends that agree to rounding, one that converged is preferred."""
    margin = 1e-12 * (run.converged - best.converged) - 1e-14
    return bool(run.point.value < best.point.value * (1 + margin) or not np.isfinite(best.point.value))
