"""Every quantity that a claim may name, in ball arithmetic, from the file's data and vectors alone."""

import operator
from collections.abc import Callable
from functools import cached_property

from flint import arb

from lpmdp.validation.certificates.proof.balls import Ball, Enclosures, largest, norm
from lpmdp.validation.certificates.proof.claim_balls import Ends
from lpmdp.validation.certificates.proof.dual import SpanFacts
from lpmdp.validation.certificates.proof.policies import PolicyLosses
from lpmdp.validation.certificates.proof.schema import CertificateFile

# A limit that `certify` applies in floats is doubled here, so that rounding cannot make them disagree.
FEW_ROUNDINGS, FAR_FROM_DEPENDENT = 64, 2e6


class ProvedQuantities:
    """None of these is taken from the file's claims. Those that few claims use are derived on demand."""

    def __init__(self, file: CertificateFile) -> None:
        self.exact = exact = Enclosures(file)
        self.q = exact.q(file.theta)
        self.best_q = best_q = exact.q(
            [arb(a) + b for a, b in zip(file.best_theta, file.best_theta_correction, strict=True)]
        )
        self.errors, self.residuals = exact.errors(self.q), exact.residuals(self.q)
        self.error, self.residual = exact.weighted_norm(self.errors), exact.weighted_norm(self.residuals)
        self.best_errors = exact.errors(best_q)
        self.attained = exact.weighted_norm(self.best_errors)
        self.best_residual = exact.weighted_norm(exact.residuals(best_q))
        self.span = SpanFacts(exact, best_q)
        roundings, condition = self.span.dependence
        all_columns = roundings <= FEW_ROUNDINGS and condition <= FAR_FROM_DEPENDENT
        self.least = self.span.least_error().min(self.attained.lower()) if all_columns else arb(0)
        self.best_error, self.rate = self.attained.union(self.least), exact.rate()
        self.constant = (1 + self.rate) / (1 - self.rate)
        self.residual_constant, self.refined_constant = exact.refined_constants()
        self.terms, self.coarsest = self.span.terms, 2e-6 * exact.reward_resolution(file.temperature)
        self.level = exact.rounding_level(largest(self.terms)).min(self.coarsest)

        self.discount, self.horizon, self.temperature = exact.discount, exact.horizon, exact.temperature
        self.p = arb.pos_inf() if exact.p is None else exact.p
        self.states, self.actions = arb(len(file.state_labels)), arb(len(file.action_labels))
        self.pairs, self.features = arb(len(file.rewards)), arb(file.features.width)

    def ends(self, name: str) -> Ends:
        """Both ends of a quantity. None is negative."""
        found = getattr(self, name)
        low, high = found if isinstance(found, Ends) else Ends.of(found)
        return Ends(low if low > 0 else arb(0), arb.pos_inf() if high.is_nan() else high)

    @cached_property
    def sup_error(self) -> Ball:
        return norm(self.errors, None)

    @cached_property
    def sup_residual(self) -> Ball:
        return norm(self.residuals, None)

    @cached_property
    def distance_to_best(self) -> Ball:
        return self.exact.weighted_norm(a - b for a, b in zip(self.q, self.best_q, strict=True))

    @property
    def distance_to_any_best(self) -> Ends:
        """By the triangle inequality."""
        return Ends((self.error - self.attained).lower(), (self.error + self.attained).upper())

    def _over_best(self, size: Ball) -> Ends:
        high = (size / self.least).upper() if self.least > 0 else arb.pos_inf()
        return Ends((size / self.attained).lower(), high)

    @property
    def ratio(self) -> Ends:
        return self._over_best(self.error)

    @cached_property
    def zero_ratio(self) -> Ends:
        return self._over_best(self.exact.weighted_norm(self.exact.errors(self.exact.offset)))

    @cached_property
    def centred_error(self) -> Ball:
        """The norm is convex in the constant, with a slope of at most 1, so a bracket encloses its least."""
        middles, radius = [x.mid() for x in self.errors], largest(x.rad() for x in self.errors)

        def size(shift: Ball) -> Ball:
            return self.exact.weighted_norm(x - shift for x in middles)

        low, high = min(middles), max(middles)
        for _ in range(60):
            first, second = ((low + (high - low) * share / 64).mid() for share in (31, 33))
            change = size(second) - size(first)
            if not (change > 0 or change < 0):  # then the least is between them, up to this change
                low, high, radius = first, second, radius + 32 * abs(change).upper()
            else:
                low, high = (low, second) if change > 0 else (first, high)
            if high - low < 1e-13 * size(low):
                break
        return size(low) + arb(0, (high - low + radius).upper())

    @property
    def threshold(self) -> Ball:
        return arb(0) if self.discount.is_zero() else -self.exact.spread().log() / self.discount.log()

    @property
    def min_weight(self) -> Ball:
        return -largest(-weight for weight in self.exact.weights)

    @property
    def max_weight(self) -> Ball:
        return largest(self.exact.weights)

    @cached_property
    def policies(self) -> PolicyLosses:
        return PolicyLosses(self.exact, self.q)

    @property
    def loss_level(self) -> Ball:
        """The loss that comes of taking an action that only rounding keeps from being the best."""
        return (2e-13 * self.horizon * norm(self.policies.optimal, None)).min(self.coarsest)

    def _over_ties(self, summary: Callable[[list[Ball]], Ball]) -> Ends:
        return Ends(summary(self.policies.least).lower(), summary(self.policies.most).upper())

    @cached_property
    def greedy_loss(self) -> Ends:
        return self._over_ties(largest)

    @cached_property
    def start_loss(self) -> Ends:
        start = list(map(arb, self.policies.stored.start))
        return self._over_ties(lambda losses: sum(map(operator.mul, start, losses)) / sum(start))

    @cached_property
    def boltzmann_loss(self) -> Ball | Ends:
        return self.greedy_loss if self.temperature.is_zero() else largest(self.policies.boltzmann)
