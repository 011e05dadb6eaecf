"""Help that lists a command's options under headings."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand


class GroupedCommand(TyperCommand):
    """Groups options by their `rich_help_panel` in plain text, since loading Rich would slow `--help`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            default = "Arguments" if parameter.param_type_name == "argument" else "Options"
            sections[getattr(parameter, "rich_help_panel", None) or default].append(
                parameter.get_help_record(ctx)
            )
        for title in sorted(sections, key=lambda title: title == "Options"):
            with formatter.section(title):
                formatter.write_dl(sections[title])
