"""Derive every claim of a certificate from its data and vectors alone, and compare it with what is stated."""

from collections.abc import Iterator
from functools import cached_property

from flint import arb

from lpmdp.validation.certificates.proof.balls import EPS, Ball, Enclosures, largest
from lpmdp.validation.certificates.proof.dual import SpanFacts
from lpmdp.validation.certificates.proof.outcomes import INCONCLUSIVE, PROVED, REFUTED, Finding, weakest
from lpmdp.validation.certificates.proof.schema import CertificateFile

# A limit that `certify` applies in floats is doubled here, so that rounding cannot make them disagree.
_FEW_ROUNDINGS, _FAR_FROM_DEPENDENT = 64, 2e6
_RATE_ROUNDING = 1e-13


def _finding(claim: str, surely_true: bool, surely_false: bool, *balls: Ball) -> Finding:
    ends = [(f"{float(ball.lower()):.10g}", f"{float(ball.upper()):.10g}") for ball in balls]
    shown = " and ".join(low if low == high else f"[{low}, {high}]" for low, high in ends)
    return Finding(claim, PROVED if surely_true else REFUTED if surely_false else INCONCLUSIVE, shown)


def _at_most(claim: str, left: Ball, right: Ball) -> Finding:
    return _finding(claim, left <= right, left > right, left, right)


def _in_range(name: str, ball: Ball, claimed: tuple[float, float]) -> Finding:
    low, high = claimed  # every quantity is non-negative, so a lower end of 0 claims nothing
    inside, outside = (low == 0 or ball >= low) and ball <= high, low > high or ball < low or ball > high
    return _finding(f"{name.replace('_', ' ')} as stated", inside, outside, ball)


class Derivation:
    """The quantities of a certificate, none of them taken from its claims, and the findings on the claims."""

    def __init__(self, file: CertificateFile) -> None:
        self.exact = exact = Enclosures(file)
        self.claims = file.claims
        self.q = exact.q(file.theta)
        best_q = exact.q(
            [arb(a) + b for a, b in zip(file.best_theta, file.best_theta_correction, strict=True)]
        )
        self.errors, self.residuals = exact.errors(self.q), exact.residuals(self.q)
        self.error, self.residual = exact.weighted_norm(self.errors), exact.weighted_norm(self.residuals)
        self.best_errors = exact.errors(best_q)
        self.attained = exact.weighted_norm(self.best_errors)
        self.best_residual = exact.weighted_norm(exact.residuals(best_q))
        self.span = SpanFacts(exact, best_q)
        roundings, condition = self.span.dependence
        all_columns = roundings <= _FEW_ROUNDINGS and condition <= _FAR_FROM_DEPENDENT
        self.least = self.span.least_error().min(self.attained.lower()) if all_columns else arb(0)
        self.best_error, self.rate = self.attained.union(self.least), exact.rate()
        self.constant, self.refined_constant = (1 + self.rate) / (1 - self.rate), exact.refined_constant()
        self.terms, self.coarsest = self.span.terms, 2e-6 * exact.reward_resolution()
        self.level = exact.rounding_level(largest(self.terms)).min(self.coarsest)

    def findings(self) -> Iterator[Finding]:
        """One finding for each claim, and for each fact that a claimed verdict rests on."""
        claims = self.claims
        verdicts = {
            "Theorem 10": claims.theorem10,
            "Theorem 11": claims.theorem11,
            "Refined bound": claims.refined,
        }
        yield from self._figures()
        if claims.best_error[0] > 0 and len(self.exact.file.columns_kept) < self.exact.file.features.width:
            roundings, condition = self.span.dependence
            yield _at_most(
                "dropped columns depend on the kept ones, to roundings", roundings, arb(_FEW_ROUNDINGS)
            )
            far = condition <= _FAR_FROM_DEPENDENT
            yield _finding("the kept columns are far from dependent", far, False, condition)
        yield from self._premise("premise_unmet" in verdicts.values(), "holds" in verdicts.values())
        if "exact" in verdicts.values() or claims.rounding_level is not None:
            yield from self._exactness
        yield from (self._verdict(name, verdict) for name, verdict in verdicts.items())

    def _figures(self) -> Iterator[Finding]:
        exact, claims, rate = self.exact, self.claims, self.rate
        misses = (abs(a - b) - 1e-9 * abs(b) for a, b in zip(exact.stored, exact.backed_up, strict=True))
        missed = largest(misses).max(0)
        allowed = 1e-9 * exact.largest_value() + exact.q_error.upper()
        yield _finding("the stored Q* lies in the enclosure of Q*, to 1e-9", missed <= allowed, False, missed)
        for name in "error", "best_error", "residual", "best_residual", "rate", "refined_constant":
            yield _in_range(name, getattr(self, name), getattr(claims, name))
        if claims.constant is None:
            yield _finding(
                "the constant does not exist", rate >= 1 - _RATE_ROUNDING, rate < 1 - _RATE_ROUNDING, rate
            )
        elif rate < 1:
            yield _in_range("constant", self.constant, claims.constant)
        else:
            yield _finding("the constant exists", False, rate >= 1, rate)
        if claims.ratio is not None:
            yield _in_range("ratio", self.error / self.best_error, claims.ratio)
        elif claims.refined != "undecided":  # an undecided certificate may know less than is derived here
            zero, positive = self.attained <= self.level, self.least > self.level
            yield _finding("the ratio does not exist: the best error is 0", zero, positive, self.best_error)

    def _premise(self, is_unmet: bool, is_needed: bool) -> Iterator[Finding]:
        exact, allowed = self.exact, self.best_residual * (1 + 1e-6)
        if self.claims.premise == "met":
            yield _at_most("premise: J(theta) <= J(best), to 1e-6", self.residual, allowed)
        elif is_needed:
            shared = exact.largest_at_best_actions(self.terms) + 4 * exact.entropy_scale()
            beyond = [
                (abs(x) - 8 * EPS * (size + shared)).max(0)
                for x, size in zip(self.residuals, self.terms, strict=True)
            ]
            allowed += 1e4 * EPS**2 * exact.weighted_norm(self.terms)
            yield _at_most(
                "premise: J(theta) <= J(best), to the rounding of theta", exact.weighted_norm(beyond), allowed
            )
        if self.claims.premise == "unmet" or is_unmet:
            yield _at_most(
                "premise unmet: J(best) < J(theta)", self.best_residual * (1 + 1e-6), self.residual
            )
        if is_needed or is_unmet:
            rounding = (8 * EPS * exact.weighted_norm(self.terms)).min(self.attained / 20) + 4 * abs(
                exact.q_error
            ).upper()
            optimal = self.attained.upper() <= self.least * (1 + 1e-6) + rounding.upper()
            beaten = self.error * (1 + 1e-6) + rounding < self.attained
            yield _finding(
                "the stored best fit is optimal, by its dual", optimal, beaten, self.attained, self.least
            )

    @cached_property
    def _exactness(self) -> list[Finding]:
        stated = self.claims.rounding_level
        level = self.level if stated is None else self.level.min(stated)
        own = (
            32 * EPS * abs(value) + (8 * EPS * size).min(self.coarsest)
            for value, size in zip(self.exact.backed_up, self.terms, strict=True)
        )
        beyond = [(abs(x) - allowed).max(0) for x, allowed in zip(self.errors, own, strict=True)]
        anywhere = largest([*beyond, *map(abs, self.best_errors)])
        return [
            _at_most("the rounding level is that of the data", arb(stated or 0), self.level),
            _at_most("the best error is at rounding level", self.attained, level),
            _at_most("the error of theta is at rounding level", self.exact.weighted_norm(beyond), level),
            _at_most("no pair has a real error, however little it weighs", anywhere, self.coarsest),
        ]

    def _verdict(self, name: str, verdict: str) -> Finding:
        error, best, rate = self.error, self.best_error, self.rate if name != "Refined bound" else arb(0)
        left, factor = {
            "Theorem 10": (error, self.constant),
            "Theorem 11": (error + self.attained, 1 + self.constant),
            "Refined bound": (error, self.refined_constant),
        }[name]
        if verdict == "out_of_regime":
            outside, inside = rate >= 1 - _RATE_ROUNDING, rate < 1 - _RATE_ROUNDING
            return _finding(f"{name} is out of its regime", outside, inside, rate)
        if not rate < 1:
            return _finding(f"{name} is in its regime", False, rate >= 1, rate)
        if verdict == "exact":
            return Finding(f"{name} is exact", weakest(self._exactness), "")
        if verdict != "holds":
            false = verdict == "violated" and left <= factor * best
            return _finding(f"{name} is {verdict}: no bound to prove", False, false, left)
        if left <= factor * best:
            return _at_most(f"{name} holds", left, factor * best)
        return _at_most(f"{name} holds, to 1e-5", left, factor * best * (1 + 1e-5))
