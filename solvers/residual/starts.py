"""Starting points for the minimisers, made from the model and the features alone."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lpmdp._bellman.backups import policy_average, policy_values
from lpmdp._bellman.chains import ChainSolver
from lpmdp._bellman.scales import is_forbidden
from lpmdp._numerics.matrices import sup
from lpmdp._numerics.span import Span
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers.descent.newton import AS_GOOD_AS_ZERO
from lpmdp.solvers.descent.smooth_norm import Bending, Norm, Point
from lpmdp.solvers.residual.far_rewards import goal_seeking_start, steps_to_best_reward, upper_envelope_start
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

MANY_PAIRS = 20_000


class StartRule(NamedTuple):
    """A method's default number of starts, and whether it may have starts that Newton steps have fitted.

    By default, up to `extra` starts for far rewards come on top of `total`.
    """

    total: int
    fitted: bool
    extra: int = 0


def is_convex(mdp: MDP) -> bool:
    """Whether the residual is linear in theta, so that J_p is convex."""
    return not mdp.has_choices or mdp.discount == 0


def has_local_minima(function: BellmanResidual) -> bool:
    """With as many features as pairs the Jacobian is invertible, and only the solution is stationary."""
    return not is_convex(function.mdp) and function.basis.shape[1] < function.mdp.n_pairs


def first_order_rule(mdp: MDP) -> StartRule:
    """A first-order method's result must be its own work, so it gets no fitted start."""
    return StartRule(1 if is_convex(mdp) else 4 if mdp.n_pairs <= 5000 else 2, fitted=False)


def _gauss_newton_step(function: BellmanResidual, span: Span, point: Point, chains: ChainSolver) -> Array:
    mdp = function.mdp
    if function.basis.shape[1] < mdp.n_pairs:
        return function.full_step(Norm(2.0), point, Bending.NONE)[0]
    # The Jacobian is square, so its own system replaces the normal equations, which would fill in.
    policy = point.state.policy
    values = chains.solve(policy_average(mdp, policy, mdp.kernel), policy_values(mdp, policy, point.residual))
    return span.coordinates_of(point.residual + mdp.discount * (mdp.kernel @ values))


def policy_iteration_start(function: BellmanResidual, span: Span, x: Array) -> Array:
    """The best of some full Gauss-Newton steps: each fits the last one's policy by least squares.

    They may raise the residual on the way, which lets them leave a poor basin. With features that span
    everything this is policy iteration.
    """
    mdp, norm = function.mdp, Norm(2.0)
    function, chains = replace(function, scale=np.ones(mdp.n_pairs)), ChainSolver(mdp.discount, mdp.n_states)
    best = point = norm.at(function, x)
    patience, misses = 30 + mdp.n_states if function.basis.shape[1] == mdp.n_pairs else 4, 0
    while misses < patience and AS_GOOD_AS_ZERO < point.value < 1e100:
        point = norm.at(function, point.x + _gauss_newton_step(function, span, point, chains))
        at_rounding = best.largest <= 20 * function.noise(best)
        misses = 0 if point.value < 0.7 * best.value else misses + (patience if at_rounding else 1)
        best = point if point.value < best.value else best
    return best.x


def starting_points(
    problem: Problem,
    function: BellmanResidual,
    first: Array,
    rule: StartRule,
    count: int | None,
    rng: np.random.Generator,
) -> Iterator[Array]:
    """The policy-iteration start, `first`, the starts for far rewards, and random ones: `count` in all."""
    span, extra, count = problem.plain_span, 0 if count else rule.extra, count or rule.total
    if fitted := rule.fitted and count > 1:
        # It comes first, since if it is exact the rest are skipped.
        yield policy_iteration_start(function, span, first)
    yield first
    left = count - 1 - fitted
    if fitted and left + extra and has_local_minima(function):
        far = list(itertools.islice(_far_reward_points(problem.mdp, function, span, first), left + extra))
        yield from far
        left -= max(len(far) - extra, 0)
    yield from itertools.islice(random_points(function, rng), left)


def _far_reward_points(mdp: MDP, function: BellmanResidual, span: Span, first: Array) -> Iterator[Array]:
    if (steps := steps_to_best_reward(mdp)) is None:
        return
    yield policy_iteration_start(function, span, goal_seeking_start(function, mdp, steps))
    if mdp.n_pairs <= MANY_PAIRS:
        yield policy_iteration_start(function, span, upper_envelope_start(function, first))


def random_points(function: BellmanResidual, rng: np.random.Generator) -> Iterator[Array]:
    """Points at every scale that Q can have. The features may or may not carry a penalty into the values."""
    mdp, entropy = function.mdp, function.temperature * math.log(function.mdp.n_actions)
    length, ordinary = function.basis.shape[1], mdp.rewards[~is_forbidden(mdp)]
    for reward in itertools.cycle((sup(mdp.rewards) + entropy, sup(ordinary) + entropy)):
        direction = rng.standard_normal(length)
        direction *= reward * (3 * mdp.horizon) ** rng.random() / sup(function.basis @ direction)
        yield direction
        yield -direction
