"""The linear equations by which least-squares temporal differences (LSTD) evaluate one policy.

They are basis' W (R + discount * P V - Q) = 0. Their terms can cancel, so each equation is measured against
the size of its terms, and not against what is left of them.
"""

import math
from collections.abc import Callable
from enum import Enum, auto

import numpy as np
from scipy import linalg, sparse
from scipy.special import entr

from lpmdp._bellman.backups import backup, policy_average, policy_values, reduce_actions
from lpmdp._bellman.scales import reward_resolution
from lpmdp._numerics.matrices import EPS, dense, is_sparse, product_sizes, scale_rows, sup
from lpmdp.errors import library_failures
from lpmdp.solvers.descent.smooth_norm import Point
from lpmdp.solvers.residual.coordinates import Coordinates
from lpmdp.typing import Array, Matrix

_LARGEST_DENSE_SYSTEM = 2000


class Solvability(Enum):
    """Whether a policy's equations have a solution that floats can show."""

    SOLVED = auto()
    CONTRADICTORY = auto()  # singular to the rounding of their terms, and inconsistent
    HARDLY_SEEN = auto()  # the solution depends on directions that the weights see only at rounding level


@library_failures("evaluating a policy by least squares")
def _solver(matrix: Matrix, rounding: float) -> Callable[[Array], Array]:
    """Solve with a matrix whose terms have size 1, apart from the directions that are below `rounding`."""
    size = matrix.shape[0]
    if is_sparse(matrix) and size > _LARGEST_DENSE_SYSTEM:
        from scipy.sparse.linalg import splu

        ridged = splu((matrix - 4 * rounding * sparse.eye_array(size)).tocsc())
        return lambda right: np.asarray(ridged.solve(right))
    matrix = dense(matrix)
    rows = matrix.any(axis=1)
    if rows.all():
        factors, pivots, _ = linalg.lapack.dgetrf(matrix)
        if linalg.lapack.dgecon(factors, 1.0)[0] > size * rounding:
            return lambda right: np.asarray(linalg.lapack.dgetrs(factors, pivots, right)[0])
    # LAPACK cuts at a share of the largest singular value, so an unknown of size 1 is added.
    bordered = linalg.block_diag(1.0, matrix[rows])
    return lambda right: np.asarray(
        linalg.lstsq(bordered, np.r_[0.0, right[rows]], rounding, lapack_driver="gelsy")[0][1:]
    )


class Equations:
    """What the equations of all policies share."""

    def __init__(self, coordinates: Coordinates, weights: Array) -> None:
        self.span, self.function, self.weights = coordinates.span, coordinates.function, weights
        self.tests = scale_rows(self.function.basis, weights).T
        self.magnitudes = abs(self.function.basis)
        self.resolution = reward_resolution(coordinates.problem.mdp, self.function.temperature)
        self.rounding = EPS * (16 + math.sqrt(len(weights)))
        self.is_seen = (1.0 * (weights > 0)) @ self.magnitudes > 1e-14 * self.magnitudes.sum(axis=0)

    def sizes(self, terms: Array) -> Array:
        """By equation, the size of the sum to which terms of these sizes, by pair, lead."""
        return np.asarray((self.weights * terms) @ self.magnitudes)


class PolicyEquations:
    """The equations of one policy, given by pair. Each is divided by the size of its terms."""

    def __init__(self, equations: Equations, policy: Array) -> None:
        self.equations, self.function, self.policy = equations, equations.function, policy
        basis = self.function.basis
        terms = equations.sizes(self._terms(equations.magnitudes.sum(axis=1)))
        self.units = np.where(equations.is_seen & (terms > 1e-300), terms, np.inf)
        slopes = self.function.jacobian(policy_average(self.function.mdp, policy, basis))
        self.matrix = self._scaled(equations.tests @ slopes)
        self.solve = _solver(self.matrix, equations.rounding)

    def _scaled(self, matrix: Matrix) -> Matrix:
        return scale_rows(sparse.csr_array(matrix) if is_sparse(matrix) else matrix, 1 / self.units)

    def _terms(self, sizes: Array) -> Array:
        """By pair, the size of Q and of discount * P V together, for a Q of these sizes."""
        mdp = self.function.mdp
        return np.asarray(sizes + mdp.discount * (mdp.kernel @ policy_values(mdp, self.policy, sizes)))

    def _moments(self, residual: Array) -> Array:
        return np.asarray(self.equations.tests @ residual / self.units)

    def _moment_errors(self, errors: Array) -> Array:
        """By equation, the most that errors of these sizes in the residual amount to."""
        return self.equations.sizes(errors) / self.units

    def step(self, point: Point) -> tuple[Array, bool]:
        """The step to the policy's values, and whether it mends no more than rounding."""
        equations, residual = self.equations, point.residual / self.function.scale
        step = self.solve(-self._moments(residual))
        terms = self._terms(equations.magnitudes @ np.abs(point.x)) + np.abs(residual)
        allowed = self._moment_errors(1e-12 * terms + EPS * equations.resolution)
        return step, bool((np.abs(self.matrix @ step) <= allowed).all())

    def solvability(self) -> Solvability:
        """It is judged at the origin, since the rounding of a large Q would hide a contradiction."""
        span, rewards = self.equations.span, self._rewards()
        right = self._moments(rewards)
        x = self.solve(right)
        # Features that nearly cancel carry a rounding that the basis does not show.
        noise = self._moment_errors(16 * EPS * self._terms(product_sizes(span.features, span.theta_for(x))))
        if sup(noise) > sup(right):
            return self._failure_along(x)
        allowed = noise + self._moment_errors(1e-9 * np.abs(rewards) + EPS * self.equations.resolution)
        unmet = right - self.matrix @ x
        while unmet @ unmet > np.abs(unmet) @ allowed:
            before, unmet = unmet, unmet - self.matrix @ self.solve(unmet)
            if sup(unmet) > sup(before) / 2:
                return self._failure_along(unmet)
        return Solvability.SOLVED

    def _rewards(self) -> Array:
        """The policy's Bellman residual at the origin."""
        function, mdp = self.function, self.function.mdp
        values = policy_values(mdp, self.policy, function.preferences(np.zeros(mdp.n_pairs)))
        return backup(mdp, values + function.temperature * reduce_actions(mdp, np.add, entr(self.policy)))

    def _failure_along(self, direction: Array) -> Solvability:
        """If plain least squares fails in this direction too, the weights are to blame and not the policy."""
        gram = self._scaled(-(self.equations.tests @ self.function.basis))
        fit = _solver(gram, 1e3 * self.function.mdp.horizon * self.equations.rounding)(direction)
        if sup(direction - gram @ fit) > sup(direction) / 2:
            return Solvability.HARDLY_SEEN
        return Solvability.CONTRADICTORY
