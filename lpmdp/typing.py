"""The types of the arrays, policies, seeds and functions that lpmdp takes and returns."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

type Array = NDArray[np.floating[Any]]
type Indices = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]

# The code tells the two kinds of matrix apart at run time, which a type checker cannot follow.
if TYPE_CHECKING:
    type Matrix = Any
else:
    Matrix = Array | sparse.csr_array
type MatrixLike = ArrayLike | sparse.sparray

type PolicyName = Literal["uniform", "optimal"]
type PolicyLike = ArrayLike | PolicyName  # probabilities (S, A), or one action per state
type Seed = int | np.random.SeedSequence | np.random.Generator
type Schedule = Callable[[int], float]  # from the number of an iteration to its step size

# Users' own functions. The arguments left open are a `Problem` or an `MDP`, and a family returns an `MDP`.
type Solver = Callable[[Any, np.random.Generator], ArrayLike]
type Family = Callable[[np.random.Generator], Any]
type FeatureBuilder = Callable[[Any, np.random.Generator], MatrixLike]
type Functions = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
# From CVXPY expressions for theta and for the fit, to a list of CVXPY constraints.
type Constraints = Callable[[Any, Any], Any]


class DataFrame(Protocol):
    """A table with named columns, such as a pandas DataFrame."""

    columns: Any


type TableSource = str | PathLike[str] | DataFrame | Mapping[str, ArrayLike]


class Regressor(Protocol):
    """A regressor with scikit-learn's interface."""

    def fit(self, inputs: Any, targets: Any, /) -> object:
        """Fit one target to each row of the inputs."""

    def predict(self, inputs: Any, /) -> Any:
        """Predict one target for each row of the inputs."""
