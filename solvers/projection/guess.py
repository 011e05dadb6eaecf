"""A quick guess of a projection under affine constraints, which tells CVXPY the rows that matter."""

import numpy as np
from scipy import optimize

from lpmdp._numerics.matrices import dense
from lpmdp._numerics.norms import norm, subgradient
from lpmdp.solvers.conic.feasible_set import LocalRows
from lpmdp.solvers.descent.continuation import stages
from lpmdp.typing import Array, Matrix

_MOST_STEPS = 300  # in one stage


def _rule(kind: str, slopes: Array, values: Array) -> dict[str, object]:
    return {"type": kind, "fun": lambda z: -(slopes @ z + values), "jac": lambda _: -slopes}


def constrained_guess(basis: Matrix, residual: Array, p: float, rows: LocalRows) -> Array:
    """The z that SLSQP finds for the least |residual + basis @ z[:rank]|, with p raised in stages."""
    # Its first Hessian is the identity, which in these units is right at p = 2.
    unit = float(np.linalg.norm(dense(basis[:, [0]])))
    basis, slopes = basis / unit, dense(rows.slopes) / unit
    rank, z = basis.shape[1], np.zeros(slopes.shape[1])
    kinds = {"eq": rows.is_equality, "ineq": ~rows.is_equality}
    rules = [
        _rule(kind, slopes[chosen], rows.values[chosen]) for kind, chosen in kinds.items() if chosen.any()
    ]

    def half_square(z: Array, power: float, stretch: float) -> tuple[float, Array]:
        slope = stretch * subgradient(moved := residual + basis @ z[:rank], power)
        length = float(slope @ moved)
        return length**2 / 2, length * np.pad(slope @ basis, (0, len(z) - rank))

    for power in [stage.p for stage in stages(p) if 2 <= stage.p < p] + [p]:
        start = residual + basis @ z[:rank]
        stretch = norm(start, 2) / norm(start, power) if start.any() else 1.0
        options = {"maxiter": _MOST_STEPS, "ftol": 1e-12 if power == p else 1e-4}
        z = optimize.minimize(
            half_square, z, (power, stretch), "SLSQP", True, constraints=rules, options=options
        ).x
    return np.asarray(z / unit)
