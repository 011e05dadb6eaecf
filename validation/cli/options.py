"""The options that several commands share, and the problem that they state."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from lpmdp.errors import InputError

if TYPE_CHECKING:
    from lpmdp.problem import Problem

model_option = partial(Option, rich_help_panel="The model")
problem_option = partial(Option, rich_help_panel="The approximation problem")

ModelArgument = Annotated[
    str,
    Argument(
        help="A model file, gym:ID, or an example: six-state, garnet:STATES,ACTIONS,BRANCHING, "
        "grid:SIZE, chain:STATES, river-swim:STATES, forest:STATES, controlled-queue:STATES, "
        "two-queues:SIZE, queueing-network:SIZE, inventory:STATES,ACTIONS, mountain-car:SIZE, "
        "nearly-tight, baird, tsitsiklis-van-roy."
    ),
]
DiscountOption = Annotated[
    float | None, model_option(help="The discount, in [0, 1). By default the model's own.")
]
LayoutOption = Annotated[
    str | None,
    model_option(
        help="The axes of the array P in a file: sas (state, action, next state), ass or ssa, "
        "or next for a table of next states. By default sas, and ssa in a .mat file."
    ),
]
OutcomeOption = Annotated[
    str | None,
    model_option(
        help="Which model to take from a table that holds several, told apart by a column idoutcome."
    ),
]
FeaturesOption = Annotated[
    str | None,
    problem_option(
        help="A file, gaussian:N or uniform:N (add ',constant' for a column of ones), aggregation:GROUPS, "
        "polynomial:DEGREE, radial:CENTRES, fourier:ORDER, tiles:PER_AXIS,TILINGS, "
        "laplacian:N or tabular. "
        "By default the example's own features, or gaussian:8,constant."
    ),
]
LookaheadOption = Annotated[
    bool,
    problem_option(
        "--lookahead",
        help="Fit the values V of the states with the features, and take Q = R + discount * P V. "
        "Without it, each action has its own copy of the features.",
    ),
]
WeightsOption = Annotated[
    str,
    problem_option(
        help="The weights of the norm: a file, uniform, random:DECADES, or a policy's distribution with a "
        "share of uniform weight mixed in, as in stationary:optimal,0.1 or occupancy:uniform,0.1."
    ),
]
TemperatureOption = Annotated[
    float | None,
    problem_option(
        help="The temperature of the soft backup, where 0 gives the hard one. "
        "By default 1, and 0 for baird and tsitsiklis-van-roy."
    ),
]
ExponentOption = Annotated[
    str,
    problem_option(
        "--p",
        help="The p of the norm: a number from 1 up, inf, or auto, "
        "which is about twice the least p at which the paper's theorems apply.",
    ),
]
SeedOption = Annotated[int, Option(help="The seed for random models, features, weights, starts and samples.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
WithOption = Annotated[
    list[Path] | None,
    Option(
        "--with",
        metavar="FILE.py",
        help="Run this file, so that its functions can be named as a model, as features or as a solver.",
    ),
]
WorkersOption = Annotated[int | None, Option(help="How many processes to use. By default one per core.")]


def named_solver(name: str, functions: Mapping[str, Callable[..., Any]]) -> str | Callable[..., Any]:
    """A function of the user's, or the name of a built-in minimiser."""
    from lpmdp.solvers.residual.minimizers import MINIMIZERS
    from lpmdp.validation.user_code.calls import named
    from lpmdp.validation.user_code.files import find_function

    if (
        not (function := find_function(name, functions, MINIMIZERS))
        and name.strip().lower() not in MINIMIZERS
    ):
        own = "a function of a file that --with names"
        raise InputError(f"solver must be one of {', '.join(MINIMIZERS)}, or {own}, not '{name}'")
    return named(name.strip(), function) if function else name.strip().lower()


class ProblemOptions(NamedTuple):
    """The options that state a problem, as they were typed."""

    model: str
    discount: float | None
    layout: str | None
    outcome: str | None
    features: str | None
    weights: str
    temperature: float | None
    seed: int
    lookahead: bool
    functions: Mapping[str, Callable[..., Any]] = {}

    def check_output(self, path: Path | None, *inputs: Path | None) -> None:
        """Refuse, before any work, a file that cannot be written or that this command reads."""
        from lpmdp.io.formats.writing import check_output

        if path:
            check_output(path, (self.model, self.features, self.weights, *inputs))

    def problems(self, p: str) -> list[Problem]:
        """One problem for each norm in a list such as "2,80,auto"."""
        from lpmdp.validation import catalog
        from lpmdp.validation.user_code.files import find_function

        exponents = catalog.parse_exponents(p)
        model = find_function(self.model, self.functions, catalog.MODELS) or self.model
        built = catalog.build_model(model, self.discount, self.seed, self.layout, self.outcome)
        builder = find_function(self.features, self.functions, catalog.FEATURES) or self.features
        features = catalog.build_features(builder, built, self.seed, self.lookahead)
        weights = catalog.build_weights(self.weights, built.mdp, self.seed)
        temperature = built.temperature if self.temperature is None else self.temperature
        first = catalog.problem_class(self.lookahead)(built.mdp, features, temperature, exponents[0], weights)
        return [first, *(first.replace(p=exponent) for exponent in exponents[1:])]

    def problem(self, p: str) -> Problem:
        """The problem in one norm."""
        if "," in p:
            raise InputError(f"this command takes one p, not '{p}'")
        return self.problems(p)[0]
