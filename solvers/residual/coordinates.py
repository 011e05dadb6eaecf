"""The coordinates in which the minimisers work: well conditioned, and centred where Q is very large."""

from dataclasses import replace

import numpy as np

from lpmdp._bellman.precise_backups import local_model
from lpmdp._bellman.scales import is_coarse
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.twofold import Twofold
from lpmdp.problem import Problem
from lpmdp.solvers.descent.smooth_norm import Norm
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.solvers.residual.starts import policy_iteration_start
from lpmdp.typing import Array

_MOST_MOVES = 12  # each gains some thirteen digits, and values stay below 1e150
_HARMLESS_CONDITION = 1e3  # the features' cancellation is covered by the other margins up to here
_HARMLESS_NOISE = 1e-10  # of the residual; a minimiser needs no more digits than that


class Coordinates:
    """theta = origin + shift, with features @ shift = basis @ x. `function` is the residual in x."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.span = problem, problem.plain_span
        self.function = BellmanResidual(
            problem.mdp, self.span.joint_basis, problem.temperature, problem.scale
        )
        self.origin = Twofold.of(np.zeros(problem.n_features))
        if problem.offset is not None:
            self._recentre()
        self._move_origin()

    def _recentre(self) -> None:
        model = local_model(self.problem.mdp, self.problem.precise_q(self.origin))
        self.function = replace(self.function, mdp=model.mdp, advantage=model.advantage)

    def _move_origin(self) -> None:
        """Where Q is so large that its rounding hides the residual, work relative to a rough answer."""
        problem, mdp = self.problem, self.problem.mdp
        magnified = max(1.0, self.span.condition / _HARMLESS_CONDITION)
        noise = (
            EPS * mdp.horizon * (max(sup(mdp.rewards), sup(self.function.mdp.rewards)) + problem.temperature)
        )
        for move in range(_MOST_MOVES):
            if not (
                (move == 0 and magnified > 1) or is_coarse(mdp, problem.temperature, mdp.horizon * noise)
            ):
                return
            x = policy_iteration_start(self.function, self.span, self.x_of(None))
            point = Norm(problem.p).at(self.function, x)
            if (noise := magnified * self.function.noise(point)) <= _HARMLESS_NOISE * point.value:
                return
            self.origin = (self.origin + self.span.theta_for(x)).taken_as_exact()
            self._recentre()

    def shift_of(self, theta: Array | None) -> Array:
        """theta less the origin. None is the origin itself."""
        return np.zeros(self.problem.n_features) if theta is None else (-self.origin + theta).high

    def x_of(self, theta: Array | None) -> Array:
        """The coordinates of a theta. None is the origin."""
        if theta is None:
            return np.zeros(self.span.joint_basis.shape[1])
        return self.span.coordinates_of(self.problem.features @ self.shift_of(theta))

    def theta_at_shift(self, shift: Array) -> Array:
        """The origin plus a shift."""
        return self.origin.high + (self.origin.low + shift)

    def theta_at(self, x: Array) -> Array:
        """The theta with these coordinates."""
        return self.theta_at_shift(self.span.theta_for(x))
