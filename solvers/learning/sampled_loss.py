"""The sampled Bellman loss of (4.9) and (4.10), and its minimisation."""

from __future__ import annotations

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lpmdp._alignment import as_pair_vector, pair_features
from lpmdp._arguments.checks import as_count, as_discount
from lpmdp._arguments.limits import check_size
from lpmdp._bellman.backups import policy_matrix
from lpmdp._bellman.scales import reward_resolution
from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import EPS, dense, fastest_form, scale_rows, sup
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold
from lpmdp.errors import ConvergenceWarning, library_failures
from lpmdp.features import tabular
from lpmdp.sampling.samples import Counts, Data, as_counts
from lpmdp.solvers.learning.model_based import completed, estimate_mdp
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.typing import Array, Matrix, MatrixLike, PolicyLike

_DIRECT_UNKNOWNS = 600  # above this, a sparse system is solved faster by iteration


class _Loss:
    """The loss as |residuals|^2 plus a constant, with one residual for each distinct transition."""

    def __init__(self, counts: Counts, discount: float) -> None:
        self.counts, self.discount = counts, discount
        self.roots = np.sqrt(counts.tallies.data / len(counts))

    def residuals(self, target: Target, q: Twofold) -> Array:
        """Q has twice the precision, so that an action with a huge penalty can still fit its target."""
        ahead, pairs = (
            self.discount * target.values(q.high)[self.counts.tallies.indices],
            self.counts.entry_pairs,
        )
        return np.asarray(self.roots * ((q.high[pairs] - self.counts.rewards) + q.low[pairs] - ahead))

    def newton_system(
        self, target: Target, q: Array, residuals: Array, basis: Matrix
    ) -> tuple[Matrix, Array]:
        """The convex part of the Hessian, and the descent direction, both halved and in the basis."""
        space, probabilities, successors = target.space, target.policy(q), self.counts.tallies.indices
        means = policy_matrix(space, probabilities) @ basis
        slopes = scale_rows(basis[self.counts.entry_pairs] - self.discount * means[successors], self.roots)
        hessian = slopes.T @ slopes
        if (
            target.probabilities is None and target.temperature
        ):  # without this curvature, steps zigzag along ties
            pull = -self.discount * np.bincount(successors, self.roots * residuals, space.n_states)
            weights = np.maximum(pull, 0)[space.pair_states] * probabilities / target.temperature
            hessian = hessian + weighted_gram(basis - means[space.pair_states], weights)
        return hessian, -(slopes.T @ residuals)


def sampled_bellman_loss(
    transitions: Data,
    q: ArrayLike,
    discount: float,
    *,
    policy: PolicyLike | None = "optimal",
    temperature: float = 0.0,
) -> float:
    """Compute the mean over the samples of (Q(s, a) - r - discount * V(s'))^2.

    Parameters
    ----------
    transitions : Transitions or Counts
        The sampled transitions, or their counts.
    q : array_like
        A Q-function, as a vector over the state-action pairs or an array (S, A).
    discount : float
        The discount factor, in [0, 1).
    policy : array_like or str, default "optimal"
        The policy whose mean of Q gives V: probabilities (S, A), one action per state, or "uniform".
        "optimal" takes the maximum.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.

    Returns
    -------
    float
        The loss.

    References
    ----------
    The lecture notes on approximate planning, (4.9) and (4.10). The printed form needs a correction, which
    the manual lists under "Planning from data".
    """
    counts = as_counts(transitions)
    target, q = Target(counts.space, policy, temperature, counts.ends), as_pair_vector(counts.space, "q", q)
    residuals = _Loss(counts, as_discount(discount)).residuals(target, Twofold.of(q))
    return float(residuals @ residuals) + counts.scatter / len(counts)


def minimize_sampled_loss(
    transitions: Data,
    discount: float,
    features: MatrixLike | None = None,
    *,
    policy: PolicyLike | None = "optimal",
    temperature: float = 0.0,
    iterations: int = 200,
    unvisited: str = "pessimistic",
) -> Estimate:
    """Minimise `sampled_bellman_loss` over the tabular or a linear class, by Newton steps.

    The loss includes the targets' variance, so where moves are random its minimiser is biased, however many
    samples there are. For a given policy the loss is quadratic. Otherwise it is not convex, and the result is
    a local minimum.

    Parameters
    ----------
    transitions : Transitions or Counts
        The sampled transitions, or their counts.
    discount : float
        The discount factor, in [0, 1).
    features : array_like or sparse array, optional
        One row per pair, for a linear class. None is the tabular class.
    policy : array_like or str, default "optimal"
        The policy to evaluate: probabilities (S, A), one action per state, or "uniform". "optimal" learns the
        optimal values.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    iterations : int, default 200
        The most steps at each temperature. The hard maximum is reached through ever colder soft ones.
    unvisited : str, default "pessimistic"
        What a pair with no sample is taken to pay: "pessimistic" (the least reward seen), "optimistic" (the
        greatest) or "zero". "error" refuses such data.

    Returns
    -------
    Estimate
        The learned `q`, with its `policy`.

    Warns
    -----
    ConvergenceWarning
        If the loss is still falling when the steps run out.

    References
    ----------
    The lecture notes on approximate planning, (4.9) and (4.10). The printed form needs a correction, which
    the manual lists under "Planning from data".

    Examples
    --------
    >>> from lpmdp import MDP, sampling
    >>> data = sampling.generative(MDP([[[1], [1]]], [[1, 0]], 0.5), 10, seed=0)
    >>> minimize_sampled_loss(data, discount=0.5).q.round(6)
    array([2., 1.])
    """
    counts, discount = as_counts(transitions), as_discount(discount)
    space, iterations = counts.space, as_count("iterations", iterations)
    target = Target(space, policy, temperature, counts.ends)
    loss = _Loss(completed(counts, unvisited) if features is None else counts, discount)
    columns = tabular(space) if features is None else pair_features(space, features)
    span = Span(scale_rows(columns, 1.0 * ~counts.end_pairs))
    basis, offset = fastest_form(span.joint_basis), target.end_values(discount) * counts.end_pairs
    if not sparse.issparse(basis):
        check_size("array entries", len(loss.roots) * basis.shape[1], "the sampled loss's Jacobian")
    width = float(np.ptp(loss.counts.rewards)) or sup(loss.counts.rewards)
    resolution = reward_resolution(estimate_mdp(counts, discount))
    decades = 7 + (math.ceil(math.log10(width / resolution)) if width > 1e3 * resolution > 0 else 0)
    hard = target.probabilities is None and temperature == 0 and space.n_pairs > space.n_states
    stages = [Target(space, None, width * 0.1**k) for k in range(1, decades + 1) if hard]
    descent = _NewtonDescent(loss, basis, offset)
    for stage in stages:
        descent.descend(stage, iterations, tolerance=1e-6)
    converged = descent.descend(target, iterations, tolerance=1e-9)
    if not converged:
        message = f"the sampled loss was still falling after {iterations} steps; raise iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    theta = None if features is None else span.theta_for(descent.point)
    losses = np.array(descent.history) + counts.scatter / len(loss.counts)
    return Estimate(target, descent.q.high, losses, theta, converged=converged)


class _NewtonDescent:
    """Damped Newton steps on Q = offset + basis @ point."""

    def __init__(self, loss: _Loss, basis: Matrix, offset: Array) -> None:
        self.loss, self.basis, self.q = loss, basis, Twofold.of(offset)
        self.point: Array = np.zeros(basis.shape[1])
        self.history: list[float] = []

    def descend(self, target: Target, steps: int, tolerance: float) -> bool:
        """Go on until a step lowers the loss by less than this share. False if the steps run out first."""
        residuals, length = self.loss.residuals(target, self.q), 1.0
        self.history.append(value := float(residuals @ residuals))
        for _ in range(steps):
            system = self.loss.newton_system(target, self.q.high, residuals, self.basis)
            direction = _solve(*system, accuracy=min(1e3 * tolerance, 1e-2))
            change, length = self.basis @ direction, min(4 * length, 1.0)
            # A fall that the step's own rounding explains is none. Following it would lead to infinity.
            moved = self.loss.roots * np.abs(change[self.loss.counts.entry_pairs])
            rounding = 8 * EPS * float(np.abs(residuals) @ moved)
            while True:
                residuals = self.loss.residuals(target, self.q + length * change)
                if residuals @ residuals < value - length * rounding:
                    break
                length /= 2
                if length * sup(change) <= EPS * sup(target.values(self.q.high)) or length < 1e-15:
                    return True
            self.point, self.q = self.point + length * direction, self.q + length * change
            before, value = value, float(residuals @ residuals)
            self.history.append(value)
            if before - value <= tolerance * before:
                return True
        return False


@library_failures("a Newton step")
def _solve(gram: Matrix, moments: Array, accuracy: float) -> Array:
    # A ridge at rounding level leaves alone the directions that the data do not see.
    ridge = 64 * EPS * gram.diagonal().max(initial=0) + 1e-300
    if sparse.issparse(gram) and len(moments) > _DIRECT_UNKNOWNS:
        from scipy.sparse.linalg import cg

        gram = gram + ridge * sparse.eye_array(len(moments))
        return np.asarray(cg(gram, moments, rtol=accuracy, M=sparse.diags_array(1 / gram.diagonal()))[0])
    return np.asarray(np.linalg.solve(dense(gram) + ridge * np.eye(len(moments)), moments))
