"""What a worker does for a study: check a cell, compute a row, or recompute one and prove it."""

import functools
import platform
import warnings
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

from lpmdp.errors import ConvergenceWarning, TooLargeError
from lpmdp.validation.certificates.proof.outcomes import Finding
from lpmdp.validation.studies.builder import JobBuilder
from lpmdp.validation.studies.plan import Job
from lpmdp.validation.studies.rows import Row, blank_row, fill_row
from lpmdp.validation.studies.study_file import Study
from lpmdp.validation.user_code.calls import text_of
from lpmdp.validation.user_code.sources import Sources, packed
from lpmdp.validation.workers.pool import Lost, Pool

ALWAYS = 0.0


class Request(NamedTuple):
    """A job, what to do with it, and where this machine has the study's files."""

    action: Callable[[JobBuilder, Job], Any]
    job: Job
    paths: Mapping[str, str]


class Finished(NamedTuple):
    """A row. If its failure may pass, it is tried again under any time limit above `retry_above`.

    `sources` has the user's files that were first imported for it.
    """

    job: Job
    row: Row
    retry_above: float | None = None
    libraries: dict[str, str] | None = None
    sources: Sources | None = None


@functools.cache
def library_versions() -> dict[str, str]:
    """The versions on which a row's numbers depend."""
    found = {name: version(name) for name in ("lpmdp", "numpy", "scipy", "cvxpy", "clarabel")}
    return found | {"python": platform.python_version()}


def _may_pass(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, MemoryError | TooLargeError | OSError | ImportError):
        error = error.__cause__
    return error is not None


def compute(builder: JobBuilder, job: Job) -> Finished:
    """A job that fails is a row with its reason, since one bad instance must not end a long study."""
    row, retry_above = blank_row(job), None
    try:
        fill_row(builder, job, row)
    except Exception as error:
        row["failure"] = f"{type(error).__name__}: {text_of(error)}"
        for name, path in builder.study.paths.items():
            row["failure"] = row["failure"].replace(path, name)
        retry_above = ALWAYS if _may_pass(error) else None
    return Finished(job, row, retry_above, library_versions(), builder.new_sources())


class Recomputed(NamedTuple):
    """A fresh row, the size below which its errors are rounding, and what a proof did not establish."""

    finished: Finished
    rounding: float
    unproved: Finding | None = None


def recompute(builder: JobBuilder, job: Job) -> Recomputed:
    """A row that is to be compared with a stored one."""
    finished = compute(builder, job)
    has_truth = job.kind != "learning" and not finished.row["failure"]
    return Recomputed(finished, 100 * builder.truth(job).rounding_level if has_truth else 1e-9)


def as_finished(job: Job, result: Finished | Lost, time_limit: float) -> Finished:
    """The row for what came back from a worker."""
    if not isinstance(result, Lost):
        return result
    return Finished(job, blank_row(job, result.reason), time_limit if result.timed_out else ALWAYS)


class StudyWork:
    """The function that a study's workers run. It keeps its builder, which caches what neighbours share."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.builder: JobBuilder | None = None

    def __call__(self, request: Request) -> Any:
        if self.builder is None or self.builder.study.paths != request.paths:
            self.builder = JobBuilder(self.study.model_copy(update={"paths": request.paths}))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return request.action(self.builder, request.job)


def study_pool(study: Study, workers: int) -> Pool:
    """Workers for a study. Those that have run a user's code are not used again, since it may change."""
    return Pool(packed(StudyWork(study)), workers, reusable=not study.functions)
