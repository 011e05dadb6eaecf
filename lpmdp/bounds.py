"""The constants of the paper's theorems and of the refined bound."""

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
    """Corollary 4: the effective rate is below 1 exactly when p > ln(n wmax/wmin) / ln(1/discount).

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
    """Definition 2: g = discount * (n wmax/wmin)^(1/p)."""
    discount, exponent = as_discount(discount), _log_spread(weights) / as_exponent(p)
    return Interval.around(discount * math.exp(exponent), relative=4 * EPS * (1 + exponent))


def paper_constant(rate: Interval | float) -> Interval | None:
    """C(p) = (1 + g) / (1 - g). It does not exist unless the rate is surely below 1."""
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
    """K, with error <= K * residual for any theta, and the refined constant (1 + L) K."""
    weights, p = pair_weights(require("mdp", mdp, MDP), weights), as_exponent(p)
    kappa = Interval.around(concentration(mdp, weights), relative=(mdp.n_pairs + 4) * EPS)
    low, high = (_refined(mdp.discount, end, float(weights.min()), p) for end in kappa)
    rounding = Interval.around(1.0, 1e-12)
    return Interval(low[0], high[0]).times(rounding), Interval(low[1], high[1]).times(rounding)
