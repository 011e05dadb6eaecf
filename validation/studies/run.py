"""A study from start to end: its rows, then its report."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lpmdp.validation.studies.report.folder import write_report
from lpmdp.validation.studies.runner import read_results, run_jobs
from lpmdp.validation.studies.study_file import Study


def run_study(
    study: str | Path | Mapping[str, Any] | Study,
    out: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Any:
    """Run or resume a study in the folder `out`, write its report, and return its rows as a DataFrame.

    Parameters
    ----------
    study
        A TOML file, the name of a shipped study, or a dictionary of the same form.
    workers, scheduler
        The number of processes, by default one a core; or the address of a Dask scheduler.
    progress
        Called with the rows done and their total.
    """
    run_jobs(study, out, workers, scheduler, progress)
    write_report(out)
    return read_results(out)
