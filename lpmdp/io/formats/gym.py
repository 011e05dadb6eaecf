"""Gymnasium's toy-text environments, and any other with their table `P[state][action]`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_count, as_number, as_vector
from lpmdp._model_data import ENDED, ModelData, from_rows, with_end_label
from lpmdp.errors import InputError, import_extra
from lpmdp.io.formats.gym_wrappers import bare_environment
from lpmdp.typing import Array


def _make(name: str) -> Any:
    gymnasium = import_extra("gymnasium", "gym")
    if ":" in name:  # Gymnasium would import the module named before the colon
        raise InputError(f"gym:{name}: give a plain id, such as FrozenLake-v1, or pass the environment")
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"gym:{name}: {error}") from error


def _items(table: Any) -> Any:
    if not isinstance(table, Mapping | list | tuple | np.ndarray):
        raise InputError(f"P[state][action] must be a list of outcomes, but a part of P is {table!r}")
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _outcome(entry: Any, n_states: int) -> tuple[int, float, float]:
    """The next state, probability and reward of one entry. A termination leads to the end state."""
    if not isinstance(entry, tuple | list) or len(entry) != 4:
        raise InputError(f"{entry!r} is not (probability, next state, reward, terminated)")
    probability, successor, reward, terminated = entry
    if not isinstance(terminated, Real | np.bool_):
        raise InputError(f"terminated must be true or false, not {terminated!r}")
    terminated = terminated or as_count("the next state", successor, ENDED) == ENDED
    if not terminated and successor >= n_states:
        raise InputError(f"next state {successor} is out of range 0 to {n_states - 1}")
    probability = as_number("the probability", probability, 0)
    return n_states if terminated else successor, probability, as_number("the reward", reward)


def _rows(table: Any) -> Iterator[tuple[Any, ...]]:
    for state, actions in _items(table):
        for action, entries in _items(actions):
            try:
                if as_count("the state", state, 0) >= len(table):
                    raise InputError(f"the states must be numbered 0 to {len(table) - 1}")
                for _, entry in _items(entries):
                    yield state, as_count("the action", action, 0), *_outcome(entry, len(table))
            except InputError as error:
                raise InputError(f"state {state}, action {action}: {error}") from error


def _coordinates(env: Any, n_states: int) -> Array:
    """Row and column on a grid; for Taxi also the passenger and the destination."""
    if hasattr(env, "decode"):
        return np.array([list(env.decode(state)) for state in range(n_states)], dtype=float)
    shape = (env.nrow, env.ncol) if hasattr(env, "ncol") else getattr(env, "shape", None)
    shape = shape if shape and np.prod(shape) == n_states else (n_states,)
    return np.column_stack(np.unravel_index(np.arange(n_states), shape)).astype(float)


def from_gymnasium(env_or_id: Any) -> ModelData:
    """The model of an environment. Its states keep their numbers, and the absorbing end state is last."""
    env = _make(env_or_id) if isinstance(env_or_id, str) else env_or_id
    env = bare_environment(env)
    table = env if isinstance(env, Mapping | list) else getattr(env, "P", {})
    if not (rows := list(_rows(table))):
        raise InputError(f"{type(env).__name__} has no transition table P, as toy-text environments have")
    states, actions, successors, probabilities, rewards = np.array(rows, dtype=float).T
    n_states = len(table)
    coordinates, start = _coordinates(env, n_states), getattr(env, "initial_state_distrib", None)
    start = np.ones(n_states) if start is None else as_vector("initial_state_distrib", start, n_states)
    labels: Any = range(n_states)
    if successors.max() == n_states:
        labels, start = with_end_label(labels), np.append(start, 0.0)
        coordinates = np.vstack([coordinates, np.full(coordinates.shape[1], np.nan)])
    states, actions, successors = (column.astype(np.int64) for column in (states, actions, successors))
    data = from_rows(states, actions, successors, probabilities, rewards, labels, range(actions.max() + 1))
    return replace(data, start=start, coordinates=coordinates)
