"""Worker processes that are watched one task at a time.

Executors lose every running task when one process dies, and cannot stop a single task. Here a task that
kills its worker or runs out of time is known by name, and the others go on.
"""

import atexit
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, Self

from lpmdp.errors import NumericalError
from lpmdp.validation.workers.process import DO, RAISED, SET_WORK

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_PROGRAM = "from lpmdp.validation.workers.process import serve; serve()"


class Lost(NamedTuple):
    """What stands in for the result of a task that ran out of time, or whose worker died."""

    reason: str
    timed_out: bool


def _environment() -> dict[str, str]:
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return os.environ | dict.fromkeys(_THREAD_COUNTS, "1") | {"PYTHONPATH": path}


class _Worker:
    """One process, with a thread that passes its replies on to `inbox`. None says that it has ended."""

    def __init__(self, inbox: queue.SimpleQueue[Any]) -> None:
        # In a group of its own, it never sees Ctrl-C, which is the parent's to handle.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_environment(),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.inbox, self.has_work = inbox, False
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        with suppress(EOFError, OSError, pickle.UnpicklingError), self.process.stdout as pipe:
            while True:
                reply = pickle.load(pipe)
                self.inbox.put((self, reply))
        self.process.wait()  # so that whoever takes this worker next finds it ended, or is told
        self.inbox.put((self, None))

    def send(self, kind: str, content: Any) -> None:
        assert self.process.stdin
        with suppress(OSError):  # if it has died, its listener says so
            pickle.dump((kind, pickle.dumps(content)), self.process.stdin)
            self.process.stdin.flush()

    def stop(self) -> str:
        """End the process, and say how it had ended if it had."""
        assert self.process.stdin
        self.process.kill()
        with suppress(OSError):
            self.process.stdin.close()
        status = self.process.wait()
        names = {-number: number.name for number in signal.Signals}
        return names.get(status, f"exit status {status}")


_IDLE: deque[_Worker] = deque()  # starting a worker takes a second, so they serve one pool after another


@atexit.register
def _stop_idle_workers() -> None:
    while _IDLE:
        _IDLE.pop().stop()


@dataclass
class _Lane:
    """A batch on its worker. The first of `tasks` is running, unless the worker is still starting."""

    tasks: deque[Any]
    deadline: float = inf
    false_starts: int = 0


class Pool:
    """Up to `size` workers for one pickled function. They are kept for later pools only if `reusable`."""

    def __init__(self, work: bytes, size: int, reusable: bool) -> None:
        self.work, self.size, self.reusable = work, size, reusable
        self._free: list[_Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let the workers go."""
        while self._free:
            worker = self._free.pop()
            if self.reusable:
                worker.has_work = False
                worker.send(SET_WORK, (os.path.abspath(os.sep), sys.path, _environment(), None))
                _IDLE.append(worker)
            else:
                worker.stop()

    def _worker(self, inbox: queue.SimpleQueue[Any]) -> _Worker:
        """One that waits, or a new one. An idle worker may have ended meanwhile."""
        for waiting in self._free, _IDLE:
            with suppress(IndexError):  # other threads take idle workers too
                while True:
                    (worker := waiting.pop()).inbox = inbox
                    if worker.process.poll() is None:
                        return worker
                    worker.stop()
        return _Worker(inbox)

    def run(
        self, batches: Iterable[Iterable[Any]], time_limit: float = inf
    ) -> Iterator[list[tuple[Any, Any]]]:
        """Tasks with their results, as they finish. A batch stays on one worker, which may cache for it."""
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        lanes, waiting = dict[_Worker, _Lane](), filter(None, map(deque, batches))

        def advance(lane: _Lane, worker: _Worker | None = None) -> None:
            if not lane.tasks:
                self._free += [worker] if worker else []
                return
            lanes[worker := worker or self._worker(inbox)] = lane
            lane.deadline = time.monotonic() + time_limit if worker.has_work else inf
            if worker.has_work:
                worker.send(DO, lane.tasks[0])
            else:
                worker.send(SET_WORK, (os.getcwd(), sys.path, _environment(), self.work))

        def receive(worker: _Worker, reply: Any, timed_out: bool = False) -> Iterator[tuple[Any, Any]]:
            if (lane := lanes.pop(worker, None)) is None:
                return
            if reply is None:
                ending = worker.stop()
                lane.false_starts += not worker.has_work
                if lane.false_starts > 2:
                    raise NumericalError(f"a worker process could not start: {ending}")
                if worker.has_work:
                    reason = f"it was stopped at the time limit of {time_limit:g} s"
                    yield (
                        lane.tasks.popleft(),
                        Lost(reason if timed_out else f"its worker died ({ending})", timed_out),
                    )
                return advance(lane)
            if reply[0] == RAISED:
                worker.stop()
                raise pickle.loads(reply[1])
            if worker.has_work:
                yield lane.tasks.popleft(), pickle.loads(reply[1])
            worker.has_work = True
            advance(lane, worker)

        try:
            finished: list[tuple[Any, Any]] = []
            while True:
                while len(lanes) < self.size and (tasks := next(waiting, None)):
                    advance(_Lane(tasks))
                if finished:
                    yield finished
                if not lanes:
                    return
                finished = []
                with suppress(queue.Empty):  # Windows sees Ctrl-C only between waits
                    finished += receive(*inbox.get(timeout=0.1))
                    while len(finished) < 1000:
                        finished += receive(*inbox.get_nowait())
                for worker in [worker for worker, lane in lanes.items() if lane.deadline < time.monotonic()]:
                    finished += receive(worker, None, timed_out=True) if inbox.empty() else ()
        finally:
            for worker in lanes:
                worker.stop()
