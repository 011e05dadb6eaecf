"""Write a study's report into its folder: one HTML page, CSV, JSON and a LaTeX table."""

from __future__ import annotations

import base64
import io
import json
import shlex
from collections.abc import Iterator
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from lpmdp.errors import InputError
from lpmdp.io.formats.writing import write_text, writing
from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.output.display import Heading, Part, Table, to_html
from lpmdp.validation.output.strict_json import plain
from lpmdp.validation.studies.plan import KINDS, Plan
from lpmdp.validation.studies.report import certificate_sections, method_sections
from lpmdp.validation.studies.report.shared import Section, short, varying
from lpmdp.validation.studies.rows import check_columns
from lpmdp.validation.studies.store import check_report_files, open_store, study_json
from lpmdp.validation.studies.study_file import Study

VERSION = 1
_CASES = 10


class Summary(NamedTuple):
    """The outcome of a study's report.

    Attributes
    ----------
    answer : str
        The sentences with which the report opens.
    violated, failed : int
        The number of violated bounds, and of rows that failed.
    page : Path
        The HTML file.
    """

    answer: str
    violated: int
    failed: int
    page: Path


def _case_lists(kind: str, rows: pd.DataFrame, study: Study) -> Iterator[tuple[str, pd.DataFrame, Any]]:
    def violations(row: pd.Series) -> str:
        titles = [title for name, title in check_columns(study).items() if row.get(name) == "violated"]
        return f"violates {', '.join(titles)}" if titles else "violated"

    yield f"Violated ({kind})", rows[rows["violated"].astype(bool)], violations
    if kind == "certificate":
        used = rows.dropna(subset="refined_share").sort_values(
            "refined_share", ascending=False, kind="stable"
        )
        yield (
            "Tightest",
            used[:_CASES],
            lambda row: f"uses {short(row['refined_share'])} of the refined bound",
        )
        for verdict in ("undecided", "premise_unmet"):
            found = rows[(rows[list(BOUNDS)] == verdict).any(axis=1)]
            yield (
                verdict,
                found,
                lambda row: (
                    f"residual {short(row['residual'])}; the best fit's is {short(row['best_residual'])}"
                ),
            )
    yield f"Failed ({kind})", rows[rows["failure"].notna()], lambda row: row["failure"][:300]


def _cases(tables: dict[str, pd.DataFrame], folder: str, study: Study) -> Section:
    parts: list[Part] = []
    files = dict.fromkeys(record.file or "FILE.py" for record in study.functions.values())
    code = "".join(f" --with {shlex.quote(file)}" for file in files)
    for kind, rows in tables.items():
        axes = *varying(rows, ["model"]), "instance", "solver", "method", "samples"
        for title, found, reason in _case_lists(kind, rows, study):
            lines = []
            for _, row in found[:_CASES].iterrows():
                names = (name for name in axes if pd.notna(row.get(name)))
                case = ", ".join(f"{name.removesuffix('_asked')} {row[name]}" for name in names)
                lines.append([f"lpmdp replay {shlex.quote(folder)} {row['id']}{code}", case, reason(row)])
            if lines:
                count = f", {_CASES} of {len(found):,}" if len(found) > _CASES else ""
                parts += [Heading(title + count), Table(["command", "case", "finding"], lines)]
    return Section("Cases to look at", parts or ["There are none."])


def _picture(figure: Any) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return base64.b64encode(buffer.getvalue()).decode()


def _latex(table: Table) -> str:
    """Its text is this package's own or a function's name, so only the underscores need care."""
    lines = [" & ".join(map(str, line)).replace("_", " ") + r" \\" for line in (table.header, *table.rows)]
    columns = "ll" + "r" * (len(table.header) - 2)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            lines[0],
            r"\hline",
            *lines[1:],
            r"\hline",
            r"\end{tabular}",
            "",
        ]
    )


def _write_csv(rows: pd.DataFrame, path: Path) -> None:
    """Users' text that a spreadsheet would run as a formula gets an apostrophe in front."""
    names = [
        name
        for name in ("model", "features", "weights", "failure")
        if name in rows and rows[name].notna().any()
    ]
    safe = rows.assign(
        **{name: rows[name].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True) for name in names}
    )
    with writing(path, "utf-8") as file:
        safe.to_csv(file, index=False)


def _write_json(head: dict[str, Any], tables: dict[str, pd.DataFrame], path: Path) -> None:
    """Each row becomes a dictionary only as it is written, so that a large study is not held twice."""

    def record(columns: list[str], values: tuple[Any, ...]) -> Any:
        return plain(dict(zip(columns, values, strict=True)))

    rows = {
        kind: [
            partial(record, table.columns, row)
            for row in table.astype(object).where(table.notna(), None).values
        ]
        for kind, table in tables.items()
    }
    with writing(path, "utf-8") as file:
        json.dump(plain(head) | rows, file, default=lambda make_record: make_record())


def write_report(folder: str | Path) -> Summary:
    """Write a study's HTML page, its rows as CSV and JSON, and a LaTeX table into its folder.

    Parameters
    ----------
    folder : str or Path
        The study's folder.

    Returns
    -------
    Summary
        The report's answer, and the path of the page.
    """
    with open_store(folder) as store:
        stored, last = {kind: rows for kind in KINDS if len(rows := store.frame(kind))}, store.last_run()
    if not stored or last is None:
        raise InputError(f"{folder} has no finished rows yet")
    (study, _, libraries), out, tables = last, Path(folder), dict(stored)
    check_report_files(out, study, stored)
    sentences, sections = [], list[Section]()
    if "certificate" in tables:
        rows = tables["certificate"] = certificate_sections.completed(tables["certificate"], study)
        sentences.append(certificate_sections.answer(rows, study))
        sections += certificate_sections.sections(rows, study)
        write_text(out / "verdicts.tex", _latex(certificate_sections.verdict_table(rows, study)))
    others = sum(int(rows["violated"].sum()) for kind, rows in tables.items() if kind != "certificate")
    if "learning" in tables:
        sentences.append(method_sections.learning_answer(tables["learning"]))
        others += sum(check.verdict == "violated" for check in method_sections.coverage(tables["learning"]))
    failed = sum(int(rows["failure"].notna().sum()) for rows in tables.values())
    missing = Plan(study).total - sum(map(len, tables.values()))
    remarks = {"Other checks violated": others, "Rows that failed": failed, "Rows not yet run": missing}
    answer = " ".join(
        [*filter(None, sentences), *(f"{text}: {count:,}." for text, count in remarks.items() if count)]
    )
    sections += [*method_sections.sections(tables), _cases(tables, str(folder), study)]

    for index, (kind, rows) in enumerate(stored.items()):
        _write_csv(rows, out / ("results.csv" if index == 0 else f"{kind}.csv"))
    given = {
        key: value for key, value in json.loads(study_json(study)).items() if key != "folder" and value != {}
    }
    _write_json(
        {"version": VERSION, "answer": answer, "study": given, "libraries": libraries},
        stored,
        out / "results.json",
    )
    template = jinja2.Template(
        (resources.files(__package__) / "page.jinja").read_text("utf-8"), autoescape=True
    )
    shown = [(s.title, to_html(s.parts), s.figure and _picture(s.figure)) for s in sections]
    write_text(
        out / "report.html", template.render(answer=answer, sections=shown, study=given, libraries=libraries)
    )
    violated = others + (int(stored["certificate"]["violated"].sum()) if "certificate" in stored else 0)
    return Summary(answer, violated, failed, out / "report.html")
