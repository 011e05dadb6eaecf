"""Models estimated from counts: the tabular one of (4.25), and the linear class."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from lpmdp._alignment import pair_features
from lpmdp._arguments.checks import as_choice, as_discount
from lpmdp._arguments.limits import check_size
from lpmdp._numerics.matrices import dense, scale_rows
from lpmdp._numerics.span import Span
from lpmdp.errors import InputError
from lpmdp.mdp import MDP, model_data, model_from_data
from lpmdp.sampling.samples import Counts, Data, as_counts
from lpmdp.typing import Matrix, MatrixLike

UNVISITED = ("pessimistic", "optimistic", "zero", "error")


def estimate_mdp(
    transitions: Data, discount: float, *, features: MatrixLike | None = None, unvisited: str = "pessimistic"
) -> MDP:
    """Estimate a model from transitions, by their frequencies and each pair's mean reward.

    A pair with no sample stays in its state.

    Parameters
    ----------
    transitions : Transitions or Counts
        The sampled transitions, or their counts.
    discount : float
        The discount factor, in [0, 1).
    features : array_like or sparse array, optional
        Features of the pairs, to fit the linear class P(s' | s, a) = phi(s, a).psi(s') and R = phi(s,
        a).theta by least squares instead. Negative probabilities are set to 0, and each row is scaled to sum
        to 1. This class extrapolates to pairs with no sample.
    unvisited : str, default "pessimistic"
        What a pair with no sample is taken to pay: "pessimistic" (the least reward seen), "optimistic" (the
        greatest) or "zero". "error" refuses such data.

    Returns
    -------
    MDP
        The estimated model.

    References
    ----------
    The lecture notes on approximate planning, (4.25).

    Examples
    --------
    >>> from lpmdp import Transitions
    >>> data = Transitions.from_arrays([0, 0, 1], [0, 0, 0], [1.0, 2.0, 0.0], [0, 1, 1])
    >>> estimate_mdp(data, discount=0.9).rewards
    array([1.5, 0. ])
    """
    counts, discount = as_counts(transitions), as_discount(discount)
    full = completed(counts, unvisited)
    successors = scale_rows(full.tallies, 1 / full.visits)
    data = replace(
        model_data(full.space), successors=successors, rewards=None, transition_rewards=full.rewards
    )
    model = model_from_data(data, discount)
    return model if features is None else _linear_model(model, counts, pair_features(model, features))


def unvisited_reward(counts: Counts, unvisited: str) -> float:
    """What a pair with no sample is taken to pay."""
    if as_choice("unvisited", unvisited, UNVISITED) == "error" and counts.unvisited.any():
        first = counts.space.pair_name(int(counts.unvisited.argmax()))
        raise InputError(f"{counts.unvisited.sum():,} of the pairs have no sample; the first is {first}")
    seen = [*counts.reward_range, *([0.0] if counts.ends.any() else [])]
    return {"pessimistic": min(seen), "optimistic": max(seen)}.get(unvisited, 0.0)


def completed(counts: Counts, unvisited: str) -> Counts:
    """The counts, with one made-up sample for each pair that has none."""
    reward, matrix = unvisited_reward(counts, unvisited), counts.tallies
    if not len(empty := np.flatnonzero(counts.visits == 0)):
        return counts
    at = matrix.indptr[empty]
    pointers = np.concatenate([[0], np.cumsum(np.maximum(np.diff(matrix.indptr), 1))])
    entries = np.insert(matrix.data, at, 1), np.insert(matrix.indices, at, counts.space.pair_states[empty])
    rewards = np.insert(counts.rewards, at, np.where(counts.end_pairs[empty], 0.0, reward))
    return replace(
        counts, tallies=sparse.csr_array((*entries, pointers), shape=matrix.shape), rewards=rewards
    )


def _linear_model(model: MDP, counts: Counts, features: Matrix) -> MDP:
    rows = np.flatnonzero(counts.visits)
    span = Span(features[rows], np.sqrt(counts.visits[rows] / len(counts)))
    rewards = features @ span.theta(span.least_squares(span.scale * model.rewards[rows]))
    psi = _fit_columns(span, scale_rows(model.successors[rows], span.scale))
    widths = np.minimum((features != 0) @ np.diff(psi.indptr).astype(float), model.n_states)
    check_size("transitions", widths.sum(), "the linear model")
    fitted = sparse.csr_array(features @ (psi if sparse.issparse(features) else dense(psi))).maximum(0)
    totals = fitted.sum(axis=1)
    usable = (totals > 1e-9) & ~counts.end_pairs
    successors = scale_rows(fitted, usable / np.maximum(totals, 1e-9)) + scale_rows(
        model.successors, 1.0 * ~usable
    )
    successors.sum_duplicates()
    rewards = np.where(usable, rewards, model.rewards)
    return model_from_data(
        replace(model_data(model), successors=successors, rewards=rewards, transition_rewards=None)
    )


def _fit_columns(span: Span, targets: Matrix) -> Matrix:
    """The least-squares coefficients of every column of a sparse matrix, as a sparse matrix."""
    placing = sparse.eye_array(span.features.shape[1], format="csc")
    result = sparse.csr_array((placing.shape[0], targets.shape[1]))
    for block in span.blocks:
        moments = (targets[block.rows].T @ block.basis).T
        result = result + placing[:, block.columns] @ sparse.csr_array(
            block.coefficients(block.from_moments(moments))
        )
    return sparse.csr_array(result)
