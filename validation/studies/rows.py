"""Build a job's problem from the seed, and compute its row."""

import hashlib
import json
import pickle
import time
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from lpmdp.errors import ConvergenceWarning, InputError
from lpmdp.problem import Problem
from lpmdp.solvers.pvi.iteration import projected_value_iteration
from lpmdp.solvers.residual.minimizers import DEFAULT
from lpmdp.validation import catalog
from lpmdp.validation.certificates.certificate import Certificate, certify
from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.certificates.truth import GroundTruth, Optimum
from lpmdp.validation.learning.report import LearningReport
from lpmdp.validation.learning.run import learn
from lpmdp.validation.studies.plan import Instance, Job
from lpmdp.validation.studies.study_file import ProblemSection, Study, stored_study
from lpmdp.validation.user_code.calls import UserCodeError
from lpmdp.validation.user_code.digest import digest
from lpmdp.validation.verdicts import Check
from lpmdp.validation.workers import one_thread

Row = dict[str, Any]


class JobBuilder:
    """Builds jobs of one study. It keeps the last few models and truths, which neighbouring jobs share."""

    def __init__(self, study: Study) -> None:
        self.study, self.settings = study, study.problem or ProblemSection()
        self._model = lru_cache(2)(self._build_model)
        self._features = lru_cache(2)(self._build_features)
        self._optimum = lru_cache(8)(Optimum)
        self._truth = lru_cache(1)(self._build_truth)

    def _rng(self, instance: Instance, *purpose: Any) -> np.random.Generator:
        """Randomness from the study's seed, the family with its size, the index and the purpose alone."""
        key = json.dumps([self.study.seed, instance.source.model, instance.number, *purpose])
        return np.random.default_rng(int.from_bytes(hashlib.sha256(key.encode()).digest()))

    def _build_model(self, instance: Instance) -> catalog.CatalogModel:
        source, rng = instance.source, self._rng(instance, "mdp")
        return catalog.build_model(
            self.study.resolve(source.model), instance.discount, rng, source.layout, source.outcome
        )

    def model(self, instance: Instance) -> catalog.CatalogModel:
        """The MDP, which is built once for all features, and for all instances of a fixed model."""
        is_random = self.study.is_random(instance.source.model, catalog.MODELS)
        return self._model(
            instance._replace(number=instance.number * is_random, features=None, lookahead=False)
        )

    def _build_features(self, instance: Instance) -> Any:
        spec = instance.features and self.study.resolve(instance.features)
        return catalog.build_features(
            spec, self.model(instance), self._rng(instance, "features"), instance.lookahead
        )

    def problem(self, job: Job) -> Problem:
        """The job's problem."""
        mdp, spec = self.model(job.shared).mdp, self.study.locate(job.weights or "uniform")
        weights, p = (
            catalog.build_weights(spec, mdp, self._rng(job.shared, "weights")),
            catalog.parse_exponents(job.p or "2")[0],
        )
        return catalog.problem_class(job.lookahead)(
            mdp, self._features(job.shared), job.temperature or 0.0, p, weights
        )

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
        truth, seed = self.truth(job), self._rng(job.shared, "starts")
        options: dict[str, Any] = {"solver": job.solver or DEFAULT, "starts": self.settings.starts}
        if job.solver in self.study.functions:
            options = {"solver": self.study.resolve(job.solver)}
        return certify(truth.problem, claims=self.settings.claims, seed=seed, truth=truth, **options)

    def learning(self, job: Job) -> LearningReport:
        """The job's learning report. Methods see the same samples."""
        assert self.study.learning and job.solver and job.samples
        features, seed = (
            self._features(job.shared) if job.features else None,
            self._rng(job.shared, "samples", job.samples),
        )
        delta = self.study.learning.delta
        return learn(
            self.model(job.shared).mdp, job.solver, job.samples, features=features, seed=seed, delta=delta
        )

    def _check_repeatable(self, instance: Instance) -> None:
        """No row could be replayed if a user's function drew from a generator of its own."""
        mdp, advice = self.model(instance).mdp, "with the same generator; draw every random number from rng"
        if instance.source.model in self.study.functions and digest(mdp) != digest(
            self._build_model(instance).mdp
        ):
            raise InputError(f"{instance.source.model} gave two models {advice}")
        if instance.features in self.study.functions and digest(self._features(instance)) != digest(
            self._build_features(instance)
        ):
            raise InputError(f"{instance.features} gave two matrices {advice}")

    def check(self, cells: list[Job]) -> None:
        """Build each model, feature and weight spec once, so that a bad one is refused before any work."""
        for job in {(job.shared, job.weights): job for job in cells}.values():
            try:
                if job.kind != "learning":
                    self.problem(job)
                elif job.features:
                    self._features(job.shared)
                elif job.solver == "linear-model":
                    raise InputError("the method linear-model needs [features]")
                self._check_repeatable(job.shared)
            except UserCodeError:
                continue  # it may fail on this instance alone, and its rows will say so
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
    run = projected_value_iteration(truth.problem)
    row = {"p": truth.problem.p, "status": run.diagnosis.value, "iterations": run.iterations}
    return row if run.diagnosis == "diverged" else row | measure(truth, "PVI", "", run.theta).figures()


def _programs_row(builder: JobBuilder, job: Job) -> Row:
    from lpmdp.validation.comparison import measure_program
    from lpmdp.validation.program_checks import check_exact_program

    result, check = measure_program(truth := builder.truth(job))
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


def _learning_row(builder: JobBuilder, job: Job) -> Row:
    report = builder.learning(job)
    figures = {
        name: getattr(report, name) for name in ("loss", "loss_bound", "q_error", "radii_cover", "delta")
    }
    return figures | _verdicts(report.checks)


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


@lru_cache(1)
def _builder(study_json: str, code: Any, run: str) -> JobBuilder:
    """One for each process and run: a file may have changed between runs."""
    study = stored_study(study_json)
    pairs = zip(study.functions.items(), pickle.loads(code) if isinstance(code, bytes) else code, strict=True)
    records = {name: record.model_copy(update={"function": function}) for (name, record), function in pairs}
    return JobBuilder(study.model_copy(update={"functions": records}))


def run_task(study_json: str, code: Any, run: str, jobs: list[Job]) -> list[tuple[Job, Row]]:
    """The row of each job. A job that fails is a row with its reason. `code` has the user's functions."""
    builder, rows = _builder(study_json, code, run), []
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for job in jobs:
            row = blank_row(job)
            try:
                mdp = builder.model(job.shared).mdp
                row |= {"discount": mdp.discount, "states": mdp.n_states, "pairs": mdp.n_pairs}
                row |= _ROWS[job.kind](builder, job)
            except Exception as error:  # one bad instance must not end a long study
                row["failure"] = f"{type(error).__name__}: {error}"
            rows.append((job, row))
    return rows
