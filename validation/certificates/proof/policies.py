"""The losses of the greedy and the Boltzmann policy in ball arithmetic.

The stored values are only guesses. An operator that contracts has its fixed point within h times the
residual of any guess.
"""

from collections.abc import Callable
from functools import cached_property

from flint import arb

from lpmdp.validation.certificates.proof.balls import EPS, Ball, Enclosures, largest, norm

Combine = Callable[[int, list[Ball]], Ball]  # a state's value, from the backups of its actions


class PolicyLosses:
    """V* - V^policy by state, without an entropy bonus, for the policies of the Q-function `q`."""

    def __init__(self, exact: Enclosures, q: list[Ball]) -> None:
        assert exact.file.policies
        self.exact, self.stored, self.q = exact, exact.file.policies, exact.by_state(q)
        self.guess = [
            arb(a) + b for a, b in zip(self.stored.values, self.stored.values_correction, strict=True)
        ]
        self.optimal = self._enclose(self.guess, lambda _, backed_up: largest(backed_up))

    def _enclose(self, guess: list[Ball], combine: Combine) -> list[Ball]:
        backed_up = self.exact.by_state(self.exact.backup(guess))
        changes = [combine(state, ahead) - guess[state] for state, ahead in enumerate(backed_up)]
        error = arb(0, (self.exact.horizon * norm(changes, None)).upper())
        return [value + error for value in guess]

    def _losses(self, stated: list[float], combine: Combine) -> list[Ball]:
        guess = [(value - loss).mid() for value, loss in zip(self.guess, stated, strict=True)]
        return [best - value for best, value in zip(self.optimal, self._enclose(guess, combine), strict=True)]

    @cached_property
    def _tied(self) -> list[list[int]]:
        """By state, the actions that may be tied for best, as the manual defines that."""
        exact, theta = self.exact, self.exact.file.theta
        rows = zip(exact.features, exact.offset, strict=True)
        terms = [sum((abs(x * theta[column]) for column, x in row), abs(fixed)) for row, fixed in rows]
        values = [abs(largest(q)) for q in self.q]
        width = (1e-13 * largest(values)).min(1e-7 * exact.reward_resolution(0.0) / exact.horizon)
        tied = []
        for q, sizes, value in zip(self.q, exact.by_state(terms), values, strict=True):
            floor = largest(x - 2 * EPS * size for x, size in zip(q, sizes, strict=True))
            floor -= width.max(4 * EPS * value)
            tied.append([a for a, size in enumerate(sizes) if not q[a] + 2 * EPS * size < floor])
        return tied

    @cached_property
    def least(self) -> list[Ball]:
        """The greedy policy's losses with the best choice among tied actions."""
        return self._losses(
            self.stored.least_losses, lambda state, ahead: largest(ahead[a] for a in self._tied[state])
        )

    @cached_property
    def most(self) -> list[Ball]:
        """And with the worst."""
        return self._losses(
            self.stored.most_losses, lambda state, ahead: -largest(-ahead[a] for a in self._tied[state])
        )

    @cached_property
    def boltzmann(self) -> list[Ball]:
        """For a temperature above 0."""

        def mean(state: int, backed_up: list[Ball]) -> Ball:
            top = largest(self.q[state]).mid()
            odds = [((x - top) / self.exact.temperature).exp() for x in self.q[state]]
            return sum(share * ahead for share, ahead in zip(odds, backed_up, strict=True)) / sum(odds)

        return self._losses(self.stored.boltzmann_losses, mean)
