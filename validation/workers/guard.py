"""End a worker with every process that it started.

Run as a program beside each worker, it does so once the worker's parent has gone. The worker cannot watch for
that itself, since compiled code may keep all its threads waiting.
"""

import os
import signal
import sys
from contextlib import suppress

import psutil


def end_with_descendants(worker: psutil.Process) -> None:
    """The tree has children that left the worker's process group, and the group has the orphans."""
    family = [worker]
    with suppress(psutil.Error):
        family += worker.children(recursive=True)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(worker.pid, signal.SIGKILL)


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        guarded = psutil.Process(int(sys.argv[1]))
        sys.stdin.buffer.read()  # the pipe closes however the parent ends
        end_with_descendants(guarded)
