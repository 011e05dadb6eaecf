"""The sections on PVI, the convex baselines, the paper's other checks and learning from samples."""

import json
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from lpmdp.mdp import counted
from lpmdp.validation.learning.checks.chance import judge_failure_rate
from lpmdp.validation.output.display import Part, Table
from lpmdp.validation.output.plotting import COLOURS, new_figure
from lpmdp.validation.studies.report.shared import (
    Cell,
    Section,
    groups,
    median,
    share,
    short,
    table_by,
    varying,
)
from lpmdp.validation.verdicts import Check, Verdict


def _check_counts(rows: pd.DataFrame, statements: dict[str, str]) -> list[Part]:
    counts: Counter[tuple[str, str]] = Counter()
    for text, times in rows.get("verdicts", pd.Series(dtype=str)).value_counts().items():
        counts.update(dict.fromkeys(json.loads(text).items(), times))
    names = dict.fromkeys(name for name, _ in counts)
    lines = [
        [
            f"{name}: {statements[name]}" if name in statements else name,
            *(counts[name, verdict] for verdict in Verdict),
        ]
        for name in names
    ]
    total = f"{counted(len(rows), 'row')}, of which {rows['failure'].notna().sum():,} failed."
    return [total, Table(["check", *(verdict.value for verdict in Verdict)], lines)]


def _outcomes(rows: pd.DataFrame, axis: str) -> Table:
    rows = rows.assign(status=rows.get("status", pd.Series(index=rows.index, dtype=str)).fillna("failed"))

    def count(status: str) -> Cell:
        return lambda group: share(int((group["status"] == status).sum()), len(group))

    cells: dict[str, Cell] = {status: count(status) for status in sorted(rows["status"].unique())}
    return table_by(
        rows,
        axis,
        cells
        | {
            "median sup error": median("sup_error"),
            "median loss from the start": median("start_loss"),
            "median loss in the worst state": median("greedy_loss"),
        },
    )


def coverage(rows: pd.DataFrame) -> list[Check]:
    """For each method, whether the confidence radii miss more often than promised."""
    judged = rows.dropna(subset="radii_cover") if "radii_cover" in rows else rows[:0]
    # Discounts and features share their samples, so only one row for each draw is an independent trial.
    judged = judged.drop_duplicates(["model", "instance", "method", "samples"]) if len(judged) else judged
    return [
        judge_failure_rate(
            int((~group["radii_cover"]).sum()), len(group), float(group["delta"].iloc[0]), name=method
        )
        for method, group in (groups(judged, "method") if len(judged) else ())
    ]


def error_slope(rows: pd.DataFrame) -> float:
    """The slope of the log of the mean error of Q against the log of the sample size."""
    means = rows.groupby("samples")["q_error"].mean()
    means = means[(means > 0) & np.isfinite(means)]
    return float(np.polyfit(np.log(means.index), np.log(means), 1)[0]) if len(means) > 1 else np.nan


def learning_answer(rows: pd.DataFrame) -> str:
    """The finding on learning, in a sentence."""
    if "q_error" not in rows:
        return ""
    slopes = [
        f"N^{slope:.2f} for {method}"
        for method, group in groups(rows, "method")
        if not np.isnan(slope := error_slope(group))
    ]
    covered = rows["radii_cover"].dropna()
    text = f"In {len(rows):,} learning runs, {int(rows['violated'].sum()):,} violate a bound"
    text += (
        f" and the confidence radii cover in {share(int(covered.sum()), len(covered))}."
        if len(covered)
        else "."
    )
    return text + (f" The error of Q goes as {', '.join(slopes)}." if slopes else "")


def _learning(rows: pd.DataFrame, statements: dict[str, str]) -> Section:
    parts = _check_counts(rows, statements)
    if "q_error" not in rows:
        return Section("Learning from samples", parts)
    figure, (losses, errors) = new_figure(2, width=5.0, height=3.6)
    lines = []
    for index, (method, group) in enumerate(groups(rows, "method")):
        means = group.groupby("samples")[["loss", "loss_bound", "q_error"]].mean().astype(float)
        colour = COLOURS[index % len(COLOURS)]
        style = {
            "color": colour,
            "linestyle": "-",
            "marker": "so^vD"[index % 5],
            "markersize": 9 - index % 3 * 2,
        }
        losses.plot(means["loss"].where(means["loss"] > 0), label=method, **style)
        losses.plot(
            means["loss_bound"].replace(np.inf, np.nan),
            "--",
            color=colour,
            label="its bound" if index == 0 else None,
        )
        errors.plot(means["q_error"].where(means["q_error"] > 0), label=method, **style)
        lines += [[method, f"{samples:,}", *map(short, values)] for samples, values in means.iterrows()]
    for panel, label in ((losses, "mean loss of the policy"), (errors, "mean sup error of Q")):
        drawn = any(np.isfinite(line.get_ydata()).any() for line in panel.lines)
        panel.set(
            xlabel="samples per pair", ylabel=label, **({"xscale": "log", "yscale": "log"} if drawn else {})
        )
        panel.legend(frameon=False)
    parts += [f"Coverage for {check.name}: {check.verdict}. {check.explanation}" for check in coverage(rows)]
    for method, group in groups(rows, "method") if "status" in rows else ():
        for status, words in ("diverged", "diverged"), ("no fixed point", "found no fixed point"):
            if count := int((group["status"] == status).sum()):
                parts.append(f"The method {method} {words} in {counted(count, 'row')}.")
    parts += [
        "Means over instances; a loss of 0 is not drawn.",
        Table(["method", "samples", "loss", "bound", "error of Q"], lines[:200]),
    ]
    return Section("Learning from samples", parts, figure)


def sections(tables: dict[str, pd.DataFrame], statements: dict[str, str]) -> Iterator[Section]:
    """A section for each kind of row that the study has, other than certificates."""
    if "pvi" in tables:
        text = (
            "PVI projects each Bellman backup on the features, from theta = 0. A run is undecided if its "
            "steps ran out first. Medians leave out the runs that diverged."
        )
        yield Section(
            "Projected value iteration",
            [text, *(_outcomes(tables["pvi"], axis) for axis in varying(tables["pvi"], ["p_asked"]))],
        )
    if "programs" in tables:
        yield Section(
            "Convex baselines",
            [
                "The exact and the approximate linear program (LP). Each answer is checked from the data.",
                *_check_counts(tables["programs"], statements),
                _outcomes(tables["programs"], "features"),
            ],
        )
    if "lspi" in tables:
        yield Section("Least-squares policy iteration (LSPI)", [_outcomes(tables["lspi"], "features")])
    if "paper" in tables:
        yield Section("The paper's other statements", _check_counts(tables["paper"], statements))
    if "learning" in tables:
        yield _learning(tables["learning"], statements)
