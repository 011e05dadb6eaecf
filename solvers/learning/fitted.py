"""Fitted Q-iteration, (4.13)."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_count, as_discount
from lpmdp._bellman.backups import backup
from lpmdp._bellman.scales import largest_step
from lpmdp._numerics.matrices import sup
from lpmdp._progress import LEARNING, report
from lpmdp.errors import ConvergenceWarning, InputError
from lpmdp.sampling.samples import Counts, Data, as_counts, require_same_pairs
from lpmdp.solvers.learning.fixed_points import is_at_rest
from lpmdp.solvers.learning.model_based import estimate_mdp
from lpmdp.solvers.learning.regression import FunctionClass
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.typing import Array, MatrixLike, PolicyLike, Regressor

_GIVE_UP = 1e12  # times the size of any true value


def fitted_q_iteration(
    transitions: Data | Iterable[Data],
    discount: float,
    iterations: int,
    features: MatrixLike | None = None,
    regressor: Regressor | str | None = None,
    *,
    p: float = 2,
    policy: PolicyLike | None = "optimal",
    temperature: float = 0.0,
    q0: ArrayLike | None = None,
    unvisited: str = "pessimistic",
    callback: Callable[[Array], object] | None = None,
) -> Estimate:
    """Run fitted Q-iteration: in each round, regress r + discount * V(s') on (s, a).

    V comes from the last round's Q, by the hard or soft maximum or by a policy's mean.

    Parameters
    ----------
    transitions : Transitions or Counts or iterable of Transitions or Counts
        One data set that every round reuses, or an iterable that gives a new one for each round.
    discount : float
        The discount factor, in [0, 1).
    iterations : int
        The number of rounds.
    features : array_like or sparse array, optional
        One row per pair, for a linear class or as the inputs of `regressor`. With neither, the class is
        tabular.
    regressor : regressor or str, optional
        A scikit-learn regressor, which is cloned, or "kernel" or "neural" for a ready-made one. Its inputs
        are `features`, or indicators of the pairs without them.
    p : float, default 2
        The norm in which a linear class is fitted to the pairs' mean targets. 2 is least squares.
    policy : array_like or str, default "optimal"
        The policy to evaluate: probabilities (S, A), one action per state, or "uniform". "optimal" learns the
        optimal values.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    q0 : array_like, optional
        The first Q-function. None is 0.
    unvisited : str, default "pessimistic"
        What a pair with no sample is taken to pay: "pessimistic" (the least reward seen), "optimistic" (the
        greatest) or "zero". "error" refuses such data.
    callback : callable, optional
        Called with Q_0, Q_1 and every later iterate.

    Returns
    -------
    Estimate
        The learned `q`, with its `policy`. It has `converged` if another round would not change it.

    Warns
    -----
    ConvergenceWarning
        If the iteration diverges, as it can with a linear class.

    References
    ----------
    The lecture notes on approximate planning, (4.13).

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
    target, functions = (
        Target(space, policy, temperature, first.ends),
        FunctionClass(space, features, regressor, p),
    )
    q, theta = np.zeros(space.n_pairs) if q0 is None else as_pair_vector(space, "q0", q0), None
    ends, end_values = first.end_pairs, target.end_values(discount)[first.end_pairs]
    values = target.values(q)
    size, history = sup(values), list[float]()
    if callback:
        callback(q)
    for number, counts in zip(range(1, iterations + 1), chain([first], batches), strict=False):
        report(("fitted_q_iteration", *LEARNING), "round %d of %d", number, iterations)
        if counts is not current:
            require_same_pairs(space, counts.space, "the transitions of all rounds")
            model, fit = estimate_mdp(counts, discount, unvisited=unvisited), functions.prepare(counts.visits)
            size = max(size, model.horizon * largest_step(model, target.temperature))
            current = counts
        previous, (q, theta) = q, fit(backup(model, values))
        q[ends] = end_values
        last_values, values = values, target.values(q)
        # A penalty counts only if the policy or the class carries it into the values, as one round shows.
        size = size if history else max(size, model.horizon * sup(values))
        history.append(sup(q - previous))
        if callback:
            callback(q)
        if not sup(values) <= _GIVE_UP * (size or 1.0):
            break
    # If the values stand still, the next round has the same targets.
    converged = is_at_rest(model, target.temperature, values, discount * (values - last_values))
    diverged = not (converged or sup(values) <= 1e3 * (size or 1.0))
    if diverged:
        message = f"fitted Q-iteration diverges: |V| is {sup(values):.3g} after {len(history)} rounds"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Estimate(target, q, np.array(history), theta, diverged, converged)


def _batches(transitions: Any) -> Iterator[Counts]:
    if not isinstance(transitions, Iterable):
        yield from repeat(as_counts(transitions))
    given = 0
    for batch in transitions:
        given += 1
        yield as_counts(batch)
    raise InputError(f"transitions ran out after {given} rounds; give one set per round, or one set for all")
