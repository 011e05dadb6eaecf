"""Tabular Q-learning and TD(0): Q(s, a) += step * (y - Q(s, a)), with the target y held fixed."""

from operator import mul
from typing import Any

import numpy as np

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_count, as_discount, as_positive
from lpmdp._bellman.scales import is_forbidden
from lpmdp._numerics.matrices import sup
from lpmdp.errors import InputError
from lpmdp.sampling.samples import Transitions
from lpmdp.sampling.simulator import CHUNK
from lpmdp.solvers.learning.model_based import estimate_mdp, unvisited_reward
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.typing import Array


def q_learning(
    transitions: Transitions,
    discount: float,
    *,
    policy: Any = "optimal",
    step_size: float | None = None,
    passes: int = 1,
    q0: Any = None,
    unvisited: str = "pessimistic",
) -> Estimate:
    """One update a sample, in order, towards y = r + discount * max_a' Q(s', a').

    Parameters
    ----------
    policy
        Take this policy's mean in place of the maximum, which is TD(0).
    step_size
        A constant in (0, 1]. By default a pair's n-th update takes 1 / (1 + (1 - discount) (n - 1)).
    passes
        How often to run through the samples.
    q0
        By default h times the mean reward, without those of actions that a huge penalty forbids. A pair
        with no sample gets, and keeps, h times the reward that `unvisited` gives it in `estimate_mdp`.

    Examples
    --------
    >>> data = Transitions.from_arrays([0, 0], [0, 0], [1.0, 1.0], [0, 0])
    >>> q_learning(data, discount=0.5, step_size=1, q0=[0]).q
    array([1.5])
    """
    if not isinstance(transitions, Transitions):
        raise InputError(
            f"updates need Transitions, which keep their order, not {type(transitions).__name__}"
        )
    discount, target = as_discount(discount), Target(transitions.space, policy)
    rule = (1.0, 1 - discount) if step_size is None else (1 / as_positive("step_size", step_size, 1), 0.0)
    if q0 is None:
        counts = transitions.counts
        ignored = is_forbidden(estimate_mdp(counts, discount)) & (
            target.probabilities is None or target.probabilities == 0
        )
        counted = transitions.rewards[~ignored[transitions.pairs]] if ignored.any() else transitions.rewards
        rewards = np.where(
            counts.unvisited, unvisited_reward(counts, unvisited), counted.mean() if len(counted) else 0.0
        )
        q0 = rewards * ~counts.end_pairs / (1 - discount)
    q, history = as_pair_vector(transitions.space, "q0", q0), []
    divisors = [rule[0]] * len(q)
    for _ in range(as_count("passes", passes)):
        previous, q = q, _run(transitions, discount, target, q, divisors, rule[1])
        history.append(sup(q - previous))
    return Estimate(target, q, np.array(history))


def td_evaluation(
    transitions: Transitions,
    discount: float,
    policy: Any = "uniform",
    *,
    step_size: float | None = None,
    passes: int = 1,
    q0: Any = None,
    unvisited: str = "pessimistic",
) -> Estimate:
    """TD(0), with y = r + discount * sum_a' policy(a' | s') Q(s', a'). Options are those of `q_learning`.

    None is the uniform policy. The samples may come from any other policy.
    """
    policy = "uniform" if policy is None else policy
    return q_learning(
        transitions, discount, policy=policy, step_size=step_size, passes=passes, q0=q0, unvisited=unvisited
    )


def _run(
    data: Transitions, discount: float, target: Target, q: Array, divisors: list[float], growth: float
) -> Array:
    """One pass. Each update needs the last, so this is a loop, on lists because they index fastest."""
    space, cuts = data.space, data.space.first_pairs[1:-1]
    rows, values = [row.tolist() for row in np.split(q, cuts)], target.values(q).tolist()
    probabilities = (
        None
        if target.probabilities is None
        else [row.tolist() for row in np.split(target.probabilities, cuts)]
    )
    for start in range(0, len(data), CHUNK):
        part = slice(start, start + CHUNK)
        pairs = data.pairs[part]
        states = space.pair_states[pairs]
        columns = pairs, states, pairs - space.first_pairs[states], data.rewards[part], data.next_states[part]
        for pair, state, slot, reward, successor in zip(*(c.tolist() for c in columns), strict=True):
            row = rows[state]
            row[slot] += (reward + discount * values[successor] - row[slot]) / divisors[pair]
            divisors[pair] += growth
            values[state] = max(row) if probabilities is None else sum(map(mul, probabilities[state], row))
    return np.array([value for row in rows for value in row])
