"""Solve the linear system of a Newton step, dense or sparse, for any symmetric Hessian."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lpmdp._numerics.matrices import dense, is_sparse
from lpmdp.errors import library_failures
from lpmdp.typing import Array, Indices, Matrix

LARGEST_DENSE_HESSIAN = 400  # unknowns; up to here the eigenvalues of an indefinite Hessian are affordable
LARGEST_DENSE_FACTOR = 1200  # unknowns; up to here a dense factorisation beats an iterative or sparse one
_DENSE_AFTER_ALL = 3000  # unknowns; a matrix that is not banded fills in, and sparse LU is then slower
_BANDED_FROM = 200  # unknowns
_MOST_BANDED_WORK = 5000  # terms of a banded factorisation for each entry of the matrix
Solve = Callable[[Array], Array]


def cholesky_solver(matrix: Matrix, shift: Array | float) -> Solve | None:
    """A solver for (matrix + diag(shift)) x = b, or None if that is found not to be positive definite."""
    size = matrix.shape[0]
    if is_sparse(matrix) and size > _BANDED_FROM and 10 * matrix.nnz < size * size:
        if (banded := banded_form(matrix)) is not None:
            return _banded_solver(*banded, shift)
        if size > LARGEST_DENSE_FACTOR and 30 * matrix.nnz < size * size:
            return _sparse_solver(sparse.csr_array(matrix + sparse.diags_array(shift + np.zeros(size))))
    shifted = np.array(dense(matrix), order="C")
    shifted.ravel()[:: size + 1] += shift
    factor, failed = lapack.dpotrf(shifted.T, lower=True, clean=False, overwrite_a=True)
    return None if failed else lambda right: lapack.dpotrs(factor, right, lower=True)[0]


def newton_step(gradient: Array, hessian: Matrix, damping: float = 0.0) -> Array:
    """Solve (H + damping I) step = -g. Negative curvature counts by its size, so the step descends."""
    damping += 1e-15 * abs(float(np.add.reduce(hessian.diagonal()))) + 1e-300
    if solve := cholesky_solver(hessian, damping):
        return solve(-gradient)
    if is_sparse(hessian) and len(gradient) > LARGEST_DENSE_HESSIAN:  # it is indefinite by rounding alone
        return _sparse_solver(sparse.csr_array(hessian + damping * sparse.eye_array(len(gradient))))(
            -gradient
        )
    if not np.isfinite(matrix := dense(hessian)).all():  # the curvature overflowed, so there is no step
        return np.zeros(len(gradient))
    with library_failures("a Newton step"):
        values, vectors = np.linalg.eigh(matrix)
    sizes = np.abs(values) + damping + 1e-14 * np.abs(values).max()
    return np.asarray(-vectors @ ((gradient @ vectors) / sizes))


def banded_form(matrix: Matrix) -> tuple[Array, Indices] | None:
    """The lower band and its order of the unknowns, if it is narrow, as for features that are local."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    matrix = matrix.T if matrix.format == "csc" else matrix
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    position = np.argsort(order)
    columns = np.repeat(position, np.diff(matrix.indptr))
    depths = position[matrix.indices] - columns
    size, width = len(order), int(depths.max(initial=0)) + 1
    if 2 * width > size or size * width**2 > _MOST_BANDED_WORK * max(matrix.nnz, 1e5) or size * width > 5e7:
        return None
    band, lower = np.zeros(size * width), (depths >= 0).nonzero()[0]
    band[(columns * width + depths)[lower]] = matrix.data[lower]
    return band.reshape(size, width).T, order


def _banded_solver(band: Array, order: Indices, shift: Array | float) -> Solve | None:
    band[0] += shift[order] if isinstance(shift, np.ndarray) else shift
    factor, failed = lapack.dpbtrf(band, lower=True, overwrite_ab=True)

    def solve(right: Array) -> Array:
        answer = np.empty(right.shape)
        answer[order] = lapack.dpbtrs(factor, right[order], lower=True)[0]
        return answer

    return None if failed else solve


def _sparse_solver(matrix: Matrix) -> Solve:
    """Conjugate gradients where they converge fast, and a factorisation elsewhere."""
    from scipy.sparse.linalg import cg, splu

    jacobi, solvers = sparse.diags_array(1 / matrix.diagonal()), list[Solve]()

    def by_lu() -> Solve:
        options = {"SymmetricMode": True}
        solve: Solve = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options).solve
        return solve

    @library_failures("a Newton step")
    def solve(right: Array) -> Array:
        if not solvers:
            with np.errstate(all="ignore"):
                answer, unfinished = cg(matrix, right, rtol=1e-10, maxiter=500, M=jacobi)
            if not unfinished or (len(right) > 20_000 and np.isfinite(answer).all()):
                return np.asarray(answer)
            solvers.append(
                (len(right) <= _DENSE_AFTER_ALL and cholesky_solver(matrix.toarray(), 0.0)) or by_lu()
            )
        return solvers[0](right)

    return solve
