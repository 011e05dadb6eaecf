"""A candidate's free numbers as one vector, for an optimiser to move."""

import math
from dataclasses import dataclass

import numpy as np

from lpmdp._bellman.backups import state_values
from lpmdp._numerics.matrices import sup
from lpmdp.mdp import with_rewards
from lpmdp.solvers.planning.optimum import solve
from lpmdp.typing import Array
from lpmdp.validation.counterexamples.space import Candidate, small_model

_LOG_SPEED = 2.0  # scales, weights and temperatures move by factors, and faster than other numbers
_SCALES, _TEMPERATURES, _WEIGHT_RANGE = (1e-3, 1e6), (1e-3, 1e3), 1e-6


def _exp(logs: Array, low: float, high: float) -> Array:
    return np.asarray(np.exp(np.clip(_LOG_SPEED * logs, math.log(low), math.log(high))))


@dataclass(frozen=True)
class Encoding:
    """The vectors around one candidate, in which the parts named in `varied` change.

    With `by_values` a vector holds Q* in place of the rewards. Instances that are tight at a long horizon
    have values no larger than their rewards, which random rewards all but never give.
    """

    origin: Candidate
    varied: frozenset[str]
    by_values: bool

    def _parts(self) -> dict[str, Array]:
        origin, mdp, parts = self.origin, self.origin.mdp, {}
        if "transitions" in self.varied:
            parts["transitions"] = np.sqrt(origin.moves()).ravel()
        if "rewards" in self.varied:
            levels = solve(mdp, origin.temperature).q if self.by_values else mdp.rewards
            unit = sup(levels) or 1.0
            parts["rewards"] = np.append(levels / unit, math.log(unit) / _LOG_SPEED)
        if origin.features is not None:
            parts["features"] = (origin.features / np.abs(origin.features).max(axis=0).clip(1e-9)).ravel()
        if origin.weights is not None:
            parts["weights"] = np.log(origin.weights / origin.weights.max()) / _LOG_SPEED
        if "temperature" in self.varied:
            parts["temperature"] = np.log([max(origin.temperature, _TEMPERATURES[0])]) / _LOG_SPEED
        return parts

    def centre(self) -> Array:
        """The vector of the origin."""
        return np.concatenate([[], *self._parts().values()])

    def decode(self, vector: Array) -> Candidate:
        """The candidate that a vector stands for."""
        mdp, features, temperature, weights, seed = self.origin
        moves, pairs = None, mdp.n_pairs
        if "temperature" in self.varied:
            vector, temperature = vector[:-1], float(_exp(vector[-1], *_TEMPERATURES))
        if weights is not None:
            vector, logs = vector[:-pairs], vector[-pairs:]
            weights = _exp(logs - logs.max(), _WEIGHT_RANGE, 1.0)
        if features is not None:
            vector, features = vector[: -features.size], vector[-features.size :].reshape(features.shape)
        if "transitions" in self.varied:
            roots, vector = np.split(vector, [pairs * mdp.n_states])
            moves = roots.reshape(mdp.n_states, mdp.n_actions, -1) ** 2
            mdp = small_model(moves + (moves.sum(axis=2, keepdims=True) == 0), mdp.rewards, mdp.discount)
        if "rewards" in self.varied:
            rewards = vector[:-1] * _exp(vector[-1], *_SCALES) / (sup(vector[:-1]) or 1.0)
            if self.by_values:
                rewards = rewards - mdp.discount * (mdp.kernel @ state_values(mdp, rewards, temperature))
            mdp = with_rewards(mdp, rewards)
        return Candidate(mdp, features, temperature, weights, seed)
