"""One run in an open folder: check the user's functions, then compute and store the rows that it lacks."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from lpmdp.errors import InputError
from lpmdp.validation.studies.agreement import Agreement
from lpmdp.validation.studies.code import CODE, check_same_file, check_unchanged, hashes_of, write_sources
from lpmdp.validation.studies.plan import Job, Plan
from lpmdp.validation.studies.store import Store
from lpmdp.validation.studies.study_file import Study
from lpmdp.validation.studies.trials import try_function
from lpmdp.validation.studies.work import Finished, Request, StudyWork, as_finished, compute, recompute
from lpmdp.validation.user_code.sources import Sources, packed
from lpmdp.validation.workers.pool import Lost, Pool

_ROWS_AGAIN = 3  # of each function, before a folder is resumed


def _on_this_machine(pool: Pool, study: Study, tasks: Iterable[list[Job]]) -> Iterator[list[Finished]]:
    results: Any = pool.run(
        ([Request(compute, job, study.paths) for job in task] for task in tasks), study.time_limit
    )
    with closing(results):
        for some in filter(None, results):
            yield [as_finished(request.job, result, study.time_limit) for request, result in some]


class FolderRun:
    """One run of a study in its open folder. `sources` are the user's files that have been loaded for it."""

    def __init__(
        self, study: Study, sources: Sources, pool: Pool, store: Store, scheduler: str | None
    ) -> None:
        self.study, self.pool, self.store, self.scheduler = study, pool, store, scheduler
        self.sources: Sources = {}
        self.folder, self.recorded = store.path.parent, store.code()
        self._admit(sources)
        for name, record in study.functions.items():
            check_same_file(name, record.file, self.recorded, sources)

    def _admit(self, sources: Sources | None) -> None:
        if sources:
            check_unchanged(self.recorded | hashes_of(self.sources), sources)
            self.sources |= sources

    def _ask(self, requests: Iterable[Request], time_limit: float) -> Iterator[tuple[Request, Any]]:
        for some in self.pool.run(([request] for request in requests), time_limit):
            yield from some

    def check_stored_rows(self) -> None:
        """Refuse functions that do not give again what they gave, as after an edit of their data."""
        study = self.study
        stored = {
            row.job: row for name in study.functions for row in self.store.rows_using(name, _ROWS_AGAIN)
        }
        requests = (Request(recompute, job, study.paths) for job in stored)
        for request, result in self._ask(requests, 3 * study.time_limit):
            job = request.job
            if isinstance(result, Lost):
                changes = [result.reason]
            else:
                self._admit(result.finished.sources)
                own_solver = job.solver in study.functions
                changes = Agreement(
                    stored[job], result.finished.row, result.rounding, own_solver
                ).of_users_functions
            if changes:
                raise InputError(
                    f"{' or '.join(sorted(study.functions.keys() & job.names))} does not give again what it "
                    f"gave for row {job.id}: {changes[0]}. If it has changed, or a file "
                    "or a library that it uses, run the study in a new folder"
                )
        known = {name: text for name, text in self.sources.items() if name in self.recorded}
        write_sources(known, self.folder / CODE)  # in case a copy was lost

    def try_functions(self, plan: Plan) -> None:
        """Call each function twice on its first job, and note whether it is random."""
        records, requests = dict(self.study.functions), []
        for name in records:
            job = next((job for job in plan.cells if name in job.names), None)
            if job:
                requests.append(Request(partial(try_function, name), job, self.study.paths))
        results = (result for _, result in self._ask(requests, 2 * self.study.time_limit))
        # A trial that is lost shows nothing, and the rows will say why.
        for name, is_random, sources in (result for result in results if not isinstance(result, Lost)):
            self._admit(sources)
            if records[name].random is None:
                records[name] = records[name].model_copy(update={"random": is_random})
        if records:
            self.study = self.study.model_copy(update={"functions": records})
            self.pool.set_work(packed(StudyWork(self.study)))

    def _results(self, tasks: Iterable[list[Job]]) -> Any:
        study = self.study
        if not self.scheduler:
            return _on_this_machine(self.pool, study, tasks)
        from lpmdp.validation.studies.cluster import on_dask

        return on_dask(
            self.scheduler, self.pool.work, study.paths, self.sources, iter(tasks), study.time_limit
        )

    def _with_sources(self, row: Finished) -> Finished:
        """Files are recorded with the first row that they have a part in. Until then they may be mended."""
        self._admit(row.sources)
        if not row.job.names & self.study.functions.keys():
            return row._replace(sources=None)
        new = {name: text for name, text in self.sources.items() if name not in self.recorded}
        write_sources(new, self.folder / CODE)
        self.recorded |= hashes_of(new)
        return row._replace(sources=new)

    def compute(self, tasks: Iterable[list[Job]], advance: Callable[[int], None]) -> None:
        """Compute and store the rows that the folder lacks."""
        todo = ([job for job in task if not self.store.has(job.id, self.study.time_limit)] for task in tasks)
        pending = filter(None, todo)
        first = next(pending, None)
        if first is None:
            return
        with closing(self._results(itertools.chain([first], pending))) as results:
            for rows in results:
                self.store.add([self._with_sources(row) for row in rows])
                advance(len(rows))
