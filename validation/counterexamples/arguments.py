"""Check the arguments of `search`, and work out from them what it may vary."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from lpmdp._alignment import pair_features, pair_weights, state_rows
from lpmdp._arguments.checks import as_choice, as_count, as_discount, as_exponent, as_temperature, require
from lpmdp._arguments.limits import check_size
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.solvers.residual.minimizers import MINIMIZERS
from lpmdp.validation import catalog
from lpmdp.validation.certificates.claims.language import parse_claim
from lpmdp.validation.counterexamples.space import SearchSpace, Sizes
from lpmdp.validation.user_code.calls import check_signature


def _model(model: Any, discount: float | None) -> Any:
    """An MDP, unless each draw gives another."""
    if model is None or callable(model):
        return model
    if isinstance(model, MDP):
        return model if discount is None else model.with_discount(discount)
    spec = catalog.canonical("model", str(require("model", model, str)), catalog.MODELS)
    built = catalog.build_model(spec, discount).mdp
    return spec if catalog.takes(spec, catalog.MODELS, "seed") else built


def _fixed(kind: str, given: Any, model: Any, lookahead: bool = False) -> Any:
    """Features or weights that are not searched. For a fixed model they are built once if they can be."""
    builders: dict[str, Any] = {
        "features": (
            catalog.FEATURES,
            partial(catalog.build_features, on_states=lookahead),
            state_rows if lookahead else pair_features,
        ),
        "weights": (catalog.WEIGHTS, catalog.build_weights, pair_weights),
    }
    table, build, check = builders[kind]
    if given is None or (kind == "features" and callable(given)):
        return given
    if isinstance(given, str) and catalog.parse_spec(kind, given, table)[0]:
        spec = catalog.canonical(kind, given, table)
        is_random = catalog.takes(spec, table, "seed") or "optimal" in spec  # that policy follows the rewards
        return spec if is_random or not isinstance(model, MDP) else build(spec, model)
    if not isinstance(model, MDP):
        raise InputError(f"{kind} from an array or a file fit one model only, so give that model")
    return build(given, model) if isinstance(given, str) else check(model, given)


def search_space(
    claim: str,
    discount: float | None,
    p: float | str,
    temperature: float,
    sizes: tuple[int, int, Any],
    weights: Any,
    solver: Any,
    model: Any,
    also: str | Collection[str],
    keep_rewards: bool,
    lookahead: bool = False,
) -> SearchSpace:
    """See `search`."""
    parsed, (states, actions, features) = parse_claim(claim), sizes
    discount = None if discount is None else as_discount(discount)
    for function, role in (solver, "solver"), (model, "family"), (features, "feature builder"):
        if callable(function):
            check_signature(function, role)
    extras = re.findall(r"[^\s,]+", also.lower()) if isinstance(also, str) else also
    varied = {as_choice("also", part, ("weights", "temperature")) for part in extras}
    if "weights" in varied and weights is not None:
        raise InputError("the weights are searched, so they cannot be given too")
    if keep_rewards and model is None:
        raise InputError("keeping the rewards needs a model that has them")
    model, is_count = _model(model, discount), isinstance(features, int | float | np.number)
    parts = {"transitions": model is None, "rewards": not keep_rewards, "features": is_count}
    varied |= {part for part, is_varied in parts.items() if is_varied}
    limits = Sizes(*map(as_count, Sizes._fields, (states, actions, features if is_count else 1)))
    features, weights = (
        None if is_count else _fixed("features", features, model, lookahead),
        _fixed("weights", weights, model),
    )
    if not varied and not any(callable(part) or isinstance(part, str) for part in (model, features, weights)):
        raise InputError(
            "the model, its rewards and the features are all fixed, so use certify and not search"
        )
    example = catalog.build_model(model, discount).mdp if isinstance(model, str) else model
    pairs = example.n_pairs if isinstance(example, MDP) else limits.states * limits.actions
    per_pair = min(limits.features, pairs) + 1 + limits.states * (model is None)
    check_size("searched numbers", pairs * per_pair, "the search")
    return SearchSpace(
        parsed,
        discount,
        p if isinstance(p, str) and p == "auto" else as_exponent(p),
        as_temperature(temperature),
        weights,
        limits,
        model,
        features,
        solver if callable(solver) else as_choice("solver", solver, MINIMIZERS),
        frozenset(varied),
        bool(lookahead),
    )
