"""Starts for models whose best reward lies many steps away, such as RiverSwim.

There a policy that settles for a near reward has a small residual in all but a few states. Its basin is
wide, and holds nearly every random start. These two starts are optimistic instead, and neither sees Q*.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from lpmdp._bellman.backups import greedy_pairs
from lpmdp._bellman.scales import is_forbidden
from lpmdp._numerics.matrices import ALL
from lpmdp.mdp import MDP
from lpmdp.solvers.descent.newton_system import newton_step
from lpmdp.solvers.descent.smooth_norm import Bending, Norm, Point
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

_NEAR = 4  # steps
_STAGES, _STEPS_PER_STAGE = 7, 8  # a start needs the right basin, not an accurate answer


def steps_to_best_reward(mdp: MDP) -> Array | None:
    """By state, the fewest steps to the largest reward. None if all states are near it, as in a Garnet."""
    if mdp.n_states <= _NEAR + 1:
        return None
    from scipy.sparse.csgraph import dijkstra

    moves = mdp.successors
    graph = sparse.csr_array((moves.data, moves.indices, moves.indptr[mdp.first_pairs]), (mdp.n_states,) * 2)
    goals = np.unique(mdp.pair_states[mdp.rewards == mdp.rewards.max()])
    towards, away = (
        dijkstra(links, indices=goals, unweighted=True, min_only=True) for links in (graph.T, graph)
    )
    depth = max(steps[np.isfinite(steps)].max() for steps in (towards, away))
    return np.minimum(towards, mdp.n_states) if depth > max(_NEAR, math.log(mdp.n_states)) else None


def goal_seeking_start(function: BellmanResidual, mdp: MDP, steps: Array) -> Array:
    """The least-squares fit of the policy that heads for the largest reward."""
    ahead = mdp.successors @ steps
    ahead[mdp.rewards == mdp.rewards.max()] = -1
    ahead[is_forbidden(mdp)] = np.inf
    # With the other actions out of reach the residual is linear, and one Gauss-Newton step minimises it.
    barred = np.full(mdp.n_pairs, -1e200)
    chosen = greedy_pairs(mdp, -ahead)
    barred[chosen] = function.preferences(np.zeros(mdp.n_pairs))[chosen]
    linear, norm = replace(function, scale=np.ones(mdp.n_pairs), advantage=barred), Norm(2.0)
    point = norm.at(linear, np.zeros(function.basis.shape[1]))
    return linear.full_step(norm, point, Bending.NONE)[0] if point.value else point.x


def upper_envelope_start(function: BellmanResidual, x: Array) -> Array:
    """A rough answer of the approximate linear program: the least Q with Q >= F Q.

    That program is convex, and its answer is near Q* whenever the features are. It is solved here by
    Newton steps on sum Q plus a penalty on the positive part of F Q - Q, whose kink is sharpened in stages.
    """
    mdp, norm, ones = function.mdp, Norm(2.0), np.ones(function.mdp.n_pairs)
    function, price = replace(function, scale=ones), mdp.horizon * mdp.n_pairs  # no multiplier is larger
    slope, width = ones @ function.basis, norm.at(function, x).largest * math.sqrt(mdp.horizon)
    for _ in range(_STAGES if width else 0):
        smooth = function.softened(50 * width)

        def cost(
            at: Array, smooth: BellmanResidual = smooth, width: float = width
        ) -> tuple[float, Point, Array]:
            point = norm.at(smooth, at)
            root, sizes = np.hypot(point.residual, width), np.abs(point.residual)
            positive = np.maximum(point.residual, 0) + width * (width / (root + sizes)) / 2
            return float(slope @ at + price * positive.sum()), point, positive

        value, point, positive = cost(x)
        for _ in range(_STEPS_PER_STAGE):
            root = np.hypot(point.residual, width)
            first, second = price * positive / root, price * (width / root) ** 2 / (2 * root)
            gradient = slope + smooth.pull_back(point, ALL, first)
            step = newton_step(gradient, smooth.hessian(point, ALL, first, second, Bending.EXACT))
            if not -gradient @ step > 0.01 * width * price / math.sqrt(mdp.horizon):
                break
            trials = (cost(x + step / 3**shortenings) for shortenings in range(25))
            if (better := next((trial for trial in trials if trial[0] < value), None)) is None:
                break
            value, point, positive = better
            x = point.x
        width /= 10
    return x
