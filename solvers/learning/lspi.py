"""Least-squares policy iteration, on a model or on samples."""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from lpmdp._alignment import pair_features
from lpmdp._arguments.checks import as_count
from lpmdp._bellman.backups import policy_average
from lpmdp._numerics.matrices import dense, is_sparse, scale_rows, sup
from lpmdp.errors import ConvergenceWarning, InputError, library_failures
from lpmdp.features import tabular
from lpmdp.problem import Problem
from lpmdp.sampling.samples import Data, as_counts
from lpmdp.solvers.descent.smooth_norm import Norm
from lpmdp.solvers.learning.model_based import estimate_mdp
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.solvers.residual.coordinates import Coordinates
from lpmdp.typing import Array, Matrix, MatrixLike

_LARGEST_DENSE_SYSTEM = 2000


@library_failures("evaluating a policy by least squares")
def _solve(matrix: Matrix, right: Array) -> Array:
    """Directions that no sample sees make the system singular, and are left as they are."""
    sizes = np.ravel(dense(abs(matrix).max(axis=1)))
    factors = 1 / np.where(sizes > 1e-14 * sizes.max(), sizes, np.inf)
    if is_sparse(matrix) and len(right) > _LARGEST_DENSE_SYSTEM:
        from scipy.sparse.linalg import splu

        ridged = scale_rows(sparse.csr_array(matrix), factors) - 1e-13 * sparse.eye_array(len(right))
        return np.asarray(splu(ridged.tocsc()).solve(factors * right))
    return np.asarray(
        linalg.lstsq(scale_rows(dense(matrix), factors), factors * right, 1e-12, lapack_driver="gelsy")[0]
    )


def _iterate(
    problem: Problem, weights: Array, theta0: Array | None, rounds: int
) -> tuple[Array, list[float], bool]:
    """Evaluating the policy of Q by least squares is a Newton step on features' W (F Q - Q) = 0."""
    if not problem.plain_span.rank:
        return np.zeros(problem.n_features), [], True
    coordinates = Coordinates(problem)
    function, norm = coordinates.function, Norm(2.0)
    tests = scale_rows(function.basis, weights).T
    point, changes, visited = norm.at(function, coordinates.x_of(theta0)), [], list[tuple[float, Array]]()
    for _ in range(rounds):
        slopes = function.jacobian(policy_average(problem.mdp, point.state.policy, function.basis))
        step = _solve(tests @ slopes, -(tests @ (point.residual / function.scale)))
        point = norm.at(function, point.x + step)
        changes.append(sup(function.basis @ step))
        if changes[-1] <= 1e-9 * point.largest + 1e3 * problem.mdp.horizon * function.noise(point):
            return coordinates.theta_at(point.x), changes, True
        if not point.value < 1e100 or any(sup(point.x - x) <= 1e-9 * sup(step) for _, x in visited):
            break
        visited.append((float(weights @ (point.residual / function.scale) ** 2), point.x))
    best = min(visited, key=lambda entry: entry[0])[1] if visited else 0 * point.x
    return coordinates.theta_at(best), changes, False


def _from_samples(
    transitions: Data, discount: float, features: MatrixLike | None, temperature: float
) -> tuple[Problem, Array]:
    """Sums over samples are sums over the estimated model, with each pair weighted by its visits."""
    counts = as_counts(transitions)
    model, ends = estimate_mdp(counts, discount), counts.end_pairs
    matrix = tabular(model) if features is None else pair_features(model, features)
    offset = ends * Target(model, temperature=temperature).end_values(model.discount)
    problem = Problem(
        model, scale_rows(matrix, 1.0 * ~ends), temperature, 2, offset=offset if offset.any() else None
    )
    return problem, np.maximum(counts.visits, features is None) / len(counts)


def least_squares_policy_iteration(
    source: Problem | Data,
    discount: float | None = None,
    features: MatrixLike | None = None,
    *,
    temperature: float | None = None,
    theta0: ArrayLike | None = None,
    max_iterations: int = 100,
) -> Estimate:
    """Run least-squares policy iteration (LSPI): evaluate the policy of Q by LSTD, and repeat.

    A round solves features' W (R + discount * P V - Q) = 0 for Q, where V is the mean of Q under the last
    round's greedy policy. Above temperature 0 that is the Boltzmann policy, and V includes its entropy.

    Parameters
    ----------
    source : Problem or Transitions or Counts
        A problem, whose weights are W and whose p plays no part. Or samples, and then W counts them.
    discount : float, optional
        For samples: the discount factor, in [0, 1).
    features : array_like or sparse array, optional
        For samples: one row per pair. None is tabular, and a pair with no sample then pays the least reward
        seen.
    temperature : float, optional
        For samples: the temperature. None is 0.
    theta0 : array_like, optional
        The coefficients whose policy is evaluated first. None is 0.
    max_iterations : int, default 100
        The most rounds.

    Returns
    -------
    Estimate
        The `theta`, `q` and `policy`. If the policies cycle or the rounds run out, `converged` is False, and
        this is the round with the least weighted squared Bellman residual.

    Warns
    -----
    ConvergenceWarning
        If it does not converge.

    Examples
    --------
    >>> from lpmdp import MDP
    >>> least_squares_policy_iteration(Problem(MDP([[[1], [1]]], [[1, 0]], 0.5), np.eye(2), 0)).q.round(9)
    array([2., 1.])
    """
    if isinstance(source, Problem):
        if not (discount is features is temperature is None):
            raise InputError("a problem has its own discount, features and temperature; use its replace")
        source.refuse_constraints("least-squares policy iteration")
        problem, weights = source, source.weights
    elif discount is None:
        raise InputError("samples need a discount, and a model needs features: pass Problem(mdp, features)")
    else:
        problem, weights = _from_samples(source, discount, features, temperature or 0.0)
    start = None if theta0 is None else problem.as_theta("theta0", theta0)
    theta, changes, converged = _iterate(problem, weights, start, as_count("max_iterations", max_iterations))
    if not converged:
        warnings.warn(f"LSPI has not converged after {len(changes)} rounds", ConvergenceWarning, stacklevel=2)
    target = Target(problem.mdp, temperature=problem.temperature)
    return Estimate(target, problem.q(theta), np.array(changes), theta, converged=converged)
