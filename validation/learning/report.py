"""The result of one run of a learning method."""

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
    """A learned policy beside the truth and the bounds. What needs the true model is NaN without one.

    Attributes
    ----------
    samples
        The number of transitions used.
    loss
        J(pi*) - J(policy) on the true model. For a method that evaluates a policy, it is that policy's.
    loss_bound
        2 Esim + opt, with Hoeffding's radii in Esim: from the data alone, and true with probability
        1 - delta. Infinite if a pair has no sample, if the range of a log's rewards is not given, or if
        the method keeps no fixed set of samples.
    planning_error
        opt: the policy's loss on the tabular model of the data.
    trivial_bound
        h B, which no policy can lose more than.
    q_error
        The largest error of `q` against what it estimates: the optimal or the policy's Q-function.
    radii_cover
        Whether both radii covered the error of the data's model on this draw. None if that is unknown.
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
        """Generative samples a pair that promise model-based planning a loss of at most `accuracy`."""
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
        """The fields, for JSON. `policy` gives the likeliest action of each state, by label."""
        states = self._states(self.space.n_states)
        return {name: value for name, value in vars(self).items() if name not in ("estimate", "ends")} | {
            "radii": None if self.radii is None else self.radii._asdict(),
            "checks": [check.to_dict() for check in self.checks],
            "diverged": self.estimate.diverged,
            "policy": {str(state): action for state, action, _, _ in states},
            "probabilities": {str(state): chance for state, _, chance, _ in states},
            "values": {str(state): value for state, _, _, value in states},
        }
