"""The settings of CVXPY's solver, and the one place that reads its status."""

import warnings
from collections.abc import Callable
from enum import Enum
from typing import Any

import cvxpy as cp
import numpy as np

from lpmdp._progress import PROGRAMS, PROJECTIONS, report
from lpmdp.errors import InputError

# Clarabel's default steps are too long for power and exponential cones.
CAUTIOUS = {"max_step_fraction": 0.8, "min_switch_step_length": 1e-3}
ACCURATE = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
TIGHT = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}


class InfeasibleError(InputError):
    """No point meets the constraints of a projection or a program."""


class Status(Enum):
    """How a solve ended. Even SOLVED is only the solver's word: callers recompute what they report."""

    SOLVED = "solved"
    INACCURATE = "inaccurate"
    STOPPED = "stopped"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    FAILED = "failed"

    @property
    def has_point(self) -> bool:
        """Whether the variables hold values."""
        return self in (Status.SOLVED, Status.INACCURATE, Status.STOPPED)


_STATUSES = {
    "optimal": Status.SOLVED,
    "optimal_inaccurate": Status.INACCURATE,
    "user_limit": Status.STOPPED,
    "infeasible": Status.INFEASIBLE,
    "unbounded": Status.UNBOUNDED,
}


def status_after(program: Any, solve: Callable[[], object]) -> Status:
    """How a call that solves the program ends."""
    report(PROJECTIONS + PROGRAMS, "CVXPY is solving a program")
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            solve()
        except BaseException as error:
            # A panic in Clarabel's Rust code arrives as a BaseException whose class cannot be imported.
            if isinstance(error, cp.SolverError) or type(error).__name__ == "PanicException":
                return Status.FAILED
            raise
    status = _STATUSES.get(program.status, Status.FAILED)
    finite = not status.has_point or all(
        np.isfinite(variable.value).all() for variable in program.variables()
    )
    return status if finite else Status.FAILED


def run(program: Any, **settings: Any) -> Status:
    """Solve with Clarabel, from nothing and with these settings alone."""
    # With warm_start, CVXPY would keep the last call's settings.
    return status_after(
        program, lambda: program.solve(solver=cp.CLARABEL, warm_start=False, max_threads=1, **settings)
    )
