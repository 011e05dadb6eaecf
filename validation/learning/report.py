"""The result of one run of a learning method."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from lpmdp.errors import InputError
from lpmdp.guarantees import ModelError, samples_needed
from lpmdp.mdp import MDP
from lpmdp.solvers.learning.targets import Estimate
from lpmdp.typing import Array, Mask
from lpmdp.validation.output.display import Displayed, Heading, Part, Table, check_parts
from lpmdp.validation.verdicts import Check

_SHOWN_STATES = 20


@dataclass(frozen=True, repr=False, eq=False)
class LearningReport(Displayed):
    """A learned policy beside the truth and the bounds.

    A figure that needs the true model is NaN without one. Printing a report shows its tables.

    Attributes
    ----------
    method : str
        The method.
    policy : ndarray
        The probabilities (S, A) of the learned policy, or of the one that was evaluated.
    q : ndarray
        The estimated value of each state-action pair.
    samples : int
        The number of transitions used.
    loss : float
        What that policy loses against the optimal one on the true model, from the start distribution.
    loss_bound : float
        A bound on the loss from the data alone, which holds with probability 1 - `delta`. It is infinite if a
        pair has no sample, if the range of a log's rewards is not given, or if the method draws its own
        samples, as "dqn" and "monte-carlo" do.
    planning_error : float
        The policy's loss on the tabular model of the data, which is part of the bound.
    trivial_bound : float
        The length of the rewards' range over (1 - discount). No policy loses more.
    q_error : float
        The largest error of `q` against the optimal Q-function, or against the evaluated policy's, at the
        method's temperature.
    radii : ModelError or None
        Hoeffding's radii for the model of the data.
    radii_cover : bool or None
        Whether both radii covered the true error on this draw. None if that is unknown.
    checks : tuple of Check
        The lecture notes' statements that apply to the method.
    notes : tuple of str
        Remarks on unvisited pairs, divergence and unused options.
    discount, delta : float
        The discount, and the probability with which the bound may fail.
    estimate : Estimate
        The method's own result.
    ends : ndarray of bool
        For each state, whether it ends the episode.
    """

    method: str
    discount: float
    estimate: Estimate
    samples: int
    delta: float
    loss: float
    loss_bound: float
    planning_error: float
    trivial_bound: float
    q_error: float
    radii: ModelError | None
    radii_cover: bool | None
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    ends: Mask

    @property
    def space(self) -> MDP:
        """The states, pairs and labels that `q` and `policy` refer to."""
        return self.estimate.target.space

    @property
    def q(self) -> Array:
        """The estimated Q-function, by pair."""
        return self.estimate.q

    @property
    def policy(self) -> Array:
        """Probabilities (S, A) of the policy whose loss is given."""
        return self.estimate.policy

    def samples_needed(self, accuracy: float) -> int:
        """Find how many generative samples per pair promise model-based planning a given loss.

        Parameters
        ----------
        accuracy : float
            The largest acceptable loss.

        Returns
        -------
        int
            The number of samples per pair.
        """
        space, width = self.space, self.trivial_bound * (1 - self.discount)
        if width == math.inf:
            raise InputError("the number of samples depends on the range of the rewards; give reward_width")
        return samples_needed(space.n_states, space.n_pairs, self.discount, width, accuracy, self.delta)

    def _states(self, most: int) -> list[tuple[Any, ...]]:
        """Label, likeliest action, its probability, and estimated value. An episode's end has no action."""
        states, actions, policy = self.space.state_labels, self.space.action_labels, self.policy[:most]
        choices = zip(policy.argmax(axis=1).tolist(), policy.max(axis=1).tolist(), strict=True)
        return [
            (states[s], *((None, None) if self.ends[s] else (actions[a], chance)), float(self.estimate.v[s]))
            for s, (a, chance) in enumerate(choices)
        ]

    def parts(self) -> list[Part]:
        """The figures, the checks, the notes, and the first states of the policy."""
        space = self.space
        figures = [
            ("loss, J(pi*) - J(policy)", self.loss),
            (f"its bound from the data, with probability {1 - self.delta:.12g}", self.loss_bound),
            ("planning error on the data's model", self.planning_error),
            ("most that any policy loses", self.trivial_bound),
            ("largest error of Q", self.q_error),
        ]
        sizes = f"{space.n_states:,} states, {space.n_pairs:,} pairs, discount {self.discount}"
        more = space.n_states - _SHOWN_STATES
        return [
            Heading(f"{self.method} on {self.samples:,} transitions: {sizes}"),
            Table(("quantity", "value"), [row for row in figures if not math.isnan(row[1])]),
            *(check_parts(self.checks) if self.checks else []),
            *self.notes,
            Table(("state", "action", "probability", "estimated value"), self._states(_SHOWN_STATES)),
            *([f"The other {more:,} states are in the JSON form."] if more > 0 else []),
        ]

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data, ready for JSON.

        Returns
        -------
        dict
            The fields. `policy` gives the likeliest action of each state, by label.
        """
        states = self._states(self.space.n_states)
        return {name: value for name, value in vars(self).items() if name not in ("estimate", "ends")} | {
            "radii": None if self.radii is None else self.radii._asdict(),
            "checks": [check.to_dict() for check in self.checks],
            "converged": self.estimate.converged,
            "diverged": self.estimate.diverged,
            "no_fixed_point": self.estimate.no_fixed_point,
            "policy": {str(state): action for state, action, _, _ in states},
            "probabilities": {str(state): chance for state, _, chance, _ in states},
            "values": {str(state): value for state, _, _, value in states},
        }
