"""Policy evaluation by regression on truncated returns, (4.12)."""

from __future__ import annotations

import math
from itertools import islice

import numpy as np

from lpmdp._arguments.checks import as_count
from lpmdp._arguments.limits import check_size
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.draws import walk_from
from lpmdp.sampling.simulator import CHUNK, RowSampler, Simulator
from lpmdp.solvers.learning.regression import FunctionClass
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.typing import MatrixLike, PolicyLike, Regressor, Seed


def steps_to_forget(discount: float, share: float) -> int:
    """The least K >= 1 with discount^K <= share."""
    return max(math.ceil(math.log(share) / math.log(discount)), 1) if discount else 1


def default_last_step(discount: float) -> int:
    """The T at which a return has all but 1e-4 of its weight."""
    return steps_to_forget(discount, 1e-4) - 1


def monte_carlo_evaluation(
    mdp: MDP,
    policy: PolicyLike | None,
    rollouts: int,
    features: MatrixLike | None = None,
    regressor: Regressor | str | None = None,
    *,
    last_step: int | None = None,
    p: float = 2,
    noise: float = 0.0,
    seed: Seed = 0,
) -> Estimate:
    """Evaluate a policy by regression on truncated returns.

    Each return is the discounted sum of the rewards of steps 0 to T after a given first pair. Memory does not
    grow with the number of rollouts.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    rollouts : int
        The number of returns from each pair.
    features : array_like or sparse array, optional
        One row per pair, for a linear class or as the inputs of `regressor`. With neither, the class is
        tabular.
    regressor : regressor or str, optional
        A scikit-learn regressor, which is cloned, or "kernel" or "neural" for a ready-made one. Its inputs
        are `features`, or indicators of the pairs without them.
    last_step : int, optional
        The last step T. None takes the least with discount^(T + 1) <= 1e-4.
    p : float, default 2
        The norm in which a linear class is fitted to the pairs' mean targets. 2 is least squares.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.

    Returns
    -------
    Estimate
        The policy's estimated `q`.

    References
    ----------
    The lecture notes on approximate planning, (4.12).

    Examples
    --------
    >>> monte_carlo_evaluation(MDP([[[1]]], [10], discount=0.5), None, rollouts=5, last_step=1).q
    array([15.])
    """
    simulator, rollouts = Simulator(mdp, seed, noise), as_count("rollouts", rollouts)
    last_step = default_last_step(mdp.discount) if last_step is None else as_count("last_step", last_step, 0)
    check_size("samples", total := rollouts * mdp.n_pairs, "the rollouts")
    fit = FunctionClass(mdp, features, regressor, p).prepare(np.full(mdp.n_pairs, float(rollouts)))
    probabilities = as_policy(mdp, policy)
    actions, sums = RowSampler(probabilities, mdp.first_pairs), np.zeros(mdp.n_pairs)
    for done in range(0, total, CHUNK):
        first = np.arange(done, min(done + CHUNK, total)) // rollouts
        returns = np.zeros(len(first))
        for t, (_, rewards, _) in enumerate(islice(walk_from(simulator, actions, first), last_step + 1)):
            returns += mdp.discount**t * rewards
        sums[first[0] : first[-1] + 1] += np.bincount(first - first[0], returns)
    q, theta = fit(sums / rollouts)
    return Estimate(Target(simulator.space, mdp.policy_table(probabilities)), q, np.zeros(0), theta)
