"""What every command shares: results to standard output, progress to standard error, exit statuses."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from lpmdp.validation.strict_json import plain

if TYPE_CHECKING:
    from lpmdp.validation.display import Part
    from lpmdp.validation.verdicts import Check

VIOLATED, BAD_INPUT, NUMERICAL_FAILURE, INTERRUPTED = 1, 2, 3, 130


def print_json(value: Any) -> None:
    """Write a result as JSON."""
    print(json.dumps(plain(value), indent=2, default=str))


def print_parts(parts: "Iterable[Part]") -> None:
    """Write a result as text."""
    from lpmdp.validation.display import to_text

    print(to_text(parts, colour=sys.stdout.isatty()), flush=True)


def print_result(result: Any, as_json: bool) -> None:
    """Write a result that has `to_dict` and `parts`."""
    if as_json:
        print_json(result.to_dict())
    else:
        print_parts(result.parts())


def exit_if_violated(checks: "Iterable[Check]") -> None:
    """End with status 1 if any bound is violated."""
    if any(check.verdict == "violated" for check in checks):
        raise typer.Exit(VIOLATED)


@contextmanager
def working(description: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner with the time spent, on a terminal. Yields a function that changes its text."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(description)
        yield lambda text: bar.update(task, description=text)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar with the time left, or in a log a line every 30 s. Yields a function of (done, total)."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task, logged = bar.add_task(description, total=None), time.monotonic()

        def advance(done: int, total: int) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and time.monotonic() - logged > 30:
                logged, left = time.monotonic(), bar.tasks[0].time_remaining or 0
                print(f"{description}: {done:,} of {total:,}, about {left:,.0f} s left", file=sys.stderr)

        yield advance
