"""Solve a CVXPY program, and do not take the solver's word for the answer."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from lpmdp._arguments.checks import require
from lpmdp._numerics.matrices import sup
from lpmdp.errors import InputError, NumericalError
from lpmdp.solvers.conic.cone_form import ConeForm
from lpmdp.solvers.conic.solver import ACCURATE, CAUTIOUS, TIGHT, InfeasibleError, Status, run

_ACCURACY = 1e-6
_SETTINGS = ACCURATE, CAUTIOUS | ACCURATE, TIGHT, CAUTIOUS | TIGHT, dict[str, Any]()


def _value_at_zero(program: Any, otherwise: float) -> float:
    """The scale against which an optimum near 0 is judged."""
    found = [(variable, variable.value) for variable in program.variables()]
    for variable, _ in found:
        variable.save_value(np.zeros(variable.shape))
    size = abs(float(program.objective.value))
    for variable, value in found:
        variable.save_value(value)
    return size if 0 < size < np.inf else otherwise


@np.errstate(all="ignore")
def _fault(program: Any, status: Status, form: ConeForm) -> str | None:
    """What is wrong with the answer that the variables hold, if anything is."""
    if status is not Status.SOLVED:
        return f"the solver's status was '{status.value}'"
    reach = max((sup(variable.value) for variable in program.variables()), default=0.0)
    for number, constraint in enumerate(program.constraints, 1):
        size = max(reach, *(sup(side.value) for side in constraint.args))
        if not (violation := sup(constraint.violation())) <= _ACCURACY * size + 1e-12:
            return f"constraint {number} was violated by {violation:.3g}"
    value, claimed = float(program.objective.value), float(program.solution.opt_val)
    error = form.error + abs(value - claimed)
    is_zero = abs(value) + error <= 1e-9 * max(
        _value_at_zero(program, min(form.value_size, 1.0)), form.term_size
    )
    if not (error <= _ACCURACY * abs(value) or is_zero):
        return f"the objective was {value:.9g}, which may be off by {error:.2g}"
    return None


def solve_program(program: cp.Problem, accept: Callable[[], bool] | None = None) -> float:
    """Solve a convex program with Clarabel, trying several settings until the answer passes a check.

    `program.solve()` returns a poor answer with only a warning, and keeps the settings of its last call. Here
    the constraints, the objective and the duality gap are recomputed, and must be right to 1e-6. A value
    below 1e-9 of its terms, or of the objective at 0, counts as 0. The program is tried as it is, and with
    its constants scaled to 1. That is a check and not a proof, which only `project` gives.

    Parameters
    ----------
    program : cvxpy.Problem
        The program. Its variables hold the answer afterwards.
    accept : callable, optional
        Your own check in place of that one. It is called with no arguments while the variables hold an
        answer, whatever the solver's status, and returns whether to take it.

    Returns
    -------
    float
        The objective at the answer.

    Raises
    ------
    InfeasibleError
        If the solver finds the constraints infeasible.
    InputError
        If the program is not convex by CVXPY's rules, or is unbounded.
    NumericalError
        If no answer passes.

    Examples
    --------
    >>> x = cp.Variable()
    >>> round(solve_program(cp.Problem(cp.Minimize(cp.abs(x - 3)), [x <= 1])), 6)
    2.0
    """
    if not require("program", program, cp.Problem).is_dcp() or program.is_mixed_integer():
        raise InputError(
            "the program is not convex by CVXPY's rules; a Bellman backup can only be bounded above"
        )
    data = [leaf.value for leaf in program.parameters() + program.constants()]
    if any(
        value is None or np.isnan(value.data if sparse.issparse(value) else value).any() for value in data
    ):
        raise InputError("the program holds NaN, or a parameter with no value")
    if not program.variables():
        if run(program) is Status.INFEASIBLE:
            raise InfeasibleError("the program is infeasible")
        return float(program.value)
    statuses, fault = [], None
    form = ConeForm(program)
    for settings, unit in itertools.product(_SETTINGS, dict.fromkeys([1.0, form.size])):
        statuses.append(status := form.solve(unit, settings))
        if accept and status.has_point:
            fault = None if accept() else "the answer was not accepted"
        else:
            fault = _fault(program, status, form)
        if fault is None:
            return float(program.value)
    if not accept and not any(status.has_point for status in statuses):
        if Status.INFEASIBLE in statuses:
            raise InfeasibleError("the program is infeasible")
        if Status.UNBOUNDED in statuses:
            raise InputError("the program is unbounded")
    raise NumericalError(f"CVXPY could not solve the program: {fault}. Scale its data to be near 1")
