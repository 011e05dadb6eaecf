"""Compare a saved certificate's claims with their enclosures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lpmdp.arguments import as_path
from lpmdp.errors import import_extra
from lpmdp.validation.display import Displayed, Heading, Part, Table
from lpmdp.validation.proof.schema import CertificateFile, read_certificate

_BITS = 320
PROVED, REFUTED, INCONCLUSIVE = "proved", "refuted", "inconclusive"


class Finding(NamedTuple):
    """One claim, its outcome, and the enclosures behind it."""

    claim: str
    outcome: str
    enclosure: str


@dataclass(frozen=True, repr=False)
class Proof(Displayed):
    """`outcome` is "proved", "refuted" or "inconclusive". `model` says what the findings are about."""

    outcome: str
    model: str
    findings: tuple[Finding, ...]

    def to_dict(self) -> dict[str, Any]:
        """The fields, for JSON."""
        return {
            "outcome": self.outcome,
            "model": self.model,
            "findings": [f._asdict() for f in self.findings],
        }

    def parts(self) -> list[Part]:
        return [Heading(self.outcome), Table(Finding._fields, self.findings), self.model]


def _finding(claim: str, surely_true: bool, surely_false: bool, *balls: Any) -> Finding:
    ends = [(f"{float(ball.lower()):.10g}", f"{float(ball.upper()):.10g}") for ball in balls]
    shown = " and ".join(low if low == high else f"[{low}, {high}]" for low, high in ends)
    return Finding(claim, PROVED if surely_true else REFUTED if surely_false else INCONCLUSIVE, shown)


def _at_most(claim: str, left: Any, right: Any) -> Finding:
    return _finding(claim, left <= right, left > right, left, right)


def _in_range(name: str, ball: Any, claimed: tuple[float, float]) -> Finding:
    low, high = claimed  # every quantity is non-negative, so a lower end of 0 claims nothing
    inside, outside = (low == 0 or ball >= low) and ball <= high, low > high or ball < low or ball > high
    return _finding(f"{name.replace('_', ' ')} as stated", inside, outside, ball)


def _findings(file: CertificateFile) -> Iterator[Finding]:
    from flint import arb

    from lpmdp.validation.proof.balls import Enclosures, norm

    exact, claims = Enclosures(file), file.claims
    error, upper, rate = exact.error(file.theta), exact.error(file.best_theta), exact.rate()
    best = upper.union(exact.least_error() if claims.best_error[0] > 0 else 0)
    constant, refined = (1 + rate) / (1 - rate), exact.refined_constant()
    residual, best_residual = exact.residual(file.theta), exact.residual(file.best_theta)
    found = {"error": error, "best_error": best, "ratio": error / best, "residual": residual}
    found |= {"best_residual": best_residual, "rate": rate, "constant": constant, "refined_constant": refined}
    yield from (
        _in_range(name, ball, getattr(claims, name)) for name, ball in found.items() if getattr(claims, name)
    )

    if claims.best_error[0] > 0 and len(file.columns_kept) < file.features.width:
        share = exact.dropped_share()
        yield _finding(
            "the dropped columns depend on the kept ones, to 1e-9", share <= 1e-9, share > 1e-9, share
        )
    allowed = best_residual * (1 + 1e-6)
    if claims.premise == "met":
        yield _at_most("premise: J(theta) <= J(best), to 1e-6", residual, allowed)
    if claims.premise == "unmet" or "premise_unmet" in (claims.theorem10, claims.theorem11, claims.refined):
        yield _at_most("premise unmet: J(best) < J(theta)", allowed, residual)
    if claims.rounding_level is not None:
        terms = 1e5 + exact.horizon * (4096 + 8 * max(map(len, exact.transitions)))
        size = norm(exact.stored, None) + exact.temperature * len(file.action_labels)
        level = arb(claims.rounding_level)
        yield _at_most("the rounding level is that of double precision", level, 2.0**-52 * terms * size)

    bounds = [
        ("Theorem 10", claims.theorem10, error, constant * best, rate < 1),
        ("Theorem 11", claims.theorem11, error + best, (1 + constant) * best, rate < 1),
        ("Refined bound", claims.refined, error, refined * best, True),
    ]
    for name, verdict, left, right, exists in bounds:
        if verdict == "out_of_regime" and name != "Refined bound":
            yield _finding(f"{name} is out of its regime", rate >= 1 - 1e-13, rate < 1 - 1e-13, rate)
        elif verdict == "exact" and claims.rounding_level is not None:
            yield _at_most(f"{name}: both errors are at rounding level", error.max(upper), level)
        elif verdict == "holds" and exists:
            strict = _at_most(f"{name} holds", left, right)
            yield (
                strict
                if strict.outcome == PROVED
                else _at_most(f"{name} holds, to 1e-5", left, right * (1 + 1e-5))
            )
        else:
            false = (verdict == "holds" and rate >= 1) or (verdict == "violated" and left <= right)
            yield _finding(f"{name} is {verdict}: no bound to prove", False, false, left)


def _model_text(file: CertificateFile) -> str:
    text = (
        f"This is about the MDP with the stored rewards, {file.transitions.width:,} states and discount "
        f"{file.discount!r}, at temperature {file.temperature!r} and p = {file.p}, with each row of the "
        "transitions, and the weights, scaled to sum to exactly 1."
    )
    if len(file.columns_kept) < file.features.width:
        text += f" The lower end of the best error is for the span of columns {file.columns_kept}."
    return text


def verify(path: str | Path) -> Proof:
    """Recheck a file from `certificate.save`, trusting none of its results.

    The outcome is "proved" if every claim is and the file asserts a bound, "refuted" if one is surely
    false, and "inconclusive" otherwise.
    """
    context, file = import_extra("flint", "proof").ctx, read_certificate(as_path(path))
    precision, context.prec = context.prec, _BITS
    try:
        findings = tuple(_findings(file))
    finally:
        context.prec = precision
    outcomes = {finding.outcome for finding in findings}
    outcome = next(name for name in (REFUTED, INCONCLUSIVE, PROVED) if name in outcomes)
    return Proof(outcome, _model_text(file), findings)
