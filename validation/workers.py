"""Work spread over this machine's cores."""

import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from lpmdp._arguments.checks import as_count
from lpmdp.errors import NumericalError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def as_workers(workers: int | None) -> int:
    """A number of processes. None is one per core."""
    from joblib import cpu_count

    return int(cpu_count()) if workers is None else as_count("workers", workers)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def one_thread() -> Any:
    """A context in which BLAS uses one thread, so that workers neither fight nor change a result."""
    return _thread_pools().limit(limits=1)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    sys.stdout = sys.stderr  # what a user's function prints must not end up in the result


def on_cores(work: Callable[[_Task], _Result], tasks: Iterable[_Task], workers: int) -> Iterator[_Result]:
    """Results as they finish, from processes with one BLAS thread each."""
    from joblib import Parallel, delayed, parallel_config
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    with parallel_config("loky", inner_max_num_threads=1, initializer=_start_worker):
        parallel = Parallel(workers, return_as="generator_unordered", batch_size=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # on Ctrl-C it warns of the tasks that it cancels
        try:
            yield from parallel(map(delayed(work), tasks))
        except TerminatedWorkerError as error:
            advice = "finished rows are kept; run it again, with fewer workers if memory ran out"
            raise NumericalError(f"a worker process was killed: {advice}") from error
