"""Compute a folder's rows again, compare them with the stored ones, and prove their certificates."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lpmdp._arguments.checks import as_count, as_generator
from lpmdp.errors import InputError, MismatchWarning, import_extra
from lpmdp.typing import Functions, Seed
from lpmdp.validation.certificates.certificate import Certificate
from lpmdp.validation.certificates.proof.outcomes import (
    INCONCLUSIVE,
    PROVED,
    REFUTED,
    Finding,
    Proof,
    weakest,
)
from lpmdp.validation.certificates.proof.verifier import prove_certificate
from lpmdp.validation.learning.report import LearningReport
from lpmdp.validation.studies.agreement import Agreement, is_earlier
from lpmdp.validation.studies.builder import JobBuilder
from lpmdp.validation.studies.code import CODE, altered_copies, check_unchanged
from lpmdp.validation.studies.consistency import mislabelled
from lpmdp.validation.studies.functions import loaded_sources, matched
from lpmdp.validation.studies.inputs import stored_paths
from lpmdp.validation.studies.plan import KINDS, Job, Plan
from lpmdp.validation.studies.report.exports import changed_exports
from lpmdp.validation.studies.report.folder import Outcome, changed_summaries, finding_of
from lpmdp.validation.studies.store import StudyRun, open_store
from lpmdp.validation.studies.study_file import Study
from lpmdp.validation.studies.work import (
    Finished,
    Recomputed,
    Request,
    library_versions,
    recompute,
    study_pool,
)
from lpmdp.validation.workers.cores import as_workers, one_thread
from lpmdp.validation.workers.pool import Lost

SAMPLE, _LISTED = 50, 20


def _recompute_and_prove(builder: JobBuilder, job: Job) -> Recomputed:
    found = recompute(builder, job)
    if job.kind != "certificate" or found.finished.row["failure"]:
        return found
    certificate = builder.certificate(job)
    # An undecided row asserts nothing that a proof could confirm, but it must not be refuted.
    accepted = (
        (PROVED, INCONCLUSIVE) if any(c.verdict == "undecided" for c in certificate.checks) else (PROVED,)
    )
    failing = (
        finding for finding in prove_certificate(certificate).findings if finding.outcome not in accepted
    )
    return found._replace(unproved=next(failing, None))


def _ready(
    run: StudyRun, code: dict[str, str], folder: Path, functions: Functions, jobs: Collection[Job]
) -> Study:
    """The stored study, with the files and the functions that these jobs need."""
    needed = {name for job in jobs for name in job.names}
    records = matched(run.study.functions, functions, needed)
    check_unchanged(code, loaded_sources(records, functions))
    return run.study.model_copy(
        update={"functions": records, "paths": stored_paths(run.study, run.files, folder, needed)}
    )


def _versions(libraries: dict[str, str]) -> str:
    return ", ".join(f"{name} {number}" for name, number in libraries.items())


def _both_versions(stored: Finished, run: StudyRun) -> str:
    return (
        f"It was stored with {_versions(stored.libraries or run.libraries)}. This is "
        f"{_versions(library_versions())}."
    )


def replay(folder: str | Path, row_id: str, functions: Functions = ()) -> Certificate | LearningReport:
    """Rebuild one row of a study from its seed, and compare it with the stored row.

    Parameters
    ----------
    folder : str or Path
        The study's folder.
    row_id : str
        The row's id, from the report or from results.csv.
    functions : sequence of callable, optional
        Your own functions that the row uses. Each must be the version that the study ran.

    Returns
    -------
    Certificate or LearningReport
        The row's certificate, or the report of a learning row.

    Warns
    -----
    MismatchWarning
        If the stored row differs. The result is then the one that was computed now.
    """
    with open_store(folder) as store:
        stored, run = store.finished(row_id.strip().lower()), store.last_run()
        code = store.code()
    if stored is None or run is None:
        raise InputError(
            f"{folder} has no row '{row_id}'; the ids are in the first column of its results.csv"
        )
    job, builder = stored.job, JobBuilder(_ready(run, code, Path(folder), functions, [stored.job]))
    with one_thread():
        result = builder.learning(job) if job.kind == "learning" else builder.certificate(job)
        fresh = recompute(builder, job)
    check_unchanged(code, fresh.finished.sources or {})
    finding = _finding(stored, fresh, run)
    if stored.retry_above is None and finding.outcome != PROVED:
        message = f"row {job.id} differs from the stored one: {finding.enclosure}"
        warnings.warn(message, MismatchWarning, stacklevel=2)
    return result


def _chosen(tables: dict[str, pd.DataFrame], impossible: pd.Series, rows: int | str, seed: Seed) -> list[str]:
    """A sample, and beside it the rows on which the report's answer rests."""
    ids = sorted(name for table in tables.values() for name in table["id"])
    if rows == "all" or (count := as_count("rows, unless it is 'all',", rows)) >= len(ids):
        return ids
    chosen = [*as_generator(seed).choice(ids, count, replace=False).tolist(), *impossible.index[:_LISTED]]
    for table in tables.values():
        # A violation could hide in a row that is marked as failed or undecided.
        is_undecided = (table.select_dtypes(exclude="number") == "undecided").any(axis=1)
        for marked in table["violated"].fillna(False), table["failure"].notna(), is_undecided:
            chosen += table["id"][marked.to_numpy(bool)][:_LISTED].tolist()
        for name in (name for name in table if name.endswith("_share") and table[name].notna().any()):
            chosen.append(table["id"][table[name].idxmax()])
    return list(dict.fromkeys(chosen))


def _whole_folder(
    tables: dict[str, pd.DataFrame], summary: Outcome, run: StudyRun, folder: Path
) -> Iterator[Finding]:
    """What can be told of every row without computing any."""
    ids, plan = {name for table in tables.values() for name in table["id"]}, Plan(run.study)
    present, others = mislabelled(tables, plan)
    impossible = pd.concat([summary.impossible, pd.Series(others, dtype=object)])
    outcome = REFUTED if present < len(ids) else INCONCLUSIVE if present < plan.total else PROVED
    counts = f"{present:,} of {plan.total:,}" + f", and {len(ids) - present:,} others" * (present < len(ids))
    yield Finding("the folder has the study's rows", outcome, counts)
    yield from (
        Finding(f"row {name} is possible", REFUTED, reason)
        for name, reason in impossible.iloc[:_LISTED].items()
    )
    yield Finding("each row's figures fit each other", REFUTED if len(impossible) else PROVED, "")
    for file, change in changed_exports(tables, run, folder):
        yield _export_finding(file, change, REFUTED)
    # Another lpmdp may have worded the same finding otherwise.
    for file, change in changed_summaries(summary, run, folder):
        yield _export_finding(
            f"the summary in {file}", change, INCONCLUSIVE if is_earlier(run.libraries) else REFUTED
        )


def _export_finding(subject: str, change: str, outcome: str) -> Finding:
    if not change:
        return Finding(f"{subject} agrees with the record", PROVED, "")
    return Finding(f"{subject} agrees with the record", outcome, f"{change}; `lpmdp report` writes it anew")


def _finding(stored: Finished, result: Recomputed | Lost, run: StudyRun) -> Finding:
    claim = f"row {stored.job.id} is as stored"
    if isinstance(result, Lost) or result.finished.retry_above is not None:
        return Finding(
            claim, INCONCLUSIVE, result.reason if isinstance(result, Lost) else result.finished.row["failure"]
        )
    has_own_solver = stored.job.solver in run.study.functions
    outcome, reason = Agreement(stored, result.finished.row, result.rounding, has_own_solver).outcome()
    if outcome != PROVED:
        return Finding(claim, outcome, f"{reason}. {_both_versions(stored, run)}")
    if result.unproved:
        return result.unproved._replace(claim=f"row {stored.job.id}: {result.unproved.claim}")
    return Finding(claim, PROVED, "")


def verify_study(
    folder: Path,
    rows: int | str,
    seed: Seed,
    functions: Functions,
    workers: int | None,
    progress: Callable[[int, int], None] | None,
) -> Proof:
    """See `verify`."""
    import_extra("flint", "proof")
    with open_store(folder) as store:
        tables, run = {kind: table for kind in KINDS if len(table := store.frame(kind))}, store.last_run()
        if not tables or run is None:
            raise InputError(f"{folder} has no finished rows yet")
        summary, code = finding_of(tables, run.study), store.code()
        found = {name: store.finished(name) for name in _chosen(tables, summary.impossible, rows, seed)}
        passing = store.count() - store.count(np.inf)
    findings = list(_whole_folder(tables, summary, run, folder))
    findings += [Finding(f"row {name} has a job", REFUTED, "") for name, one in found.items() if not one][
        :_LISTED
    ]
    findings += [
        Finding(f"{CODE}/{name} is the file that ran", REFUTED, "it is missing, or has another hash")
        for name in altered_copies(code, folder)
    ]
    if passing:
        advice = f"{passing:,} failed for a reason that resuming may cure, and cannot be checked"
        findings.append(Finding("every row has a result", INCONCLUSIVE, advice))
    stored = {one.job: one for one in found.values() if one and one.retry_above is None}
    study, batches = _ready(run, code, folder, functions, stored), defaultdict[Any, list[Request]](list)
    for job in sorted(stored, key=Job.to_json):
        batches[job.shared].append(Request(_recompute_and_prove, job, study.paths))
    outcomes, others, stopped = Counter[str](), list[Finding](), False
    with study_pool(study, as_workers(workers)) as pool:
        results: Any = pool.run(batches.values(), 3 * study.time_limit)
        try:
            with closing(results):
                for request, result in (entry for some in results for entry in some):
                    if not isinstance(result, Lost):
                        check_unchanged(code, result.finished.sources or {})
                    outcomes[(finding := _finding(stored[request.job], result, run)).outcome] += 1
                    others += [finding] * (finding.outcome != PROVED)
                    if progress:
                        progress(outcomes.total(), len(stored))
        except KeyboardInterrupt:
            stopped = True
    findings += sorted(others, key=lambda finding: (finding.outcome != REFUTED, finding))[:_LISTED]
    counts = f"{outcomes[PROVED]:,} of {len(stored):,}" + ", stopped by Ctrl-C" * stopped
    outcome = weakest([*others, Finding("", INCONCLUSIVE if stopped else PROVED, "")])
    findings.append(
        Finding(
            "the rows that were computed again agree, and each certificate among them is proved",
            outcome,
            counts,
        )
    )
    sample = (
        " They are a sample, with the tightest, violated, undecided and failed rows; `--all` takes every row."
    )
    total = sum(map(len, tables.values()))
    text = (
        f"This recomputed {outcomes.total():,} of the {total:,} rows, with "
        f"{_versions(library_versions())}.{sample * (len(found) < total)} Of the page, only the opening is "
        f"checked, and `lpmdp report` writes it anew. The record's own finding is this: {summary.answer}"
    )
    return Proof(weakest(findings), text, tuple(findings), stopped)
