"""`lpmdp learn`: plan from sampled or logged transitions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lpmdp.errors import InputError
from lpmdp.validation.cli import options, output

if TYPE_CHECKING:
    from lpmdp.mdp import MDP
    from lpmdp.sampling.samples import Transitions
    from lpmdp.validation.learning.report import LearningReport

_MODEL = "A model, as for `lpmdp solve`, or a log: a CSV file of state, action, reward and next_state."
_METHODS = (
    "model-based, linear-model, fqi, dqn, sampled-loss, q-learning or soft-pi; "
    "or, to evaluate a policy, fqe, td or monte-carlo."
)
_FEATURES = "A linear class, or the regressor's inputs, as for `lpmdp certify`. By default tabular."
_POLICY = "Evaluate this policy: uniform, optimal, or a CSV file of state, action and perhaps probability."
_CASE = "Whether labels of a log that differ only in letter case are distinct."


def learn(
    model: Annotated[str | None, Argument(help=_MODEL)] = None,
    method: Annotated[str, Option(help=_METHODS)] = "model-based",
    samples: Annotated[int | None, Option(help="Samples to draw for each pair. By default 1000.")] = None,
    log: Annotated[
        Path | None, Option(help="Learn from this log, and judge against MODEL if it is given.")
    ] = None,
    discount: options.Discount = None,
    features: Annotated[str | None, Option(help=_FEATURES)] = None,
    regressor: Annotated[str | None, Option(help="kernel or neural, from scikit-learn.")] = None,
    p: Annotated[float, Option("--p", help="The norm in which a linear class is fitted.")] = 2.0,
    policy: Annotated[str | None, Option(help=_POLICY)] = None,
    temperature: Annotated[float, Option(help="Of the soft backup; 0 is the hard one.")] = 0.0,
    iterations: Annotated[int | None, Option(help="Rounds, or passes over the samples.")] = None,
    step_size: Annotated[float | None, Option(help="For q-learning, td and soft-pi.")] = None,
    evaluator: Annotated[str | None, Option(help="The method with which soft-pi evaluates.")] = None,
    unvisited: Annotated[str, Option(help="pessimistic, optimistic, zero or error.")] = "pessimistic",
    data: Annotated[
        str | None, Option(help="How to sample: generative (the default), offline or online.")
    ] = None,
    noise: Annotated[float | None, Option(help="Add this to each sampled reward, or take it away.")] = None,
    reward_width: Annotated[
        float | None,
        Option(help="For a log's bound: the length of an interval that holds every possible reward."),
    ] = None,
    match_case: Annotated[bool | None, Option("--match-case/--ignore-case", help=_CASE)] = None,
    delta: Annotated[float, Option(help="The probability with which the bounds may fail.")] = 0.05,
    accuracy: Annotated[
        float | None, Option(help="Also show the samples that a loss this small needs.")
    ] = None,
    seed: Annotated[int, Option(help="For random models, features and samples.")] = 0,
    layout: options.Layout = "sas",
    outcome: options.Outcome = None,
    json: options.Json = False,
) -> None:
    """Learn a policy from samples, and show its loss beside its bounds."""
    import numpy as np

    from lpmdp._arguments.checks import as_count
    from lpmdp.validation import catalog as specs
    from lpmdp.validation.learning import run as learning

    truth, logged = _sources(model, log, match_case, discount, seed, layout, outcome)
    space = truth if logged is None else logged.space
    assert space is not None
    settings: dict[str, Any] = {
        "features": None if features is None else specs.build_features(features, space, seed),
        "regressor": regressor,
        "p": p,
        "policy": _policy(policy, space, truth, logged),
        "temperature": temperature,
        "iterations": iterations,
        "step_size": step_size,
        "evaluator": evaluator,
        "unvisited": unvisited,
        "delta": delta,
    }
    with output.working(f"Learning by {method}"):
        if logged is not None:
            _refuse("is for sampling a model, not for a log", samples=samples, data=data, noise=noise)
            report = learning.learn_from_log(
                logged, method, discount, mdp=truth, reward_width=reward_width, **settings
            )
        else:
            _refuse("is for a log", reward_width=reward_width, match_case=match_case)
            # A stream of its own, so that the samples share no random numbers with a random model.
            stream = np.random.SeedSequence(as_count("seed", seed, 0)).spawn(1)[0]
            drawing: dict[str, Any] = {"seed": stream, "data": data or "generative", "noise": noise or 0.0}
            report = learning.learn(
                space, method, 1000 if samples is None else samples, **drawing, **settings
            )
    _show(report, accuracy, json)


def _sources(
    model: str | None, log: Path | None, match_case: bool | None, *building: Any
) -> "tuple[MDP | None, Transitions | None]":
    from lpmdp.io.formats.log_table import is_log
    from lpmdp.io.logs import load_transitions
    from lpmdp.validation.catalog import build_model

    if model is not None and log is None and is_log(Path(model)):
        log, model = Path(model), None
    if model is None and log is None:
        raise InputError("give a model to sample, as in `lpmdp learn garnet:20,3,4`, or a log")
    truth = None if model is None else build_model(model, *building).mdp
    return truth, None if log is None else load_transitions(log, truth, match_case=match_case)


def _policy(spec: str | None, space: "MDP", truth: "MDP | None", logged: "Transitions | None") -> Any:
    from lpmdp.io.logs import load_policy
    from lpmdp.solvers.planning.optimum import solve

    if spec is None or spec == "uniform":
        return spec
    if spec != "optimal":
        return load_policy(spec, space, None if logged is None else logged.ends)
    if truth is None:
        raise InputError("--policy optimal needs the true model; give a file of states and actions")
    return solve(truth).policy


def _refuse(reason: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} {reason}")


def _show(report: "LearningReport", accuracy: float | None, json: bool) -> None:
    needed = None if accuracy is None else report.samples_needed(accuracy)
    if json:
        output.print_json(report.to_dict() | ({} if needed is None else {"samples_needed": needed}))
    elif needed is None:
        output.print_parts(report.parts())
    else:
        advice = f"With {needed:,} samples a pair, the bound for model-based planning is {accuracy:g}."
        output.print_parts([*report.parts(), advice])
    output.exit_if_violated(report.checks)
