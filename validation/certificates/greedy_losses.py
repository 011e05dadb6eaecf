"""What the greedy policy of a theta loses, and how much the choice among tied actions changes that."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lpmdp._bellman.backups import state_values
from lpmdp._bellman.ties import policy_of, tie_width, tied_gaps
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, product_sizes
from lpmdp.problem import Problem
from lpmdp.solvers.planning.losses import Losses, enclosed_losses, extreme_losses
from lpmdp.solvers.planning.optimum import Solution
from lpmdp.typing import Array

Summary = Callable[[Array], float]


class GreedyLosses(NamedTuple):
    """The losses of the policy from `greedy_policy`, and of the best and the worst choice among ties."""

    taken: Losses
    least: Losses
    most: Losses

    @classmethod
    def of(cls, problem: Problem, theta: Array, advantages: Array, optimum: Solution) -> GreedyLosses:
        """`advantages` are those of the exact Q. Every action that rounding could favour counts as tied."""
        mdp, q = problem.mdp, problem.q(theta)
        policy, values = policy_of(mdp, q, 0.0), state_values(mdp, q)
        terms = product_sizes(problem.features, theta)
        rounding = 2 * EPS * (terms if problem.offset is None else terms + np.abs(problem.offset))
        floors = state_values(mdp, advantages - rounding) - tied_gaps(values, tie_width(mdp, values))
        is_tied = (advantages + rounding >= floors[mdp.pair_states]) | (policy > 0)
        taken = enclosed_losses(optimum, policy)
        if np.count_nonzero(is_tied) == mdp.n_states:
            return cls(taken, taken, taken)
        return cls(taken, *extreme_losses(optimum, is_tied, taken))

    def ends(self, summary: Summary) -> Interval:
        """An interval that holds a largest or a mean loss, for every choice."""
        low = Interval.around(summary(self.least.by_state), self.least.error_bound).low
        high = Interval.around(summary(self.most.by_state), self.most.error_bound).high
        return Interval(low, high).nonnegative()

    def choices(self, summary: Summary) -> Interval:
        """Its least and its largest value. An end that is as good as the policy's own loss is that loss."""
        taken = summary(self.taken.by_state)

        def end(losses: Losses) -> float:
            value = summary(losses.by_state)
            unclear = losses.error_bound + self.taken.error_bound + 1e-9 * taken
            return value if abs(value - taken) > unclear else taken

        return Interval(end(self.least), end(self.most))


def range_figures(result: Any) -> dict[str, float | None]:
    """Both ends of the two ranges of a certificate or a method's result, as a study's columns."""
    figures = {}
    for name in "start_loss", "greedy_loss":
        figures[f"{name}_low"], figures[f"{name}_high"] = getattr(result, f"{name}_range") or (None, None)
    return figures
