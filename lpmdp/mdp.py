"""The finite discounted MDP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lpmdp._arguments.checks import as_discount, as_distribution, as_floats, frozen
from lpmdp._arguments.limits import check_size
from lpmdp._frames import Space, as_start, by_state
from lpmdp._labels import Labels, as_labels
from lpmdp._model_data import END_LABEL, ModelData, group_means, sum_tolerance
from lpmdp._numerics.matrices import EPS, dense, fastest_form, sup
from lpmdp._tuple_labels import label_coordinates
from lpmdp.errors import InputError
from lpmdp.io.formats.arrays import from_arrays, from_quantecon
from lpmdp.typing import Array, Indices, Matrix, MatrixLike

_LARGEST_VALUE = 1e150  # squares of values must stay finite


@dataclass(frozen=True, init=False, repr=False, eq=False)
class MDP:
    """A finite discounted Markov decision process, validated and immutable.

    S is the number of states and A the number of actions. A pair is a state with one of its available
    actions. Every vector over pairs lists them by state, and within a state by action.

    Parameters
    ----------
    transitions : array_like, sparse array or sequence of matrices
        The transition probabilities: an array with three axes in the stated `layout`, a matrix (S*A, S) whose
        row s*A + a is for that pair, a list with one matrix (S, S) per action, or a table (S, A) of integers
        that are next states, in which -1 ends the episode. Nested lists may give some states fewer actions. A
        row whose sum is 1 but for rounding to six decimals is renormalised, and a state whose rows are all 0
        ends the episode.
    rewards : array_like, sparse array or sequence of matrices
        An array (S, A) or (S*A,) by pair, (S,) by state, or shaped like `transitions`. A reward of -inf marks
        an unavailable action, whose transitions are ignored.
    discount : float
        The discount factor, in [0, 1).
    layout : str, optional
        The axes of a three-dimensional array: "sas" (state, action, next state), which is the default, "ass"
        or "ssa". "next" is for a table of next states.
    state_labels : sequence, optional
        Distinct names for the states, such as text or tuples, used in all output. By default they are
        numbered from 0.
    action_labels : sequence, optional
        The same for the actions.
    start : array_like or int or str or tuple, optional
        The start distribution over the states, or the number or label of one state. None is uniform.
    coordinates : array_like, optional
        One row per state, for polynomial, radial and Fourier features and for tiles. None takes the labels,
        if they are tuples of numbers.

    Attributes
    ----------
    n_states, n_actions, n_pairs : int
        The sizes. There are fewer than S*A pairs if some actions are unavailable.
    discount : float
        The discount factor.
    transitions : ndarray or sparse array
        The transition matrix, with one row per pair and one column per state.
    rewards : ndarray
        The mean reward of each pair.
    pair_states, pair_actions : ndarray of int
        The state and the action of each pair.
    state_labels, action_labels : sequence
        The names.
    start : ndarray
        The start distribution.

    Raises
    ------
    InputError
        If the arrays do not make an MDP. The message names the state and the action.

    Examples
    --------
    >>> MDP([[[0, 1], [1, 0]], [[0, 1], [0, 0]]], [[1, 0], [2, -np.inf]], discount=0.9)
    MDP(2 states, 2 actions, 3 pairs, discount 0.9)
    """

    discount: float
    n_states: int
    n_actions: int
    n_pairs: int
    rewards: Array
    transition_rewards: Array | None  # one for each entry of `successors`; None if they follow the pair
    successors: Matrix  # the transitions, always as CSR
    pair_states: Indices
    pair_actions: Indices
    first_pairs: Indices  # where each state's pairs begin, and n_pairs last
    state_labels: Labels
    action_labels: Labels
    start: Array
    coordinates: Array | None
    row_defect: float  # the furthest that a stored row is from summing to exactly 1
    is_dense: bool

    def __init__(
        self,
        transitions: MatrixLike | Sequence[MatrixLike],
        rewards: MatrixLike | Sequence[MatrixLike],
        discount: float,
        *,
        layout: str | None = None,
        state_labels: Labels | None = None,
        action_labels: Labels | None = None,
        start: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
    ) -> None:
        discount = as_discount(discount)
        data = from_arrays(transitions, rewards, layout, state_labels, action_labels)
        self._adopt(replace(data, start=start, coordinates=coordinates), discount)

    @classmethod
    def from_quantecon(cls, program: object, discount: float | None = None) -> MDP:
        """Take the model from a QuantEcon `DiscreteDP`, in either of its forms.

        Parameters
        ----------
        program : object
            The `quantecon.markov.DiscreteDP`.
        discount : float, optional
            The discount factor. None takes the program's own.

        Returns
        -------
        MDP
            The model.
        """
        return model_from_data(from_quantecon(program), discount)

    @classmethod
    def from_gymnasium(cls, env: object, discount: float) -> MDP:
        """Take the model from a Gymnasium toy-text environment.

        If episodes can end, an absorbing state with the label "end" is added after the environment's own
        states. A wrapper that may change rewards, actions, observations or moves is refused.

        Parameters
        ----------
        env : object
            The environment, its id, such as "FrozenLake-v1", or its table `P`.
        discount : float
            The discount factor, in [0, 1).

        Returns
        -------
        MDP
            The model.
        """
        from lpmdp.io.formats.gym import from_gymnasium

        return model_from_data(from_gymnasium(env), discount)

    def with_discount(self, discount: float) -> MDP:
        """Copy the model with another discount.

        Parameters
        ----------
        discount : float
            The discount factor, in [0, 1).

        Returns
        -------
        MDP
            The copy.
        """
        return model_from_data(model_data(self), discount)

    def save(self, path: str | Path) -> None:
        """Write the model to a file that `load` reads back exactly.

        Parameters
        ----------
        path : str or Path
            The file, whose name ends in .npz or .csv.
        """
        from lpmdp.io.formats.model_table import write_transitions
        from lpmdp.io.formats.npz import write_npz

        writers = {".npz": write_npz, ".csv": write_transitions}
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise InputError(f"{path}: a model is saved as {' or '.join(writers)}")
        writers[suffix](model_data(self), Path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return model_from_data, (model_data(self),)  # a copy must be read-only too

    def __repr__(self) -> str:
        return f"MDP({self.describe()})"

    def describe(self) -> str:
        """The sizes and the discount, in words."""
        sizes = ", ".join(
            map(counted, (self.n_states, self.n_actions, self.n_pairs), ("state", "action", "pair"))
        )
        return f"{sizes}, discount {self.discount}"

    @property
    def horizon(self) -> float:
        """h = 1 / (1 - discount)."""
        return 1 / (1 - self.discount)

    @property
    def has_choices(self) -> bool:
        """Whether any state has more than one action. If none has, the temperature changes nothing."""
        return self.n_pairs > self.n_states

    @cached_property
    def transitions(self) -> Matrix:
        """The transition matrix, pairs x states: an array if it was given as one, else sparse."""
        return frozen(dense(self.successors)) if self.is_dense else self.successors

    @cached_property
    def kernel(self) -> Matrix:
        """The transition matrix in the form that multiplies fastest."""
        return frozen(fastest_form(self.successors))

    @cached_property
    def branching(self) -> int:
        """The most successors that a pair has."""
        return int(np.diff(self.successors.indptr).max())

    @cached_property
    def row_excess(self) -> Array:
        """Each stored row's sum minus 1."""
        return frozen(_row_excess(self.successors))

    @cached_property
    def action_counts(self) -> Indices:
        """The number of available actions in each state."""
        return frozen(np.diff(self.first_pairs))

    @property
    def space(self) -> Space:
        """The labels and pairs, to which users' labelled data are matched."""
        last, label = slice(self.first_pairs[-2], None), self.state_labels[-1]
        has_end = self.n_states > 1 and isinstance(label, str) and label.rstrip("_") == END_LABEL
        if has_end:
            stays = self.successors.indices[self.successors.indptr[last.start] :] == self.n_states - 1
            has_end = bool(stays.all() and not self.rewards[last].any())
        return Space(self.state_labels, self.action_labels, self.pair_states, self.pair_actions, has_end)

    def table(self, by_pair: ArrayLike, fill: float = -np.inf) -> Array:
        """Arrange a vector over the pairs as a table of states by actions.

        Parameters
        ----------
        by_pair : array_like
            One number per pair.
        fill : float, default -np.inf
            The entry for an unavailable action.

        Returns
        -------
        ndarray
            An array (S, A).
        """
        check_size("array entries", self.n_states * self.n_actions, "a table of states by actions")
        if (values := as_floats("by_pair", by_pair)).shape != (self.n_pairs,):
            raise InputError(
                f"by_pair must be a vector of {self.n_pairs} numbers, but has shape {values.shape}"
            )
        result = np.full((self.n_states, self.n_actions), float(fill))
        result[self.pair_states, self.pair_actions] = values
        return result

    def policy_table(self, probabilities: Array) -> Array:
        """Probabilities by pair as an (S, A) array, with 0 for unavailable actions."""
        return self.table(probabilities, 0.0)

    def pair_index(self, states: Indices, actions: Indices) -> Indices:
        """The position of each (state, action) in vectors over pairs."""
        keys = np.asarray(states, dtype=np.int64) * self.n_actions + actions
        pairs, missing = keys, (actions < 0) | (actions >= self.n_actions)
        if self.n_pairs < self.n_states * self.n_actions:
            listed = self.pair_states * self.n_actions + self.pair_actions
            pairs = np.minimum(np.searchsorted(listed, keys), self.n_pairs - 1)
            missing |= listed[pairs] != keys
        if missing.any():
            at = int(missing.argmax())
            raise InputError(
                f"action {actions[at]} is not available in state {self.state_labels[states[at]]}"
            )
        return pairs

    def pair_name(self, pair: int) -> str:
        """A pair in the user's labels, for messages."""
        state, action = self.pair_states[pair], self.pair_actions[pair]
        return f"state {self.state_labels[state]}, action {self.action_labels[action]}"

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
            object.__setattr__(self, name, frozen(value) if is_array else value)

    def _adopt(self, data: ModelData, discount: float) -> None:
        n_pairs, n_states = data.successors.shape
        check_size("state-action pairs", max(n_pairs, n_states, data.n_actions), "the model")
        counts = np.bincount(data.pair_states, minlength=n_states)
        self._set(
            discount=discount,
            n_states=n_states,
            n_actions=data.n_actions,
            n_pairs=n_pairs,
            pair_states=data.pair_states.astype(np.intp, copy=False),
            pair_actions=data.pair_actions.astype(np.intp, copy=False),
            first_pairs=np.concatenate([[0], np.cumsum(counts)]),
            state_labels=as_labels("state_labels", data.state_labels, n_states),
            action_labels=as_labels("action_labels", data.action_labels, data.n_actions),
            is_dense=data.dense,
        )
        if counts.min() == 0:
            raise InputError(f"state {self.state_labels[int(counts.argmin())]} has no available action")
        self._adopt_transitions(data.successors)
        self._adopt_rewards(data.rewards, data.transition_rewards)
        space = self.space
        coordinates = label_coordinates(self.state_labels) if data.coordinates is None else data.coordinates
        self._set(
            start=as_distribution("start", as_start(space, data.start), n_states),
            coordinates=_coordinates(by_state(space, "coordinates", coordinates, np.nan), n_states),
        )

    def _adopt_transitions(self, matrix: Matrix) -> None:
        entries = matrix.data
        if not (entries.min(initial=0) >= 0 and entries.max(initial=0) < np.inf):
            at = int(np.argmin((entries >= 0) & (entries < np.inf)))
            pair = int(np.searchsorted(matrix.indptr, at, side="right")) - 1
            place = f"{self.pair_name(pair)}, next state {self.state_labels[matrix.indices[at]]}"
            raise InputError(f"{place}: the probability is {entries[at]}; it must be between 0 and 1")
        excess = _row_excess(matrix)
        if sup(excess) > 2 * EPS and (wrong := np.abs(excess) > sum_tolerance(np.diff(matrix.indptr))).any():
            pair = int(wrong.argmax())
            hint = "; mark an unavailable action with a reward of -inf" if excess[pair] == -1 else ""
            total = f"{1 + excess[pair]:.9g}"
            raise InputError(f"{self.pair_name(pair)}: the probabilities sum to {total}, not 1{hint}")
        # Rows at rounding level stay as they are, so that a saved model reads back bit for bit.
        rescale = sup(excess) > 2 * EPS
        totals = np.where(np.abs(excess) > 2 * EPS, 1 + excess, 1.0)
        entries = entries / np.repeat(totals, np.diff(matrix.indptr)) if rescale else entries.copy()
        pattern = (part.astype(np.int32, copy=False) for part in (matrix.indices, matrix.indptr))
        matrix = sparse.csr_array((entries, *pattern), shape=matrix.shape)
        matrix.sum_duplicates()  # records the canonical form, which SciPy cannot do once it is read-only
        self._set(successors=matrix, row_defect=sup(_row_excess(matrix) if rescale else excess))

    def _adopt_rewards(self, rewards: Any, by_transition: Array | None) -> None:
        if by_transition is not None:
            rewards = group_means(by_transition, self.successors.data, self.successors.indptr[:-1])
            if np.array_equal(by_transition, np.repeat(rewards, np.diff(self.successors.indptr))):
                by_transition = None
        if not (usable := np.abs(rewards) < _LARGEST_VALUE / self.horizon).all():
            pair = int(usable.argmin())
            rule = f"it must be finite, and below {_LARGEST_VALUE / self.horizon:.0e} in size"
            raise InputError(f"{self.pair_name(pair)}: the reward is {rewards[pair]}; {rule}")
        self._set(rewards=rewards, transition_rewards=by_transition)


def model_from_data(data: ModelData, discount: float | None = None) -> MDP:
    """Validate what a reader made, and take over its arrays. `discount` replaces the stored one."""
    if discount is None and data.discount is None:
        raise InputError("the model has no discount; give one (discount=0.95, or --discount 0.95)")
    mdp = MDP.__new__(MDP)
    mdp._adopt(data, as_discount(data.discount if discount is None else discount))
    return mdp


def model_data(mdp: MDP) -> ModelData:
    """The model as the writers take it."""
    shared = {name: getattr(mdp, name) for name in ModelData.__annotations__ if name != "dense"}
    data = ModelData(**shared, dense=mdp.is_dense)
    return data if mdp.transition_rewards is None else replace(data, rewards=None)


def with_rewards(mdp: MDP, rewards: Array) -> MDP:
    """The same model with other rewards by pair, which are not checked. It shares the transitions."""
    model = MDP.__new__(MDP)
    vars(model).update(vars(mdp), kernel=mdp.kernel)
    model._set(rewards=rewards, transition_rewards=None)
    return model


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 state" and "2,000 states"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _row_excess(matrix: Matrix) -> Array:
    """Each row's sum minus 1. The coarse parts are multiples of eps, so their sum has no rounding."""
    coarse = matrix.data + 1
    coarse -= 1
    ones = np.ones(matrix.shape[1])
    high, low = (
        sparse.csr_array((part, matrix.indices, matrix.indptr), shape=matrix.shape) @ ones
        for part in (coarse, matrix.data - coarse)
    )
    return np.asarray((high - 1) + low)


def _coordinates(value: Any, n_states: int) -> Array | None:
    if value is None:
        return None
    array = as_floats("coordinates", value)
    if array.ndim not in (1, 2) or len(array) != n_states or np.isinf(array).any():
        raise InputError(
            f"coordinates must be finite, with {n_states} rows, one per state; got {array.shape}"
        )
    return array.reshape(n_states, -1).copy()
