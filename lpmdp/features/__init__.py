"""Feature matrices, with one row for each available pair.

A basis on states gives each action its own copy, so it has (actions x functions) columns, and is sparse. With
`on_states=True` it has one row per state instead, for `Problem.on_states`.
"""

from lpmdp.features.coordinates import fourier, polynomial, radial, tiles
from lpmdp.features.general import (
    aggregation,
    gaussian,
    laplacian,
    per_action,
    tabular,
    uniform,
    well_conditioned,
)

__all__ = [
    "aggregation",
    "fourier",
    "gaussian",
    "laplacian",
    "per_action",
    "polynomial",
    "radial",
    "tabular",
    "tiles",
    "uniform",
    "well_conditioned",
]
