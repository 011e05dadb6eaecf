"""What the verdicts on the quasi-optimality bounds rest on.

Their proofs use one fact about the minimiser, J_p(theta) <= J_p(best approximation). That can be checked,
while global optimality as a rule cannot.
"""

from __future__ import annotations

from dataclasses import dataclass

from lpmdp._numerics.intervals import Interval
from lpmdp.validation.certificates.truth import GroundTruth, Misfit
from lpmdp.validation.verdicts import PREMISE_SLACK


@dataclass(frozen=True)
class Evidence:
    """The intervals on which the verdicts of a certificate rest.

    Attributes
    ----------
    error, best_error : Interval
        The errors of theta and of the best approximation.
    residual, best_residual : Interval
        Their Bellman residuals.
    rounding_level : float
        An error below this is rounding of the data.
    is_exact : bool
        Whether the features represent Q* and theta finds it.
    premise_met : bool
        False only if the residual is above that of the best approximation by more than rounding explains.
    nearly_dependent : bool
        Whether the features' conditioning leaves the best error without a lower bound.
    """

    error: Interval
    best_error: Interval
    residual: Interval
    best_residual: Interval
    rounding_level: float
    is_exact: bool
    premise_met: bool
    nearly_dependent: bool

    @classmethod
    def of(cls, truth: GroundTruth, misfit: Misfit) -> Evidence:
        """The evidence on the theta that has this misfit."""
        problem, level, best_error = truth.problem, truth.rounding_level, truth.best_error
        error, residual, best_residual = map(problem.norm_range, (*misfit, truth.best_misfit.residual))
        is_exact = truth.is_exact(misfit.error)
        met = truth.residual_beyond_rounding(misfit.residual) <= (1 + PREMISE_SLACK) * best_residual.high
        unproven = problem.span.is_ill_conditioned and best_error.low == 0 and not truth.is_representable
        return cls(error, best_error, residual, best_residual, level, is_exact, is_exact or met, unproven)

    @property
    def excess(self) -> Interval:
        """rho = max(1, J_p(theta) / J_p(best)). For any theta, the bounds hold times rho."""
        return Interval(*(max(1.0, end) for end in self.residual.over(self.best_residual)))

    @property
    def distance_to_best(self) -> Interval:
        """The distance to any best approximation, which need not be unique, by the triangle inequality."""
        return Interval(
            max(0.0, self.error.low - self.best_error.high), self.error.high + self.best_error.high
        )
