"""A CVXPY program as Clarabel sees it:  min x.P x / 2 + c.x  subject to  A x + s = b,  with s in a cone.

In this form the data can be rescaled, and the error of a value can be read from the multipliers.
"""

import math
import warnings
from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np

from lpmdp._numerics.matrices import sup
from lpmdp.solvers.conic import solver


class ConeForm:
    """The form of one program.

    Attributes
    ----------
    size, value_size
        The largest entry of b, and the objective that an x of that size suggests.
    error, term_size
        For the last answer, an estimate of how far its value is from the optimum, and the sum of |c x|.
    """

    def __init__(self, program: Any) -> None:
        self.program, self.error, self.term_size = program, math.inf, 0.0
        with warnings.catch_warnings(action="ignore"):  # CVXPY warns of each p-norm, even of an exact one
            self._data, self._chain, self._inverse = program.get_problem_data(cp.CLARABEL, solver_opts={})
        limits = self._data["b"]
        self._is_finite = np.isfinite(limits)
        self.size = float(np.abs(limits[self._is_finite]).max(initial=0.0)) or 1.0
        self.value_size = self.size * self._cost_size(self.size)

    def _error(self, x: Any, s: Any, z: Any) -> float:
        """The duality gap, and what the residuals of the two programs are worth at this answer."""
        data, rows = self._data, self._is_finite
        slope = data["c"] + (data["P"] @ x if "P" in data else 0)
        violation, imbalance = (data["A"] @ x + s - data["b"])[rows], slope + z @ data["A"]
        return float(
            abs(s[rows] @ z[rows]) + np.abs(z[rows]) @ np.abs(violation) + np.abs(imbalance) @ np.abs(x)
        )

    def _cost_size(self, unit: float) -> float:
        curvature = float(abs(self._data["P"]).max()) if "P" in self._data else 0.0
        return max(sup(self._data["c"]), unit * curvature) or 1.0

    def _solve(self, unit: float, settings: dict[str, Any]) -> None:
        cost_unit = 1.0 if unit == 1 else self._cost_size(unit)
        data = self._data | {"b": self._data["b"] / unit, "c": self._data["c"] / cost_unit}
        if "P" in data:
            data["P"] = unit / cost_unit * data["P"]
        found = self._chain.solve_via_data(self.program, data, False, False, settings | {"max_threads": 1})
        x, s, z = unit * np.array(found.x), unit * np.array(found.s), cost_unit * np.array(found.z)
        self.error, self.term_size = self._error(x, s, z), float(np.abs(self._data["c"]) @ np.abs(x))
        kept = {name: getattr(found, name) for name in ("status", "solve_time", "iterations")}
        answer = SimpleNamespace(x=x, s=s, z=z, obj_val=unit * cost_unit * found.obj_val, **kept)
        self.program.unpack_results(answer, self._chain, self._inverse)

    def solve(self, unit: float, settings: dict[str, Any]) -> solver.Status:
        """Solve for x / unit, and leave the answer in the program's variables."""
        return solver.status_after(self.program, lambda: self._solve(unit, settings))
