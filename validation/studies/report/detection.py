"""How false a bound could have been without this study noticing."""

from pathlib import Path

import pandas as pd

from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.output.display import Command, Table
from lpmdp.validation.studies.report.commands import WHERE, quoted, with_code
from lpmdp.validation.studies.report.shared import Section, short, spare_factor
from lpmdp.validation.studies.rows import check_columns
from lpmdp.validation.studies.study_file import Study


def _search_command(claim: str, row: pd.Series, study: Study, folder: Path) -> str:
    """At the settings of the tightest row."""
    command = (
        f"lpmdp search {quoted(claim)} --discount {row['discount']:.15g} --p {row['p_asked']} --temperature "
        f"{row['temperature']:.15g}"
    )
    command += " --lookahead" * row["features"].endswith(" with lookahead") + " --also weights" * (
        row["weights"] != "uniform"
    )
    if row["solver"] in study.functions:
        command += f" --solver {row['solver']}{with_code(study, folder, [row['solver']])}"
    return str(command)


def detection(rows: pd.DataFrame, study: Study, folder: Path) -> Section:
    """For each inequality, its largest share and the search that tests it harder."""
    lines = []
    for (name, title), claim in zip(check_columns(study).items(), (*BOUNDS, *study.claims), strict=True):
        shares = rows[f"{name}_share"].where(rows[name].isin(["holds", "violated"]))
        if shares.notna().any():
            largest = shares.max()
            passed = (
                "it is violated"
                if (rows[name] == "violated").any()
                else f"{spare_factor(largest)} times smaller"
                if largest > 0
                else "0"
            )
            lines.append(
                [
                    title,
                    short(largest),
                    passed,
                    Command(_search_command(claim, rows.loc[shares.idxmax()], study, folder)),
                ]
            )
    text = (
        "A bound that holds on random problems may still be false. If the largest share is 0.4, then a "
        "right side 2.5 times smaller would have passed every row too. A search tunes a small MDP to make "
        f"the share as large as it can, and proves any counterexample that it finds. {WHERE}"
    )
    table = Table(
        ["inequality", "largest share", "a right side that would have passed", "a harder test"], lines
    )
    return Section(
        "How much this study could have detected",
        [text, table if lines else "No row has a share."],
        is_prose=True,
    )
