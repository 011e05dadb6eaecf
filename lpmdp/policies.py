"""Policies as users give and get them: an (S, A) array of probabilities, one action per state, or a name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lpmdp._alignment import allowed_sizes, as_pair_vector
from lpmdp._arguments.checks import as_choice, as_floats, require
from lpmdp._bellman.backups import reduce_actions
from lpmdp._bellman.fixed_point import fixed_point
from lpmdp._bellman.optimality import optimality_operator, preferences
from lpmdp._bellman.ties import policy_of, tie_width
from lpmdp._frames import Place, in_model_order, is_labelled
from lpmdp._labels import find_labels
from lpmdp._model_data import sum_tolerance
from lpmdp._tuple_labels import has_tuples, is_distribution
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Mask

NAMED_POLICIES = "uniform", "optimal"


def is_optimal(policy: Any) -> bool:
    """Whether a policy argument is the name "optimal"."""
    return isinstance(policy, str) and policy == "optimal"


def _is_finished(mdp: MDP) -> Mask:
    """By state: whether no action matters there, because each pays 0 and leads to where nothing is paid."""
    unpaid = reduce_actions(mdp, np.add, np.abs(mdp.rewards)) == 0
    entries = mdp.successors.tocoo()
    sources = mdp.pair_states[entries.row]
    absorbs = unpaid & (np.bincount(sources, sources != entries.col, mdp.n_states) == 0)
    return np.asarray(unpaid & (np.bincount(sources, ~absorbs[entries.col], mdp.n_states) == 0))


def _chosen_actions(mdp: MDP, cells: Any, numbers_are: str) -> Array:
    """The position of the action in each state, or NaN where none is given.

    Numbers are "positions" or "labels", or "either" if nothing says which.
    """
    has_text = cells.dtype.kind == "O" and any(isinstance(cell, str | tuple) for cell in cells)
    if not has_text and (numbers_are == "positions" or mdp.action_labels == range(mdp.n_actions)):
        return as_floats("policy", cells)
    given = np.array([cell is not None and cell == cell for cell in cells.tolist()])
    found = np.where(given, find_labels(cells.tolist(), mdp.action_labels), np.nan)
    if (unknown := found < 0).any():
        if not has_text:
            return as_floats("policy", cells)
        state = int(unknown.argmax())
        raise InputError(f"policy: state {mdp.state_labels[state]} has the unknown action {cells[state]}")
    if not has_text and numbers_are == "either":
        numbers = as_floats("policy", cells)[given]
        if np.isin(numbers, range(mdp.n_actions)).all() and (numbers != found[given]).any():
            cure = "give the columns state and action for labels, or an array for positions"
            raise InputError(f"policy: its numbers may be labels or positions of actions; {cure}")
    return found


def _deterministic(mdp: MDP, actions: Array) -> Array:
    states = np.flatnonzero(~np.isnan(actions))
    if (broken := np.isinf(actions[states]) | (actions[states] != np.round(actions[states]))).any():
        state = states[broken.argmax()]
        raise InputError(
            f"policy: state {mdp.state_labels[state]} has action {actions[state]}, not a whole number"
        )
    result = np.zeros(mdp.n_pairs)
    result[mdp.pair_index(states, actions[states].clip(-(2**53), 2**53).astype(np.int64))] = 1.0
    return result


def _lists_labels(mdp: MDP, entries: Sequence[Any]) -> bool:
    """Whether a list holds labels of actions. A tuple may be one, or a row of probabilities."""
    if any(isinstance(entry, str) for entry in entries):
        return True
    if not has_tuples(mdp.action_labels) or not has_tuples(entries):
        return False
    are_labels = find_labels(entries, mdp.action_labels) >= 0
    are_rows = all(is_distribution(entry, mdp.n_actions) for entry in entries)
    if are_rows and are_labels.all():
        cure = "give a dictionary by state for labels, or an array for probabilities"
        raise InputError(f"policy: its tuples may be labels of actions, or rows of probabilities; {cure}")
    return bool(are_labels.any()) and not are_rows


def _unscaled(mdp: MDP, policy: Any, place: Place | None) -> Array:
    """Probabilities by pair as they were given, and 0 where none was."""
    values, kind = in_model_order(mdp.space, "policy", policy, fill=np.nan, place=place)
    is_listed = isinstance(values, list | tuple) and _lists_labels(mdp, values)
    if is_listed or (isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "OU"):
        array = np.fromiter(values, object)
    else:
        array = as_floats("policy", values)
    states, pairs = zip(*allowed_sizes(mdp), strict=True)
    if array.ndim == 1 and len(array) in states and kind != "pair":
        # Where a vector by pair is as long, probabilities are floats and actions are integers.
        may_be_by_pair = (
            kind is None and len(array) in pairs and not is_listed and np.asarray(values).dtype.kind == "f"
        )
        if not (may_be_by_pair and ((array == 1).all() or (array % 1).any())):
            numbers_are = (
                "labels" if isinstance(policy, Mapping) else "either" if kind or place else "positions"
            )
            return _deterministic(mdp, _chosen_actions(mdp, array, numbers_are))
    if array.shape not in [*((count, mdp.n_actions) for count in states), *((count,) for count in pairs)]:
        forms = f"({mdp.n_states}, {mdp.n_actions}) probabilities or {mdp.n_states} actions"
        end = ", with or without the added end state" * mdp.space.has_end
        raise InputError(f"policy must be {forms}{end}, but has shape {array.shape}")
    array = as_floats("policy", array)
    return as_pair_vector(
        mdp, "policy", np.where(np.isnan(array), 0.0, array) if is_labelled(policy) else array
    )


def as_policy(
    mdp: MDP, policy: Any, temperature: float = 0.0, ends: Mask | None = None, place: Place | None = None
) -> Array:
    """The probability of each pair, from probabilities (S, A) or by pair, actions by state, or a name.

    None is "uniform". "optimal" is the optimal policy of `mdp` at the given temperature. The policy may
    leave out states that have one action or end the episode, and is uniform there. A model that has no
    dynamics, such as that of a log, needs to be told its `ends`.
    """
    require("mdp", mdp, MDP)
    if policy is None or isinstance(policy, str):
        if as_choice("policy, if it is a name,", policy or "uniform", NAMED_POLICIES) == "uniform":
            return np.asarray(1 / mdp.action_counts[mdp.pair_states])
        optimum = fixed_point(mdp, optimality_operator(mdp, temperature), None)
        preferred = preferences(mdp, temperature, optimum.q, optimum.v)
        return policy_of(mdp, preferred, temperature, tie_width(mdp, optimum.v))
    result = _unscaled(mdp, policy, place)
    if result.min() < 0:
        raise InputError(f"policy: {mdp.pair_name(int(result.argmin()))} has probability {result.min()}")
    totals = reduce_actions(mdp, np.add, result)
    if (free := totals == 0).any():
        finished = _is_finished(mdp) if ends is None else ends
        # A model in which nothing is ever paid says nothing about where episodes end.
        finished = finished & (ends is not None or mdp.rewards.any())
        finished[-1] |= mdp.space.has_end
        free &= finished | ((mdp.action_counts == 1) & is_labelled(policy))
        result = np.where(free[mdp.pair_states], as_policy(mdp, None), result)
        totals = np.where(free, 1.0, totals)
    if (wrong := np.abs(totals - 1) > sum_tolerance(mdp.action_counts)).any():
        where = f"policy: in state {mdp.state_labels[int(wrong.argmax())]}"
        raise InputError(f"{where} the available actions' probabilities sum to {totals[wrong][0]:.9g}, not 1")
    return np.asarray(result / totals[mdp.pair_states])
