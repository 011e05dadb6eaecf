"""The table of minimisers: how each one runs, and what it can do. Everything else asks this table."""

import math
from collections.abc import Callable
from typing import NamedTuple

from lpmdp._arguments.checks import as_choice
from lpmdp.problem import Problem
from lpmdp.solvers.residual.methods import gradient, newton
from lpmdp.solvers.residual.task import Answer, Task

DEFAULT = "newton"
_CONVEX_CONCAVE_PAIRS = 2000  # beyond, one step of convex-concave descent takes many seconds


class Minimizer(NamedTuple):
    """A method, and what to try when its answer does not meet the theorems' premise."""

    run: Callable[[Task], Answer]
    advice: str
    needs_smooth_norm: bool = False  # 1 < p < inf
    takes_step: bool = False
    takes_constraints: bool = False
    bounds_global_minimum: bool = False
    solves_convex_programs: bool = False  # and is therefore slow

    def handles(self, p: float) -> bool:
        """Whether the method works in this norm."""
        return not self.needs_smooth_norm or 1 < p < math.inf


# These three are imported when they run, since SciPy's optimisers and CVXPY are slow to load.
def _lbfgs(task: Task) -> Answer:
    from lpmdp.solvers.residual.methods import lbfgs

    return lbfgs.minimize(task)


def _convex_concave(task: Task) -> Answer:
    from lpmdp.solvers.residual.methods import convex_concave

    return convex_concave.minimize(task)


def _branch_and_bound(task: Task) -> Answer:
    from lpmdp.solvers.residual.methods import branch_and_bound

    return branch_and_bound.minimize(task)


_TRY_NEWTON, _TRY_GLOBAL = (
    "try the solver 'newton', or more starts",
    "try more starts, or the solver 'global'",
)
MINIMIZERS = {
    "gradient": Minimizer(gradient.minimize, _TRY_NEWTON, needs_smooth_norm=True, takes_step=True),
    "lbfgs": Minimizer(_lbfgs, _TRY_NEWTON, needs_smooth_norm=True),
    "newton": Minimizer(newton.minimize, _TRY_GLOBAL),
    "cvxpy": Minimizer(_convex_concave, _TRY_GLOBAL, takes_constraints=True, solves_convex_programs=True),
    "global": Minimizer(
        _branch_and_bound, "try a longer time limit", bounds_global_minimum=True, solves_convex_programs=True
    ),
}


def default_minimizer(problem: Problem) -> str:
    """The method that runs when none is named."""
    return "cvxpy" if problem.constraints else DEFAULT


def minimizer_for(problem: Problem, name: str | None = None) -> str:
    """The minimiser for a certificate. The default gives way to convex-concave descent at p = 1 and inf."""
    if name is None:
        name = default_minimizer(problem)
    has_kinks, is_small = problem.p in (1, math.inf), problem.mdp.n_pairs <= _CONVEX_CONCAVE_PAIRS
    return "cvxpy" if as_choice("solver", name, MINIMIZERS) == DEFAULT and has_kinks and is_small else name
