"""The types of the arrays that lpmdp takes and returns."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # a two-dimensional Array or a scipy.sparse.csr_array
Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator
Schedule: TypeAlias = Callable[[int], float]
