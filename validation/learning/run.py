"""Run a learning method, and show its policy's loss beside the bounds."""

from __future__ import annotations

import math
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lpmdp import guarantees, sampling
from lpmdp._arguments.checks import as_choice, as_count, as_discount, as_generator, as_number
from lpmdp._numerics.matrices import EPS
from lpmdp.errors import InputError
from lpmdp.guarantees import ModelError
from lpmdp.mdp import MDP, model_data
from lpmdp.policies import as_policy
from lpmdp.sampling.samples import Counts, Data, as_counts, blank_model, require_same_pairs
from lpmdp.sampling.simulator import entry_rewards
from lpmdp.solvers.learning.model_based import estimate_mdp, unvisited_reward
from lpmdp.solvers.learning.targets import Estimate
from lpmdp.solvers.planning.losses import state_losses
from lpmdp.solvers.planning.optimum import solve
from lpmdp.typing import MatrixLike, PolicyLike, Regressor, Seed
from lpmdp.validation.learning.checks.chance import missed, on_one_draw
from lpmdp.validation.learning.checks.models import check_radii
from lpmdp.validation.learning.checks.propagation import check_greedy_loss, true_values
from lpmdp.validation.learning.checks.sides import at_most, loss_range
from lpmdp.validation.learning.methods import (
    Learner,
    LearningTask,
    Options,
    keep_options,
    learner_for,
)
from lpmdp.validation.learning.report import LearningReport
from lpmdp.validation.verdicts import Check

DATA = ("generative", "offline", "online")


def learn(
    mdp: MDP,
    method: str,
    samples_per_pair: int,
    *,
    features: MatrixLike | None = None,
    regressor: Regressor | str | None = None,
    p: float = 2,
    policy: PolicyLike | None = None,
    temperature: float = 0.0,
    iterations: int | None = None,
    step_size: float | None = None,
    evaluator: str | None = None,
    unvisited: str = "pessimistic",
    seed: Seed = 0,
    delta: float = 0.05,
    data: str = "generative",
    distribution: ArrayLike | None = None,
    noise: float = 0.0,
) -> LearningReport:
    """Sample a known model, learn from the samples, and judge the result against the truth.

    Only the first three arguments are needed. The others fall into four groups:

    - the function class: `features`, `regressor` and `p`
    - the method's settings: `policy`, `temperature`, `iterations`, `step_size`, `evaluator` and `unvisited`
    - the sampling: `seed`, `data`, `distribution` and `noise`
    - the bounds: `delta`

    Each method uses only some of the first two groups. The report's notes name any other that was given.

        model-based     policy, temperature, unvisited
        linear-model    features, policy, temperature, unvisited
        fqi, fqe        features, regressor, p, policy, temperature, iterations, unvisited
        dqn             features, regressor, temperature, iterations
        monte-carlo     features, regressor, p, policy
        lspi            features, temperature, iterations
        sampled-loss    features, policy, temperature, iterations, unvisited
        q-learning, td  policy, iterations, step_size, unvisited
        soft-pi         evaluator, iterations, step_size, and its evaluator's but policy and temperature

    Parameters
    ----------
    mdp : MDP
        The true model, such as one from `lpmdp.examples`.
    method : str
        The method. These learn a policy: "model-based" (plan on the frequencies), "linear-model" (plan on a
        linear model, which needs `features`), "fqi" (fitted Q-iteration), "dqn", "lspi" (least-squares policy
        iteration), "sampled-loss" (minimise the
        sampled Bellman loss), "q-learning" and "soft-pi" (soft policy iteration). These evaluate `policy`:
        "fqe" (fitted evaluation), "td" and "monte-carlo". So does any other that uses `policy`, if one is
        given.
    samples_per_pair : int
        The number of samples of each state-action pair. "dqn" takes this many steps for each pair of the
        model. For "monte-carlo" it is the number of rollouts from each pair.
    features : array_like or sparse array, optional
        One row per pair, for a linear class or as the inputs of `regressor`. With neither, the class is
        tabular.
    regressor : regressor or str, optional
        A scikit-learn regressor, which is cloned, or "kernel" or "neural" for a ready-made one. Its inputs
        are `features`, or indicators of the pairs without them.
    p : float, default 2
        The norm in which a linear class is fitted to the pairs' mean targets. 2 is least squares.
    policy : array_like or str, optional
        The policy to evaluate: probabilities (S, A), one action per state, "uniform" or "optimal". None is
        "uniform" for the methods that evaluate, and lets the others learn a policy.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    iterations : int, optional
        The number of rounds, or for "q-learning" and "td" of passes over the samples. None leaves it to the
        method.
    step_size : float, optional
        The step size of "q-learning", "td" and "soft-pi". None leaves it to the method.
    evaluator : str, optional
        The method with which "soft-pi" evaluates: "model-based", "linear-model", "fqe", "monte-carlo",
        "sampled-loss" or "td". None is "model-based", or "fqe" with a function class.
    unvisited : str, default "pessimistic"
        What a pair with no sample is taken to pay: "pessimistic" (the least reward seen), "optimistic" (the
        greatest) or "zero". "error" refuses such data.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    delta : float, default 0.05
        The probability with which the report's bounds may fail.
    data : str, default "generative"
        "generative" samples every pair equally often. "offline" draws as many pairs in all from
        `distribution`, and "online" walks under the uniform policy, in as many whole episodes of
        5 / (1 - discount) steps as fit in that total.
    distribution : array_like, optional
        For offline data: weights for drawing pairs, as a vector over the pairs or an array (S, A). None is
        uniform.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    LearningReport
        The learned `policy` and `q`, its true `loss` from the start distribution, a `loss_bound` from the
        data, and the `checks`.

    Raises
    ------
    InputError
        If two settings conflict, as `p` does with `regressor`, or `distribution` with data that are not
        "offline".

    Examples
    --------
    >>> from lpmdp import examples
    >>> report = learn(examples.forest(), "model-based", 10_000)
    >>> report.loss, report.radii_cover
    (0.0, True)
    """
    if not isinstance(mdp, MDP):
        raise InputError(f"mdp must be an MDP, not {type(mdp).__name__}; for logged data, use learn_from_log")
    options = Options(
        features, regressor, p, policy, temperature, iterations, step_size, evaluator, unvisited
    )
    learner, chosen, notes = _choose(method, options, mdp)
    delta, count, rng = (
        guarantees.as_delta(delta),
        as_count("samples_per_pair", samples_per_pair),
        as_generator(seed),
    )
    width = sampling.reward_width(mdp, noise)
    if as_choice("data", data, DATA) != "offline" and distribution is not None:
        raise InputError(f"a distribution is for offline data, not for {data} data")
    if learner.source == "play" and data != "generative":
        notes.append(f"{method} plays the model itself, and uses no {data} data.")
    drawn = (
        None
        if learner.source == "play"
        else _draw(mdp, data, learner.source, count, distribution, rng, noise)
    )
    task = LearningTask(chosen, mdp.discount, drawn, mdp, count, noise, rng)
    return _report(method, learner, task, _Premises(width, delta, data == "online"), notes)


def learn_from_log(
    transitions: Data,
    method: str,
    discount: float | None = None,
    *,
    mdp: MDP | None = None,
    delta: float = 0.05,
    reward_width: float | None = None,
    features: MatrixLike | None = None,
    regressor: Regressor | str | None = None,
    p: float = 2,
    policy: PolicyLike | None = None,
    temperature: float = 0.0,
    iterations: int | None = None,
    step_size: float | None = None,
    evaluator: str | None = None,
    unvisited: str = "pessimistic",
) -> LearningReport:
    """Learn from given transitions, and bound the loss of the result.

    The bound allows for any rule by which the actions were chosen, and is against the best policy over the
    log's actions. The arguments from `features` on are those of `learn`.

    Parameters
    ----------
    transitions : Transitions or Counts
        The log, from `load_transitions` or `Transitions.from_arrays`.
    method : str
        The method, as in `learn`. "dqn" and "monte-carlo" have to play the model, so they cannot learn from a
        log.
    discount : float, optional
        The discount factor. None takes that of `mdp`.
    mdp : MDP, optional
        The true model, if it is known, to judge the result against.
    delta : float, default 0.05
        The probability with which the report's bounds may fail.
    reward_width : float, optional
        The length of an interval that holds every possible reward. A log may miss a rare, large one, so
        without this there is no bound, unless the log's rewards are those of `mdp`.
    features : array_like or sparse array, optional
        One row per pair, for a linear class or as the inputs of `regressor`. With neither, the class is
        tabular.
    regressor : regressor or str, optional
        A scikit-learn regressor, which is cloned, or "kernel" or "neural" for a ready-made one. Its inputs
        are `features`, or indicators of the pairs without them.
    p : float, default 2
        The norm in which a linear class is fitted to the pairs' mean targets. 2 is least squares.
    policy : array_like or str, optional
        The policy to evaluate: probabilities (S, A), one action per state, "uniform" or "optimal". None is
        "uniform" for the methods that evaluate, and lets the others learn a policy.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    iterations : int, optional
        The number of rounds, or for "q-learning" and "td" of passes over the samples. None leaves it to the
        method.
    step_size : float, optional
        The step size of "q-learning", "td" and "soft-pi". None leaves it to the method.
    evaluator : str, optional
        The method with which "soft-pi" evaluates: "model-based", "linear-model", "fqe", "monte-carlo",
        "sampled-loss" or "td". None is "model-based", or "fqe" with a function class.
    unvisited : str, default "pessimistic"
        What a pair with no sample is taken to pay: "pessimistic" (the least reward seen), "optimistic" (the
        greatest) or "zero". "error" refuses such data.

    Returns
    -------
    LearningReport
        The learned `policy` and `q`, and the `loss_bound`. Without `mdp` there is no `loss` and no check.

    Examples
    --------
    >>> from lpmdp import examples
    >>> learn_from_log(sampling.generative(examples.forest(), 100), "fqi", discount=0.9).loss
    nan
    """
    counts, options = (
        as_counts(transitions),
        Options(features, regressor, p, policy, temperature, iterations, step_size, evaluator, unvisited),
    )
    if mdp is not None:
        require_same_pairs(mdp, counts.space, "the model and the log (read it with like=mdp)")
        mdp = mdp if discount is None else mdp.with_discount(discount)
    learner, chosen, notes = _choose(method, options, mdp)
    if learner.source == "play":
        raise InputError(
            f"{method} has to play the model here, so it cannot learn from a log; try fqi or fqe"
        )
    if discount is None and mdp is None:
        raise InputError("a log has no discount; give one (discount=0.95, or --discount 0.95)")
    seen, width = unvisited_reward(counts, "optimistic") - unvisited_reward(counts, "pessimistic"), math.inf
    if mdp is not None:
        transitions = replace(transitions, space=blank_model(model_data(mdp)))  # for the model's start
        seen = max(seen, sampling.reward_width(mdp))
        width = seen if _has_rewards_of(mdp, counts) else width
    if reward_width is not None:
        width = max(seen, as_number("reward_width", reward_width, seen * (1 - 1e-12)))
    if width == math.inf:
        notes.append(
            f"There is no bound, since the range of the rewards is not known. Those seen span {seen:g}, "
            "but a log can miss a rare, large one. Give the length of an interval that holds every "
            "possible reward (reward_width=..., or --reward-width)."
        )
    elif mdp is None:
        notes.append(
            "With no true model the loss is unknown. The bound is for every start state, against the best "
            f"policy over the log's actions, if all rewards lie in an interval of length {width:g}."
        )
    task = LearningTask(chosen, as_discount(discount) if mdp is None else mdp.discount, transitions, mdp)
    return _report(method, learner, task, _Premises(width, guarantees.as_delta(delta), True), notes)


def _has_rewards_of(mdp: MDP, counts: Counts) -> bool:
    """Whether each logged reward is the model's own. If not, the model knows only their means."""
    table = sparse.csr_array(
        (entry_rewards(mdp), mdp.successors.indices, mdp.successors.indptr), mdp.successors.shape
    )
    expected = table[counts.entry_pairs, counts.tallies.indices]
    return counts.scatter == 0 and bool(np.allclose(counts.rewards, expected, rtol=1e-6, atol=0))


class _Premises(NamedTuple):
    width: float
    delta: float
    adaptive: bool


def _choose(method: str, options: Options, truth: MDP | None) -> tuple[Learner, Options, list[str]]:
    """The method, the options that it uses, and a note on each of the others."""
    defaults = {option.name: option.default for option in fields(Options)}
    learner = learner_for(method, options)
    if "linear-model" in (method, options.evaluator) and options.features is None:
        raise InputError("linear-model needs features (features=..., or --features)")
    changed = (
        n for n, v in vars(options).items() if v is not None and (defaults[n] is None or v != defaults[n])
    )
    notes = [f"{method} does not use the option {name}." for name in changed if name not in learner.options]
    if learner.evaluates and options.policy is None:
        options = replace(options, policy="uniform")
    elif options.policy is not None and truth is not None:  # only the model knows the optimal policy
        options = replace(
            options, policy=truth.policy_table(as_policy(truth, options.policy, options.temperature))
        )
    return learner, keep_options(options, learner.options), notes


def _draw(mdp: MDP, data: str, source: str, count: int, distribution: Any, seed: Seed, noise: float) -> Data:
    total, tuples = count * mdp.n_pairs, source == "tuples"
    if data == "generative":
        return (sampling.generative if tuples else sampling.generative_counts)(mdp, count, seed, noise=noise)
    if data == "offline":
        return (sampling.offline if tuples else sampling.offline_counts)(
            mdp, total, distribution, seed, noise=noise
        )
    steps = min(math.ceil(5 * mdp.horizon), total)
    return (sampling.online if tuples else sampling.online_counts)(
        mdp, ["uniform"], total // steps, steps, seed, noise=noise
    )


def _report(
    method: str, learner: Learner, task: LearningTask, premises: _Premises, notes: list[str]
) -> LearningReport:
    found, checks, samples = learner.run(task)
    truth, (width, delta, _) = task.model, premises
    radii, cover, planning, bound, loss, q_error = None, None, math.nan, math.inf, math.nan, math.nan
    if task.data is not None:
        counts = as_counts(task.data)
        model, samples = estimate_mdp(counts, task.discount, unvisited=task.options.unvisited), len(counts)
        losses = state_losses(solve(model), found.policy)
        planning = float(losses.max() if truth is None else model.start @ losses)
        if width < math.inf:
            radii = _radii(counts, premises)
            bound = 2 * guarantees.simulation_bound(radii, task.discount, width) + planning
        notes = notes + _data_notes(counts, task.options)
        if truth is not None and radii and bound < math.inf:
            covering = check_radii(truth, model, radii, delta).checks
            checks, cover = checks + covering, not any(map(missed, covering))
    if truth is not None:
        true_q = true_values(truth, found.target).q
        errors = np.abs(found.q - true_q)
        q_error = float(
            (errors * (errors > 4 * EPS * np.abs(true_q))).max()
        )  # a penalty's rounding is no error
        loss, judged = _loss(truth, found, bound, delta)
        checks = judged + checks
    trivial = width / (1 - task.discount)
    ends = np.zeros(found.target.space.n_states, bool) if task.data is None else task.data.ends
    figures = loss, bound, planning, trivial, q_error
    remarks = *notes, *_result_notes(found, bound, trivial)
    return LearningReport(
        method, task.discount, found, samples, delta, *figures, radii, cover, checks, remarks, ends
    )


def _radii(counts: Counts, premises: _Premises) -> ModelError:
    space, fewest = counts.space, int(counts.visits[~counts.end_pairs].min())
    width, delta, adaptive = premises
    return guarantees.confidence_radii(space.n_states, space.n_pairs, fewest, width, delta, adaptive=adaptive)


def _loss(mdp: MDP, found: Estimate, bound: float, delta: float) -> tuple[float, tuple[Check, ...]]:
    loss = loss_range(solve(mdp), found.policy)
    checks: tuple[Check, ...] = ()
    if bound < math.inf:
        checks += (
            on_one_draw(at_most(mdp, "loss bound", "loss <= 2 Esim(radii) + opt", loss, bound), delta),
        )
    if found.target.probabilities is None:
        checks += check_greedy_loss(mdp, found.q, found.policy).checks
    return loss.middle, checks


def _data_notes(counts: Counts, options: Options) -> list[str]:
    notes, space = [], counts.space
    if counts.unvisited.any():
        first, pay = (
            space.pair_name(int(counts.unvisited.argmax())),
            unvisited_reward(counts, options.unvisited),
        )
        notes.append(
            f"Pairs with no sample: {counts.unvisited.sum():,} (the first is {first}), so the data give no "
            f"bound. The tabular model has them stay put and pay {pay:g}."
        )
    if counts.ends.any():
        first = str(space.state_labels[int(counts.ends.argmax())])
        notes.append(
            f"States taken to end the episode, at reward 0: {counts.ends.sum():,} (the first is {first})."
        )
    return notes


def _result_notes(found: Estimate, bound: float, trivial: float) -> list[str]:
    notes = []
    if found.diverged:
        notes.append("The iteration diverged, so its values mean nothing.")
    elif found.no_fixed_point:
        notes.append("No fixed point exists for the policy that LSPI reached, so theta is left at 0.")
    elif not found.converged:
        notes.append("The method stopped before it converged.")
    if trivial < bound < math.inf:
        notes.append("The bound is above what any policy can lose, so it says nothing here.")
    return notes
