"""The options that several commands share, and the problem that they state."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from lpmdp.problem import Problem

Model = Annotated[
    str,
    Argument(
        help="A .csv or .npz file, gym:ID, or an example: six-state, garnet:STATES,ACTIONS,BRANCHING, "
        "grid:SIZE, chain:STATES, river-swim:STATES, forest:STATES, nearly-tight, baird, tsitsiklis-van-roy."
    ),
]
Discount = Annotated[float | None, Option(help="In [0, 1). By default the model's own.")]
Layout = Annotated[str, Option(help="Axes of P in a .npz file: sas (state, action, next), ass or ssa.")]
Outcome = Annotated[str | None, Option(help="Which model to take from a table with an idoutcome column.")]
Features = Annotated[
    str | None,
    Option(
        help="A .csv or .npy file, gaussian:N or uniform:N (add ',constant'), aggregation:GROUPS, "
        "polynomial:DEGREE, radial:CENTRES, fourier:ORDER, laplacian:N or tabular. "
        "By default the example's own, or gaussian:8,constant."
    ),
]
Weights = Annotated[
    str,
    Option(
        help="A file, uniform, random:DECADES, or a policy's distribution with a share of uniform mixed in: "
        "stationary:optimal,0.1 or occupancy:uniform,0.1."
    ),
]
Temperature = Annotated[
    float | None,
    Option(help="Of the soft backup; 0 is the hard one. By default 1, and 0 for the counterexamples."),
]
Exponent = Annotated[
    str, Option("--p", help="The norm: a number from 1 up, inf, or auto (twice the threshold).")
]
Seed = Annotated[int, Option(help="For random models, features, weights and starts.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
Workers = Annotated[int | None, Option(help="How many processes to use. By default one a core.")]


def build_problems(
    model: str,
    discount: float | None,
    layout: str,
    outcome: str | None,
    features: str | None,
    weights: str,
    temperature: float | None,
    p: str,
    seed: int,
    several: bool = False,
) -> "list[Problem]":
    """One problem for each p."""
    from lpmdp.errors import InputError
    from lpmdp.problem import Problem
    from lpmdp.validation import catalog as specs

    exponents = specs.parse_exponents(p)
    if len(exponents) > 1 and not several:
        raise InputError(f"this command takes one p, not '{p}'")
    built = specs.build_model(model, discount, seed, layout, outcome)
    temperature = built.temperature if temperature is None else temperature
    matrix, masses = (
        specs.build_features(features, built, seed),
        specs.build_weights(weights, built.mdp, seed),
    )
    first = Problem(built.mdp, matrix, temperature, exponents[0], masses)
    return [first, *(first.replace(p=exponent) for exponent in exponents[1:])]
