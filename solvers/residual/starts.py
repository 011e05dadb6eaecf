"""Starting points for the minimisers, made from the model and the features alone."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lpmdp.bellman import largest_step_reward, policy_average, policy_values
from lpmdp.matrices import Array, sup
from lpmdp.solvers.chains import ChainSolver
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.solvers.smooth_norm import Norm, Point
from lpmdp.span import Span


def default_count(method: str, function: BellmanResidual) -> int:
    """Many starts where they are cheap, and where local minima are common: on small problems."""
    pairs, columns = function.basis.shape
    if function.mdp.n_pairs == function.mdp.n_states or function.mdp.discount == 0:
        return 2 if method == "newton" else 1  # the objective is convex
    if method != "newton":
        return 4 if pairs <= 5000 and method != "cvxpy" else 2
    if pairs == columns:
        return 2  # the Jacobian is invertible, so the only stationary point is the exact solution
    return 32 if pairs <= 200 else 12 if pairs <= 1000 else 5 if pairs <= 20_000 else 2


def _gauss_newton_step(function: BellmanResidual, span: Span, point: Point, chains: ChainSolver) -> Array:
    mdp = function.mdp
    if function.basis.shape[1] < mdp.n_pairs:
        return function.full_step(Norm(2.0), point, exact=False)[0]
    # The Jacobian is square, so its own system replaces the normal equations, which would fill in.
    policy = point.state.policy
    values = chains.solve(policy_average(mdp, policy, mdp.kernel), policy_values(mdp, policy, point.residual))
    return np.concatenate(span.least_squares(point.residual + mdp.discount * (mdp.kernel @ values)))


def policy_iteration_start(function: BellmanResidual, span: Span, x: Array) -> Array:
    """The best of some full Gauss-Newton steps: each fits the last one's policy by least squares.

    They may raise the residual on the way, which lets them leave a poor basin. With features that span
    everything this is policy iteration.
    """
    mdp, norm = function.mdp, Norm(2.0)
    function, chains = replace(function, scale=np.ones(mdp.n_pairs)), ChainSolver(mdp.discount, mdp.n_states)
    best = point = norm.at(function, x)
    patience, misses = 30 + mdp.n_states if function.basis.shape[1] == mdp.n_pairs else 4, 0
    while misses < patience and 0 < point.value < 1e100:
        point = norm.at(function, point.x + _gauss_newton_step(function, span, point, chains))
        at_rounding = best.largest <= 20 * function.noise(best)
        misses = 0 if point.value < 0.7 * best.value else misses + (patience if at_rounding else 1)
        best = point if point.value < best.value else best
    return best.x


def starting_points(
    method: str, function: BellmanResidual, span: Span, first: Array, count: int, rng: np.random.Generator
) -> Iterator[Array]:
    """`count` points: `first`, the policy-iteration start, and random ones at every scale that Q can have."""
    # A first-order method's result must be its own work, so it gets no start from Gauss-Newton steps.
    if count > 1 and method not in ("gradient", "lbfgs"):
        # It comes first, since if it is exact the rest are skipped.
        yield policy_iteration_start(function, span, first)
        count -= 1
    yield first
    yield from itertools.islice(_random_points(function, len(first), rng), count - 1)


def _random_points(function: BellmanResidual, length: int, rng: np.random.Generator) -> Iterator[Array]:
    mdp = function.mdp
    reward = largest_step_reward(mdp, function.temperature)
    while True:
        direction = rng.standard_normal(length)
        direction *= reward * (3 * mdp.horizon) ** rng.random() / sup(function.basis @ direction)
        yield direction
        yield -direction
