"""Policy evaluation by regression on truncated returns, (4.12)."""

import math
from itertools import islice
from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_count
from lpmdp._arguments.limits import check_size
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.draws import walk_from
from lpmdp.sampling.simulator import CHUNK, RowSampler, Simulator
from lpmdp.solvers.learning.regression import FunctionClass
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.typing import Seed


def steps_to_forget(discount: float, share: float) -> int:
    """The least K >= 1 with discount^K <= share."""
    return max(math.ceil(math.log(share) / math.log(discount)), 1) if discount else 1


def default_last_step(discount: float) -> int:
    """The T at which a return has all but 1e-4 of its weight."""
    return steps_to_forget(discount, 1e-4) - 1


def monte_carlo_evaluation(
    mdp: MDP,
    policy: Any,
    rollouts: int,
    features: Any = None,
    regressor: Any = None,
    *,
    last_step: int | None = None,
    p: float = 2,
    noise: float = 0.0,
    seed: Seed = 0,
) -> Estimate:
    """Regress Y = sum_{t=0..T} discount^t r_t on the first pair, with `rollouts` returns from each pair.

    T is `last_step`, by default the least with discount^(T + 1) <= 1e-4. A `policy` of None is uniform.
    The class is as in `fitted_q_iteration`. Memory does not grow with `rollouts`.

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
