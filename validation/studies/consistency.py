"""What follows from a study's record without solving anything, and so shows an edited row."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lpmdp.validation.certificates.claims.language import BUILT_IN, Expression, evaluate, parse_claim
from lpmdp.validation.studies.plan import Plan
from lpmdp.validation.studies.rows import blank_row, check_columns
from lpmdp.validation.studies.study_file import Study
from lpmdp.validation.verdicts import Verdict

_FIGURE_ACCURACY = 1e-2  # a stored figure has at least three digits
_OPERATIONS: dict[str, Any] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power,
    "sqrt": np.sqrt, "log": np.log, "min": np.minimum, "max": np.maximum,
}  # fmt: skip
_SETTINGS = (
    "model", "instance", "discount", "features", "temperature", "weights", "p_asked", "solver", "method",
    "samples",
)  # fmt: skip
_AT_MOST = (
    ("best_error", "error"), ("centred_error", "error"), ("error", "sup_error"), ("residual", "sup_residual"),
    ("start_loss", "greedy_loss"), ("start_loss_low", "start_loss"), ("start_loss", "start_loss_high"),
    ("greedy_loss_low", "greedy_loss"), ("greedy_loss", "greedy_loss_high"),
)  # fmt: skip
Rules = Iterator[tuple[str, pd.Series]]  # what is wrong, and in which rows


def _figure(rows: pd.DataFrame, name: str) -> pd.Series:
    """A quantity of the claims in each row, or NaN if rows do not hold it."""
    if name == "horizon":
        return 1 / (1 - _figure(rows, "discount"))
    return rows.reindex(columns=[name])[name].astype(float)


def _value(rows: pd.DataFrame, side: Expression) -> pd.Series:
    def leaf(item: float | str) -> pd.Series:
        return _figure(rows, item) if isinstance(item, str) else pd.Series(item, rows.index)

    def apply(operation: str, *operands: pd.Series) -> pd.Series:
        function = _OPERATIONS[operation]
        return function(*operands) if len(operands) == 1 else functools.reduce(function, operands)

    return evaluate(side, leaf, apply)


def _apart(first: pd.Series, second: pd.Series) -> pd.Series:
    return (first - second).abs() > _FIGURE_ACCURACY * np.maximum(first.abs(), second.abs())


def _verdict_rules(rows: pd.DataFrame, study: Study) -> Rules:
    claims = *BUILT_IN.values(), *map(parse_claim, study.claims)
    verdicts = rows.reindex(columns=list(check_columns(study)))
    for name, claim in zip(verdicts, claims, strict=True):
        verdict, share = verdicts[name], _figure(rows, f"{name}_share")
        is_known = verdict.isin(list(Verdict)) | (verdict.isna() & (name == "residual_bound"))
        yield f"{name} is no verdict", ~is_known
        yield f"{name} is violated with a share below 1", (verdict == "violated") & (share < 1)
        left, right = (_value(rows, side) for side in claim.conclusion)
        # Errors at rounding level count as 0 in a verdict, and not in the figures.
        is_real = rows["refined"] != "exact"
        is_false = is_real & (((left > right) & _apart(left, right)) | (share > 1 + _FIGURE_ACCURACY))
        yield f"{name} holds with a share above 1", (verdict == "holds") & is_false
        is_met = pd.Series(True, rows.index)
        for smaller, larger in ((_value(rows, side) for side in premise) for premise in claim.premises):
            is_met &= is_real & (smaller < larger) & _apart(smaller, larger)
        yield f"the premise of {name} is met", (verdict == "premise_unmet") & is_met
        is_stated = (
            verdict.isin(["holds", "violated"]) & is_real & (left > 0) & (right > 0) & (right < np.inf)
        )
        yield f"{name} has no share", is_stated & share.isna()
        yield f"the share of {name} does not fit the figures", is_real & _apart(share * right, left)
    is_violated = (verdicts == "violated").any(axis=1)
    yield "the column 'violated' does not fit the verdicts", rows["violated"].fillna(False) != is_violated


def _figure_rules(rows: pd.DataFrame, study: Study) -> Rules:
    figure = functools.partial(_figure, rows)
    yield "the ratio is below 1", figure("ratio") < 1 - _FIGURE_ACCURACY
    yield (
        "the ratio is not error / best_error",
        _apart(figure("ratio") * figure("best_error"), figure("error")),
    )
    rate = figure("rate")
    yield (
        "the constant does not fit the rate",
        (rate < 0.999) & _apart(figure("constant"), (1 + rate) / (1 - rate)),
    )
    yield "p is not the one asked for", _apart(figure("p"), pd.to_numeric(rows["p_asked"], errors="coerce"))
    is_real = figure("ratio").notna()
    for smaller, larger in _AT_MOST:
        is_above = (figure(smaller) > figure(larger)) & _apart(figure(smaller), figure(larger))
        yield f"{smaller} is above {larger}", is_above & (is_real | ("loss" in smaller))
    from_threshold = figure("discount") ** (1 - figure("threshold") / figure("p"))
    yield "the rate does not fit the discount", (figure("discount") > 0) & _apart(rate, from_threshold)
    # Two readings of one file have the same name.
    if len({(section.layout, section.outcome) for section in study.mdp}) == 1:
        for name in "states", "pairs":
            usual = figure(name).groupby([rows["model"], rows["instance"]]).transform("median")
            yield f"{name} is not that of the other rows of its model", _apart(figure(name), usual)


def contradictions(rows: pd.DataFrame, study: Study) -> pd.Series:
    """By id, what is impossible about each certificate row that cannot be as it was computed."""
    rows = rows.set_index("id")
    found, has_failed = pd.Series(None, index=rows.index, dtype=object), rows["failure"].notna()
    found[has_failed & _figure(rows, "error").notna()] = "it failed, and yet has figures"
    done = rows[~has_failed]
    with np.errstate(all="ignore"):
        for reason, broken in (
            (*_verdict_rules(done, study), *_figure_rules(done, study)) if len(done) else ()
        ):
            found = found.fillna(pd.Series(reason, done.index[broken.to_numpy(bool)], dtype=object))
    return found.dropna()


def mislabelled(tables: dict[str, pd.DataFrame], plan: Plan) -> tuple[int, dict[str, str]]:
    """How many of the plan's rows there are, and by id how a row's settings differ from those of its job."""
    labels = {}
    for kind, table in tables.items():
        names = [name for name in _SETTINGS if name in table]
        for row_id, *values in table[["id", *names]].itertuples(index=False):
            labels[kind, row_id] = names, values
    present, found = 0, {}
    for job in (job for task in plan.tasks() for job in task if (job.kind, job.id) in labels):
        present += 1
        stored = dict(zip(*labels[job.kind, job.id], strict=True))
        if job.p in ("1", "inf") and (job.solver, stored.get("solver")) == ("newton", "cvxpy"):
            stored["solver"] = job.solver  # the row names the method that this one hands over to
        for name, value in blank_row(job).items():
            if name in _SETTINGS and value is not None and stored.get(name) != value:
                found[job.id] = f"{name} is stored as {stored.get(name)}, and its job has {value}"
    return present, found
