"""Run a descent from several starts, and keep the best."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from lpmdp._numerics.norms import norm
from lpmdp.solvers.descent.continuation import Descent, Stage, Stop, follow, stages
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Recorder
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

_SAME_BASIN = 0.02  # of the residual's size; two paths that come this close have joined
_ENTRY_WIDTH = 5e-3  # a random start is too rough for a sharper norm than this, which is p = 200
_MOST_ENTRIES = 4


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
            if self.watch:
                self.watch(point.x)

        return record

    def _begin(self, x: Array) -> tuple[Point, list[float], Recorder]:
        history: list[float] = []
        record = self._recorder(history)
        record(start := Norm(self.p).at(self.function, x))
        return start, history, record

    def direct(self, x: Array, descent: Callable[..., tuple[Point, bool]]) -> Run:
        """Descend on J_p itself, with no path that leads up to it."""
        start, history, record = self._begin(x)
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

    def along(self, x: Array, path: list[Stage]) -> Run | None:
        """Follow a path of norms. None if it joins one that was followed before."""
        start, history, record = self._begin(x)
        if self.function.is_solved(start):
            return Run(start, True, history)
        for stop in follow(self.function, x, path, partial(self.descent, record=record), start):
            if self._joins_earlier_path(stop):
                return None
        end = Norm(self.p).of(stop.point.x, stop.point.residual, stop.point.state)
        return Run(end, stop.converged, [*history, end.value])

    def best_of(self, starts: Iterable[Array]) -> Run:
        """The lowest end over the starts. It stops early at a residual of 0."""
        best = None
        for start, path in zip(starts, _paths(self.p), strict=False):
            run = self.along(start, path)
            if run and (best is None or _improves(run, best)):
                best = run
            if best and self.function.is_solved(best.point):
                break
        assert best is not None
        return best


def _paths(p: float) -> Iterator[list[Stage]]:
    """A path for each start. Basins change with p, so pairs of starts take turns to skip the first stages."""
    path = stages(p)
    up_to_target = path[: [stage.is_target for stage in path].index(True) + 1]
    count = sum(stage.width > _ENTRY_WIDTH for stage in up_to_target) if p > 2 else 1
    for entry in itertools.cycle(range(min(count, _MOST_ENTRIES))):
        yield from (path[entry:], path[entry:])


def _improves(run: Run, best: Run) -> bool:
    """Among ends that agree to rounding, one that converged is preferred."""
    margin = 1e-12 * (run.converged - best.converged) - 1e-14
    return bool(run.point.value < best.point.value * (1 + margin) or not np.isfinite(best.point.value))
