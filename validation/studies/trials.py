"""Try a user's function before a run: it must give the same result twice."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lpmdp.errors import InputError, NumericalError
from lpmdp.validation.studies.builder import JobBuilder
from lpmdp.validation.studies.plan import Job
from lpmdp.validation.user_code.calls import named, run_family, run_features, run_solver
from lpmdp.validation.user_code.sources import Sources


class TrialResult(NamedTuple):
    """Whether a function draws from its generator, as one that failed may, and the files that it imported."""

    name: str
    is_random: bool
    sources: Sources


def _call(builder: JobBuilder, job: Job, name: str, rng: np.random.Generator) -> tuple[str, list[Any]]:
    """What the function makes, and the arrays that this consists of."""
    function = named(name, builder.study.functions[name].function)
    if name == job.source.model:
        mdp = run_family(function, rng)
        return "models", [mdp.successors, mdp.rewards, mdp.start, mdp.discount]
    if name == job.features:
        return "matrices", [run_features(function, builder.model(job.shared).mdp, rng, job.lookahead)]
    return "thetas", [run_solver(function, builder.problem(job), rng)]


def _are_alike(first: Any, second: Any) -> bool:
    """To rounding, which a library's own threads may change."""
    if np.shape(first) != np.shape(second):
        return False
    if not sparse.issparse(first):
        first, second = np.asarray(first), np.asarray(second)
    return bool(abs(first - second).max() <= 1e-12 * abs(first).max())


def _use_of(rng: np.random.Generator) -> tuple[Any, ...]:
    return rng.bit_generator.state, getattr(rng.bit_generator.seed_seq, "n_children_spawned", 0)


def try_function(name: str, builder: JobBuilder, job: Job) -> TrialResult:
    """Call it twice on one job, with equal generators. No row could be replayed if the results differed."""
    rng, twin, unused = (np.random.default_rng(builder.study.seed) for _ in range(3))
    try:
        (kind, first), (_, second) = _call(builder, job, name, rng), _call(builder, job, name, twin)
    except InputError, MemoryError, NumericalError:  # it may fail on this job alone, and its rows will say so
        return TrialResult(name, True, builder.new_sources())
    if not all(map(_are_alike, first, second)):
        raise InputError(
            f"{name} gave two {kind} with the same generator; draw every random number from rng, and keep "
            "nothing from one call to the next"
        )
    return TrialResult(name, _use_of(rng) != _use_of(unused), builder.new_sources())
