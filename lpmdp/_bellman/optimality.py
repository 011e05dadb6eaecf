"""The optimality operator, and the preferences from which the optimal policy is read."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from lpmdp._bellman.backups import greedy_pairs, policy_matrix, state_values, values_and_policy
from lpmdp._bellman.chains import DENSE_STATES
from lpmdp._bellman.fixed_point import Operator, refine
from lpmdp._bellman.scales import is_coarse
from lpmdp._numerics.matrices import EPS, is_sparse, sup, take_rows
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Matrix


def optimality_operator(mdp: MDP, temperature: float) -> Operator:
    """The operator whose state values are the hard or soft maximum over actions."""

    merging_pays = mdp.n_states > DENSE_STATES or not is_sparse(mdp.kernel)

    def mixed_chain(policy: Array) -> Matrix:
        nonlocal merging_pays
        if not merging_pays:  # a state's row may name a successor twice, once for each action
            moves = mdp.successors
            entries = moves.data * np.repeat(policy, np.diff(moves.indptr)), moves.indices
            return sparse.csr_array((*entries, moves.indptr[mdp.first_pairs]), (mdp.n_states,) * 2)
        averaging = policy_matrix(mdp, policy * (policy > EPS))
        averaging.eliminate_zeros()
        chain = averaging @ mdp.kernel
        merging_pays = not is_sparse(chain) or chain.nnz < 0.8 * mdp.successors.nnz
        return chain

    def improve(q: Array) -> tuple[Array, Callable[[], Matrix]]:
        if temperature == 0:
            return state_values(mdp, q), lambda: take_rows(mdp.kernel, greedy_pairs(mdp, q))
        values, policy = values_and_policy(mdp, q, temperature)
        return values, lambda: mixed_chain(policy)

    return Operator(improve, temperature)


def preferences(mdp: MDP, temperature: float, q: Array, values: Array) -> Array:
    """The optimal Q, or the advantages where Q is too large to show the differences between actions."""
    if not is_coarse(mdp, temperature, EPS * sup(values)):
        return q
    return refine(mdp, optimality_operator(mdp, temperature), values).advantage
