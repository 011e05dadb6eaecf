"""The columns of each kind of row."""

import json
import time
from collections.abc import Callable
from typing import Any

from lpmdp.solvers.learning.targets import Estimate
from lpmdp.solvers.pvi.iteration import projected_value_iteration
from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.studies.builder import JobBuilder
from lpmdp.validation.studies.plan import Job
from lpmdp.validation.studies.study_file import Study
from lpmdp.validation.verdicts import Check

Row = dict[str, Any]


def _verdicts(checks: Any) -> Row:
    listed: list[Check] = list(checks)
    violated = [check.name for check in listed if check.verdict == "violated"]
    return {
        "violated": bool(violated),
        "statements": {check.name: check.statement for check in listed},
        "verdicts": json.dumps({check.name: check.verdict for check in listed}),
    }


def check_columns(study: Study) -> dict[str, str]:
    """The column and the title of each check of a certificate row."""
    own = {f"claim{number}": f"Claim {number}" for number in range(1, len(study.claims) + 1)}
    return {name: bound.title for name, bound in BOUNDS.items()} | own


def _certificate_row(builder: JobBuilder, job: Job) -> Row:
    builder.truth(job)  # shared, so it is not part of this solver's time
    start = time.perf_counter()
    certificate = builder.certificate(job)
    named = list(zip(check_columns(builder.study), certificate.checks, strict=True))
    row: Row = {name: check.verdict.value for name, check in named} | certificate.figures()
    row |= {f"{name}_share": check.share for name, check in named}
    row |= {
        "violated": "violated" in (row[name] for name, _ in named),
        "seconds": time.perf_counter() - start,
    }
    optimum = certificate.truth.optimum
    return row | {"random_start_loss": float(optimum.mdp.start @ optimum.random_losses)}


def _pvi_row(builder: JobBuilder, job: Job) -> Row:
    from lpmdp.validation.comparison import measure

    truth = builder.truth(job)
    run = projected_value_iteration(truth.problem, max_iterations=builder.settings.max_iterations)
    row = {"p": truth.problem.p, "status": run.diagnosis.value, "iterations": run.iterations}
    return row if run.diagnosis == "diverged" else row | measure(truth, "PVI", "", run.theta).figures()


def _programs_row(builder: JobBuilder, job: Job) -> Row:
    from lpmdp.validation.comparison import measure_program
    from lpmdp.validation.program_checks import check_exact_program

    truth = builder.truth(job)
    result, check = measure_program(truth, on_pairs=job.lookahead and builder.settings.program == "pairs")
    checks = [check_exact_program(truth.optimum), *([check] if check else [])]
    return {"status": result.status} | result.figures() | _verdicts(checks)


def _lspi_row(builder: JobBuilder, job: Job) -> Row:
    from lpmdp.validation.comparison import measure_lspi

    result = measure_lspi(builder.truth(job))
    return {"status": result.status} | result.figures()


def _paper_row(builder: JobBuilder, job: Job) -> Row:
    from lpmdp.validation.paper.checks import check_paper

    certificate = builder.certificate(job)
    found = check_paper(certificate.problem, certificate)
    row = {
        "p": certificate.problem.p,
        "lipschitz": found.lipschitz.upper,
        "expansion": found.expansion.factor,
    }
    return row | _verdicts(found.checks)


def _status(estimate: Estimate) -> str:
    if estimate.diverged:
        return "diverged"
    if estimate.no_fixed_point:
        return "no fixed point"
    return "converged" if estimate.converged else "not converged"


def _learning_row(builder: JobBuilder, job: Job) -> Row:
    report = builder.learning(job)
    figures = {
        name: getattr(report, name) for name in ("loss", "loss_bound", "q_error", "radii_cover", "delta")
    }
    return figures | {"status": _status(report.estimate)} | _verdicts(report.checks)


_ROWS: dict[str, Callable[[JobBuilder, Job], Row]] = {
    "certificate": _certificate_row,
    "pvi": _pvi_row,
    "programs": _programs_row,
    "lspi": _lspi_row,
    "paper": _paper_row,
    "learning": _learning_row,
}


def blank_row(job: Job, failure: str | None = None) -> Row:
    """The columns that say what a row is."""
    row = {"id": job.id, "model": job.source.model, "instance": job.instance, "discount": job.discount}
    if job.kind == "learning":
        row |= {"features": job.features, "method": job.solver, "samples": job.samples}
    else:
        row |= {"features": (job.features or "default") + " with lookahead" * job.lookahead}
        row |= {"temperature": job.temperature, "weights": job.weights}
        row |= {"p_asked": job.p} | ({"solver": job.solver} if job.kind == "certificate" else {})
    return row | {"failure": failure, "violated": False}


def fill_row(builder: JobBuilder, job: Job, row: Row) -> None:
    """Add the results to a blank row. If that fails, it keeps the sizes."""
    mdp = builder.model(job.shared).mdp
    row |= {"discount": mdp.discount, "states": mdp.n_states, "pairs": mdp.n_pairs}
    row |= _ROWS[job.kind](builder, job)
