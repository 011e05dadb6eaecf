"""The quantities that the notes' statements are made of, each with its numerical error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lpmdp.bellman import backup_rounding, reduce_actions
from lpmdp.intervals import Interval
from lpmdp.matrices import EPS, Array, sup
from lpmdp.mdp import MDP
from lpmdp.solvers.evaluation import Evaluation
from lpmdp.solvers.exact import Solution
from lpmdp.solvers.visits import occupancy
from lpmdp.validation.display import Displayed, Heading, Part, Table, check_parts
from lpmdp.validation.verdicts import Check, judge_identity, judge_inequality


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Displayed):
    """The checks of one result, and the terms that their sides are built from. Index it by a check's name."""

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
        """The fields, for JSON."""
        return {"title": self.title, "terms": self.terms, "checks": [c.to_dict() for c in self.checks]}


class Visits:
    """A policy's occupancy measure, with a bound on its error in the L1 norm from its residual."""

    def __init__(self, mdp: MDP, policy: Any) -> None:
        self.mass = occupancy(mdp, policy)
        self.by_state = reduce_actions(mdp, np.add, self.mass)
        # Capped at the accuracy that `occupancy` promises, so that a wrong measure cannot excuse itself.
        left = float(np.abs(mdp.start + mdp.discount * (self.mass @ mdp.kernel) - self.by_state).sum())
        self.error = mdp.horizon * (min(left, 2e-11 * mdp.horizon) + 8 * EPS * mdp.horizon)

    def total(self, values: Array, error: float) -> Interval:
        """<d, f>, for an f by pair that is known to within `error`."""
        radius = self.error * sup(values) + float(self.mass.sum()) * error
        return Interval.around(float(self.mass @ values), radius)


def rounding(mdp: MDP, values: Array) -> float:
    """A bound on the rounding of a backup of these values, with a mean over actions and a difference."""
    size = sup(values) + sup(mdp.rewards)
    return backup_rounding(mdp, size, size, 0.0) + (EPS * mdp.n_actions + mdp.row_defect) * size


def start_value(mdp: MDP, values: Evaluation | Solution) -> Interval:
    """J: the mean value over the start distribution."""
    return Interval.around(float(mdp.start @ values.v), values.error_bound + 16 * EPS * sup(values.v))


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
    """|first - second|_inf, where the two together are known to within `error`."""
    return Interval.around(sup(first - second), error)


def identity(name: str, statement: str, left: Interval, right: Interval) -> Check:
    """Check left = right, to the numerical error of the two sides."""
    return judge_identity(name, statement, left.middle, right.middle, radius(left) + radius(right))


def at_most(name: str, statement: str, left: Interval, bound: float, error: float = 0.0) -> Check:
    """Check left <= bound. The bound's own error is taken to be `error` plus that of the left side."""
    return judge_inequality(name, statement, left, Interval.around(bound, error + radius(left)))
