"""A study's folder: rows in SQLite, written as they finish, by one run at a time."""

import json
import platform
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lpmdp.errors import InputError
from lpmdp.io.formats.writing import check_output, check_own_files
from lpmdp.validation.studies.plan import KINDS, Job, Plan
from lpmdp.validation.studies.study_file import ProblemSection, Study, stored_study

VERSION = 1
DATABASE = "results.sqlite"
_APPLICATION = 0x4C504D44  # "LPMD"
_FLAGS = ("violated", "premise_met", "converged", "radii_cover")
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
_SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {VERSION};
    CREATE TABLE runs (started TEXT, study TEXT, files TEXT, libraries TEXT);
    CREATE TABLE jobs (id TEXT PRIMARY KEY, job TEXT) WITHOUT ROWID;
    COMMIT;
"""


class Store:
    """The tables `runs` and `jobs`, and one table of rows for each kind of job."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._lock = threading.Lock()  # joblib asks for the next task from a thread of its own

    def _query(self, sql: str, *values: Any) -> list[Any]:
        with self._lock:
            return self.connection.execute(sql, values).fetchall()

    def last_run(self) -> tuple[Study, dict[str, str], dict[str, str]] | None:
        """The study as it was last run, the digests of its files, and the library versions."""
        found = self._query("SELECT study, files, libraries FROM runs ORDER BY rowid DESC LIMIT 1")
        if not found:
            return None
        study, files, libraries = found[0]
        return stored_study(study), json.loads(files), json.loads(libraries)

    def begin(self, study: Study, plan: Plan) -> None:
        """Record a run, if its study is the stored one or only adds to it."""
        files = study.file_digests()
        if (last := self.last_run()) and (change := _conflict(last[0], last[1], study, files, plan)):
            raise InputError(
                f"this folder holds another study ({change}); only more instances or axis values extend it"
            )
        libraries = {name: version(name) for name in ("lpmdp", "numpy", "scipy", "cvxpy", "clarabel")}
        libraries["python"] = platform.python_version()
        record = datetime.now(UTC).isoformat(), study_json(study), json.dumps(files), json.dumps(libraries)
        with self.connection:
            self.connection.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", record)

    def count(self) -> int:
        """How many rows are finished."""
        return int(self._query("SELECT count(*) FROM jobs")[0][0])

    def job(self, row_id: str) -> Job | None:
        """The job behind a finished row."""
        found = self._query("SELECT job FROM jobs WHERE id = ?", row_id)
        return Job.from_json(found[0][0]) if found else None

    def add(self, rows: list[tuple[Job, dict[str, Any]]]) -> None:
        """Store all of these rows, or none."""
        with self._lock, self.connection as connection:
            for job, row in rows:
                connection.execute("INSERT INTO jobs VALUES (?, ?)", (job.id, job.to_json()))
                connection.execute(
                    f"CREATE TABLE IF NOT EXISTS {job.kind} (id TEXT PRIMARY KEY, failure, violated)"
                )
                known = {column[1] for column in connection.execute(f"PRAGMA table_info({job.kind})")}
                for name in (name for name in row if name not in known):
                    connection.execute(f'ALTER TABLE {job.kind} ADD COLUMN "{name}"')
                names, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
                values = [value.item() if hasattr(value, "item") else value for value in row.values()]
                connection.execute(f"INSERT INTO {job.kind} ({names}) VALUES ({marks})", values)

    def frame(self, kind: str) -> Any:
        """The rows of one kind as a DataFrame, in an order that does not depend on how they were run."""
        import pandas as pd

        if not self._query("SELECT 1 FROM sqlite_master WHERE name = ?", kind):
            return pd.DataFrame(columns=["id", "violated", "failure"])
        rows = pd.read_sql_query(f"SELECT * FROM {kind}", self.connection)
        rows = rows.astype({name: "boolean" for name in _FLAGS if name in rows})
        rows = rows.sort_values([name for name in _ORDER if name in rows], ignore_index=True)
        return rows[[name for name in rows if name not in ("failure", "violated")] + ["violated", "failure"]]


def study_json(study: Study) -> str:
    """The study with its defaults written out, so that it means the same to a later version."""
    return study.model_dump_json(exclude_none=True)


def _conflict(
    old: Study, old_files: dict[str, str], new: Study, files: dict[str, str], plan: Plan
) -> str | None:
    def settings(study: Study) -> dict[str, Any]:
        problem = study.problem or ProblemSection()
        code = {
            f"{name}, or a function or value that it uses,": f.digest for name, f in study.functions.items()
        }
        fixed = {
            "projection": problem.projection,
            "starts": problem.starts,
            "the list of claims": problem.claims,
        }
        return {"seed": study.seed, **fixed, **code}

    before, after = settings(old) | old_files, settings(new) | files
    if old.learning and new.learning:
        before["delta"], after["delta"] = old.learning.delta, new.learning.delta
    if lost_function := old.functions.keys() - new.functions.keys():
        return f"it has rows for {min(lost_function)}"
    if changed := [name for name in before if before[name] != after.get(name)]:
        return f"{changed[0]} has changed"
    if new.instances < old.instances:
        return f"it has {old.instances} instances"
    cells = set(plan.cells)
    if lost := next((job for job in Plan(old).cells if job not in cells), None):
        fields = (
            f"{name} {value}"
            for name, value in lost._asdict().items()
            if value is not None and value is not False and name not in ("kind", "source", "instance")
        )
        return f"it has {lost.kind} rows for {lost.source.model}, {', '.join(fields)}"
    return None


def check_report_files(folder: Path, study: Study, kinds: Collection[str]) -> None:
    """Refuse a folder in which the report would replace a file of the user's."""
    tables = ["results", *[kind for kind in KINDS if kind in kinds][1:]]
    beginnings = {f"{name}.csv": r"id,[^\n]*,violated,failure" for name in tables} | {
        "report.html": r".*<title>lpmdp study report",
        "results.json": r'\{"version": \d+, "answer": ',
    }
    if "certificate" in kinds:
        beginnings["verdicts.tex"] = r"\\begin\{tabular\}.*bound & solver & rows"
    check_own_files(folder, beginnings)
    for name in beginnings if folder.is_dir() else ():
        check_output(folder / name, map(study.locate, study.file_names()))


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
            connection = stack.enter_context(
                closing(sqlite3.connect(path, timeout=120, check_same_thread=False))
            )
            if write and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.executescript(_SCHEMA)
            marks = [
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            ]
            if marks[0] != _APPLICATION:
                raise InputError(f"{path} does not hold a study's results")
            if marks[1] != VERSION:
                raise InputError(
                    f"{path} has format version {marks[1]}, and this lpmdp reads {VERSION}; upgrade lpmdp"
                )
            yield Store(connection)
    except sqlite3.Error as error:
        advice = "; finished rows are kept, so free some space and run it again"
        is_space = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
        raise InputError(f"{path}: {error}{advice * is_space}") from error
