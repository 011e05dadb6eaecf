"""Rough descents from many starts at once, for problems so small that NumPy's calls cost more than its work.

Arrays have one column for each start. Scouts only find basins, and Newton's method finishes the best of them.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lpmdp._bellman.backups import reduce_actions
from lpmdp._numerics.matrices import dense
from lpmdp.errors import library_failures
from lpmdp.solvers.residual.multistart import entry_powers
from lpmdp.solvers.residual.objective import KINK_SHARE, BellmanResidual
from lpmdp.typing import Array

_LENGTHS = np.array([0.0, 0.04, 0.25, 1.0, 3.0, 12.0])  # of a step; all are tried at once
_PADDING = 0.3  # curvature for every row, so that no step moves a faint row far past the largest
_FIRST_STEPS, _GROWTH, _LAST_STEPS, _SHARPEST = 5, 1.6, 2, 1000.0  # p grows by a factor at each step between
_SAME_VALUE = 3e-3
_MOST_AT_ONCE = 128


class _Values(NamedTuple):
    """The residuals, their largest entries and p-norms, each row's p-th power, and the policies' odds."""

    residuals: Array
    largest: Array
    norms: Array
    shares: Array
    odds: Array


class Basin(NamedTuple):
    """A scout's end, its norm, and the points on its way."""

    x: Array
    value: float
    trail: Array


class Survey(NamedTuple):
    """The best end, and the share of the starts that did about as well."""

    best: Basin
    agreement: float


class Scouts:
    """Gauss-Newton steps, with the residual's convex curvature, on norms that grow up to `top`."""

    def __init__(self, function: BellmanResidual, p: float, watch: Callable[[Array], None] | None) -> None:
        self.function, self.mdp, self.top, self.watch = function, function.mdp, min(p, _SHARPEST), watch
        scale, self.basis = function.scale[:, None] / function.scale.max(), dense(function.basis)
        self.scaled_basis, self.rewards = scale * self.basis, scale * self.mdp.rewards[:, None]
        self.moves = self.mdp.discount * scale * dense(self.mdp.kernel)
        self.squares = (self.basis[:, :, None] * self.basis[:, None]).reshape(len(scale), -1)

    def _evaluate(self, points: Array, powers: Array, temperatures: Array) -> _Values:
        mdp, q = self.mdp, self.basis @ points
        if self.function.advantage is not None:
            q += self.function.advantage[:, None]
        best = reduce_actions(mdp, np.maximum, q)
        q -= best[mdp.pair_states]
        q /= temperatures
        odds = np.exp(np.maximum(q, -40, out=q), out=q)
        residuals = self.moves @ (best + temperatures * np.log(reduce_actions(mdp, np.add, odds)))
        residuals += self.rewards
        residuals -= self.scaled_basis @ points
        shares = np.abs(residuals)
        shares /= (largest := shares.max(axis=0) + 1e-300)
        np.maximum(shares, np.exp(-25 / powers), out=shares)  # a power that underflows is very slow
        shares **= powers
        norms = np.fmin(largest * shares.sum(axis=0) ** (1 / powers), np.inf)
        return _Values(residuals, largest, norms, shares, odds)

    def _steps(self, at: _Values, powers: Array, temperatures: Array) -> Array:
        mdp, (n_pairs, width), count = self.mdp, self.basis.shape, len(powers)
        policies = at.odds / reduce_actions(mdp, np.add, at.odds)[mdp.pair_states]
        ratios = at.residuals / at.largest
        factors = at.shares / (ratios * ratios + (1e-4 if self.top < 2 else 1e-12))
        slopes, bends = factors * ratios, np.maximum(powers - 1, 1) * factors + _PADDING / n_pairs
        means = reduce_actions(mdp, np.add, policies[:, :, None] * self.basis[:, None])
        jacobians = (self.moves @ means.reshape(mdp.n_states, -1)).reshape(n_pairs, count, width)
        jacobians -= self.scaled_basis[:, None]
        jacobians, means = jacobians.transpose(1, 0, 2), means.transpose(1, 0, 2)
        hessians = (jacobians * bends.T[:, :, None]).mT @ jacobians
        pulls = np.maximum(self.moves.T @ slopes, 0) * (at.largest / temperatures)
        hessians += ((pulls[mdp.pair_states] * policies).T @ self.squares).reshape(count, width, width)
        hessians -= (means * pulls.T[:, :, None]).mT @ means
        diagonals = hessians.reshape(count, -1)[:, :: width + 1]
        diagonals += 1e-12 * diagonals.max(axis=1, keepdims=True) + 1e-100
        steps = np.linalg.solve(hessians, jacobians.mT @ slopes.T[:, :, None])[:, :, 0].T * -at.largest
        return np.where(np.isfinite(steps), steps, 0.0)

    def _schedule(self, count: int) -> Iterator[Array]:
        """Each start's p at each step. Pairs of starts take turns to begin at a higher one."""
        entries = np.array(entry_powers(self.top))
        first = entries[np.arange(count) // 2 % len(entries)]
        rises = max(math.ceil(math.log(self.top / 2, _GROWTH)), 3)
        yield from itertools.repeat(first, _FIRST_STEPS)
        for left in reversed(range(rises)):
            yield np.maximum(first, self.top / _GROWTH**left) if self.top > 2 else np.full(count, self.top)
        yield from itertools.repeat(np.full(count, self.top), _LAST_STEPS)

    def _descend(self, starts: list[Array]) -> list[Basin]:
        trail, count, ways = [points := np.transpose(starts)], len(starts), len(_LENGTHS)
        largest, each = np.abs(self.rewards).max() + np.abs(self.basis @ points).max(axis=0), np.arange(count)
        spread = np.tile(each, ways)
        for powers in self._schedule(count):
            temperatures = np.maximum(self.function.temperature or 1e-300, KINK_SHARE * largest / powers)
            steps = self._steps(self._evaluate(points, powers, temperatures), powers, temperatures)
            trials = (points[:, None] + _LENGTHS[:, None] * steps[:, None]).reshape(len(points), -1)
            tried = self._evaluate(trials, powers[spread], temperatures[spread])
            chosen = tried.norms.reshape(ways, -1).argmin(axis=0) * count + each
            points, largest = trials[:, chosen], tried.largest[chosen]
            trail.append(points)
            if self.watch:
                for x in points.T:
                    self.watch(x)
        ends = points.T, tried.norms[chosen], np.transpose(trail, (2, 0, 1))
        return list(map(Basin, *ends))

    def survey(self, starts: list[Array]) -> Survey:
        """Descend from all the starts, and see where they agree."""
        with np.errstate(all="ignore"), library_failures("a Newton step"):
            batches = (starts[at : at + _MOST_AT_ONCE] for at in range(0, len(starts), _MOST_AT_ONCE))
            ends = sorted(
                itertools.chain.from_iterable(map(self._descend, batches)), key=lambda end: end.value
            )
        return Survey(
            ends[0], float(np.mean([end.value <= ends[0].value * (1 + _SAME_VALUE) for end in ends]))
        )

    def residuals_along(self, trail: Array, p: float) -> Array:
        """J_p at each point of a trail."""
        temperatures = np.full(len(trail), self.function.temperature or 1e-300)
        with np.errstate(all="ignore"):
            at = self._evaluate(trail.T, np.full(len(trail), min(p, 1e300)), temperatures)
            ratios = np.abs(at.residuals) / at.largest
            return np.asarray(self.function.scale.max() * at.largest * (ratios**p).sum(axis=0) ** (1 / p))
