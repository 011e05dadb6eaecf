"""Tabular Q-learning and TD(0): Q(s, a) += step * (y - Q(s, a)), with the target y held fixed."""

from __future__ import annotations

from operator import mul

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_count, as_discount, as_positive
from lpmdp._bellman.backups import backup
from lpmdp._bellman.scales import is_forbidden
from lpmdp._numerics.matrices import sup
from lpmdp.errors import InputError
from lpmdp.sampling.samples import Transitions
from lpmdp.sampling.simulator import CHUNK
from lpmdp.solvers.learning.fixed_points import is_at_rest
from lpmdp.solvers.learning.model_based import estimate_mdp, unvisited_reward
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.typing import Array, PolicyLike


def q_learning(
    transitions: Transitions,
    discount: float,
    *,
    policy: PolicyLike | None = "optimal",
    step_size: float | None = None,
    passes: int = 1,
    q0: ArrayLike | None = None,
    unvisited: str = "pessimistic",
) -> Estimate:
    """Run tabular Q-learning: move Q(s, a) towards r + discount * max_a' Q(s', a') once for each sample.

    Parameters
    ----------
    transitions : Transitions
        The samples, whose order matters.
    discount : float
        The discount factor, in [0, 1).
    policy : array_like or str, default "optimal"
        The policy to evaluate: probabilities (S, A), one action per state, or "uniform". "optimal" learns the
        optimal values. With any other policy this is TD(0).
    step_size : float, optional
        A constant in (0, 1]. None gives a pair's n-th update the step 1 / (1 + (1 - discount) (n - 1)).
    passes : int, default 1
        How often to run through the samples.
    q0 : array_like, optional
        The first Q-function. None is the mean reward over (1 - discount), leaving out huge penalties that
        forbid an action. A pair with no sample then starts from the reward that `unvisited` gives it.
    unvisited : str, default "pessimistic"
        What a pair with no sample is taken to pay: "pessimistic" (the least reward seen), "optimistic" (the
        greatest) or "zero". "error" refuses such data.

    Returns
    -------
    Estimate
        The learned `q`, with its `policy`. It has `converged` if it solves the data's Bellman equation.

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
    discount, target = as_discount(discount), Target(transitions.space, policy, ends=transitions.ends)
    rule = (1.0, 1 - discount) if step_size is None else (1 / as_positive("step_size", step_size, 1), 0.0)
    counts = transitions.counts
    model = estimate_mdp(counts, discount)
    if q0 is None:
        ignored = is_forbidden(model) & (target.probabilities is None or target.probabilities == 0)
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
    residual = (backup(model, target.values(q)) - q) * (counts.visits > 0)
    return Estimate(target, q, np.array(history), converged=is_at_rest(model, 0.0, q, residual))


def td_evaluation(
    transitions: Transitions,
    discount: float,
    policy: PolicyLike | None = "uniform",
    *,
    step_size: float | None = None,
    passes: int = 1,
    q0: ArrayLike | None = None,
    unvisited: str = "pessimistic",
) -> Estimate:
    """Run tabular TD(0): move Q(s, a) towards r + discount * the policy's mean of Q(s', a').

    The samples may come from any other policy.

    Parameters
    ----------
    transitions : Transitions
        The samples, whose order matters.
    discount : float
        The discount factor, in [0, 1).
    policy : array_like or str, default "uniform"
        The policy to evaluate: probabilities (S, A), one action per state, or "uniform". "optimal" learns the
        optimal values.
    step_size : float, optional
        A constant in (0, 1]. None gives a pair's n-th update the step 1 / (1 + (1 - discount) (n - 1)).
    passes : int, default 1
        How often to run through the samples.
    q0 : array_like, optional
        The first Q-function. None is the mean reward over (1 - discount), leaving out huge penalties that
        forbid an action. A pair with no sample then starts from the reward that `unvisited` gives it.
    unvisited : str, default "pessimistic"
        What a pair with no sample is taken to pay: "pessimistic" (the least reward seen), "optimistic" (the
        greatest) or "zero". "error" refuses such data.

    Returns
    -------
    Estimate
        The policy's estimated `q`.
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
