"""The sections on certificates. Failed rows count in every denominator."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from lpmdp.validation import catalog
from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.output.display import Table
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
from lpmdp.validation.studies.rows import check_columns
from lpmdp.validation.studies.study_file import Study
from lpmdp.validation.verdicts import Verdict

_CONSTANTS = {"refined_constant": "refined constant", "constant": "C(p)"}
_FIGURES = (
    "ratio", "zero_ratio", "constant", "refined_constant", "error", "sup_error", "centred_error", "residual",
    "greedy_loss", "boltzmann_loss", "seconds", "premise_met", "converged",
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
    return f"{title} ({text}) {found} {len(rows):,} certificates{used}. "


def answer(rows: pd.DataFrame, study: Study) -> str:
    """The finding, in a sentence or two, after one for each of the user's claims."""
    own = zip(list(check_columns(study).items())[len(BOUNDS) :], study.claims, strict=True)
    claims = "".join(_claim_answer(rows, *named, text) for named, text in own)
    total, violated = len(rows), int((rows[list(BOUNDS)] == "violated").any(axis=1).sum())
    bound = "built-in bound" if claims else "bound"
    opening = f"A {bound} is violated in {violated:,} of" if violated else f"No {bound} is violated in"
    held = [int(rows[name].isin(["holds", "exact"]).sum()) for name in ("theorem10", "refined")]
    applies = int((~rows["theorem10"].isin(["out_of_regime", "failed"])).sum())
    ratio = (
        f"; the error is at most {short(rows['ratio'].max())} times the best"
        if rows["ratio"].notna().any()
        else ""
    )
    left = {
        name: int((rows[list(BOUNDS)] == name).any(axis=1).sum()) for name in ("premise_unmet", "undecided")
    }
    others = "".join(
        f" {count:,} {'is' if count == 1 else 'are'} {name}." for name, count in left.items() if count
    )
    return (
        f"{claims}{opening} {total:,} certificates. "
        f"Theorem 10 holds in {held[0]:,} of the {applies:,} within its regime, "
        f"and the refined bound in {held[1]:,} of all {total:,}{ratio}.{others}"
    )


def _ratios(rows: pd.DataFrame) -> Section:
    rows = rows[rows["premise_met"] == 1].assign(
        constant=lambda table: table["constant"].replace(np.inf, np.nan)
    )
    axes = varying(rows, always=("p_asked", "discount", "features", "weights"))
    figure, panels = new_figure(2, (len(axes) + 1) // 2, width=5.0, height=3.2)
    for spare in panels[len(axes) :]:
        spare.remove()
    cells = {"median ratio": median("ratio"), "largest ratio": lambda group: short(group["ratio"].max())}
    cells |= {"median greedy loss": median("greedy_loss")}
    cells |= {"median C(p)": median("constant"), "median refined constant": median("refined_constant")}
    for panel, axis in zip(panels, axes, strict=False):
        found = [(label, group) for label, group in groups(rows, axis) if (group["ratio"] > 0).any()]
        if found:
            samples, places = [group["ratio"].dropna() for _, group in found], range(1, len(found) + 1)
            panel.boxplot(
                samples, whis=(0, 100), widths=0.3, medianprops={"color": COLOURS[0]}, label="observed ratio"
            )
            for offset, (name, label) in enumerate(_CONSTANTS.items(), 1):
                low, middle, high = np.transpose([group[name].quantile([0, 0.5, 1]) for _, group in found])
                beside, ranges = np.add(places, 0.12 + 0.13 * offset), [middle - low, high - middle]
                panel.errorbar(
                    beside, middle, ranges, fmt="ov"[offset - 1], color=COLOURS[3 - offset], label=label
                )
            slant = {"rotation": 30, "ha": "right"} if sum(len(label) for label, _ in found) > 40 else {}
            panel.set_xticks(places, [label[-24:] for label, _ in found], parse_math=False, **slant)
            panel.set(yscale="log", title=f"by {axis.removesuffix('_asked')}", ylabel="error / best error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    text = (
        "Rows whose premise is met. Boxes show the ratio's quartiles and range, and bars the constants' "
        "median and range. Each row has its own constants, so the ranges may overlap. "
        "C(p) exists only in its regime."
    )
    return Section(
        "The observed ratio against the constants",
        [text, *(table_by(rows, axis, cells) for axis in axes)],
        figure,
    )


def _informativeness(rows: pd.DataFrame) -> Section:
    def zero_meets(group: pd.DataFrame, constant: str = "refined_constant") -> str:
        return share(int((group["zero_ratio"] <= group[constant]).sum()), len(group))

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
    problem = ["model", "instance", "discount", "features", "temperature", "weights", "p_asked"]
    least = rows.groupby(problem, dropna=False)["residual"].transform("min")
    rows = rows.assign(lowest=(rows["residual"] <= least * (1 + 1e-6)) | (rows["refined"] == "exact"))

    def count(name: str) -> Cell:
        return lambda group: share(int(group[name].sum()), len(group))

    cells: dict[str, Cell] = {
        "median residual": median("residual"),
        "lowest residual, to 1e-6": count("lowest"),
    }
    cells |= {
        "premise met": count("premise_met"),
        "converged": count("converged"),
        "median seconds": median("seconds"),
    }
    text = "Seconds are for the solver and its certificate, without the shared ground truth."
    return Section("The solvers side by side", [text, table_by(rows, "solver", cells)])


def mean_interval(values: pd.Series) -> str:
    """The mean and its 95% Student interval, from one value for each independent MDP."""
    if len(values) < 2:
        return f"{short(values.mean())} (no interval)"
    radius = special.stdtrit(len(values) - 1, 0.975) * values.sem()
    return f"{values.mean():.3g} [{values.mean() - radius:.3g}, {values.mean() + radius:.3g}]"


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
            for name in ("sup_error", "greedy_loss", "boltzmann_loss")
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
            [text, Table(["p", "MDPs", "error", "greedy loss", "Boltzmann loss"], lines)],
        )


def sections(rows: pd.DataFrame, study: Study) -> Iterator[Section]:
    """Every section on certificates but the cases."""
    legend = "A share is the left side over the right side. premise_unmet means that theta was no minimiser."
    yield Section("Verdicts", [legend, verdict_table(rows, study)])
    if rows["ratio"].notna().any():
        yield _ratios(rows)
        yield _informativeness(rows)
    yield _solvers(rows)
    yield from _paired(rows)
