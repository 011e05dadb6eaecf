"""An approximation problem: an MDP, features, a temperature and a weighted norm."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpmdp import bounds
from lpmdp._alignment import as_pair_vector, pair_features, pair_weights, state_rows
from lpmdp._arguments.checks import (
    as_choice,
    as_constraints,
    as_exponent,
    as_temperature,
    as_vector,
    frozen,
    owned,
    require,
)
from lpmdp._arguments.limits import check_size
from lpmdp._bellman.backups import backup, state_values
from lpmdp._bellman.precise_backups import precise_residual
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, is_sparse, row_chunks, sup
from lpmdp._numerics.norms import norm, row_scale
from lpmdp._numerics.span import Span
from lpmdp._numerics.twofold import Twofold, precise_product
from lpmdp.errors import InputError, UnsupportedError
from lpmdp.mdp import MDP, counted
from lpmdp.typing import Array, Constraints, Matrix, MatrixLike

_NORM_ROUNDING = 64 * EPS


def _one_step_ahead(mdp: MDP, state_features: Matrix) -> Matrix:
    """discount * P @ state_features, which is sparse if they are."""
    magnitudes, width = abs(state_features), state_features.shape[1]

    def of_rows(moves: Matrix) -> Matrix:
        ahead, sizes = moves @ state_features, moves @ magnitudes
        # What is left of terms that cancel is rounding, and would pass for a feature once it is scaled.
        return mdp.discount * ahead * (abs(ahead) > 8 * EPS * sizes)

    if is_sparse(state_features):
        widths = (mdp.successors != 0) @ np.diff(state_features.indptr).astype(float)
        check_size("transitions", np.minimum(widths, width).sum(), "the features one step ahead")
        return of_rows(mdp.successors)
    check_size("array entries", mdp.n_pairs * width, "the features one step ahead")
    features = np.empty((mdp.n_pairs, width))
    for rows in row_chunks(features):
        features[rows] = of_rows(mdp.successors[rows])
    return frozen(features)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem:
    """An approximation problem: fit the soft optimal Q-function by Q = offset + features @ theta.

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
    offset : array_like, optional
        A fixed part of Q, by pair or as an array (S, A). None is 0. `on_states` sets it to the rewards.
    constraints : callable, optional
        A function `constraints(theta, q)` from two CVXPY expressions to a list of convex constraints, such
        as `[cp.diff(q) >= 0, cp.abs(theta) <= 5]`. Only a theta that meets them belongs to the class.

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
    offset : ndarray or None
        The fixed part of Q.
    constraints : callable or None
        The constraints.
    state_features : ndarray or sparse array or None
        The features of the states, for a problem from `on_states`.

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
    offset: Array | None
    constraints: Constraints | None
    state_features: Matrix

    def __init__(
        self,
        mdp: MDP,
        features: MatrixLike,
        temperature: float = 1.0,
        p: float | str = "auto",
        weights: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        constraints: Constraints | None = None,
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
            offset=None if offset is None else frozen(as_pair_vector(mdp, "offset", offset)),
            constraints=as_constraints(constraints),
            state_features=None,
        )

    @classmethod
    def on_states(
        cls,
        mdp: MDP,
        state_features: MatrixLike,
        temperature: float = 1.0,
        p: float | str = "auto",
        weights: ArrayLike | None = None,
        *,
        constraints: Constraints | None = None,
    ) -> Problem:
        """Approximate the values of the states by V = state_features @ theta, and look one step ahead.

        Then Q = R + discount * P V. The rewards and the transitions tell the actions apart, so this often
        gives a far better policy than a copy of the features for each action does.

        Parameters
        ----------
        mdp : MDP
            The model.
        state_features : array_like or sparse array
            One row per state and one column per feature. The bases of `lpmdp.features` give this with
            `on_states=True`.
        temperature : float, default 1.0
            The temperature of the soft maximum over actions. 0 gives the hard maximum.
        p : float or str, default "auto"
            The exponent of the norm, as in `Problem`.
        weights : array_like, optional
            Positive weights by pair, by state or as an array (S, A). None is uniform.
        constraints : callable, optional
            A function `constraints(theta, q)`, as in `Problem`. V is `state_features @ theta` there too.

        Returns
        -------
        Problem
            The problem whose offset is R, and whose features are discount * P @ state_features.

        Examples
        --------
        >>> mdp = MDP([[[0, 1], [1, 0]], [[0, 1], [0, 1]]], [[0, 1], [2, 2]], discount=0.5)
        >>> Problem.on_states(mdp, [1, 3]).q([2])
        array([3., 2., 5., 5.])
        """
        given = owned(state_rows(require("mdp", mdp, MDP), state_features))
        features = _one_step_ahead(mdp, given)
        problem = cls(mdp, features, temperature, p, weights, offset=mdp.rewards, constraints=constraints)
        vars(problem)["state_features"] = given
        return problem

    def replace(self, **changes: Any) -> Problem:
        """Copy the problem with some arguments changed, as in `problem.replace(p=2)`.

        If p was "auto", it is chosen again for the new weights and discount. A problem from `on_states`
        looks ahead in the new model.

        Parameters
        ----------
        **changes : dict
            Any arguments of `Problem`, or of `on_states` for a problem from there.

        Returns
        -------
        Problem
            The copy.
        """
        build: Callable[..., Problem] = Problem if self.state_features is None else Problem.on_states
        names = inspect.signature(build).parameters
        for name in changes:
            as_choice("what to replace", name, names)
        return build(**{name: getattr(self, name) for name in names} | vars(self)["_rules"] | changes)

    def __repr__(self) -> str:
        return f"Problem({self.describe()})"

    def describe(self) -> str:
        """The problem in one line."""
        kind = (
            ""
            if self.offset is None
            else " and an offset"
            if self.state_features is None
            else " with lookahead"
        )
        kind += ", constrained" * bool(self.constraints)
        fit = f"{counted(self.n_features, 'feature')}{kind}, temperature {self.temperature:g}, p = {self.p:g}"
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

    def refuse_constraints(self, method: str) -> None:
        """Stop a method that would ignore the constraints."""
        if self.constraints:
            raise UnsupportedError(
                f"{method} cannot honour constraints; problem.replace(constraints=None) drops them"
            )

    def q(self, theta: ArrayLike) -> Array:
        """Compute the Q-function of a coefficient vector: offset + features @ theta.

        Parameters
        ----------
        theta : array_like
            The coefficients, one per feature.

        Returns
        -------
        ndarray
            The value of each state-action pair.
        """
        q: Array = self.features @ self.as_theta("theta", theta)
        return q if self.offset is None else q + self.offset

    def precise_q(self, theta: Twofold | Array) -> Twofold:
        """The same in twice the precision, for a theta that is already checked."""
        q = precise_product(self.features, theta)
        return q if self.offset is None else q + self.offset

    def residual(self, theta: ArrayLike) -> float:
        """Compute the Bellman residual J_p(theta) = |F Q - Q|, where Q = `q(theta)`.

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
        q = self.q(theta)
        value = self.norm(backup(mdp, state_values(mdp, q, self.temperature)) - q)
        size = max(self.features.max(), -self.features.min()) * np.abs(theta).sum() + self.temperature
        size += 0.0 if self.offset is None else sup(self.offset)
        if EPS * (len(theta) + mdp.branching + mdp.n_actions) * size <= 1e-10 * value:
            return value
        return self.norm(precise_residual(mdp, self.precise_q(theta), self.temperature).high)
