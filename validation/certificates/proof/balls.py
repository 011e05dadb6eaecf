"""Enclose every quantity of a certificate in ball arithmetic.

This shares no formula with the floating-point code, on purpose, and runs no optimiser. A comparison of
balls is true only if it holds for all their points.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

from flint import arb

from lpmdp.validation.certificates.proof.schema import CertificateFile

Ball = Any
EPS = 2.0**-52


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
        self.offset = list(map(arb, file.offset or [0] * len(file.rewards)))
        self.transitions = []
        for row in file.transitions.rows():
            total = sum(arb(value) for _, value in row)
            self.transitions.append([(state, value / total) for state, value in row])
        self.stored = [arb(a) + b for a, b in zip(file.q_star, file.q_star_correction, strict=True)]
        # The backup contracts in the sup norm, so V* is within h |TV - V| of any V.
        self.values = [value.mid() for value in self._values(self.stored)]
        self.backed_up = self.backup(self.values)
        change = norm([a - b for a, b in zip(self._values(self.backed_up), self.values, strict=True)], None)
        self.q_error = arb(0, (self.discount * self.horizon * change).upper())
        self.most_actions = max(map(len, self.by_state(self.stored)))

    def by_state(self, by_pair: list[Ball]) -> list[list[Ball]]:
        """The entries of each state."""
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

    def _values(self, q: list[Ball]) -> list[Ball]:
        return [self._maximum(group) for group in self.by_state(q)]

    def backup(self, values: list[Ball]) -> list[Ball]:
        """R + discount * P V."""
        ahead = (sum(chance * values[state] for state, chance in row) for row in self.transitions)
        return [reward + self.discount * v for reward, v in zip(self.file.rewards, ahead, strict=True)]

    def q(self, theta: list[Any]) -> list[Ball]:
        """offset + features @ theta."""
        rows = zip(self.features, self.offset, strict=True)
        return [sum((value * theta[column] for column, value in row), fixed) for row, fixed in rows]

    def weighted_norm(self, vector: Iterable[Ball]) -> Ball:
        """The problem's norm."""
        return norm([s * x for s, x in zip(self.scale, vector, strict=True)], self.p)

    def residuals(self, q: list[Ball]) -> list[Ball]:
        """F Q - Q."""
        return [a - b for a, b in zip(self.backup(self._values(q)), q, strict=True)]

    def errors(self, q: list[Ball]) -> list[Ball]:
        """Q - Q*."""
        return [a - b + self.q_error for a, b in zip(q, self.backed_up, strict=True)]

    def largest_at_best_actions(self, by_pair: list[Ball]) -> Ball:
        """The largest entry among the pairs that are best in their state."""
        groups = zip(self.by_state(self.file.q_star), self.by_state(by_pair), strict=True)
        return largest(entries[values.index(max(values))] for values, entries in groups)

    def entropy_scale(self) -> Ball:
        """The size of the numbers in a soft maximum. With one action in every state there is none."""
        return self.temperature * (self.most_actions - 1)

    def largest_value(self) -> Ball:
        """The size of the values that matter, which leaves out the actions that are never taken."""
        return norm(self.values, None) + self.entropy_scale()

    def rounding_level(self, largest_term: Ball) -> Ball:
        """The error that rounding Q* and the features to floats can account for."""
        size = self.largest_value()
        return EPS * (128 * self.horizon * size + (32 * largest_term).min(4e4 * size))

    def reward_resolution(self, temperature: float) -> Ball:
        """The finest kind of difference between rewards, as the manual defines it."""
        rewards, temperature = self.file.rewards, temperature * (self.most_actions > 1)
        groups = self.by_state(rewards)
        levels = sorted(set(map(max, groups)))
        gaps = {
            temperature,
            *map(abs, rewards),
            *(max(group) - reward for group in groups for reward in group),
        }
        gaps |= {high - low for low, high in itertools.pairwise(levels[:: len(levels) // 64 + 1])}
        unit = min(1.0, max(gaps))
        least = min((gap for gap in gaps if gap > 1e-12 * unit), default=0.0)
        finest = max(gap for gap in gaps if gap <= 1e4 * least)
        return arb(max(finest, 1e-3 * unit, min(temperature, 1e3 * (max(rewards) - min(rewards)))))

    def spread(self) -> Ball:
        """n wmax / wmin."""
        return len(self.weights) * arb(max(self.file.weights)) / min(self.file.weights)

    def rate(self) -> Ball:
        """g = discount * (n wmax / wmin)^(1/p)."""
        return self.discount * self.spread() ** self.root

    def refined_constants(self) -> tuple[Ball, Ball]:
        """K and (1 + L) K. Each term of K is the smaller of two, and the switch between them is found."""
        if self.discount.is_zero() or self.p is None:
            return self.horizon, (1 + self.discount) * self.horizon
        inflow = [arb(0)] * self.file.transitions.width
        for weight, row in zip(self.weights, self.transitions, strict=True):
            for state, probability in row:
                inflow[state] += weight * probability
        kappa = largest(inflow[s] / w for s, w in zip(self.file.pair_states, self.weights, strict=True))
        kappa = (kappa + arb(2) ** -100).upper()  # a little larger is still valid, and is surely above 1
        rate, least = self.discount * kappa**self.root, -largest(-weight for weight in self.weights)
        switch = (-least.log() / kappa.log()).mid().ceil().max(1)
        tail = (switch * self.discount.log()).exp() * least**-self.root * self.horizon
        total = (1 - (switch * rate.log()).exp()) / (1 - rate) + tail
        total += total * arb(0, 1e-20)  # so that the ball also holds K for kappa itself
        return total, (1 + rate) * total
