"""The sampled Bellman loss of (4.9) and (4.10), and its minimisation."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp.arguments import as_count, as_discount
from lpmdp.bellman import policy_matrix
from lpmdp.errors import ConvergenceWarning
from lpmdp.features import tabular
from lpmdp.limits import check_size
from lpmdp.matrices import EPS, Array, Matrix, dense, fastest_form, scale_rows, sup
from lpmdp.problem import pair_features
from lpmdp.solvers.learning.model_based import completed
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.span import Span
from lpmdp.transitions import Counts, Data, as_counts

_DIRECT_UNKNOWNS = 600  # above this, a sparse system is solved faster by iteration


class _Loss:
    """The loss as |residuals|^2 plus a constant, with one residual for each distinct transition."""

    def __init__(self, counts: Counts, discount: float) -> None:
        self.counts, self.discount = counts, discount
        self.roots = np.sqrt(counts.tallies.data / len(counts))

    def residuals(self, target: Target, q: Array) -> Array:
        ahead = self.discount * target.values(q)[self.counts.tallies.indices]
        return np.asarray(self.roots * (q[self.counts.entry_pairs] - self.counts.rewards - ahead))

    def jacobian(self, target: Target, q: Array, basis: Matrix) -> Matrix:
        ahead = self.discount * (policy_matrix(target.space, target.policy(q)) @ basis)
        return scale_rows(basis[self.counts.entry_pairs] - ahead[self.counts.tallies.indices], self.roots)


def sampled_bellman_loss(
    transitions: Data, q: Any, discount: float, *, policy: Any = None, temperature: float = 0.0
) -> float:
    """The mean over the samples of (Q(s, a) - r - discount * V(s'))^2."""
    counts = as_counts(transitions)
    target, q = Target(counts.space, policy, temperature), counts.space.by_pair("q", q)
    residuals = _Loss(counts, as_discount(discount)).residuals(target, q)
    return float(residuals @ residuals) + counts.scatter / len(counts)


def minimize_sampled_loss(
    transitions: Data,
    discount: float,
    features: Any = None,
    *,
    policy: Any = None,
    temperature: float = 0.0,
    iterations: int = 200,
    unvisited: str = "pessimistic",
) -> Estimate:
    """Minimise `sampled_bellman_loss` over the tabular or a linear class, by Gauss-Newton steps.

    The loss counts the targets' variance, so where moves are random its minimiser is biased, however
    many samples there are. For a `policy` the loss is quadratic. For control it is not convex, and the
    result is a local minimum; the hard maximum is reached through ever colder soft ones, with at most
    `iterations` steps for each.

    >>> from lpmdp import MDP, sampling
    >>> data = sampling.generative(MDP([[[1], [1]]], [[1, 0]], 0.5), 10, seed=0)
    >>> minimize_sampled_loss(data, discount=0.5).q.round(6)
    array([2., 1.])
    """
    counts, discount = as_counts(transitions), as_discount(discount)
    space, iterations = counts.space, as_count("iterations", iterations)
    target = Target(space, policy, temperature)
    loss = _Loss(completed(counts, unvisited) if features is None else counts, discount)
    columns = tabular(space) if features is None else pair_features(space, features)
    span = Span(scale_rows(columns, 1.0 * ~counts.end_pairs))
    basis, offset = fastest_form(span.joint_basis), target.end_values(discount) * counts.end_pairs
    if not sparse.issparse(basis):
        check_size("array entries", len(loss.roots) * basis.shape[1], "the sampled loss's Jacobian")
    width = float(np.ptp(loss.counts.rewards)) or sup(loss.counts.rewards)
    hard = policy is None and temperature == 0 and space.n_pairs > space.n_states
    stages = [Target(space, None, width * 0.1**k) for k in (1, 2, 3, 5, 7) if hard]
    point, history = np.zeros(basis.shape[1]), list[float]()
    for stage in (*stages, target):
        point, converged = _descend(loss, stage, basis, offset, point, iterations, history)
    if not converged:
        message = f"the sampled loss was still falling after {iterations} steps; raise iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    theta = None if features is None else span.theta(span.split(point))
    losses = np.array(history) + counts.scatter / len(loss.counts)
    return Estimate(target, offset + basis @ point, losses, theta, converged=converged)


def _descend(
    loss: _Loss, target: Target, basis: Matrix, offset: Array, point: Array, steps: int, history: list[float]
) -> tuple[Array, bool]:
    residuals = loss.residuals(target, offset + basis @ point)
    length = 1.0
    for _ in range(steps):
        history.append(value := float(residuals @ residuals))
        q = offset + basis @ point
        direction = _least_squares(loss.jacobian(target, q, basis), -residuals)
        change, length = basis @ direction, min(4 * length, 1.0)
        while (trial := loss.residuals(target, q + length * change)) @ trial >= value:
            if (length := length / 2) * sup(change) <= EPS * sup(q) or length < 1e-15:
                return point, True
        point, residuals = point + length * direction, trial
        if value - trial @ trial <= 1e-9 * value:
            history.append(float(trial @ trial))
            return point, True
    return point, False


def _least_squares(matrix: Matrix, right: Array) -> Array:
    if sparse.issparse(matrix) and matrix.shape[1] > _DIRECT_UNKNOWNS:
        from scipy.sparse.linalg import lsmr

        return np.asarray(lsmr(matrix, right, atol=1e-10, btol=1e-10, maxiter=10 * matrix.shape[1])[0])
    gram = dense(matrix.T @ matrix)
    # A ridge at rounding level leaves alone the directions that the data do not see.
    gram.flat[:: len(gram) + 1] += 64 * EPS * gram.max(initial=0) + 1e-300
    return np.asarray(np.linalg.solve(gram, matrix.T @ right))
