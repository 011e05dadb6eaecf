"""Derive every claim of a certificate from its data and vectors alone, and compare it with what is stated."""

from collections.abc import Callable, Iterator
from functools import cached_property

from flint import arb

from lpmdp.validation.certificates.claims.language import (
    BOUNDS,
    BUILT_IN,
    ERRORS,
    LOSSES,
    MINIMISER,
    OF_THETA,
    Claim,
    Inequality,
    Undefined,
    evaluate,
    parse_claim,
)
from lpmdp.validation.certificates.proof.balls import EPS, Ball, largest
from lpmdp.validation.certificates.proof.claim_balls import Ends, apply
from lpmdp.validation.certificates.proof.outcomes import INCONCLUSIVE, PROVED, REFUTED, Finding, weakest
from lpmdp.validation.certificates.proof.quantities import FAR_FROM_DEPENDENT, FEW_ROUNDINGS, ProvedQuantities
from lpmdp.validation.certificates.proof.schema import CertificateFile

_RATE_ROUNDING, _ROUNDING = 1e-13, 2e-10
_EQUALITY_SLACK = 5.05e-6  # for each of the two sides
_STRICT_SHARE = 0.2  # of what passes for rounding here; a certificate allows a quarter of it, or more
_OF_THE_STORED_FIT = {"best_residual", "distance_to_best"}
_GIVEN = ("discount", "p", "temperature", "states", "actions", "pairs", "features")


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


class Derivation(ProvedQuantities):
    """The findings on the claims of a certificate."""

    def __init__(self, file: CertificateFile) -> None:
        super().__init__(file)
        self.claims = file.claims

    def _stated(self) -> Iterator[tuple[str, Claim, str]]:
        """The title of each bound and of each of the user's claims, the claim, and its stated verdict."""
        for name, bound in BOUNDS.items():
            if verdict := getattr(self.claims, name):
                yield bound.title, BUILT_IN[name], verdict
        for number, own in enumerate(self.claims.own, 1):
            yield f"Claim {number} ({own.text})", parse_claim(own.text), own.verdict

    def findings(self) -> Iterator[Finding]:
        """One finding for each claim, and for each fact that a claimed verdict rests on."""
        claims, stated = self.claims, list(self._stated())
        yield from self._figures()
        if claims.best_error[0] > 0 and len(self.exact.file.columns_kept) < self.exact.file.features.width:
            roundings, condition = self.span.dependence
            yield _at_most(
                "dropped columns depend on the kept ones, to roundings", roundings, arb(FEW_ROUNDINGS)
            )
            far = condition <= FAR_FROM_DEPENDENT
            yield _finding("the kept columns are far from dependent", far, False, condition)
        theorems = {claims.theorem10, claims.theorem11, claims.refined}
        yield from self._premise("premise_unmet" in theorems, "holds" in theorems)
        if claims.refined != "exact" and any(
            claim.names & _OF_THE_STORED_FIT and verdict in ("holds", "violated", "premise_unmet")
            for _, claim, verdict in stated
        ):
            yield self._optimality()
        if "exact" in theorems or claims.rounding_level is not None:
            yield from self._exactness
        yield from (self._verdict(*each) for each in stated)
        if not any(verdict in ("holds", "exact", "violated") for *_, verdict in stated):
            yield Finding("the file asserts a bound", INCONCLUSIVE, "")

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
            yield _in_range("ratio", self.ratio.ball(), claims.ratio)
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

    def _optimality(self) -> Finding:
        exact = self.exact
        rounding = (8 * EPS * exact.weighted_norm(self.terms)).min(self.attained / 20)
        rounding += 4 * abs(exact.q_error).upper()
        optimal = self.attained.upper() <= self.least * (1 + 1e-6) + rounding.upper()
        optimal |= self.attained <= self.level
        beaten = self.error * (1 + 1e-6) + rounding < self.attained
        return _finding(
            "the stored best fit is optimal, by its dual", optimal, beaten, self.attained, self.least
        )

    def _errors_beyond(self, share: float) -> list[Ball]:
        """The size of each error, less a share of its own rounding."""
        own = (
            32 * EPS * abs(value) + (8 * EPS * size).min(self.coarsest)
            for value, size in zip(self.exact.backed_up, self.terms, strict=True)
        )
        return [(abs(x) - share * allowed).max(0) for x, allowed in zip(self.errors, own, strict=True)]

    @cached_property
    def _exactness(self) -> list[Finding]:
        stated = self.claims.rounding_level
        level, beyond = self.level if stated is None else self.level.min(stated), self._errors_beyond(1.0)
        anywhere = largest([*beyond, *map(abs, self.best_errors)])
        return [
            _at_most("the rounding level is that of the data", arb(stated or 0), self.level),
            _at_most("the best error is at rounding level", self.attained, level),
            _at_most("the error of theta is at rounding level", self.exact.weighted_norm(beyond), level),
            _at_most("no pair has a real error, however little it weighs", anywhere, self.coarsest),
        ]

    def _sides(self, inequality: Inequality, ends: Callable[[str], Ends] | None = None) -> list[Ends]:
        def leaf(item: float | str) -> Ends:
            return (ends or self.ends)(item) if isinstance(item, str) else Ends.of(arb(item))

        return [evaluate(side, leaf, apply) for side in inequality]

    def _without_rounding(self, name: str) -> Ends:
        is_zero = name in ERRORS and weakest(self._exactness) == PROVED
        is_zero |= name in LOSSES and bool(self.ends(name).high <= self.loss_level)
        return Ends.of(arb(0)) if is_zero else self.ends(name)

    def _is_zero(self, inequality: Inequality) -> bool:
        return all(low == 0 == high for low, high in self._sides(inequality, self._without_rounding))

    def _play(self, inequality: Inequality, slack: float) -> Ball:
        """How far the sides move if each error and loss is off by `slack`, and each constant by rounding."""

        def ends(name: str) -> Ends:
            share = slack if name in OF_THETA else _ROUNDING * (name not in _GIVEN)
            return self.ends(name).widened(share) if share else self.ends(name)

        (left, right), (wide_left, wide_right) = self._sides(inequality), self._sides(inequality, ends)
        if left.low > right.high:
            moves = left.low - wide_left.low, wide_right.high - right.high
        else:
            moves = wide_left.high - left.high, right.low - wide_right.low
        return sum((move for move in (*moves, 128 * EPS * abs(right.low)) if move.is_finite()), arb(0))

    def _holds(self, inequality: Inequality, slack: float) -> bool:
        """Whether the left side is above the right by no more than that, nor by 1e-5 of the larger one."""
        left, right = self._sides(inequality)
        if left.high <= right.low:
            return True
        excess, larger = left.high - right.low, abs(left.high).max(abs(right.low))
        return bool(excess <= 2 * _EQUALITY_SLACK * larger and excess <= self._play(inequality, slack))

    def _is_met(self, premise: Inequality) -> bool | None:
        """None if the balls do not tell."""
        if self._is_zero(premise):
            return True
        if self._holds(premise, 5e-7 if premise == MINIMISER else _ROUNDING):
            return True
        left, right = self._sides(premise)
        return False if left.low > right.high else None

    def _lacks_a_quantity(self, claim: Claim) -> bool:
        has_ratio = bool(claim.names & {"ratio", "zero_ratio"})
        return bool(
            ("constant" in claim.names and self.rate >= 1) or (has_ratio and self.attained <= self.level)
        )

    def _verdict(self, name: str, claim: Claim, verdict: str) -> Finding:
        if verdict == "undecided":
            return Finding(f"{name} is undecided: no bound to prove", INCONCLUSIVE, "")
        lacking, shown = self._lacks_a_quantity(claim), [self.rate] * ("constant" in claim.names)
        outside = _finding(f"{name} is out of its regime", True, False, *shown)
        if verdict == "out_of_regime" and (lacking or (shown and self.rate >= 1 - _RATE_ROUNDING)):
            return outside
        has_no_ratio = claim.names & {"ratio", "zero_ratio"} and not self.least > 0
        if has_no_ratio or (shown and not self.rate < 1):
            return _finding(f"{name} is in its regime", False, lacking, *shown)
        try:
            finding = self._judged(name, claim, verdict)
        except Undefined as error:
            if verdict == "out_of_regime" and error.surely:
                return outside
            return _finding(f"{name} has a value", False, error.surely)
        return outside._replace(outcome=REFUTED) if verdict == "out_of_regime" else finding

    def _judged(self, name: str, claim: Claim, verdict: str) -> Finding:
        own = [premise for premise in claim.premises if premise != MINIMISER]
        for premise in own:
            if self._is_met(premise) is False:
                return _finding(f"a premise of {name} is unmet", verdict == "premise_unmet", True)
        is_zero, met = self._is_zero(claim.conclusion), [self._is_met(premise) for premise in claim.premises]
        if verdict == "premise_unmet":
            # A premise that is false by a few roundings is both met, to rounding, and unmet.
            false = False in met or any(left.low > right.high for left, right in map(self._sides, own))
            if MINIMISER in claim.premises and self.residual > self.best_residual * (1 + 1e-6):
                beyond = self.exact.weighted_norm(self._errors_beyond(_STRICT_SHARE))
                false |= beyond > _STRICT_SHARE * self.level
            return _finding(f"a premise of {name} is unmet", false, all(met))
        if verdict == "exact":
            known = not claim.names & set(ERRORS) or weakest(self._exactness) != INCONCLUSIVE
            losses = [self.ends(loss) for loss in claim.names & set(LOSSES)]
            known = known and not any(low <= self.loss_level < high for low, high in losses)
            return _finding(f"{name} is exact", is_zero, known)
        # A premise that is met only as 0 <= 0 leaves nothing to conclude from errors of that size.
        is_void = verdict == "violated" and any(map(self._is_zero, claim.premises))
        left, right = self._sides(claim.conclusion, self._down_to_zero if is_void else None)
        holds, is_false = left.high <= right.low, left.low > right.high
        if verdict == "violated":
            sure = is_false and all(met)
            sure = sure and left.low - right.high > 0.98 * self._play(claim.conclusion, _EQUALITY_SLACK)
            sides = map(self._sides, claim.premises if sure else ())
            strictly = "" if all(a.high <= b.low for a, b in sides) else ", with its premise met to tolerance"
            return _finding(
                f"{name} is violated{strictly}", sure, holds or False in met, left.ball(), right.ball()
            )
        title = f"{name} holds{'' if holds else ', to 1e-5'}"
        title += ", with error + best error for the distance to any best fit" * (
            "distance_to_any_best" in claim.names
        )
        is_true = self._holds(claim.conclusion, _EQUALITY_SLACK)
        return _finding(title, is_true, is_false, left.high, right.low)

    def _down_to_zero(self, name: str) -> Ends:
        return Ends(self._without_rounding(name).low, self.ends(name).high)
