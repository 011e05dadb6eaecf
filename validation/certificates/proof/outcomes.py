"""What a proof finds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from lpmdp.validation.output.display import Displayed, Heading, Part, Table

PROVED, REFUTED, INCONCLUSIVE = "proved", "refuted", "inconclusive"


class Finding(NamedTuple):
    """One claim of a saved certificate, as the verifier judged it.

    Attributes
    ----------
    claim : str
        The claim in words.
    outcome : str
        "proved", "refuted" or "inconclusive".
    enclosure : str
        The numbers that were compared.
    """

    claim: str
    outcome: str
    enclosure: str


def weakest(findings: Iterable[Finding]) -> str:
    """The outcome of several findings together."""
    outcomes = {finding.outcome for finding in findings}
    return next(name for name in (REFUTED, INCONCLUSIVE, PROVED) if name in outcomes)


@dataclass(frozen=True, repr=False)
class Proof(Displayed):
    """The result of rechecking a saved certificate, or the folder of a study.

    Attributes
    ----------
    outcome : str
        "proved" if every figure and verdict of the file is right, "refuted" if one is surely wrong, and
        "inconclusive" otherwise. A verdict of "violated" that is right is proved, like any other.
    findings : tuple of Finding
        The outcome of each claim.
    model : str
        A sentence that says which model, or which rows, the findings are about.
    interrupted : bool
        Whether Ctrl-C ended the check of a folder early.
    """

    outcome: str
    model: str
    findings: tuple[Finding, ...]
    interrupted: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data, ready for JSON.

        Returns
        -------
        dict
            The fields.
        """
        return {
            "outcome": self.outcome,
            "model": self.model,
            "findings": [f._asdict() for f in self.findings],
        }

    def parts(self) -> list[Part]:
        return [Heading(self.outcome), Table(Finding._fields, self.findings), self.model]
