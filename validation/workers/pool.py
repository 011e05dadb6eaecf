"""Worker processes that are watched one task at a time.

Executors lose every running task when one process dies, and cannot stop a single task. Here a task that
kills its worker or runs out of time is known by name, and the others go on. Pebble 5.2 does that too, but it
leaves a stopped task's child processes running, and a worker in compiled code after its parent is killed.
Its spawned workers also run the user's main script again.
"""

import atexit
import os
import pickle
import queue
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, Self

from lpmdp.errors import NumericalError
from lpmdp.validation.workers.process import DO, RAISED, SET_WORK
from lpmdp.validation.workers.worker import Worker, environment


class Lost(NamedTuple):
    """What stands in for the result of a task that ran out of time, or whose worker died."""

    reason: str
    timed_out: bool


_EXIT_SECONDS = 2.0
_IDLE: deque[Worker] = deque()  # starting a worker takes a second, so they serve one pool after another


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
    """Up to `size` workers for one pickled function. They are kept for later pools only if `reusable`.

    They import modules from `folders` first, and then from where this process does.
    """

    def __init__(self, work: bytes, size: int, reusable: bool, folders: Sequence[str] = ()) -> None:
        self.work, self.size, self.reusable, self.folders = work, size, reusable, folders
        self._free: list[Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def set_work(self, work: bytes) -> None:
        """Give the same workers another function."""
        self.work = work
        for worker in self._free:
            worker.has_work = False

    def close(self) -> None:
        """Let the workers go."""
        workers, self._free = self._free, []
        for worker in workers:
            if self.reusable:
                worker.has_work = False
                worker.send(SET_WORK, (os.path.abspath(os.sep), sys.path, environment(), None))
                _IDLE.append(worker)
            else:
                worker.dismiss()
        for worker in () if self.reusable else workers:
            worker.stop(_EXIT_SECONDS)

    def _worker(self, inbox: queue.SimpleQueue[Any]) -> Worker:
        """One that waits, or a new one. An idle worker may have ended meanwhile."""
        for waiting in self._free, _IDLE:
            with suppress(IndexError):  # other threads take idle workers too
                while True:
                    (worker := waiting.pop()).inbox = inbox
                    if worker.process.poll() is None:
                        return worker
                    worker.stop()
        return Worker(inbox)

    def run(
        self, batches: Iterable[Iterable[Any]], time_limit: float = inf
    ) -> Iterator[list[tuple[Any, Any]]]:
        """Tasks with their results, as they finish, and an empty list ten times a second while none does.

        A batch stays on one worker, which may cache for it.
        """
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        lanes, waiting = dict[Worker, _Lane](), filter(None, map(deque, batches))

        def advance(lane: _Lane, worker: Worker | None = None) -> None:
            if not lane.tasks:
                self._free += [worker] if worker else []
                return
            lanes[worker := worker or self._worker(inbox)] = lane
            lane.deadline = time.monotonic() + time_limit if worker.has_work else inf
            if worker.has_work:
                worker.send(DO, lane.tasks[0])
            else:
                worker.send(SET_WORK, (os.getcwd(), [*self.folders, *sys.path], environment(), self.work))

        def receive(worker: Worker, reply: Any, timed_out: bool = False) -> Iterator[tuple[Any, Any]]:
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
