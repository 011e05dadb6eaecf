"""The one form into which every source of a model is brought."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._arguments.limits import check_size
from lpmdp._labels import Labels
from lpmdp.errors import InputError
from lpmdp.typing import Array, Indices, Matrix

END_LABEL = "end"
ENDED = -1  # in place of a next state, it ends the episode


def sum_tolerance(entries: Any) -> Any:
    """How far from 1 so many probabilities may sum: each may have been printed to six decimals."""
    return 5.0001e-7 * np.clip(entries, 2, 200)


@dataclass(frozen=True)
class ModelData:
    """A model not yet validated, as its available pairs in order of state, then action.

    `successors` is a CSR matrix, pairs x states, with sorted and distinct columns in each row.
    Rewards come by pair or by stored transition, and the other field is None.
    """

    pair_states: Indices
    pair_actions: Indices
    n_actions: int
    successors: Matrix
    rewards: Array | None = None
    transition_rewards: Array | None = None
    discount: float | None = None
    state_labels: Labels | None = None
    action_labels: Labels | None = None
    start: Any = None
    coordinates: Any = None
    dense: bool = False


def group_means(values: Array, weights: Array, starts: Indices) -> Array:
    """The weighted mean of each run of values; exactly the common value where they agree."""
    first = values[starts]
    deviations = values - np.repeat(first, np.diff(starts, append=len(values)))
    if not deviations.any():
        return first
    totals = np.add.reduceat(weights, starts)
    means = first + np.add.reduceat(weights * deviations, starts) / totals
    if (
        swamped := np.abs(first) > 1e3 * np.abs(means)
    ).any():  # the others are lost beside a rare, huge value
        means[swamped] = (np.add.reduceat(weights * values, starts) / totals)[swamped]
    return np.asarray(means)


def with_end_label(labels: Labels) -> Labels:
    """The labels, and last a new one for the absorbing state in which episodes end."""
    taken, end = {str(label).casefold() for label in labels}, END_LABEL
    while end in taken:
        end += "_"
    return (*labels, end)


def _run_starts(*keys: Indices) -> Any:
    changed = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.concatenate([[True], changed])


def from_rows(
    states: Indices,
    actions: Indices,
    next_states: Indices,
    probabilities: Array,
    rewards: Array,
    state_labels: Labels,
    action_labels: Labels,
) -> ModelData:
    """A model from one row per transition, in any order. States and actions are positions in their labels.

    Repeated successors add, and their rewards are weighted. A state with no rows ends the episode: it
    absorbs with reward 0, and has as many actions as any other so that it keeps earning the entropy bonus.
    """
    n_states, n_actions = len(state_labels), len(action_labels)
    pairs = np.multiply(states, n_actions, dtype=np.int64)
    pairs += actions
    ends = np.flatnonzero(np.bincount(states, minlength=n_states) == 0)
    if len(ends):
        widest = int(np.bincount(np.unique(pairs) // n_actions).max())
        check_size("state-action pairs", len(ends) * widest, "the states that end an episode")
        pairs = np.concatenate([pairs, (ends[:, None] * n_actions + np.arange(widest)).ravel()])
        next_states = np.concatenate([next_states, np.repeat(ends, widest)])
        probabilities = np.concatenate([probabilities, np.ones(len(ends) * widest)])
        rewards = np.concatenate([rewards, np.zeros(len(ends) * widest)])

    same_pair = pairs[1:] == pairs[:-1]
    if ((pairs[1:] < pairs[:-1]) | (same_pair & (next_states[1:] < next_states[:-1]))).any():
        fits = n_states * n_states * n_actions < 2**63
        order = np.argsort(pairs * n_states + next_states) if fits else np.lexsort((next_states, pairs))
        pairs, next_states = pairs[order], next_states[order]
        probabilities, rewards = probabilities[order], rewards[order]
    pointers = np.flatnonzero(_run_starts(pairs))
    listed, count = pairs[pointers], len(pairs)
    if not probabilities.all():
        if not (possible := probabilities != 0).any():
            raise InputError("every probability is 0")
        pairs, next_states = pairs[possible], next_states[possible]
        probabilities, rewards = probabilities[possible], rewards[possible]
    if not (distinct := _run_starts(pairs, next_states)).all():
        starts = np.flatnonzero(distinct)
        rewards = group_means(rewards, probabilities, starts)
        probabilities = np.add.reduceat(probabilities, starts)
        pairs, next_states = pairs[starts], next_states[starts]

    pointers = np.append(pointers if len(pairs) == count else np.searchsorted(pairs, listed), len(pairs))
    entries = (np.array(probabilities, dtype=float), next_states.astype(np.int32), pointers.astype(np.int32))
    return ModelData(
        *np.divmod(listed, n_actions),
        n_actions,
        sparse.csr_array(entries, shape=(len(listed), n_states)),
        transition_rewards=np.array(rewards, dtype=float),
        state_labels=state_labels,
        action_labels=action_labels,
    )
