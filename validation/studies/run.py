"""A study from start to end: its rows, then its report."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from lpmdp.validation.studies.functions import Functions
from lpmdp.validation.studies.report.folder import write_report
from lpmdp.validation.studies.runner import read_results, run_jobs


def run_study(
    study: str | Path | Mapping[str, object],
    out: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    functions: Functions = (),
) -> pd.DataFrame:
    """Run or resume a study of many problems, and write its report.

    Parameters
    ----------
    study : str or Path or dict
        A TOML file, the name of a shipped study ("quick", "broad", "control" or "samples"), or a dictionary
        of the same form. The manual lists the keys under "Studies".
    out : str or Path
        The folder for the results. Rows that it already has are not computed again.
    workers : int, optional
        The number of processes. None uses one per core.
    scheduler : str, optional
        The address of a Dask scheduler to run on instead.
    progress : callable, optional
        Called with the number of rows done and their total.
    functions : sequence of callable, optional
        Your own families, feature builders and solvers that a study file names. A dictionary can hold the
        functions themselves, as the values of "family", "kind" and "solver".

    Returns
    -------
    pandas.DataFrame
        The rows, as `read_results` gives them.
    """
    run_jobs(study, out, workers, scheduler, progress, functions)
    write_report(out)
    return read_results(out)
