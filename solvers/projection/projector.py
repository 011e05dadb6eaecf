"""The public face of projections: choose the method, and accept an answer on its duality gap alone."""

import math
from dataclasses import dataclass, field
from typing import Any

from lpmdp.arguments import as_choice, as_exponent, as_features, as_vector, as_weights, owned
from lpmdp.duality import duality_gap
from lpmdp.errors import NumericalError
from lpmdp.matrices import Array
from lpmdp.norms import row_scale
from lpmdp.solvers.projection.blockwise import BlockFitter
from lpmdp.span import Span

METHODS = ("auto", "cvxpy", "newton")
CVXPY_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Projection:
    """The best fit `fitted = features @ theta`. The least distance is in [`lower_bound`, `distance`].

    `dual` is the proof: a vector u with (w^(1/p) * u) @ features = 0. `method` says what ran. If the
    features have a `rank` below their number, theta is the shortest vector that gives the fit.
    """

    theta: Array
    distance: float
    lower_bound: float
    method: str
    rank: int
    fitted: Array = field(repr=False)
    dual: Array = field(repr=False)


class Projector:
    """Projects many targets on the same features: conditions them once, and starts from the last answer.

    The arguments are those of `project`.

    >>> projector = Projector([1, 1, 1], p=2)
    >>> [projector(target).theta.round(9) for target in ([0, 0, 3], [1, 2, 3])]
    [array([1.]), array([2.])]
    """

    def __init__(self, features: Any, p: float, weights: Any = None, method: str = "auto") -> None:
        self._prepare(_span(owned(as_features(features)), p, weights), as_exponent(p), method)

    @classmethod
    def on_span(cls, span: Span, p: float, method: str = "auto") -> "Projector":
        """A projector on features that are already conditioned, such as `problem.span`."""
        projector = cls.__new__(cls)
        projector._prepare(span, p, method)
        return projector

    def _prepare(self, span: Span, p: float, method: str) -> None:
        self.span, self.p, self.method = span, p, as_choice("method", method, METHODS)
        self._fitter = BlockFitter(span, p)

    def __call__(self, target: Any) -> Projection:
        """Project one target."""
        target = as_vector("target", target, len(self.span.scale))
        method = self.method
        if method == "auto":
            method = "cvxpy" if len(target) <= CVXPY_ROWS or self.p in (1, math.inf) else "newton"
        attempts = [(method, True)] if self._fitter.last_fits else []
        attempts.append((method, False))
        if self.method == "auto":
            attempts.append(("newton" if method == "cvxpy" else "cvxpy", False))

        found = []
        for name, warm in attempts:
            theta, dual = self._fitter.fit(target, conic=name == "cvxpy", warm=warm)
            gap = duality_gap(self.span, target, theta, dual, self.p)
            ran = name if self._fitter.confirmed else "newton"
            fitted = self.span.features @ theta
            found.append(Projection(theta, gap.distance, gap.lower_bound, ran, self.span.rank, fitted, dual))
            if gap.closed and self.method in ("auto", ran):
                return found[-1]
        best = min(found, key=lambda result: result.distance - result.lower_bound)
        if best.method != method == self.method:
            raise NumericalError("CVXPY could not solve this projection; method='newton' may", best)
        ends = f"{best.lower_bound:.10g} and {best.distance:.10g}"
        raise NumericalError(f"the projection's distance could only be proven to lie between {ends}", best)


def _span(features: Any, p: float, weights: Any) -> Span:
    return Span(features, row_scale(as_weights(weights, features.shape[0]), as_exponent(p)))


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

    Raises
    ------
    NumericalError
        If the duality gap stays open. The best projection found is attached as `partial`.

    Examples
    --------
    >>> project([0, 0, 1], [1, 1, 1], p=3).theta.round(8)
    array([0.41421356])
    """
    target = as_vector("target", target)
    span = _span(as_features(features, len(target)), p, weights)
    return Projector.on_span(span, as_exponent(p), method)(target)
