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
from lpmdp.solvers.learning.lspi import least_squares_policy_iteration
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
from lpmdp.validation.learning.checks.propagation import ErrorTrace, true_values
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
class LearningTask:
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

    def rounds(self, default: int, least: int = 1) -> int:
        """The number of iterations."""
        asked = self.options.iterations
        return default if asked is None else as_count("iterations", asked, least)


class Learned(NamedTuple):
    """What a method learned, its own checks, and how many transitions it drew itself."""

    estimate: Estimate
    checks: tuple[Check, ...] = ()
    played: int = 0


def _plan(task: LearningTask) -> Learned:
    options = task.options
    model = estimate_mdp(task.data, task.discount, features=options.features, unvisited=options.unvisited)
    target = Target(task.data.space, options.policy, options.temperature, task.data.ends)
    q = np.where(
        as_counts(task.data).end_pairs, target.end_values(task.discount), true_values(model, target).q
    )
    found = Estimate(target, q, np.zeros(0))
    if task.truth is None:
        return Learned(found)
    lemma = check_model_difference(task.truth, model, found.policy)
    return Learned(found, lemma.checks + check_simulation(task.truth, model, found.policy).checks)


def _fit(task: LearningTask) -> Learned:
    options = task.options
    cheap = options.regressor is None and options.p == 2
    trace = None if task.truth is None else ErrorTrace(task.truth, options.policy, options.temperature)
    found = fitted_q_iteration(
        task.data,
        task.discount,
        task.rounds(steps_to_forget(task.discount, EPS if cheap else 1e-4)),
        options.features,
        options.regressor,
        p=options.p,
        policy=options.policy,
        temperature=options.temperature,
        unvisited=options.unvisited,
        callback=trace,
    )
    if trace is None:
        return Learned(found)
    checks = trace.findings().checks
    if options.features is None and options.regressor is None and not options.temperature:
        checks += (trace.check_reused(estimate_mdp(task.data, task.discount, unvisited=options.unvisited)),)
    return Learned(found, checks)


def _iterate_policies(task: LearningTask) -> Learned:
    options, rounds = task.options, task.rounds(100)
    return Learned(
        least_squares_policy_iteration(
            task.data, task.discount, options.features, temperature=options.temperature, max_iterations=rounds
        )
    )


def _minimise(task: LearningTask) -> Learned:
    options, policy, temperature = task.options, task.options.policy, task.options.temperature
    found = minimize_sampled_loss(
        task.data,
        task.discount,
        options.features,
        policy=policy,
        temperature=temperature,
        iterations=task.rounds(200),
        unvisited=options.unvisited,
    )
    if task.truth is None:
        return Learned(found)
    visits = as_counts(task.data).visits
    bias = check_sampled_loss(
        task.truth, found.q, visits, policy=policy, temperature=temperature, noise=task.noise
    )
    return Learned(found, bias.checks)


def _update(task: LearningTask) -> Learned:
    options = task.options
    found = q_learning(
        task.data,
        task.discount,
        policy=options.policy,
        step_size=options.step_size,
        passes=task.rounds(1),
        unvisited=options.unvisited,
    )
    return Learned(found)


def _replay(task: LearningTask) -> Learned:
    assert task.model is not None
    options, total = task.options, task.samples_per_pair * task.model.n_pairs
    rounds = min(task.rounds(max(steps_to_forget(task.discount, 0.01), 100)), total)
    steps = min(math.ceil(task.model.horizon), total // rounds)
    episodes = total // (rounds * steps)
    found = online_q_iteration(
        task.model,
        rounds,
        options.features,
        "neural" if options.regressor is None else options.regressor,
        episodes=episodes,
        steps=steps,
        temperature=options.temperature,
        noise=task.noise,
        seed=task.rng,
    )
    return Learned(found, played=rounds * episodes * steps)


def _roll_out(task: LearningTask) -> Learned:
    assert task.model is not None
    options, last_step = task.options, default_last_step(task.discount)
    found = monte_carlo_evaluation(
        task.model,
        options.policy,
        task.samples_per_pair,
        options.features,
        options.regressor,
        p=options.p,
        noise=task.noise,
        seed=task.rng,
    )
    checks = () if task.truth is None else check_truncation(task.truth, options.policy, last_step).checks
    return Learned(found, checks, task.samples_per_pair * task.model.n_pairs * (last_step + 1))


def _improve(task: LearningTask) -> Learned:
    inner, played, diverged = evaluator_of(task.options), [], []
    options = keep_options(task.options, inner.options - {"iterations", "step_size", "temperature"})

    def evaluate(policy: Array) -> Array:
        learned = inner.run(replace(task, options=replace(options, policy=policy), judged=False))
        played.append(learned.played)
        diverged.append(learned.estimate.diverged)
        return learned.estimate.q

    known = (
        task.model
        if task.data is None
        else estimate_mdp(task.data, task.discount, unvisited=task.options.unvisited)
    )
    assert known is not None
    run = soft_policy_iteration(known, task.rounds(50, least=0), evaluate, step_size=task.options.step_size)
    # Its policies only approach a greedy one, so no round is a fixed point.
    found = Estimate(Target(known, run.policy), run.q, np.zeros(0), diverged=any(diverged), converged=False)
    visits = None if task.data is None else as_counts(task.data).visits
    return Learned(
        found, () if task.truth is None else check_regret(task.truth, run, visits).checks, sum(played)
    )


class Learner(NamedTuple):
    """A method, the options that it reads, and what it learns from: "counts", "tuples" or "play"."""

    run: Callable[[LearningTask], Learned]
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
    "lspi": Learner(_iterate_policies, frozenset({"features", "temperature", "iterations"})),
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
