"""New candidates: drawn from nothing, or made from a good one by a change of its structure."""

import itertools
import math
from collections.abc import Hashable, Iterator

import numpy as np

from lpmdp.mdp import MDP, with_rewards
from lpmdp.typing import Array, Indices
from lpmdp.validation import catalog
from lpmdp.validation.certificates.claims.language import LOSSES
from lpmdp.validation.counterexamples.space import Candidate, SearchSpace, Sizes, small_model

DISCOUNT = 0.95


def _moves(space: SearchSpace, limits: Sizes, rng: np.random.Generator) -> Array:
    """Deterministic moves, from "all to one state" to any map. Tight instances are seldom diffuse."""
    least_actions = min(2 if space.claim.names & set(LOSSES) else 1, limits.actions)
    actions = int(rng.integers(least_actions, limits.actions + 1))
    least = min(1 if actions > 1 and not space.lookahead else 2, limits.states)
    states = min(int(least * (1.5 * (limits.states + 1) / least) ** rng.random()), limits.states)
    popularity = rng.dirichlet(np.full(states, rng.choice([0.05, 0.3, 3])))
    return np.eye(states)[rng.choice(states, (states, actions), p=popularity)]


def draw(space: SearchSpace, limits: Sizes, rng: np.random.Generator) -> Candidate:
    """A random candidate within the limits."""
    if space.model is None:
        moves = _moves(space, limits, rng)
        mdp = small_model(
            moves, np.zeros(moves.shape[:2]), DISCOUNT if space.discount is None else space.discount
        )
    else:
        mdp = (
            space.model
            if isinstance(space.model, MDP)
            else catalog.build_model(space.model, space.discount, rng).mdp
        )
    temperature, features = space.temperature, None
    if "temperature" in space.varied:
        temperature = 10 ** rng.uniform(-2, 1)
    if "rewards" in space.varied:
        scale = (temperature or 1.0) * 10 ** rng.uniform(-0.5, 2)
        levels = scale * rng.standard_normal(mdp.n_pairs)
        if rng.random() < 0.5:  # then these are the values, and not the rewards
            levels -= mdp.discount * (mdp.kernel @ np.maximum.reduceat(levels, mdp.first_pairs[:-1]))
        mdp = with_rewards(mdp, levels)
    if "features" in space.varied:
        most = max(1, min(limits.features, space.feature_rows(mdp) - 1))
        features = rng.standard_normal((space.feature_rows(mdp), rng.integers(most) + 1))
        if rng.random() < 0.75:  # the residual hardly sees a constant, so errors can hide in one
            features[:, 0] = 1 + rng.choice([0.03, 0.1, 0.3]) * features[:, 0]
    weights = 10 ** (-2 * rng.random() * rng.random(mdp.n_pairs)) if "weights" in space.varied else None
    return Candidate(mdp, features, temperature, weights, int(rng.integers(2**31)))


def _rearranged(
    space: SearchSpace, candidate: Candidate, states: Indices, actions: Indices, moves: Array
) -> Candidate:
    """The candidate on these of its states, and in each on these of its actions, with new moves."""
    mdp = candidate.mdp
    pairs = (states[:, None] * mdp.n_actions + actions).ravel()
    return candidate._replace(
        mdp=small_model(moves, mdp.rewards[pairs], mdp.discount),
        features=None
        if candidate.features is None
        else candidate.features[states if space.lookahead else pairs],
        weights=None if candidate.weights is None else candidate.weights[pairs],
    )


def structure(candidate: Candidate) -> Hashable:
    """A key that candidates share if they differ only in their numbers and in the order of their states."""
    successors, states = candidate.moves().argmax(axis=2), np.arange(candidate.mdp.n_states)
    arrivals = np.bincount(successors.ravel(), minlength=len(states))
    stays, onwards = (successors == states[:, None]).sum(axis=1), arrivals[successors].sum(axis=1)
    return candidate.sizes, *sorted(zip(arrivals.tolist(), stays.tolist(), onwards.tolist(), strict=True))


def with_moves(candidate: Candidate, moves: Array) -> Candidate:
    """The candidate with other transitions."""
    return candidate._replace(mdp=small_model(moves, candidate.mdp.rewards, candidate.mdp.discount))


def _merged(space: SearchSpace, candidate: Candidate, state: int, into: int) -> Candidate:
    moves, kept = candidate.moves().copy(), np.delete(np.arange(candidate.mdp.n_states), state)
    moves[:, :, into] += moves[:, :, state]
    return _rearranged(space, candidate, kept, np.arange(candidate.mdp.n_actions), moves[kept][:, :, kept])


def _without_actions(space: SearchSpace, candidate: Candidate, dropped: Indices) -> Candidate:
    states, order = np.arange(candidate.mdp.n_states), np.arange(candidate.mdp.n_actions - 1)
    kept = order + (order >= dropped[:, None])
    return _rearranged(space, candidate, states, kept, candidate.moves()[states[:, None], kept])


def smaller(
    space: SearchSpace, candidate: Candidate, size: str, rng: np.random.Generator
) -> Iterator[Candidate]:
    """Ways to make do with one fewer of the "states", the "actions" or the "features"."""
    states, actions, count = candidate.sizes
    if size == "features" and candidate.features is not None and count > 1:
        yield from (
            candidate._replace(features=np.delete(candidate.features, j, axis=1)) for j in range(count)
        )
    elif size == "states" and "transitions" in space.varied:
        ways = list(itertools.permutations(range(states), 2))
        yield from (_merged(space, candidate, *ways[index]) for index in rng.permutation(len(ways))[:60])
    elif size == "actions" and "transitions" in space.varied and actions > 1:
        ways_to_drop = np.unique(rng.integers(actions, size=(min(4 * actions**states, 60), states)), axis=0)
        yield from (_without_actions(space, candidate, dropped) for dropped in ways_to_drop)


def mutate(space: SearchSpace, candidate: Candidate, limits: Sizes, rng: np.random.Generator) -> Candidate:
    """Add or remove a state, an action or a feature, or redirect one move, or change nothing."""
    (states, actions, count), change = candidate.sizes, rng.integers(8)
    if (
        change == 0
        and candidate.features is not None
        and count < min(limits.features, len(candidate.features) - 1)
    ):
        return candidate._replace(
            features=np.c_[candidate.features, rng.standard_normal(len(candidate.features))]
        )
    if change == 1 and (options := list(smaller(space, candidate, rng.choice(Sizes._fields), rng))):
        return options[rng.integers(len(options))]
    if "transitions" not in space.varied:
        return candidate
    moves, every_state, every_action = candidate.moves().copy(), np.arange(states), np.arange(actions)
    if change in (2, 3, 4) and states < limits.states:  # twins of a state, to which nothing leads
        twins = math.ceil((limits.states - states) * rng.random() ** 2)
        rows = np.append(every_state, np.full(twins, rng.integers(states)))
        return _rearranged(
            space, candidate, rows, every_action, np.pad(moves[rows], ((0, 0), (0, 0), (0, twins)))
        )
    if change == 5 and actions < limits.actions:
        columns = np.append(every_action, rng.integers(actions))
        return _rearranged(space, candidate, every_state, columns, moves[:, columns])
    if change == 7 or states == 1:
        return candidate
    # A change that the limits forbid ends here too, since a copy would only find its parent's optimum again.
    move = moves[rng.integers(states), rng.integers(actions)]
    move[:] = np.eye(states)[(move.argmax() + rng.integers(1, states)) % states]
    return with_moves(candidate, moves)
