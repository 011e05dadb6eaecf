"""Many one-column blocks at once, such as state aggregation: a convex problem in one variable each."""

import numpy as np

from lpmdp._numerics.matrices import EPS
from lpmdp._numerics.norms import group_norms
from lpmdp._numerics.span import Block
from lpmdp.solvers.projection.coupled import BlockFit
from lpmdp.typing import Array


def dual_shares(distances: Array, p: float) -> Array:
    """The factors that join the blocks' duals, each of dual norm 1, into the dual of the whole."""
    largest = distances.max()
    return np.asarray((distances / largest) ** (p - 1)) if largest > 0 else np.zeros(len(distances))


def fit_separate(block: Block, target: Array, start: Array, p: float) -> BlockFit:
    """Narrow a bracket on the sign of each block's derivative.

    A mix of the subgradients at the two ends is an exactly feasible dual, even at a kink.
    """
    assert block.starts is not None
    starts, column, groups = block.starts, block.basis.data, block.basis.indices

    def measure(x: Array) -> tuple[Array, Array, Array]:
        distances, subgradient = group_norms(column * x[groups] - target, starts, groups, p)
        return distances, np.add.reduceat(column * subgradient, starts), subgradient

    radius = 2.5 * measure(start)[0] / group_norms(column, starts, groups, p)[0]
    low, high = start - radius, start + radius
    (low_value, low_slope, _), (high_value, high_slope, _) = measure(low), measure(high)
    resolution = EPS * (radius / 4 + np.abs(start))
    for step in range(200):
        if ((width := high - low) <= 4 * resolution).all():
            break
        with np.errstate(all="ignore"):
            # The tangents cross at a kink, and the secant of the slopes finds a smooth minimum.
            crossing = (low_value - high_value + high_slope * width) / (high_slope - low_slope)
            secant = width * low_slope / (low_slope - high_slope)
        offset = width / 2 if step % 4 == 3 else crossing if step % 4 == 0 or not 1 < p < 1e6 else secant
        margin = np.minimum(resolution, width / 2)
        x = low + np.clip(np.where(np.isfinite(offset), offset, width / 2), margin, width - margin)
        value, slope, _ = measure(x)
        for end, moves in (
            ((low, low_value, low_slope), slope <= 0),
            ((high, high_value, high_slope), slope >= 0),
        ):
            for held, new in zip(end, (x, value, slope), strict=True):
                np.copyto(held, new, where=moves)

    spread = high_slope - low_slope
    low_share = np.clip(np.divide(high_slope, spread, out=np.ones(len(starts)), where=spread > 0), 0, 1)
    dual = measure(low)[2] * low_share[groups] + measure(high)[2] * (1 - low_share)[groups]
    return BlockFit((low + high) / 2, dual * dual_shares(np.minimum(low_value, high_value), p)[groups])
