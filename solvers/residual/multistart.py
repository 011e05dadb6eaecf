"""Run a descent from several starts, and keep the best."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from lpmdp._numerics.norms import norm
from lpmdp.solvers.descent.continuation import Descent, Stage, follow, stages
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Recorder
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

_SAME_BASIN = 0.02


class Run(NamedTuple):
    """Where one start ended, on the true objective, and J_p after each step."""

    point: Point
    converged: bool
    history: list[float]


@dataclass
class Search:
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

    def along(self, x: Array, path: list[Stage]) -> Run | None:
        """Follow a path of norms. None if it joins one that was followed before."""
        start, history, record = self._begin(x)
        if self.function.is_solved(start):
            return Run(start, True, history)
        for stop in follow(self.function, x, path, partial(self.descent, record=record), start):
            seen, point = self.visited.setdefault(stop.stage, []), stop.point
            reach = point.largest / self.function.scale.max() * math.sqrt(len(point.residual))
            near = _SAME_BASIN * math.sqrt(min(1.0, 8 * stop.stage.width)) * reach
            if seen and np.linalg.norm(np.array(seen) - point.x, axis=1).min() < near:
                return None
            seen.append(point.x)
        end = Norm(self.p).of(point.x, point.residual, point.state)
        return Run(end, stop.converged, [*history, end.value])

    def best_of(self, starts: Iterable[Array]) -> Run:
        """The lowest end. Random starts join the path at different stages, since basins change with p."""
        path, best = stages(self.p), None
        entries = [index for index, stage in enumerate(path) if stage.width > 5e-3 and self.p > 2][:4] or [0]
        entries = [index for index in entries if index == 0 or not path[index - 1].is_target]
        for index, start in enumerate(starts):
            run = self.along(start, path[entries[index // 2 % len(entries)] :])
            if run and (best is None or _improves(run, best)):
                best = run
            if best and self.function.is_solved(best.point):
                break
        assert best is not None
        return best


def _improves(run: Run, best: Run) -> bool:
    """Among ends that agree to rounding, one that converged is preferred."""
    margin = 1e-12 * (run.converged - best.converged) - 1e-14
    return bool(run.point.value < best.point.value * (1 + margin) or not np.isfinite(best.point.value))
