"""Read a user's CVXPY constraints as functions g(theta, fitted) <= 0 or = 0, and linearise them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from lpmdp._numerics.matrices import EPS
from lpmdp.errors import InputError
from lpmdp.typing import Array, Constraints, Indices, Mask, Matrix


class Rule(NamedTuple):
    """A vector that must be at most 0, or 0, and the number of the user's constraint that it came from."""

    vector: Any
    is_equality: bool
    number: int
    domain: list[Any]


class Cuts(NamedTuple):
    """Rows slopes @ theta + constants <= 0, or = 0, which every feasible theta meets."""

    slopes: Matrix
    constants: Array
    is_equality: Mask
    numbers: Indices

    @classmethod
    def joined(cls, parts: list[Cuts], width: int) -> Cuts:
        """All the rows of several."""
        empty = cls(sparse.csr_array((0, width)), np.zeros(0), np.zeros(0, bool), np.zeros(0, int))
        slopes, *vectors = zip(empty, *parts, strict=True)
        return cls(sparse.vstack(slopes, format="csr"), *map(np.concatenate, vectors))

    def only(self, rows: Indices) -> Cuts:
        """Some of the rows."""
        return Cuts(self.slopes[rows], self.constants[rows], self.is_equality[rows], self.numbers[rows])

    def finite(self) -> Cuts:
        """The same rows, with 0 <= 0 in place of those that were taken outside a domain."""
        return self._replace(constants=np.where(self.constants < np.inf, self.constants, 0.0))


def _with_gradients(expression: Any) -> Any:
    """CVXPY has no gradient for the sup norm, but has one for the largest absolute value."""
    if cp.norm_inf not in expression.atoms():
        return expression
    parts = list(map(_with_gradients, expression.args))
    if isinstance(expression, cp.norm_inf):
        return cp.max(cp.abs(parts[0]), axis=expression.axis, keepdims=expression.keepdims)
    return expression.copy(parts)


def _at_most(left: Any, right: Any) -> Iterator[Any]:
    """left - right, with a box written as affine rows, which have no kink and can each be scaled."""
    if isinstance(left, cp.max) and left.axis is None:
        yield from _at_most(left.args[0], right)
    elif isinstance(left, cp.abs) and left.args[0].is_affine():
        yield from (left.args[0] - right, -left.args[0] - right)
    else:
        yield left - right


def _vectors(constraint: Any, number: int) -> Iterator[Any]:
    sides = list(map(_with_gradients, constraint.args))
    if isinstance(constraint, cp.constraints.Inequality):
        yield from (
            _at_most(*sides)
            if sides[1].size == 1 or not isinstance(sides[0], cp.max)
            else [sides[0] - sides[1]]
        )
    elif isinstance(constraint, cp.constraints.Equality):
        yield sides[0] - sides[1]
    elif isinstance(constraint, cp.constraints.PSD):
        yield cp.lambda_max(-(sides[0] + sides[0].T) / 2)
    elif isinstance(constraint, cp.SOC):
        yield cp.norm(sides[1], 2, axis=constraint.axis if sides[1].ndim > 1 else None) - sides[0]
    else:
        raise InputError(
            f"constraint {number} is a {type(constraint).__name__}; write it with <=, >=, == or >>"
        )


def read_rules(constraints: Constraints, theta: Any, fitted: Any) -> list[Rule]:
    """Call the user's function on two expressions, and check what it returns."""
    try:
        given = constraints(theta, fitted)
    except Exception as error:
        advice = "it is given two CVXPY expressions, theta and the fit, so use cp and not np on them"
        raise InputError(f"the constraints raised {type(error).__name__}: {error}; {advice}") from error
    own, rules = {variable.id for variable in theta.variables() + fitted.variables()}, list[Rule]()
    for number, constraint in enumerate(given if isinstance(given, list | tuple) else [given], 1):
        if not isinstance(constraint, cp.Constraint):
            raise InputError(
                f"constraint {number} must be a CVXPY constraint, not a {type(constraint).__name__}"
            )
        if not constraint.is_dcp():
            rule = "it must be convex <= concave, or affine == affine"
            raise InputError(f"constraint {number} is not convex by CVXPY's rules: {rule}")
        if any(variable.id not in own for variable in constraint.variables()):
            raise InputError(f"constraint {number} has a variable of its own; use theta and the fit alone")
        if any(parameter.value is None for parameter in constraint.parameters()):
            raise InputError(f"constraint {number} has a parameter with no value")
        if any(side.is_complex() for side in constraint.args) or any(
            x.is_complex() for x in constraint.constants()
        ):
            raise InputError(f"constraint {number} has complex numbers")
        # To CVXPY, 1 / x <= 2 says that x > 0 too, although its value does not show that.
        domain = [one for side in constraint.args for one in side.domain if one.variables() and one.is_dcp()]
        for one in *domain, constraint:
            details = isinstance(one, cp.constraints.Equality), number, domain * (one is constraint)
            rules += [Rule(cp.vec(vector, order="F"), *details) for vector in _vectors(one, number)]
    return rules


class Linearizer:
    """Tangents of the constraints on `offset + features @ theta`."""

    def __init__(self, constraints: Constraints, features: Matrix, offset: Array) -> None:
        self.features, self.offset = sparse.csr_array(features), offset
        self._theta, self._fitted = (cp.Variable(size) for size in features.shape[::-1])
        rules = read_rules(constraints, self._theta, self._fitted)
        self.curved = [rule for rule in rules if not rule.vector.is_affine()]
        affine = [rule._replace(domain=[]) for rule in rules if rule.vector.is_affine()]
        self.affine = self.tangents(np.zeros(features.shape[1]), affine)
        if np.isnan(self.affine.constants).any() or np.isnan(self.affine.slopes.data).any():
            raise InputError("a constraint holds NaN")

    def tangents(self, theta: Array, rules: list[Rule] | None = None) -> Cuts:
        """The tangents at theta, by default of the constraints that are not affine."""
        self._theta.value, self._fitted.value = theta, self.offset + self.features @ theta
        with np.errstate(all="ignore"):
            return Cuts.joined(
                [self._tangent(rule, theta) for rule in (self.curved if rules is None else rules)], len(theta)
            )

    def _tangent(self, rule: Rule, theta: Array) -> Cuts:
        values, size = np.ravel(rule.vector.value).astype(float), rule.vector.size
        try:
            gradients = rule.vector.grad
        except NotImplementedError as error:
            raise InputError(
                f"constraint {rule.number} has a function that CVXPY cannot differentiate"
            ) from error
        if not all(np.all(one.violation() <= 0) for one in rule.domain):
            gradients, values = {}, np.full(size, np.inf)
        elif any(gradient is None for gradient in gradients.values()):  # theta is on the edge of the domain
            gradients, values = {}, np.where(values <= 0, 0.0, np.inf)
        direct, through = (
            sparse.csr_array(
                gradients[x] if sparse.issparse(gradients[x]) else np.reshape(gradients[x], (x.size, size))
            ).T
            if x in gradients
            else sparse.csr_array((size, x.size))
            for x in (self._theta, self._fitted)
        )
        slopes = sparse.csr_array(direct + through @ self.features)
        # Scaled to size 1, what rounding leaves of a second difference of a line would constrain its slope.
        slopes = slopes * (abs(slopes) > 16 * EPS * (abs(direct) + abs(through) @ abs(self.features)))
        constants = values - slopes @ theta
        constants[np.abs(constants) <= 16 * EPS * (abs(through) @ np.abs(self.offset))] = 0.0
        return Cuts(slopes, constants, np.full(size, rule.is_equality), np.full(size, rule.number))
