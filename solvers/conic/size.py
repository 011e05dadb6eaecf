"""Refuse a program over a whole model before the solver aborts the process for want of memory."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from lpmdp._arguments.limits import check_memory
from lpmdp.errors import TooLargeError
from lpmdp.mdp import MDP

_ENTRY_BYTES, _PAIR_BYTES, _FACTOR_BYTES = 250, 4000, 24
_MOST_OPERATIONS = 2e12  # of one factorisation, of which a solve takes dozens


def _row_widths(mdp: MDP) -> np.ndarray:
    """How far each row of a factor reaches, once the states are ordered so that neighbours lie close."""
    moves = mdp.successors
    graph = sparse.csr_array((moves.data, moves.indices, moves.indptr[mdp.first_pairs]), (mdp.n_states,) * 2)
    graph = sparse.csr_array(graph + graph.T + sparse.eye_array(mdp.n_states))
    position = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    return np.asarray(position - np.minimum.reduceat(position[graph.indices], graph.indptr[:-1]), float)


def check_program_size(mdp: MDP, feature_entries: int, subject: str) -> None:
    """A program that ties each state to its successors fills in when it is factorised, as a Garnet's does."""
    needed = _ENTRY_BYTES * (mdp.successors.nnz + feature_entries) + _PAIR_BYTES * mdp.n_pairs
    check_memory(needed, subject)
    if mdp.n_states > 2000:
        widths = _row_widths(mdp)
        check_memory(needed + _FACTOR_BYTES * widths.sum(), subject)
        # A few long rows, as of a state that all others lead to, cost no more than their length.
        if np.sort(widths)[:-100] @ np.sort(widths)[:-100] > _MOST_OPERATIONS:
            raise TooLargeError(
                f"{subject} would take hours, since its {mdp.n_states:,} states are all closely linked"
            )
