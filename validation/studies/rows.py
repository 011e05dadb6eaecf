"""Build a job's problem from the seed, and compute its row."""

import hashlib
import json
import time
import warnings
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from lpmdp.errors import ConvergenceWarning, InputError
from lpmdp.problem import Problem
from lpmdp.solvers.pvi.iteration import projected_value_iteration
from lpmdp.validation import catalog as specs
from lpmdp.validation.certificates.certificate import BOUNDS, Certificate, certify
from lpmdp.validation.certificates.truth import GroundTruth, Optimum
from lpmdp.validation.learning import run as learning
from lpmdp.validation.studies.plan import Job, Source
from lpmdp.validation.studies.study_file import ProblemSection, Study
from lpmdp.validation.verdicts import Check

Row = dict[str, Any]


class Workshop:
    """Builds jobs of one study. It keeps the last few models and truths, which neighbouring jobs share."""

    def __init__(self, study: Study) -> None:
        self.study, self.settings = study, study.problem or ProblemSection()
        self._model = lru_cache(2)(self._build_model)
        self._features = lru_cache(2)(self._build_features)
        self._optimum = lru_cache(8)(Optimum)
        self._truth = lru_cache(1)(self._build_truth)

    def _rng(self, job: Job, *purpose: Any) -> np.random.Generator:
        """Randomness from the study's seed, the family with its size, the index and the purpose alone."""
        key = json.dumps([self.study.seed, job.source.model, job.instance, *purpose])
        return np.random.default_rng(int.from_bytes(hashlib.sha256(key.encode()).digest()))

    def _build_model(self, source: Source, instance: int, discount: float | None) -> specs.Model:
        rng = self._rng(Job("", source, instance, None, None), "mdp")
        return specs.build_model(
            self.study.locate(source.model), discount, rng, source.layout, source.outcome
        )

    def model(self, job: Job) -> specs.Model:
        """The job's MDP."""
        return self._model(job.source, job.instance * job.source.is_random, job.discount)

    def _build_features(self, job: Job) -> Any:
        spec = job.features and self.study.locate(job.features)
        return specs.build_features(spec, self.model(job), self._rng(job, "features"))

    def features(self, job: Job) -> Any:
        """The job's features."""
        return self._features(Job("", *job[1:5]))

    def problem(self, job: Job) -> Problem:
        """The job's problem."""
        mdp, spec = self.model(job).mdp, self.study.locate(job.weights or "uniform")
        weights, p = (
            specs.build_weights(spec, mdp, self._rng(job, "weights")),
            specs.parse_exponents(job.p or "2")[0],
        )
        return Problem(mdp, self.features(job), job.temperature or 0.0, p, weights)

    def _build_truth(self, job: Job) -> GroundTruth:
        problem = self.problem(job)
        return GroundTruth.of(
            problem, self.settings.projection, self._optimum(problem.mdp, problem.temperature)
        )

    def truth(self, job: Job) -> GroundTruth:
        """The ground truth, which the solvers of one problem share."""
        return self._truth(job._replace(kind="", solver=None))

    def certificate(self, job: Job) -> Certificate:
        """The job's certificate, by the default solver if the job names none."""
        truth, seed = self.truth(job), self._rng(job, "starts")
        return certify(
            truth.problem, None, job.solver or "newton", seed=seed, truth=truth, starts=self.settings.starts
        )

    def learning(self, job: Job) -> learning.LearningReport:
        """The job's learning report. Methods see the same samples."""
        assert self.study.learning and job.solver and job.samples
        features, seed = self.features(job) if job.features else None, self._rng(job, "samples", job.samples)
        delta = self.study.learning.delta
        return learning.learn(
            self.model(job).mdp, job.solver, job.samples, features=features, seed=seed, delta=delta
        )

    def check(self, cells: list[Job]) -> None:
        """Build each model, feature and weight spec once, so that a bad one is refused before any work."""
        for job in {(job[1:5], job.weights): job for job in cells}.values():
            try:
                if job.kind != "learning":
                    self.problem(job)
                elif job.features:
                    self.features(job)
                elif job.solver == "linear-model":
                    raise InputError("the method linear-model needs [features]")
                self.model(job)
            except InputError as error:
                raise InputError(
                    f"with mdp {job.source.model}, features {job.features or 'default'}: {error}"
                ) from error


def _verdicts(checks: Any) -> Row:
    listed: list[Check] = list(checks)
    violated = [check.name for check in listed if check.verdict == "violated"]
    return {
        "violated": bool(violated),
        "verdicts": json.dumps({check.name: check.verdict for check in listed}),
    }


def _certificate_row(shop: Workshop, job: Job) -> Row:
    shop.truth(job)  # shared, so it is not part of this solver's time
    start = time.perf_counter()
    certificate = shop.certificate(job)
    named = list(zip(BOUNDS, certificate.checks, strict=True))
    row: Row = {name: check.verdict.value for name, check in named} | certificate.figures()
    row |= {f"{name}_share": check.share for name, check in named}
    row |= {"violated": "violated" in (row[name] for name in BOUNDS), "seconds": time.perf_counter() - start}
    return row


def _pvi_row(shop: Workshop, job: Job) -> Row:
    from lpmdp.validation.comparison import measure

    truth = shop.truth(job)
    run = projected_value_iteration(truth.problem)
    row = {"p": truth.problem.p, "status": run.diagnosis.value, "iterations": run.iterations}
    return row if run.diagnosis == "diverged" else row | measure(truth, "PVI", "", run.theta).figures()


def _programs_row(shop: Workshop, job: Job) -> Row:
    from lpmdp.validation.comparison import measure_program
    from lpmdp.validation.program_checks import check_exact_program

    result, check = measure_program(truth := shop.truth(job))
    checks = [check_exact_program(truth.optimum), *([check] if check else [])]
    return {"status": result.status} | result.figures() | _verdicts(checks)


def _paper_row(shop: Workshop, job: Job) -> Row:
    from lpmdp.validation.paper.checks import check_paper

    certificate = shop.certificate(job)
    found = check_paper(certificate.problem, certificate)
    row = {
        "p": certificate.problem.p,
        "lipschitz": found.lipschitz.upper,
        "expansion": found.expansion.factor,
    }
    return row | _verdicts(found.checks)


def _learning_row(shop: Workshop, job: Job) -> Row:
    report = shop.learning(job)
    figures = {
        name: getattr(report, name) for name in ("loss", "loss_bound", "q_error", "radii_cover", "delta")
    }
    return figures | _verdicts(report.checks)


_ROWS: dict[str, Callable[[Workshop, Job], Row]] = {
    "certificate": _certificate_row,
    "pvi": _pvi_row,
    "programs": _programs_row,
    "paper": _paper_row,
    "learning": _learning_row,
}


def blank_row(job: Job, failure: str | None = None) -> Row:
    """The columns that say what a row is."""
    row = {"id": job.id, "model": job.source.model, "instance": job.instance, "discount": job.discount}
    if job.kind == "learning":
        row |= {"features": job.features, "method": job.solver, "samples": job.samples}
    else:
        row |= {"features": job.features or "default", "temperature": job.temperature, "weights": job.weights}
        row |= {"p_asked": job.p} | ({"solver": job.solver} if job.kind == "certificate" else {})
    return row | {"failure": failure, "violated": False}


@lru_cache(1)
def _workshop(study_json: str, run: str) -> Workshop:
    """One for each process and run: a file may have changed between runs."""
    return Workshop(Study.model_validate_json(study_json))


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def one_thread() -> Any:
    """A context in which BLAS uses one thread, so that workers neither fight nor change a row."""
    return _thread_pools().limit(limits=1)


def run_task(study_json: str, run: str, jobs: list[Job]) -> list[tuple[Job, Row]]:
    """The row of each job. A job that fails is a row with its reason."""
    shop, rows = _workshop(study_json, run), []
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for job in jobs:
            row = blank_row(job)
            try:
                mdp = shop.model(job).mdp
                row |= {"discount": mdp.discount, "states": mdp.n_states, "pairs": mdp.n_pairs}
                row |= _ROWS[job.kind](shop, job)
            except Exception as error:  # one bad instance must not end a long study
                row["failure"] = f"{type(error).__name__}: {error}"
            rows.append((job, row))
    return rows
