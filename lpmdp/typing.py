"""The types of the arrays, policies, seeds and functions that lpmdp takes and returns."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Array: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

# The code tells the two kinds of matrix apart at run time, which a type checker cannot follow.
if TYPE_CHECKING:
    Matrix: TypeAlias = Any
else:
    Matrix = Array | sparse.csr_array
MatrixLike: TypeAlias = ArrayLike | sparse.sparray

PolicyName: TypeAlias = Literal["uniform", "optimal"]
PolicyLike: TypeAlias = ArrayLike | PolicyName  # probabilities (S, A), or one action per state
Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator
Schedule: TypeAlias = Callable[[int], float]  # from the number of an iteration to its step size

# Users' own functions. The arguments left open are a `Problem` or an `MDP`, and a family returns an `MDP`.
Solver: TypeAlias = Callable[[Any, np.random.Generator], ArrayLike]
Family: TypeAlias = Callable[[np.random.Generator], Any]
FeatureBuilder: TypeAlias = Callable[[Any, np.random.Generator], MatrixLike]
Functions: TypeAlias = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
# From CVXPY expressions for theta and for the fit, to a list of CVXPY constraints.
Constraints: TypeAlias = Callable[[Any, Any], Any]


class DataFrame(Protocol):
    """A table with named columns, such as a pandas DataFrame."""

    columns: Any


TableSource: TypeAlias = str | PathLike[str] | DataFrame | Mapping[str, ArrayLike]


class Regressor(Protocol):
    """A regressor with scikit-learn's interface."""

    def fit(self, inputs: Any, targets: Any, /) -> object:
        """Fit one target to each row of the inputs."""

    def predict(self, inputs: Any, /) -> Any:
        """Predict one target for each row of the inputs."""
