"""Checks on users' arguments. Each returns the value in the form that the code uses."""

import math
import os
from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy import sparse

from lpmdp._arguments.faults import first_fault
from lpmdp._arguments.limits import check_size
from lpmdp.errors import InputError
from lpmdp.typing import Array, Constraints, Matrix, Seed


def _shown(value: Any) -> str:
    """Python refuses to print a very long integer."""
    is_long = isinstance(value, int) and abs(value) > 1e40
    return f"a number of about {math.log10(abs(value)):.0f} digits" if is_long else repr(value)


def as_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite real number in [low, high]."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not -1e308 < cast(float, value) < 1e308:
        raise InputError(f"{name} must be a finite number, not {_shown(value)}")
    if not low <= float(value) <= high:
        allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be {allowed}, not {value}")
    return float(value)


def as_positive(name: str, value: Any, high: float = math.inf) -> float:
    """A finite number in (0, high]."""
    if as_number(name, value) <= 0:
        raise InputError(f"{name} must be above 0, not {value}")
    return as_number(name, value, 0, high)


def as_count(name: str, value: Any, least: int = 1) -> int:
    """A whole number of at least `least`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {_shown(value)}")
    if int(value) > 2**128:  # seeds have up to this size, and no count comes near it
        raise InputError(f"{name} is absurdly large: it is {_shown(value)}")
    return int(value)


def as_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of a few names."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def require[T](name: str, value: T, kind: type) -> T:
    """Refuse an argument of the wrong class, such as a problem in place of its MDP."""
    if not isinstance(value, kind):
        hint = "; pass its .mdp" if isinstance(getattr(value, "mdp", None), kind) else ""
        raise InputError(f"{name} must be of class {kind.__name__}, not {type(value).__name__}{hint}")
    return value


def as_path(value: Any) -> Path:
    """A file's path."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"expected a file's path, not a {type(value).__name__}; save it to a file first")
    return Path(value)


def as_generator(seed: Seed) -> np.random.Generator:
    """A random generator from a seed, or the generator itself."""
    if isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(as_count("seed", seed, 0))


def as_discount(value: Any) -> float:
    """A discount in [0, 1)."""
    discount = as_number("discount", value)
    if not 0 <= discount < 1:
        reason = "values and bounds grow as 1/(1 - discount)" if discount > 0 else "it weighs later rewards"
        raise InputError(f"discount must be at least 0 and below 1, not {discount:g}: {reason}")
    return discount


def as_temperature(value: Any) -> float:
    """The temperature of a soft maximum. 0 is the hard one."""
    return as_number("temperature", value, 0, 1e100)


def as_exponent(value: Any) -> float:
    """The p of an L_p norm."""
    if isinstance(value, str | float) and value in ("inf", math.inf):
        return math.inf
    if isinstance(value, str):
        raise InputError(f"p must be a number of at least 1, or inf, not '{value}'; 'auto' needs a Problem")
    return as_number("p", value, 1)


def as_constraints(value: Any) -> Constraints | None:
    """A function that makes constraints. What it returns is checked where CVXPY is at hand."""
    if value is not None and not callable(value):
        example = "lambda theta, fitted: [cp.diff(fitted) >= 0]"
        raise InputError(f"constraints must be a function such as {example}, not a {type(value).__name__}")
    function: Constraints | None = value
    return function


def as_floats(name: str, value: Any) -> Array:
    """Real numbers of any shape. The result may share memory with `value`."""
    if type(value).__module__.startswith("cvxpy."):
        calls = "weighted_norm_expression and bellman_expression of lpmdp.solvers"
        raise InputError(f"{name} is a CVXPY expression; pass its .value, or build a program with {calls}")
    try:
        array = np.asarray(value)
        check_size("array entries", array.size, name)
        if array.dtype.kind in "biufO" and value is not None:
            return array.astype(float, copy=False)
    except InputError:
        raise
    except TypeError, ValueError, OverflowError:
        pass  # NumPy's message names no place
    raise InputError(f"{name} must be a rectangular array of real numbers, but {first_fault(name, value)}")


def as_vector(name: str, value: Any, length: int | None = None) -> Array:
    """A copy, as a finite vector. A single row or column counts as one."""
    array = as_floats(name, value)
    if sum(size > 1 for size in array.shape) > 1 or array.size != (length or max(array.size, 1)):
        expected = f"{length} numbers" if length else "numbers"
        raise InputError(f"{name} must be a vector of {expected}, but has shape {array.shape}")
    vector = array.flatten()
    if not np.isfinite(vector).all():
        index = int(np.argmin(np.isfinite(vector)))
        raise InputError(f"{name}[{index}] is {vector[index]}; it must be finite")
    return vector


def as_features(value: Any, rows: int | None = None) -> Matrix:
    """A finite feature matrix, dense or sparse as given. A vector is one column."""
    if sparse.issparse(value):
        check_size("state-action pairs", max(value.shape), "features")
        matrix = sparse.csr_array(value.reshape(-1, 1) if value.ndim == 1 else value, copy=True)
        matrix.data = as_floats("features", matrix.data)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        entries = matrix.data
    else:
        entries = as_floats("features", value)
        matrix = entries[:, None] if entries.ndim == 1 else entries
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.shape[0] != (rows or matrix.shape[0]):
        expected = f"{rows} rows, one for each entry that they fit," if rows else "rows"
        raise InputError(f"features must have {expected} and at least one column, not shape {matrix.shape}")
    if not np.isfinite(entries).all():
        table = sparse.coo_array(matrix)
        at = int(np.argmin(np.isfinite(table.data)))
        raise InputError(f"features[{table.row[at]}, {table.col[at]}] is {table.data[at]}; it must be finite")
    return matrix


def frozen[T](matrix: T) -> T:
    """Make an array or a sparse matrix read-only, in place."""
    held: Any = matrix
    for part in (held.data, held.indices, held.indptr) if sparse.issparse(held) else (held,):
        part.flags.writeable = False
    return matrix


def owned(matrix: Matrix) -> Matrix:
    """A read-only form of checked features that later changes by the caller cannot reach."""
    private = sparse.issparse(matrix) or (matrix.flags.owndata and not matrix.flags.writeable)
    return frozen(matrix if private else matrix.copy())


def as_distribution(name: str, value: Any, length: int) -> Array:
    """Non-negative numbers scaled to sum to 1. None is uniform."""
    if value is None:
        return np.full(length, 1 / length)
    masses = as_vector(name, value, length)
    if masses.min() < 0:
        raise InputError(f"{name}[{masses.argmin()}] is {masses.min()}; it must not be negative")
    if masses.max() == 0:
        raise InputError(f"{name} is 0 everywhere")
    if masses.max() > 1 or abs(masses.sum() - 1) > 4e-15:  # scaling twice must change nothing
        masses /= masses.max()
        masses /= masses.sum()
    return masses


def as_weights(value: Any, length: int) -> Array:
    """Positive weights that sum to 1. None is uniform."""
    weights = as_distribution("weights", value, length)
    if weights.min() < 1e-300:
        raise InputError(
            f"weights[{weights.argmin()}] is {weights.min():g}, and a norm needs every weight above 0; "
            "mix in some uniform weight, as in 0.99 * weights + 0.01 / len(weights)"
        )
    return weights
