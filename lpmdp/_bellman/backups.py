"""The parts of a Bellman backup, hard (temperature 0) and soft. Arguments are not checked here."""

import numpy as np
from scipy import sparse

from lpmdp._numerics.matrices import EPS
from lpmdp.mdp import MDP
from lpmdp.typing import Array, Indices, Matrix


def _columns(mdp: MDP, by_pair: Array) -> Array | None:
    """One strided view per action, where a loop over them beats NumPy's reduction of many short runs."""
    regular = mdp.n_pairs == mdp.n_states * mdp.n_actions
    return by_pair.reshape(-1, mdp.n_actions).T if regular and mdp.n_states > 30 * mdp.n_actions else None


def reduce_actions(mdp: MDP, operation: np.ufunc, by_pair: Array) -> Array:
    """Combine the entries of each state, with `np.add`, `np.maximum` or `np.minimum`."""
    if by_pair.ndim > 1 and mdp.n_pairs == mdp.n_states * mdp.n_actions:
        return np.asarray(operation.reduce(by_pair.reshape(mdp.n_states, -1, *by_pair.shape[1:]), axis=1))
    columns = _columns(mdp, by_pair)
    if columns is None or mdp.n_actions == 1:
        return np.asarray(operation.reduceat(by_pair, mdp.first_pairs[:-1]))
    result: Array = operation(columns[0], columns[1])
    for column in columns[2:]:
        operation(result, column, out=result)
    return result


def greedy_pairs(mdp: MDP, q: Array) -> Indices:
    """In each state, the pair of the first best action."""
    if (columns := _columns(mdp, q)) is not None and 1 < mdp.n_actions <= 12 and mdp.n_states > 1000:
        # NumPy's argmax over many short rows is several times slower than counting the actions passed over.
        top = reduce_actions(mdp, np.maximum, q)
        passed = columns[0] < top
        actions = passed.astype(np.int8)
        for column in columns[1:-1]:
            passed &= column < top
            actions += passed
        return np.asarray(mdp.first_pairs[:-1] + actions)
    if mdp.n_pairs == mdp.n_states * mdp.n_actions:
        return np.asarray(mdp.first_pairs[:-1] + q.reshape(-1, mdp.n_actions).argmax(axis=1))
    best = np.flatnonzero(q == reduce_actions(mdp, np.maximum, q)[mdp.pair_states])
    return best[np.searchsorted(best, mdp.first_pairs[:-1])]


def values_and_policy(mdp: MDP, q: Array, temperature: float) -> tuple[Array, Array]:
    """V_Q, and its derivative by pair: the Boltzmann policy, or the greedy one at temperature 0."""
    if temperature == 0:
        pairs = greedy_pairs(mdp, q)
        policy = np.zeros(mdp.n_pairs)
        policy[pairs] = 1.0
        return q[pairs], policy
    best = reduce_actions(mdp, np.maximum, q)
    policy = q - best[mdp.pair_states]
    np.maximum(policy, -750 * temperature, out=policy)  # exp gives 0 here, and the division cannot overflow
    policy /= temperature
    np.exp(policy, out=policy)
    totals = reduce_actions(mdp, np.add, policy)
    policy /= totals[mdp.pair_states]
    return best + temperature * np.log(totals), policy


def state_values(mdp: MDP, q: Array, temperature: float = 0.0) -> Array:
    """V_Q(s) = temperature * ln sum_a exp(Q(s, a) / temperature), or max_a Q(s, a) at temperature 0."""
    return values_and_policy(mdp, q, temperature)[0] if temperature else reduce_actions(mdp, np.maximum, q)


def backup(mdp: MDP, values: Array) -> Array:
    """R + discount * P V."""
    q: Array = mdp.kernel @ (mdp.discount * values)
    q += mdp.rewards
    return q


def policy_values(mdp: MDP, policy: Array, q: Array) -> Array:
    """sum_a policy(a | s) Q(s, a), for a policy given by pair."""
    return reduce_actions(mdp, np.add, policy * q)


def policy_matrix(mdp: MDP, policy: Array) -> Matrix:
    """The sparse matrix, states x pairs, that averages over a policy given by pair."""
    pattern = np.arange(mdp.n_pairs, dtype=np.int32), mdp.first_pairs.astype(np.int32)
    return sparse.csr_array((policy, *pattern), shape=(mdp.n_states, mdp.n_pairs))


def policy_average(mdp: MDP, policy: Array, matrix: Matrix) -> Matrix:
    """Average the rows of each state, weighted by a policy given by pair."""
    if sparse.issparse(matrix):
        return policy_matrix(mdp, policy) @ matrix
    if mdp.n_pairs == mdp.n_states * mdp.n_actions:
        shape = mdp.n_states, mdp.n_actions, matrix.shape[1]
        return (policy.reshape(mdp.n_states, 1, -1) @ matrix.reshape(shape))[:, 0]
    if matrix.size < 5000:
        return np.add.reduceat(matrix * policy[:, None], mdp.first_pairs[:-1])
    return policy_matrix(mdp, policy) @ matrix


def backup_rounding(mdp: MDP, spread: float, size: float, temperature: float) -> float:
    """A bound on the rounding error of one backup and one maximum over actions.

    `spread` bounds the values that P multiplies, and `size` the numbers added to the product.
    """
    entropy = temperature * (mdp.n_actions + 4) * mdp.has_choices
    return EPS * ((mdp.branching + 4) / 2 * spread + 2 * size + entropy)
