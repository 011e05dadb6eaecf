"""The objective that all minimisers share: the Bellman residual, its gradient and its Hessian."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lpmdp._arguments.checks import require
from lpmdp._bellman.backups import backup, policy_average, policy_values, reduce_actions, values_and_policy
from lpmdp._bellman.precise_backups import local_model
from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import (
    ALL,
    EPS,
    Rows,
    is_sparse,
    row_chunks,
    spread_out,
    sup,
    take_rows,
    within,
)
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers.descent.newton_system import LARGEST_DENSE_HESSIAN, newton_step
from lpmdp.solvers.descent.smooth_norm import Bending, Norm, Point
from lpmdp.typing import Array, Matrix

KINK_SHARE = 0.02  # how much of a stage's width the temperature may take
_NEGLIGIBLE_SHARE = 1e-18  # an action that is rarer changes no Jacobian, and would only fill it in


def _rows_like(model: Matrix, matrix: Matrix, rows: Rows) -> Matrix:
    """Rows of a matrix, dense if `model` is."""
    part = take_rows(matrix, rows)
    return part.toarray() if is_sparse(part) and not is_sparse(model) else part


class State(NamedTuple):
    """Q, V_Q and the Boltzmann policy at a point."""

    q: Array
    values: Array
    policy: Array


@dataclass(frozen=True)
class BellmanResidual:
    """x -> scale * (F Q - Q) with Q = basis @ x. With scale = w^(1/p), its plain p-norm is J_p.

    With the `mdp` and the `advantage` of a `LocalModel`, basis @ x is Q less the reference.
    """

    mdp: MDP
    basis: Matrix
    temperature: float
    scale: Array
    advantage: Array | None = None
    is_linear: ClassVar[bool] = False

    @cached_property
    def _backwards(self) -> Matrix:
        return self.mdp.kernel.T

    def preferences(self, q: Array) -> Array:
        """What the maximum over actions is taken of."""
        return q if self.advantage is None else q + self.advantage

    def evaluate(self, x: Array) -> tuple[Array, State]:
        q = self.basis @ x
        values, policy = values_and_policy(self.mdp, self.preferences(q), self.temperature)
        residual = backup(self.mdp, values)
        residual -= q
        residual *= self.scale
        return residual, State(q, values, policy)

    def noise(self, point: Point) -> float:
        return 2 * EPS * (sup(point.state.q) + self.temperature)

    def softened(self, width: float) -> BellmanResidual:
        floor = KINK_SHARE * width / float(self.scale.max())
        smooth = floor <= self.temperature or self.mdp.n_pairs == self.mdp.n_states
        return self if smooth else replace(self, temperature=floor)

    def through_values(self, point: Point, rows: Rows, slope: Array) -> tuple[Array, Array]:
        """The slope with respect to Q: the part that comes through V_Q, and minus the direct part."""
        direct = spread_out(slope * self.scale[rows], rows, self.mdp.n_pairs)
        by_state = self.mdp.discount * (self._backwards @ direct)
        return by_state[self.mdp.pair_states] * point.state.policy, direct

    def pull_back(self, point: Point, rows: Rows, slope: Array) -> Array:
        """Lemma 14: Jac' slope, with Jac = (discount * P Pi - I) Phi."""
        through_values, direct = self.through_values(point, rows, slope)
        return np.asarray((through_values - direct) @ self.basis)

    def push_forward(self, point: Point, step: Array) -> Array:
        change = self.basis @ step
        ahead = self.mdp.kernel @ (self.mdp.discount * policy_values(self.mdp, point.state.policy, change))
        return np.asarray(self.scale * (ahead - change))

    def gradient(self, norm: Norm, point: Point) -> Array:
        """The gradient of the norm at a point."""
        if point.value == 0:
            return np.zeros(len(point.x))
        return point.value * self.pull_back(point, *norm.expansion(point)[:2])

    def means(self, policy: Array) -> Matrix:
        """The policy's mean of the basis in each state. It is dense if the Jacobian would be nearly so."""
        means = policy_average(self.mdp, policy * (policy > _NEGLIGIBLE_SHARE), self.basis)
        is_full = is_sparse(means) and means.nnz * min(self.mdp.branching, 3) > 0.15 * math.prod(means.shape)
        return means.toarray() if is_full else means

    def jacobian(self, means: Matrix, rows: Rows = ALL) -> Matrix:
        """Rows of the Jacobian of F Q - Q, given the policy's mean of the basis in each state."""
        ahead = take_rows(self.mdp.kernel, rows)
        jacobian = (sparse.csr_array(ahead) if is_sparse(means) else ahead) @ means
        jacobian *= self.mdp.discount
        jacobian -= _rows_like(means, self.basis, rows)
        return jacobian

    def deviations(self, means: Matrix, rows: Rows = ALL) -> Matrix:
        """Rows of the basis, less the means of their states."""
        return _rows_like(means, self.basis, rows) - take_rows(means, self.mdp.pair_states[rows])

    def hessian(
        self, point: Point, rows: Rows, slope: Array, bend: Array, bending: Bending, faintest: float = 1e-4
    ) -> Matrix:
        means = self.means(point.state.policy)
        bend = bend * self.scale[rows] ** 2
        hessian = sum(
            weighted_gram(self.jacobian(means, within(rows, part)), bend[part])
            for part in row_chunks(means, len(bend), multiple=4)
        )
        if bending is not Bending.NONE and self.temperature > 0 and self.mdp.has_choices:
            weights = self.through_values(point, rows, slope)[0]
            # The sparse solvers need a positive definite matrix.
            if bending is Bending.CONVEX or (is_sparse(hessian) and len(point.x) > LARGEST_DENSE_HESSIAN):
                weights = np.maximum(weights, 0.0)
            hessian = (
                hessian + self._curvature(means, weights, point.state.policy, faintest) / self.temperature
            )
        return hessian

    def _curvature(self, means: Matrix, weights: Array, policy: Array, faintest: float) -> Matrix:
        """The Hessian of V_Q is the policy's covariance of the basis, over the temperature."""
        rows = ((np.abs(weights) > faintest * sup(weights)) & (policy < 1)).nonzero()[0]
        if 2 * len(rows) > len(weights):  # the policy is mixed, so moments do not cancel
            by_state = reduce_actions(self.mdp, np.add, weights)
            return weighted_gram(self.basis, weights) - weighted_gram(means, by_state)
        return sum(
            weighted_gram(self.deviations(means, rows[part]), weights[rows[part]])
            for part in row_chunks(means, len(rows))
        )

    def full_step(self, norm: Norm, point: Point, bending: Bending = Bending.EXACT) -> tuple[Array, float]:
        """An undamped Newton or Gauss-Newton step, and its decrement."""
        rows, slope, bend = norm.expansion(point)
        gradient = self.pull_back(point, rows, slope)
        step = newton_step(gradient, self.hessian(point, rows, slope, bend, bending))
        return step, -float(gradient @ step)

    def is_solved(self, point: Point) -> bool:
        """Whether the residual is 0, to rounding."""
        return point.value <= 2 * self.noise(point)

    def is_stationary(self, norm: Norm, point: Point) -> bool:
        """Whether a Newton step promises less than 1e-7 of the norm: a test that no scaling can fool."""
        if point.value <= 100 * self.noise(point):
            return True
        if not np.isfinite(point.value):
            return False
        return self.full_step(norm, point)[1] <= 1e-7 + self.noise(point) / point.value


def residual_gradient(problem: Problem, theta: ArrayLike) -> Array:
    """Compute the gradient of the Bellman residual J_p at theta, for 1 < p < inf.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.
    theta : array_like
        The coefficients, one per feature.

    Returns
    -------
    ndarray
        One derivative per feature.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Lemma 14.
    """
    if require("problem", problem, Problem).p in (1, math.inf):
        raise InputError(f"J_p has kinks at p = {problem.p:g}; its gradient needs 1 < p < inf")
    model = local_model(problem.mdp, problem.precise_q(problem.as_theta("theta", theta)))
    function = BellmanResidual(
        model.mdp, problem.features, problem.temperature, problem.scale, model.advantage
    )
    return function.gradient(norm := Norm(problem.p), norm.at(function, np.zeros(problem.n_features)))
