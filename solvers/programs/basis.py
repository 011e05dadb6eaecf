"""Coordinates for an approximate linear program, well conditioned where its weights lie."""

import numpy as np

from lpmdp._numerics.matrices import fastest_form, is_sparse, row_chunks, take_rows
from lpmdp._numerics.span import Span
from lpmdp.typing import Array, Matrix

_BACKGROUND = 1e-8  # the weight of all rows alike, so that every direction is seen


def _row_scale(features: Matrix, weights: Array) -> Array:
    """The roots of the weights. In the background, a row counts the less the further out its features lie.

    Raw monomials are then scaled for the states that matter, and not for the largest ones.
    """
    chunks = [(rows, take_rows(features, rows)) for rows in row_chunks(features)]
    near = sum(weights[rows] @ (part * part) for rows, part in chunks)
    overall = sum((part * part).sum(axis=0) for _, part in chunks) / len(weights)
    units = np.where(near > 1e-24 * overall, near, overall) + 1e-300
    lengths = np.concatenate([(part * part) @ (1 / units) for _, part in chunks]) / len(units)
    return np.asarray(np.sqrt(weights + _BACKGROUND / len(weights) / np.maximum(lengths, 1.0)))


class Basis:
    """theta = lift @ x. `constant` is the theta whose fit is 1 in every row, if there is one."""

    lift: Matrix
    ones: Array
    constant: Array | None

    def __init__(self, features: Matrix, weights: Array) -> None:
        # Local features need no large coefficients. Conditioning them for the weights would make them dense.
        is_local = is_sparse(features) and (
            12 * features.nnz < features.shape[0] * features.shape[1] or (features.data == 1).all()
        )
        is_plain = is_local or weights.min() == weights.max()
        scale = np.full(len(weights), len(weights) ** -0.5) if is_plain else _row_scale(features, weights)
        self.span = span = Span(features, scale)
        if not span.rank:  # one idle coordinate stands for features that are all 0
            self.lift, self.ones, self.constant = np.zeros((features.shape[1], 1)), np.zeros(1), None
            return
        self.lift = fastest_form(span.joint_lift)
        self.ones = span.coordinates_of(scale)  # the x whose fit is nearest to 1
        constant = self.theta(self.ones)
        constant += span.theta(span.least_squares(scale * (1 - features @ constant)))
        missed = np.linalg.norm(scale * (1 - features @ constant))
        self.constant = constant if missed <= 1e-13 * max(span.condition, 10.0) and missed < 1e-9 else None

    def theta(self, x: Array) -> Array:
        """The shortest theta with these coordinates."""
        return self.span.joint_theta(x)
