"""`lpmdp batch`, `lpmdp report` and `lpmdp replay`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lpmdp.errors import InputError
from lpmdp.validation.cli import options, output
from lpmdp.validation.cli.certify import SaveOption

FolderArgument = Annotated[Path, Argument(help="The folder of a study.")]


def report(folder: FolderArgument) -> None:
    """Write a study's report: one HTML page, with CSV, JSON and a LaTeX table."""
    from lpmdp import validation

    with output.working("writing the report"):
        summary = validation.write_report(folder)
    output.print_parts([summary.answer])
    output.print_text(f"The report is {summary.page}")
    if summary.violated or summary.failed:
        raise Exit(output.VIOLATED if summary.violated else output.NUMERICAL_FAILURE)


def batch(
    study: Annotated[
        str, Argument(help="A TOML file, or a shipped study: quick, broad, control or samples.")
    ],
    out: Annotated[Path, Option(help="The folder for the results. The same command resumes there.")],
    workers: options.WorkersOption = None,
    scheduler: Annotated[
        str | None, Option(help="The address of a Dask scheduler to run on instead.")
    ] = None,
    files: options.WithOption = None,
) -> None:
    """Run a study of many MDPs, and write its report."""
    from lpmdp.validation.studies.runner import run_jobs
    from lpmdp.validation.user_code.files import load_functions

    try:
        with output.progress_bar("rows") as advance:
            run_jobs(study, out, workers, scheduler, advance, load_functions(files))
    except KeyboardInterrupt:
        print("lpmdp: stopped; finished rows are kept, and the same command resumes", file=sys.stderr)
        raise Exit(output.INTERRUPTED) from None
    report(out)


def replay(
    folder: FolderArgument,
    row: Annotated[str, Argument(metavar="ID", help="A row's id, from the report or results.csv.")],
    save: SaveOption = None,
    files: options.WithOption = None,
    json: options.JsonOption = False,
) -> None:
    """Rebuild one instance of a study, and print its certificate."""
    from lpmdp import validation
    from lpmdp.validation.user_code.files import load_functions

    if save:
        from lpmdp.io.formats.writing import check_output
        from lpmdp.validation.studies.runner import input_files

        check_output(save, [*input_files(folder), *(files or ())])
    with output.working("rebuilding"):
        result = validation.replay(folder, row, load_functions(files))
    if save and not isinstance(result, validation.Certificate):
        raise InputError(f"row {row} is a learning run, which has no certificate to save")
    output.print_result(result, json)
    if save and isinstance(result, validation.Certificate):
        result.save(save)
    output.exit_if_violated(result.checks)
