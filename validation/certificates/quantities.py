"""The quantities of a certificate, each computed when a claim or a table first needs it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lpmdp import bounds
from lpmdp._bellman.backups import values_and_policy
from lpmdp._bellman.precise_backups import advantages
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold
from lpmdp.solvers.planning.losses import Losses, enclosed_losses
from lpmdp.solvers.projection.on_span import SpanProjector
from lpmdp.typing import Array
from lpmdp.validation.certificates.evidence import Evidence
from lpmdp.validation.certificates.greedy_losses import GreedyLosses, Summary
from lpmdp.validation.certificates.truth import GroundTruth


class Quantity(NamedTuple):
    """The number that is shown, which is NaN unless it has three digits, and the ends that verdicts use.

    A greedy policy's loss also has its least and its largest value over the `choices` among tied actions.
    """

    value: float
    ends: Interval
    choices: Interval | None = None

    @property
    def depends_on_ties(self) -> bool:
        """Whether another choice among tied actions gives another value."""
        return self.choices is not None and self.choices.low < self.choices.high

    @classmethod
    def of(cls, ends: Interval) -> Quantity:
        """The figure for a narrow interval."""
        return cls(ends.middle, ends)

    @classmethod
    def exact(cls, value: float) -> Quantity:
        """The figure for a number that is given."""
        return cls(float(value), Interval(float(value), float(value)))


class Quantities:
    """Every name that a claim may use, for one theta. A quantity that does not exist is None."""

    def __init__(self, truth: GroundTruth, theta: Array) -> None:
        self.truth, self.problem, self.theta = truth, truth.problem, theta
        problem, mdp = self.problem, self.problem.mdp
        self.discount, self.p, self.temperature = map(
            Quantity.exact, (mdp.discount, problem.p, problem.temperature)
        )
        sizes = mdp.n_states, mdp.n_actions, mdp.n_pairs, problem.n_features
        self.states, self.actions, self.pairs, self.features = map(Quantity.exact, sizes)
        # It also holds 1 / (1 - discount) for the decimal that the discount was rounded from.
        self.horizon = Quantity(mdp.horizon, Interval.around(mdp.horizon, relative=EPS * (4 + mdp.horizon)))
        self._misfit = truth.misfit(theta)

    def __getitem__(self, name: str) -> Quantity | None:
        figure: Quantity | None = getattr(self, name)
        return figure

    @cached_property
    def evidence(self) -> Evidence:
        """The four intervals that the theorems need, and what rounding makes of them."""
        return Evidence.of(self.truth, self._misfit)

    def _norm(self, vector: Twofold, ends: Interval | None = None) -> Quantity:
        value = self.truth.known(self.problem.norm(vector.high), vector)
        return Quantity(value, ends or self.problem.norm_range(vector))

    def _largest(self, vector: Twofold) -> Quantity:
        sizes, radius = np.abs(vector.high), vector.radius * (1 + 4 * EPS)
        ends = Interval(float((sizes - radius).max()), float((sizes + radius).max()))
        return Quantity(
            self.truth.known(float(sizes.max()), vector), ends.nonnegative().times(Interval.around(1.0))
        )

    @cached_property
    def error(self) -> Quantity:
        return self._norm(self._misfit.error)

    @cached_property
    def sup_error(self) -> Quantity:
        return self._largest(self._misfit.error)

    @cached_property
    def residual(self) -> Quantity:
        return self._norm(self._misfit.residual)

    @cached_property
    def sup_residual(self) -> Quantity:
        return self._largest(self._misfit.residual)

    @cached_property
    def best_residual(self) -> Quantity:
        return self._norm(self.truth.best_misfit.residual, self.evidence.best_residual)

    @cached_property
    def best_error(self) -> Quantity:
        return Quantity(self.truth.best_error.estimate(self.truth.rounding_level), self.truth.best_error)

    @cached_property
    def distance_to_best(self) -> Quantity:
        return self._norm(self._misfit.error - self.truth.best_misfit.error)

    @property
    def distance_to_any_best(self) -> Quantity:
        """It shows the distance to the stored best fit, and its ends hold that to every best fit."""
        return Quantity(self.distance_to_best.value, self.evidence.distance_to_best)

    @cached_property
    def centred_error(self) -> Quantity:
        problem, error = self.problem, self._misfit.error
        ones = Span(np.ones((problem.mdp.n_pairs, 1)), problem.scale)
        centred = error - np.full(problem.mdp.n_pairs, np.median(error.high))
        fit = SpanProjector(ones, problem.p, "newton").fit(centred.high)
        radius = problem.norm(centred.radius + 64 * EPS * (np.abs(centred.high) + fit.distance))
        ends = Interval(fit.lower_bound - radius, fit.distance + radius).nonnegative()
        return Quantity(self.truth.known(fit.distance, error), ends)

    def _over_best(self, figure: Quantity) -> Quantity | None:
        if self.truth.is_representable:
            return None
        best = self.truth.best_error
        value = figure.value / best.estimate() if best.estimate() > 0 else math.nan
        return Quantity(value, figure.ends.over(best).times(Interval.around(1.0)))

    @cached_property
    def ratio(self) -> Quantity | None:
        return self._over_best(self.error)

    @cached_property
    def zero_ratio(self) -> Quantity | None:
        return self._over_best(self._norm(self.truth.optimum.q - self.problem.q(0 * self.theta)))

    @cached_property
    def advantages(self) -> Array:
        """Q less its largest entry in each state, which fixes both policies however large Q is."""
        return advantages(self.problem.mdp, self.problem.precise_q(self.theta))

    @cached_property
    def greedy_losses(self) -> GreedyLosses:
        """What the greedy policy loses in each state."""
        return GreedyLosses.of(self.problem, self.theta, self.advantages, self.truth.optimum.hard)

    @cached_property
    def boltzmann_losses(self) -> Losses:
        """What the Boltzmann policy loses in each state."""
        if not self.problem.temperature:
            return self.greedy_losses.taken
        policy = values_and_policy(self.problem.mdp, self.advantages, self.problem.temperature)[1]
        return enclosed_losses(self.truth.optimum.hard, policy)

    def _greedy(self, summary: Summary) -> Quantity:
        losses = self.greedy_losses
        return Quantity(summary(losses.taken.by_state), losses.ends(summary), losses.choices(summary))

    @cached_property
    def greedy_loss(self) -> Quantity:
        return self._greedy(sup)

    @cached_property
    def start_loss(self) -> Quantity:
        return self._greedy(lambda losses: float(self.problem.mdp.start @ losses))

    @cached_property
    def boltzmann_loss(self) -> Quantity:
        if not self.problem.temperature:
            return self.greedy_loss
        losses, error_bound = self.boltzmann_losses
        return Quantity(sup(losses), Interval.around(sup(losses), error_bound).nonnegative())

    def loss_ranges(self) -> dict[str, Interval]:
        """The least and the most that the greedy policy can lose, over the choices among tied actions."""
        return {f"{name}_range": getattr(self, name).choices for name in ("greedy_loss", "start_loss")}

    @cached_property
    def rate(self) -> Quantity:
        return Quantity.of(bounds.effective_rate(self.discount.value, self.problem.weights, self.problem.p))

    @cached_property
    def threshold(self) -> Quantity:
        value = bounds.threshold(self.discount.value, self.problem.weights)
        return Quantity(value, Interval.around(value))

    @cached_property
    def constant(self) -> Quantity | None:
        ends = bounds.paper_constant(self.rate.ends)
        return ends and Quantity.of(ends)

    @cached_property
    def _refined_constants(self) -> tuple[Interval, Interval]:
        return bounds.refined_constants(self.problem.mdp, self.problem.weights, self.problem.p)

    @property
    def residual_constant(self) -> Quantity:
        return Quantity.of(self._refined_constants[0])

    @property
    def refined_constant(self) -> Quantity:
        return Quantity.of(self._refined_constants[1])

    @property
    def min_weight(self) -> Quantity:
        return Quantity.of(Interval.around(float(self.problem.weights.min()), relative=64 * EPS))

    @property
    def max_weight(self) -> Quantity:
        return Quantity.of(Interval.around(float(self.problem.weights.max()), relative=64 * EPS))
