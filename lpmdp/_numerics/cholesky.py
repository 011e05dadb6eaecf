"""Solve positive definite systems: dense, banded or sparse, whichever is cheapest."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lpmdp._numerics.matrices import dense, is_sparse
from lpmdp.errors import library_failures
from lpmdp.typing import Array, Indices, Matrix

LARGEST_DENSE_FACTOR = 1200  # unknowns; up to here a dense factorisation beats an iterative or sparse one
_DENSE_AFTER_ALL = 3000  # unknowns; a matrix that is not banded fills in, and sparse LU is then slower
_BANDED_FROM = 200  # unknowns
_MOST_BANDED_WORK = 5000  # terms of a banded factorisation for each entry of the matrix
Solve = Callable[[Array], Array]


def cholesky_solver(matrix: Matrix, shift: Array | float, directly: bool = False) -> Solve | None:
    """A solver for (matrix + diag(shift)) x = b, or None if that is found not to be positive definite.

    Unless it is to solve `directly`, it may iterate, and then takes only one vector at a time.
    """
    size = matrix.shape[0]
    if is_sparse(matrix) and size > _BANDED_FROM and 10 * matrix.nnz < size * size:
        if (banded := banded_form(matrix)) is not None:
            return _banded_solver(*banded, shift)
        if not directly and size > LARGEST_DENSE_FACTOR and 30 * matrix.nnz < size * size:
            return sparse_solver(sparse.csr_array(matrix + sparse.diags_array(shift + np.zeros(size))))
    shifted = np.array(dense(matrix), order="C")
    shifted.ravel()[:: size + 1] += shift
    factor, failed = lapack.dpotrf(shifted.T, lower=True, clean=False, overwrite_a=True)
    return None if failed else lambda right: lapack.dpotrs(factor, right, lower=True)[0]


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


def _banded_factor(band: Array, order: Indices, shift: Array | float) -> Array | None:
    band[0] += shift[order] if isinstance(shift, np.ndarray) else shift
    factor, failed = lapack.dpbtrf(band, lower=True, overwrite_ab=True)
    return None if failed else factor


def _banded_solver(band: Array, order: Indices, shift: Array | float) -> Solve | None:
    if (factor := _banded_factor(band, order, shift)) is None:
        return None

    def solve(right: Array) -> Array:
        answer = np.empty(right.shape)
        answer[order] = lapack.dpbtrs(factor, right[order], lower=True)[0]
        return answer

    return solve


def banded_pivots(matrix: Matrix, shift: float) -> Array | None:
    """The pivot of each unknown in a banded factorisation of matrix + shift I, or None if there is none."""
    if (banded := banded_form(matrix)) is None or (factor := _banded_factor(*banded, shift)) is None:
        return None
    return np.asarray(factor[0, np.argsort(banded[1])] ** 2)


def sparse_solver(matrix: Matrix) -> Solve:
    """Conjugate gradients where they converge fast, and a factorisation elsewhere."""
    from scipy.sparse.linalg import cg, splu

    jacobi, solvers = sparse.diags_array(1 / matrix.diagonal()), list[Solve]()

    def by_lu() -> Solve:
        options = {"SymmetricMode": True}
        solve: Solve = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options).solve
        return solve

    @library_failures("solving a sparse system")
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
