"""Run a study on this machine's cores or on a Dask cluster, and replay its rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from lpmdp._arguments.checks import as_choice
from lpmdp.errors import InputError, NumericalError, import_extra
from lpmdp.validation.studies.functions import Functions, matched
from lpmdp.validation.studies.plan import KINDS, Job, Plan
from lpmdp.validation.studies.rows import JobBuilder, Row, blank_row, run_task
from lpmdp.validation.studies.store import DATABASE, check_report_files, open_store, study_json
from lpmdp.validation.studies.study_file import Study, read_study
from lpmdp.validation.user_code.digest import packed
from lpmdp.validation.workers import as_workers, on_cores, one_thread

if TYPE_CHECKING:
    import pandas as pd

    from lpmdp.validation.certificates.certificate import Certificate
    from lpmdp.validation.learning.report import LearningReport

Finished = list[tuple[Job, Row]]
Work = Callable[[list[Job]], Finished]


def _on_dask(work: Work, tasks: Iterator[list[Job]], address: str) -> Iterator[Finished]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        running, waiting = distributed.as_completed(loop=client.loop), dict[str, list[Job]]()

        def top_up() -> None:
            """Keep a few tasks a thread in flight, so that memory does not grow with the study."""
            room = 4 * max(1, sum(client.nthreads().values())) - len(waiting)
            for task in itertools.islice(tasks, max(room, 0)):
                future = client.submit(work, task, key=f"lpmdp-{uuid4().hex}")
                waiting[future.key] = task
                running.add(future)

        top_up()
        for future in running:
            task = waiting.pop(future.key)
            try:
                yield future.result()
            except distributed.KilledWorker:
                yield [(job, blank_row(job, "it killed every worker that tried it")) for job in task]
            except Exception as error:
                raise NumericalError(f"the cluster failed ({error!r}); finished rows are kept") from error
            top_up()


def run_jobs(
    study: str | Path | Mapping[str, Any] | Study,
    out: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    functions: Functions = (),
) -> None:
    """Compute the rows that the folder does not have yet. See `run_study`."""
    workers = as_workers(workers)
    plan = Plan(study := read_study(study, functions))
    code: Any = tuple(record.function for record in study.functions.values())
    code = packed(code) if scheduler or workers > 1 else code
    JobBuilder(study).check(plan.cells)
    check_report_files(Path(out), study, {job.kind for job in plan.cells})
    with open_store(out, write=True) as store:
        store.begin(study, plan)
        if (done := store.count()) == plan.total:
            return
        tasks = filter(None, ([job for job in task if not store.job(job.id)] for task in plan.tasks()))
        work = partial(run_task, study_json(study), code, uuid4().hex)
        results: Any = _on_dask(work, tasks, scheduler) if scheduler else on_cores(work, tasks, workers)
        with closing(results):
            for rows in itertools.chain([Finished()], results):
                store.add(rows)
                if progress:
                    progress(done := done + len(rows), plan.total)


def read_results(folder: str | Path, kind: str | None = None) -> pd.DataFrame:
    """Read the rows of a study's folder.

    Parameters
    ----------
    folder : str or Path
        The study's folder.
    kind : str, optional
        "certificate", "pvi", "programs", "lspi", "paper" or "learning". None gives the certificates, or the
        learning rows of a study that has no others.

    Returns
    -------
    pandas.DataFrame
        One row per finished job.
    """
    with open_store(folder) as store:
        rows = store.frame(as_choice("kind", kind or "certificate", KINDS))
        return store.frame("learning") if kind is None and rows.empty else rows


def input_files(folder: str | Path) -> list[str | Path]:
    """The files that a study's folder needs: its record, and the user's files that the study names."""
    with open_store(folder) as store:
        last = store.last_run()
    return [Path(folder, DATABASE), *(map(last[0].locate, last[1]) if last else ())]


def replay(folder: str | Path, row_id: str, functions: Functions = ()) -> Certificate | LearningReport:
    """Rebuild one row of a study from its seed.

    Parameters
    ----------
    folder : str or Path
        The study's folder.
    row_id : str
        The row's id, from the report or from results.csv.
    functions : sequence of callable, optional
        Your own functions that the row uses. Each must be the version that the study ran.

    Returns
    -------
    Certificate or LearningReport
        The row's certificate, or the report of a learning row.
    """
    with open_store(folder) as store:
        job, last = store.job(row_id.strip().lower()), store.last_run()
    if job is None or last is None:
        raise InputError(
            f"{folder} has no row '{row_id}'; the ids are in the first column of its results.csv"
        )
    study, files, _ = last
    if changed := [name for name, digest in files.items() if study.file_digests().get(name) != digest]:
        raise InputError(f"{Path(study.folder, changed[0])} has changed or moved since the study ran")
    records = matched(study.functions, functions, (job.source.model, job.features, job.solver))
    study = study.model_copy(update={"functions": records})
    with one_thread():
        return (
            JobBuilder(study).learning(job) if job.kind == "learning" else JobBuilder(study).certificate(job)
        )
