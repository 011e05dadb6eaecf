"""Weights for a norm, from where a policy spends its time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._arguments.checks import as_number
from lpmdp._bellman.backups import policy_average
from lpmdp._numerics.matrices import scale_rows
from lpmdp.errors import NumericalError, library_failures
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.solvers.planning.occupancy import occupancy
from lpmdp.typing import Array, Indices, Matrix, PolicyLike

_ELIMINATED_STATES = 600  # up to here, exact elimination takes a fraction of a second
_TOO_SLOW = "the policy's chain mixes too slowly to find its stationary distribution; use occupancy weights"


def occupancy_weights(mdp: MDP, policy: PolicyLike | None = "uniform", mix: float = 0.1) -> Array:
    """Make weights for a norm from a policy's discounted occupancy measure.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str, default "uniform"
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    mix : float, default 0.1
        The share of uniform weight to mix in, so that no pair has weight 0.

    Returns
    -------
    ndarray
        One weight per pair. They sum to 1.

    Examples
    --------
    >>> occupancy_weights(MDP([[[1], [1]]], [[1, 0]], discount=0.9), [0]).round(9)
    array([0.95, 0.05])
    """
    mix = as_number("mix", mix, 0, 1)
    return _mixed(occupancy(mdp, policy), mix)


def stationary_weights(mdp: MDP, policy: PolicyLike | None = "uniform", mix: float = 0.1) -> Array:
    """Make weights for a norm from a policy's long-run share of time in each pair.

    The share is the limit of averages over time from the start distribution, so periodic and reducible chains
    have one too.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : array_like or str, default "uniform"
        Probabilities (S, A), one action per state, "uniform" or "optimal".
    mix : float, default 0.1
        The share of uniform weight to mix in, so that no pair has weight 0.

    Returns
    -------
    ndarray
        One weight per pair. They sum to 1.

    Raises
    ------
    NumericalError
        If the chain has over 600 states and parts that almost never meet.
    """
    mix, probabilities = as_number("mix", mix, 0, 1), as_policy(mdp, policy)
    chain = sparse.csr_array(policy_average(mdp, probabilities, mdp.successors), copy=True)
    chain.eliminate_zeros()
    return _mixed(_long_run(chain, mdp.start)[mdp.pair_states] * probabilities, mix)


def _mixed(masses: Array, mix: float) -> Array:
    return np.asarray((1 - mix) * masses / masses.sum() + mix / len(masses))


def _long_run(chain: Matrix, start: Array) -> Array:
    """Each closed class's stationary distribution, times the probability of ending in that class."""
    from scipy.sparse.csgraph import connected_components, dijkstra

    steps = dijkstra(chain, indices=start.nonzero()[0], unweighted=True, min_only=True)
    reached = np.flatnonzero(np.isfinite(steps))
    chain = chain[reached][:, reached]
    count, classes = connected_components(chain, connection="strong")
    sources, targets = (classes[ends] for ends in chain.nonzero())
    closed = np.bincount(sources[sources != targets], minlength=count) == 0
    masses = _absorption(chain, start[reached], classes, closed)
    shares, sizes = masses[classes], np.bincount(classes)
    members, ends = np.argsort(classes, kind="stable"), np.cumsum(sizes)
    for label in np.flatnonzero(closed & (sizes > 1)):
        inside = members[ends[label] - sizes[label] : ends[label]]
        shares[inside] *= _stationary(chain[inside][:, inside])
    return np.bincount(reached, shares, minlength=len(start)).astype(float)


def _absorption(chain: Matrix, start: Array, classes: Indices, closed: Any) -> Array:
    """The probability of ending in each class.

    Let each closed class be one node that starts the chain again. The nodes' stationary masses are then
    in proportion to these probabilities.
    """
    passing = np.flatnonzero(~closed[classes])
    if not len(passing):
        return np.bincount(classes, start).astype(float)
    masses, n_closed = closed.astype(float), int(closed.sum())
    if n_closed > 1:
        nodes = (np.cumsum(closed) - 1)[classes]
        nodes[passing] = n_closed + np.arange(len(passing))
        restart, moves, entered = n_closed + len(passing), chain[passing].tocoo(), start.nonzero()[0]
        rows = np.r_[np.arange(n_closed), n_closed + moves.row, np.full(len(entered), restart)]
        columns = np.r_[np.full(n_closed, restart), nodes[moves.col], nodes[entered]]
        probabilities = np.r_[np.ones(n_closed), moves.data, start[entered]]
        masses[closed] = _stationary(sparse.csr_array((probabilities, (rows, columns))))[:n_closed]
    if not masses.sum() > 0:
        raise NumericalError(_TOO_SLOW)
    return np.asarray(masses / masses.sum())


@library_failures("finding the stationary distribution")
def _stationary(chain: Matrix) -> Array:
    """The stationary distribution of an irreducible chain."""
    if (size := chain.shape[0]) <= _ELIMINATED_STATES:
        return _eliminate(chain.toarray())
    from scipy.sparse.linalg import splu

    # Without its self-loops the chain mixes faster, and 1 - P(s, s) is never formed.
    moves = sparse.csr_array(chain - sparse.diags_array(chain.diagonal()))
    rates = moves.sum(axis=1)
    jumps = sparse.csr_array(scale_rows(moves, 1 / rates).T)
    # Sweeps suit chains that mix fast, whose factors would fill in. Inverse iteration suits the rest.
    shares = _settle(lambda masses: 0.25 * masses + 0.75 * (jumps @ masses), rates, most=1000)
    if shares is None:
        factors = splu(sparse.csc_array((1 + 1e-13) * sparse.eye_array(size) - jumps))
        shares = _settle(factors.solve, rates, most=30)
    if shares is None:
        raise NumericalError(_TOO_SLOW)
    return shares


def _settle(step: Callable[[Array], Array], rates: Array, most: int) -> Array | None:
    """Step two distributions until they meet. One alone also stands still where it is merely slow."""
    masses = np.random.default_rng(0).exponential(size=(len(rates), 2)) ** 4
    for _ in range(most):
        masses = np.abs(step(masses))
        masses /= masses.sum(axis=0)
        shares = masses * (rates.min() / rates)[:, None]
        shares /= shares.sum(axis=0)
        if np.abs(shares[:, 0] - shares[:, 1]).sum() <= 1e-12:
            return np.asarray(shares.mean(axis=1))
    return None


def _eliminate(chain: Array) -> Array:
    """The method of Grassmann, Taksar and Heyman. It never subtracts, so tiny probabilities count."""
    exits, shares = np.zeros(len(chain)), np.ones(len(chain))
    for last in range(len(chain) - 1, 0, -1):
        if (total := chain[last, :last].sum()) > 0:
            chain[:last, :last] += np.outer(chain[:last, last], chain[last, :last] / total)
        exits[last] = total
    for state in range(1, len(chain)):
        shares[state] = shares[:state] @ chain[:state, state]
        shares[:state] *= exits[state]
        if not (total := shares[: state + 1].sum()) > 0:
            raise NumericalError(_TOO_SLOW)
        shares[: state + 1] /= total
    return shares
