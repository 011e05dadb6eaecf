"""Enclose every quantity of a certificate in ball arithmetic.

This shares no formula with the floating-point code, on purpose, and runs no optimiser. A comparison of
balls is true only if it holds for all their points.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from flint import arb, arb_mat

from lpmdp.limits import check_size
from lpmdp.validation.proof.schema import CertificateFile

Ball = Any


def largest(balls: Iterable[Ball]) -> Ball:
    """The maximum."""
    return functools.reduce(arb.max, balls)


def norm(vector: list[Ball], p: Ball | None) -> Ball:
    """The plain L_p norm; None is p = inf. It is monotone, so its ends come from the entries' ends."""

    def of(sizes: list[Ball]) -> Ball:
        positive = [size for size in sizes if not size.is_zero()]
        if not positive:
            return arb(0)
        return largest(positive) if p is None else sum(size**p for size in positive) ** (1 / p)

    return of([x.abs_lower() for x in vector]).union(of([x.abs_upper() for x in vector]))


class Enclosures:
    """The file's problem, with the rows of P and the weights scaled to sum to exactly 1."""

    def __init__(self, file: CertificateFile) -> None:
        self.file, self.discount, self.temperature = file, arb(file.discount), arb(file.temperature)
        self.horizon = 1 / (1 - self.discount)
        self.p = None if file.p == "inf" else arb(file.p)
        self.root = arb(0) if self.p is None else 1 / self.p
        total = sum(map(arb, file.weights))
        self.weights = [weight / total for weight in file.weights]
        self.scale = [weight**self.root for weight in self.weights]
        self.features = [[(column, arb(value)) for column, value in row] for row in file.features.rows()]
        self.transitions = []
        for row in file.transitions.rows():
            total = sum(arb(value) for _, value in row)
            self.transitions.append([(state, value / total) for state, value in row])
        self.stored = list(map(arb, file.q_star))
        # F contracts in the sup norm, so Q* is within h |FQ - Q| of any Q.
        self.q_error = arb(0, (self.horizon * norm(self._residual(self.stored), None)).upper())

    def _by_state(self, by_pair: list[Ball]) -> list[list[Ball]]:
        groups: list[list[Ball]] = [[] for _ in range(self.file.transitions.width)]
        for state, value in zip(self.file.pair_states, by_pair, strict=True):
            groups[state].append(value)
        return groups

    def _maximum(self, values: list[Ball]) -> Ball:
        top = largest(values)
        if self.temperature.is_zero():
            return top
        total: Ball = sum(((x - top.mid()) / self.temperature).exp() for x in values)
        return top.mid() + self.temperature * total.log()

    def _residual(self, q: list[Ball]) -> list[Ball]:
        values = [self._maximum(group) for group in self._by_state(q)]
        ahead = (sum(odds * values[state] for state, odds in row) for row in self.transitions)
        return [r + self.discount * v - x for r, v, x in zip(self.file.rewards, ahead, q, strict=True)]

    def _q(self, theta: list[Any]) -> list[Ball]:
        return [sum((value * theta[column] for column, value in row), arb(0)) for row in self.features]

    def _weighted_norm(self, vector: Iterable[Ball]) -> Ball:
        return norm([s * x for s, x in zip(self.scale, vector, strict=True)], self.p)

    def residual(self, theta: list[float]) -> Ball:
        """J_p(theta)."""
        return self._weighted_norm(self._residual(self._q(theta)))

    def error(self, theta: list[float]) -> Ball:
        """|Q_theta - Q*|_pw."""
        return (
            self._weighted_norm(a - b for a, b in zip(self._q(theta), self.stored, strict=True))
            + self.q_error
        )

    def outside_span(self, vectors: list[list[Ball]]) -> list[list[Ball]]:
        """Each vector less its orthogonal projection on the kept columns of A = diag(w^(1/p)) Phi."""
        position = {column: index for index, column in enumerate(self.file.columns_kept)}
        rows = [
            [(position[j], s * x) for j, x in row if j in position]
            for s, row in zip(self.scale, self.features, strict=True)
        ]
        gram: dict[tuple[int, int], Ball] = defaultdict(arb)
        moments = [[arb(0)] * len(vectors) for _ in position]
        for i, row in enumerate(rows):
            for j, x in row:
                moments[j] = [
                    moment + x * vector[i] for moment, vector in zip(moments[j], vectors, strict=True)
                ]
                for k, y in row:
                    gram[j, k] += x * y
        if all(j == k for j, k in gram):
            fits = [[moment / gram[j, j] for moment in row] for j, row in enumerate(moments)]
        else:
            check_size("coupled features", 5 * len(position), "a proof, which counts each feature five times")
            square = arb_mat([[gram[j, k] for k in range(len(position))] for j in range(len(position))])
            fits = square.solve(arb_mat(moments), nonstop=True).tolist()
        return [
            [entry - sum(x * fits[j][index] for j, x in row) for entry, row in zip(vector, rows, strict=True)]
            for index, vector in enumerate(vectors)
        ]

    def least_error(self) -> Ball:
        """A lower bound on E_p: |u.b| / |u|_q, for the stored u made to satisfy A'u = 0 exactly."""
        (dual,) = self.outside_span([list(map(arb, self.file.dual))])
        size = norm(dual, arb(1) if self.p is None else None if self.p == 1 else self.p / (self.p - 1))
        product = sum(u * s * y for u, s, y in zip(dual, self.scale, self.stored, strict=True))
        bound = abs(product) / size + self.q_error
        return bound.lower() if bound > 0 else arb(0)

    def dropped_share(self) -> Ball:
        """The largest part of a dropped column that lies outside the span of the kept ones."""
        used = {column for row in self.features for column, _ in row}
        units = (
            [float(j == k) for k in range(self.file.features.width)]
            for j in used - set(self.file.columns_kept)
        )
        columns = [[s * x for s, x in zip(self.scale, self._q(unit), strict=True)] for unit in units]
        outside = self.outside_span(columns) if columns else []
        return largest(
            [arb(0), *(norm(a, None) / norm(b, None) for a, b in zip(outside, columns, strict=True))]
        )

    def rate(self) -> Ball:
        """g = discount * (n wmax / wmin)^(1/p)."""
        weights = self.file.weights
        return self.discount * (len(weights) * arb(max(weights)) / min(weights)) ** self.root

    def refined_constant(self) -> Ball:
        """(1 + L) K. Each term of K is the smaller of two, so any switch between them gives a valid bound."""
        if self.discount.is_zero() or self.p is None:
            return (1 + self.discount) * self.horizon
        inflow = [arb(0)] * self.file.transitions.width
        for weight, row in zip(self.weights, self.transitions, strict=True):
            for state, odds in row:
                inflow[state] += weight * odds
        kappa = largest(inflow[s] / w for s, w in zip(self.file.pair_states, self.weights, strict=True))
        kappa = (kappa + arb(2) ** -100).upper()  # a little larger is still valid, and is surely above 1
        rate, spread = self.discount * kappa**self.root, -largest(-weight for weight in self.weights)
        switch = (-spread.log() / kappa.log()).mid().ceil().max(1)
        tail = (switch * self.discount.log()).exp() * spread**-self.root * self.horizon
        return (1 + rate) * ((1 - (switch * rate.log()).exp()) / (1 - rate) + tail)
