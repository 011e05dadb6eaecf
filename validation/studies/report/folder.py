"""Write a study's report into its folder: one HTML page, CSV, JSON and a LaTeX table."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from lpmdp.errors import InputError
from lpmdp.io.formats.writing import write_text
from lpmdp.mdp import counted
from lpmdp.validation.output.display import to_html
from lpmdp.validation.studies.consistency import contradictions
from lpmdp.validation.studies.plan import KINDS, Plan
from lpmdp.validation.studies.report import certificate_sections, exports, method_sections
from lpmdp.validation.studies.report.cases import cases
from lpmdp.validation.studies.report.detection import detection
from lpmdp.validation.studies.report.introduction import what_was_tested
from lpmdp.validation.studies.report.policies import policy_ranking
from lpmdp.validation.studies.store import StudyRun, check_report_files, open_store, study_json
from lpmdp.validation.studies.study_file import Study

VERSION = 1


class Summary(NamedTuple):
    """The outcome of a study's report.

    Attributes
    ----------
    answer : str
        The sentences with which the report opens.
    violated, failed : int
        The number of rows that violate a bound or a claim, and of rows that failed.
    page : Path
        The HTML file.
    impossible : int
        The number of stored rows whose figures contradict each other, as after an edit.
    """

    answer: str
    violated: int
    failed: int
    page: Path
    impossible: int


class Outcome(NamedTuple):
    """What a study's rows come to, and those rows with every column that the sections read."""

    answer: str
    violated: int
    failed: int
    impossible: pd.Series
    tables: dict[str, pd.DataFrame]


def finding_of(stored: dict[str, pd.DataFrame], study: Study) -> Outcome:
    """The sentences with which a report opens."""
    sentences, tables, impossible = [], dict(stored), pd.Series(dtype=object)
    if "certificate" in tables:
        if len(impossible := contradictions(stored["certificate"], study)):
            sentences.append(
                f"The record cannot be trusted: the figures of {counted(len(impossible), 'row')} contradict "
                "each other."
            )
        tables["certificate"] = certificate_sections.completed(stored["certificate"], study)
        sentences.append(certificate_sections.answer(tables["certificate"], study))
    violated = {kind: int(rows["violated"].sum()) for kind, rows in stored.items()}
    if "learning" in tables:
        sentences.append(method_sections.learning_answer(tables["learning"]))
        violated["learning"] += sum(
            check.verdict == "violated" for check in method_sections.coverage(tables["learning"])
        )
    failed = sum(int(rows["failure"].notna().sum()) for rows in tables.values())
    remarks = {
        "Other checks violated": sum(violated.values()) - violated.get("certificate", 0),
        "Rows that failed": failed,
        "Rows not yet run": max(Plan(study).total - sum(map(len, tables.values())), 0),
    }
    sentences += [f"{text}: {count:,}." for text, count in remarks.items() if count]
    return Outcome(" ".join(filter(None, sentences)), sum(violated.values()), failed, impossible, tables)


def changed_summaries(outcome: Outcome, run: StudyRun, folder: Path) -> Iterator[tuple[str, str]]:
    """Each file of the report that sums up the rows, and how it differs in that from the record."""
    expected = {"results.json": outcome.answer, "report.html": outcome.answer}
    if "certificate" in outcome.tables:
        table = certificate_sections.verdict_table(outcome.tables["certificate"], run.study)
        expected["verdicts.tex"] = exports.latex(table)
    for name, text in expected.items():
        if (folder / name).is_file():
            yield name, "" if exports.summary_in(folder / name) == text else "it says something else"


def _picture(figure: Any) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return base64.b64encode(buffer.getvalue()).decode()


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
        statements = store.statements()
    (study, _, libraries), out = last, Path(folder)
    check_report_files(out, study, stored)
    answer, violated, failed, impossible, tables = finding_of(stored, study)
    sections = [what_was_tested(study, tables)]
    if (rows := tables.get("certificate")) is not None:
        verdicts, *others = certificate_sections.sections(rows, study)
        sections += [
            verdicts,
            detection(rows, study, out),
            *others,
            *policy_ranking(tables, set(study.functions)),
        ]
        write_text(out / "verdicts.tex", exports.latex(certificate_sections.verdict_table(rows, study)))
    sections += [*method_sections.sections(tables, statements), cases(tables, study, out, impossible)]

    for kind, name in exports.csv_names(stored).items():
        exports.write_csv(stored[kind], out / name)
    given = {key: value for key, value in json.loads(study_json(study)).items() if value != {}}
    head = {"version": VERSION, "answer": answer, "study": given, "libraries": libraries}
    exports.write_json(head, stored, out / "results.json")
    template = jinja2.Template(
        (resources.files(__package__) / "page.jinja").read_text("utf-8"), autoescape=True
    )
    shown = [(s.title, to_html(s.parts), s.figure and _picture(s.figure), s.is_prose) for s in sections]
    write_text(out / "report.html", template.render(answer=answer, sections=shown, libraries=libraries))
    return Summary(answer, violated, failed, out / "report.html", len(impossible))
