"""Results as text for a terminal and as HTML for a notebook, from one description."""

import html
import io
import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lpmdp._numerics.intervals import Interval
from lpmdp.validation.verdicts import Check, Verdict

_COLOURS = {
    Verdict.HOLDS: "green",
    Verdict.EXACT: "green",
    Verdict.VIOLATED: "red",
    Verdict.PREMISE_UNMET: "orange",
    Verdict.UNDECIDED: "orange",
}
_LONG_TABLE = 500  # Rich takes about a millisecond per row


class Table(NamedTuple):
    """A header and rows. Cells are text, numbers, verdicts or None."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


class Heading(str):
    """A line that is shown in bold."""


class Command(str):
    """A cell that a reader is meant to paste into a shell."""


class Verbatim(str):
    """Lines of this package's own making, such as code, which are not wrapped."""


Part = str | Table


def cell(value: Any) -> str:
    """A value as it is shown. Control characters in users' labels are made visible."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value + 0.0:.7g}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def side(value: float, ends: Interval) -> float | str | None:
    """A side of a check: its value, or both its ends where they are too far apart to give one."""
    if math.isnan(value) and not math.isnan(ends.low):
        return f"{ends.low:.3g} to {ends.high:.3g}"
    return value if math.isfinite(value) else None


TIES = (
    "Some actions are tied to rounding, and the greedy policy takes the first. Brackets give the least and "
    "the most that another choice among them loses."
)


def with_range(value: float | None, ends: Interval | None) -> float | str | None:
    """A loss, and beside it its range over the choices among tied actions, if they matter."""
    if ends is None or ends.low == ends.high:
        return value
    return f"{cell(value)} ({ends.low:.4g} to {ends.high:.4g})"


def check_parts(checks: Iterable[Check]) -> list[Part]:
    """A table of checks, and the sentence that goes with each verdict."""
    listed = list(checks)
    rows = [(c.name, c.verdict, side(c.value, c.value_range), side(c.bound, c.bound_range)) for c in listed]
    sentences = [f"{c.name} ({c.statement}): {c.explanation}" for c in listed]
    return [Table(("check", "verdict", "left side", "right side"), rows), *sentences]


def _long_table(table: Table) -> str:
    lines = [list(table.header), *([cell(value) for value in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def to_text(parts: Iterable[Part], colour: bool = False) -> str:
    """Plain text, or text with terminal colours."""
    from rich import box, table
    from rich.console import Console
    from rich.text import Text

    def styled(value: Any) -> Text:
        name = _COLOURS.get(value, "") if isinstance(value, Verdict) else ""
        return Text(cell(value), style=name.replace("orange", "yellow"))

    # Plain hyphens, since redirected output may have no code for a line-drawing character.
    underlined = box.Box(str(box.SIMPLE_HEAD).replace("\u2500", "-"), ascii=True)
    out = io.StringIO()
    width = max(shutil.get_terminal_size((100, 24)).columns, 80)
    console = Console(file=out, width=width, force_terminal=colour, force_jupyter=False)
    for part in parts:
        if isinstance(part, Verbatim):
            out.write(part + "\n")
        elif not isinstance(part, Table):
            console.print(Text(cell(part), style="bold" if isinstance(part, Heading) else ""))
        elif len(part.rows) > _LONG_TABLE:
            out.write(_long_table(part) + "\n")
        else:
            grid = table.Table(box=underlined, pad_edge=False)
            for index, title in enumerate(part.header):
                grid.add_column(Text(cell(title)), justify="right" if index else "left", overflow="fold")
            for row in part.rows:
                grid.add_row(*map(styled, row))
            console.print(grid)
    return (
        "\n".join(line.rstrip() for line in out.getvalue().splitlines()).replace("\n\n\n", "\n\n").strip("\n")
    )


def to_html(parts: Iterable[Part]) -> str:
    """An HTML fragment in which all text is escaped."""

    def tag(name: str, value: Any) -> str:
        colour = _COLOURS.get(value) if isinstance(value, Verdict) else None
        style = f' style="color:{colour};font-weight:600"' if colour else ""
        text = html.escape(cell(value))
        if isinstance(value, Command):  # a line must not break at the hyphens of an option
            text = f"<code>{' '.join(f'<span>{word}</span>' for word in text.split(' '))}</code>"
        return f"<{name}{style}>{text}</{name}>"

    def row(name: str, values: Sequence[Any]) -> str:
        return f"<tr>{''.join(tag(name, value) for value in values)}</tr>"

    return "\n".join(
        f"<table><thead>{row('th', part.header)}</thead>{''.join(row('td', r) for r in part.rows)}</table>"
        if isinstance(part, Table)
        else f"<pre>{html.escape(part)}</pre>"
        if isinstance(part, Verbatim)
        else tag("h4" if isinstance(part, Heading) else "p", part)
        for part in parts
    )


class Displayed(ABC):
    """A result that prints well in a terminal and in a notebook. Dataclasses need `repr=False`."""

    @abstractmethod
    def parts(self) -> list[Part]:
        """The headings, sentences and tables to show."""

    def __repr__(self) -> str:
        return to_text(self.parts())

    def _repr_html_(self) -> str:
        return to_html(self.parts())
