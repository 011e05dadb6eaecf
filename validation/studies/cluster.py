"""Run a study's tasks on a Dask cluster.

A Dask thread hands its rows to a process of its own. That gives it the time limit, one BLAS thread and its
own warning filters, and a row that crashes does not take the Dask worker with it.
"""

import itertools
import logging
import pickle
import threading
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from lpmdp._labels import notice
from lpmdp.errors import InputError, NumericalError, import_extra
from lpmdp.io.formats.writing import writing
from lpmdp.validation.studies.code import write_sources
from lpmdp.validation.studies.plan import Job
from lpmdp.validation.studies.work import Finished, Request, as_finished, compute, library_versions
from lpmdp.validation.user_code.sources import Sources
from lpmdp.validation.workers.pool import Lost, Pool

_PATIENCE = 3.0  # seconds without a worker before that is said, and without a task before a process ends
_TOPIC = "lpmdp-rows"
_WAITING = defaultdict[str, list[tuple[Pool, threading.Timer]]](list)  # on a Dask worker, by run


class Inputs(NamedTuple):
    """All that a worker is sent. `files` has, by the study's name for it, each copy's name and content."""

    work: bytes
    files: Mapping[str, tuple[str, bytes]]
    sources: Sources


def _own_pool(worker: Any, run: str, work: bytes, sources: Sources) -> Pool:
    """The process that the last task of this run left, or a new one that can import the user's files."""
    with suppress(IndexError):
        pool, timer = _WAITING[run].pop()
        timer.cancel()
        return pool
    folder = Path(worker.local_directory, f"lpmdp-code-{run}")
    write_sources(sources, folder)
    return Pool(work, 1, reusable=False, folders=[str(folder)])


def _leave(run: str, pool: Pool) -> None:
    """Keep a process for the next task, and end it if none comes."""

    def end_if_waiting() -> None:
        with suppress(ValueError):
            _WAITING[run].remove((pool, timer))
            pool.close()

    timer = threading.Timer(_PATIENCE, end_if_waiting)
    timer.daemon = True
    _WAITING[run].append((pool, timer))
    timer.start()


def run_here(run: str, inputs: Inputs, jobs: list[Job], time_limit: float) -> list[Finished]:
    """One task, on a Dask worker. Each row is announced as it finishes, so that Ctrl-C loses none."""
    from distributed import get_worker

    worker, paths, rows = get_worker(), {}, []
    for name, (copy, content) in inputs.files.items():
        if not (path := Path(worker.local_directory, f"lpmdp-{copy}")).is_file():
            with writing(path) as file:
                file.write(content)
        paths[name] = str(path)
    task, pool = (
        worker.state.tasks[worker.get_current_task()],
        _own_pool(worker, run, inputs.work, inputs.sources),
    )
    results: Any = pool.run([[Request(compute, job, paths) for job in jobs]], time_limit)
    with closing(results):
        for some in results:
            for request, result in some:
                rows.append(as_finished(request.job, result, time_limit))
                if len(rows) < len(jobs):
                    worker.log_event(_TOPIC, {"run": run, "row": pickle.dumps(rows[-1])})
            if task.state == "cancelled":  # the client has gone
                break
    _leave(run, pool)
    return rows


def _checked_entry(expected: str) -> Callable[..., Any]:
    """This travels as code and not by name, so that it can speak for a worker with another lpmdp, or none."""

    def entry(*arguments: Any) -> Any:
        import importlib.metadata

        try:
            found = f"lpmdp {importlib.metadata.version('lpmdp')}"
        except importlib.metadata.PackageNotFoundError:
            found = "no lpmdp"
        if found != f"lpmdp {expected}":
            return (
                f"a Dask worker has {found}, and this machine has lpmdp {expected}; install the same on each"
            )
        from lpmdp.validation.studies import cluster

        run, inputs, jobs, time_limit = arguments
        return cluster.run_here(run, cluster.Inputs(*inputs), pickle.loads(jobs), time_limit)

    return entry


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each connection that breaks, and one line of ours says the same."""
    names = "distributed.client", "distributed.batched", "distributed.core", "tornado.application", "asyncio"
    levels = {(logger := logging.getLogger(name)): logger.level for name in names}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL + 1)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _results(
    client: Any, run: str, submit: Callable[[list[Job]], Any], tasks: Iterator[list[Job]]
) -> Iterator[list[Finished]]:
    import distributed

    announced, unfinished = deque[Any](), set[Job]()
    client.subscribe_topic(_TOPIC, lambda event: announced.append(event[1]))

    def first_copies(rows: list[Finished]) -> list[Finished]:
        """A row may come both by itself and with its task."""
        new = {row.job: row for row in rows if row.job in unfinished}
        unfinished.difference_update(new)
        return list(new.values())

    running, room, said, last_worker, asked = dict[Any, list[Job]](), 4, False, time.monotonic(), 0.0
    while True:
        if client.status != "running":
            raise ConnectionError
        if (now := time.monotonic()) > asked + 1:
            threads, asked = sum(client.nthreads().values()), now
            room, last_worker, said = (
                4 * max(threads, 1),
                now if threads else last_worker,
                said and not threads,
            )
            if now > last_worker + _PATIENCE and not said:
                said = True
                notice("waiting for a Dask worker to join %s", client.scheduler.address)
        # A few tasks a thread are kept in flight, so that memory does not grow with the study.
        for task in itertools.islice(tasks, max(room - len(running), 0)):
            running[submit(task)] = task
            unfinished.update(task)
        if not running:
            return
        events = [announced.popleft() for _ in range(len(announced))]
        if rows := first_copies([pickle.loads(event["row"]) for event in events if event["run"] == run]):
            yield rows
        if not (done := [future for future in running if future.done()]):
            time.sleep(0.01)  # waiting on the futures would never end if the scheduler were lost
        for future in done:
            task = running.pop(future)
            try:
                rows = future.result(timeout=60)
            except distributed.KilledWorker:
                rows = [as_finished(job, Lost("the Dask workers that ran it died", False), 0) for job in task]
            if isinstance(rows, str):
                raise InputError(rows)
            yield first_copies(rows)


def on_dask(
    address: str,
    work: bytes,
    paths: Mapping[str, str],
    sources: Sources,
    tasks: Iterator[list[Job]],
    time_limit: float,
) -> Iterator[list[Finished]]:
    """Rows as they finish. The workers are sent the study, the user's code and the files."""
    distributed, run = import_extra("distributed", "dask"), uuid4().hex
    files = {name: (Path(path).name, Path(path).read_bytes()) for name, path in paths.items()}
    entry = _checked_entry(library_versions()["lpmdp"])
    with _quiet_dask():
        try:
            client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        try:
            # A task, unlike scattered data, is made again for a worker that joins after the others were lost.
            shared = client.submit(
                pickle.loads, pickle.dumps((work, files, sources)), key=f"lpmdp-inputs-{run}"
            )

            def submit(jobs: list[Job]) -> Any:
                return client.submit(
                    entry, run, shared, pickle.dumps(jobs), time_limit, key=f"lpmdp-{uuid4().hex}"
                )

            yield from _results(client, run, submit, tasks)
        except InputError:
            raise
        except Exception as error:
            is_lost = isinstance(error, OSError | CancelledError) or client.status != "running"
            cause = (
                f"the Dask scheduler at {address} was lost" if is_lost else f"the cluster failed ({error!r})"
            )
            raise NumericalError(f"{cause}; finished rows are kept, and the same command resumes") from error
        finally:
            with suppress(Exception):
                client.close(timeout=2)
