"""Compare a stored row with the same row computed now, and tell an edit from a method that has changed."""

import math
from collections.abc import Iterator
from typing import Any

from lpmdp.validation.certificates.proof.outcomes import INCONCLUSIVE, PROVED, REFUTED
from lpmdp.validation.studies.rows import Row
from lpmdp.validation.studies.store import OLD_FORMAT
from lpmdp.validation.studies.work import Finished, library_versions

_AGREEMENT = 1e-6
# These say how a result was reached, which another machine may do otherwise.
_NOT_RESULTS = ("seconds", "converged", "iterations", "projection", "residual_lower_bound", "failure")
_NOT_IN_EVERY_VERSION = (
    "residual_bound", "residual_bound_share", "residual_constant", "sup_residual", "start_loss", "status",
    "random_start_loss", "start_loss_low", "start_loss_high", "greedy_loss_low", "greedy_loss_high",
)  # fmt: skip
# No method has a say in these.
_OF_THE_PROBLEM = {
    "discount", "states", "pairs", "p", "threshold", "rate", "constant", "refined_constant",
    "residual_constant", "best_error", "zero_ratio", "random_start_loss",
}  # fmt: skip
_OF_THETA = {"error", "sup_error", "residual", "sup_residual"}
_VERDICTS = {"theorem10", "theorem11", "refined", "residual_bound"}


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _shown(value: Any) -> str:
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def is_earlier(libraries: dict[str, str] | None) -> bool:
    """Whether a row or a run with these library versions comes from another lpmdp than this one."""
    return not libraries or OLD_FORMAT in libraries or libraries.get("lpmdp") != library_versions()["lpmdp"]


def _overstates(stored: Row, fresh: Row) -> Iterator[tuple[str, str]]:
    """A solver may do better on another machine, and the global one has a time limit."""
    if stored.get("solver") != "global" or fresh.get("converged"):
        if stored.get("converged") and not fresh.get("converged"):
            yield "converged", "it is stored as converged, and now is not"
        if (stored.get("residual_lower_bound") or 0) > 1.01 * (fresh.get("residual_lower_bound") or 0):
            yield "residual_lower_bound", "its lower bound on the residual is stored higher than it is now"


class Agreement:
    """How a stored row differs from a fresh one, whose errors are rounding below `rounding`.

    Attributes
    ----------
    differences
        A sentence for each column that differs.
    """

    def __init__(self, finished: Finished, fresh: Row, rounding: float, has_own_solver: bool) -> None:
        self.job, self.stored, self.fresh, self.rounding = finished.job, finished.row, fresh, rounding
        self.is_earlier, self.has_own_solver = is_earlier(finished.libraries), has_own_solver
        self.differences = dict(self._differences())

    def _agree(self, name: str, tolerance: float = _AGREEMENT) -> bool:
        old, new = self.stored.get(name), self.fresh.get(name)
        new = new.item() if new is not None and hasattr(new, "item") else new
        if _is_missing(old) or _is_missing(new):
            return _is_missing(old) and _is_missing(new)
        if isinstance(old, int | float) and isinstance(new, int | float):
            allowed = self.rounding * name.endswith(("error", "residual", "loss", "_low", "_high"))
            return math.isclose(old, new, rel_tol=tolerance, abs_tol=allowed)
        return bool(old == new)

    def _differences(self) -> Iterator[tuple[str, str]]:
        stored, fresh = self.stored, self.fresh
        if bool(stored["failure"]) != bool(fresh["failure"]):
            when = "when it was stored" if stored["failure"] else "now"
            yield "failure", f"it failed {when}: {stored['failure'] or fresh['failure']}"
            return
        yield from _overstates(stored, fresh)
        for name in fresh:
            may_lack = stored["failure"] or (self.is_earlier and name in _NOT_IN_EVERY_VERSION)
            if name == "statements" or (may_lack and _is_missing(stored.get(name))):
                continue
            if name not in stored:
                yield name, f"{name} is missing"
            elif name not in _NOT_RESULTS and not self._agree(name):
                yield name, f"{name} is stored as {_shown(stored[name])} and is now {_shown(fresh[name])}"

    @property
    def of_users_functions(self) -> list[str]:
        """The differences that only another model, other features or another solver of the user's explain."""
        if self._weights_may_have_changed():
            return []
        columns = _OF_THE_PROBLEM | {"failure", "q_error"} | (_OF_THETA if self.has_own_solver else set())
        return [text for name, text in self.differences.items() if name in columns]

    def _weights_may_have_changed(self) -> bool:
        """Some weights follow one optimal policy, and up to 0.2.0 rounding chose among its tied actions."""
        follow_optimum = "optimal" in (self.job.weights or "")
        return self.is_earlier and follow_optimum and bool(self.differences.keys() & _OF_THE_PROBLEM)

    def _method_may_have_changed(self) -> bool:
        """Whether a difference is one that an earlier lpmdp could honestly have stored."""
        stored, fresh, changed = self.stored, self.fresh, self.differences.keys()
        if not self.is_earlier or fresh["failure"]:
            return False
        if self._weights_may_have_changed():
            return True
        if changed & _OF_THE_PROBLEM or (self.has_own_solver and changed & _OF_THETA):
            return False
        if self.job.kind != "certificate" or stored["failure"]:
            return True
        # If four of theta's five figures are as stored, it is the same theta, and the fifth must be too.
        if sum(self._agree(name, 1e-9) for name in (*_OF_THETA, "centred_error")) >= 4:
            return not changed & _OF_THETA and ("best_residual" in changed or not changed & _VERDICTS)
        return "residual" not in changed or bool(fresh["residual"] < (stored["residual"] or 0))

    def outcome(self) -> tuple[str, str]:
        """The outcome for the claim that the row is as stored, and its reason."""
        found = "; ".join(list(self.differences.values())[:4])
        if not found:
            return PROVED, ""
        if not self._method_may_have_changed():
            return REFUTED, found
        cause = "the method has changed since"
        changed = self.differences.keys()
        if self.job.kind == "certificate" and changed & _OF_THETA and not changed & _OF_THE_PROBLEM:
            verb = "beats" if "residual" in changed else "matches"
            cause = f"the method now finds another theta, which {verb} the stored residual"
        return INCONCLUSIVE, f"an earlier lpmdp stored it, and {cause}: {found}"
