"""`lpmdp batch`, `lpmdp report` and `lpmdp replay`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lpmdp.errors import InputError, MismatchWarning
from lpmdp.validation.cli import messages, options, output
from lpmdp.validation.cli.certify import SaveOption

FolderArgument = Annotated[Path, Argument(help="The folder of a study.")]


def report(folder: FolderArgument) -> None:
    """Write a study's report: one HTML page, with CSV, JSON and a LaTeX table."""
    from lpmdp import validation

    with output.working("writing the report"):
        summary = validation.write_report(folder)
    output.print_parts([summary.answer])
    output.print_text(f"The report is {summary.page}")
    if summary.violated or summary.impossible:
        raise Exit(output.VIOLATED)
    if summary.failed:
        raise Exit(output.NUMERICAL_FAILURE)


def batch(
    study: Annotated[
        str,
        Argument(
            help="A TOML file, the folder of a study, or a shipped study: quick, broad, control or samples."
        ),
    ],
    out: Annotated[
        Path | None, Option(help="The folder for the results. The same command resumes there.")
    ] = None,
    workers: options.WorkersOption = None,
    scheduler: Annotated[
        str | None, Option(help="The address of a Dask scheduler to run on instead.")
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(help="The seconds allowed to each row. By default the study's time_limit, or 600."),
    ] = None,
    files: options.WithOption = None,
) -> None:
    """Run a study of many MDPs, and write its report."""
    from lpmdp.validation.studies.runner import run_jobs
    from lpmdp.validation.user_code.files import load_functions

    if out is None and not Path(study).is_dir():
        raise InputError("give a folder for the results, as in --out runs/mine")
    out = out or Path(study)
    try:
        with output.progress_bar("rows") as advance:
            run_jobs(study, out, workers, scheduler, advance, load_functions(files), time_limit)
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
    """Rebuild one instance of a study, print its certificate, and compare it with its row."""
    from lpmdp import validation
    from lpmdp.validation.user_code.files import load_functions

    if save:
        from lpmdp.io.formats.writing import check_output
        from lpmdp.validation.studies.store import input_files

        check_output(save, [*input_files(folder), *(files or ())])
    with output.working("rebuilding"), messages.collected(MismatchWarning) as mismatches:
        result = validation.replay(folder, row, load_functions(files))
    if save and not isinstance(result, validation.Certificate):
        raise InputError(f"row {row} is a learning run, which has no certificate to save")
    output.print_result(result, json)
    if save and isinstance(result, validation.Certificate):
        result.save(save)
    if mismatches:
        raise Exit(output.VIOLATED)
    output.exit_if_violated(result.checks)
