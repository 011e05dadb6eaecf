"""The proof of a projection: bounds on the least distance from a target to a span.

With A = diag(w^(1/p)) Phi, b = diag(w^(1/p)) y and any u with A'u = 0,

    |u.b| / |u|_q  <=  min |Phi theta - y|_pw  <=  |A theta - b|_p.
"""

import math
from typing import NamedTuple

import numpy as np

from lpmdp.matrices import EPS, Array, product_rounding
from lpmdp.norms import conjugate, norm
from lpmdp.span import Span

RELATIVE_GAP = 1e-8


class Gap(NamedTuple):
    """The distance of a fit, a proven lower bound on the least one, and the rounding that was allowed for."""

    distance: float
    lower_bound: float
    distance_rounding: float
    allowance: float

    @property
    def closed(self) -> bool:
        """Whether the bounds agree to 1e-8, or as nearly as rounding of the data allows."""
        return self.distance - self.lower_bound <= RELATIVE_GAP * self.distance + 4 * self.allowance


def duality_gap(span: Span, target: Array, theta: Array, dual: Array, p: float) -> Gap:
    """Both bounds, recomputed from the data. Whatever is left of A'u is charged to the lower one."""
    residual = span.scale * (span.features @ theta - target)
    distance = norm(residual, p)
    rounding = norm(span.scale * (product_rounding(span.features, theta) + EPS * np.abs(target)), p)
    rounding += 16 * EPS * distance
    # The best fit is within twice the distance of this one, and this is that radius in the 2-norm.
    reach = 2 * (distance + rounding) * math.pow(len(target), max(0.0, 0.5 - 1 / p))
    size = norm(dual, conjugate(p))
    if size == 0:
        return Gap(distance, 0.0, rounding, rounding)
    dual = dual / size
    infeasible = sum(
        max(0.0, float(coordinates @ (block.basis.T @ dual[block.rows])))
        for block, coordinates in zip(span.blocks, span.least_squares(dual), strict=True)
    )
    allowance = 2 * rounding + EPS * span.condition * math.sqrt(dual @ dual) * reach
    lower = abs(float((dual * residual).sum())) - math.sqrt(infeasible) * reach - allowance
    return Gap(distance, min(max(lower, 0.0), distance), rounding, allowance)
