"""Run the rows that a study's folder does not have yet, on this machine's cores or on a Dask cluster."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from lpmdp._arguments.checks import as_positive
from lpmdp.typing import Functions
from lpmdp.validation.studies import inputs
from lpmdp.validation.studies.builder import JobBuilder
from lpmdp.validation.studies.extension import check_extends
from lpmdp.validation.studies.functions import code_files, matched
from lpmdp.validation.studies.plan import Job, Plan
from lpmdp.validation.studies.store import DATABASE, StudyRun, check_report_files, open_store
from lpmdp.validation.studies.study_file import Study, read_study
from lpmdp.validation.studies.work import Finished, Request, as_finished, compute, study_pool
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


def _on_this_machine(pool: Pool, study: Study, tasks: Iterator[list[Job]]) -> Iterator[list[Finished]]:
    results: Any = pool.run(
        ([Request(compute, job, study.paths) for job in task] for task in tasks), study.time_limit
    )
    with closing(results):
        for some in results:
            yield [as_finished(request.job, result, study.time_limit) for request, result in some]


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
    plan = Plan(study)
    check_report_files(out, study, {job.kind for job in plan.cells})
    with study_pool(study, workers) as pool:
        _check_cells(pool, study, plan)
        digests = {name: inputs.digest_of(Path(path)) for name, path in study.paths.items()}
        with open_store(out, write=True) as store:
            if last := store.last_run():
                check_extends(last, study, digests, plan)
            study = study.model_copy(update={"paths": inputs.copy_files(study, digests, out)})
            inputs.copy_code(code_files(study.functions, functions), out)
            store.begin(study, digests)
            if (done := store.count(study.time_limit)) == plan.total:
                return
            todo = ([job for job in task if not store.has(job.id, study.time_limit)] for task in plan.tasks())
            if scheduler:
                from lpmdp.validation.studies.cluster import on_dask

                results: Any = on_dask(
                    scheduler, pool.work, study.paths, filter(None, todo), study.time_limit
                )
            else:
                results = _on_this_machine(pool, study, todo)
            with closing(results):
                for rows in itertools.chain([list[Finished]()], results):
                    store.add(rows)
                    if progress:
                        progress(done := done + len(rows), plan.total)
