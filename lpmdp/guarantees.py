"""The constants of the lecture notes' bounds, for any bounded rewards. Throughout, h = 1/(1 - discount)."""

import math
from typing import NamedTuple

from lpmdp._arguments.checks import as_count, as_discount, as_number, as_positive
from lpmdp.errors import InputError

__all__ = [
    "ModelError",
    "confidence_radii",
    "evaluation_regret_bound",
    "finite_simulation_bound",
    "fresh_round_error",
    "greedy_loss_bound",
    "mirror_regret_bound",
    "mirror_step_size",
    "propagation_bound",
    "reused_round_error",
    "samples_needed",
    "simulation_bound",
    "truncation_bound",
]


class ModelError(NamedTuple):
    """A distance between models: the largest |Rhat - R|, and the largest L1 distance between rows of P."""

    reward: float
    transition: float


def as_delta(delta: float) -> float:
    """A probability of failure, strictly between 0 and 1."""
    if not 0 < as_number("delta", delta) < 1:
        raise InputError(f"delta must be above 0 and below 1, not {delta}")
    return float(delta)


def _as_size(name: str, value: float) -> float:
    """A number that is not negative, and may be infinite."""
    return math.inf if isinstance(value, float) and value == math.inf else as_number(name, value, 0)


def as_model_error(name: str, error: ModelError) -> ModelError:
    """A checked distance between models, from one or from a pair of numbers."""
    if not isinstance(error, tuple | list) or len(error) != 2:
        raise InputError(f"{name} must be a pair (reward error, transition error), not {error!r}")
    return ModelError(*(_as_size(name, part) for part in error))


def _horizon(discount: float) -> float:
    return 1 / (1 - as_discount(discount))


def confidence_radii(
    n_states: int,
    n_pairs: int,
    samples_per_pair: int,
    width: float,
    delta: float = 0.05,
    *,
    adaptive: bool = False,
) -> ModelError:
    """Hoeffding's radii (4.28) and (4.29). Both cover the model's error with probability 1 - delta.

        reward      B sqrt(ln(4 n / delta) / (2 N))
        transition  sqrt(2 ((S + 2) ln 2 + ln(n / delta)) / N)

    Each of the n pairs has at least N samples, and the rewards lie in an interval of length B = `width`.
    With `adaptive`, the numbers of samples may depend on what was seen, as along a trajectory: a union
    bound over N then puts delta / (N (N + 1)) in the place of delta. At N = 0 the radii are infinite.

    >>> [round(radius, 4) for radius in confidence_radii(10, 40, 10_000, width=1.0)]
    [0.0201, 0.0548]
    """
    n_states, width = as_count("n_states", n_states), as_number("width", width, 0)
    union = math.log(as_count("n_pairs", n_pairs)) - math.log(as_delta(delta))
    if (samples := as_count("samples_per_pair", samples_per_pair, 0)) == 0:
        return ModelError(math.inf, math.inf)
    union += math.log(samples * (samples + 1)) if adaptive else 0.0
    reward = width * math.sqrt((union + math.log(4)) / (2 * samples))
    return ModelError(reward, math.sqrt(2 * (union + (n_states + 2) * math.log(2)) / samples))


def simulation_bound(error: ModelError, discount: float, reward_span: float) -> float:
    """h eR + discount h^2 eP span(R) / 2: the most by which values differ between two models."""
    horizon, error, reward_span = (
        _horizon(discount),
        as_model_error("error", error),
        _as_size("reward_span", reward_span),
    )
    if math.inf in error:
        return math.inf
    return horizon * error.reward + discount * horizon**2 * error.transition * reward_span / 2


def finite_simulation_bound(error: ModelError, horizon: int, reward_span: float) -> float:
    """H eR + eP span(R) H (H - 1) / 4: the same over H steps with no discount."""
    error, horizon = as_model_error("error", error), as_count("horizon", horizon)
    return (
        horizon * error.reward
        + error.transition * _as_size("reward_span", reward_span) * horizon * (horizon - 1) / 4
    )


def samples_needed(
    n_states: int, n_pairs: int, discount: float, width: float, accuracy: float, delta: float = 0.05
) -> int:
    """Samples a pair after which the estimated model's optimal policy loses at most `accuracy`.

    This is the least N >= 2 B^2 (h sqrt(LR) + discount h^2 sqrt(LP))^2 / accuracy^2, where LR and LP are
    the logarithms of `confidence_radii`. The promise holds with probability 1 - delta.

    >>> samples_needed(10, 40, discount=0.9, width=1.0, accuracy=0.5)
    1137065
    """
    loss_at_one = 2 * simulation_bound(confidence_radii(n_states, n_pairs, 1, width, delta), discount, width)
    if (ratio := loss_at_one / as_positive("accuracy", accuracy)) > 1e150:
        raise InputError(f"an accuracy of {accuracy:g} needs more than 1e300 samples")
    return max(math.ceil(ratio**2), 1)


def truncation_bound(discount: float, largest_reward: float, last_step: int) -> float:
    """Rmax discount^(T + 1) h: the bias of a return that stops after the reward of step T."""
    largest = _horizon(discount) * _as_size("largest_reward", largest_reward)
    return largest * discount ** (as_count("last_step", last_step, 0) + 1)


def propagation_bound(discount: float, rounds: int, largest_error: float, first_distance: float) -> float:
    """(4.33): (1 - discount^K) h max_k |Err_k| + discount^K times a bound on |Q_0 - Q*|."""
    kept = as_discount(discount) ** as_count("rounds", rounds, 0)
    carried = (1 - kept) * _horizon(discount) * _as_size("largest_error", largest_error)
    return carried + kept * _as_size("first_distance", first_distance)


def greedy_loss_bound(discount: float, q_error: float) -> float:
    """2 h |Q - Q*|: the most that the greedy policy of Q loses in any state."""
    return 2 * _as_size("q_error", q_error) * _horizon(discount)


def reused_round_error(error: ModelError, discount: float, width: float) -> float:
    """eR + discount h B eP / 2: a bound on every |Err_k| of tabular rounds on one sample, from Q_0 = 0."""
    return simulation_bound(error, discount, width) / _horizon(discount)


def fresh_round_error(
    n_pairs: int, rounds: int, samples_per_pair: int, discount: float, width: float, delta: float = 0.05
) -> float:
    """B h sqrt(ln(2 n K / delta) / (2 m)): the same, with probability 1 - delta, on m new samples a round."""
    union = math.log(2 * as_count("n_pairs", n_pairs) * as_count("rounds", rounds)) - math.log(
        as_delta(delta)
    )
    return (
        _as_size("width", width)
        * _horizon(discount)
        * math.sqrt(union / (2 * as_count("samples_per_pair", samples_per_pair)))
    )


def _as_game(n_actions: int, rounds: int, span: float) -> tuple[int, int, float]:
    return as_count("n_actions", n_actions), as_count("rounds", rounds), as_number("span", span, 0)


def mirror_step_size(n_actions: int, rounds: int, span: float) -> float:
    """sqrt(8 ln A / rounds) / W, which makes `mirror_regret_bound` least. Where any will do, 1."""
    n_actions, rounds, span = _as_game(n_actions, rounds, span)
    return math.sqrt(8 * math.log(n_actions) / rounds) / span if n_actions > 1 and span > 0 else 1.0


def mirror_regret_bound(n_actions: int, rounds: int, span: float, step_size: float) -> float:
    """Theorem 4.5: ln A / alpha + alpha W^2 rounds / 8, for gains whose span is at most W in each round."""
    (n_actions, rounds, span), step_size = (
        _as_game(n_actions, rounds, span),
        as_positive("step_size", step_size),
    )
    if n_actions == 1 or span == 0:
        return 0.0
    return math.log(n_actions) / step_size + step_size * span * span * rounds / 8


def evaluation_regret_bound(discount: float, rounds: int, coverage: float, error: float) -> float:
    """rounds min(C, sqrt(2 h C)) ebar: the part of the regret that errors of evaluation can cause."""
    coverage, error = _as_size("coverage", coverage), _as_size("error", error)
    return as_count("rounds", rounds) * min(coverage, math.sqrt(2 * coverage * _horizon(discount))) * error
