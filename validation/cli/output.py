"""What every command shares: results to standard output, progress to standard error, exit statuses."""

import errno
import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO

import typer

from lpmdp._progress import LOGGER
from lpmdp.errors import InputError
from lpmdp.validation.output.strict_json import plain

if TYPE_CHECKING:
    from lpmdp.validation.output.display import Part
    from lpmdp.validation.verdicts import Check

VIOLATED, BAD_INPUT, NUMERICAL_FAILURE, INTERNAL_ERROR, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 4, 130, 141


def print_text(text: str, stream: TextIO | None = None) -> None:
    """Write a line. If its reader has gone, go on, so that files and the exit status are still right."""
    stream = stream or sys.stdout
    try:
        print(
            text.encode(stream.encoding or "utf-8", "backslashreplace").decode(stream.encoding or "utf-8"),
            file=stream,
            flush=True,
        )
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would fail again as it exits
        # Windows reports a closed pipe as an invalid argument.
        if stream is sys.stdout and error.errno not in (errno.EPIPE, errno.EINVAL):
            raise InputError(f"cannot write the output: {error.strerror}") from error


def print_json(value: Any) -> None:
    """Write a result as JSON."""
    print_text(json.dumps(plain(value), indent=2, default=str))


def print_parts(parts: Iterable[Part]) -> None:
    """Write a result as text."""
    from lpmdp.validation.output.display import to_text

    print_text(to_text(parts, colour=sys.stdout.isatty()))


def print_result(result: Any, as_json: bool) -> None:
    """Write a result that has `to_dict` and `parts`."""
    if as_json:
        print_json(result.to_dict())
    else:
        print_parts(result.parts())


def exit_if_violated(checks: Iterable[Check]) -> None:
    """End with status 1 if any bound is violated."""
    if any(check.verdict == "violated" for check in checks):
        raise typer.Exit(VIOLATED)


def _log_rarely() -> Callable[[str], None]:
    """Progress where there is no terminal: a line every ten seconds at most."""
    logged = time.monotonic()

    def log(text: str) -> None:
        nonlocal logged
        if time.monotonic() - logged > 10:
            logged = time.monotonic()
            print_text(text, sys.stderr)

    return log


@contextmanager
def _status_line() -> Iterator[Callable[[str], None]]:
    """A spinner with the time spent, or rare lines where there is no terminal."""
    if not sys.stderr.isatty():
        yield _log_rarely()
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("")
        yield lambda text: bar.update(task, description=text)


class _Status(logging.Handler):
    """What a command is doing, followed by what the library last reported of it."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show, self.task = show, ""

    def say(self, task: str) -> None:
        self.task = task
        self.show(task)

    def emit(self, record: logging.LogRecord) -> None:
        self.show(f"{self.task}: {record.getMessage()}")


@contextmanager
def working(description: str) -> Iterator[Callable[[str], None]]:
    """Show the progress of some work. Yields a function that changes its description."""
    # What a user's function prints must not end up in the result.
    with _status_line() as show, redirect_stdout(sys.stderr):
        (status := _Status(show)).say(description)
        LOGGER.addHandler(status)
        level, propagates = LOGGER.level, LOGGER.propagate
        LOGGER.setLevel(logging.INFO)
        LOGGER.propagate = False  # a user's file may have given the root logger a handler
        try:
            yield status.say
        finally:
            LOGGER.removeHandler(status)
            LOGGER.setLevel(level)
            LOGGER.propagate = propagates


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar with the time left. Yields a function of (done, total)."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar, log = Progress(*columns, console=Console(stderr=True), redirect_stdout=False), _log_rarely()
    task, on_terminal = bar.add_task(description, total=None), sys.stderr.isatty()

    def advance(done: int, total: int) -> None:
        if bar.tasks[0].total is None:  # rows of an earlier run must not count towards the speed
            bar.reset(task, total=total, completed=done)
        bar.update(task, completed=done)
        if not on_terminal:
            log(f"{description}: {done:,} of {total:,}, about {bar.tasks[0].time_remaining or 0:,.0f} s left")

    with bar if on_terminal else nullcontext():
        yield advance
