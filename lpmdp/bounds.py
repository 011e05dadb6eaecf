"""The constants of the paper's theorems and of the refined bound."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._alignment import pair_weights
from lpmdp._arguments.checks import as_discount, as_exponent, as_number, as_vector, as_weights, require
from lpmdp._bellman.backups import reduce_actions
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS
from lpmdp.mdp import MDP
from lpmdp.typing import Array

__all__ = ["effective_rate", "paper_constant", "refined_constants", "threshold"]


def _log_spread(weights: ArrayLike) -> float:
    weights = as_vector("weights", weights)
    weights = as_weights(weights, len(weights))
    return math.log(len(weights)) + math.log(weights.max() / weights.min())


def threshold(discount: float, weights: ArrayLike) -> float:
    """Find the p above which the paper's effective rate is below 1.

    For n pairs it is ln(n wmax / wmin) / ln(1 / discount). The theorems need p strictly above it.

    Parameters
    ----------
    discount : float
        The discount factor, in [0, 1).
    weights : array_like
        Positive weights, one per state-action pair. Only their ratios matter.

    Returns
    -------
    float
        The threshold.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Corollary 4.

    Examples
    --------
    >>> round(threshold(0.95, np.full(12, 1 / 12)), 4)
    48.4451
    """
    discount, spread = as_discount(discount), _log_spread(weights)
    return spread / -math.log(discount) if discount else 0.0


def automatic_p(discount: float, weights: Array) -> float:
    """The least even integer at or above twice the threshold, and at least 2."""
    return 2.0 * max(1, math.ceil(threshold(discount, weights) * (1 - 4 * EPS)))


def least_even_p(discount: float, weights: Array) -> int:
    """The least even integer strictly above the threshold."""
    return 2 * math.floor(threshold(discount, weights) * (1 + 1e-12) / 2) + 2


def effective_rate(discount: float, weights: ArrayLike, p: float) -> Interval:
    """Compute the paper's rate g = discount * (n wmax / wmin)^(1/p), for n pairs.

    The soft Bellman operator stretches no distance in the weighted norm by more than g.

    Parameters
    ----------
    discount : float
        The discount factor, in [0, 1).
    weights : array_like
        Positive weights, one per state-action pair. Only their ratios matter.
    p : float
        The exponent of the norm, from 1 to inf.

    Returns
    -------
    Interval
        The rate, with its rounding error.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Definition 2 and Proposition 3.
    """
    discount, exponent = as_discount(discount), _log_spread(weights) / as_exponent(p)
    return Interval.around(discount * math.exp(exponent), relative=4 * EPS * (1 + exponent))


def paper_constant(rate: Interval | float) -> Interval | None:
    """Compute the constant C = (1 + g) / (1 - g) of Theorems 10 and 11.

    Parameters
    ----------
    rate : Interval or float
        The effective rate g.

    Returns
    -------
    Interval or None
        The constant. It is None unless the rate is surely below 1.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Theorem 10.
    """
    if not isinstance(rate, Interval):
        rate = Interval.around(as_number("rate", rate, 0), relative=0.0)
    if rate.high >= 1:
        return None
    return Interval(*((1 + end) / (1 - end) for end in rate)).times(Interval.around(1.0))


def concentration(mdp: MDP, weights: Array) -> float:
    """kappa = max over pairs of (w'P)(s) / w(s, a), which is at least 1."""
    return max(1.0, float(((weights @ mdp.kernel) / reduce_actions(mdp, np.minimum, weights)).max()))


def sharp_rate(mdp: MDP, weights: Array, p: float) -> float:
    """L = discount * kappa^(1/p): a Lipschitz constant of the operator, never above the paper's rate."""
    return mdp.discount * math.pow(concentration(mdp, weights), 1 / p)


def _refined(discount: float, kappa: float, least_weight: float, p: float) -> tuple[float, float]:
    """K = sum_k min(L^k, discount^k wmin^(-1/p)), and (1 + L) K."""
    if discount == 0 or kappa <= 1 or p == math.inf:
        return 1 / (1 - discount), (1 + discount) / (1 - discount)
    log_rate = math.log(discount) + math.log(kappa) / p
    switch = max(1, math.ceil(-math.log(least_weight) / math.log(kappa)))  # from here the second is smaller
    head = math.expm1(switch * log_rate) / math.expm1(log_rate) if log_rate else switch
    total = head + math.exp(switch * math.log(discount) - math.log(least_weight) / p) / (1 - discount)
    return total, (1 + math.exp(log_rate)) * total


def refined_constants(mdp: MDP, weights: ArrayLike | None, p: float) -> tuple[Interval, Interval]:
    """Compute the constants of the refined bound, which exist for every p.

    Let kappa be the largest (w'P)(s) / w(s, a), and L = discount * kappa^(1/p). Then K is the sum over k >= 0
    of min(L^k, discount^k wmin^(-1/p)). The manual has the proof under "Certificates".

    Parameters
    ----------
    mdp : MDP
        The model.
    weights : array_like or None
        Positive weights by pair, by state or as an array (S, A). They are scaled to sum to 1. None is
        uniform.
    p : float
        The exponent of the norm, from 1 to inf.

    Returns
    -------
    tuple of Interval
        K, for which error <= K * residual holds for any theta, and the refined constant (1 + L) K.
    """
    weights, p = pair_weights(require("mdp", mdp, MDP), weights), as_exponent(p)
    kappa = Interval.around(concentration(mdp, weights), relative=(mdp.n_pairs + 4) * EPS)
    low, high = (_refined(mdp.discount, end, float(weights.min()), p) for end in kappa)
    rounding = Interval.around(1.0, 1e-12)
    return Interval(low[0], high[0]).times(rounding), Interval(low[1], high[1]).times(rounding)
