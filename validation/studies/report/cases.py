"""The rows that a reader should look at, each with the command that rebuilds it."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.output.display import Command, Heading, Part, Table
from lpmdp.validation.studies.report.commands import WHERE, with_code
from lpmdp.validation.studies.report.shared import PROBLEM, Section, short, varying
from lpmdp.validation.studies.rows import check_columns
from lpmdp.validation.studies.study_file import Study

_CASES = 10
Reason = Callable[[pd.Series], str]


def _lists(
    kind: str, rows: pd.DataFrame, study: Study, impossible: pd.Series
) -> Iterator[tuple[str, pd.DataFrame, Reason]]:
    def violations(row: pd.Series) -> str:
        titles = [title for name, title in check_columns(study).items() if row.get(name) == "violated"]
        return f"violates {', '.join(titles)}" if titles else "violated"

    def residuals(row: pd.Series) -> str:
        return f"residual {short(row['residual'])}; the best fit's is {short(row['best_residual'])}"

    of_kind = "" if kind == "certificate" else f" ({kind})"
    yield "Impossible", rows[rows["id"].isin(impossible.index)], lambda row: str(impossible[row["id"]])
    yield f"Violated{of_kind}", rows[rows["violated"].fillna(False).astype(bool)], violations
    if kind == "certificate":
        for name, title in check_columns(study).items():
            if name == "refined" or name not in BOUNDS:
                used = rows[rows[name] != "violated"].dropna(subset=(share := f"{name}_share"))
                used = used.sort_values(share, ascending=False, kind="stable")
                yield f"Tightest: {title}", used, lambda row, share=share: f"share {short(row[share])}"  # type: ignore[misc]
        for verdict in ("undecided", "premise_unmet"):
            yield verdict, rows[(rows[list(BOUNDS)] == verdict).any(axis=1)], residuals
    yield f"Failed{of_kind}", rows[rows["failure"].notna()], lambda row: str(row["failure"][:300])


def cases(tables: dict[str, pd.DataFrame], study: Study, folder: Path, impossible: pd.Series) -> Section:
    """A problem is listed once, with all the solvers that share its place in a list."""
    parts: list[Part] = []
    for kind, rows in tables.items():
        axes = (
            *varying(rows, ["model"]),
            *["instance"] * (rows["instance"].nunique() > 1),
            "method",
            "samples",
        )
        has_solvers = "solver" in rows and rows["solver"].nunique() > 1
        for title, found, reason in _lists(kind, rows, study, impossible):
            keys = [name for name in (*PROBLEM, "method", "samples") if name in found]
            problems, lines = found.groupby(keys, dropna=False, sort=False).ngroup(), []
            for number in problems.unique()[:_CASES]:
                row = (same := found[problems == number]).iloc[0]
                case = ", ".join(
                    f"{name.removesuffix('_asked')} {row[name]}" for name in axes if pd.notna(row.get(name))
                )
                case += f"; by {', '.join(same['solver'])}" if has_solvers else ""
                code = with_code(
                    study, folder, [row["model"], str(row["features"]).split()[0], row.get("solver")]
                )
                lines.append([Command(f"lpmdp replay . {row['id']}{code}"), case, reason(row)])
            if lines:
                count = f", {_CASES} of {total:,} problems" if (total := problems.nunique()) > _CASES else ""
                parts += [Heading(title + count), Table(["command", "case", "finding"], lines)]
    everything = f"lpmdp verify .{with_code(study, folder, study.functions)}"
    text = (
        f"{WHERE} A replay rebuilds one row and compares it with the stored one. Where several solvers "
        "share a case, the command and the finding are for the first."
    )
    recheck = Table(
        ["command", "what it does"],
        [
            [Command(everything), "recomputes and proves a sample of the rows"],
            [Command(f"{everything} --all"), "the same for every row"],
        ],
    )
    return Section("Cases to look at, and how to recheck them", [text, recheck, *parts], is_prose=True)
