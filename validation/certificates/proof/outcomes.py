"""What a proof finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from lpmdp.validation.output.display import Displayed, Heading, Part, Table

PROVED, REFUTED, INCONCLUSIVE = "proved", "refuted", "inconclusive"


class Finding(NamedTuple):
    """One claim, its outcome, and the enclosures behind it."""

    claim: str
    outcome: str
    enclosure: str


def weakest(findings: Iterable[Finding]) -> str:
    """The outcome of several findings together."""
    outcomes = {finding.outcome for finding in findings}
    return next(name for name in (REFUTED, INCONCLUSIVE, PROVED) if name in outcomes)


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
