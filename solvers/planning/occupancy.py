"""Discounted occupancy measures."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_distribution
from lpmdp._bellman.backups import policy_average
from lpmdp._bellman.chains import ChainSolver
from lpmdp._frames import as_start
from lpmdp._numerics.matrices import EPS
from lpmdp.errors import NumericalError
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.typing import Array, PolicyLike


def occupancy(mdp: MDP, policy: PolicyLike | None = "uniform", start: ArrayLike | None = None) -> Array:
    """Compute a policy's discounted occupancy measure.

    d(s, a) is the sum over steps t of discount^t Pr(s_t = s, a_t = a). Its total mass is 1 / (1 - discount),
    not 1.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str, default "uniform"
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    start : array_like, optional
        The start distribution. None takes the model's own.

    Returns
    -------
    ndarray
        A vector over the state-action pairs. A pair that the policy cannot reach has exactly 0.

    Examples
    --------
    >>> occupancy(MDP([[[1], [1]]], [[1, 0]], discount=0.9)).round(9)
    array([5., 5.])
    """
    from scipy import sparse
    from scipy.sparse.csgraph import dijkstra

    probabilities = as_policy(mdp, policy)
    source = (
        mdp.start if start is None else as_distribution("start", as_start(mdp.space, start), mdp.n_states)
    )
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
