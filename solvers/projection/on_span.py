"""Project on conditioned features: choose the method, and accept an answer on its duality gap alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from lpmdp._arguments.checks import as_choice
from lpmdp._numerics.duality import Gap, duality_gap
from lpmdp._numerics.matrices import EPS
from lpmdp._numerics.norms import norm
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold, precise_product
from lpmdp.errors import NumericalError
from lpmdp.solvers.projection.blockwise import BlockFitter
from lpmdp.typing import Array

PROJECTION_METHODS = ("auto", "cvxpy", "newton")
_CVXPY_ROWS, _CVXPY_COLUMNS = 5000, 50
_REFINEMENTS = 3  # each gains about as many digits as a float has


@dataclass(frozen=True, eq=False)
class Projection:
    """The best fit of a target, and the proof of its distance.

    Attributes
    ----------
    theta : ndarray
        The coefficients. If the features are dependent, this is the shortest vector that gives the fit.
    fitted : ndarray
        The fit, `features @ theta`.
    distance : float
        The distance from the fit to the target.
    lower_bound : float
        A proven bound below which no theta brings the distance.
    dual : ndarray
        The proof of that bound: a vector u with (w^(1/p) * u) @ features = 0. Under constraints, that product
        is the normal of a half-space that holds every feasible theta.
    method : str
        The method that ran.
    rank : int
        The number of independent features.
    correction : ndarray
        The part of the best coefficients that rounding `theta` to floats drops, where it matters.
    """

    theta: Array
    distance: float
    lower_bound: float
    method: str
    rank: int
    fitted: Array = field(repr=False)
    dual: Array = field(repr=False)
    correction: Array = field(repr=False)


def suits_cvxpy(span: Span) -> bool:
    """Whether CVXPY's programs are small. The time of each grows with the cube of its coupled columns."""
    work = sum(block.basis.shape[1] ** (3 if block.starts is None else 2) for block in span.blocks)
    return len(span.scale) <= _CVXPY_ROWS and work <= _CVXPY_COLUMNS**3


class SpanProjector:
    """Projections on one span, each starting from the last answer. The arguments are already checked."""

    def __init__(self, span: Span, p: float, method: str = "auto") -> None:
        self.span, self.p, self.method = span, p, as_choice("method", method, PROJECTION_METHODS)
        self._fitter = BlockFitter(span, p)

    def has_open_gap(self, found: Projection, target: Array) -> bool:
        """Whether the features' conditioning keeps the two ends of a projection's distance apart."""
        gap = found.distance - found.lower_bound
        return self.span.is_ill_conditioned and gap > 1e-6 * found.distance + 64 * EPS * self._norm(target)

    def fit(self, target: Array) -> Projection:
        """Project in floats, on the part of the span that floats fix. This is the step for loops."""
        return self._fit(target)[0]

    def fit_precisely(self, target: Twofold) -> Projection:
        """Project so that the rounding of large entries, or of a large theta, does not hide the distance."""
        best = first = self._refined(target, *self._fit(target.high))
        for span in () if self.span.is_complete else self.span.finer_cuts():
            finer = SpanProjector(span, self.p, "newton")
            trial = finer._refined(target, *finer._attempt(target.high, "newton", quickly=True))
            # A huge theta is of use only if it still fits when the product is taken in floats.
            if self._norm(span.features @ trial.theta - target.high) > first.distance:
                break
            best = trial if trial.distance < best.distance * (1 - 1e-6) else best
        return best

    def _norm(self, vector: Array) -> float:
        return norm(self.span.scale * vector, self.p)

    def _attempt(self, target: Array, method: str, quickly: bool = False) -> tuple[Projection, Gap]:
        theta, dual = self._fitter.fit(target, conic=method == "cvxpy", quickly=quickly)
        gap = duality_gap(self.span, target, theta, dual, self.p)
        ran, fitted = method if self._fitter.confirmed else "newton", self.span.features @ theta
        figures = gap.distance, gap.lower_bound, ran, self.span.rank
        return Projection(theta, *figures, fitted, dual, np.zeros(len(theta))), gap

    def _fit(self, target: Array) -> tuple[Projection, Gap]:
        method = self.method
        if method == "auto":
            method = "cvxpy" if suits_cvxpy(self.span) else "newton"
        # Whatever fails with short cuts, such as a warm start, is tried again without them.
        has_short_cuts = self._fitter.last_fits or self.p in (1, math.inf)
        attempts = [(method, True), (method, False)] if has_short_cuts else [(method, False)]
        if self.method == "auto":
            attempts.append(("newton" if method == "cvxpy" else "cvxpy", False))

        found = []
        for name, quickly in attempts:
            projection, gap = self._attempt(target, name, quickly)
            if gap.closed and self.method in ("auto", projection.method):
                return projection, gap
            found.append(projection)
        best = min(found, key=lambda result: result.distance - result.lower_bound)
        if best.method != method == self.method:
            raise NumericalError("CVXPY could not solve this projection; method='newton' may", best)
        ends = f"{best.lower_bound:.10g} and {best.distance:.10g}"
        raise NumericalError(f"the projection's distance could only be proven to lie between {ends}", best)

    def _refined(self, target: Twofold, found: Projection, gap: Gap) -> Projection:
        """Iterative refinement: project what the fit leaves of the target, in twice the precision."""
        if gap.distance_rounding <= 1e-9 * gap.distance:
            return found
        features, sizes = self.span.features, np.abs(target.high)
        negligible = 1e-2 * EPS * sizes.min(where=sizes > 0, initial=sizes.max())
        theta, dual, lower = Twofold.of(found.theta), found.dual, found.lower_bound
        left = target - (fitted := precise_product(features, theta))
        gap = duality_gap(self.span, left.high, np.zeros(len(found.theta)), dual, self.p)
        lower = max(lower, gap.lower_bound - self._norm(left.radius))
        is_best = gap.closed and gap.distance_rounding <= 1e-9 * gap.distance
        for _ in range(0 if is_best else _REFINEMENTS):
            step, gap = self._attempt(left.high, "newton", quickly=self.p in (1, math.inf))
            if not gap.closed:
                step, gap = self._attempt(left.high, "cvxpy")
            lower = max(lower, gap.lower_bound - self._norm(left.radius))
            # Without a proof to sharpen, only what a theta in floats attains is of interest.
            moved = theta + step.theta
            moved = moved.taken_as_exact() if self.span.is_complete else Twofold.of(moved.high)
            remains = target - precise_product(features, moved)
            if self._norm(remains.high) > self._norm(left.high) * (1 + 1e-8):
                break
            theta, dual, left = moved, step.dual, remains
            if gap.distance_rounding <= 1e-9 * gap.distance + negligible:
                break
        fitted = fitted if is_best else precise_product(features, theta.high)
        distance = self._norm((fitted - target).high)
        figures = distance, min(lower, distance), found.method, found.rank
        return Projection(theta.high, *figures, fitted.high, dual, theta.low)
