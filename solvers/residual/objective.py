"""The objective that all minimisers share: the Bellman residual, its gradient and its Hessian."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lpmdp.bellman import backup, policy_average, values_and_policy
from lpmdp.matrices import ALL, EPS, Array, Matrix, Rows, row_chunks, sup, take_rows, weighted_gram
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers.newton import LARGEST_DENSE_HESSIAN, Norm, Point, newton_step

_KINK_SHARE = 0.02  # how much of a stage's width the temperature may take


class State(NamedTuple):
    """Q, V_Q and the Boltzmann policy at a point."""

    q: Array
    values: Array
    policy: Array


@dataclass(frozen=True)
class BellmanResidual:
    """x -> scale * (F Q - Q) with Q = basis @ x. With scale = w^(1/p), its plain p-norm is J_p."""

    mdp: MDP
    basis: Matrix
    temperature: float
    scale: Array

    @cached_property
    def _backwards(self) -> Matrix:
        return self.mdp.kernel.T

    def evaluate(self, x: Array) -> tuple[Array, State]:
        q = self.basis @ x
        values, policy = values_and_policy(self.mdp, q, self.temperature)
        residual = backup(self.mdp, values)
        residual -= q
        residual *= self.scale
        return residual, State(q, values, policy)

    def noise(self, point: Point) -> float:
        return 2 * EPS * (sup(point.state.q) + self.temperature)

    def softened(self, width: float) -> "BellmanResidual":
        floor = _KINK_SHARE * width / float(self.scale.max())
        smooth = floor <= self.temperature or self.mdp.n_pairs == self.mdp.n_states
        return self if smooth else replace(self, temperature=floor)

    def _pull_back(self, state: State, rows: Rows, slope: Array) -> tuple[Array, Array]:
        """Lemma 14's Jac' slope, and the slope with respect to V_Q on each pair's state, times the policy."""
        by_pair = np.zeros(self.mdp.n_pairs)
        by_pair[rows] = slope * self.scale[rows]
        through_values = (self.mdp.discount * (self._backwards @ by_pair))[
            self.mdp.pair_states
        ] * state.policy
        return (through_values - by_pair) @ self.basis, through_values

    def gradient(self, norm: Norm, point: Point) -> Array:
        """The gradient of the norm at a point."""
        if point.value == 0:
            return np.zeros(len(point.x))
        rows, slope, _ = norm.expansion(point)
        return point.value * self._pull_back(point.state, rows, slope)[0]

    def jacobian(self, means: Matrix, rows: Rows = ALL) -> Matrix:
        """Rows of the Jacobian of F Q - Q, given the policy's mean of the basis in each state."""
        ahead = take_rows(self.mdp.kernel, rows)
        ahead = sparse.csr_array(ahead) if sparse.issparse(self.basis) else ahead
        jacobian = ahead @ means
        jacobian *= self.mdp.discount
        jacobian -= take_rows(self.basis, rows)
        return jacobian

    def derivatives(
        self, point: Point, rows: Rows, slope: Array, bend: Array, exact: bool
    ) -> tuple[Array, Matrix]:
        gradient, through_values = self._pull_back(point.state, rows, slope)
        means = policy_average(self.mdp, point.state.policy, self.basis)
        bend = bend * self.scale[rows] ** 2
        hessian = sum(
            weighted_gram(self.jacobian(means, part if isinstance(rows, slice) else rows[part]), bend[part])
            for part in row_chunks(self.basis, len(bend))
        )
        if exact and self.temperature > 0 and self.mdp.n_pairs > self.mdp.n_states:
            hessian = hessian + self._curvature(means, through_values * (point.state.policy < 1))
        return gradient, hessian

    def _curvature(self, means: Matrix, weights: Array) -> Matrix:
        """The Hessian of V_Q is the policy's covariance of the basis, over the temperature."""
        if sparse.issparse(self.basis) and self.basis.shape[1] > LARGEST_DENSE_HESSIAN:
            weights = np.maximum(weights, 0.0)  # the sparse solvers need a positive definite matrix
        rows = (np.abs(weights) > 1e-9 * sup(weights)).nonzero()[0]
        return sum(
            weighted_gram(
                take_rows(self.basis, rows[part]) - take_rows(means, self.mdp.pair_states[rows[part]]),
                weights[rows[part]] / self.temperature,
            )
            for part in row_chunks(self.basis, len(rows))
        )

    def is_solved(self, point: Point) -> bool:
        """Whether the residual is 0, to rounding."""
        return point.value <= 2 * self.noise(point)

    def is_stationary(self, norm: Norm, point: Point) -> bool:
        """Whether a Newton step promises less than 1e-7 of the norm: a test that no scaling can fool."""
        if point.value <= 100 * self.noise(point):
            return True
        if not np.isfinite(point.value):
            return False
        gradient, hessian = self.derivatives(point, *norm.expansion(point), exact=True)
        return bool(-gradient @ newton_step(gradient, hessian) <= 1e-7 + self.noise(point) / point.value)


def residual_gradient(problem: Problem, theta: Any) -> Array:
    """The gradient of J_p at theta, by Lemma 14, for 1 < p < inf."""
    function, norm = (
        BellmanResidual(problem.mdp, problem.features, problem.temperature, problem.scale),
        Norm(problem.p),
    )
    return function.gradient(norm, norm.at(function, problem.as_theta("theta", theta)))
