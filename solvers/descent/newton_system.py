"""Solve the linear system of a Newton step, dense or sparse, for any symmetric Hessian."""

import numpy as np
from scipy import sparse

from lpmdp._numerics.cholesky import cholesky_solver, sparse_solver
from lpmdp._numerics.matrices import dense, is_sparse
from lpmdp.errors import library_failures
from lpmdp.typing import Array, Matrix

LARGEST_DENSE_HESSIAN = 400  # unknowns; up to here the eigenvalues of an indefinite Hessian are affordable


def newton_step(gradient: Array, hessian: Matrix, damping: float = 0.0) -> Array:
    """Solve (H + damping I) step = -g. Negative curvature counts by its size, so the step descends."""
    damping += 1e-15 * abs(float(np.add.reduce(hessian.diagonal()))) + 1e-300
    if solve := cholesky_solver(hessian, damping):
        return solve(-gradient)
    if is_sparse(hessian) and len(gradient) > LARGEST_DENSE_HESSIAN:  # it is indefinite by rounding alone
        return sparse_solver(sparse.csr_array(hessian + damping * sparse.eye_array(len(gradient))))(-gradient)
    if not np.isfinite(matrix := dense(hessian)).all():  # the curvature overflowed, so there is no step
        return np.zeros(len(gradient))
    with library_failures("a Newton step"):
        values, vectors = np.linalg.eigh(matrix)
    sizes = np.abs(values) + damping + 1e-14 * np.abs(values).max()
    return np.asarray(-vectors @ ((gradient @ vectors) / sizes))
