"""The program that a worker runs. Requests and replies are pickles on its standard input and output."""

import os
import pickle
import sys
import threading
import traceback
from typing import Any

SET_WORK, DO, DONE, RAISED = "set work", "do", "done", "raised"
READY = b"\0the replies begin here\n"
_IDLE_SECONDS = 300


def _raised(error: BaseException) -> bytes:
    error.add_note(f"In a worker:\n{traceback.format_exc()}")
    try:
        return pickle.dumps(error)
    except Exception:
        return pickle.dumps(RuntimeError(traceback.format_exc()))


def serve() -> None:
    """Answer requests until the parent goes, or has left this worker without work for a while."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a user's function prints must end up neither in a reply nor in a result
    sys.stdout = sys.stderr
    outgoing.write(READY)
    work: Any = None
    try:
        while True:
            idle = threading.Timer(_IDLE_SECONDS, os._exit, [0])
            if not work:
                idle.start()
            kind, content = pickle.load(incoming)
            idle.cancel()
            try:
                if kind == SET_WORK:
                    work, (folder, sys.path[:], environment, code) = None, pickle.loads(content)
                    os.environ.clear()  # a worker that is used again may have started under other settings
                    os.environ.update(environment)
                    os.chdir(folder)
                    work = code and pickle.loads(code)
                    if not work:
                        continue
                reply = DONE, pickle.dumps(work(pickle.loads(content)) if kind == DO else None)
            except Exception as error:
                reply = RAISED, _raised(error)
            pickle.dump(reply, outgoing)
            outgoing.flush()
    except EOFError, OSError, pickle.UnpicklingError:
        idle.cancel()
