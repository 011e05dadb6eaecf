"""The public calls for weighted L_p projections."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_constraints, as_exponent, as_features, as_vector, as_weights, owned
from lpmdp._numerics.norms import row_scale
from lpmdp._numerics.rank import NEARLY_DEPENDENT
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold
from lpmdp.errors import ConvergenceWarning
from lpmdp.solvers.projection.on_span import Projection, SpanProjector
from lpmdp.typing import Array, Constraints, Matrix, MatrixLike

if TYPE_CHECKING:
    from lpmdp.solvers.projection.constrained import ConstrainedProjector


class Projector:
    """Project many targets on the same features, by calling this object on each.

    It conditions the features once and starts from its last answer, so a loop is faster than with `project`.

    Parameters
    ----------
    features : array_like or sparse array
        One row per entry of the target and one column per feature, dense or sparse. A vector is one column.
    p : float
        The exponent of the norm: any real number from 1 up, or `math.inf`.
    weights : array_like, optional
        One positive weight per entry of the target. They are scaled to sum to 1. None is uniform.
    method : str, default "auto"
        "cvxpy" solves a convex program, and "newton" is several times faster. Both answers get the same
        proof. "auto" takes CVXPY up to 5,000 rows and about 50 features that share rows.
    constraints : callable, optional
        A function `constraints(theta, fitted)` from two CVXPY expressions to a list of convex constraints,
        such as `[cp.diff(fitted) >= 0, cp.abs(theta) <= 5]`. The method "newton" cannot honour them.

    Examples
    --------
    >>> projector = Projector([1, 1, 1], p=2)
    >>> [projector(target).theta.round(9) for target in ([0, 0, 3], [1, 2, 3])]
    [array([1.]), array([2.])]
    """

    def __init__(
        self,
        features: MatrixLike,
        p: float,
        weights: ArrayLike | None = None,
        method: str = "auto",
        *,
        constraints: Constraints | None = None,
    ) -> None:
        self._projector = _on_features(owned(as_features(features)), p, weights, method, constraints)

    def __call__(self, target: ArrayLike) -> Projection:
        """Project one target.

        Parameters
        ----------
        target : array_like
            The vector to approximate.

        Returns
        -------
        Projection
            The fit and the proof of its distance, as from `project`.
        """
        return _project(self._projector, as_vector("target", target, len(self._projector.span.scale)))


def projector_for(
    span: Span,
    p: float,
    method: str,
    constraints: Constraints | None,
    offset: Array | None = None,
    once: bool = False,
) -> SpanProjector | ConstrainedProjector:
    """The projector on a span, or on the part of it that constraints on offset + fit allow.

    Constraints are read again for each target, unless the projector is used only `once`.
    """
    if constraints is None:
        return SpanProjector(span, p, method)
    from lpmdp.solvers.projection.constrained import ConstrainedProjector

    return ConstrainedProjector(span, p, method, constraints, offset, once)


def _on_features(
    features: Matrix, p: float, weights: Any, method: str, constraints: Any, once: bool = False
) -> Any:
    p, constraints = as_exponent(p), as_constraints(constraints)
    span = Span(features, row_scale(as_weights(weights, features.shape[0]), p))
    return projector_for(span, p, method, constraints, once=once)


def _project(projector: SpanProjector | ConstrainedProjector, target: Array) -> Projection:
    found = projector.fit_precisely(Twofold.of(target))
    if projector.has_open_gap(found, target):
        ends = f"{found.lower_bound:.7g} and {found.distance:.7g}"
        cause = (
            NEARLY_DEPENDENT if projector.span.is_ill_conditioned else "a constraint may have a kink there"
        )
        message = f"the gap is open, and the least distance lies between {ends}: {cause}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return found


def project(
    target: ArrayLike,
    features: MatrixLike,
    p: float,
    weights: ArrayLike | None = None,
    method: str = "auto",
    *,
    constraints: Constraints | None = None,
) -> Projection:
    """Find the theta that brings `features @ theta` closest to a target in a weighted L_p norm.

    The norm is (sum_i w_i |x_i|^p)^(1/p), and at p = inf it is max |x_i|, whatever the weights. The answer is
    accepted only if a dual vector proves its distance to a relative 1e-8, or to the rounding of the data.
    Under affine or smooth constraints it is feasible to rounding, and proven to 1e-6.

    Parameters
    ----------
    target : array_like
        The vector to approximate, such as `solve(mdp, temperature).q`.
    features : array_like or sparse array
        One row per entry of the target and one column per feature, dense or sparse. A vector is one column.
    p : float
        The exponent of the norm: any real number from 1 up, or `math.inf`.
    weights : array_like, optional
        One positive weight per entry of the target. They are scaled to sum to 1. None is uniform.
    method : str, default "auto"
        "cvxpy" solves a convex program, and "newton" is several times faster. Both answers get the same
        proof. "auto" takes CVXPY up to 5,000 rows and about 50 features that share rows.
    constraints : callable, optional
        A function `constraints(theta, fitted)` from two CVXPY expressions to a list of convex constraints,
        such as `[cp.diff(fitted) >= 0, cp.abs(theta) <= 5]`. The method "newton" cannot honour them.

    Returns
    -------
    Projection
        The coefficients `theta`, the `fitted` vector, its `distance`, and a proven `lower_bound` on any
        distance.

    Raises
    ------
    InfeasibleError
        If no theta meets the constraints.
    NumericalError
        If the distance cannot be proven, although the features are not nearly dependent. The best projection
        found is attached as `partial`.

    Warns
    -----
    ConvergenceWarning
        If nearly dependent features keep the two ends of the distance apart. The fit is then no worse than a
        truncated singular value decomposition gives, and `lower_bound` may be 0. Also if a constraint
        with a kink keeps them more than 1e-6 apart.

    Examples
    --------
    >>> project([0, 0, 1], [1, 1, 1], p=3).theta.round(8)
    array([0.41421356])
    """
    target = as_vector("target", target)
    return _project(
        _on_features(as_features(features, len(target)), p, weights, method, constraints, True), target
    )
