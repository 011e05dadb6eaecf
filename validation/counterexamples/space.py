"""What a search may change, and what it holds fixed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lpmdp._model_data import ModelData
from lpmdp._numerics.matrices import dense
from lpmdp.mdp import MDP, model_from_data
from lpmdp.problem import Problem
from lpmdp.typing import Array, Solver
from lpmdp.validation import catalog
from lpmdp.validation.certificates.claims.language import Claim
from lpmdp.validation.user_code.calls import Function


class Sizes(NamedTuple):
    """The numbers of states, actions and features, in the order in which a counterexample sheds them."""

    states: int
    actions: int
    features: int


class Candidate(NamedTuple):
    """One instance. Features that the search does not vary are None, and are built from `seed`."""

    mdp: MDP
    features: Array | None
    temperature: float
    weights: Array | None
    seed: int = 0

    @property
    def sizes(self) -> Sizes:
        """Its sizes."""
        return Sizes(
            self.mdp.n_states, self.mdp.n_actions, 1 if self.features is None else self.features.shape[1]
        )

    def moves(self) -> Array:
        """The transitions (S, A, S) of a model that the search made."""
        return dense(self.mdp.successors).reshape(self.mdp.n_states, self.mdp.n_actions, -1)


def small_model(moves: Array, rewards: Array, discount: float) -> MDP:
    """A model from transitions (S, A, S) whose rows need not sum to 1 yet."""
    states, actions, _ = moves.shape
    rows = sparse.csr_array((moves / moves.sum(axis=2, keepdims=True)).reshape(-1, states))
    return model_from_data(
        ModelData(*np.divmod(np.arange(states * actions), actions), actions, rows, np.array(rewards).ravel()),
        discount,
    )


@dataclass(frozen=True)
class SearchSpace:
    """The checked arguments of a search. `varied` has any of "transitions", "rewards" and their like."""

    claim: Claim
    discount: float | None
    p: float | str
    temperature: float
    weights: Any
    limits: Sizes
    model: MDP | str | Function | None
    features: Any  # a matrix, a spec or a function; None if they are searched
    solver: str | Solver
    varied: frozenset[str]
    lookahead: bool

    def feature_rows(self, mdp: MDP) -> int:
        """The number of rows that features have."""
        return mdp.n_states if self.lookahead else mdp.n_pairs

    def problem(self, candidate: Candidate) -> Problem:
        """The problem that a candidate stands for."""
        mdp, features, weights = candidate.mdp, candidate.features, candidate.weights
        if features is None:
            is_built = isinstance(self.features, str) or callable(self.features)
            features = (
                catalog.build_features(self.features, mdp, candidate.seed, self.lookahead)
                if is_built
                else self.features
            )
        if weights is None:
            is_built = isinstance(self.weights, str)
            weights = catalog.build_weights(self.weights, mdp, candidate.seed) if is_built else self.weights
        return catalog.problem_class(self.lookahead)(mdp, features, candidate.temperature, self.p, weights)
