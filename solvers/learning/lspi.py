"""Least-squares policy iteration, on a model or on samples."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._alignment import pair_features
from lpmdp._arguments.checks import as_count
from lpmdp._bellman.ties import policy_of
from lpmdp._numerics.matrices import scale_rows, sup
from lpmdp._progress import LEARNING, report
from lpmdp.errors import ConvergenceWarning, InputError
from lpmdp.features import tabular
from lpmdp.problem import Problem
from lpmdp.sampling.samples import Data, as_counts
from lpmdp.solvers.descent.smooth_norm import Norm, Point
from lpmdp.solvers.learning.lstd import Equations, PolicyEquations, Solvability
from lpmdp.solvers.learning.model_based import estimate_mdp
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.solvers.residual.coordinates import Coordinates
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array, MatrixLike

_FAILURES = {
    None: "LSPI has not converged after {rounds} rounds",
    Solvability.CONTRADICTORY: (
        "no fixed point exists for the policy that LSPI reached: its equations are singular to rounding, "
        "and contradict each other"
    ),
    Solvability.HARDLY_SEEN: (
        "LSPI has not converged: its fixed point depends on combinations of the features that the samples "
        "or weights hardly see; use fewer features, or cover more pairs"
    ),
}


class _Run(NamedTuple):
    theta: Array
    changes: list[float]
    solvability: Solvability | None = None  # of the policy at which the run came to rest, if it did


def _improved_policy(function: BellmanResidual, point: Point) -> Array:
    """By pair. The rule for ties keeps rounding from choosing the policy that is evaluated next."""
    if function.temperature:
        return np.asarray(point.state.policy)
    return policy_of(function.mdp, function.preferences(point.state.q), 0.0)


def _iterate(problem: Problem, weights: Array, theta0: Array | None, rounds: int) -> _Run:
    """Evaluating the policy of Q by least squares is a Newton step on features' W (F Q - Q) = 0."""
    if not problem.plain_span.rank:
        return _Run(np.zeros(problem.n_features), [], Solvability.SOLVED)
    coordinates = Coordinates(problem)
    function, norm, equations = coordinates.function, Norm(2.0), Equations(coordinates, weights)
    point, changes, visited = norm.at(function, coordinates.x_of(theta0)), [], list[tuple[float, Array]]()
    for number in range(1, rounds + 1):
        evaluation = PolicyEquations(equations, _improved_policy(function, point))
        step, is_last = evaluation.step(point)
        point = norm.at(function, point.x + step)
        changes.append(sup(function.basis @ step))
        report(
            ("least_squares_policy_iteration", *LEARNING),
            "round %d of LSPI changed Q by %.3g",
            number,
            changes[-1],
        )
        if is_last:
            solvability = evaluation.solvability()
            if solvability is Solvability.CONTRADICTORY:
                return _Run(np.zeros(problem.n_features), changes, solvability)
            return _Run(coordinates.theta_at(point.x), changes, solvability)
        if not point.value < 1e100 or any(sup(point.x - x) <= 1e-9 * sup(step) for _, x in visited):
            break
        visited.append((float(weights @ (point.residual / function.scale) ** 2), point.x))
    # The rounds of a cycle can mirror each other. The first is then taken, and not the one rounding favours.
    least = min((loss for loss, _ in visited), default=0.0)
    best = next((x for loss, x in visited if loss <= (1 + 1e-9) * least), 0 * point.x)
    return _Run(coordinates.theta_at(best), changes)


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
        this is the round with the least weighted squared Bellman residual. If LSPI comes to rest at a
        policy whose equations have no solution, `no_fixed_point` is True as well, and `theta` is 0.

    Warns
    -----
    ConvergenceWarning
        If it does not converge, or there is no fixed point.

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
    run = _iterate(problem, weights, start, as_count("max_iterations", max_iterations))
    if run.solvability is not Solvability.SOLVED:
        message = _FAILURES[run.solvability].format(rounds=len(run.changes))
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Estimate(
        Target(problem.mdp, temperature=problem.temperature),
        problem.q(run.theta),
        np.array(run.changes),
        run.theta,
        converged=run.solvability is Solvability.SOLVED,
        no_fixed_point=run.solvability is Solvability.CONTRADICTORY,
    )
