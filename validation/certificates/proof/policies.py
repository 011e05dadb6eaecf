"""The losses of the greedy and the Boltzmann policy in ball arithmetic.

The stored values are only guesses. An operator that contracts has its fixed point within h times the
residual of any guess.
"""

from collections.abc import Callable
from functools import cached_property

from flint import arb

from lpmdp.validation.certificates.proof.balls import Ball, Enclosures, largest, norm


class PolicyLosses:
    """V* - V^policy by state, without an entropy bonus, for the policies of the Q-function `q`."""

    def __init__(self, exact: Enclosures, q: list[Ball]) -> None:
        assert exact.file.policies
        self.exact, self.stored, self.q = exact, exact.file.policies, exact.by_state(q)
        self.guess = [
            arb(a) + b for a, b in zip(self.stored.values, self.stored.values_correction, strict=True)
        ]
        self.optimal = self._enclose(self.guess, lambda _, backed_up: largest(backed_up))

    def _enclose(self, guess: list[Ball], combine: Callable[[list[Ball], list[Ball]], Ball]) -> list[Ball]:
        backed_up = self.exact.by_state(self.exact.backup(guess))
        changes = [
            combine(q, ahead) - value for q, ahead, value in zip(self.q, backed_up, guess, strict=True)
        ]
        error = arb(0, (self.exact.horizon * norm(changes, None)).upper())
        return [value + error for value in guess]

    def _losses(self, stated: list[float], combine: Callable[[list[Ball], list[Ball]], Ball]) -> list[Ball]:
        guess = [(value - loss).mid() for value, loss in zip(self.guess, stated, strict=True)]
        return [best - value for best, value in zip(self.optimal, self._enclose(guess, combine), strict=True)]

    @cached_property
    def greedy(self) -> list[Ball]:
        """Of several best actions, the first is taken."""

        def first_best(q: list[Ball], backed_up: list[Ball]) -> Ball:
            top, taken = max(x.lower() for x in q), None
            for value, ahead in zip(q, backed_up, strict=True):
                if not value < top:
                    taken = ahead if taken is None else taken.union(ahead)
                    if value >= max(x.upper() for x in q):
                        break
            return taken

        return self._losses(self.stored.greedy_losses, first_best)

    @cached_property
    def boltzmann(self) -> list[Ball]:
        """At temperature 0 this is the greedy policy."""

        def mean(q: list[Ball], backed_up: list[Ball]) -> Ball:
            top = largest(q).mid()
            odds = [((x - top) / self.exact.temperature).exp() for x in q]
            return sum(share * ahead for share, ahead in zip(odds, backed_up, strict=True)) / sum(odds)

        return (
            self.greedy
            if self.exact.temperature.is_zero()
            else self._losses(self.stored.boltzmann_losses, mean)
        )
