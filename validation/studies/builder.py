"""Build a job's model, features and problem from the study's seed."""

import hashlib
import json
import sys
from functools import lru_cache
from typing import Any

import numpy as np

from lpmdp.errors import InputError, NumericalError
from lpmdp.problem import Problem
from lpmdp.solvers.residual.minimizers import DEFAULT
from lpmdp.validation import catalog
from lpmdp.validation.certificates.certificate import Certificate, certify
from lpmdp.validation.certificates.truth import GroundTruth, Optimum
from lpmdp.validation.learning.report import LearningReport
from lpmdp.validation.learning.run import learn
from lpmdp.validation.studies.plan import Instance, Job
from lpmdp.validation.studies.study_file import ProblemSection, Study
from lpmdp.validation.user_code.calls import UserCodeError
from lpmdp.validation.user_code.sources import Sources, read_sources


class JobBuilder:
    """Builds jobs of one study. It keeps the last few models and truths, which neighbouring jobs share."""

    def __init__(self, study: Study) -> None:
        self.study, self.settings = study, study.problem or ProblemSection()
        self._model = lru_cache(2)(self._build_model)
        self._features = lru_cache(2)(self._build_features)
        self._optimum = lru_cache(8)(Optimum)
        self._truth = lru_cache(1)(self._build_truth)
        self.certificate = lru_cache(1)(self._build_certificate)
        self._modules = set[str]()
        self.learning = lru_cache(1)(self._build_learning)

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

    def _build_certificate(self, job: Job) -> Certificate:
        """The job's certificate, by the default solver if the job names none."""
        truth, seed = self.truth(job), self._rng(job.shared, "starts")
        options: dict[str, Any] = {"solver": job.solver or DEFAULT, "starts": self.settings.starts}
        if job.solver in self.study.functions:
            options = {"solver": self.study.resolve(job.solver)}
        return certify(truth.problem, claims=self.settings.claims, seed=seed, truth=truth, **options)

    def _build_learning(self, job: Job) -> LearningReport:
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

    def new_sources(self) -> Sources:
        """The user's files that this process has imported since the last call, as functions may do."""
        if not self.study.functions or len(sys.modules) == len(self._modules):
            return {}
        before, self._modules = self._modules, set(sys.modules)
        return read_sources(self._modules - before)

    def check(self, job: Job) -> None:
        """Build a job's model, features and weights, so that a bad spec is refused before any work."""
        try:
            if job.kind != "learning":
                self.problem(job)
            elif job.features:
                self._features(job.shared)
            elif job.solver == "linear-model":
                raise InputError("the method linear-model needs [features]")
        except UserCodeError, MemoryError, NumericalError:
            return  # it may fail on this instance alone, and its rows will say so
        except InputError as error:
            raise InputError(
                f"with mdp {job.source.model}, features {job.features or 'default'}: {error}"
            ) from error
