"""The exact Lipschitz constant of the Bellman operator in a weighted L_p norm.

With m(s) = min_a w(s, a), it is the discount times the norm of P from |.|_pm to |.|_pw, at any temperature.
Boyd's power method brackets that norm.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, sparse

from lpmdp import bounds
from lpmdp._alignment import pair_weights
from lpmdp._arguments.checks import as_exponent, as_temperature, require
from lpmdp._bellman.backups import greedy_pairs
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.norms import norm, row_scale
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Matrix

_CLOSED = 1e-10
_ROUNDING = 1e-13


def _log_product(matrix: Matrix, logs: Array) -> Array:
    """log(M @ exp(logs)), for a matrix with no empty row."""
    top = logs.max()
    if (direct := matrix @ np.exp(logs - top)).min() > 1e-250:
        return np.asarray(top + np.log(direct))
    terms, starts = logs[matrix.indices], matrix.indptr[:-1]
    largest = np.maximum.reduceat(terms, starts)
    terms = np.exp(terms - np.repeat(largest, np.diff(matrix.indptr))) * matrix.data
    return np.asarray(largest + np.log(np.add.reduceat(terms, starts)))


class _PowerMethod:
    def __init__(self, mdp: MDP, weights: Array) -> None:
        self.lightest = greedy_pairs(mdp, -weights)
        self.reached = np.unique(mdp.successors.indices)
        self.forward = mdp.successors[:, self.reached]
        self.backward = sparse.csr_array(self.forward.T)
        self.weights, self.masses = weights, weights[self.lightest][self.reached]
        self.steps = int(np.clip(2e8 / mdp.successors.nnz, 50, 20_000))

    def ratio(self, x: Array, p: float, scales: tuple[Array, Array]) -> float:
        return norm((self.forward @ x) * scales[0], p) / norm(x * scales[1], p)

    def bracket(self, p: float) -> tuple[float, float, Array]:
        """Both ends of the norm of P, and an x over the reached states that attains the lower one."""
        best = np.ones(len(self.reached))
        if p == math.inf:
            return 1.0, 1.0, best
        scales = row_scale(self.weights, p), row_scale(self.masses, p)
        inflow = (self.backward @ self.weights) / self.masses
        spike = 1.0 * (np.arange(len(best)) == inflow.argmax())
        best = max(best, spike, key=lambda x: self.ratio(x, p, scales))
        low, high = self.ratio(best, p, scales), math.pow(inflow.max(), 1 / p)
        logs, log_weights, log_masses = np.zeros(len(best)), np.log(self.weights), np.log(self.masses)
        for _ in range(self.steps if p > 1 else 0):
            if high - low <= _CLOSED * high:
                break
            pulled = (
                _log_product(self.backward, log_weights + (p - 1) * _log_product(self.forward, logs))
                - log_masses
            )
            # The second term allows for cancellation between logarithms that have grown large.
            high = min(high, math.exp(min(((pulled - (p - 1) * logs) / p - 1e-15 * logs).max(), 700)))
            logs = np.maximum((pulled - pulled.max()) / (p - 1), -1e4)
            if (value := self.ratio(x := np.exp(logs), p, scales)) > low:
                low, best = value, x
        return low, max(low, high), best


@dataclass(frozen=True, eq=False)
class Lipschitz:
    """A bracket on the Lipschitz constant of the Bellman operator.

    Attributes
    ----------
    lower, upper : float
        The ends of the bracket.
    witness : tuple of ndarray
        Two Q-functions that attain the lower end.
    threshold : float
        The operator surely contracts for every p above this.
    paper_rate, paper_threshold : float
        The paper's rate and threshold, for comparison.
    mdp : MDP
        The model.
    weights : ndarray
        The weights of the norm.
    """

    lower: float
    upper: float
    paper_rate: float
    paper_threshold: float
    witness: tuple[Array, Array] = field(repr=False)
    mdp: MDP = field(repr=False)
    weights: Array = field(repr=False)

    @cached_property
    def threshold_range(self) -> Interval:
        """Both ends of the least p beyond which the operator contracts. It is 1 if it does at every p."""
        if bounds.sharp_rate(self.mdp, self.weights, 1) < 1:
            return Interval(1.0, 1.0)
        method, goal = _PowerMethod(self.mdp, self.weights), -math.log(self.mdp.discount)
        ends = [1.0, math.log(bounds.concentration(self.mdp, self.weights)) / goal]

        def excess(inverse: float) -> float:
            # The log of the norm is convex in 1/p and 0 at 0 (Riesz-Thorin), so each bracket bounds the root.
            low, high = (math.log(end) for end in method.bracket(1 / inverse)[:2])
            ends[0] = max(ends[0], min(1.0, low / goal) / inverse)
            ends[1] = min(ends[1], max(1.0, high / goal) / inverse)
            return 0.0 if low <= goal <= high or ends[1] - ends[0] <= 1e-9 * ends[1] else low - goal

        if excess(least := 1 / ends[1]) < 0:
            optimize.brentq(excess, least, 1.0, xtol=1e-300, rtol=1e-10, disp=False)
        return Interval(min(ends), max(ends))

    @property
    def threshold(self) -> float:
        """The operator surely contracts for every p above this."""
        return self.threshold_range.high


def lipschitz_constant(
    mdp: MDP, p: float, weights: ArrayLike | None = None, temperature: float = 1.0
) -> Lipschitz:
    """Find the least L with |F Q - F Q'| <= L |Q - Q'| in a weighted L_p norm, by Boyd's power method.

    Parameters
    ----------
    mdp : MDP
        The model.
    p : float
        The exponent of the norm, from 1 to inf.
    weights : array_like, optional
        Positive weights by pair, by state or as an array (S, A). None is uniform.
    temperature : float, default 1.0
        The temperature for the witness. The constant itself is the same at every temperature.

    Returns
    -------
    Lipschitz
        A bracket on L, and the p beyond which it is below 1.

    Examples
    --------
    >>> from lpmdp import examples
    >>> result = lipschitz_constant(examples.six_state(), p=80)
    >>> round(result.threshold, 4), round(result.paper_threshold, 4)
    (13.5134, 48.4451)
    """
    require("mdp", mdp, MDP)
    p, temperature = as_exponent(p), as_temperature(temperature)
    weights = pair_weights(mdp, weights)
    method = _PowerMethod(mdp, weights)
    low, high, x = method.bracket(p)
    # Both policies pick the lightest action everywhere, and the two functions differ there alone.
    size = max(1.0, temperature, float(np.abs(mdp.rewards).max()))
    first = np.full(mdp.n_pairs, -size - 50 * temperature)
    first[method.lightest] = 0.0
    second = first.copy()
    second[method.lightest[method.reached]] = size * x
    ends = mdp.discount * low * (1 - _ROUNDING), mdp.discount * high * (1 + _ROUNDING)
    paper = bounds.effective_rate(mdp.discount, weights, p).middle, bounds.threshold(mdp.discount, weights)
    return Lipschitz(*ends, *paper, (first, second), mdp, weights)
