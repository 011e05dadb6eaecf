"""Long loops say where they are, on the logger "lpmdp.progress" at the level INFO.

One loop serves many calls, and its figures mean something only to some of them. So each report names the
calls that it is for, and is made only if the user's own call is one of those.
"""

import inspect
import logging
import time

LOGGER = logging.getLogger("lpmdp.progress")
PROJECTIONS = ("project", "Projector.__call__")
PROGRAMS = ("exact_program", "approximate_program")
MINIMISATIONS = ("minimize_residual", "certify")
LEARNING = ("learn", "learn_from_log")
_COMMANDS = "lpmdp.validation.cli"  # they call the library as a user does
_INTERVAL = 1.0  # seconds
_last_report = time.monotonic()


def _users_call() -> str:
    """The name of the library's outermost function on this thread's stack."""
    name, frame = "", inspect.currentframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("lpmdp.") and not module.startswith(_COMMANDS):
            name = frame.f_code.co_qualname
        frame = frame.f_back
    return name


def report(calls: tuple[str, ...], message: str, *figures: object) -> None:
    """Log a message with `%` fields for these calls, unless another was logged less than a second ago."""
    global _last_report
    is_due = LOGGER.isEnabledFor(logging.INFO) and time.monotonic() - _last_report >= _INTERVAL
    if is_due and _users_call() in calls:
        _last_report = time.monotonic()
        LOGGER.info(message, *figures)
