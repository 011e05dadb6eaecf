"""What a search found, and how it is shown."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lpmdp.problem import Problem
from lpmdp.validation.certificates.certificate import Certificate
from lpmdp.validation.certificates.proof.outcomes import Proof
from lpmdp.validation.counterexamples.confirmation import GLOBAL_GAP, Judged
from lpmdp.validation.counterexamples.listing import as_code, as_latex
from lpmdp.validation.output.display import Displayed, Heading, Part, Verbatim, cell
from lpmdp.validation.verdicts import Check

_LISTED_NUMBERS = 300


@dataclass(frozen=True, eq=False, repr=False)
class SearchResult(Displayed):
    """A counterexample to a claim, or else the instance that came closest to being one.

    Attributes
    ----------
    check : Check
        The claim on that instance. Its `verdict` is "violated" only for a counterexample, and its `share` is
        the left side over the right.
    certificate : Certificate
        The instance's full certificate.
    problem : Problem
        The instance.
    confirmed : bool or None
        Whether the global solver confirmed that theta minimises the residual. It is None for a solver of
        your own, whose theta is judged as it is.
    proof : Proof or None
        The proof of a counterexample in ball arithmetic. It needs the `proof` extra.
    code, latex : str
        The instance as a Python script, and as a LaTeX table.
    tried, failed : int
        The number of candidates that were judged, and of those that raised an error.
    first_failure : str or None
        The message of the first of those errors.
    interrupted : bool
        Whether Ctrl-C ended the search early.
    """

    judged: Judged
    tried: int
    failed: int
    first_failure: str | None
    interrupted: bool

    @property
    def certificate(self) -> Certificate:
        """The instance's full certificate."""
        return self.judged.certificate

    @property
    def problem(self) -> Problem:
        """The instance."""
        return self.certificate.problem

    @property
    def check(self) -> Check:
        """The claim on the instance."""
        return self.certificate.claims[0]

    @property
    def confirmed(self) -> bool | None:
        """Whether theta is known to be a global minimiser."""
        return self.judged.confirmed

    @property
    def proof(self) -> Proof | None:
        """The proof of a counterexample."""
        return self.judged.proof

    @property
    def code(self) -> str:
        """A script that builds the instance and prints its certificate."""
        return as_code(self.judged)

    @property
    def latex(self) -> str:
        """The instance as a LaTeX table."""
        return as_latex(self.judged)

    def save(self, path: str | Path) -> None:
        """Write the instance's certificate to one JSON file, for `verify` to recheck.

        Parameters
        ----------
        path : str or Path
            The file.
        """
        self.certificate.save(path)

    def _is_short(self) -> bool:
        return (
            self.problem.mdp.n_pairs * (self.problem.n_features + self.problem.mdp.branching)
            <= _LISTED_NUMBERS
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data, ready for JSON.

        Returns
        -------
        dict
            The check, its share, the counts, the certificate and, for a small instance, `code` and `latex`.
        """
        counts = {name: value for name, value in vars(self).items() if name != "judged"}
        listings = {name: getattr(self, name) if self._is_short() else None for name in ("code", "latex")}
        found = {"check": self.check.to_dict(), "share": self.check.share, "confirmed": self.confirmed}
        found |= {"proof": self.proof and self.proof.outcome, "problem": self.problem.describe()}
        return found | counts | listings | {"certificate": self.certificate.to_dict()}

    def _sentences(self) -> Iterator[str]:
        check, tried = self.check, f"{self.tried:,} candidates"
        share = "" if math.isnan(check.share) else f", a share of {check.share:.5g}"
        sides = f"{cell(check.value)} against {cell(check.bound)}{share}"
        if check.verdict == "violated":
            yield f"The claim is false on this instance, with {sides}. The search judged {tried}."
        else:
            yield f"None of {tried} violates the claim. That is no proof of it."
            if check.verdict in ("holds", "undecided"):
                yield f"The tightest instance has {sides}."
                yield from [check.explanation] * (check.verdict == "undecided")
            else:
                yield f"None even tests it: the best has the verdict {check.verdict}. {check.explanation}"
        yield f"The instance: {self.problem.describe()}."
        yield {
            None: f"Theta is what {self.certificate.solver} returns.",
            True: f"The global solver confirms that theta minimises the residual, to {GLOBAL_GAP:g}.",
            False: "That theta minimises the residual is not confirmed: the global solver could not tell.",
        }[self.confirmed]
        if self.proof:
            yield "The violation is proved in ball arithmetic."
        elif check.verdict == "violated":
            yield "To prove it, save it and run `lpmdp verify`, which needs the proof extra."
        if self.failed:
            yield f"{self.failed:,} of the candidates failed. The first said: {self.first_failure}"
        if self.interrupted:
            yield "The search was stopped early, and this is the best that it had."

    def parts(self) -> list[Part]:
        title = "Counterexample" if self.check.verdict == "violated" else "No counterexample found"
        parts: list[Part] = [Heading(f"{title}: {self.check.statement}"), *self._sentences()]
        if not self._is_short():
            return [*parts, "The instance is too large to list here; its saved certificate holds all of it."]
        return [*parts, "", Verbatim(self.code), "", Verbatim(self.latex)]
