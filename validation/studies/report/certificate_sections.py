"""The sections on certificates."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter

from lpmdp.mdp import counted
from lpmdp.validation import catalog
from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.output.display import Table
from lpmdp.validation.output.plotting import COLOURS, new_figure
from lpmdp.validation.studies.report.shared import (
    PROBLEM,
    Cell,
    Section,
    groups,
    mean_interval,
    median,
    share,
    short,
    spare_factor,
    table_by,
    varying,
)
from lpmdp.validation.studies.rows import check_columns
from lpmdp.validation.studies.study_file import Study
from lpmdp.validation.verdicts import Verdict

_CONSTANTS = {"refined_constant": "refined constant", "constant": "C(p)"}
_MOST_POINTS = 1500
_FIGURES = (
    "ratio", "zero_ratio", "constant", "refined_constant", "error", "sup_error", "centred_error", "residual",
    "greedy_loss", "start_loss", "random_start_loss", "boltzmann_loss", "seconds", "premise_met", "converged",
    "best_error", "best_residual",
)  # fmt: skip


def completed(rows: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The rows with every column that the sections read, even if all of them failed or are older than it."""
    checks = list(check_columns(study))
    numbers = [*_FIGURES, *(f"{name}_share" for name in checks)]
    verdicts = rows.reindex(columns=checks).astype(object).mask(rows["failure"].notna(), "failed", axis=0)
    is_random = {model: study.is_random(model, catalog.MODELS) for model in rows["model"].unique()}
    # Instances of a fixed model differ in their features only, so together they are one MDP.
    draw = rows["instance"].where(rows["model"].map(is_random), 0)
    return rows.assign(**rows.reindex(columns=numbers).astype(float), **verdicts, draw=draw)


def verdict_table(rows: pd.DataFrame, study: Study) -> Table:
    """Counts for each bound and solver, and the largest share of the bound that any instance used."""
    outcomes = [*(verdict.value for verdict in Verdict), "failed"]
    lines = [
        [
            title,
            solver,
            len(group),
            *(int((group[name] == outcome).sum()) for outcome in outcomes),
            short(group[f"{name}_share"].max()),
        ]
        for name, title in check_columns(study).items()
        for solver, group in groups(rows.dropna(subset=name), "solver")
    ]
    return Table(["bound", "solver", "rows", *outcomes, "largest share"], lines)


def _claim_answer(rows: pd.DataFrame, column: str, title: str, text: str) -> str:
    violated, held = (
        int(rows[column].isin(verdicts).sum()) for verdicts in (["violated"], ["holds", "exact"])
    )
    found = f"is violated in {violated:,} of" if violated else f"is never violated, and holds in {held:,} of"
    largest = rows[f"{column}_share"].max()
    used = f"; its largest share is {short(largest)}" if pd.notna(largest) else ""
    return f"{title} ({text}) {found} {counted(len(rows), 'certificate')}{used}."


def answer(rows: pd.DataFrame, study: Study) -> str:
    """The finding, in a few sentences, after one for each of the user's claims."""
    if (rows := rows[rows["failure"].isna()]).empty:
        return "There is no certificate, so nothing was tested."
    own = zip(list(check_columns(study).items())[len(BOUNDS) :], study.claims, strict=True)
    sentences = [_claim_answer(rows, *named, text) for named, text in own]
    violated = int((rows[list(BOUNDS)] == "violated").any(axis=1).sum())
    bound = "built-in bound" if sentences else "bound"
    opening = f"A {bound} is violated in {violated:,} of" if violated else f"No {bound} is violated in"
    held = [int(rows[name].isin(["holds", "exact"]).sum()) for name in ("theorem10", "refined")]
    applies = int((rows["theorem10"] != "out_of_regime").sum())
    paper = (
        f"holds in {held[0]:,} of the {applies:,} within its regime" if applies else "applies to none of them"
    )
    sentences.append(f"{opening} {counted(len(rows), 'certificate')}.")
    sentences.append(f"Theorem 10 {paper}, and the refined bound holds in {held[1]:,} of all {len(rows):,}.")
    if pd.notna(ratio := rows["ratio"][rows["refined"] == "holds"].max()):
        factor = spare_factor(rows["refined_share"].max())
        sentences.append(
            f"There the error is at most {short(ratio)} times the best, and a refined constant {factor} "
            "times smaller would have passed too."
        )
    for name in "premise_unmet", "undecided":
        if count := int((rows[list(BOUNDS)] == name).any(axis=1).sum()):
            sentences.append(f"{count:,} {'is' if count == 1 else 'are'} {name}.")
    return " ".join(sentences)


def _draw_ratios(panel: Any, rows: pd.DataFrame, axis: str) -> None:
    found = [(label, group) for label, group in groups(rows, axis) if (group["ratio"] > 0).any()]
    samples, places = [group["ratio"].dropna() for _, group in found], range(1, len(found) + 1)
    panel.boxplot(
        samples, whis=(0, 100), widths=0.3, medianprops={"color": COLOURS[0]}, label="observed ratio"
    )
    for offset, (name, label) in enumerate(_CONSTANTS.items(), 1):
        # A constant that only some rows have would stand beside figures for other rows.
        ends = [
            group[name].quantile([0, 0.5, 1]) if group[name].notna().all() else [np.nan] * 3
            for _, group in found
        ]
        low, middle, high = np.transpose(ends)
        style = {
            "fmt": "ov"[offset - 1],
            "color": COLOURS[3 - offset],
            "label": label if np.isfinite(middle).any() else None,
        }
        panel.errorbar(np.add(places, 0.12 + 0.13 * offset), middle, [middle - low, high - middle], **style)
    slant = {"rotation": 30, "ha": "right"} if sum(len(label) for label, _ in found) > 40 else {}
    panel.set_xticks(places, [label[-28:] for label, _ in found], parse_math=False, **slant)
    panel.set(yscale="log", title=f"by {axis.removesuffix('_asked')}", ylabel="error / best error")


def _ratios(rows: pd.DataFrame) -> Section:
    rows = rows.assign(constant=rows["constant"].replace(np.inf, np.nan))
    axes, figure = varying(rows), None
    if axes:
        figure, panels = new_figure(min(len(axes), 2), (len(axes) + 1) // 2, width=5.0, height=3.4)
        for panel, axis in itertools.zip_longest(panels, axes):
            _draw_ratios(panel, rows, axis) if axis else panel.remove()
        entries = {
            label: handle
            for panel in panels
            for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
        }
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=3, frameon=False)

    def in_regime(cell: Cell) -> Cell:
        return lambda group: cell(group.dropna(subset="constant"))

    cells = {"median ratio": median("ratio"), "largest ratio": lambda group: short(group["ratio"].max())}
    cells |= {"median refined constant": median("refined_constant"), "rows in the regime": in_regime(len)}
    cells |= {
        "their median refined constant": in_regime(median("refined_constant")),
        "their median C(p)": median("constant"),
    }
    text = (
        "These are the rows whose premise is met and whose best error is not 0. Each row has its own "
        "constants, so ranges may overlap although no row's ratio exceeds its constants. C(p) exists only "
        "in the regime, so the last two columns compare the constants on those rows alone."
    )
    legend = (
        "Boxes show the ratio's quartiles and range, and bars a constant's median and range. C(p) is drawn "
        "where every row has one."
    )
    tables = [table_by(rows, axis, cells) for axis in axes or ["p_asked"]]
    return Section(
        "The observed ratio against the constants", [*[legend] * bool(axes), text, *tables], figure
    )


def _errors(rows: pd.DataFrame) -> Section:
    rows = rows[(rows["best_error"] > 0) & (rows["error"] > 0) & rows["ratio"].notna()]
    solvers = list(groups(rows, "solver"))
    figure, panels = new_figure(min(len(solvers), 3), (len(solvers) + 2) // 3, width=3.6, height=3.4)
    ends = rows["best_error"].min() / 1.5, rows["error"].max() * 1.5
    for panel, (solver, group) in zip(panels, solvers, strict=False):
        group = group.sort_values("ratio")  # an even choice by ratio keeps both extremes
        shown = group.iloc[np.unique(np.linspace(0, len(group) - 1, _MOST_POINTS).round().astype(int))]
        panel.plot(ends, ends, color="grey", linewidth=0.8)
        panel.scatter(shown["best_error"], shown["error"], s=10, alpha=0.6, color=COLOURS[0], linewidths=0)
        panel.set(xscale="log", yscale="log", xlabel="best error", ylabel="the solver's error")
        panel.set_title(solver, parse_math=False)
        if ends[1] < 30 * ends[0]:
            for axis in panel.xaxis, panel.yaxis:
                axis.set(
                    major_locator=LogLocator(subs=(1, 2, 5)),
                    major_formatter="{x:g}",
                    minor_formatter=NullFormatter(),
                )
    for spare in panels[len(solvers) :]:
        spare.remove()
    by_cvxpy = int((rows["projection"] == "cvxpy").sum())
    text = (
        f"Each point is a row, up to {_MOST_POINTS:,} for a solver. No point can lie below the line. The "
        f"best error was computed by CVXPY in {share(by_cvxpy, len(rows))} of these rows, and by Newton's "
        "method in any others. Either way a dual vector proves it."
    )
    return Section("Each solver's error against the best error", [text], figure)


def _informativeness(rows: pd.DataFrame) -> Section:
    def zero_meets(group: pd.DataFrame, constant: str = "refined_constant") -> str:
        return share(int((group["zero_ratio"] <= group[constant]).sum()), len(group))

    rows = rows[rows["zero_ratio"].notna()]  # where the best error is 0, there is no ratio
    in_regime = rows[np.isfinite(rows["constant"])]
    rows = rows.assign(offset_free=(rows["centred_error"] / rows["error"]).where(rows["ratio"].notna()))
    cells = {
        "theta = 0 meets the refined bound": zero_meets,
        "median ratio at theta = 0": median("zero_ratio"),
    }
    cells |= {
        "median ratio": median("ratio"),
        "median share of error left without its offset": median("offset_free"),
    }
    text = (
        f"Theta = 0 meets the refined bound in {zero_meets(rows)} of the rows, and Theorem 10 in "
        f"{zero_meets(in_regime, 'constant')} of those in its regime. "
        "There, a bound that "
        "holds says little about the solver. A constant offset of Q counts as error but changes no policy."
    )
    return Section("How informative the check was", [text, table_by(rows, "features", cells)])


def _solvers(rows: pd.DataFrame) -> Section:
    least = rows.groupby(list(PROBLEM), dropna=False)["residual"].transform("min")
    rows = rows.assign(lowest=(rows["residual"] <= least * (1 + 1e-6)) | (rows["refined"] == "exact"))

    def count(name: str) -> Cell:
        return lambda group: share(int(group[name].sum()), len(group))

    cells: dict[str, Cell] = {
        "median residual": median("residual"),
        "lowest residual, to 1e-6": count("lowest"),
    }
    cells |= {
        "premise met": count("premise_met"),
        "converged": lambda group: count("converged")(group) if group["converged"].notna().any() else "-",
        "median seconds": median("seconds"),
    }
    text = "Seconds are for the solver and its certificate, without the shared ground truth."
    return Section("The solvers side by side", [text, table_by(rows, "solver", cells)])


def paired_differences(rows: pd.DataFrame, column: str, first: str, second: str) -> pd.Series:
    """For each independent MDP, the mean change of a column from one p to another, all else equal."""
    keys = ["model", "instance", "discount", "features", "temperature", "weights", "solver"]
    pairs = rows[rows["p_asked"] == first].merge(rows[rows["p_asked"] == second], on=keys)
    change = (pairs[f"{column}_y"] - pairs[f"{column}_x"]).dropna()
    return change.groupby([pairs["model"], pairs["draw_x"]]).mean()


def _paired(rows: pd.DataFrame) -> Iterator[Section]:
    asked = set(rows["p_asked"])
    labels = [label for label, _ in groups(rows, "p_asked") if label in asked]
    lines = []
    for first, second in itertools.product(labels[:1], labels[1:]):
        changes = [
            paired_differences(rows, name, first, second)
            for name in ("sup_error", "start_loss", "greedy_loss")
        ]
        if len(changes[0]):
            lines.append([f"{first} to {second}", len(changes[0]), *map(mean_interval, changes)])
    text = (
        "The mean change on the same MDP, features and solver, with a 95% interval over independent MDPs. "
        "Negative is better. The error is in the sup norm, which all p share. "
        "A smaller error need not give a better policy."
    )
    if lines:
        yield Section(
            "Paired comparisons across p",
            [
                text,
                Table(["p", "MDPs", "sup error", "loss from the start", "loss in the worst state"], lines),
            ],
        )


def sections(rows: pd.DataFrame, study: Study) -> Iterator[Section]:
    """The table of verdicts, and then the sections on the figures of certificates."""
    yield Section("Verdicts", [verdict_table(rows, study)])
    if len(met := rows[(rows["premise_met"] == 1) & rows["ratio"].notna()]):
        yield _ratios(met)
    if ((rows["ratio"] > 0) & (rows["best_error"] > 0) & (rows["error"] > 0)).any():
        yield _errors(rows)
        yield _informativeness(rows)
    yield _solvers(rows)
    yield from _paired(rows)
