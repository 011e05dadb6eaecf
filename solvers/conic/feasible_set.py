"""The coefficients that meet a user's constraints, seen in coordinates in which a solver is accurate."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

from lpmdp._numerics.matrices import EPS, dense, fastest_form, scale_rows, sup
from lpmdp._numerics.rank import NEARLY_DEPENDENT
from lpmdp._numerics.span import Span
from lpmdp.errors import InputError, UnsupportedError, library_failures
from lpmdp.solvers.conic.rules import Cuts, Linearizer, read_rules
from lpmdp.typing import Array, Constraints, Indices, Mask, Matrix

_CURVED_ROUNDINGS = 1e4  # which a constraint that is not affine may be violated by
_RESTORATIONS = 40


class LocalRows(NamedTuple):
    """Constraints slopes @ z + values <= 0, or = 0, each divided by its entry of `sizes` to be of size 1."""

    slopes: Matrix
    values: Array
    is_equality: Mask
    rounding: Array
    sizes: Array

    @property
    def violations(self) -> Array:
        """By row, the violation at z = 0 beyond rounding."""
        return np.where(self.is_equality, np.abs(self.values), self.values) - self.rounding


def _idle_moves(span: Span) -> Iterator[Matrix]:
    """For each dependent feature, a column of coefficients that gives 0.

    Noise in it would make constraints on the fit seem to change along it, and spoil their multipliers.
    """
    columns, scaled = np.arange(span.features.shape[1]), scale_rows(span.features, span.scale)
    lengths = np.sqrt((scaled * scaled).sum(axis=0))
    for column in np.setdiff1d(columns, span.kept):
        move = (columns == column) / (lengths[column] or 1.0)
        for _ in range(2 * bool(lengths[column])):
            move -= span.joint_lift @ span.coordinates_of(scaled @ move)
            move *= np.abs(move * lengths) > 1e-13 * sup(move * lengths)
        yield sparse.csr_array(move[:, None])


class FeasibleSet:
    """Near a centre, theta = centre + unit * chart @ z, and the scaled fit moves by unit * basis @ z[:rank].

    The other entries of z move theta without moving the fit, which matters if features are dependent.
    """

    def __init__(self, constraints: Constraints, span: Span, offset: Array | None = None) -> None:
        if not span.is_complete:
            raise UnsupportedError(f"constraints cannot be honoured, since {NEARLY_DEPENDENT}")
        self.constraints, self.span, features = constraints, span, span.features
        self.offset = np.zeros(features.shape[0]) if offset is None else offset
        self.read()
        self.rank = span.joint_basis.shape[1]
        stretch = 1 / float(abs(span.joint_basis).max()) if self.rank else 1.0
        self.basis = stretch * span.joint_basis
        self.chart = stretch * fastest_form(
            sparse.hstack([span.joint_lift, *_idle_moves(span)], format="csr")
        )

    def read(self) -> None:
        """Take in the constraints as they are now, since a parameter in them may have changed."""
        self.tangents = Linearizer(self.constraints, self.span.features, self.offset)
        self.is_empty = False  # until a restoration finds that the rows contradict each other

    @property
    def is_affine(self) -> bool:
        """Whether the tangents are the constraints themselves."""
        return not self.tangents.curved

    def cuts_at(self, theta: Array) -> Cuts:
        """The affine constraints, and then the tangents of the others."""
        if self.is_affine:
            return self.tangents.affine
        return Cuts.joined([self.tangents.affine, self.tangents.tangents(theta)], len(theta))

    def local(self, cuts: Cuts, centre: Array, unit: float, chart: Matrix = None) -> LocalRows:
        """The rows in the coordinates z, or in those of another chart."""
        chart = self.chart if chart is None else chart
        slopes, noise = cuts.slopes @ chart, 64 * EPS * (abs(cuts.slopes) @ abs(chart))
        slopes = slopes * (abs(slopes) > noise)
        values = (cuts.slopes @ centre + cuts.constants).clip(-1e300, 1e300)
        rounding = 16 * EPS * (abs(cuts.slopes) @ np.abs(centre) + np.abs(cuts.constants.clip(-1e300, 1e300)))
        lengths = unit * np.sqrt((slopes * slopes).sum(axis=1))
        sizes = np.maximum(lengths, np.abs(values))
        sizes[sizes == 0] = 1.0
        slopes = sparse.csr_array(slopes) if sparse.issparse(slopes) else slopes
        return LocalRows(
            scale_rows(slopes, unit / sizes), values / sizes, cuts.is_equality, rounding / sizes, sizes
        )

    def shortfall(self, theta: Array) -> float:
        """A move in z, with a unit of 1, that theta needs at the least to become feasible."""
        rows = self.local(self.cuts_at(theta), theta, 1.0)
        lengths = np.sqrt((rows.slopes * rows.slopes).sum(axis=1))
        return float((rows.violations[lengths > 0] / lengths[lengths > 0]).max(initial=0.0))

    def check(self, theta: Array, name: str) -> None:
        """Refuse a theta from outside that is not feasible to a solver's accuracy."""
        cuts = self.cuts_at(theta)
        values = cuts.slopes @ theta + cuts.constants
        excess = np.where(cuts.is_equality, np.abs(values), values)
        sizes = abs(cuts.slopes).sum(axis=1) * sup(theta) + np.abs(cuts.constants.clip(-1e300, 1e300))
        if len(broken := np.flatnonzero(excess > 1e-6 * sizes)):
            amount = f"constraint {cuts.numbers[broken[0]]} by {excess[broken[0]]:.3g}"
            raise InputError(f"{name} violates {amount}, so it is not in the class")

    def program(
        self, z: Any, centre: Array, unit: float, cuts: Cuts | None = None
    ) -> tuple[list[Any], list[Indices]]:
        """CVXPY constraints on z, and for each the rows of `cuts_at` that it stands for.

        With `cuts`, those take the place of the constraints.
        """
        rows = self.local(self.cuts_at(centre) if cuts is None else cuts, centre, unit)
        count = len(rows.values if cuts else self.tangents.affine.constants)
        constraints, places = [], list[Any]()
        for is_equality in False, True:
            if len(chosen := np.flatnonzero(rows.is_equality[:count] == is_equality)):
                values = rows.values[chosen] * (np.abs(rows.values[chosen]) > rows.rounding[chosen])
                vector = rows.slopes[chosen] @ z + values
                constraints.append(vector == 0 if is_equality else vector <= 0)
                places.append(chosen)
        if cuts is None and not self.is_affine:
            theta = centre + (unit * self.chart) @ z
            fitted = (
                self.offset + self.span.features @ centre + (unit * (self.span.features @ self.chart)) @ z
            )
            for rule in read_rules(self.constraints, theta, fitted):
                if not rule.vector.is_affine():
                    places.append(chosen := np.arange(count, count := count + rule.vector.size))
                    sizes = np.where(rows.sizes[chosen] < 1e200, rows.sizes[chosen], 1.0)
                    constraints.append(cp.multiply(1 / sizes, rule.vector) <= 0)
        return constraints, places

    def _is_met(self, theta: Array, unit: float) -> bool:
        """Each row is judged by the size of its own terms. The distance may be far larger than those."""
        rows, count = self.local(self.cuts_at(theta), theta, unit), len(self.tangents.affine.constants)
        spare = _CURVED_ROUNDINGS * rows.rounding * (np.arange(len(rows.values)) >= count)
        return bool((rows.violations <= spare + 1e-40).all())

    def _restored_in(self, chart: Matrix, theta: Array, unit: float) -> Array | None:
        gathered = [self.tangents.affine]
        for _ in range(_RESTORATIONS):
            if self._is_met(theta, unit):
                return theta
            gathered.append(self.tangents.tangents(theta))
            rows = self.local(Cuts.joined(gathered, len(theta)).finite(), theta, unit, chart)
            if (worst := float(rows.violations.max(initial=0.0))) <= 0:
                return None
            # Just inside is best, where a domain has a gradient. A set without an inside has only its edge.
            left = next(
                (left for side in (1, -1) if (left := _least_move(rows, worst, side))[-1] < -1e-10), None
            )
            if left is None:
                self.is_empty |= sup(_least_move(rows, worst, -1)) < 1e-14
                return None
            theta = theta - unit * worst * (chart @ left[:-1]) / left[-1]
        return None

    def restored(self, theta: Array, unit: float) -> Array | None:
        """A feasible theta near one that nearly is (in its fit, or else in itself), if one is found."""
        found = self._restored_in(self.chart, theta, unit)
        if found is None:
            # Rows that this chart makes nearly parallel can seem to contradict each other.
            self.is_empty = False
            found = self._restored_in(sparse.eye_array(len(theta), format="csr"), theta, sup(theta) or 1.0)
        return found


def _least_move(rows: LocalRows, worst: float, side: int) -> Array:
    """The shortest z that meets the rows nearby, as the residual r of non-negative least squares.

    Then z = -worst * r[:-1] / r[-1], and r is 0 if there is no such z.
    """
    near = np.flatnonzero(rows.is_equality | (rows.values > -1e3 * worst))
    both = np.flatnonzero(rows.is_equality[near])
    slopes, values, spare = (
        dense(rows.slopes[near]),
        rows.values[near],
        rows.rounding[near] / 2 + 1e-9 * worst,
    )
    limits = np.r_[values + np.where(rows.is_equality[near], -1, side) * spare, -(values + spare)[both]]
    system = np.c_[np.r_[-slopes, slopes[both]], limits / worst].T
    goal = 1.0 * (np.arange(len(system)) == len(system) - 1)
    with library_failures("making theta feasible"):
        return np.asarray(system @ optimize.nnls(system, goal, maxiter=100 * system.shape[1])[0] - goal)
