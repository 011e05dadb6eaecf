"""Fitted Q-iteration, (4.13)."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_count, as_discount
from lpmdp._bellman.backups import backup
from lpmdp._bellman.scales import largest_step
from lpmdp._numerics.matrices import sup
from lpmdp.errors import ConvergenceWarning, InputError
from lpmdp.sampling.samples import Counts, Data, as_counts, require_same_pairs
from lpmdp.solvers.learning.model_based import estimate_mdp
from lpmdp.solvers.learning.regression import FunctionClass
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.typing import Array

_GIVE_UP = 1e12  # times the size of any true value


def fitted_q_iteration(
    transitions: Data | Iterable[Data],
    discount: float,
    iterations: int,
    features: Any = None,
    regressor: Any = None,
    *,
    p: float = 2,
    policy: Any = "optimal",
    temperature: float = 0.0,
    q0: Any = None,
    unvisited: str = "pessimistic",
    callback: Callable[[Array], object] | None = None,
) -> Estimate:
    """Q_k = argmin over the class of sum (r + discount * V_{k-1}(s') - f(s, a))^2, for k = 1..K.

    Parameters
    ----------
    transitions
        One set that every round reuses, or an iterable that gives a new set for each round.
    features, regressor, p
        The class: tabular, linear, or a scikit-learn regressor. See `FunctionClass`.
    policy
        The policy to evaluate, or "uniform". None seeks the optimal one.
    temperature
        Above 0, the backup is soft.
    q0
        The first Q, by default 0.
    unvisited
        How the tabular class treats pairs with no sample. See `estimate_mdp`.
    callback
        Called with Q_0, Q_1, ..., Q_K.

    Examples
    --------
    >>> from lpmdp import MDP, sampling
    >>> data = sampling.generative(MDP([[[1], [1]]], [[1, 0]], 0.5), 10, seed=0)
    >>> fitted_q_iteration(data, discount=0.5, iterations=3).q
    array([1.75, 0.75])
    """
    discount, iterations = as_discount(discount), as_count("iterations", iterations)
    batches = _batches(transitions)
    first = next(batches)
    space, current = first.space, None
    target, functions = Target(space, policy, temperature), FunctionClass(space, features, regressor, p)
    q, theta = np.zeros(space.n_pairs) if q0 is None else as_pair_vector(space, "q0", q0), None
    ends, end_values = first.end_pairs, target.end_values(discount)[first.end_pairs]
    values = target.values(q)
    size, history = sup(values), list[float]()
    if callback:
        callback(q)
    for _, counts in zip(range(iterations), chain([first], batches), strict=False):
        if counts is not current:
            require_same_pairs(space, counts.space, "the transitions of all rounds")
            model, fit = estimate_mdp(counts, discount, unvisited=unvisited), functions.prepare(counts.visits)
            size = max(size, model.horizon * largest_step(model, target.temperature))
            current = counts
        previous, (q, theta) = q, fit(backup(model, values))
        q[ends] = end_values
        values = target.values(q)
        # A penalty counts only if the policy or the class carries it into the values, as one round shows.
        size = size if history else max(size, model.horizon * sup(values))
        history.append(sup(q - previous))
        if callback:
            callback(q)
        if not sup(values) <= _GIVE_UP * (size or 1.0):
            break
    if diverged := not sup(values) <= 1e3 * (size or 1.0):
        message = f"fitted Q-iteration diverges: |V| is {sup(values):.3g} after {len(history)} rounds"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Estimate(target, q, np.array(history), theta, diverged)


def _batches(transitions: Any) -> Iterator[Counts]:
    if not isinstance(transitions, Iterable):
        yield from repeat(as_counts(transitions))
    given = 0
    for batch in transitions:
        given += 1
        yield as_counts(batch)
    raise InputError(f"transitions ran out after {given} rounds; give one set a round, or one set for all")
