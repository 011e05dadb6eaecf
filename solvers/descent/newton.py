"""Damped Newton steps on the L_p norm of a residual, for projections and Bellman residuals alike."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lpmdp._numerics.matrices import ALL, EPS, dense, is_sparse
from lpmdp.errors import library_failures
from lpmdp.solvers.descent.smooth_norm import Norm, Point, Recorder, Residual
from lpmdp.typing import Array, Matrix

FINAL = 1e-13  # the tolerance of a descent whose answer is returned
LARGEST_DENSE_HESSIAN = 400
_COSTLY_HESSIAN = 500_000  # multiplications; below this a fresh Hessian costs little more than a gradient


def newton_step(gradient: Array, hessian: Matrix, damping: float = 0.0) -> Array:
    """Solve (H + damping I) step = -g. Negative curvature counts by its size, so the step descends."""
    size = len(gradient)
    if is_sparse(hessian) and size > LARGEST_DENSE_HESSIAN and 30 * hessian.nnz < size * size:
        return _sparse_step(gradient, hessian, damping)
    matrix = np.array(dense(hessian) if is_sparse(hessian) else hessian, order="C")
    diagonal = matrix.ravel()[:: size + 1]
    damping += 1e-15 * abs(float(np.add.reduce(diagonal))) + 1e-300
    diagonal += damping
    _, step, failed = lapack.dposv(matrix, -gradient)
    if not failed:
        return np.asarray(step)
    if not np.isfinite(matrix).all():  # the curvature overflowed, so there is no step to take
        return np.zeros(size)
    with library_failures("a Newton step"):
        values, vectors = np.linalg.eigh(matrix)
    sizes = np.abs(values - damping) + damping + 1e-14 * np.abs(values).max()
    return np.asarray(-vectors @ ((gradient @ vectors) / sizes))


@library_failures("a Newton step")
def _sparse_step(gradient: Array, hessian: Matrix, damping: float) -> Array:
    """Conjugate gradients where they converge fast, and sparse LU, which then fills in little, elsewhere."""
    from scipy.sparse.linalg import cg, splu

    identity = sparse.eye_array(len(gradient))
    matrix = sparse.csr_array(hessian + (damping + 1e-14 * hessian.diagonal().max() + 1e-300) * identity)
    jacobi = sparse.diags_array(1 / matrix.diagonal())
    with np.errstate(all="ignore"):
        step, unfinished = cg(matrix, -gradient, rtol=1e-10, maxiter=500, M=jacobi)
    if unfinished and (len(gradient) <= 20_000 or not np.isfinite(step).all()):
        options = {"SymmetricMode": True}
        step = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options).solve(-gradient)
    return np.asarray(step)


def _line_search(
    move: Callable[[float], Point], start: Point, decrement: float
) -> tuple[Point, float] | None:
    """Armijo's test on the norm. With few active rows the norm is nearly linear, so the step can grow."""
    length, trial = 1.0, move(1.0)
    if trial.value < start.value * (1 - 0.6 * decrement):
        while length < 1e6 and (longer := move(2 * length)).value < trial.value:
            length, trial = 2 * length, longer
        return trial, length
    for _ in range(60):
        change = trial.value / start.value - 1
        if change < -1e-3 * length * decrement:
            return trial, length
        if length * decrement < EPS / 4:
            break
        length *= min(0.5, max(0.1, 0.5 * length * decrement / (change + length * decrement)))
        trial = move(length)
    return None


class _Curvature:
    """Gives Newton steps. A costly Hessian is kept, with BFGS updates, for as long as it converges fast."""

    def __init__(self, function: Residual, norm: Norm, cutoff: float) -> None:
        self.function, self.norm, self.cutoff = function, norm, cutoff
        self.hessian: Matrix = None
        self.metric: Matrix = None
        self.metric_age = 0
        self.is_fresh, self.exact = True, norm.p != 2
        self.last: tuple[Point, Array, float] | None = None

    def _updated_step(self, point: Point, gradient: Array) -> Array | None:
        assert self.last is not None
        before, old_gradient, old_decrement = self.last
        if self.norm.p * math.log(before.value / point.value) > (1 if self.norm.p != 2 else 12):
            return None
        # Both gradients and the Hessian are brought to the scale of the new point's sum of powers.
        rescale = (before.value / point.value) ** self.norm.p
        moved, turned = point.x - before.x, gradient - rescale * old_gradient
        pushed = rescale * (self.hessian @ moved)
        if min(along := float(moved @ turned), modelled := float(moved @ pushed)) <= 0:
            return None
        self.hessian = (
            rescale * self.hessian
            + turned[:, None] * (turned / along)
            - pushed[:, None] * (pushed / modelled)
        )
        step = newton_step(gradient, self.hessian)
        return step if 0 < -gradient @ step < 0.1 * old_decrement else None

    def length(self, point: Point, step: Array) -> float:
        """How far a step moves the residual over all rows. Q can move much further, along its slow modes."""
        if self.function.is_linear:
            return math.sqrt(step @ step)
        if self.metric is None or self.metric_age > 10:
            ones = np.ones(len(point.residual))
            self.metric, self.metric_age = self.function.hessian(point, ALL, ones, ones, exact=False), 0
        return math.sqrt(abs(step @ (self.metric @ step)))

    def _damped_step(self, gradient: Array, inverse_radius: float) -> Array:
        if not inverse_radius or self.metric is None:
            return newton_step(gradient, self.hessian, inverse_radius * math.sqrt(gradient @ gradient))
        self.metric_age += 1
        steepness = math.sqrt(abs(gradient @ newton_step(gradient, self.metric)))
        return newton_step(gradient, self.hessian + (inverse_radius * steepness) * self.metric)

    def step(self, point: Point, inverse_radius: float, reuse: bool) -> tuple[Array, float]:
        """The step, no longer than the radius, and the Newton decrement: twice the relative gain foreseen."""
        rows, slope, bend = self.norm.expansion(point, self.cutoff)
        gradient = self.function.pull_back(point, rows, slope)
        costly = len(slope) * len(gradient) ** 2 > _COSTLY_HESSIAN and isinstance(self.hessian, np.ndarray)
        step = self._updated_step(point, gradient) if reuse and costly and not inverse_radius else None
        self.is_fresh = step is None
        if step is None:
            self.hessian = self.function.hessian(point, rows, slope, bend, self.exact)
            step = self._damped_step(gradient, inverse_radius)
        self.last = point, gradient, -float(gradient @ step)
        return step, self.last[2]


def descend(
    function: Residual,
    norm: Norm,
    point: Point,
    tolerance: float,
    record: Recorder | None = None,
    steps: int = 1000,
) -> tuple[Point, bool]:
    """Step until the Newton decrement is below `tolerance` times the norm's resolution, or is all noise.

    Returns the last point, and whether that happened.
    """
    curvature = _Curvature(
        function, norm, max(0.1 * tolerance**3, 1e-14) * min(1.0, 1000 / len(point.residual))
    )
    inverse_radius, previous, reuse = 0.0, math.inf, False
    for _ in range(min(steps, 1000 if tolerance <= FINAL else 150)):
        if point.value == 0 or point.value == math.inf:
            return point, point.value == 0
        noise = 4 * EPS + function.noise(point) / point.value
        step, decrement = curvature.step(point, inverse_radius, reuse)
        if not decrement > 0:
            return point, decrement > -noise

        def move(length: float, x: Array = point.x, step: Array = step) -> Point:
            return norm.at(function, x + length * step)

        damping = inverse_radius and inverse_radius * curvature.length(point, step)
        # A step this short, on the scale at which the norm bends, leaves no error to speak of.
        short = step @ step <= 1e-11 * len(point.residual) * norm.bend_width(point) ** 2
        done = damping < 0.1 and (short or decrement <= tolerance * norm.resolution(point))
        if done or decrement <= noise:
            # The norm cannot judge so small a step, so the decrement does: it must keep falling.
            trial = move(1.0)
            if taken := trial.value <= point.value * (1 + min(noise, 1e-3)):
                point = trial
            stalled = not taken or decrement > previous / 2
            if done or (stalled and not inverse_radius and curvature.is_fresh):
                return point, True
            inverse_radius, previous, reuse = 0.0, decrement, not stalled
            continue
        if (found := _line_search(move, point, decrement)) is None:
            if curvature.is_fresh:
                return point, decrement <= 1e3 * noise
            reuse = False
            continue
        # Gauss-Newton steps are the better ones while the residual falls fast.
        curvature.exact = norm.p != 2 or found[0].value > 0.9 * point.value
        (point, length), previous = found, math.inf
        reuse = length >= 1
        if length < 0.3:
            inverse_radius = 0.3 / (length * curvature.length(point, step) or 1.0)
        elif length >= 1:
            inverse_radius = inverse_radius / (10 * length) if damping > 1e-3 * length else 0.0
        if record:
            record(point)
    return point, decrement <= 1e-8 and damping < 0.1
