"""From a study to its jobs: one job per row, each named by a digest of what it is."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from lpmdp._arguments.limits import check_size
from lpmdp.errors import InputError
from lpmdp.solvers.residual.minimizers import DEFAULT, MINIMIZERS
from lpmdp.validation import catalog
from lpmdp.validation.learning.methods import LEARNERS
from lpmdp.validation.studies.study_file import FeatureSection, ModelSection, ProblemSection, Study

KINDS = ("certificate", "pvi", "programs", "lspi", "paper", "learning")
_WITHOUT_P = ("programs", "lspi")
_SIZES = ("states", "actions", "branching", "size", "slip", "fire")


class Source(NamedTuple):
    """Where an MDP comes from: an example with its arguments, such as "garnet:10,4,3", or a file."""

    model: str
    layout: str = "sas"
    outcome: str | None = None


class Instance(NamedTuple):
    """One MDP with its features. The jobs that share them form one task."""

    source: Source
    number: int
    discount: float | None
    features: str | None
    lookahead: bool


class Job(NamedTuple):
    """One row. A field that does not apply, or is the model's own, is None."""

    kind: str
    source: Source
    instance: int
    discount: float | None
    features: str | None
    temperature: float | None = None
    weights: str | None = None
    p: str | None = None
    solver: str | None = None
    samples: int | None = None
    lookahead: bool = False

    @property
    def id(self) -> str:
        """The row's name. It starts with a letter, so that no spreadsheet takes it for a number."""
        return "r" + hashlib.sha256(self.to_json().encode()).hexdigest()[:15]

    @property
    def shared(self) -> Instance:
        """What this job shares with the others of its task."""
        return Instance(self.source, self.instance, self.discount, self.features, self.lookahead)

    @property
    def names(self) -> set[str | None]:
        """Its model, features, weights and solver. Any of them may be a file or a function of the user's."""
        return {self.source.model, self.features, self.weights, self.solver}

    def to_json(self) -> str:
        """The job as the store keeps it. Ids are made from this, so `lookahead` appears only if set."""
        return json.dumps(self if self.lookahead else self[:-1])

    @classmethod
    def from_json(cls, text: str) -> Job:
        """The inverse of `to_json`."""
        kind, source, *rest = json.loads(text)
        return cls(kind, Source(*source), *rest)


def _axis(values: list[Any] | None) -> list[Any]:
    """An axis that is not given has one value, None."""
    return values or [None]


def _parameters(family: str) -> dict[str, Any]:
    """A user's family has none."""
    return catalog.model_parameters(family) if family in catalog.MODELS else {}


def _family_axes(family: str, section: ModelSection) -> list[list[Any]]:
    axes = []
    for key, default in _parameters(family).items():
        values = getattr(section, key, None)
        if key == "size" and values is None and section.states:
            values = [math.isqrt(states) for states in section.states]
            if [side * side for side in values] != section.states:
                raise InputError(
                    f"mdp.states: those of {family} must be squares, not {section.states}; or give size"
                )
        axes.append(values or [default])
    return axes


def _canonical(study: Study, kind: str, spec: str, names: Any) -> str:
    return spec if spec in study.paths else catalog.canonical(kind, spec, names)


def _sources(study: Study, section: ModelSection) -> Iterator[Source]:
    if not section.family and not section.model:
        raise InputError("[mdp] needs a family or a model")
    taken = {key for family in section.family or [] for key in _parameters(family)}
    for key in _SIZES:
        if getattr(section, key) and key not in taken and not (key == "states" and "size" in taken):
            raise InputError(f"mdp.{key}: none of the families {section.family or []} has it")
    for family in section.family or []:
        for values in itertools.product(*_family_axes(family, section)):
            yield Source(f"{family}:{','.join(map(str, values))}" if values else family)
    for model in section.model or []:
        outcome = None if section.outcome is None else str(section.outcome)
        yield Source(_canonical(study, "model", model, catalog.MODELS), section.layout, outcome)


def _feature_specs(section: FeatureSection) -> Iterator[str]:
    if not section.kind and not section.file:
        raise InputError("[features] needs a kind or a file")
    yield from section.file or []
    for kind, count, constant in itertools.product(
        section.kind or [], _axis(section.count), section.constant
    ):
        if kind == "tabular" or kind not in catalog.FEATURES:
            yield kind
        elif count is None:
            raise InputError(f"features.count is missing, and kind '{kind}' needs it")
        else:
            yield f"{kind}:{count}" + ",constant" * (
                constant and catalog.takes(kind, catalog.FEATURES, "constant")
            )


def _problem_jobs(study: Study, base: Job, problem: ProblemSection) -> Iterator[Job]:
    also = problem.also or []
    for temperature, weights in itertools.product(problem.temperature, problem.weights):
        job = base._replace(
            temperature=temperature, weights=_canonical(study, "weights", weights, catalog.WEIGHTS)
        )
        for p in problem.p:
            for solver in problem.solver:
                handled = p == "auto" or solver not in MINIMIZERS or MINIMIZERS[solver].handles(float(p))
                yield job._replace(p=p, solver=solver if handled else DEFAULT)
            yield from (job._replace(kind=kind, p=p) for kind in also if kind not in _WITHOUT_P)
        yield from (job._replace(kind=kind) for kind in also if kind in _WITHOUT_P)


def _features_of(study: Study, source: Source) -> list[tuple[str | None, bool]]:
    """Each spec of features that a model gets, and whether it is with lookahead."""
    if not study.features:
        return [(None, False)]
    family = source.model.partition(":")[0]
    tables = [one for one in study.features if family not in (one.skip or ())]
    if not tables:
        raise InputError(f"features.skip leaves {family} with no features")
    return [(spec, flag) for one in tables for spec in _feature_specs(one) for flag in one.lookahead]


def _first_instance(study: Study) -> Iterator[Job]:
    for section, source in ((one, source) for one in study.mdp for source in _sources(study, one)):
        features = _features_of(study, source)
        for discount, (spec, lookahead) in itertools.product(_axis(section.discount), features):
            base = Job("certificate", source, 0, discount, spec, lookahead=lookahead)
            if study.problem or not study.learning:
                yield from _problem_jobs(study, base, study.problem or ProblemSection())
            if study.learning:
                for method, samples in itertools.product(study.learning.method, study.learning.samples):
                    used = spec if "features" in LEARNERS[method].options else None
                    if used and lookahead:  # which needs the model, and a method has only samples
                        if all(flag for _, flag in features):
                            raise InputError(f"the method {method} needs features without lookahead")
                        continue
                    yield Job("learning", source, 0, discount, used, solver=method, samples=samples)


def _most_cells(study: Study) -> int:
    """An upper bound on the number of cells, by arithmetic alone."""

    def product(*axes: Any) -> int:
        return math.prod(len(_axis(axis)) for axis in axes)

    models = sum(
        (sum(product(*_family_axes(family, one)) for family in one.family or []) + len(one.model or []))
        * product(one.discount)
        for one in study.mdp
    )
    features = sum(
        (len(one.file or []) + len(one.kind or []) * product(one.count, one.constant)) * len(one.lookahead)
        for one in study.features or []
    )
    problem, learning = study.problem or ProblemSection(), study.learning
    runs = product(problem.temperature, problem.weights, problem.p) * (
        len(problem.solver) + len(problem.also or [])
    )
    runs = runs * bool(study.problem or not learning) + (
        product(learning.method, learning.samples) if learning else 0
    )
    return models * max(features, 1) * runs


def _varies(study: Study, job: Job) -> bool:
    """Whether instances differ. If nothing is random but a built-in solver's starts, the job runs once."""
    features = job.features or (None if catalog.has_own_features(job.source.model) else "gaussian")
    parts = (job.source.model, catalog.MODELS), (features, catalog.FEATURES), (job.weights, catalog.WEIGHTS)
    return (
        job.kind == "learning"
        or study.is_random(job.solver, {})
        or any(study.is_random(*part) for part in parts)
    )


class Plan:
    """A study's jobs, in tasks that share a model and features. Only the first instance is held in memory."""

    def __init__(self, study: Study) -> None:
        self.instances = study.instances
        check_size("study cells", _most_cells(study), "the study")
        self.cells = list(dict.fromkeys(_first_instance(study)))
        self.repeated = [job for job in self.cells if _varies(study, job)]
        self.total = len(self.cells) + (self.instances - 1) * len(self.repeated)
        check_size("study rows", self.total, "the study")

    def tasks(self) -> Iterator[list[Job]]:
        """Instance by instance, so that a run that is stopped has covered the grid evenly."""
        for instance in range(self.instances if self.repeated else 1):
            jobs = (job._replace(instance=instance) for job in (self.repeated if instance else self.cells))
            yield from (list(task) for _, task in itertools.groupby(jobs, key=lambda job: job.shared))
