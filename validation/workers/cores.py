"""Independent tasks on this machine's cores, for work in which a lost worker is an error."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController

from lpmdp._arguments.checks import as_count
from lpmdp._arguments.limits import check_size
from lpmdp.errors import NumericalError
from lpmdp.validation.user_code.sources import packed
from lpmdp.validation.workers.pool import Lost, Pool


def as_workers(workers: int | None) -> int:
    """A number of processes. None is one for each core that this process may use."""
    if workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    check_size("worker processes", count := as_count("workers", workers), "workers")
    return count


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def one_thread() -> Any:
    """A context in which BLAS uses one thread, as it does in a worker, so that results are the same."""
    return _thread_pools().limit(limits=1)


def _results(pool: Pool, tasks: Iterable[Any]) -> Iterator[Any]:
    running: Any = pool.run([task] for task in tasks)
    with closing(running):
        for _, result in (entry for finished in running for entry in finished):
            if isinstance(result, Lost):
                raise NumericalError(
                    f"a task was lost, since {result.reason}; use fewer workers if memory ran out"
                )
            yield result


@contextmanager
def on_cores(
    work: Callable[[Any], Any], workers: int, has_users_code: bool = False
) -> Iterator[Callable[..., Any]]:
    """A function from tasks to a generator of their results, as they finish. One worker is this process."""
    if workers == 1:
        yield lambda tasks: (work(task) for task in tasks)
    else:
        with Pool(packed(work), workers, reusable=not has_users_code) as pool:
            yield partial(_results, pool)
