"""Starting points for the minimisers, made from the model and the features alone."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lpmdp._bellman.backups import policy_average, policy_values
from lpmdp._bellman.chains import ChainSolver
from lpmdp._bellman.scales import is_forbidden
from lpmdp._numerics.matrices import sup
from lpmdp._numerics.span import Span
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers.descent.smooth_norm import Norm, Point
from lpmdp.solvers.residual.far_rewards import goal_seeking_start, steps_to_best_reward, upper_envelope_start
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

_MANY_PAIRS = 20_000


def _is_convex(mdp: MDP) -> bool:
    return mdp.n_pairs == mdp.n_states or mdp.discount == 0


def _has_local_minima(function: BellmanResidual) -> bool:
    """With as many features as pairs the Jacobian is invertible, and only the solution is stationary."""
    return not _is_convex(function.mdp) and function.basis.shape[1] < function.mdp.n_pairs


def default_count(method: str, function: BellmanResidual) -> int:
    """Many starts where they are cheap, and where local minima are common: on small problems."""
    pairs = function.mdp.n_pairs
    if _is_convex(function.mdp):
        return 2 if method == "newton" else 1
    if method != "newton":
        return 4 if pairs <= 5000 and method != "cvxpy" else 2
    if not _has_local_minima(function):
        return 2
    return 32 if pairs <= 200 else 12 if pairs <= 1000 else 5 if pairs <= _MANY_PAIRS else 2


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
    method: str,
    problem: Problem,
    function: BellmanResidual,
    first: Array,
    count: int | None,
    rng: np.random.Generator,
) -> Iterator[Array]:
    """`count` points: the policy-iteration start, `first`, the starts for far rewards, and random ones."""
    span, is_default, count = problem.plain_span, count is None, count or default_count(method, function)
    # A first-order method's result must be its own work, so it gets no start from Newton steps.
    fitted = count > 1 and method not in ("gradient", "lbfgs")
    if fitted:
        # It comes first, since if it is exact the rest are skipped.
        yield policy_iteration_start(function, span, first)
    yield first
    count -= 1 + fitted
    extra = 2 if is_default and method == "newton" else 0
    if fitted and count + extra and _has_local_minima(function):
        far = list(itertools.islice(_far_reward_points(problem.mdp, function, span, first), count + extra))
        yield from far
        count -= 0 if extra else len(far)
    yield from itertools.islice(_random_points(function, len(first), rng), count)


def _far_reward_points(mdp: MDP, function: BellmanResidual, span: Span, first: Array) -> Iterator[Array]:
    if (steps := steps_to_best_reward(mdp)) is None:
        return
    yield policy_iteration_start(function, span, goal_seeking_start(function, mdp, steps))
    if mdp.n_pairs <= _MANY_PAIRS:
        yield policy_iteration_start(function, span, upper_envelope_start(function, first))


def _random_points(function: BellmanResidual, length: int, rng: np.random.Generator) -> Iterator[Array]:
    """Points at every scale that Q can have. The features may or may not carry a penalty into the values."""
    mdp, entropy = function.mdp, function.temperature * math.log(function.mdp.n_actions)
    ordinary = mdp.rewards[~is_forbidden(mdp)]
    for reward in itertools.cycle((sup(mdp.rewards) + entropy, sup(ordinary) + entropy)):
        direction = rng.standard_normal(length)
        direction *= reward * (3 * mdp.horizon) ** rng.random() / sup(function.basis @ direction)
        yield direction
        yield -direction
