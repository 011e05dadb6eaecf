"""The ground truth of a problem, and the error and residual of any theta, as intervals.

No solver's word is taken: Q* is enclosed from its residual, and the best error from the dual vector.
"""

from dataclasses import dataclass
from functools import cached_property

from lpmdp.bellman import bellman_residual, distance_to_optimum
from lpmdp.duality import duality_gap
from lpmdp.intervals import Interval
from lpmdp.matrices import EPS, Array, product_rounding, sup
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers.exact import Solution, solve
from lpmdp.solvers.projection.projector import Projection, Projector

_EXACT_MULTIPLE = 8
_NORM_ROUNDING = 64 * EPS


@dataclass(frozen=True, eq=False)
class Optimum:
    """The optimal values of an MDP at one temperature. Problems that differ otherwise can share it."""

    mdp: MDP
    temperature: float

    @cached_property
    def soft(self) -> Solution:
        """The fixed point that every bound is a distance to."""
        return solve(self.mdp, self.temperature)

    @cached_property
    def hard(self) -> Solution:
        """The ordinary optimum, against which policies are judged."""
        return solve(self.mdp) if self.temperature else self.soft

    @cached_property
    def error_bound(self) -> float:
        """How far `soft.q` can be from the fixed point."""
        return distance_to_optimum(self.mdp, self.soft.q, self.temperature)


def residual_range(problem: Problem, theta: Array) -> Interval:
    """J_p(theta)."""
    residual, rounding = bellman_residual(problem.mdp, problem.features @ theta, problem.temperature)
    rounding += 2 * sup(product_rounding(problem.features, theta))
    return Interval.around(problem.norm(residual), rounding, _NORM_ROUNDING).nonnegative()


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """Q* and its best approximation. Certificates of one problem for several thetas can share it."""

    problem: Problem
    optimum: Optimum
    best: Projection

    @classmethod
    def of(cls, problem: Problem, projection: str = "auto", optimum: Optimum | None = None) -> "GroundTruth":
        """Solve the MDP, unless its `optimum` is given, and project Q* by the method `projection`."""
        optimum = optimum or Optimum(problem.mdp, problem.temperature)
        return cls(problem, optimum, Projector.on_span(problem.span, problem.p, projection)(optimum.soft.q))

    @property
    def q(self) -> Array:
        """Q*, at the problem's temperature."""
        return self.optimum.soft.q

    def error_range(self, theta: Array) -> Interval:
        """|Q_theta - Q*|_pw."""
        problem = self.problem
        radius = self.optimum.error_bound + problem.norm(product_rounding(problem.features, theta))
        return Interval.around(
            problem.norm(problem.features @ theta - self.q), radius, _NORM_ROUNDING
        ).nonnegative()

    @cached_property
    def best_error(self) -> Interval:
        """E_p, the least error of any theta."""
        gap = duality_gap(self.problem.span, self.q, self.best.theta, self.best.dual, self.problem.p)
        low = Interval.around(gap.lower_bound, self.optimum.error_bound, _NORM_ROUNDING).nonnegative().low
        return Interval(low, self.error_range(self.best.theta).high)

    @cached_property
    def best_residual(self) -> Interval:
        """J_p of the best approximation."""
        return residual_range(self.problem, self.best.theta)

    @cached_property
    def rounding_level(self) -> float:
        """An error below this cannot be told from 0."""
        size = sup(self.q)
        # Cancellation in features @ theta counts, but not so far that bad features make a real error "exact".
        evaluation = min(sup(product_rounding(self.problem.features, self.best.theta)), 1e4 * EPS * size)
        return _EXACT_MULTIPLE * (
            self.optimum.error_bound + self.problem.mdp.horizon * EPS * size + evaluation
        )
