"""The one place that calls CVXPY's solver and reads its status, and the cones that several programs share."""

import math
import warnings
from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from lpmdp._bellman.backups import policy_matrix
from lpmdp.mdp import MDP
from lpmdp.typing import Array

# Clarabel's default steps are too long for power and exponential cones.
CAUTIOUS = {"max_step_fraction": 0.8, "min_switch_step_length": 1e-3}
FIRM = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
TIGHT = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}


class Outcome(Enum):
    """How a solve ended. Even SOLVED is only the solver's word: callers recompute what they report."""

    SOLVED = "solved"
    INACCURATE = "inaccurate"
    STOPPED = "stopped"
    INFEASIBLE = "infeasible"
    FAILED = "failed"

    @property
    def has_point(self) -> bool:
        """Whether the variables hold values."""
        return self in (Outcome.SOLVED, Outcome.INACCURATE, Outcome.STOPPED)


_OUTCOMES = {
    "optimal": Outcome.SOLVED,
    "optimal_inaccurate": Outcome.INACCURATE,
    "user_limit": Outcome.STOPPED,
    "infeasible": Outcome.INFEASIBLE,
}


def run(program: Any, **settings: Any) -> Outcome:
    """Solve with Clarabel, from nothing and with these settings alone."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            # With warm_start, CVXPY would keep the last call's settings.
            program.solve(solver=cp.CLARABEL, warm_start=False, max_threads=1, **settings)
        except BaseException as error:
            # A panic in Clarabel's Rust code arrives as a BaseException whose class cannot be imported.
            if isinstance(error, cp.SolverError) or type(error).__name__ == "PanicException":
                return Outcome.FAILED
            raise
    outcome = _OUTCOMES.get(program.status, Outcome.FAILED)
    finite = not outcome.has_point or all(
        np.isfinite(variable.value).all() for variable in program.variables()
    )
    return outcome if finite else Outcome.FAILED


def attempts(program: Any) -> Iterator[Outcome]:
    """Solve with one choice of settings after another, for as long as the caller rejects the answer."""
    for settings in (FIRM, CAUTIOUS | FIRM, TIGHT, CAUTIOUS | TIGHT, {}):
        yield run(program, **settings)


class Form(NamedTuple):
    """A way to state and solve an L_p norm."""

    power_cones: bool
    settings: dict[str, float]


def norm_forms(p: float) -> list[Form]:
    """The forms to try, best first."""
    if p in (1, 2, math.inf):
        return [Form(False, TIGHT), Form(False, {})]
    return [Form(True, CAUTIOUS), Form(False, FIRM)]


def norm_expression(vector: Any, p: float, power_cones: bool = False) -> Any:
    """|vector|_p. Beyond the rational exponents that CVXPY can state, the nearest of 1 and inf."""
    if p > 2**19 or p < 1 + 2**-18:
        return cp.norm_inf(vector) if p > 2 else cp.norm1(vector)
    if p == 2:
        return cp.norm2(vector)
    # The default denominator silently solves p = 1024 for anything up to 2047, and fails above.
    return cp.pnorm(vector, p, approx=False) if power_cones else cp.pnorm(vector, p, max_denom=2**20)


def above_maximum(mdp: MDP, values: Any, q: Any, temperature: float) -> list[Any]:
    """Constraints for values >= V_Q, the soft or hard maximum of `q` over each state's actions.

    The numbers should be near 1. A temperature below the solver's accuracy then counts as 0.
    """
    advantage = q - values[mdp.pair_states]
    if temperature < 1e-7 or mdp.n_pairs == mdp.n_states:
        return [advantage <= 0]
    shares = cp.Variable(mdp.n_pairs)
    by_state = policy_matrix(mdp, np.ones(mdp.n_pairs))
    return [cp.ExpCone(advantage / temperature, np.ones(mdp.n_pairs), shares), by_state @ shares <= 1]


def maximum_shares(constraints: list[Any]) -> Array:
    """The multipliers of `above_maximum` by pair. In each state they are in proportion to a policy."""
    dual = constraints[0].dual_value
    return np.ravel(np.abs(dual[0] if isinstance(constraints[0], cp.ExpCone) else dual))
