"""An approximation problem: an MDP, features, a temperature and a weighted norm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpmdp import bounds
from lpmdp._alignment import as_pair_vector, pair_features, pair_weights
from lpmdp._arguments.checks import (
    as_choice,
    as_exponent,
    as_temperature,
    as_vector,
    frozen,
    require,
)
from lpmdp._bellman.backups import backup, state_values
from lpmdp._bellman.precise_backups import precise_residual
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS
from lpmdp._numerics.norms import norm, row_scale
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold, precise_product
from lpmdp.errors import InputError
from lpmdp.mdp import MDP, counted
from lpmdp.typing import Array, Matrix, MatrixLike

_NORM_ROUNDING = 64 * EPS


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem:
    """An approximation problem: fit the soft optimal Q-function by `features @ theta`.

    Errors and residuals are measured in the weighted norm (sum_i w_i |x_i|^p)^(1/p) over the state-action
    pairs.

    Parameters
    ----------
    mdp : MDP
        The model.
    features : array_like or sparse array
        One row per pair and one column per feature, dense or sparse, or an array (S, A, d). `lpmdp.features`
        builds common ones.
    temperature : float, default 1.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    p : float or str, default "auto"
        The exponent of the norm, from 1 to inf. "auto" takes the least even integer at or above twice
        `bounds.threshold`, where the paper's theorems apply.
    weights : array_like, optional
        Positive weights by pair, by state or as an array (S, A). They are scaled to sum to 1. None is
        uniform.

    Attributes
    ----------
    mdp : MDP
        The model.
    features : ndarray or sparse array
        The feature matrix.
    temperature, p : float
        The temperature, and the exponent as a number.
    weights : ndarray
        The weight of each pair.

    Examples
    --------
    >>> from lpmdp import examples
    >>> Problem(examples.six_state(), np.ones((12, 1))).p
    98.0
    """

    mdp: MDP
    features: Matrix
    temperature: float
    p: float
    weights: Array

    def __init__(
        self,
        mdp: MDP,
        features: MatrixLike,
        temperature: float = 1.0,
        p: float | str = "auto",
        weights: ArrayLike | None = None,
    ) -> None:
        automatic = isinstance(p, str) and p == "auto"
        # What was left to a rule follows that rule again in `replace`.
        rules = {"p": "auto"} if automatic else {}
        weights = pair_weights(require("mdp", mdp, MDP), weights)
        vars(self).update(
            _rules=rules,
            mdp=mdp,
            features=pair_features(mdp, features),
            temperature=as_temperature(temperature),
            p=bounds.automatic_p(mdp.discount, weights) if automatic else as_exponent(p),
            weights=frozen(weights),
        )

    def replace(self, **changes: Any) -> Problem:
        """Copy the problem with some arguments changed, as in `problem.replace(p=2)`.

        If p was "auto", it is chosen again for the new weights and discount.

        Parameters
        ----------
        **changes : dict
            Any arguments of `Problem`.

        Returns
        -------
        Problem
            The copy.
        """
        for name in changes:
            as_choice("what to replace", name, Problem.__annotations__)
        arguments = {name: getattr(self, name) for name in Problem.__annotations__}
        return Problem(**arguments | vars(self)["_rules"] | changes)

    def __repr__(self) -> str:
        return f"Problem({self.describe()})"

    def describe(self) -> str:
        """The problem in one line."""
        fit = f"{counted(self.n_features, 'feature')}, temperature {self.temperature:g}, p = {self.p:g}"
        return f"{self.mdp.describe()}; {fit}{'' if self.has_uniform_weights else ', skewed weights'}"

    @property
    def n_features(self) -> int:
        """The length of theta."""
        return int(self.features.shape[1])

    @property
    def has_uniform_weights(self) -> bool:
        """Whether every pair weighs the same."""
        return bool(self.weights.min() == self.weights.max())

    @cached_property
    def scale(self) -> Array:
        """w^(1/p)."""
        return frozen(row_scale(self.weights, self.p))

    @cached_property
    def span(self) -> Span:
        """The span of the features with rows scaled by w^(1/p), conditioned once."""
        return Span(self.features, self.scale)

    @cached_property
    def plain_span(self) -> Span:
        """The span with all rows scaled alike."""
        return self.span if self.scale.min() == self.scale.max() else Span(self.features)

    def norm(self, vector: ArrayLike) -> float:
        """Measure a vector in the problem's weighted norm.

        Parameters
        ----------
        vector : array_like
            A vector over the state-action pairs, or an array (S, A).

        Returns
        -------
        float
            The norm.
        """
        return norm(self.scale * as_pair_vector(self.mdp, "vector", vector), self.p)

    def norm_range(self, vector: Twofold) -> Interval:
        """Both ends of the norm of a vector that is known up to an error."""
        sizes, radius = np.abs(vector.high), vector.radius
        low, high = (
            norm(self.scale * end, self.p) for end in (np.maximum(sizes - radius, 0), sizes + radius)
        )
        return Interval(low * (1 - _NORM_ROUNDING), high * (1 + _NORM_ROUNDING))

    def as_theta(self, name: str, theta: Any) -> Array:
        """A checked coefficient vector."""
        vector = as_vector(name, theta, self.n_features)
        with np.errstate(all="ignore"):
            if not np.abs(self.features @ vector).max() < 1e200:
                raise InputError(f"{name} is too large: features @ {name} is above 1e200")
        return vector

    def residual(self, theta: ArrayLike) -> float:
        """Compute the Bellman residual J_p(theta) = |F Q - Q|, where Q = features @ theta.

        Parameters
        ----------
        theta : array_like
            The coefficients, one per feature.

        Returns
        -------
        float
            The residual in the problem's norm.
        """
        mdp, theta = self.mdp, self.as_theta("theta", theta)
        q = self.features @ theta
        value = self.norm(backup(mdp, state_values(mdp, q, self.temperature)) - q)
        size = max(self.features.max(), -self.features.min()) * np.abs(theta).sum() + self.temperature
        if EPS * (len(theta) + mdp.branching + mdp.n_actions) * size <= 1e-10 * value:
            return value
        return self.norm(precise_residual(mdp, precise_product(self.features, theta), self.temperature).high)
