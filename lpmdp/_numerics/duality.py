"""The proof of a projection: bounds on the least distance from a target to a span.

With A = diag(w^(1/p)) Phi, b = diag(w^(1/p)) y and any u with A'u = 0,

    |u.b| / |u|_q  <=  min |Phi theta - y|_pw  <=  |A theta - b|_p.
"""

import math
from typing import NamedTuple

import numpy as np

from lpmdp._numerics.matrices import EPS, product_rounding
from lpmdp._numerics.norms import conjugate, norm
from lpmdp._numerics.span import Span
from lpmdp.typing import Array

RELATIVE_GAP = 1e-8


class Gap(NamedTuple):
    """The distance of a fit, its rounding error, and a proven lower bound on the least distance.

    `closed` says that no better fit is within reach of the span's basis, to 1e-8 or to rounding.
    """

    distance: float
    distance_rounding: float
    lower_bound: float
    closed: bool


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
        return Gap(distance, rounding, 0.0, distance <= 4 * rounding)
    dual = dual / size
    infeasible = sum(
        max(0.0, float(coordinates @ (block.transposed @ dual[block.rows])))
        for block, coordinates in zip(span.blocks, span.least_squares(dual), strict=True)
    )
    allowance = 2 * rounding + EPS * span.condition * math.sqrt(dual @ dual) * reach
    lower = abs(float((dual * residual).sum())) - math.sqrt(infeasible) * reach - allowance
    lower = min(max(lower, 0.0), distance)
    closed = distance - lower <= RELATIVE_GAP * distance + 4 * allowance
    return Gap(distance, rounding, lower if span.is_complete else 0.0, closed)
