"""A claim's operations in ball arithmetic. A number is a pair of exact ends, since a wide ball is coarse."""

import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from flint import arb

from lpmdp.validation.certificates.claims.language import Undefined
from lpmdp.validation.certificates.proof.balls import Ball


class Ends(NamedTuple):
    """Two exact numbers, which may be infinite, with the true one between them."""

    low: Ball
    high: Ball

    @classmethod
    def of(cls, ball: Ball) -> Ends:
        """The ends of a ball."""
        return cls(ball, ball) if ball.is_exact() else cls(ball.lower(), ball.upper())

    def widened(self, share: float) -> Ends:
        """Ends that are not negative, each moved outwards by a share of itself."""
        return Ends((self.low * (1 - share)).lower(), (self.high * (1 + share)).upper())

    def ball(self) -> Ball:
        """A ball that holds both ends, for showing them."""
        return self.low if self.low == self.high else self.low.union(self.high)


_OPERATIONS: dict[str, tuple[Callable[..., Ball], np.ufunc]] = {
    "+": (operator.add, np.add),
    "-": (operator.sub, np.subtract),
    "*": (operator.mul, np.multiply),
    "/": (operator.truediv, np.divide),
    "**": (operator.pow, np.power),
    "sqrt": (arb.sqrt, np.sqrt),
    "log": (arb.log, np.log),
}


def _has_value(operation: str, x: Ball, y: Ball = None) -> bool:
    if operation == "**":
        return bool(x > 0 or (x == 0 and y >= 0) or (x < 0 and y.is_integer()))
    return bool({"/": y != 0, "sqrt": x >= 0, "log": x > 0}.get(operation, True))


def _result(operation: str, *point: Ball) -> Ends | None:
    if not _has_value(operation, *point):
        return None
    on_balls, on_floats = _OPERATIONS[operation]
    if all(x.is_finite() for x in point) and not (operation == "**" and point[0] == 0):
        if not (ball := on_balls(*point)).is_finite():
            raise Undefined(operation, surely=False)
        return Ends.of(ball)
    if operation == "**" and point[0] < 0:  # minus infinity, to a whole power
        size = _result(operation, -point[0], point[1])
        assert size
        return size if (point[1] / 2).is_integer() else Ends(-size.high, -size.low)
    # These limits are 0, 1 or infinite, and depend only on how each operand compares with -1, 0 and 1.
    standing = [(bool(x > 0) - bool(x < 0)) * (1 + bool(abs(x) > 1) - 0.5 * bool(abs(x) < 1)) for x in point]
    with np.errstate(all="ignore"):
        limit = on_floats(
            *(kind if x.is_finite() else float(x) for kind, x in zip(standing, point, strict=True))
        )
    return None if np.isnan(limit) else Ends.of(arb(float(limit)))


def apply(operation: str, *operands: Ends) -> Ends:
    """The least and the largest result over the operands' ends, and over 0 where it lies between them."""
    if operation in ("min", "max"):
        return Ends(*map(min if operation == "min" else max, zip(*operands, strict=True)))
    if operation == "**" and operands[0].low < 0 and operands[1].low != operands[1].high:
        raise Undefined(operation, surely=False)
    choices = [[low, high, arb(0)] if low < 0 < high else [low, high] for low, high in operands]
    results = [_result(operation, *point) for point in itertools.product(*choices)]
    if len(found := [ends for ends in results if ends]) < len(results):
        raise Undefined(operation, surely=not found)
    return Ends(min(ends.low for ends in found), max(ends.high for ends in found))
