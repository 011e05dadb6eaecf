"""Tell from its iterates whether projected value iteration converges, diverges or cycles."""

import math
from enum import StrEnum

import numpy as np

from lpmdp._bellman.backups import state_values
from lpmdp._bellman.precise_backups import LocalModel
from lpmdp._bellman.scales import largest_step, reward_resolution
from lpmdp._numerics.matrices import EPS, product_rounding, sup
from lpmdp.problem import Problem
from lpmdp.solvers.projection.on_span import Projection
from lpmdp.typing import Array

_BLOW_UP = 1e8  # times the largest value that the MDP, or the start, can account for
_COARSE = 1e6  # a Q this many times its residual and the rewards' differences hides them in its rounding
_CONIC_ACCURACY = 1e-7


class Diagnosis(StrEnum):
    """How a run of projected value iteration ended.

    It is "converged", "diverged", "cycling", or "undecided" if the steps ran out first. Each compares equal
    to its text.
    """

    CONVERGED = "converged"
    DIVERGED = "diverged"
    CYCLING = "cycling"
    UNDECIDED = "undecided"

    def __repr__(self) -> str:
        return repr(self.value)


class Monitor:
    """Watches the iterates for an end. Cycles are found by Brent's method.

    Steps are judged against the Bellman residual and rounding, and in each group of rows whose fit is tied
    together by itself. Otherwise an offset, a penalty or one large state would hide what the rest is doing.
    `is_coarse` says that Q has grown so large that the run must go on relative to the present iterate.
    """

    def __init__(self, problem: Problem, tol: float, model: LocalModel, start: Array) -> None:
        mdp, self.features, self.horizon = problem.mdp, problem.features, problem.mdp.horizon
        self.tolerance, self.is_coarse = tol / mdp.horizon, False
        self.resolution = reward_resolution(mdp, problem.temperature) or sup(start)
        self.size = max(
            largest_step(model.mdp, problem.temperature), sup(state_values(mdp, start)), self.resolution
        )
        # Smoothing leaves a projection good to this share of its distance.
        self.smoothing = 0.0 if 2 <= problem.p < 1e6 else 1e-9
        groups, self.largest = problem.span.row_groups, _COARSE
        # A steady drift would pass any test that grows with Q, so none grows beyond what the rewards explain.
        offset = 0.0 if problem.offset is None else sup(problem.offset)
        self.reach = mdp.horizon * (sup(mdp.rewards) + offset + problem.temperature) or math.inf
        if problem.constraints:  # they tie all rows together, and hold for Q itself and not for its change
            self.smoothing, groups, self.largest = _CONIC_ACCURACY, 0 * groups, math.inf
            self.reach = math.inf
        self.order = np.argsort(groups, kind="stable")
        self.starts = np.flatnonzero(np.diff(groups[self.order], prepend=-1))
        self.mark, self.since_mark, self.patience, self.nearest = start, 0, 1, math.inf
        self.last_share: float | None = None

    def _by_group(self, vector: Array) -> Array:
        sizes = np.abs(vector)
        return np.maximum.reduceat(sizes[self.order] if len(self.starts) > 1 else sizes, self.starts)

    def _shared(self, sizes: Array, share: float) -> Array:
        """Groups feed each other, so each takes on the largest size, as far as that is an ordinary one."""
        return np.maximum(sizes, min(float(sizes.max()), share * self.resolution))

    def judge(self, previous: Array, target: Array, projection: Projection, values: Array) -> Diagnosis:
        """The diagnosis after the step from `previous` to the projection of its backup `target`."""
        q, first = projection.fitted, self.last_share is None
        # The features may carry a penalty into the values, which the first step shows.
        self.size = max(self.size, sup(values)) if first else self.size
        if sup(values) > _BLOW_UP * self.horizon * self.size:
            return Diagnosis.DIVERGED
        sizes, steps, residuals = map(self._by_group, (q, q - previous, target - previous))
        self.is_coarse = bool((sizes / self.largest > np.maximum(residuals, self.resolution)).any())
        if self.is_coarse:
            return Diagnosis.UNDECIDED

        rounding = 8 * EPS * (sizes + residuals)
        if steps.max() < 1e-6 * sizes.max():
            rounding += 4 * self._by_group(product_rounding(self.features, projection.theta))
        residuals = np.minimum(residuals, self.reach)
        noise = self._shared(rounding + self.smoothing * residuals, 1e-9)
        allowed = np.maximum(noise, self.tolerance * self._shared(residuals, 1.0) + EPS * self.resolution)
        share = float((steps / (allowed + 1e-300)).max()) if steps.any() else 0.0
        shrinking, self.last_share = share < (self.last_share or 0.0), share
        is_at_rest = (steps <= noise).all() or (shrinking and share <= 1)
        if is_at_rest and sizes.max() <= _BLOW_UP * self.reach:
            return Diagnosis.CONVERGED
        if self._has_returned(q, steps, rounding, allowed):
            return Diagnosis.CYCLING
        return Diagnosis.UNDECIDED

    def _has_returned(self, q: Array, steps: Array, rounding: Array, allowed: Array) -> bool:
        """Whether Q is back at the mark, and far closer to it than any iterate between.

        A cycle that is approached from alternate sides comes closest after two turns. Its first turn is
        then nearly as close, so the run goes on until that one counts.
        """
        distances, least_real = self._by_group(q - self.mark), 100 * self.horizon * allowed
        self.since_mark += 1
        if self.since_mark > 1 and self.nearest > 0:
            slack = np.where(steps > least_real, rounding, allowed)
            if (distances <= 1e-8 * np.minimum(steps, self.nearest) + slack).all():
                return True
        self.nearest = min(self.nearest, float((distances * (distances > least_real)).max()))
        if self.since_mark == self.patience:
            self.mark, self.since_mark, self.patience, self.nearest = q, 0, 2 * self.patience, math.inf
        return False
