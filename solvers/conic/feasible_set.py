"""The coefficients that meet a user's constraints, seen in coordinates in which a solver is accurate."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

from lpmdp._numerics.matrices import EPS, dense, fastest_form, scale_rows, sup
from lpmdp._numerics.rank import NEARLY_DEPENDENT
from lpmdp._numerics.span import Span
from lpmdp.errors import InputError, UnsupportedError
from lpmdp.solvers.conic.rules import Cuts, Linearizer, read_rules
from lpmdp.typing import Array, Constraints, Indices, Mask, Matrix

_FEASIBLE = 1e-11  # the move that a violation may be worth, in units of the fit's distance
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


class FeasibleSet:
    """Near a centre, theta = centre + unit * chart @ z, and the scaled fit moves by unit * basis @ z[:rank].

    The other entries of z move theta without moving the fit, which matters if features are dependent.
    """

    def __init__(self, constraints: Constraints, span: Span, offset: Array | None = None) -> None:
        if not span.is_complete:
            raise UnsupportedError(f"constraints cannot be honoured, since {NEARLY_DEPENDENT}")
        self.constraints, self.span, features = constraints, span, span.features
        self.offset = np.zeros(features.shape[0]) if offset is None else offset
        self.tangents = Linearizer(constraints, features, self.offset)
        self.rank, lift = span.joint_basis.shape[1], span.joint_lift
        stretch = 1 / float(abs(span.joint_basis).max()) if self.rank else 1.0
        self.basis, moves = stretch * span.joint_basis, [lift]
        for column in np.setdiff1d(np.arange(features.shape[1]), span.kept):
            scaled = span.scale * (features @ (unit := 1.0 * (np.arange(features.shape[1]) == column)))
            moves.append(
                (unit - span.theta(span.least_squares(scaled)))[:, None] / (np.linalg.norm(scaled) or 1.0)
            )
        self.chart = stretch * fastest_form(sparse.hstack(list(map(sparse.csr_array, moves)), format="csr"))

    @property
    def is_affine(self) -> bool:
        """Whether the tangents are the constraints themselves."""
        return not self.tangents.curved

    def cuts_at(self, theta: Array) -> Cuts:
        """The affine constraints, and then the tangents of the others."""
        if self.is_affine:
            return self.tangents.affine
        return Cuts.joined([self.tangents.affine, self.tangents.tangents(theta)], len(theta))

    def local(self, cuts: Cuts, centre: Array, unit: float) -> LocalRows:
        """The rows in the coordinates z."""
        slopes, noise = cuts.slopes @ self.chart, 64 * EPS * (abs(cuts.slopes) @ abs(self.chart))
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
        size = sup(self.span.scale * (np.abs(self.span.features @ theta) + np.abs(self.offset)))
        rows = self.local(cuts := self.cuts_at(theta), theta, size or 1.0)
        if rows.violations.max(initial=0.0) > 1e-6:
            row = rows.violations.argmax()
            amount = abs(rows.values[row]) * rows.sizes[row]
            raise InputError(
                f"{name} violates constraint {cuts.numbers[row]} by {amount:.3g}, so it is not in the class"
            )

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

    def restored(self, theta: Array, unit: float) -> Array | None:
        """The nearest theta that is feasible, for one that nearly is. None if none is found."""
        gathered = [self.tangents.affine]
        for _ in range(_RESTORATIONS):
            gathered.append(self.tangents.tangents(theta))
            rows = self.local(Cuts.joined(gathered, len(theta)), theta, unit)
            if (worst := rows.violations.max(initial=0.0)) <= (0.0 if self.is_affine else _FEASIBLE):
                return theta
            if (move := _least_move(rows, worst)) is None:
                break
            theta = theta + unit * (self.chart @ move)
        rows = self.local(self.cuts_at(theta), theta, unit)
        return theta if rows.violations.max(initial=0.0) <= 100 * _FEASIBLE else None


def _least_move(rows: LocalRows, worst: float) -> Array | None:
    """The shortest z that meets the rows nearby: least distance, as non-negative least squares."""
    near = np.flatnonzero(rows.is_equality | (rows.values > -1e3 * worst))
    both = np.flatnonzero(rows.is_equality[near])
    slopes, values, spare = (
        dense(rows.slopes[near]),
        rows.values[near],
        rows.rounding[near] / 2 + 1e-9 * worst,
    )
    system = np.c_[np.r_[-slopes, slopes[both]], np.r_[values - spare, -(values + spare)[both]] / worst].T
    goal = 1.0 * (np.arange(len(system)) == len(system) - 1)
    try:
        left = system @ optimize.nnls(system, goal, maxiter=30 * system.shape[1])[0] - goal
    except RuntimeError:
        return None
    return np.asarray(-worst * left[:-1] / left[-1]) if left[-1] < -1e-10 else None
