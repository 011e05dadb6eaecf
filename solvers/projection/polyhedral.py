"""One block of coupled columns at p = 1 and inf, where the fit is a linear program."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.linalg import lapack

from lpmdp._numerics.cholesky import Solve, cholesky_solver
from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import is_sparse, spread_out, sup
from lpmdp._numerics.norms import conjugate, norm
from lpmdp._numerics.span import Block
from lpmdp.solvers.descent.ceilings import norm_ceiling
from lpmdp.solvers.descent.continuation import follow, stages_from
from lpmdp.solvers.descent.interior import Iterate, central_path
from lpmdp.solvers.descent.smooth_norm import Point
from lpmdp.solvers.projection.coupled import BlockFit, LinearResidual, feasible_dual
from lpmdp.typing import Array

_GAP, _MOST_LATE_STEPS = 1e-10, 7
_COSTLY_COLUMNS = 48  # from here a dense Hessian is most of a step's time
_SCOUTING_POWER, _SETTLED_GAPS = 32.0, (0.03, 0.002)
_Solver = Callable[[Array, Array], Solve | None]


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


def _path(
    function: LinearResidual, start: Array, p: float, solver: _Solver | None = None
) -> Iterator[Iterate]:
    return central_path(function, norm_ceiling(p), start, solver and partial(solver, function.basis))


def _end_of(path: Iterator[Iterate], function: LinearResidual, p: float) -> BlockFit:
    """Rounding can spoil the last duals while the fits still gain, so the best of each is kept."""
    upper, x, lower, dual, late_steps = (
        math.inf,
        np.zeros(function.basis.shape[1]),
        0.0,
        0 * function.target,
        0,
    )
    for iterate in path:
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
    chosen &= 3 * chosen.sum() < len(target)  # a residual that is flat all over says nothing
    chosen[:: 2 * len(target) // count] = True  # so that no direction is left free
    for _ in range(3):
        chosen[np.argpartition(np.where(chosen, 0.0, sizes), -count)[-count:]] = True
        if 2 * len(rows := np.flatnonzero(chosen)) > len(target):
            break
        part = LinearResidual(basis[rows], target[rows])
        fit = _end_of(_path(part, point.x, math.inf), part, math.inf)
        if sup(sizes := np.abs(basis @ fit.x - target)) <= sup(sizes[rows]) * (1 + _GAP):
            return fit._replace(dual=spread_out(fit.dual, rows, len(target)))
    return None


def _on_smallest_rows(function: LinearResidual, point: Point, count: int) -> BlockFit | None:
    """At p = 1 the rows whose signs are settled act as one row (Portnoy and Koenker's device)."""
    basis, target = function.basis, function.target
    signs, chosen = np.sign(point.residual), np.zeros(len(target), bool)
    chosen[np.argpartition(np.abs(point.residual), count)[:count]] = True
    for _ in range(3):
        rows, others = np.flatnonzero(chosen), signs * ~chosen
        merged = LinearResidual(
            np.vstack([basis[rows], others @ basis]), np.append(target[rows], others @ target)
        )
        fit = _end_of(_path(merged, point.x, 1), merged, 1)
        if not (flipped := others * (basis @ fit.x - target) < 0).any():
            return fit._replace(dual=spread_out(fit.dual[:-1], rows, len(target)) + fit.dual[-1] * others)
        if flipped.sum() > count:
            break
        chosen |= flipped
    return None


def _roughly(path: Iterator[Iterate], p: float, gap: float) -> Point | None:
    """The next point of the central path whose relative gap is small enough."""
    for iterate in path:
        if iterate.gap <= gap * (np.abs(iterate.point.residual).mean() if p == 1 else iterate.point.largest):
            return iterate.point
    return None


def _quick_solver(block: Block) -> _Solver | None:
    return _rough_solver if block.is_whitened and block.basis.shape[1] >= _COSTLY_COLUMNS else None


def central_start(block: Block, target: Array, p: float) -> Array | None:
    """A start from which Newton's method needs only a few steps at a large p, unless the path breaks down."""
    path = _path(LinearResidual(block.basis, target), np.zeros(block.basis.shape[1]), p, _quick_solver(block))
    return point.x if (point := _roughly(path, p, 1e-3 / p)) else None


def fit_polyhedral(block: Block, target: Array, p: float, quickly: bool) -> BlockFit:
    """The fit at p = 1 or inf. Working `quickly`, it takes short cuts that may fail."""
    function, (n_rows, n_columns) = LinearResidual(block.basis, target), block.basis.shape
    solver = _quick_solver(block) if quickly else None if is_sparse(block.basis) else _careful_solver
    path, count = _path(function, np.zeros(n_columns), p, solver), 6 * n_columns + 100
    if quickly and block.is_whitened and n_rows > 8 * count:
        if p > 1 and (fit := _on_largest_rows(function, count)):
            return fit
        for gap in _SETTLED_GAPS if p == 1 else ():
            point = _roughly(path, p, gap)
            if point and (fit := _on_smallest_rows(function, point, max(count, n_rows // 8))):
                return fit
    return _end_of(path, function, p)
