"""The quantities that the notes' statements are made of, each with its numerical error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lpmdp._bellman.backups import policy_values, reduce_actions
from lpmdp._bellman.scales import negligible_error, reward_resolution
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, sup
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.solvers.planning.evaluation import Evaluation
from lpmdp.solvers.planning.losses import state_losses
from lpmdp.solvers.planning.occupancy import occupancy
from lpmdp.solvers.planning.optimum import Solution
from lpmdp.typing import Array
from lpmdp.validation.output.display import Displayed, Heading, Part, Table, check_parts
from lpmdp.validation.verdicts import Check, judge_identity, judge_inequality


@dataclass(frozen=True, repr=False, eq=False)
class CheckGroup(Displayed):
    """The checks of one result of the lecture notes. Index it by the name of a check.

    Attributes
    ----------
    title : str
        What the result is about.
    terms : dict
        The quantities that the two sides are built from, by name.
    checks : tuple of Check
        The checks.
    """

    title: str
    terms: dict[str, float]
    checks: tuple[Check, ...]

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def parts(self) -> list[Part]:
        """The title, the terms and the checks."""
        return [
            Heading(self.title),
            Table(("term", "value"), list(self.terms.items())),
            *check_parts(self.checks),
        ]

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data, ready for JSON.

        Returns
        -------
        dict
            The fields.
        """
        return {"title": self.title, "terms": self.terms, "checks": [c.to_dict() for c in self.checks]}


class Visits:
    """A policy's occupancy measure, with a bound on its error in the L1 norm from its residual."""

    def __init__(self, mdp: MDP, policy: Any) -> None:
        self.mdp, self.policy, self.mass = mdp, as_policy(mdp, policy), occupancy(mdp, policy)
        self.by_state = reduce_actions(mdp, np.add, self.mass)
        # Capped at the accuracy that `occupancy` promises, so that a wrong measure cannot excuse itself.
        left = float(np.abs(mdp.start + mdp.discount * (self.mass @ mdp.kernel) - self.by_state).sum())
        self.error = mdp.horizon * (min(left, 2e-11 * mdp.horizon) + 8 * EPS * mdp.horizon)

    def total(self, values: Array, error: Array | float) -> Interval:
        """<d, f>, for an f by pair that is known to within `error`. Pairs never visited add no error."""
        largest = sup(policy_values(self.mdp, self.policy, np.abs(values)))
        return Interval.around(
            float(self.mass @ values), self.error * largest + float((self.mass * error).sum())
        )


def rounding(mdp: MDP, values: Array, q: Array | float = 0.0) -> Array:
    """By pair, a bound on the rounding of a backup of state values, a mean over actions, and Q taken away."""
    share = EPS * (mdp.branching / 2 + mdp.n_actions + 4) + mdp.row_defect
    return np.asarray(share * (sup(values) + np.abs(mdp.rewards) + np.abs(q)))


def start_value(mdp: MDP, values: Evaluation | Solution) -> Interval:
    """J: the mean value over the start distribution."""
    return Interval.around(float(mdp.start @ values.v), values.error_bound + 16 * EPS * sup(values.v))


def loss_range(optimum: Solution, policy: Any, in_any_state: bool = False) -> Interval:
    """J(pi*) - J(policy), or the largest loss in any state."""
    mdp, losses = optimum.mdp, state_losses(optimum, policy)
    share = 64 * EPS * mdp.horizon
    error = min(share * sup(optimum.v), 1e-8 * reward_resolution(mdp)) + share * sup(losses)
    return Interval.around(float(losses.max() if in_any_state else mdp.start @ losses), error)


def as_numbers(mdp: MDP, terms: dict[str, Interval]) -> dict[str, float]:
    """Terms as numbers. One that numerical error leaves unknown is NaN."""
    return {name: term.estimate(2 * negligible_error(mdp)) for name, term in terms.items()}


def minus(first: Interval, second: Interval) -> Interval:
    """The difference."""
    return first.plus(Interval(-second.high, -second.low))


def size(value: Interval) -> Interval:
    """The absolute value."""
    return Interval.around(abs(value.middle), radius(value))


def radius(value: Interval) -> float:
    """Half the width."""
    return (value.high - value.low) / 2


def distance(first: Array, second: Array, error: float) -> Interval:
    """|first - second|_inf, where the two together are known to within `error` and their own rounding."""
    gaps, errors = np.abs(first - second), error + EPS * (np.abs(first) + np.abs(second))
    return Interval(float((gaps - errors).max()), float((gaps + errors).max()))


def identity(mdp: MDP, name: str, statement: str, left: Interval, right: Interval) -> Check:
    """Check left = right, to the numerical error of the two sides."""
    tolerance = radius(left) + radius(right)
    return judge_identity(name, statement, left.middle, right.middle, tolerance, negligible_error(mdp))


def at_most(mdp: MDP, name: str, statement: str, left: Interval, bound: float, error: float = 0.0) -> Check:
    """Check left <= bound. The bound's own error is taken to be `error` plus that of the left side."""
    right = Interval.around(bound, error + radius(left))
    return judge_inequality(name, statement, left, right, negligible_error(mdp))
