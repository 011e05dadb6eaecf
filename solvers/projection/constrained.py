"""Project under convex constraints, and prove the distance.

Multipliers turn the constraints into one half-space that holds every feasible theta. The least distance over
that half-space is a lower bound, however poor they are, and is a free projection with one feature fewer.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from lpmdp._numerics.matrices import EPS, dense, fastest_form, is_sparse, sup
from lpmdp._numerics.norms import norm
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold, precise_product
from lpmdp.errors import NumericalError, UnsupportedError
from lpmdp.solvers.conic import expressions, solver
from lpmdp.solvers.conic.feasible_set import FeasibleSet, LocalRows
from lpmdp.solvers.conic.rules import Cuts
from lpmdp.solvers.projection.guess import constrained_guess
from lpmdp.solvers.projection.on_span import Projection, SpanProjector
from lpmdp.solvers.projection.working_set import first_rows, relaxed_rows
from lpmdp.typing import Array, Constraints, Indices, Matrix

_GAP, _LATE_GAP = 1e-7, 9e-7  # after two programs, no more than the promised 1e-6 is sought
_DIRECT_ROUNDS, _CUTTING_ROUNDS = 4, 60
_POLISHED_ENTRIES = 20_000_000
_MOST_GUESSED, _FEWEST_GUESSED_ROWS = 100, 200
_NEAR = 1e-3  # the slack, in units of the distance, within which a constraint may be active


def _free_projection(features: Matrix, target: Array, p: float) -> Projection:
    try:
        return SpanProjector(Span(features), p, "newton").fit(target)
    except NumericalError as error:  # its two ends are still right
        assert isinstance(error.partial, Projection)
        return error.partial


def _balanced(prices: Array, rows: LocalRows, rank: int) -> Array | None:
    """Multipliers whose half-space does not tilt along the directions that leave the fit as it is."""
    prices = np.where(rows.is_equality, prices, prices * (prices > 1e-10 * sup(prices)))
    tilts = dense(rows.slopes[:, rank:])
    for _ in range(4):
        if not tilts.size or sup(prices @ tilts) <= 1e-13 * sup(prices):
            return prices
        roots = np.sqrt(np.where(rows.is_equality, sup(prices), prices))
        prices = prices - roots * linalg.lstsq((roots[:, None] * tilts).T, prices @ tilts)[0]
        prices = np.where(rows.is_equality, prices, prices.clip(min=0))
    return None


class _Bracket:
    """One projection: the best feasible theta and the best lower bound so far."""

    def __init__(self, feasible: FeasibleSet, p: float, target: Twofold, free: Projection) -> None:
        self.feasible, self.span, self.p, self.target = feasible, feasible.span, p, target
        self.theta: Array | None = None
        self.distance, self.lower, self.dual = math.inf, free.lower_bound, free.dual
        self.centre, self.unit = free.theta, max(free.distance, feasible.shortfall(free.theta)) or 1.0
        self.status, self.rounds = solver.Status.FAILED, 0

    def residual(self, theta: Array) -> Array:
        return self.span.scale * (precise_product(self.span.features, theta) - self.target).high

    @property
    def is_closed(self) -> bool:
        rounding = (
            64 * EPS * (self.span.condition * self.unit + norm(self.span.scale * self.target.high, self.p))
        )
        gap = _GAP if self.rounds < 2 else _LATE_GAP
        return self.distance - self.lower <= gap * self.distance + rounding < math.inf

    def offer(self, theta: Array, slack: float = 0.0) -> Array:
        """Make a nearly feasible theta feasible if possible, and keep it if it is then the closest."""
        found = self.feasible.restored(theta, self.unit)
        if found is not None and (distance := norm(self.residual(found), self.p)) < self.distance * (
            1 + slack
        ):
            self.theta, self.distance = found, distance
        return theta if found is None else found

    def _bound(self, cuts: Cuts, prices: Array, theta: Array) -> None:
        """Raise the lower bound by the half-space of these multipliers, which are for unscaled rows."""
        rows, rank, basis = (
            self.feasible.local(cuts, theta, self.unit),
            self.feasible.rank,
            self.feasible.basis,
        )
        if (balanced := _balanced(prices * rows.sizes, rows, rank)) is None or not rank:
            return
        normal = (balanced @ rows.slopes)[:rank]
        excess = balanced @ rows.values - np.abs(balanced) @ rows.rounding
        if not (largest := normal[pivot := np.abs(normal).argmax()]):
            return
        # On the half-space's boundary, one coordinate follows from the others.
        column, others = dense(basis[:, [pivot]]), np.delete(np.arange(rank), pivot)
        ratios = normal[None, others] / largest
        tied = sparse.csr_array(column) @ sparse.csr_array(ratios) if is_sparse(basis) else column * ratios
        features = fastest_form(basis[:, others] - tied) if len(others) else 0 * column
        target = column[:, 0] * excess / largest - self.residual(theta) / self.unit
        found = _free_projection(features, target, self.p)
        # The boundary holds the half-space's best point only if the distance falls on leaving through it.
        if (found.dual @ (found.fitted - target)) * (found.dual @ column[:, 0]) * largest <= 0:
            lower = self.unit * found.lower_bound * (1 - 64 * EPS * self.span.condition)
            self.lower, self.dual = max((self.lower, self.dual), (lower, found.dual), key=lambda end: end[0])

    def _polish(self, rows: LocalRows, active: Indices, theta: Array) -> None:
        """With the active constraints as equalities the projection is free, and far more accurate."""
        basis, rank = self.feasible.basis, self.feasible.rank
        if self.p in (1, math.inf) or not rank or math.prod(basis.shape) > _POLISHED_ENTRIES:
            return
        slopes = dense(rows.slopes[active])
        z = linalg.lstsq(slopes, -rows.values[active], 1e-10)[0] if len(active) else np.zeros(len(theta))
        free = (
            np.eye(len(z))
            if not len(active)
            else linalg.null_space(linalg.qr(slopes, mode="r")[0][: len(z)], 1e-10)
        )
        if free.size:
            _, values, directions = linalg.svd(free[:rank], full_matrices=False)
            free = free @ directions[values > 1e-8].T
        if free.size:
            left = -self.residual(theta) / self.unit - basis @ z[:rank]
            z = z + free @ _free_projection(basis @ free[:rank], left, self.p).theta
        self.offer(theta + self.unit * (self.feasible.chart @ z), slack=1e-12)

    def solve(
        self, form: expressions.Form, cuts: Cuts | None = None, on_few_rows: bool = False
    ) -> Array | None:
        """The solver's answer to the program, or to its relaxation to `cuts`, around the best theta."""
        feasible, centre, z = self.feasible, self.centre, cp.Variable(len(self.centre))
        constraints, places = feasible.program(z, centre, self.unit, cuts)
        sizes = feasible.local(cuts or feasible.cuts_at(centre), centre, self.unit).sizes
        basis, left = feasible.basis, self.residual(centre) / self.unit
        if on_few_rows:
            basis, left = relaxed_rows(basis, left, self.p, first_rows(left, self.p, feasible.rank), left)
        moved = basis @ z[: feasible.rank] if feasible.rank else 0 * z[0]
        objective = expressions.norm_expression(left + moved, self.p, form.power_cones)
        self.status = solver.run(
            cp.Problem(cp.Minimize(objective), constraints), **solver.ACCURATE | form.settings
        )
        self.rounds += 1
        if not self.status.has_point:
            return None
        theta, prices = centre + self.unit * (feasible.chart @ z.value), np.zeros(len(sizes))
        for constraint, place in zip(constraints, places, strict=True):
            prices[place] = np.ravel(constraint.dual_value)
        self.unit = (
            max(norm(self.residual(theta), self.p), self.lower, feasible.shortfall(theta)) or self.unit
        )
        inside = self.offer(theta)
        rows = feasible.local(used := cuts or feasible.cuts_at(inside).finite(), theta, self.unit)
        active = np.flatnonzero(rows.is_equality | (prices > -rows.values))
        self._bound(used, prices / np.where(sizes < 1e200, sizes, 1.0), theta)
        if (active < len(feasible.tangents.affine.constants)).all():
            self._polish(rows, active, theta)
        self.centre = theta if self.theta is None else self.theta
        return np.asarray(theta)

    def solve_near_guess(self) -> None:
        """A short cut: CVXPY is given only the rows and the constraints that matter at a guess."""
        feasible, cuts = self.feasible, self.feasible.tangents.affine
        rows, left = feasible.local(cuts, self.centre, self.unit), self.residual(self.centre) / self.unit
        guess = self.centre + self.unit * (
            feasible.chart @ constrained_guess(feasible.basis, left, self.p, rows)
        )
        if np.isfinite(guess).all():
            self.offer(guess)
        for _ in range(2):
            if self.theta is None or self.is_closed:
                return
            self.centre, self.unit = self.theta, self.distance or self.unit
            rows = feasible.local(cuts, self.centre, self.unit)
            if len(near := np.flatnonzero(rows.is_equality | (rows.values > -_NEAR))):
                self.solve(expressions.norm_forms(self.p)[0], cuts.only(near), on_few_rows=True)

    def cut(self, rounds: int) -> None:
        """Kelley's method, for a constraint with a kink at the answer, or too badly scaled to solve."""
        tangents, forms = self.feasible.tangents, expressions.norm_forms(self.p)
        gathered = [self.feasible.cuts_at(self.centre)]
        for _ in range(rounds):
            cuts = Cuts.joined(gathered, len(self.centre)).finite()
            theta = next((found for form in forms if (found := self.solve(form, cuts)) is not None), None)
            if theta is None or self.is_closed:
                return
            # A tangent close to the best theta, on the side of the relaxed one, is a side of the kink there.
            gathered += [
                tangents.tangents(self.centre + share * (theta - self.centre)) for share in (1e-4, 1)
            ]


class ConstrainedProjector:
    """Projections on the part of a span that constraints allow. They see the fit plus `offset`."""

    def __init__(
        self,
        span: Span,
        p: float,
        method: str,
        constraints: Constraints,
        offset: Array | None,
        once: bool = False,
    ) -> None:
        self._free = SpanProjector(span, p, method)
        if method == "newton":
            raise UnsupportedError("method 'newton' cannot honour constraints; use 'auto' or 'cvxpy'")
        self.span, self.p, self.feasible = span, p, FeasibleSet(constraints, span, offset)
        self._quick, self._once = SpanProjector(span, p, "newton"), once

    def has_open_gap(self, found: Projection, target: Array) -> bool:
        """Whether the two ends of a projection's distance are further apart than promised."""
        size = norm(self.span.scale * target, self.p)
        return found.distance - found.lower_bound > 1e-6 * found.distance + 256 * EPS * size

    def _suits_guess(self, n_constraints: int) -> bool:
        """Whether SLSQP applies, which is dense, and would spare CVXPY most of its rows."""
        n_rows, n_features = self.span.features.shape
        is_smooth = self.feasible.is_affine and 1 < self.p < math.inf and self.feasible.rank > 0
        is_tall = n_features <= min(_MOST_GUESSED, n_rows / 10) and n_rows >= _FEWEST_GUESSED_ROWS
        return is_smooth and is_tall and n_constraints * n_features <= _POLISHED_ENTRIES

    def fit(self, target: Array) -> Projection:
        """The step for loops, which spends nothing on a gap once it has a good answer."""
        return self.fit_precisely(Twofold.of(target), cutting_rounds=0)

    def fit_precisely(self, target: Twofold, cutting_rounds: int = _CUTTING_ROUNDS) -> Projection:
        """The closest feasible fit, and the best lower bound that was found."""
        if not self._once:
            self.feasible.read()
        try:
            free = self._quick.fit_precisely(target)
        except NumericalError:
            free = self._free.fit_precisely(target)
        bracket = _Bracket(self.feasible, self.p, target, free)
        rows = self.feasible.local(self.feasible.cuts_at(free.theta), free.theta, free.distance or 1.0)
        if rows.violations.max(initial=0.0) <= 0:
            return free
        if self._suits_guess(len(rows.values)):
            bracket.solve_near_guess()
        for form in itertools.islice(itertools.cycle(expressions.norm_forms(self.p)), _DIRECT_ROUNDS):
            if bracket.is_closed:
                break
            bracket.solve(form)
            if bracket.theta is not None and not cutting_rounds:
                break
        if not (bracket.is_closed or self.feasible.is_affine):
            bracket.cut(_CUTTING_ROUNDS if bracket.theta is None else cutting_rounds)
        # By now the status is that of an affine program, which the solver does not misjudge.
        if bracket.theta is None and (bracket.status is solver.Status.INFEASIBLE or self.feasible.is_empty):
            raise solver.InfeasibleError("no theta meets the constraints")
        if bracket.theta is None:
            raise NumericalError("CVXPY found no theta that meets the constraints, nor that there is none")
        found: dict[str, Any] = {
            "theta": bracket.theta,
            "fitted": self.span.features @ bracket.theta,
            "dual": bracket.dual,
        }
        found |= {"distance": bracket.distance, "lower_bound": min(bracket.lower, bracket.distance)}
        return replace(free, method="cvxpy", correction=0 * bracket.theta, **found)
