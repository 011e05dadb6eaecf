"""Models, features and weights by name, as the command line and studies give them."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lpmdp import examples, features
from lpmdp._arguments.checks import as_choice, as_generator, as_number
from lpmdp.errors import InputError
from lpmdp.io.loading import load, load_features, load_weights
from lpmdp.mdp import MDP
from lpmdp.policies import NAMED_POLICIES
from lpmdp.problem import Problem
from lpmdp.solvers.planning.weights import occupancy_weights, stationary_weights
from lpmdp.typing import Array, Matrix, Seed
from lpmdp.validation.user_code.calls import Function, run_family, run_features


def _six_state(discount: float = 0.95) -> Problem:
    return examples.showcase().replace(mdp=examples.six_state(discount))


def _random_weights(mdp: MDP, decades: float = 2, seed: Seed = 0) -> Array:
    decades = as_number("the decades of random weights", decades, 0, 100)
    return np.asarray(10 ** (-decades * as_generator(seed).random(mdp.n_pairs)))


MODELS: dict[str, Callable[..., MDP | Problem]] = {
    "six-state": _six_state,
    "garnet": examples.garnet,
    "grid": examples.grid_world,
    "chain": examples.chain,
    "river-swim": examples.river_swim,
    "forest": examples.forest,
    "controlled-queue": examples.controlled_queue,
    "two-queues": examples.two_queues,
    "queueing-network": examples.queueing_network,
    "inventory": examples.inventory,
    "mountain-car": examples.mountain_car,
    "nearly-tight": examples.nearly_tight,
    "baird": examples.baird,
    "tsitsiklis-van-roy": examples.tsitsiklis_van_roy,
}
FEATURES: dict[str, Callable[..., Matrix]] = {
    "gaussian": features.gaussian,
    "uniform": features.uniform,
    "aggregation": features.aggregation,
    "polynomial": features.polynomial,
    "radial": features.radial,
    "fourier": features.fourier,
    "tiles": features.tiles,
    "laplacian": features.laplacian,
    "tabular": features.tabular,
}
WEIGHTS: dict[str, Callable[..., Array | None]] = {
    "uniform": lambda mdp: None,
    "random": _random_weights,
    "stationary": stationary_weights,
    "occupancy": occupancy_weights,
}


@cache
def _signature(builder: Function) -> inspect.Signature:
    return inspect.signature(builder, eval_str=True)


def takes(spec: str, table: Mapping[str, Function], argument: str) -> bool:
    """Whether a spec names a builder that has this argument. A builder is random if it takes a seed."""
    builder = table.get(spec.partition(":")[0])
    return builder is not None and argument in _signature(builder).parameters


def has_own_features(spec: str) -> bool:
    """Whether a spec names an example that is a whole problem."""
    builder = MODELS.get(spec.partition(":")[0])
    return builder is not None and _signature(builder).return_annotation is Problem


def _seed_for(name: str, table: Mapping[str, Function], seed: Seed) -> dict[str, Any]:
    return {"seed": seed} if takes(name, table, "seed") else {}


class CatalogModel(NamedTuple):
    """An MDP, with the features and the temperature that go with it where an example has its own."""

    mdp: MDP
    features: Matrix = None
    temperature: float = 1.0


def parse_spec(kind: str, spec: str, names: Any) -> tuple[str | None, list[Any]]:
    """Split "name:1,2,word" into the name and its arguments. The name is None for a file."""
    name, _, rest = spec.partition(":")
    if (name := name.strip().lower().replace("_", "-")) not in names:
        if Path(spec).suffix or Path(spec).exists() or (kind == "model" and name == "gym"):
            return None, []
        own = "; a function of yours needs --with FILE.py" * (kind != "weights" and spec.isidentifier())
        raise InputError(f"unknown {kind} '{spec}': give a file, or one of {', '.join(names)}{own}")
    return name, [number_or_word(word.strip()) for word in rest.split(",") if word.strip()]


def number_or_word(word: str) -> Any:
    """A number if the word is one, else the word in lower case."""
    try:
        return int(word) if word.lstrip("+-").isdigit() else float(word)
    except ValueError:
        return word.lower()


def canonical(kind: str, spec: str, names: Any) -> str:
    """One spelling for each spec. A file's name stays as it is."""
    name, values = parse_spec(kind, spec, names)
    return spec if name is None else f"{name}:{','.join(map(str, values))}" if values else name


def model_parameters(name: str) -> dict[str, Any]:
    """The arguments that follow an example's name, in order, with their defaults."""
    parameters = _signature(MODELS[name]).parameters
    return {key: item.default for key, item in parameters.items() if key not in ("discount", "seed", "p")}


def build_model(
    spec: str | Function,
    discount: float | None = None,
    seed: Seed = 0,
    layout: str | None = None,
    outcome: str | None = None,
) -> CatalogModel:
    """An example such as "garnet:100,4,5", a Gymnasium environment "gym:ID", a file, or a user's family."""
    if callable(spec):
        mdp = run_family(spec, seed)
        return CatalogModel(mdp if discount is None else mdp.with_discount(discount))
    name, values = parse_spec("model", spec, MODELS)
    if name is None:
        return CatalogModel(load(spec, discount, layout=layout, outcome=outcome))
    if len(values) > len(keys := model_parameters(name)):
        raise InputError(f"model '{spec}': {name} takes {', '.join(keys) or 'no arguments'}")
    arguments = dict(zip(keys, values, strict=False)) | ({} if discount is None else {"discount": discount})
    built = MODELS[name](**arguments, **_seed_for(name, MODELS, seed))
    if isinstance(built, Problem):
        return CatalogModel(built.mdp, built.features, built.temperature)
    return CatalogModel(built)


def build_features(
    spec: str | Function | None, model: CatalogModel | MDP, seed: Seed = 0, on_states: bool = False
) -> Matrix:
    """Features such as "gaussian:6,constant" or "fourier:3", a file, or a user's builder.

    None gives the example's own, or else a constant and up to seven Gaussian columns.
    """
    mdp, own = (model, None) if isinstance(model, MDP) else (model.mdp, model.features)
    if spec is None:
        count = min(8, ((mdp.n_states if on_states else mdp.n_pairs) + 1) // 2)
        return (
            features.gaussian(mdp, count, seed, True, on_states=on_states)
            if own is None or on_states
            else own
        )
    if callable(spec):
        return run_features(spec, mdp, seed, on_states)
    name, values = parse_spec("features", spec, FEATURES)
    if name is None:
        return load_features(spec, mdp, on_states=on_states)
    options = _seed_for(name, FEATURES, seed) | {"on_states": on_states}
    if has_constant := takes(name, FEATURES, "constant"):
        options["constant"] = "constant" in values
        values = [value for value in values if value != "constant"]
    if len(values) not in {"tabular": [0], "tiles": [1, 2]}.get(name, [1]):
        forms = (
            f"{name}:6 or {name}:6,constant" if has_constant else f"{name}:3" if name != "tabular" else name
        )
        raise InputError(f"features '{spec}' must be written like {forms}")
    return FEATURES[name](mdp, *values, **options)


def problem_class(lookahead: bool) -> Callable[..., Problem]:
    """What makes a problem from a model and its features, which with lookahead are those of the states."""
    return Problem.on_states if lookahead else Problem


def build_weights(spec: str, mdp: MDP, seed: Seed = 0) -> Array | None:
    """ "uniform", "random:DECADES", "stationary" or "occupancy" with ":POLICY,MIX", or a file."""
    name, values = parse_spec("weights", spec, WEIGHTS)
    if name is None:
        return load_weights(spec, mdp)
    words, numbers = [v for v in values if isinstance(v, str)], [v for v in values if not isinstance(v, str)]
    if len(numbers) > (name != "uniform") or len(words) > (has_policy := takes(name, WEIGHTS, "policy")):
        raise InputError(f"weights '{spec}' must be written like uniform, random:2 or stationary:optimal,0.1")
    if has_policy:
        numbers.insert(0, as_choice("the weights' policy", words[0] if words else "uniform", NAMED_POLICIES))
    return WEIGHTS[name](mdp, *numbers, **_seed_for(name, WEIGHTS, seed))


def parse_exponents(text: str) -> list[float | str]:
    """The values of p in "2,80,auto,inf"."""
    values = [number_or_word(word.strip()) for word in text.split(",")]
    for value in values:
        if isinstance(value, str) and value != "auto":
            raise InputError(f"p must be a number of at least 1, inf or auto, not '{value}'")
    return values
