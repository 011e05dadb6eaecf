"""The `lpmdp` command. Each command imports its work only when it runs, so that help is instant."""

import atexit
import gc
import sys
import traceback
from typing import Annotated

import typer

import lpmdp
from lpmdp.errors import InputError, NumericalError
from lpmdp.validation.cli import batch, certify, compute, learn, messages, output, paper, search
from lpmdp.validation.cli.help import GroupedCommand

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    certify.certify,
    search.search,
    compute.solve,
    compute.project,
    paper.pvi,
    paper.compare,
    paper.reproduce,
    batch.batch,
    batch.report,
    batch.replay,
    certify.verify,
    learn.learn,
):
    # Left to itself, Typer cuts the summaries short in the list of commands.
    app.command(cls=GroupedCommand, short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _print_version(asked: bool) -> None:
    if asked:
        output.print_text(str(lpmdp.__version__))
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """How good is this approximate Q-function, and does the theory's bound hold here?

    Exit status: 0 done, 1 a bound or claim is violated or a proof fails, 2 bad input, 3 numerical failure,
    4 a fault in lpmdp.
    """


def _fail(message: object, status: int) -> None:
    output.print_text(f"lpmdp: {message}", sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn the failures that users can mend into one line."""
    # Imports make many objects and no garbage, and collecting among them takes a tenth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        with messages.shown():
            app(arguments, prog_name="lpmdp")
    except SystemExit as stop:
        # Typer exits with 1 when help meets a closed pipe, and 1 would mean that a bound is violated.
        sys.exit(output.PIPE_CLOSED if isinstance(stop.__context__, BrokenPipeError) else stop.code)
    except InputError as error:
        _fail(error, output.BAD_INPUT)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error, output.BAD_INPUT)
    except MemoryError as error:
        _fail(f"not enough memory for this input: {error}", output.BAD_INPUT)
    except NumericalError as error:
        _fail(error, output.NUMERICAL_FAILURE)
    except Exception:
        _fail(f"this is a fault in lpmdp; please report it\n{traceback.format_exc()}", output.INTERNAL_ERROR)
