"""What an interior-point method minimises, stated as a ceiling over each row of a residual r(x).

Every row and sign has a slack s = ceiling - sign * r >= 0 and a multiplier w >= 0. Arrays of these have one
row for each sign. The goals differ only in the ceiling, and so in how its level leaves Newton's system.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from lpmdp._numerics.matrices import sup
from lpmdp.typing import Array

_BOTH_SIGNS = np.array([[1.0], [-1.0]])


class System(NamedTuple):
    """Newton's system at a point: J' u, J dx and the solve with the Hessian, for the Jacobian J."""

    pull_back: Callable[[Array], Array]
    push_forward: Callable[[Array], Array]
    solve: Callable[[Array], Array]


class Move(NamedTuple):
    """The changes of x, of the residual to first order, of the level, and of the ceiling through it."""

    x: Array
    residual: Array
    level: Array | float
    ceiling: Array | float


Mover = Callable[[Array], Move]  # takes what the multipliers would become if nothing else moved


class Ceiling(Protocol):
    """A goal. `stiffness` is how fast each multiplier rises as its row comes closer to the ceiling."""

    signs: ClassVar[Array]

    def start(self, residual: Array) -> tuple[Array | float, Array]:
        """A level that clears the residual, and multipliers."""

    def heights(self, level: Array | float, multipliers: Array) -> tuple[Array | float, Array | float]:
        """The ceiling, and its derivative in the multipliers."""

    def bend(self, stiffness: Array) -> Array:
        """The weight of each row in the Hessian."""

    def mover(self, system: System, stiffness: Array, multipliers: Array) -> Mover:
        """The solution of Newton's system, as a function of its right side."""


@dataclass(frozen=True)
class LargeNorm:
    """The p-norm for p > 2. At its minimum w is proportional to |r|^(p-1), so the ceiling is m w^(1/(p-1)).

    Newton's method meets the steep power, and this meets its flat inverse. At p = inf the ceiling is m.
    """

    p: float
    signs: ClassVar[Array] = _BOTH_SIGNS

    def _shape(self, multipliers: Array) -> Array | float:
        return np.exp(np.log(multipliers) / (self.p - 1)) if self.p < np.inf else 1.0

    def start(self, residual: Array) -> tuple[float, Array]:
        share = 0.5 / len(residual)
        return 1.2 * sup(residual) / share ** (1 / (self.p - 1)), np.full((2, len(residual)), share)

    def heights(self, level: Array | float, multipliers: Array) -> tuple[Array | float, Array | float]:
        ceiling = level * self._shape(multipliers)
        return ceiling, ceiling / ((self.p - 1) * multipliers) if self.p < np.inf else 0.0

    def bend(self, stiffness: Array) -> Array:
        return np.asarray(stiffness[0] + stiffness[1])

    def mover(self, system: System, stiffness: Array, multipliers: Array) -> Mover:
        relief, pull = stiffness * (shape := self._shape(multipliers)), stiffness[0] - stiffness[1]
        x_by_level = system.solve(system.pull_back(relief[0] - relief[1]))
        residual_by_level = system.push_forward(x_by_level)
        total_by_level = relief.sum() - pull @ residual_by_level

        def move(aim: Array) -> Move:
            residual = system.push_forward(x := -system.solve(system.pull_back(aim[0] - aim[1])))
            level = (aim.sum() - 1 + pull @ residual) / total_by_level  # the multipliers must sum to 1
            return Move(x + level * x_by_level, residual + level * residual_by_level, level, level * shape)

        return move


class OneNorm:
    """The 1-norm. Each row has a level of its own, and two multipliers that sum to 1."""

    signs: ClassVar[Array] = _BOTH_SIGNS

    def start(self, residual: Array) -> tuple[Array, Array]:
        sizes = np.abs(residual)
        return sizes + sizes.mean(), np.full((2, len(residual)), 0.5)

    def heights(self, level: Array | float, multipliers: Array) -> tuple[Array | float, float]:
        return level, 0.0

    def bend(self, stiffness: Array) -> Array:
        return np.asarray(4 / (1 / stiffness[0] + 1 / stiffness[1]))

    def mover(self, system: System, stiffness: Array, multipliers: Array) -> Mover:
        total = stiffness[0] + stiffness[1]
        tilt = (stiffness[0] - stiffness[1]) / total

        def move(aim: Array) -> Move:
            excess = aim[0] + aim[1] - 1
            x = -system.solve(system.pull_back(aim[0] - aim[1] - tilt * excess))
            level = excess / total + tilt * (residual := system.push_forward(x))
            return Move(x, residual, level, level)

        return move


@dataclass(frozen=True)
class LinearCost:
    """cost.x subject to r(x) <= 0, for multipliers that are expected to sum to about `total`."""

    cost: Array
    total: float
    signs: ClassVar[Array] = np.ones((1, 1))

    def start(self, residual: Array) -> tuple[float, Array]:
        return 0.0, np.full((1, len(residual)), self.total / len(residual))

    def heights(self, level: Array | float, multipliers: Array) -> tuple[float, float]:
        return 0.0, 0.0

    def bend(self, stiffness: Array) -> Array:
        return np.asarray(stiffness[0])

    def mover(self, system: System, stiffness: Array, multipliers: Array) -> Mover:
        def move(aim: Array) -> Move:
            x = -system.solve(self.cost + system.pull_back(aim[0]))
            return Move(x, system.push_forward(x), 0.0, 0.0)

        return move


def norm_ceiling(p: float) -> Ceiling:
    """The goal for p = 1, or for a p above 2."""
    return OneNorm() if p == 1 else LargeNorm(p)
