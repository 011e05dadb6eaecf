"""Tell whether stored rows can be trusted: among themselves, and beside rows that were computed again."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.studies.rows import Row, check_columns
from lpmdp.validation.studies.store import OLD_FORMAT
from lpmdp.validation.studies.study_file import Study
from lpmdp.validation.studies.work import Finished, library_versions
from lpmdp.validation.verdicts import Verdict

# These say how a result was reached, which another machine may do otherwise.
_NOT_RESULTS = ("seconds", "converged", "iterations", "projection", "residual_lower_bound")
_AGREEMENT = 1e-6
_FIGURE_ACCURACY = 1e-2  # a stored figure has at least three digits


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _overstates(stored: Row, fresh: Row) -> Iterator[str]:
    """A solver may do better on another machine, and the global one has a time limit."""
    if stored.get("solver") != "global" or fresh.get("converged"):
        if stored.get("converged") and not fresh.get("converged"):
            yield "it is stored as converged, and now is not"
        if (stored.get("residual_lower_bound") or 0) > 1.01 * (fresh.get("residual_lower_bound") or 0):
            yield "its lower bound on the residual is stored higher than it is now"


def differences(finished: Finished, fresh: Row, rounding: float) -> list[str]:
    """How a stored row differs from the same row computed now."""
    stored, libraries = finished.row, finished.libraries or {OLD_FORMAT: "1"}
    is_old = OLD_FORMAT in libraries or libraries.get("lpmdp") != library_versions()["lpmdp"]
    if bool(stored["failure"]) != bool(fresh["failure"]):
        when = "when it was stored" if stored["failure"] else "now"
        return [f"it failed {when}: {stored['failure'] or fresh['failure']}"]
    found = list(_overstates(stored, fresh))
    is_whole = is_old or stored["failure"]
    found += [f"{name} is missing" for name in fresh if name not in (*stored, "statements") and not is_whole]
    for name, old in stored.items():
        if name in (*_NOT_RESULTS, "failure") or name not in fresh:
            continue
        if _is_missing(old) and (is_whole or _is_missing(fresh[name])):
            continue
        new = fresh[name].item() if hasattr(fresh[name], "item") else fresh[name]
        are_numbers = isinstance(old, int | float) and isinstance(new, int | float)
        allowed = rounding * (name.endswith(("error", "residual", "loss", "_low", "_high")))
        if not (math.isclose(old, new, rel_tol=_AGREEMENT, abs_tol=allowed) if are_numbers else old == new):
            old, new = (f"{value:.9g}" if isinstance(value, float) else value for value in (old, new))
            found.append(f"{name} is stored as {old} and is now {new}")
    return found


def _rules(rows: pd.DataFrame, study: Study) -> Iterator[tuple[str, pd.Series]]:
    checks = list(check_columns(study))
    figures = "ratio", "error", "best_error", "constant", "refined_constant"
    numbers = rows.reindex(columns=[*figures, *(f"{name}_share" for name in checks)]).astype(float)
    verdicts = rows.reindex(columns=checks)

    def apart(stated: str, first: str, second: str) -> pd.Series:
        return (numbers[stated] * numbers[second] - numbers[first]).abs() > _FIGURE_ACCURACY * numbers[first]

    for name in checks:
        is_known = verdicts[name].isin(list(Verdict)) | (verdicts[name].isna() & (name == "residual_bound"))
        yield f"{name} is no verdict", ~is_known
        share = numbers[f"{name}_share"]
        yield f"{name} is violated with a share below 1", (verdicts[name] == "violated") & (share < 1)
        yield (
            f"{name} holds with a share above 1",
            (verdicts[name] == "holds") & (share > 1.01) & (name in BOUNDS),
        )
    yield "the ratio is below 1", numbers["ratio"] < 1 - _FIGURE_ACCURACY
    yield "the ratio is not the error over the best error", apart("ratio", "error", "best_error")
    yield "the share of Theorem 10 does not fit the ratio", apart("theorem10_share", "ratio", "constant")
    yield (
        "the share of the refined bound does not fit the ratio",
        apart("refined_share", "ratio", "refined_constant"),
    )
    yield (
        "the column 'violated' does not fit the verdicts",
        rows["violated"].fillna(False) != (verdicts == "violated").any(axis=1),
    )


def contradictions(rows: pd.DataFrame, study: Study) -> pd.Series:
    """By id, what is impossible about each certificate row that cannot be as it was computed."""
    rows = rows[rows["failure"].isna()].set_index("id")
    found = pd.Series(None, index=rows.index, dtype=object)
    with np.errstate(invalid="ignore"):
        for reason, broken in _rules(rows, study):
            found = found.mask(broken.to_numpy(bool) & found.isna(), reason)
    return found.dropna()
