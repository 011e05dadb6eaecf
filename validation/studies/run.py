"""A study from start to end: its rows, then its report."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from lpmdp._arguments.checks import as_choice
from lpmdp.typing import Functions
from lpmdp.validation.studies.plan import KINDS
from lpmdp.validation.studies.report.folder import write_report
from lpmdp.validation.studies.runner import run_jobs
from lpmdp.validation.studies.store import open_store


def run_study(
    study: str | Path | Mapping[str, object],
    out: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    functions: Functions = (),
    time_limit: float | None = None,
) -> pd.DataFrame:
    """Run or resume a study of many problems, and write its report.

    Parameters
    ----------
    study : str or Path or dict
        A TOML file, the name of a shipped study ("quick", "broad", "control" or "samples"), or a dictionary
        of the same form. A study's folder stands for the study that it holds.
        The manual lists the keys under "Studies".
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
    time_limit : float, optional
        The seconds after which a row is stopped and recorded as failed. None takes the study's `time_limit`,
        which is 600 by default. Such a row is tried again when the study is resumed with a higher limit.

    Returns
    -------
    pandas.DataFrame
        The rows, as `read_results` gives them.
    """
    run_jobs(study, out, workers, scheduler, progress, functions, time_limit)
    write_report(out)
    return read_results(out)


def read_results(folder: str | Path, kind: str | None = None) -> pd.DataFrame:
    """Read the rows of a study's folder.

    Parameters
    ----------
    folder : str or Path
        The study's folder.
    kind : str, optional
        "certificate", "pvi", "programs", "lspi", "paper" or "learning". None gives the certificates, or the
        learning rows of a study that has no others.

    Returns
    -------
    pandas.DataFrame
        One row per finished job.
    """
    with open_store(folder) as store:
        rows = store.frame(as_choice("kind", kind or "certificate", KINDS))
        return store.frame("learning") if kind is None and rows.empty else rows
