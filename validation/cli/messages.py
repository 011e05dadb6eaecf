"""The readers' notices and all warnings go to standard error, each once, whatever else a command shows."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lpmdp.validation.cli.output import print_text


class _Printer(logging.Handler):
    """Looks up standard error for each message, because a progress line replaces it while it is shown."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.shown: set[str] = set()

    def show(self, text: str) -> None:
        if text not in self.shown:
            self.shown.add(text)
            print_text(text, sys.stderr)

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())

    def show_warning(self, message: Warning | str, *_: Any, **__: Any) -> None:
        self.show(f"lpmdp: warning: {message}")


@contextmanager
def shown() -> Iterator[None]:
    """Print the notices and warnings that arise."""
    logger, printer = logging.getLogger("lpmdp"), _Printer()
    logger.addHandler(printer)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = printer.show_warning
            yield
    finally:
        logger.removeHandler(printer)


@contextmanager
def collected(category: type[Warning]) -> Iterator[list[str]]:
    """Yield a list of the warnings of one kind, for a result that depends on them. All are still shown."""
    found, show = list[str](), warnings.showwarning

    def collect(message: Warning | str, *details: Any, **named: Any) -> None:
        if isinstance(message, category):
            found.append(str(message))
        show(message, *details, **named)

    with warnings.catch_warnings(action="always", category=category):
        warnings.showwarning = collect
        yield found
