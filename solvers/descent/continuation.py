"""The path from the 2-norm to the p-norm, along which Newton's method stays in its fast regime."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lpmdp._numerics.matrices import sup
from lpmdp.solvers.descent.newton import FINAL, descend
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Residual
from lpmdp.typing import Array

_LARGEST_POWER = 1e10  # stands in for p = inf: the two norms then differ by 2e-9 at most
_LEAST_SMOOTHING = 1e-10
_FINEST = 2e-12

# Takes a function, a norm, a start and a tolerance. Gives the end, and whether it converged.
Descent = Callable[..., tuple[Point, bool]]


class Stage(NamedTuple):
    """A norm on the path. Kinks are rounded over `width`, relative to the residual's size."""

    p: float
    width: float
    is_target: bool


class Stop(NamedTuple):
    """Where a stage ended."""

    stage: Stage
    norm: Norm
    point: Point
    converged: bool


@lru_cache(maxsize=64)
def stages(p: float) -> list[Stage]:
    """Above 2, p is raised in steps. Below 2, the smoothing of |r| falls. Then only the width does."""
    path = []
    if p < 2:
        path = [Stage(2.0, 1.0, False), *(Stage(p, 10.0**-k, k == 10) for k in range(1, 11))]
    else:
        power, p = 2.0, min(p, _LARGEST_POWER)
        while power < p / 1.5:
            path.append(Stage(power, 1 / power, False))
            power *= 4 if power < 2000 else 10
        path.append(Stage(p, 1 / p, True))
    while path[-1].width > _FINEST:
        path.append(path[-1]._replace(width=path[-1].width / 10))
    return path


def stages_from(p: float, width: float) -> list[Stage]:
    """The end of the path, for a start that is already within about `width` of the answer."""
    return [stage for stage in stages(p) if stage.is_target or stage.width <= width]


def _is_flat(residual: Array, p: float, unknowns: int) -> bool:
    """Whether so many rows share the p-norm that Newton's method needs no stage before it."""
    if p <= 2 or len(residual) < 20 * unknowns:
        return False
    sizes = np.abs(residual)
    return bool(np.count_nonzero(sizes >= sizes.max() * math.exp(-4 / p)) >= 10 * unknowns)


def _tolerance(stage: Stage, final: float) -> float:
    """How closely a stage on the way is solved, relative to its norm's resolution."""
    narrowing = stage.width * stage.p if stage.p >= 2 else 1.0  # kinks can be sharper than the norm
    rough = final if FINAL < final < 0.1 else 0.1  # a rough run has no last stage to make up for the others
    return max((rough if stage.width > 1e-3 else 1e-4) * narrowing, 1e-8)


def follow(
    function: Residual,
    x: Array,
    path: list[Stage],
    descent: Descent = descend,
    known: Point | None = None,
    final: float = FINAL,
) -> Iterator[Stop]:
    """Minimise each stage's norm from the last one's answer. The last stop is on the function itself.

    `known` is the function's value at x, if it is at hand. `final` is the last stage's tolerance.
    """
    ends: list[tuple[float, Array]] = []  # the width and the answer of each stage
    residual, state = function.evaluate(x) if known is None else (known.residual, known.state)
    for index, stage in enumerate(path):
        may_skip = (ends or path[0].p > 2) and not stage.is_target and stage is not path[-1]
        if may_skip and _is_flat(residual, path[index + 1].p, len(x)):
            continue
        smoothing = max(stage.width, _LEAST_SMOOTHING) * np.abs(residual).mean() if stage.p < 2 else 0.0
        measure, rounded = Norm(stage.p, smoothing), function.softened(stage.width * sup(residual))
        last = stage is path[-1] or (stage.is_target and rounded is function)
        point = measure.of(x, residual, state) if rounded is function else measure.at(rounded, x)
        if len(ends) >= 2:
            # The answer is nearly linear in the width.
            (older_width, older), (width, _) = ends[-2:]
            guess = measure.at(rounded, x + (stage.width - width) / (width - older_width) * (x - older))
            point = guess if guess.value < point.value else point
        point, converged = descent(rounded, measure, point, final if last else _tolerance(stage, final))
        x = point.x
        residual, state = (point.residual, point.state) if rounded is function else function.evaluate(x)
        ends.append((stage.width, x))
        yield Stop(stage, measure, point._replace(residual=residual, state=state), converged)
        if last:
            return
