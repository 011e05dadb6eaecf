"""Run the rows that a study's folder does not have yet, on this machine's cores or on a Dask cluster."""

import itertools
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lpmdp._arguments.checks import as_positive
from lpmdp.typing import Functions
from lpmdp.validation.studies import inputs
from lpmdp.validation.studies.builder import JobBuilder
from lpmdp.validation.studies.extension import check_extends
from lpmdp.validation.studies.folder_run import FolderRun
from lpmdp.validation.studies.functions import loaded_sources, matched
from lpmdp.validation.studies.plan import Job, Plan
from lpmdp.validation.studies.store import DATABASE, StudyRun, check_report_files, open_store, remove_report
from lpmdp.validation.studies.study_file import Study, read_study
from lpmdp.validation.studies.work import (
    Request,
    study_pool,
)
from lpmdp.validation.workers.cores import as_workers
from lpmdp.validation.workers.pool import Pool

_CHECK_SECONDS = 5.0


def _last_run(folder: Path) -> StudyRun | None:
    if not (folder / DATABASE).is_file() or not (folder / DATABASE).stat().st_size:
        return None
    with open_store(folder) as store:
        return store.last_run()


def _study(source: Any, functions: Functions) -> Study:
    """A folder stands for the study that it holds."""
    if isinstance(source, str | Path) and (last := _last_run(Path(source))):
        records = matched(last.study.functions, functions, last.study.functions)
        return last.study.model_copy(update={"functions": records})
    return read_study(source, functions)


def _check_cells(pool: Pool, study: Study, plan: Plan) -> None:
    """Refuse a bad model, feature or weight spec before any work.

    A large grid is checked for a few seconds only, new values first. A bad cell that is missed is then
    a failed row.
    """
    seen, first, rest = set[Any](), list[Job](), list[Job]()
    for job in {(job.shared, job.weights, job.solver == "linear-model"): job for job in plan.cells}.values():
        values = {
            *enumerate(job.source.model.split(",")),
            ("features", job.features),
            ("weights", job.weights),
        }
        (rest if values <= seen else first).append(job)
        seen |= values
    with_files = [job for job in first if study.paths.keys() & {job.source.model, job.features, job.weights}]
    deadline = time.monotonic() + _CHECK_SECONDS
    others = itertools.takewhile(lambda _: time.monotonic() < deadline, first + rest)
    requests = ([Request(JobBuilder.check, job, study.paths)] for job in itertools.chain(with_files, others))
    for _ in pool.run(requests, min(study.time_limit, 60.0)):
        pass


def _with_known_functions(study: Study, last: Study) -> Study:
    """What a folder has found of a function stands, since the plan of its rows follows from it."""
    records = {
        name: last.functions.get(name, record).model_copy(update={"function": record.function})
        for name, record in study.functions.items()
    }
    return study.model_copy(update={"functions": records})


def run_jobs(
    source: str | Path | Mapping[str, Any] | Study,
    out: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    functions: Functions = (),
    time_limit: float | None = None,
) -> None:
    """See `run_study`."""
    workers, out, study = as_workers(workers), Path(out), _study(source, functions)
    if time_limit is not None:
        study = study.model_copy(update={"time_limit": as_positive("time_limit", time_limit)})
    study = inputs.with_files(study, out, last.files if (last := _last_run(out)) else {})
    study = _with_known_functions(study, last.study) if last else study
    # A folder keeps the approximate linear program that its rows solved.
    study = study.with_default_program(
        (last and last.study.problem and last.study.problem.program) or "states"
    )
    plan, sources = Plan(study), loaded_sources(study.functions, functions)
    kinds = {job.kind for job in plan.cells}
    check_report_files(out, study, kinds)
    with study_pool(study, workers) as pool:
        _check_cells(pool, study, plan)
        digests = {name: inputs.digest_of(Path(path)) for name, path in study.paths.items()}
        with open_store(out, write=True) as store:
            if last := store.last_run():
                check_extends(last, study, digests, plan)
            study = study.model_copy(update={"paths": inputs.copy_files(study, digests, out)})
            run = FolderRun(study, sources, pool, store, scheduler)
            run.check_stored_rows()
            if scheduler and study.functions:
                # The trials may take long, so the first built-in rows show before that the cluster works.
                store.begin(study, digests)
                first = itertools.takewhile(
                    lambda job: not job.names & study.functions.keys(), next(plan.tasks())
                )
                run.compute([list(first)], lambda _: None)
            run.try_functions(plan)
            plan = Plan(run.study) if study.functions else plan
            store.begin(run.study, digests)
            remove_report(out, kinds)  # it would contradict the record if this run were stopped
            done = store.count(study.time_limit)

            def advance(count: int) -> None:
                nonlocal done
                done += count
                if progress:
                    progress(done, plan.total)

            if done < plan.total:
                advance(0)
                run.compute(plan.tasks(), advance)
