"""End a worker with every process that it started.

Run as a program beside each worker, it does so once the worker's parent has gone. The worker cannot watch for
that itself, since compiled code may keep all its threads waiting.
"""

import os
import sys
from contextlib import suppress

import psutil


def end_with_descendants(worker: psutil.Process) -> None:
    """The tree has children that left the worker's session, and the session has the orphans."""
    family = [worker]
    with suppress(psutil.Error):
        family += worker.children(recursive=True)
    for pid in psutil.pids() if sys.platform != "win32" else ():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == worker.pid:
                family.append(psutil.Process(pid))
    for process in family:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        guarded = psutil.Process(int(sys.argv[1]))
        sys.stdin.buffer.read()  # the pipe closes however the parent ends
        end_with_descendants(guarded)
