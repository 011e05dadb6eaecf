"""Observed transitions, one by one or as counts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lpmdp._arguments.checks import as_floats, as_vector, require
from lpmdp._arguments.limits import check_size
from lpmdp._labels import Labels, as_labels, listed, notice, notice_ends
from lpmdp._model_data import ENDED, ModelData, from_rows, with_end_label
from lpmdp.errors import InputError
from lpmdp.mdp import MDP, model_data, model_from_data
from lpmdp.typing import Array, Indices, Mask, Matrix


def blank_model(model: ModelData) -> MDP:
    """The states, available actions, labels and start of a model. Every pair stays put and pays 0."""
    n_pairs = len(model.pair_states)
    entries = np.ones(n_pairs), model.pair_states, np.arange(n_pairs + 1)
    loops = sparse.csr_array(entries, shape=model.successors.shape)
    blank = replace(model, successors=loops, rewards=np.zeros(n_pairs), transition_rewards=None, dense=False)
    return model_from_data(blank, 0.0)


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """Transitions summed by (s, a, s'), in memory that does not grow with their number.

    This is all that a squared loss needs. Two sets of counts can be added with `+`.

    Attributes
    ----------
    space : MDP
        As in `Transitions`.
    ends : ndarray of bool
        As in `Transitions`.
    tallies : ndarray or sparse array
        How often each transition was seen, with one row per pair and one column per state.
    rewards : ndarray
        The mean reward of each stored entry of `tallies`.
    scatter : float
        The sum of the rewards' squared deviations from those means.
    reward_range : tuple of float
        The least and the greatest reward seen.
    visits : ndarray
        The number of samples of each pair.
    """

    space: MDP
    ends: Mask
    tallies: Matrix
    rewards: Array
    scatter: float
    reward_range: tuple[float, float]

    @cached_property
    def visits(self) -> Array:
        """The number of samples of each pair."""
        return np.asarray(self.tallies.sum(axis=1))

    @cached_property
    def entry_pairs(self) -> Indices:
        """The pair of each stored entry."""
        return np.repeat(np.arange(self.space.n_pairs), np.diff(self.tallies.indptr))

    @property
    def end_pairs(self) -> Mask:
        """The pairs of the states that end an episode."""
        return self.ends[self.space.pair_states]

    @property
    def unvisited(self) -> Mask:
        """The pairs of which nothing is known."""
        return np.asarray((self.visits == 0) & ~self.end_pairs)

    def __len__(self) -> int:
        return int(self.visits.sum())

    def __repr__(self) -> str:
        return f"Counts({_describe(self)})"

    def __add__(self, other: Counts) -> Counts:
        require_same_pairs(self.space, other.space, "the two sets of counts")
        columns = ((c.entry_pairs, c.tallies.indices, c.rewards, c.tallies.data) for c in (self, other))
        merged = _tally(self.space, self.ends, *map(np.concatenate, zip(*columns, strict=True)))
        extremes = *self.reward_range, *other.reward_range
        scatter = merged.scatter + self.scatter + other.scatter
        return replace(merged, scatter=scatter, reward_range=(min(extremes), max(extremes)))


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    """Observed transitions (s, a, r, s'), in the order in which they were seen.

    Make them with `lpmdp.sampling`, `Transitions.from_arrays` or `lpmdp.load_transitions`.

    Attributes
    ----------
    space : MDP
        The states, available actions, labels and start distribution, as an MDP that holds nothing of the true
        dynamics. Features and policies are made for it.
    ends : ndarray of bool
        For each state, whether it ends the episode, so that it is known to absorb with reward 0.
    pairs : ndarray of int
        The position of each sample's (s, a) in vectors over the pairs.
    states, actions, next_states : ndarray of int
        The positions of these for each sample.
    rewards : ndarray
        The reward of each sample.
    counts : Counts
        The same data as counts.
    """

    space: MDP
    ends: Mask
    pairs: Indices
    rewards: Array
    next_states: Indices

    @classmethod
    def from_arrays(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        *,
        done: ArrayLike | None = None,
        like: MDP | None = None,
        state_labels: Labels | None = None,
        action_labels: Labels | None = None,
    ) -> Transitions:
        """Make transitions from arrays of positions, which count from 0.

        Parameters
        ----------
        states : array_like
            The state of each sample.
        actions : array_like
            The action of each sample.
        rewards : array_like
            The reward of each sample.
        next_states : array_like
            The next state of each sample, or -1 if the sample ends the episode.
        done : array_like, optional
            Whether the episode truly ends with each sample. A time limit is not an end.
        like : MDP, optional
            The model whose labels and available pairs are used. None takes the pairs that occur. Without
            `done`, a state that is never left then ends the episode.
        state_labels : sequence, optional
            Names for the states.
        action_labels : sequence, optional
            Names for the actions.

        Returns
        -------
        Transitions
            The transitions.

        Examples
        --------
        >>> Transitions.from_arrays([0, 0, 1], [0, 1, 0], [1.0, 0.0, 2.0], [1, 0, 0])
        Transitions(3 samples of 3 pairs, 2 states)
        """
        check_size("samples", as_floats("rewards", rewards).size, "the transitions")
        rewards = as_vector("rewards", rewards)
        if like is not None:
            state_labels, action_labels = require("like", like, MDP).state_labels, like.action_labels
        elif state_labels is not None:
            state_labels = as_labels("state_labels", state_labels)
        if like is None and action_labels is not None:
            action_labels = as_labels("action_labels", action_labels)
        states = _positions("states", states, len(rewards), state_labels)
        actions = _positions("actions", actions, len(rewards), action_labels)
        next_states = _positions("next_states", next_states, len(rewards), state_labels, ENDED)
        flags = None if done is None else _positions("done", done, len(rewards), range(2)).astype(bool)
        if (ended := next_states == ENDED).any():
            if state_labels is not None and ENDED in state_labels:
                readings = f"a next state of {ENDED} may end the episode, or be the state with that label"
                raise InputError(f"{readings}; give positions from 0, and mark the ends in done")
            flags = ended if flags is None else flags | ended
            # A state that is left stands in for the end, so the step goes to an end state below.
            next_states = np.where(ended, states, next_states)
            if like is not None:
                next_states[ended] = _only_ends(like, states[ended], actions[ended])
        if like is not None:
            space, ends = blank_model(model_data(like)), np.zeros(like.n_states, bool)
            if flags is not None:
                next_states = _ended_in_model(like, states, actions, next_states, flags)
        else:
            if state_labels is None:
                state_labels = range(max(states.max(), next_states.max()) + 1)
            action_labels = range(actions.max() + 1) if action_labels is None else action_labels
            # Where other episodes go on from the last state of one, that episode ends in a state of its own.
            if flags is not None and (ending := flags & _goes_on(states, next_states, flags)).any():
                next_states, state_labels = (
                    np.where(ending, len(state_labels), next_states),
                    with_end_label(state_labels),
                )
            seen, taken = np.divmod(_distinct(states * len(action_labels) + actions), len(action_labels))
            ones = np.ones(len(seen))
            space = blank_model(from_rows(seen, taken, seen, ones, ones, state_labels, action_labels))
            ends = np.bincount(seen, minlength=space.n_states) == 0
            if flags is None and ends.any():
                notice_ends(
                    "the log",
                    space.state_labels,
                    np.unique(next_states[ends[next_states]]),
                    "that is never left",
                )
        if flags is not None:  # a state in which the log merely stops is unknown, not an end
            ends = np.zeros(space.n_states, bool)
            ends[next_states[flags & ~_goes_on(states, next_states, flags)]] = True
        return cls(space, ends, space.pair_index(states, actions), rewards, next_states)

    @cached_property
    def states(self) -> Indices:
        """The state of each sample."""
        return self.space.pair_states[self.pairs]

    @cached_property
    def actions(self) -> Indices:
        """The action of each sample."""
        return self.space.pair_actions[self.pairs]

    @cached_property
    def counts(self) -> Counts:
        """The same data as counts."""
        return _tally(self.space, self.ends, self.pairs, self.next_states, self.rewards)

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"Transitions({_describe(self)})"


Data = Transitions | Counts


def as_counts(data: Any) -> Counts:
    """Transitions or counts, as counts."""
    if not isinstance(data, Data):
        raise InputError(
            f"transitions must be Transitions or Counts, not {type(data).__name__}; "
            "see lpmdp.sampling, Transitions.from_arrays and load_transitions"
        )
    return data.counts if isinstance(data, Transitions) else data


def require_same_pairs(first: MDP, second: MDP, subject: str) -> None:
    """Refuse two models whose vectors over pairs do not line up."""
    if require(subject, first, MDP) is require(subject, second, MDP):
        return
    layouts = (first.first_pairs, second.first_pairs), (first.pair_actions, second.pair_actions)
    if not all(np.array_equal(*layout) for layout in layouts):
        sizes = " and ".join(f"{m.n_states} states with {m.n_pairs} pairs" for m in (first, second))
        raise InputError(f"{subject} must have the same states and available actions; they have {sizes}")


def _distinct(keys: Indices) -> Indices:
    """Counting is faster than sorting, where the keys are not far apart."""
    return np.flatnonzero(np.bincount(keys)) if keys.max() < 4 * len(keys) else np.unique(keys)


def _goes_on(states: Indices, next_states: Indices, done: Mask) -> Mask:
    """By sample: whether some episode went on from its next state."""
    visits = np.bincount(np.concatenate([states, next_states[~done]]), minlength=next_states.max() + 1)
    return np.asarray((visits > 0)[next_states])


def ends_in_model(model: MDP, states: Indices, actions: Indices) -> Indices:
    """By step: the absorbing state to which it can lead, or -1 unless there is exactly one."""
    leaves = model.successors[np.arange(model.n_pairs), model.pair_states] < 1
    absorbs = np.bincount(model.pair_states, leaves) == 0
    endings = model.successors[model.pair_index(states, actions)] @ sparse.diags_array(absorbs, dtype=float)
    return np.where((endings > 0).sum(axis=1) == 1, endings.argmax(axis=1), -1)


def _only_ends(model: MDP, states: Indices, actions: Indices) -> Indices:
    ends = ends_in_model(model, states, actions)
    if ends.min() < 0:
        pair = model.pair_name(model.pair_index(states, actions)[ends.argmin()])
        raise InputError(f"{pair}: the next state is {ENDED}, but in the model it leads to no single end")
    return ends


def _ended_in_model(
    model: MDP, states: Indices, actions: Indices, next_states: Indices, done: Mask
) -> Indices:
    """The next states, where a model has moved the last steps of its episodes to its end state."""
    if not done.any():
        return next_states
    if model.space.has_end:
        pairs, end = model.pair_index(states, actions), np.full(len(states), model.n_states - 1)
        is_impossible, can_end = model.successors[pairs, next_states] == 0, model.successors[pairs, end] > 0
        # A step that the model allows both ways ends the episode if other episodes go on from there.
        goes_on = _goes_on(states, next_states, done)
        next_states = np.where(done & (is_impossible | (can_end & goes_on)), end, next_states)
    if (unended := done & _goes_on(states, next_states, done)).any():
        names = listed([model.state_labels[state] for state in np.unique(next_states[unended])])
        notice("the log: end flags are ignored on steps to %s, since the model goes on from there", names)
    return next_states


def _describe(data: Data) -> str:
    return f"{len(data):,} samples of {data.space.n_pairs:,} pairs, {data.space.n_states:,} states"


def _positions(name: str, values: Any, length: int, labels: Labels | None, least: int = 0) -> Indices:
    is_exact = isinstance(values, np.ndarray) and values.dtype.kind in "bi" and values.shape == (length,)
    vector = values if is_exact else as_vector(name, values, length)
    wrong = (vector < least) | (vector >= (np.inf if labels is None else len(labels)))
    wrong |= False if is_exact else vector != np.floor(vector)
    if wrong.any():
        allowed = f"of at least {least}" if labels is None else f"from {least} to {len(labels) - 1}"
        at = wrong.argmax()
        raise InputError(f"{name}[{at}] is {vector[at]:g}; it must be a whole number {allowed}")
    check_size("state-action pairs", float(vector.max()), f"the largest of {name}")
    return vector.astype(np.int64)


def _tally(
    space: MDP, ends: Mask, pairs: Indices, next_states: Indices, rewards: Array, repeats: Any = None
) -> Counts:
    groups, keys = pairs.astype(np.int64, copy=False) * space.n_states, None
    groups += next_states
    if space.n_pairs * space.n_states > 4 * len(groups):  # a table of every key would cost more than a sort
        keys, groups = np.unique(groups, return_inverse=True)
    tallies = np.bincount(groups, repeats)
    # Deviations from one member of each group keep a constant reward exact.
    means, seen, scatter = np.empty(len(tallies)), np.flatnonzero(tallies), 0.0
    means[groups] = rewards
    deviations = means.take(groups)
    np.subtract(rewards, deviations, out=deviations)
    tallies, means = tallies[seen].astype(float), means[seen]
    if varied := deviations.any():
        weighted = deviations if repeats is None else deviations * repeats
        shifts = np.bincount(groups, weighted)[seen] / tallies
        means, scatter = means + shifts, max(float(weighted @ deviations - tallies @ shifts**2), 0.0)
    extremes = rewards if varied else means
    rows, columns = np.divmod(seen if keys is None else keys, space.n_states)
    entries = tallies, columns, np.searchsorted(rows, np.arange(space.n_pairs + 1))
    matrix = sparse.csr_array(entries, shape=(space.n_pairs, space.n_states))
    return Counts(space, ends, matrix, means, scatter, (float(extremes.min()), float(extremes.max())))
