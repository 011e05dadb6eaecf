"""A linear program  min cost . x  over the cuts so far, which HiGHS solves again from its last basis."""

import highspy
import numpy as np
from scipy import linalg, sparse

from lpmdp._numerics.matrices import EPS, dense, is_sparse, scale_rows, sup
from lpmdp.errors import NumericalError
from lpmdp.solvers.conic.solver import InfeasibleError
from lpmdp.typing import Array, Matrix

_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "solver": "simplex",
    "simplex_scale_strategy": 0,  # the cuts come scaled
    "simplex_dual_edge_weight_strategy": 1,  # Devex, which is cheap to restart
    "infinite_bound": np.inf,
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-8,
    "dual_feasibility_tolerance": 1e-10,
}
_Status = highspy.HighsModelStatus
_WIDER, _SIDES = 100.0, np.array([[-1.0], [1.0]])
_MOST_DENSE_ROWS = 500
_LONGEST_STEP = 1e6  # units; the rounding of a longer one would exceed the tolerance


def reach(x: Array) -> Array:
    """How far from x an optimum is taken to lie at most, in each coordinate."""
    return np.asarray(10 * (np.abs(x) + np.sqrt(np.mean(x**2))))


class CutProgram:
    """Each cut is slopes @ x + value <= 0.

    A box keeps the program bounded while there are few cuts, and grows whenever it decides the answer.
    HiGHS is given the change from the last x, in units of what is violated. So its tolerances shrink with
    the violation, and rewards of mixed scale are met one scale after another.
    """

    def __init__(self, cost: Array, box: float, widest_box: float) -> None:
        self.cost, self.x, self.multipliers = cost, np.zeros(len(cost)), np.zeros(0)
        self._box, self._widest_box, self._unit = box, widest_box, box
        self.is_held_back = False  # whether a longer step or a wider box would lower the cost
        self._slopes: Matrix = None
        self._values = np.zeros(0)
        self._highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._columns, self._cost_unit = np.arange(len(cost), dtype=np.int32), sup(cost) or 1.0
        self._highs.addVars(len(cost), self.x, self.x)
        self._highs.changeColsCost(len(cost), self._columns, cost / self._cost_unit)

    def add(self, slopes: Matrix, values: Array) -> None:
        """Add cuts, each scaled to a largest slope of 1."""
        sizes = dense(abs(slopes).max(axis=1)).ravel()
        sizes[sizes == 0] = 1.0
        slopes = scale_rows(sparse.csr_array(slopes) if is_sparse(slopes) else slopes, 1 / sizes)
        if is_sparse(slopes):
            starts, columns, entries = slopes.indptr[:-1], slopes.indices, slopes.data
        else:
            starts, entries = np.arange(0, slopes.size, slopes.shape[1]), slopes.ravel()
            columns = np.tile(self._columns, len(sizes))
        self._highs.addRows(len(sizes), -np.inf * sizes, sizes, len(entries), starts, columns, entries)
        stack = sparse.vstack if is_sparse(slopes) else np.vstack
        self._slopes = slopes if self._slopes is None else stack([self._slopes, slopes])
        self._values = np.append(self._values, values / sizes)
        self.multipliers = np.append(self.multipliers, np.zeros(len(sizes)))

    def _slacks(self) -> Array:
        return np.asarray(-(self._slopes @ self.x + self._values))

    def _status(self, limits: Array, low: Array, high: Array) -> highspy.HighsModelStatus:
        """Solve for the step in units, with these limits on the cuts and on the step."""
        highs, rows = self._highs, np.arange(len(limits), dtype=np.int32)
        highs.changeRowsBounds(len(rows), rows, np.full(len(rows), -np.inf), limits / self._unit)
        highs.changeColsBounds(len(low), self._columns, low, high)
        highs.run()
        if highs.getModelStatus() not in (_Status.kOptimal, _Status.kInfeasible):
            highs.clearSolver()  # the last basis has become too ill-conditioned to start from
            highs.run()
        return highs.getModelStatus()

    def _run(self) -> bool:
        """Solve inside the box. Returns whether the cuts can be met there."""
        low, high = np.clip((self._box * _SIDES - self.x) / self._unit, -_LONGEST_STEP, _LONGEST_STEP)
        status = self._status(self._slacks(), low, high)
        if status not in (_Status.kOptimal, _Status.kInfeasible):
            raise NumericalError(f"HiGHS ended with the status '{self._highs.modelStatusToString(status)}'")
        return bool(status == _Status.kOptimal)

    def _term_sizes(self) -> Array:
        return np.asarray(abs(self._slopes) @ np.abs(self.x) + np.abs(self._values))

    def _is_infeasible(self) -> bool:
        """Whether the cuts cannot be met anywhere, by more than their rounding."""
        anywhere = np.full(len(self.x), np.inf)
        limits = self._slacks() + 1e-10 * self._term_sizes()
        return bool(self._status(limits, -anywhere, anywhere) == _Status.kInfeasible)

    def widen(self) -> bool:
        """Allow a longer step, or else a wider box. Returns False once neither can grow."""
        if _LONGEST_STEP * self._unit >= self._box:
            self._box *= _WIDER
        self._unit = self._box
        return self._box <= self._widest_box

    def solve(self) -> None:
        """Move `x` to the least cost."""
        self._unit = max(-float(self._slacks().min()), 1e-3 * self._unit)
        while not self._run():
            if self._is_infeasible() or not self.widen():
                raise InfeasibleError("no theta meets the constraints")
        solution = self._highs.getSolution()
        step = np.array(solution.col_value)
        self.x = self.x + self._unit * step
        is_held = (np.abs(step) > 0.99 * _LONGEST_STEP) | (np.abs(self.x) > 0.99 * self._box)
        self.multipliers = self._cost_unit * np.maximum(-np.array(solution.row_dual), 0.0)
        self.is_held_back = sup(self._imbalance(self.multipliers) * is_held) > 1e-13 * sup(self.cost)

    def _imbalance(self, multipliers: Array) -> Array:
        return np.asarray(self.cost + multipliers @ self._slopes)

    def _balanced_multipliers(self) -> Array:
        """Nearly parallel cuts leave HiGHS's multipliers few digits, which one more solve restores."""
        multipliers, rows = self.multipliers.copy(), np.flatnonzero(self.multipliers)
        if 0 < len(rows) <= _MOST_DENSE_ROWS:
            active = dense(self._slopes[rows]).T
            change = linalg.lstsq(active, -self._imbalance(multipliers), lapack_driver="gelsy")[0]
            multipliers[rows] = np.maximum(multipliers[rows] + change, 0.0)
        return multipliers

    def lower_bound(self) -> float:
        """A bound on the cost of every feasible x, from the multipliers and not from the solver's word.

        What they leave of the cost is charged over ten times the size of x.
        """
        slacks = self._slacks()
        slacks += 4 * EPS * self._term_sizes()
        gaps = [
            multipliers @ slacks + np.abs(self._imbalance(multipliers)) @ reach(self.x)
            for multipliers in (self.multipliers, self._balanced_multipliers())
        ]
        return float(self.cost @ self.x - min(gaps))
