"""What every command shares: results to standard output, progress to standard error, exit statuses."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from lpmdp.validation.display import Part
    from lpmdp.validation.verdicts import Check

VIOLATED, BAD_INPUT, NUMERICAL_FAILURE, INTERRUPTED = 1, 2, 3, 130


def plain(value: Any) -> Any:
    """A value that strict JSON can hold: NaN is null, and infinities are "inf" and "-inf"."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def print_json(value: Any) -> None:
    """Write a result as JSON."""
    print(json.dumps(plain(value), indent=2, default=str))


def print_parts(parts: "Iterable[Part]") -> None:
    """Write a result as text."""
    from lpmdp.validation.display import to_text

    print(to_text(parts, colour=sys.stdout.isatty()), flush=True)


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
