"""The linear systems of a Markov chain: (I - discount * P) x = b."""

import math

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lpmdp._numerics.matrices import dense
from lpmdp.errors import library_failures
from lpmdp.typing import Array, Matrix

DENSE_STATES = 120  # up to here one LU factorisation costs no more than a few sweeps
_SWEEPS_BEFORE_FACTORING = 3000


class ChainSolver:
    """Solves a sequence of such systems, moving to a stronger method once the cheaper one proves slow.

    Sweeps suit chains that mix fast. BiCGSTAB suits those with a few slow modes, on which LU fills in.
    Sparse LU suits the rest: rings, lines and grids at a discount near 1.
    """

    def __init__(self, discount: float, n_states: int) -> None:
        self.discount = discount
        self.small = n_states <= DENSE_STATES
        self.sweeps_left = 0 if self.small else min(_SWEEPS_BEFORE_FACTORING, 4 * n_states)
        self.krylov_works = True

    def sweep(self, chain: Matrix, right: Array, target_span: float, most: int) -> Array:
        """Sum the series of (discount * P)^k b until a term's span is small. Right up to a constant."""
        total, step, next_check, span = right, 0, 2, float(right.max() - right.min())
        while step < most:
            for _ in range(count := min(next_check, most - step)):
                last, total = total, chain @ total
                total *= self.discount
                total += right
            step, previous, span = step + count, span, float(np.ptp(total - last))
            if span <= target_span:
                break
            # The terms shrink by a steady factor, which says when to look again.
            rate = math.log(previous / span) / count
            next_check = math.ceil(min(math.log(span / target_span) / rate, 2 * step)) if rate > 0 else count
        self.sweeps_left -= step
        return total

    def solve(self, chain: Matrix, right: Array) -> Array:
        """Solve one system to many digits. `chain` may be a transposed transition matrix."""
        size = len(right)
        if self.small or not sparse.issparse(chain):
            system = -self.discount * dense(chain)
            system.flat[:: size + 1] += 1
            return np.asarray(lapack.dgesv(system, right)[2])
        from scipy.sparse.linalg import bicgstab, splu

        system = sparse.eye_array(size, format="csr") - self.discount * chain
        if self.krylov_works and (length := math.sqrt(right @ right)):
            # SciPy's breakdown tests are absolute, so the right side is scaled to length 1.
            with np.errstate(all="ignore"):
                guess = bicgstab(system, right / length, x0=np.full(size, 1 / size), rtol=1e-8, maxiter=300)[
                    0
                ]
                if np.linalg.norm(system @ guess - right / length) <= 1e-6:
                    return np.asarray(guess * length)
            self.krylov_works = False
        with library_failures("factorising the policy's chain"):
            return np.asarray(splu(sparse.csc_array(system)).solve(right))
