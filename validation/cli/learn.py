"""`lpmdp learn`: plan from sampled or logged transitions."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lpmdp.errors import InputError
from lpmdp.validation.cli import options, output

if TYPE_CHECKING:
    from lpmdp.mdp import MDP
    from lpmdp.sampling.samples import Transitions
    from lpmdp.validation.learning.report import LearningReport

_method_option = partial(Option, rich_help_panel="The method")
_class_option = partial(Option, rich_help_panel="The function class, which is tabular by default")
_sampling_option = partial(Option, rich_help_panel="Sampling a model")
_log_option = partial(Option, rich_help_panel="Learning from a log")
_bound_option = partial(Option, rich_help_panel="The bounds")

_MODEL = "A model, as for `lpmdp solve`, or a log: a table of state, action, reward and next_state."
_METHODS = (
    "model-based, linear-model, fqi, dqn, lspi, sampled-loss, q-learning or soft-pi; "
    "or, to evaluate a policy, fqe, td or monte-carlo."
)
_POLICY = "Evaluate this policy: uniform, optimal, or a table of state, action and perhaps probability."
_TEMPERATURE = "The temperature of the soft backup, where 0 gives the hard one."
_UNVISITED = "What a pair with no sample pays: pessimistic, optimistic, zero or error."
_FEATURES = "The features of a linear class, or the regressor's inputs, as for `lpmdp certify`."
_WIDTH = "The length of an interval that holds every possible reward. A log's bound needs it."
_CASE = "Whether labels that differ only in letter case are distinct."
_ACCURACY = "Also show how many samples a loss this small needs."


def learn(
    model: Annotated[str | None, Argument(help=_MODEL)] = None,
    discount: options.DiscountOption = None,
    layout: options.LayoutOption = None,
    outcome: options.OutcomeOption = None,
    method: Annotated[str, _method_option(help=_METHODS)] = "model-based",
    policy: Annotated[str | None, _method_option(help=_POLICY)] = None,
    temperature: Annotated[float, _method_option(help=_TEMPERATURE)] = 0.0,
    iterations: Annotated[
        int | None, _method_option(help="The number of rounds, or of passes over the samples.")
    ] = None,
    step_size: Annotated[
        float | None, _method_option(help="The step size of q-learning, td and soft-pi.")
    ] = None,
    evaluator: Annotated[
        str | None, _method_option(help="The method with which soft-pi evaluates its policies.")
    ] = None,
    unvisited: Annotated[str, _method_option(help=_UNVISITED)] = "pessimistic",
    features: Annotated[str | None, _class_option(help=_FEATURES)] = None,
    regressor: Annotated[
        str | None, _class_option(help="A scikit-learn regressor: kernel or neural.")
    ] = None,
    p: Annotated[float, _class_option("--p", help="The norm in which a linear class is fitted.")] = 2.0,
    samples: Annotated[
        int | None, _sampling_option(help="The number of samples per pair. By default 1000.")
    ] = None,
    data: Annotated[
        str | None, _sampling_option(help="How to sample: generative (the default), offline or online.")
    ] = None,
    noise: Annotated[
        float | None, _sampling_option(help="Add this to each reward or subtract it, at random.")
    ] = None,
    log: Annotated[
        Path | None, _log_option(help="Learn from this log, and judge against MODEL if it is given.")
    ] = None,
    reward_width: Annotated[float | None, _log_option(help=_WIDTH)] = None,
    match_case: Annotated[bool | None, _log_option("--match-case/--ignore-case", help=_CASE)] = None,
    delta: Annotated[float, _bound_option(help="The probability with which the bounds may fail.")] = 0.05,
    accuracy: Annotated[float | None, _bound_option(help=_ACCURACY)] = None,
    seed: options.SeedOption = 0,
    json: options.JsonOption = False,
) -> None:
    """Learn a policy from samples, and show its loss beside its bounds."""
    import numpy as np

    from lpmdp import validation
    from lpmdp._arguments.checks import as_count
    from lpmdp.io.formats.log_table import is_log
    from lpmdp.io.logs import load_transitions
    from lpmdp.validation import catalog

    if model is not None and log is None and Path(model).is_file() and is_log(model):
        log, model = Path(model), None
    if model is None and log is None:
        raise InputError("give a model to sample, as in `lpmdp learn garnet:20,3,4`, or a log")
    truth = None if model is None else catalog.build_model(model, discount, seed, layout, outcome).mdp
    logged = None if log is None else load_transitions(log, truth, match_case=match_case)
    space = truth if logged is None else logged.space
    assert space is not None
    settings: dict[str, Any] = {
        "features": None if features is None else catalog.build_features(features, space, seed),
        "regressor": regressor,
        "p": p,
        "policy": _policy(policy, space, logged),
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
            report = validation.learn_from_log(
                logged, method, discount, mdp=truth, reward_width=reward_width, **settings
            )
        else:
            _refuse("is for a log", reward_width=reward_width, match_case=match_case)
            # A stream of its own, so that the samples share no random numbers with a random model.
            stream = np.random.SeedSequence(as_count("seed", seed, 0)).spawn(1)[0]
            drawing: dict[str, Any] = {"seed": stream, "data": data or "generative", "noise": noise or 0.0}
            report = validation.learn(
                space, method, 1000 if samples is None else samples, **drawing, **settings
            )
    _show(report, accuracy, json)


def _policy(spec: str | None, space: MDP, logged: Transitions | None) -> Any:
    from lpmdp.io.logs import load_policy
    from lpmdp.policies import NAMED_POLICIES

    if spec is None or spec in NAMED_POLICIES:
        return spec
    return load_policy(spec, space, None if logged is None else logged.ends)


def _refuse(reason: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} {reason}")


def _show(report: LearningReport, accuracy: float | None, json: bool) -> None:
    needed = None if accuracy is None else report.samples_needed(accuracy)
    if json:
        output.print_json(report.to_dict() | ({} if needed is None else {"samples_needed": needed}))
    elif needed is None:
        output.print_parts(report.parts())
    else:
        advice = f"With {needed:,} samples per pair, the bound for model-based planning is {accuracy:g}."
        output.print_parts([*report.parts(), advice])
    output.exit_if_violated(report.checks)
