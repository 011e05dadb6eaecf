"""One worker process, as its parent sees it."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

import psutil

from lpmdp.validation.workers import guard
from lpmdp.validation.workers.process import READY

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_PROGRAM = "from lpmdp.validation.workers.process import serve; serve()"


def environment() -> dict[str, str]:
    """That of this process, with its import path and one thread for BLAS."""
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return os.environ | dict.fromkeys(_THREAD_COUNTS, "1") | {"PYTHONPATH": path}


def _start(*arguments: str, output: int) -> subprocess.Popen[bytes]:
    """In a group of its own, a process never sees Ctrl-C, which is the parent's to handle."""
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.PIPE,
        stdout=output,
        env=environment(),
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


class Worker:
    """A process, with a thread that passes its replies on to `inbox`. None says that it has ended."""

    def __init__(self, inbox: queue.SimpleQueue[Any]) -> None:
        self.process = _start("-c", _PROGRAM, output=subprocess.PIPE)
        self._handle = psutil.Process(self.process.pid)
        self._guard = _start(guard.__file__, str(self.process.pid), output=subprocess.DEVNULL)
        self.inbox, self.has_work = inbox, False
        self._burial = threading.Thread(target=self._clear_up, daemon=True)
        self._burial.start()
        threading.Thread(target=self._listen, daemon=True).start()

    def _clear_up(self) -> None:
        """However the worker ends, its children end too. One of them could hold the pipe open for ever."""
        self.process.wait()
        guard.end_with_descendants(self._handle)
        self._guard.kill()
        self._guard.communicate()

    def _listen(self) -> None:
        assert self.process.stdout
        with suppress(EOFError, OSError, pickle.UnpicklingError), self.process.stdout as pipe:
            for line in pipe:  # whatever Python printed as it started comes first
                os.write(2, line.removesuffix(READY))
                if line.endswith(READY):
                    break
            while True:
                reply = pickle.load(pipe)
                self.inbox.put((self, reply))
        self.process.wait()  # so that whoever takes this worker next finds it ended, or is told
        self.inbox.put((self, None))

    def send(self, kind: str, content: Any) -> None:
        """Hand over one request."""
        assert self.process.stdin
        with suppress(OSError):  # if it has died, its listener says so
            pickle.dump((kind, pickle.dumps(content)), self.process.stdin)
            self.process.stdin.flush()

    def dismiss(self) -> None:
        """Let it exit by itself, so that libraries remove their temporary files and shared memory."""
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def stop(self, patience: float = 0.0) -> str:
        """End the process and its children, and say how it had ended if it had."""
        assert self.process.stdin
        self._burial.join(patience)
        if self.process.returncode is None:
            guard.end_with_descendants(self._handle)
        self._burial.join()
        with suppress(OSError):
            self.process.stdin.close()
        status = self.process.wait()
        names = {-number: number.name for number in signal.Signals}
        return names.get(status, f"exit status {status}")
