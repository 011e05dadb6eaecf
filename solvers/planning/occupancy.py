"""Discounted occupancy measures."""

from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_distribution
from lpmdp._bellman.backups import policy_average
from lpmdp._bellman.chains import ChainSolver
from lpmdp._numerics.matrices import EPS
from lpmdp.errors import NumericalError
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.typing import Array


def occupancy(mdp: MDP, policy: Any = "uniform", start: Any = None) -> Array:
    """d(s, a) = sum_t discount^t Pr(s_t = s, a_t = a), by pair. Its total mass is h, not 1.

    The policy is uniform and the start distribution is `mdp.start`, unless they are given.
    Pairs that the policy cannot reach get exactly 0.

    >>> occupancy(MDP([[[1], [1]]], [[1, 0]], discount=0.9)).round(9)
    array([5., 5.])
    """
    from scipy import sparse
    from scipy.sparse.csgraph import dijkstra

    probabilities = as_policy(mdp, policy)
    source = mdp.start if start is None else as_distribution("start", start, mdp.n_states)
    chain = policy_average(mdp, probabilities, mdp.kernel)
    solver = ChainSolver(mdp.discount, mdp.n_states)
    visits, left = np.zeros(mdp.n_states), source
    for _ in range(6):
        visits += solver.solve(chain.T, left)
        left = source + mdp.discount * (visits @ chain) - visits
        if np.abs(left).sum() <= 8 * EPS * mdp.horizon:
            break
    if np.abs(left).sum() > 1e-11 * mdp.horizon:
        raise NumericalError("the occupancy measure's linear system could not be solved", visits)
    if source.min() == 0:
        steps = dijkstra(
            sparse.csr_array(chain > 0), indices=source.nonzero()[0], unweighted=True, min_only=True
        )
        visits[np.isinf(steps)] = 0.0
    return np.asarray(np.maximum(visits, 0.0)[mdp.pair_states] * probabilities)
