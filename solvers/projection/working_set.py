"""The ground truth: CVXPY solves a conditioned block from nothing, on a working set of rows.

The other rows enter as one: their norm is at least u.r for any u of dual norm 1. So every program here is
a relaxation, and its answer is accepted only if it is as good over all rows.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from lpmdp._numerics.norms import norm, subgradient
from lpmdp.solvers.conic import expressions, solver
from lpmdp.typing import Array, Matrix

_AGREEMENT = 1e-6


def first_rows(residual: Array, p: float, columns: int) -> Any:
    """The rows with the most curvature, and some spread over the rest so that no direction is left free."""
    size, sizes = max(30, 2 * columns), np.abs(residual)
    chosen = np.full(len(residual), len(residual) <= 1.5 * size)
    if not chosen.any():
        chosen[np.argpartition(sizes * (-1 if p > 2 else 1), size)[:size]] = True
        # Even steps in cumulative curvature reach every peak of a smooth residual, not only the highest.
        mass = np.cumsum((sizes / (sizes.max() or 1.0)) ** np.clip(p - 2, 0, 100) * ~chosen)
        chosen[np.searchsorted(mass, mass[-1] * (np.arange(size // 2) + 0.5) / (size // 2))] = True
    return chosen


def relaxed_rows(basis: Matrix, target: Array, p: float, chosen: Any, guessed: Array) -> tuple[Matrix, Array]:
    """The chosen rows, and one more for the tangent of the others' norm at the residual `guessed`."""
    matrix, goal = basis[rows := np.flatnonzero(chosen)], target[rows]
    if chosen.all():
        return matrix, goal
    tangent = subgradient(np.where(chosen, 0.0, guessed), p)
    stack = sparse.vstack if sparse.issparse(basis) else np.vstack
    return stack([matrix, (tangent @ basis)[None]]), np.append(goal, tangent @ target)


def _solve_relaxation(
    basis: Matrix, target: Array, p: float, chosen: Any, guessed: Array, form: expressions.Form
) -> tuple[Array, float] | None:
    """The relaxation's minimiser, and its value there."""
    matrix, goal = relaxed_rows(basis, target, p, chosen, guessed)
    # Entries of an orthonormal basis are about 1/sqrt(rows), and the solver likes them near 1.
    stretch = 1 / float(abs(basis[np.flatnonzero(chosen)]).max() or 1.0)
    x = cp.Variable(basis.shape[1])
    objective = expressions.norm_expression((stretch * matrix) @ x - goal, p, form.power_cones)
    if not solver.run(cp.Problem(cp.Minimize(objective)), **form.settings).has_point:
        return None
    return stretch * x.value, norm(matrix @ (stretch * x.value) - goal, p)


def _tangent_error(residual: Array, guessed: Array, p: float) -> Array:
    """How far each row's p-th power lies above its tangent at Newton's answer."""
    p, unit = min(p, 1e3), max(norm(residual, np.inf), norm(guessed, np.inf))
    new, old = residual / unit, guessed / unit
    return np.asarray(
        np.abs(new) ** p - np.abs(old) ** (p - 1) * (np.abs(old) + p * np.sign(old) * (new - old))
    )


def solve_conic(basis: Matrix, target: Array, p: float, guess: Array) -> Array | None:
    """CVXPY's minimiser of |basis @ x - target|_p, or None if it finds none that is good over all rows.

    `guess` is Newton's answer. It names the first rows, the tangent, and the value that CVXPY has to match.
    """
    guessed = basis @ guess - target
    goal = norm(guessed, p)
    best, best_value = None, goal * (1 + 1e3 * _AGREEMENT)
    for form in expressions.norm_forms(p):
        chosen = first_rows(guessed, p, basis.shape[1])
        while found := _solve_relaxation(basis, target, p, chosen, guessed, form):
            x, relaxed = found
            residual = basis @ x - target
            # Matching Newton's answer is not enough, since that may be wrong.
            if (value := norm(residual, p)) <= min(goal, relaxed) * (1 + _AGREEMENT):
                return x
            if value < best_value:
                best, best_value = x, value
            if chosen.all() or relaxed > goal * (1 + _AGREEMENT):
                break  # the solver is at fault, not the choice of rows
            ranked = np.argsort(np.where(chosen, -np.inf, _tangent_error(residual, guessed, p)))
            chosen[ranked[-int(chosen.sum()) :]] = True
    return best
