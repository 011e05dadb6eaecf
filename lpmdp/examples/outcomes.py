"""Build a model from the outcomes of its actions."""

from dataclasses import replace
from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_count
from lpmdp._arguments.limits import check_size
from lpmdp._labels import Labels
from lpmdp._model_data import from_rows
from lpmdp.mdp import MDP, model_from_data
from lpmdp.typing import Indices


def from_outcomes(actions: Labels, outcomes: list[tuple[Any, ...]], discount: float, **extra: Any) -> MDP:
    """A model from outcomes (action, next states, probability, reward), each given for all states."""
    states = np.arange(len(outcomes[0][1]))
    rows = [np.broadcast_arrays(states, *outcome) for outcome in outcomes]
    source, action, successor, probability, reward = map(np.concatenate, zip(*rows, strict=True))
    data = from_rows(source, action, successor, probability, reward, range(len(states)), actions)
    extra.setdefault("coordinates", states)
    return model_from_data(replace(data, **extra), discount)


def numbered_states(name: str, count: int, actions: int) -> Indices:
    """0, 1 and so on, if a model of that size is allowed."""
    check_size("state-action pairs", as_count("states", count, 2) * actions, name)
    return np.arange(int(count))
