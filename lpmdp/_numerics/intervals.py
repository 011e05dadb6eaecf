"""A number known up to rounding and solver error."""

from __future__ import annotations

import math
from typing import NamedTuple

from lpmdp._numerics.matrices import EPS


class Interval(NamedTuple):
    """A number that is known to lie between two ends.

    Attributes
    ----------
    low, high : float
        The ends, which belong to the interval.
    """

    low: float
    high: float

    @classmethod
    def around(cls, centre: float, radius: float = 0.0, relative: float = 16 * EPS) -> Interval:
        """`centre`, give or take `radius` and a relative rounding error."""
        if math.isinf(centre):
            return cls(centre, centre)
        radius += relative * abs(centre)
        return cls(float(centre - radius), float(centre + radius))

    @property
    def middle(self) -> float:
        """The midpoint."""
        return self.low / 2 + self.high / 2

    def estimate(self, negligible: float = 0.0) -> float:
        """The midpoint if the ends agree to three digits or to `negligible`, and otherwise NaN."""
        narrow = self.low == self.high or self.high - self.low <= 1e-3 * abs(self.middle) + negligible
        return self.middle if narrow else math.nan

    def nonnegative(self) -> Interval:
        """The part at or above 0, for a quantity that cannot be negative."""
        return Interval(max(self.low, 0.0), self.high)

    def plus(self, other: Interval) -> Interval:
        """The sum."""
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: Interval) -> Interval:
        """The product of two non-negative quantities."""
        return Interval(self.low * other.low, self.high * other.high)

    def over(self, other: Interval) -> Interval:
        """The quotient of two non-negative quantities."""
        low = self.low / other.high if other.high > 0 else 0.0
        return Interval(low, self.high / other.low if other.low > 0 else math.inf)
