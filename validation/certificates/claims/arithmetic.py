"""A claim's operations on intervals of floats, rounded outwards."""

import itertools
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from lpmdp._numerics.intervals import Interval
from lpmdp.validation.certificates.claims.language import Undefined

_RATIONAL: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_ROUNDED: dict[str, Callable[..., float]] = {"**": math.pow, "sqrt": math.sqrt, "log": math.log}
_UNDERFLOW = 1e-300


def _has_power(base: float, exponent: float) -> bool:
    """Floats give a value even without one, where either number is infinite."""
    return float(exponent).is_integer() if base < 0 else base > 0 or exponent >= 0


def _at(operation: str, corner: tuple[float, ...]) -> Interval | None:
    """The result for exact operands, or None outside the operation's domain."""
    if operation == "**" and not _has_power(*corner):
        return None
    try:
        result = (_RATIONAL | _ROUNDED)[operation](*corner)
    except ValueError, ZeroDivisionError:
        return None
    except OverflowError:
        result = math.inf
    if math.isnan(result):
        return None
    if any(map(math.isinf, corner)) or 0 in corner or (corner[0] == 1 and operation in _ROUNDED):
        return Interval(result, result)
    if math.isinf(result):
        raise Undefined(operation, surely=False)
    # Whole numbers must stay exact, or log(2 * actions - 3) would have no value at 2 actions.
    if operation in _RATIONAL and result % 1 == 0 and _RATIONAL[operation](*map(Fraction, corner)) == result:
        return Interval(result, result)
    return Interval.around(result, _UNDERFLOW * (abs(result) < _UNDERFLOW))


def apply(operation: str, *operands: Interval) -> Interval:
    """Each operation is monotone in each operand on either side of 0, so its extremes are at corners."""
    if operation in ("min", "max"):
        return Interval(*map(min if operation == "min" else max, zip(*operands, strict=True)))
    ends = [{*operand, *[0.0] * (operand.low < 0 < operand.high)} for operand in operands]
    results = [_at(operation, corner) for corner in itertools.product(*ends)]
    known = [result for result in results if result]
    # A negative number has whole powers only, and an interval of exponents holds both kinds.
    blurred = operation == "**" and operands[0].low < 0 and operands[1].low < operands[1].high
    if blurred or len(known) < len(results):
        raise Undefined(operation, surely=not known and not blurred)
    found = Interval(min(result.low for result in known), max(result.high for result in known))
    return (
        found.nonnegative() if operation in ("*", "/", "**") and min(x.low for x in operands) >= 0 else found
    )
