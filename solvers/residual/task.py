"""What every minimiser is given, and what it returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lpmdp.problem import Problem
from lpmdp.solvers.descent.continuation import Descent
from lpmdp.solvers.residual.coordinates import Coordinates
from lpmdp.solvers.residual.multistart import Multistart, Run
from lpmdp.solvers.residual.starts import StartRule, starting_points
from lpmdp.typing import Array, Schedule


class Answer(NamedTuple):
    """A minimiser's theta, J_p after each of its steps, and a bound on the global minimum if it has one."""

    theta: Array
    converged: bool
    history: list[float]
    lower_bound: float = 0.0


@dataclass(frozen=True)
class Task:
    """The checked arguments of `minimize_residual`, and the tools that the built-in minimisers share."""

    problem: Problem
    theta0: Array | None
    starts: int | None
    rng: np.random.Generator
    max_iterations: int
    schedule: Schedule | None
    gap: float
    time_limit: float
    callback: Callable[[Array], None] | None

    @cached_property
    def coordinates(self) -> Coordinates:
        """The objective in well-conditioned coordinates x."""
        return Coordinates(self.problem)

    @cached_property
    def first_start(self) -> Array:
        """The coordinates of `theta0`, or of the origin."""
        return self.coordinates.x_of(self.theta0)

    @property
    def is_local(self) -> bool:
        """Whether the user gave the only start, and so expects the minimum of its basin."""
        return self.theta0 is not None and (self.starts or 1) == 1

    def starting_points(self, rule: StartRule) -> Iterator[Array]:
        """The starts, as many as were asked for or as the rule says."""
        count = 1 if self.is_local else self.starts
        return starting_points(
            self.problem, self.coordinates.function, self.first_start, rule, count, self.rng
        )

    def multistart(self, descent: Descent) -> Multistart:
        """Runs of this descent in the coordinates x, which report to the callback."""
        callback, theta_at = self.callback, self.coordinates.theta_at
        watch = callback and (lambda x: callback(theta_at(x)))
        return Multistart(self.coordinates.function, self.problem.p, descent, watch)

    def answer(self, run: Run, lower_bound: float = 0.0) -> Answer:
        """The answer for a run in the coordinates x."""
        return Answer(self.coordinates.theta_at(run.point.x), run.converged, run.history, lower_bound)
