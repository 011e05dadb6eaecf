"""The constants of the lecture notes' bounds, for any bounded rewards. Throughout, h = 1/(1 - discount)."""

from __future__ import annotations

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
    """The distance between two models.

    Attributes
    ----------
    reward : float
        eR, the largest difference between their rewards.
    transition : float
        eP, the largest L1 distance between their rows of P.
    """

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
    """Compute Hoeffding's radii, which together cover an estimated model's error with probability 1 - delta.

    With S states, n pairs and at least N samples of each, they are

        reward      B sqrt(ln(4 n / delta) / (2 N))
        transition  sqrt(2 ((S + 2) ln 2 + ln(n / delta)) / N)

    Parameters
    ----------
    n_states : int
        The number of states.
    n_pairs : int
        The number of state-action pairs.
    samples_per_pair : int
        The number of samples of each state-action pair.
    width : float
        The length B of an interval that holds every reward.
    delta : float, default 0.05
        The probability with which the bound may fail.
    adaptive : bool, default False
        Whether the numbers of samples may depend on what was seen, as along a trajectory. A union bound over
        N then puts delta / (N (N + 1)) in the place of delta.

    Returns
    -------
    ModelError
        Both radii. They are infinite at N = 0.

    References
    ----------
    The lecture notes on approximate planning, (4.28) and (4.29). The printed form needs a correction, which
    the manual lists under "Planning from data".

    Examples
    --------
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
    """Bound the difference between the values of two models.

    The bound is Esim = h eR + discount h^2 eP span(R) / 2, where h is 1 / (1 - discount).

    Parameters
    ----------
    error : ModelError
        The largest error of a reward, and the largest L1 error of a row of P.
    discount : float
        The discount factor, in [0, 1).
    reward_span : float
        The largest reward less the smallest.

    Returns
    -------
    float
        Esim.

    References
    ----------
    The lecture notes on approximate planning, Theorems 4.2 and 4.3. The printed form needs a correction,
    which the manual lists under "Planning from data".
    """
    horizon, error, reward_span = (
        _horizon(discount),
        as_model_error("error", error),
        _as_size("reward_span", reward_span),
    )
    if math.inf in error:
        return math.inf
    return horizon * error.reward + discount * horizon**2 * error.transition * reward_span / 2


def finite_simulation_bound(error: ModelError, horizon: int, reward_span: float) -> float:
    """Bound the difference between two models' values over H steps with no discount.

    Parameters
    ----------
    error : ModelError
        The largest error of a reward, and the largest L1 error of a row of P.
    horizon : int
        The number of steps H.
    reward_span : float
        The largest reward less the smallest.

    Returns
    -------
    float
        H eR + eP span(R) H (H - 1) / 4.

    References
    ----------
    The lecture notes on approximate planning, Lemma 4.3.
    """
    error, horizon = as_model_error("error", error), as_count("horizon", horizon)
    return (
        horizon * error.reward
        + error.transition * _as_size("reward_span", reward_span) * horizon * (horizon - 1) / 4
    )


def samples_needed(
    n_states: int, n_pairs: int, discount: float, width: float, accuracy: float, delta: float = 0.05
) -> int:
    """Find how many samples per pair make the estimated model's optimal policy lose at most `accuracy`.

    This is the least N at which twice `simulation_bound` of the `confidence_radii` is at most `accuracy`.

    Parameters
    ----------
    n_states : int
        The number of states.
    n_pairs : int
        The number of state-action pairs.
    discount : float
        The discount factor, in [0, 1).
    width : float
        The length B of an interval that holds every reward.
    accuracy : float
        The largest acceptable loss.
    delta : float, default 0.05
        The probability with which the bound may fail.

    Returns
    -------
    int
        The number of samples per pair. The promise holds with probability 1 - delta.

    References
    ----------
    The lecture notes on approximate planning, (4.30) and (4.31). The printed form needs a correction, which
    the manual lists under "Planning from data".

    Examples
    --------
    >>> samples_needed(10, 40, discount=0.9, width=1.0, accuracy=0.5)
    1137065
    """
    loss_at_one = 2 * simulation_bound(confidence_radii(n_states, n_pairs, 1, width, delta), discount, width)
    if (ratio := loss_at_one / as_positive("accuracy", accuracy)) > 1e150:
        raise InputError(f"an accuracy of {accuracy:g} needs more than 1e300 samples")
    return max(math.ceil(ratio**2), 1)


def truncation_bound(discount: float, largest_reward: float, last_step: int) -> float:
    """Bound the bias of a return that stops after the reward of step T.

    Parameters
    ----------
    discount : float
        The discount factor, in [0, 1).
    largest_reward : float
        Rmax, the largest absolute reward.
    last_step : int
        The last step T whose reward counts. The first step is 0.

    Returns
    -------
    float
        Rmax discount^(T + 1) / (1 - discount).

    References
    ----------
    The lecture notes on approximate planning, (4.12). The printed form needs a correction, which the manual
    lists under "Planning from data".
    """
    largest = _horizon(discount) * _as_size("largest_reward", largest_reward)
    return largest * discount ** (as_count("last_step", last_step, 0) + 1)


def propagation_bound(discount: float, rounds: int, largest_error: float, first_distance: float) -> float:
    """Bound the error of fitted Q-iteration after K rounds.

    Parameters
    ----------
    discount : float
        The discount factor, in [0, 1).
    rounds : int
        The number of rounds K.
    largest_error : float
        The largest |Q_k - T Q_{k-1}|_inf of any round.
    first_distance : float
        A bound on |Q_0 - Q*|_inf.

    Returns
    -------
    float
        (1 - discount^K) / (1 - discount) times `largest_error`, plus discount^K times `first_distance`.

    References
    ----------
    The lecture notes on approximate planning, (4.33). The printed form needs a correction, which the manual
    lists under "Planning from data".
    """
    kept = as_discount(discount) ** as_count("rounds", rounds, 0)
    carried = (1 - kept) * _horizon(discount) * _as_size("largest_error", largest_error)
    return carried + kept * _as_size("first_distance", first_distance)


def greedy_loss_bound(discount: float, q_error: float) -> float:
    """Bound what the greedy policy of Q loses in any state.

    Parameters
    ----------
    discount : float
        The discount factor, in [0, 1).
    q_error : float
        |Q - Q*|_inf.

    Returns
    -------
    float
        2 |Q - Q*|_inf / (1 - discount).
    """
    return 2 * _as_size("q_error", q_error) * _horizon(discount)


def reused_round_error(error: ModelError, discount: float, width: float) -> float:
    """Bound the error of every round of tabular fitted Q-iteration on one data set, from Q_0 = 0.

    Parameters
    ----------
    error : ModelError
        The largest error of a reward, and the largest L1 error of a row of P.
    discount : float
        The discount factor, in [0, 1).
    width : float
        The length B of an interval that holds every reward.

    Returns
    -------
    float
        The value eR + discount h B eP / 2, where h is 1 / (1 - discount).
    """
    return simulation_bound(error, discount, width) / _horizon(discount)


def fresh_round_error(
    n_pairs: int, rounds: int, samples_per_pair: int, discount: float, width: float, delta: float = 0.05
) -> float:
    """Bound the error of every round of tabular fitted Q-iteration on new samples, from Q_0 = 0.

    Parameters
    ----------
    n_pairs : int
        The number of state-action pairs.
    rounds : int
        The number of rounds K.
    samples_per_pair : int
        The number m of new samples of each pair in each round.
    discount : float
        The discount factor, in [0, 1).
    width : float
        The length B of an interval that holds every reward.
    delta : float, default 0.05
        The probability with which the bound may fail.

    Returns
    -------
    float
        B h sqrt(ln(2 n K / delta) / (2 m)), which holds with probability 1 - delta. h is 1 / (1 - discount).
    """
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
    """Find the step size that makes `mirror_regret_bound` least.

    Parameters
    ----------
    n_actions : int
        The number of actions.
    rounds : int
        The number of rounds.
    span : float
        The largest difference W between two gains in one round.

    Returns
    -------
    float
        The value sqrt(8 ln A / rounds) / W, or 1 where any step size will do.
    """
    n_actions, rounds, span = _as_game(n_actions, rounds, span)
    return math.sqrt(8 * math.log(n_actions) / rounds) / span if n_actions > 1 and span > 0 else 1.0


def mirror_regret_bound(n_actions: int, rounds: int, span: float, step_size: float) -> float:
    """Bound the regret of mirror descent from the uniform distribution.

    Parameters
    ----------
    n_actions : int
        The number of actions.
    rounds : int
        The number of rounds.
    span : float
        The largest difference W between two gains in one round.
    step_size : float
        The step size alpha.

    Returns
    -------
    float
        The value ln A / alpha + alpha W^2 rounds / 8.

    References
    ----------
    The lecture notes on approximate planning, Theorem 4.5. The printed form needs a correction, which the
    manual lists under "Planning from data".
    """
    (n_actions, rounds, span), step_size = (
        _as_game(n_actions, rounds, span),
        as_positive("step_size", step_size),
    )
    if n_actions == 1 or span == 0:
        return 0.0
    return math.log(n_actions) / step_size + step_size * span * span * rounds / 8


def evaluation_regret_bound(discount: float, rounds: int, coverage: float, error: float) -> float:
    """Bound the part of soft policy iteration's regret that errors of evaluation can cause.

    Parameters
    ----------
    discount : float
        The discount factor, in [0, 1).
    rounds : int
        The number of rounds.
    coverage : float
        The least C such that every policy's occupancy measure is at most C times the data's distribution.
    error : float
        The largest root mean square Bellman error of any evaluation.

    Returns
    -------
    float
        The value rounds * min(C, sqrt(2 h C)) * `error`, where h is 1 / (1 - discount).

    References
    ----------
    The lecture notes on approximate planning, (4.38). The printed form needs a correction, which the manual
    lists under "Planning from data".
    """
    coverage, error = _as_size("coverage", coverage), _as_size("error", error)
    return as_count("rounds", rounds) * min(coverage, math.sqrt(2 * coverage * _horizon(discount))) * error
