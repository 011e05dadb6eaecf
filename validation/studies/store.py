"""A study's folder: rows in SQLite, written as they finish, by one run at a time."""

import json
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from lpmdp._arguments.limits import check_memory
from lpmdp.errors import InputError
from lpmdp.io.formats.writing import check_output, check_own_files
from lpmdp.validation.studies.code import hashes_of
from lpmdp.validation.studies.inputs import INPUTS
from lpmdp.validation.studies.plan import KINDS, Job
from lpmdp.validation.studies.study_file import Study, stored_study
from lpmdp.validation.studies.work import Finished, library_versions

VERSION = 3
DATABASE = "results.sqlite"
_APPLICATION = 0x4C504D44  # "LPMD"
_FLAGS = ("violated", "premise_met", "converged", "radii_cover")
_TEXT_COLUMN = re.compile(
    r"id|failure|model|features|weights|p_asked|solver|method|status|projection|verdicts|"
    r"theorem1[01]|refined|residual_bound|claim\d+"
)
_ORDER = (
    "model",
    "discount",
    "features",
    "temperature",
    "weights",
    "instance",
    "p",
    "solver",
    "method",
    "samples",
    "id",
)
_FIRST_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION};
    CREATE TABLE runs (started TEXT, study TEXT, files TEXT, libraries TEXT);
    CREATE TABLE jobs (id TEXT PRIMARY KEY, job TEXT) WITHOUT ROWID;
"""
_TO_VERSION_2 = """
    ALTER TABLE jobs ADD COLUMN retry_above REAL;
    ALTER TABLE jobs ADD COLUMN libraries INTEGER;
    CREATE TABLE libraries (id INTEGER PRIMARY KEY, versions TEXT UNIQUE);
    PRAGMA user_version = 2;
"""
_TO_VERSION_3 = """
    CREATE TABLE code (file TEXT PRIMARY KEY, sha256 TEXT);
    PRAGMA user_version = 3;
"""
# The model, the features and the solver, in the form of `Job.to_json`.
_NAMES_IN_JOB = "json_extract(job, '$[1][0]'), json_extract(job, '$[4]'), json_extract(job, '$[8]')"
OLD_FORMAT = "folder_format"  # among the versions of a row from before the migration
_ROW_BYTES = 4000  # a report was measured to take 3,400 for each row


class StudyRun(NamedTuple):
    """A study as it was run, the digests of its files, and the library versions."""

    study: Study
    files: dict[str, str]
    libraries: dict[str, str]


_TEXTS = TypeAdapter(dict[str, str])


class Store:
    """The tables `runs`, `jobs`, `libraries`, `code` and `statements`, and one for each kind of row."""

    def __init__(self, connection: sqlite3.Connection, path: Path, version: int) -> None:
        self.connection, self.path, self.version = connection, path, version

    def _query(self, sql: str, *values: Any) -> list[Any]:
        return self.connection.execute(sql, values).fetchall()

    def _has_table(self, name: str) -> bool:
        return bool(self._query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    @contextmanager
    def _reading(self, table: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{self.path}: its table '{table}' is damaged ({cause}); restore it from a copy"
            ) from error

    def last_run(self) -> StudyRun | None:
        """The last run, unless there has been none."""
        found = self._query("SELECT study, files, libraries FROM runs ORDER BY rowid DESC LIMIT 1")
        with self._reading("runs"):
            if not found and self._query("SELECT 1 FROM jobs LIMIT 1"):
                raise ValueError("it is empty")
            if not found:
                return None
            files, libraries = map(_TEXTS.validate_json, found[0][1:])
            return StudyRun(stored_study(found[0][0], files), files, libraries)

    def _from_version_1(self) -> None:
        """Version 1 stored the study's own folder, and did not say which failures may pass."""
        for statement in _TO_VERSION_2.split(";"):
            self._query(statement)
        self._query("UPDATE runs SET study = json_remove(study, '$.folder')")
        self._query(
            "INSERT INTO libraries SELECT 1, json_set(libraries, ?, '1') FROM runs ORDER BY rowid DESC "
            "LIMIT 1",
            f"$.{OLD_FORMAT}",
        )
        self._query("UPDATE jobs SET libraries = 1")
        for kind in filter(self._has_table, KINDS):
            self._query(
                f"UPDATE jobs SET retry_above = 0 WHERE id IN (SELECT id FROM {kind} WHERE failure NOT NULL)"
            )

    def begin(self, study: Study, files: dict[str, str]) -> None:
        """Record a run, once the folder has its files."""
        record = (
            datetime.now(UTC).isoformat(),
            study_json(study),
            *map(json.dumps, (files, library_versions())),
        )
        with self.connection:
            self._query("BEGIN")
            if self.version == 1:
                self._from_version_1()
            for statement in _TO_VERSION_3.split(";") if self.version < 3 else ():
                self._query(statement)
            self._query("INSERT INTO runs VALUES (?, ?, ?, ?)", *record)
        self.version = VERSION

    def code(self) -> dict[str, str]:
        """The hash of each of the user's source files from which rows have come."""
        return dict(self._query("SELECT file, sha256 FROM code")) if self.version >= 3 else {}

    def rows_using(self, name: str, count: int) -> list[Finished]:
        """Some rows that did not fail, and whose model, features or solver is the function of this name."""
        ids = []
        for kind in filter(self._has_table, ("certificate", "learning")):
            ids += self._query(
                f"SELECT id FROM jobs JOIN {kind} USING (id) WHERE failure IS NULL "
                f"AND ? IN ({_NAMES_IN_JOB}) ORDER BY id LIMIT ?",
                name,
                count,
            )
        return [row for (row_id,) in ids[:count] if (row := self.finished(row_id))]

    def count(self, time_limit: float = 0.0) -> int:
        """How many rows there are, without those that a run with this time limit would try again."""
        condition = "WHERE NOT coalesce(retry_above < ?, 0)" if self.version > 1 else "WHERE ? >= 0"
        return int(self._query(f"SELECT count(*) FROM jobs {condition}", time_limit)[0][0])

    def has(self, row_id: str, time_limit: float) -> bool:
        """Whether a row is finished, for a run with this time limit."""
        sql = "SELECT 1 FROM jobs WHERE id = ? AND NOT coalesce(retry_above < ?, 0)"
        return bool(self._query(sql, row_id, time_limit))

    def finished(self, row_id: str) -> Finished | None:
        """One stored row, with its job and the versions that computed it."""
        extra = (
            "retry_above, (SELECT versions FROM libraries WHERE id = libraries)"
            if self.version > 1
            else "NULL, NULL"
        )
        if not (found := self._query(f"SELECT job, {extra} FROM jobs WHERE id = ?", row_id)):
            return None
        with self._reading("jobs"):
            (text, retry_above, versions), job = found[0], Job.from_json(found[0][0])
            if job.id != row_id or job.kind not in KINDS:
                raise ValueError(f"row {row_id} has another job, {text}")
            cursor = self.connection.execute(f"SELECT * FROM {job.kind} WHERE id = ?", (row_id,))
            if (values := cursor.fetchone()) is None:
                raise ValueError(f"row {row_id} has no results")
            row = dict(zip((column[0] for column in cursor.description), values, strict=True))
            return Finished(
                job, row, retry_above if row["failure"] else None, versions and _TEXTS.validate_json(versions)
            )

    def add(self, rows: list[Finished]) -> None:
        """Store all of these rows, or none. A row that was tried before is replaced."""
        with self.connection:
            for job, row, retry_above, libraries, sources in rows:
                row = dict(row)
                for entry in hashes_of(sources or {}).items():
                    self._query("INSERT OR IGNORE INTO code VALUES (?, ?)", *entry)
                self._query("CREATE TABLE IF NOT EXISTS statements (name TEXT PRIMARY KEY, statement TEXT)")
                for entry in row.pop("statements", {}).items():
                    self._query("INSERT OR IGNORE INTO statements VALUES (?, ?)", *entry)
                versions = json.dumps(libraries or library_versions())
                self._query("INSERT OR IGNORE INTO libraries (versions) VALUES (?)", versions)
                sql = "INSERT OR REPLACE INTO jobs SELECT ?, ?, ?, id FROM libraries WHERE versions = ?"
                self._query(sql, job.id, job.to_json(), retry_above, versions)
                self._query(f"CREATE TABLE IF NOT EXISTS {job.kind} (id TEXT PRIMARY KEY, failure, violated)")
                known = {column[1] for column in self._query(f"PRAGMA table_info({job.kind})")}
                for name in (name for name in row if name not in known):
                    self._query(f'ALTER TABLE {job.kind} ADD COLUMN "{name}"')
                names, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
                values = [value.item() if hasattr(value, "item") else value for value in row.values()]
                self._query(f"INSERT OR REPLACE INTO {job.kind} ({names}) VALUES ({marks})", *values)

    def statements(self) -> dict[str, str]:
        """The statement of each check that a row's `verdicts` names."""
        return dict(self._query("SELECT * FROM statements")) if self._has_table("statements") else {}

    def frame(self, kind: str) -> Any:
        """The rows of one kind as a DataFrame, in an order that does not depend on how they were run."""
        import pandas as pd

        if not self._has_table(kind):
            return pd.DataFrame(columns=["id", "violated", "failure"])
        count = self._query(f"SELECT count(*) FROM {kind}")[0][0]
        check_memory(count * _ROW_BYTES, f"reading the {count:,} {kind} rows of {self.path}")
        with self._reading(kind):
            rows = pd.read_sql_query(f"SELECT * FROM {kind}", self.connection)
            rows = rows.astype({name: "boolean" for name in _FLAGS if name in rows})
            for name in (name for name in rows if not _TEXT_COLUMN.fullmatch(name)):
                rows[name] = pd.to_numeric(rows[name])
            rows = rows.sort_values([name for name in _ORDER if name in rows], ignore_index=True)
        return rows[[name for name in rows if name not in ("failure", "violated")] + ["violated", "failure"]]


def study_json(study: Study) -> str:
    """The study with its defaults written out, so that it means the same to a later version."""
    return study.model_dump_json(exclude_none=True)


def _report_files(kinds: Collection[str]) -> dict[str, str]:
    """The name of each file of a report, and a pattern for how it begins."""
    tables = ["results", *[kind for kind in KINDS if kind in kinds][1:]]
    beginnings = {f"{name}.csv": r"id,[^\n]*,violated,failure" for name in tables} | {
        "report.html": r".*<title>lpmdp study report",
        "results.json": r'\{"version": \d+, "answer": ',
    }
    if "certificate" in kinds:
        beginnings["verdicts.tex"] = r"\\begin\{tabular\}.*bound & solver & rows"
    return beginnings


def check_report_files(folder: Path, study: Study, kinds: Collection[str]) -> None:
    """Refuse a folder in which the report would replace a file of the user's."""
    check_own_files(folder, beginnings := _report_files(kinds))
    for name in beginnings if folder.is_dir() else ():
        check_output(folder / name, study.paths.values())


def remove_report(folder: Path, kinds: Collection[str]) -> None:
    """Delete the files that `check_report_files` has found to be a report's."""
    for name in _report_files(kinds):
        (folder / name).unlink(missing_ok=True)


@contextmanager
def _only_run(folder: Path) -> Iterator[None]:
    """A lock that the system releases however the process ends."""
    with closing(sqlite3.connect(folder / ".lock", timeout=0)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            raise InputError(f"another run is writing to {folder}; wait for it to end") from error
        yield


@contextmanager
def open_store(folder: str | Path, write: bool = False) -> Iterator[Store]:
    """The store in a folder. With `write` it is made if need be, and other runs are kept out."""
    path = Path(folder) / DATABASE
    if write:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.is_file():
        raise InputError(f"{folder} has no {DATABASE}; run `lpmdp batch STUDY --out {folder}` first")
    try:
        with ExitStack() as stack:
            if write:
                stack.enter_context(_only_run(path.parent))
            connection = stack.enter_context(closing(sqlite3.connect(path, timeout=120)))
            if write and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.executescript(f"BEGIN; {_FIRST_SCHEMA} {_TO_VERSION_2} {_TO_VERSION_3} COMMIT;")
            marks = [
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            ]
            if marks[0] != _APPLICATION:
                raise InputError(f"{path} does not hold a study's results")
            if not 1 <= marks[1] <= VERSION:
                raise InputError(
                    f"{path} has format version {marks[1]}, and this lpmdp reads 1 to {VERSION}; upgrade "
                    "lpmdp"
                )
            yield Store(connection, path, marks[1])
    except sqlite3.Error as error:
        advice = "; finished rows are kept, so free some space and run it again"
        is_space = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
        raise InputError(f"{path}: {error}{advice * is_space}") from error


def input_files(folder: str | Path) -> list[Path]:
    """The files that a study's folder needs: its record, its copies, and in version 1 the originals."""
    with open_store(folder) as store:
        last = store.last_run()
    originals = [Path(last.study.folder, name) for name in last.files] if last else []
    return [Path(folder, DATABASE), *Path(folder, INPUTS).rglob("*"), *originals]
