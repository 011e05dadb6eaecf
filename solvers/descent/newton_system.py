"""Solve the linear system of a Newton step, dense or sparse, for any symmetric Hessian."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lpmdp._numerics.matrices import dense, is_sparse
from lpmdp.errors import library_failures
from lpmdp.typing import Array, Matrix

LARGEST_DENSE_HESSIAN = 400  # unknowns; up to here a dense factorisation beats a sparse one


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
