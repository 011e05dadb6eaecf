"""The ground truth of a problem, and the error and residual of any theta, as intervals.

No solver's word is taken: Q* is enclosed from its residual, and the best error from the dual vector. All of
it is done in twice the precision, so that an offset, a penalty or a large theta does not widen the intervals.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lpmdp._arguments.checks import as_temperature, require
from lpmdp._bellman.backups import greedy_pairs, state_values
from lpmdp._bellman.precise_backups import enclose_optimum, precise_residual
from lpmdp._bellman.scales import negligible_error, reward_resolution
from lpmdp._numerics.duality import duality_gap
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, product_sizes, spread_out, sup
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers.planning.losses import state_losses
from lpmdp.solvers.planning.optimum import Solution, solve
from lpmdp.solvers.projection.on_span import Projection, SpanProjector
from lpmdp.solvers.projection.projector import projector_for
from lpmdp.typing import Array


@dataclass(frozen=True, eq=False)
class Optimum:
    """The optimal values of a model at one temperature, computed when first needed.

    Make one with `Optimum(mdp, temperature)`. Problems that differ only in features or norm can share it.

    Attributes
    ----------
    mdp : MDP
        The model.
    temperature : float
        The temperature.
    soft : Solution
        The solution at that temperature, from which errors are measured.
    hard : Solution
        The solution at temperature 0, against which policies are judged.
    """

    mdp: MDP
    temperature: float

    def __post_init__(self) -> None:
        require("mdp", self.mdp, MDP)
        as_temperature(self.temperature)

    @cached_property
    def soft(self) -> Solution:
        """The fixed point that every bound is a distance to."""
        return solve(self.mdp, self.temperature)

    @cached_property
    def hard(self) -> Solution:
        """The ordinary optimum, against which policies are judged."""
        return solve(self.mdp) if self.temperature else self.soft

    @cached_property
    def random_losses(self) -> Array:
        """What the uniformly random policy loses in each state. A fit is of no use unless it loses less."""
        return state_losses(self.hard, "uniform")

    @cached_property
    def q(self) -> Twofold:
        """An enclosure of the soft Q*."""
        return enclose_optimum(self.mdp, self.soft.refine().v, self.temperature)


class Misfit(NamedTuple):
    """For one theta and by pair: its error Q - Q*, and its residual F Q - Q."""

    error: Twofold
    residual: Twofold


def _dropped_share(problem: Problem, theta: Array) -> float:
    """How far features @ theta can lie outside the span of the kept columns, which the lower bound is for."""
    if not np.delete(theta, problem.span.kept).any():
        return 0.0
    return 64 * EPS * problem.norm(product_sizes(problem.features, theta))


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """Q* and its best approximation, as found in a certificate's `truth`.

    Attributes
    ----------
    problem : Problem
        The problem.
    optimum : Optimum
        The optimal values.
    q : ndarray
        Q* at the problem's temperature.
    best : Projection
        The best approximation of Q*.
    best_error : Interval
        Both ends of its error.
    """

    problem: Problem
    optimum: Optimum
    best: Projection

    @classmethod
    def of(cls, problem: Problem, projection: str = "auto", optimum: Optimum | None = None) -> GroundTruth:
        """Solve the MDP, unless its `optimum` is given, and project Q* by the method `projection`."""
        optimum = optimum or Optimum(problem.mdp, problem.temperature)
        if problem.mdp.n_pairs > 100_000:
            _ = optimum.hard.shortfalls  # now, so that its memory is free before the basis takes its own
        target = optimum.q if problem.offset is None else optimum.q - problem.offset
        target, span = target.taken_as_exact(), problem.span
        best = projector_for(
            span, problem.p, projection, problem.constraints, problem.offset, once=True
        ).fit_precisely(target)
        if (
            span.is_complete
            and not problem.constraints
            and _dropped_share(problem, best.theta) > 1e-8 * best.distance
        ):
            kept = SpanProjector(Span(problem.features[:, span.kept], span.scale), problem.p, projection)
            best = kept.fit_precisely(target)
            theta, correction = (
                spread_out(x, span.kept, problem.n_features) for x in (best.theta, best.correction)
            )
            best = replace(best, theta=theta, correction=correction)
        return cls(problem, optimum, best)

    @property
    def q(self) -> Array:
        """Q*, at the problem's temperature."""
        return self.optimum.q.high

    def misfit(self, theta: Twofold | Array) -> Misfit:
        """The error and the residual of a coefficient vector."""
        problem, q = self.problem, self.problem.precise_q(theta)
        return Misfit(q - self.optimum.q, precise_residual(problem.mdp, q, problem.temperature))

    def known(self, figure: float, vector: Twofold) -> float:
        """A figure that was computed from a vector, or NaN if rounding leaves it no three digits."""
        negligible = negligible_error(self.problem.mdp, self.problem.temperature)
        return figure if sup(vector.error) <= 1e-3 * figure + negligible else math.nan

    @cached_property
    def best_misfit(self) -> Misfit:
        """That of the best approximation, with the part of its coefficients that floats drop."""
        return self.misfit(Twofold.of(self.best.theta) + self.best.correction)

    @cached_property
    def best_error(self) -> Interval:
        """E_p, the least error of any theta."""
        problem, error = self.problem, self.best_misfit.error
        if problem.constraints:
            low = self.best.lower_bound * (1 - 64 * EPS) - problem.norm(error.radius)
            return Interval(0.0 if self.is_representable else max(low, 0.0), problem.norm_range(error).high)
        # Moving the target within the span changes no distance, so the dual is applied to the error itself.
        gap = duality_gap(problem.span, error.high, np.zeros(problem.n_features), self.best.dual, problem.p)
        low = (
            gap.lower_bound * (1 - 64 * EPS)
            - problem.norm(error.radius)
            - _dropped_share(problem, self.best.theta)
        )
        return Interval(0.0 if self.is_representable else max(low, 0.0), problem.norm_range(error).high)

    @cached_property
    def is_representable(self) -> bool:
        """Whether the features represent Q*, to rounding."""
        error = self.best_misfit.error
        return self._is_rounding(np.abs(error.high) + error.radius)

    def _is_rounding(self, errors: Array) -> bool:
        """The norm alone would overlook a real error in a pair that weighs next to nothing."""
        return self.problem.norm(errors) <= self.rounding_level and sup(errors) <= self._coarsest

    @cached_property
    def _term_sizes(self) -> Array:
        return product_sizes(self.problem.features, self.best.theta)

    @cached_property
    def _coarsest(self) -> float:
        """The largest error that may pass for rounding."""
        return 1e-6 * reward_resolution(self.problem.mdp, self.problem.temperature)

    @cached_property
    def rounding_level(self) -> float:
        """An error below this is rounding of the data. It stays far below any difference between rewards."""
        mdp, temperature = self.problem.mdp, self.problem.temperature
        size = sup(state_values(mdp, self.q, temperature)) + temperature * (mdp.action_counts.max() - 1)
        # Cancellation in features @ theta counts, but not so far that bad features make a real error "exact".
        level = EPS * (32 * mdp.horizon * size + min(8 * sup(self._term_sizes), 1e4 * size))
        return float(min(level, self._coarsest))

    def is_exact(self, error: Twofold) -> bool:
        """Whether Q* is representable, and this error is rounding once each entry is allowed its own."""
        allowed = 16 * EPS * np.abs(self.q) + np.minimum(4 * EPS * self._term_sizes, self._coarsest)
        return self.is_representable and self._is_rounding(
            np.maximum(np.abs(error.high) + error.radius - allowed, 0)
        )

    def residual_beyond_rounding(self, residual: Twofold) -> float:
        """The least that the residual can be, once each entry is allowed what rounding a theta does to it."""
        sizes = self._term_sizes + sup(self._term_sizes[greedy_pairs(self.problem.mdp, self.q)])
        return self.problem.norm(np.maximum(np.abs(residual.high) - residual.radius - 4 * EPS * sizes, 0))
