"""The public calls for weighted L_p projections."""

import warnings
from typing import Any

from lpmdp._arguments.checks import as_exponent, as_features, as_vector, as_weights, owned
from lpmdp._numerics.norms import row_scale
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold
from lpmdp.errors import ConvergenceWarning
from lpmdp.solvers.projection.on_span import NEARLY_DEPENDENT, Projection, SpanProjector
from lpmdp.typing import Array, Matrix


class Projector:
    """Projects many targets on the same features: conditions them once, and starts from the last answer.

    The arguments are those of `project`.

    >>> projector = Projector([1, 1, 1], p=2)
    >>> [projector(target).theta.round(9) for target in ([0, 0, 3], [1, 2, 3])]
    [array([1.]), array([2.])]
    """

    def __init__(self, features: Any, p: float, weights: Any = None, method: str = "auto") -> None:
        self._projector = _on_features(owned(as_features(features)), p, weights, method)

    def __call__(self, target: Any) -> Projection:
        """Project one target."""
        return _project(self._projector, as_vector("target", target, len(self._projector.span.scale)))


def _on_features(features: Matrix, p: float, weights: Any, method: str) -> SpanProjector:
    p = as_exponent(p)
    return SpanProjector(Span(features, row_scale(as_weights(weights, features.shape[0]), p)), p, method)


def _project(projector: SpanProjector, target: Array) -> Projection:
    found = projector.fit_precisely(Twofold.of(target))
    if projector.has_open_gap(found, target):
        ends = f"{found.lower_bound:.7g} and {found.distance:.7g}"
        message = f"the gap is open, and the least distance lies between {ends}: {NEARLY_DEPENDENT}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return found


def project(target: Any, features: Any, p: float, weights: Any = None, method: str = "auto") -> Projection:
    """Minimise |features @ theta - target|_pw, and prove the distance to 1e-8 or to rounding of the data.

    Parameters
    ----------
    p
        Any real number in [1, inf].
    weights
        Positive; scaled to sum to 1. None is uniform.
    method
        "cvxpy" is the ground truth, and "newton" the fast path under the same proof. "auto" takes CVXPY
        up to 5,000 rows and for p = 1 and inf.

    Warns
    -----
    ConvergenceWarning
        If nearly dependent features keep the gap open. The fit is then no worse than a truncated singular
        value decomposition gives, and `lower_bound` may be 0.

    Raises
    ------
    NumericalError
        If the duality gap stays open for another reason. The best projection found is attached as `partial`.

    Examples
    --------
    >>> project([0, 0, 1], [1, 1, 1], p=3).theta.round(8)
    array([0.41421356])
    """
    target = as_vector("target", target)
    return _project(_on_features(as_features(features, len(target)), p, weights, method), target)
