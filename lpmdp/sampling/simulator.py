"""Random steps of an MDP, for many walkers at once."""

import numpy as np

from lpmdp._arguments.checks import as_generator, as_number
from lpmdp.errors import InputError
from lpmdp.mdp import MDP, model_data
from lpmdp.sampling.samples import Transitions, blank_model
from lpmdp.typing import Array, Indices, Seed

CHUNK = 2**15  # walkers whose temporary arrays stay in cache


class RowSampler:
    """Draws from many finite distributions that are stored end to end, as the rows of a CSR matrix are."""

    def __init__(self, probabilities: Array, pointers: Indices) -> None:
        lengths = np.diff(pointers)
        # Integers wrap around without error, so a late row keeps the precision of the first.
        ticks = np.cumsum(np.rint(probabilities * 2.0**53).astype(np.uint64))
        ticks -= np.repeat(np.concatenate([np.zeros(1, np.uint64), ticks[pointers[1:-1] - 1]]), lengths)
        self.first, self.last = pointers[:-1].astype(np.intp), pointers[1:].astype(np.intp) - 1
        self.cumulative = ticks / np.repeat(ticks[self.last], lengths)
        self.strides = [2**power for power in reversed(range(int(lengths.max() - 1).bit_length()))]

    def draw(self, rows: Indices, rng: np.random.Generator) -> Indices:
        """The position of one random entry in each of `rows`, by a binary search without branches."""
        found, last, chance = self.first.take(rows), self.last.take(rows), rng.random(len(rows))
        for stride in self.strides:
            found += stride * (self.cumulative.take(np.minimum(found + (stride - 1), last)) <= chance)
        return found


class Simulator:
    """A generative model: it answers any pair with a reward and a next state.

    A fair coin adds `noise` to each reward or takes it away.
    """

    def __init__(self, mdp: MDP, seed: Seed = 0, noise: float = 0.0) -> None:
        if not isinstance(mdp, MDP):
            raise InputError(f"mdp must be an MDP, not {type(mdp).__name__}")
        self.mdp, self.rng, self.noise = mdp, as_generator(seed), as_number("noise", noise, 0, 1e100)
        self.space, self.ends = blank_model(model_data(mdp)), np.zeros(mdp.n_states, bool)
        self.entry_rewards = entry_rewards(mdp)
        self._moves = RowSampler(mdp.successors.data, mdp.successors.indptr)

    def step(self, pairs: Indices) -> tuple[Array, Indices]:
        """A reward and a next state for each of `pairs`."""
        entries = self._moves.draw(pairs, self.rng)
        rewards = self.entry_rewards.take(entries)
        if self.noise:
            rewards += np.where(self.rng.random(len(pairs)) < 0.5, self.noise, -self.noise)
        return rewards, self.mdp.successors.indices.take(entries)

    def query(self, pairs: Indices) -> Transitions:
        """One transition from each of `pairs`."""
        rewards, next_states = np.empty(len(pairs)), np.empty(len(pairs), np.intp)
        for start in range(0, len(pairs), CHUNK):
            part = slice(start, start + CHUNK)
            rewards[part], next_states[part] = self.step(pairs[part])
        return Transitions(self.space, self.ends, pairs, rewards, next_states)


def entry_rewards(mdp: MDP) -> Array:
    """The reward of each stored transition."""
    if mdp.transition_rewards is not None:
        return mdp.transition_rewards
    return np.repeat(mdp.rewards, np.diff(mdp.successors.indptr))
