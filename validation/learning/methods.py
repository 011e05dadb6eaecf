"""The methods that `learn` runs, each with the checks that belong to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lpmdp._arguments.checks import as_choice, as_count
from lpmdp._numerics.matrices import EPS
from lpmdp.mdp import MDP
from lpmdp.sampling.samples import as_counts
from lpmdp.solvers.learning.fitted import fitted_q_iteration
from lpmdp.solvers.learning.model_based import estimate_mdp
from lpmdp.solvers.learning.monte_carlo import default_last_step, monte_carlo_evaluation, steps_to_forget
from lpmdp.solvers.learning.replay import online_q_iteration
from lpmdp.solvers.learning.sampled_loss import minimize_sampled_loss
from lpmdp.solvers.learning.soft_iteration import soft_policy_iteration
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.solvers.learning.temporal import q_learning
from lpmdp.typing import Array
from lpmdp.validation.learning.checks.biases import check_sampled_loss, check_truncation
from lpmdp.validation.learning.checks.differences import check_model_difference
from lpmdp.validation.learning.checks.models import check_simulation
from lpmdp.validation.learning.checks.propagation import ErrorTrace, fixed_point
from lpmdp.validation.learning.checks.regret import check_regret
from lpmdp.validation.verdicts import Check


@dataclass(frozen=True, eq=False)
class Options:
    """The options of a method. None leaves the choice to the method.

    Attributes
    ----------
    features, regressor, p
        The function class, as in `fitted_q_iteration`.
    policy
        The policy to evaluate. "fqe", "td" and "monte-carlo" take the uniform one by default.
    iterations
        Rounds, or for "q-learning" and "td" passes over the samples.
    evaluator
        For "soft-pi", one of `EVALUATORS`: by default "model-based", or "fqe" with a function class.
    """

    features: Any = None
    regressor: Any = None
    p: float = 2
    policy: Any = None
    temperature: float = 0.0
    iterations: int | None = None
    step_size: float | None = None
    evaluator: str | None = None
    unvisited: str = "pessimistic"


@dataclass(frozen=True, eq=False)
class Job:
    """What a method is given. Those that play the model themselves get no `data`."""

    options: Options
    discount: float
    data: Any = None
    model: MDP | None = None  # the true one: for checks, and for methods that play it
    samples_per_pair: int = 0
    noise: float = 0.0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    judged: bool = True

    @property
    def truth(self) -> MDP | None:
        """The model to check against, if checks are wanted."""
        return self.model if self.judged else None

    def given(self, names: str) -> dict[str, Any]:
        """The options of these names that are not None, as keyword arguments."""
        return {name: value for name in names.split() if (value := getattr(self.options, name)) is not None}

    def rounds(self, default: int, least: int = 1) -> int:
        """The number of iterations."""
        asked = self.options.iterations
        return default if asked is None else as_count("iterations", asked, least)


class Outcome(NamedTuple):
    """What a method learned, its own checks, and how many transitions it drew itself."""

    estimate: Estimate
    checks: tuple[Check, ...] = ()
    played: int = 0


def _plan(job: Job) -> Outcome:
    model = estimate_mdp(job.data, job.discount, **job.given("features unvisited"))
    target = Target(job.data.space, job.options.policy, job.options.temperature)
    q = np.where(as_counts(job.data).end_pairs, target.end_values(job.discount), fixed_point(model, target).q)
    found = Estimate(target, q, np.zeros(0))
    if job.truth is None:
        return Outcome(found)
    lemma = check_model_difference(job.truth, model, found.policy)
    return Outcome(found, lemma.checks + check_simulation(job.truth, model, found.policy).checks)


def _fit(job: Job) -> Outcome:
    options = job.options
    cheap = options.regressor is None and options.p == 2
    rounds = job.rounds(steps_to_forget(job.discount, EPS if cheap else 1e-4))
    trace = None if job.truth is None else ErrorTrace(job.truth, options.policy, options.temperature)
    given = job.given("features regressor p policy temperature unvisited")
    found = fitted_q_iteration(job.data, job.discount, rounds, callback=trace, **given)
    if trace is None:
        return Outcome(found)
    checks = trace.findings().checks
    if options.features is None and options.regressor is None and not options.temperature:
        checks += (trace.check_reused(estimate_mdp(job.data, job.discount, unvisited=options.unvisited)),)
    return Outcome(found, checks)


def _minimise(job: Job) -> Outcome:
    given = job.given("features policy temperature iterations unvisited")
    found = minimize_sampled_loss(job.data, job.discount, **given)
    if job.truth is None:
        return Outcome(found)
    visits = as_counts(job.data).visits
    bias = check_sampled_loss(job.truth, found.q, visits, noise=job.noise, **job.given("policy temperature"))
    return Outcome(found, bias.checks)


def _update(job: Job) -> Outcome:
    given = job.given("policy step_size unvisited")
    return Outcome(q_learning(job.data, job.discount, passes=job.rounds(1), **given))


def _replay(job: Job) -> Outcome:
    assert job.model is not None
    total = job.samples_per_pair * job.model.n_pairs
    rounds = min(job.rounds(max(steps_to_forget(job.discount, 0.01), 100)), total)
    steps = min(math.ceil(job.model.horizon), total // rounds)
    sizes = {"episodes": total // (rounds * steps), "steps": steps}
    given = job.given("features regressor temperature") | sizes
    found = online_q_iteration(job.model, rounds, noise=job.noise, seed=job.rng, **given)
    return Outcome(found, played=rounds * math.prod(sizes.values()))


def _roll_out(job: Job) -> Outcome:
    assert job.model is not None
    policy, last_step, given = (
        job.options.policy,
        default_last_step(job.discount),
        job.given("features regressor p"),
    )
    found = monte_carlo_evaluation(
        job.model, policy, job.samples_per_pair, noise=job.noise, seed=job.rng, **given
    )
    checks = () if job.truth is None else check_truncation(job.truth, policy, last_step).checks
    return Outcome(found, checks, job.samples_per_pair * job.model.n_pairs * (last_step + 1))


def _improve(job: Job) -> Outcome:
    inner, played = evaluator_of(job.options), []
    options = keep_options(job.options, inner.options - {"iterations", "step_size", "temperature"})

    def evaluate(policy: Array) -> Array:
        outcome = inner.run(replace(job, options=replace(options, policy=policy), judged=False))
        played.append(outcome.played)
        return outcome.estimate.q

    known = (
        job.model
        if job.data is None
        else estimate_mdp(job.data, job.discount, unvisited=job.options.unvisited)
    )
    assert known is not None
    run = soft_policy_iteration(known, job.rounds(50, least=0), evaluate, step_size=job.options.step_size)
    found = Estimate(Target(known, run.policy), run.q, np.zeros(0))
    visits = None if job.data is None else as_counts(job.data).visits
    return Outcome(
        found, () if job.truth is None else check_regret(job.truth, run, visits).checks, sum(played)
    )


class Learner(NamedTuple):
    """A method, the options that it reads, and what it learns from: "counts", "tuples" or "play"."""

    run: Callable[[Job], Outcome]
    options: frozenset[str]
    source: str = "counts"
    evaluates: bool = False


_TABLE = frozenset({"policy", "temperature", "unvisited"})
_CLASS = frozenset({"features", "regressor", "p"})
_UPDATES = frozenset({"policy", "iterations", "step_size", "unvisited"})
LEARNERS = {
    "model-based": Learner(_plan, _TABLE),
    "linear-model": Learner(_plan, _TABLE | {"features"}),
    "fqi": Learner(_fit, _TABLE | _CLASS | {"iterations"}),
    "fqe": Learner(_fit, _TABLE | _CLASS | {"iterations"}, evaluates=True),
    "dqn": Learner(_replay, frozenset({"features", "regressor", "temperature", "iterations"}), "play"),
    "monte-carlo": Learner(_roll_out, _CLASS | {"policy"}, "play", evaluates=True),
    "sampled-loss": Learner(_minimise, _TABLE | {"features", "iterations"}),
    "q-learning": Learner(_update, _UPDATES, "tuples"),
    "td": Learner(_update, _UPDATES, "tuples", evaluates=True),
    "soft-pi": Learner(_improve, frozenset({"iterations", "step_size", "evaluator"})),
}
EVALUATORS = ("model-based", "linear-model", "fqe", "monte-carlo", "sampled-loss", "td")


def evaluator_of(options: Options) -> Learner:
    """The method with which soft policy iteration evaluates its policies."""
    default = "model-based" if options.features is None and options.regressor is None else "fqe"
    return LEARNERS[
        as_choice("evaluator", default if options.evaluator is None else options.evaluator, EVALUATORS)
    ]


def learner_for(method: str, options: Options) -> Learner:
    """The method of this name. Soft policy iteration takes on the needs of its evaluator."""
    learner = LEARNERS[as_choice("method", method, LEARNERS)]
    if method != "soft-pi":
        return learner
    inner = evaluator_of(options)
    return learner._replace(
        options=learner.options | inner.options - {"policy", "temperature"}, source=inner.source
    )


def keep_options(options: Options, names: frozenset[str]) -> Options:
    """These options, with the others at their defaults."""
    return Options(**{name: getattr(options, name) for name in names})
