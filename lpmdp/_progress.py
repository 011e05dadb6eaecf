"""Long loops say where they are, on the logger "lpmdp" at the level INFO."""

import logging
import time

LOGGER = logging.getLogger("lpmdp")
_INTERVAL = 1.0  # seconds
_last_report = time.monotonic()


def report(message: str, *figures: object) -> None:
    """Log a message with `%` fields, unless another was logged less than a second ago."""
    global _last_report
    if LOGGER.isEnabledFor(logging.INFO) and time.monotonic() - _last_report >= _INTERVAL:
        _last_report = time.monotonic()
        LOGGER.info(message, *figures)
