"""One block of coupled columns at p = 1 and inf, where the fit is a linear program."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import is_sparse, spread_out, sup
from lpmdp._numerics.norms import conjugate, norm
from lpmdp._numerics.span import Block
from lpmdp.solvers.descent.ceilings import norm_ceiling
from lpmdp.solvers.descent.continuation import follow, stages_from
from lpmdp.solvers.descent.interior import central_path
from lpmdp.solvers.descent.newton_system import Solve, cholesky_solver
from lpmdp.solvers.projection.coupled import BlockFit, LinearResidual, feasible_dual
from lpmdp.typing import Array

_GAP, _MOST_LATE_STEPS = 1e-11, 7
_COSTLY_COLUMNS = 48  # from here a dense Hessian is most of a step's time
_SCOUTING_POWER = 32.0


def _rough_solver(basis: Array, bend: Array) -> Solve | None:
    """From a cheaper Hessian, for an orthonormal basis. Later steps make up for its error."""
    columns = basis.shape[1]
    cutoff = 1e-4 * np.partition(bend, -columns)[-columns]
    if 2 * len(kept := np.flatnonzero(bend > cutoff)) <= len(bend):
        return cholesky_solver(weighted_gram(basis, bend[kept], kept), bend[bend <= cutoff].mean())
    if bend.max() < 3e4 * np.median(bend):
        return cholesky_solver(weighted_gram(basis, bend.astype(np.float32)).astype(float), 0.0)
    return None


def _careful_solver(basis: Array, bend: Array) -> Solve:
    """From a QR factor. The Hessian itself would lose the directions that nearly tied rows leave soft."""
    rows = np.argsort(-bend)
    factor = np.linalg.qr(basis[rows] * np.sqrt(bend[rows, None]), mode="r")
    return lambda right: lapack.dpotrs(factor, right)[0]


def _proven(function: LinearResidual, dual: Array, residual: Array, p: float) -> float:
    """About the lower bound that a dual will prove, once what is left of basis' dual has been charged."""
    reach = 2 * norm(residual, p) * (1.0 if p == 1 else math.sqrt(len(residual)))
    leftover = float(np.linalg.norm(function.transposed @ dual))
    return (float(dual @ residual) - leftover * reach) / (norm(dual, conjugate(p)) or 1.0)


def _on_rows(
    function: LinearResidual,
    start: Array,
    p: float,
    solver: Callable[[Array, Array], Solve | None] | None = None,
) -> BlockFit:
    """Rounding can spoil the last duals while the fits still gain, so the best of each is kept."""
    upper, x, lower, dual, late_steps = math.inf, start, 0.0, 0 * function.target, 0
    for iterate in central_path(function, norm_ceiling(p), start, solver and partial(solver, function.basis)):
        residual = iterate.point.residual
        if (value := norm(residual, p)) < upper:
            upper, x = value, iterate.point.x
        gap = iterate.gap * (len(residual) if p == 1 else 1) / value
        if gap > 1e-7 or iterate.solve is None:
            continue
        duals = [iterate.dual]
        if gap < 1e-9:
            duals.append(feasible_dual(function, iterate.dual, iterate.bend, iterate.solve, p)[0])
        for trial in duals:
            if (proven := _proven(function, trial, residual, p)) > lower:
                lower, dual = proven, trial
        if (gap <= _GAP and lower >= upper * (1 - 1e-9)) or (late_steps := late_steps + 1) > _MOST_LATE_STEPS:
            break
    return BlockFit(x, dual)


def _on_largest_rows(function: LinearResidual, count: int) -> BlockFit | None:
    """At p = inf only the largest residuals count, and a cheap fit at a moderate p shows where they are."""
    basis, target = function.basis, function.target
    *_, (_, _, point, _) = follow(
        function, np.zeros(basis.shape[1]), stages_from(_SCOUTING_POWER, 0.4), final=0.1
    )
    chosen = (sizes := np.abs(point.residual)) > 0.85 * point.largest
    chosen[:: 2 * len(target) // count] = True  # so that no direction is left free
    for _ in range(3):
        chosen[np.argpartition(np.where(chosen, 0.0, sizes), -count)[-count:]] = True
        if 2 * len(rows := np.flatnonzero(chosen)) > len(target):
            break
        fit = _on_rows(LinearResidual(basis[rows], target[rows]), point.x, math.inf)
        if sup(sizes := np.abs(basis @ fit.x - target)) <= sup(sizes[rows]) * (1 + _GAP):
            return fit._replace(dual=spread_out(fit.dual, rows, len(target)))
    return None


def fit_polyhedral(block: Block, target: Array, p: float, quickly: bool) -> BlockFit:
    """The interior-point method. Working `quickly`, it takes short cuts that may fail."""
    function, (n_rows, n_columns) = LinearResidual(block.basis, target), block.basis.shape
    origin, count = np.zeros(n_columns), 6 * n_columns + 100
    if not quickly:
        return _on_rows(function, origin, p, None if is_sparse(block.basis) else _careful_solver)
    if (
        block.is_whitened
        and p == math.inf
        and n_rows > 8 * count
        and (fit := _on_largest_rows(function, count))
    ):
        return fit
    return _on_rows(
        function, origin, p, _rough_solver if block.is_whitened and n_columns >= _COSTLY_COLUMNS else None
    )
