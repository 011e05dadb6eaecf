"""A study's rows as CSV and JSON, and its table of verdicts as LaTeX."""

import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lpmdp.io.formats.writing import writing
from lpmdp.validation.output.display import Table
from lpmdp.validation.output.strict_json import plain
from lpmdp.validation.studies.plan import KINDS
from lpmdp.validation.studies.store import StudyRun, study_json
from lpmdp.validation.studies.study_file import stored_study

_USERS_TEXT = ("model", "features", "weights", "failure")
_CHUNK = 10_000


def latex(table: Table) -> str:
    """Its text is this package's own or a function's name, so only the underscores need care."""
    header, *lines = (
        " & ".join(map(str, line)).replace("_", " ") + r" \\" for line in (table.header, *table.rows)
    )
    begin = rf"\begin{{tabular}}{{{'ll' + 'r' * (len(table.header) - 2)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *lines, r"\hline", r"\end{tabular}", ""])


def csv_names(tables: dict[str, pd.DataFrame]) -> dict[str, str]:
    """The file for each kind of row."""
    return {kind: f"{kind}.csv" if index else "results.csv" for index, kind in enumerate(tables)}


def write_csv(rows: pd.DataFrame, path: Path) -> None:
    """Users' text that a spreadsheet would run as a formula gets an apostrophe in front."""
    names = [name for name in _USERS_TEXT if name in rows and rows[name].notna().any()]
    safe = rows.assign(
        **{name: rows[name].str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True) for name in names}
    )
    with writing(path, "utf-8") as file:
        safe.to_csv(file, index=False)


def _as_text(column: pd.Series) -> pd.Series:
    """Without what a file's form adds to a cell."""
    text = column.astype("string").fillna("").str.lower().str.removeprefix("'")
    return text.str.replace(r"\s+", " ", regex=True)


def _first_change(rows: pd.DataFrame, shown: pd.DataFrame) -> str:
    if strays := set(rows) ^ set(shown):
        return f"only one of them has the column '{min(strays)}'"
    rows, shown = rows.set_index("id"), shown.set_index("id")
    if len(others := shown.index.symmetric_difference(rows.index)) or shown.index.has_duplicates:
        return f"they do not have the same rows, {', '.join(map(str, others[:1])) or 'one is repeated'}"
    for name in shown:
        kept = rows[name].reindex(shown.index)
        if pd.api.types.is_numeric_dtype(kept) and not pd.api.types.is_bool_dtype(kept):
            numbers = pd.to_numeric(shown[name], errors="coerce").astype(float)
            same = np.isclose(numbers, kept.astype(float), 1e-9, 0, equal_nan=True)
        else:
            same = (_as_text(kept) == _as_text(shown[name])).to_numpy(bool)
        if not same.all():
            return f"row {shown.index[same.argmin()]} has another {name}"
    return ""


def _json_change(tables: dict[str, pd.DataFrame], run: StudyRun, path: Path) -> str:
    document = json.loads(path.read_bytes())
    changes = [_first_change(rows, pd.DataFrame(document.pop(kind))) for kind, rows in tables.items()]
    if study_json(stored_study(json.dumps(document.pop("study")), run.files)) != study_json(run.study):
        changes.append("it describes another study")
    if document.pop("libraries") != run.libraries:
        changes.append("it names other versions of the libraries")
    changes += [f"only it has '{key}'" for key in document if key not in ("version", "answer")]
    return next(filter(None, changes), "")


def changed_exports(
    tables: dict[str, pd.DataFrame], run: StudyRun, folder: Path
) -> Iterator[tuple[str, str]]:
    """Each CSV and JSON file that the folder has, and the first way in which it differs from the record."""
    kinds = {name: kind for kind, name in csv_names(tables).items()}
    for name in (f"{kind}.csv" for kind in KINDS if kind not in tables):
        if (folder / name).is_file() and re.match(rb"id,.*,violated,failure", (folder / name).read_bytes()):
            yield name, "the record has no such rows"
    for name in (name for name in (*kinds, "results.json") if (folder / name).is_file()):
        try:
            if name in kinds:
                shown = pd.read_csv(folder / name, dtype=str, keep_default_na=False)
                yield name, _first_change(tables[kinds[name]], shown)
            else:
                yield name, _json_change(tables, run, folder / name)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            yield name, f"it cannot be read: {error!r}"


def summary_in(path: Path) -> str | None:
    """The answer in the JSON file or at the top of the page, or the whole LaTeX table."""
    text = path.read_text("utf-8", "replace")
    if path.suffix == ".html":
        answers = re.findall(r'<p id="answer">(.*?)</p>', text, re.DOTALL)
        return html.unescape(" ".join(answers))
    if path.suffix == ".json":
        with suppress(ValueError, KeyError, TypeError):
            return str(json.loads(text)["answer"])
        return None
    return text


def write_json(head: dict[str, Any], tables: dict[str, pd.DataFrame], path: Path) -> None:
    """The rows are written a few at a time, so that a large study is not held twice."""
    with writing(path, "utf-8") as file:
        file.write(json.dumps(plain(head))[:-1])
        for kind, table in tables.items():
            file.write(f', "{kind}": [')
            for first in range(0, len(table), _CHUNK):
                part = table[first : first + _CHUNK]
                records = part.astype(object).where(part.notna(), None).to_dict("records")
                file.write(", " * bool(first) + json.dumps(plain(records))[1:-1])
            file.write("]")
        file.write("}")
