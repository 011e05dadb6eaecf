"""The samplers. With `noise`, a fair coin adds that much to each reward or takes it away."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_count, as_distribution, as_number, require
from lpmdp._arguments.limits import check_size
from lpmdp._frames import is_labelled
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.samples import Counts, Transitions
from lpmdp.sampling.simulator import CHUNK, RowSampler, Simulator, entry_rewards
from lpmdp.typing import Array, Indices, PolicyLike, PolicyName, Seed

_LARGEST_COUNT = 2**53  # floats count exactly up to here
_Step = tuple[Indices, Array, Indices]


def reward_width(mdp: MDP, noise: float = 0.0) -> float:
    """Find the length of the shortest interval that holds every reward that can be sampled.

    Parameters
    ----------
    mdp : MDP
        The model.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    float
        The length, which the bounds call B.
    """
    return float(np.ptp(entry_rewards(require("mdp", mdp, MDP))[mdp.successors.data > 0])) + 2 * as_number(
        "noise", noise, 0
    )


def pair_distribution(mdp: MDP, distribution: Any) -> Array:
    """Probabilities by pair, from weights by pair or (S, A). None is uniform."""
    weights = None if distribution is None else as_pair_vector(mdp, "distribution", distribution, fill=0.0)
    return as_distribution("distribution", weights, mdp.n_pairs)


def as_policies(mdp: MDP, policies: Any) -> list[Array]:
    """A sequence of policies, each by pair."""
    advice = "policies must be a list of one or more policies, as in [policy]"
    policies = [policies] if isinstance(policies, str) else policies
    is_table = (
        isinstance(policies, np.ndarray)
        and policies.dtype.kind == "f"
        and policies.shape == (mdp.n_states, mdp.n_actions)
    )
    if (
        is_table
        or is_labelled(policies)
        or not isinstance(policies, Iterable)
        or not len(policies := list(policies))
    ):
        raise InputError(advice)
    try:
        return [as_policy(mdp, policy) for policy in policies]
    except InputError as error:
        raise InputError(f"{advice}: {error}") from error


def generative(mdp: MDP, samples_per_pair: int, seed: Seed = 0, *, noise: float = 0.0) -> Transitions:
    """Sample every pair equally often, in sweeps: each pair once, then each pair again.

    Parameters
    ----------
    mdp : MDP
        The model.
    samples_per_pair : int
        The number of samples of each state-action pair.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    Transitions
        The samples.

    Examples
    --------
    >>> from lpmdp import examples
    >>> generative(examples.six_state(), 100, seed=0)
    Transitions(1,200 samples of 12 pairs, 6 states)
    """
    simulator, sweeps = Simulator(mdp, seed, noise), as_count("samples_per_pair", samples_per_pair)
    check_size("samples", sweeps * mdp.n_pairs, "the sample (generative_counts takes more)")
    return simulator.query(np.tile(np.arange(mdp.n_pairs), sweeps))


def generative_counts(mdp: MDP, samples_per_pair: int, seed: Seed = 0, *, noise: float = 0.0) -> Counts:
    """Draw counts with the law of `generative(...).counts`, in time that does not grow with the samples.

    Parameters
    ----------
    mdp : MDP
        The model.
    samples_per_pair : int
        The number of samples of each state-action pair.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    Counts
        The counts.

    Examples
    --------
    >>> from lpmdp import examples
    >>> generative_counts(examples.six_state(), 10**12)
    Counts(12,000,000,000,000 samples of 12 pairs, 6 states)
    """
    simulator, sweeps = Simulator(mdp, seed, noise), as_count("samples_per_pair", samples_per_pair)
    _check_countable(sweeps * mdp.n_pairs)
    return _draw_counts(simulator, np.full(mdp.n_pairs, sweeps))


def offline(
    mdp: MDP, samples: int, distribution: ArrayLike | None = None, seed: Seed = 0, *, noise: float = 0.0
) -> Transitions:
    """Sample independent transitions whose pairs follow a distribution.

    Parameters
    ----------
    mdp : MDP
        The model.
    samples : int
        The number of transitions.
    distribution : array_like, optional
        Weights for drawing pairs, as a vector over the pairs or an array (S, A). None is uniform.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    Transitions
        The samples.
    """
    simulator, samples = Simulator(mdp, seed, noise), as_count("samples", samples)
    check_size("samples", samples, "the sample (offline_counts takes more)")
    visits = simulator.rng.multinomial(samples, pair_distribution(mdp, distribution))
    pairs = np.repeat(np.arange(mdp.n_pairs), visits)
    simulator.rng.shuffle(pairs)
    return simulator.query(pairs)


def offline_counts(
    mdp: MDP, samples: int, distribution: ArrayLike | None = None, seed: Seed = 0, *, noise: float = 0.0
) -> Counts:
    """Draw counts with the law of `offline(...).counts`.

    Parameters
    ----------
    mdp : MDP
        The model.
    samples : int
        The number of transitions.
    distribution : array_like, optional
        Weights for drawing pairs, as a vector over the pairs or an array (S, A). None is uniform.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    Counts
        The counts.
    """
    simulator, samples = Simulator(mdp, seed, noise), as_count("samples", samples)
    _check_countable(samples)
    return _draw_counts(simulator, simulator.rng.multinomial(samples, pair_distribution(mdp, distribution)))


def online(
    mdp: MDP,
    policies: Sequence[PolicyLike] | PolicyName,
    episodes: int,
    steps: int,
    seed: Seed = 0,
    *,
    noise: float = 0.0,
) -> Transitions:
    """Sample trajectories from the start distribution, under each policy in turn.

    Parameters
    ----------
    mdp : MDP
        The model.
    policies : sequence of policies or str
        The policies to follow in turn. Each has the forms that `evaluate_policy` takes.
    episodes : int
        The number of trajectories under each policy.
    steps : int
        The number of transitions in each trajectory.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    Transitions
        The samples, ordered by policy, then episode, then step.

    Examples
    --------
    >>> from lpmdp import examples
    >>> online(examples.forest(fire=0), [[0, 0, 0]], episodes=1, steps=4).states
    array([0, 1, 2, 2])
    """
    simulator, listed = Simulator(mdp, seed, noise), as_policies(mdp, policies)
    episodes, steps = as_count("episodes", episodes), as_count("steps", steps)
    check_size("samples", len(listed) * episodes * steps, "the sample (online_counts takes more)")
    shape = len(listed), episodes, steps
    pairs, rewards, next_states = np.empty(shape, np.intp), np.empty(shape), np.empty(shape, np.intp)
    for k, policy in enumerate(listed):
        for t, step in enumerate(islice(trajectories(simulator, policy, episodes), steps)):
            pairs[k, :, t], rewards[k, :, t], next_states[k, :, t] = step
    return Transitions(simulator.space, simulator.ends, pairs.ravel(), rewards.ravel(), next_states.ravel())


def online_counts(
    mdp: MDP,
    policies: Sequence[PolicyLike] | PolicyName,
    episodes: int,
    steps: int,
    seed: Seed = 0,
    *,
    noise: float = 0.0,
) -> Counts:
    """Draw counts with the law of `online(...).counts`.

    Parameters
    ----------
    mdp : MDP
        The model.
    policies : sequence of policies or str
        The policies to follow in turn. Each has the forms that `evaluate_policy` takes.
    episodes : int
        The number of trajectories under each policy.
    steps : int
        The number of transitions in each trajectory.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.

    Returns
    -------
    Counts
        The counts.
    """
    simulator, listed = Simulator(mdp, seed, noise), as_policies(mdp, policies)
    episodes, steps = as_count("episodes", episodes), as_count("steps", steps)
    _check_countable(len(listed) * episodes * steps)

    def batches(policy: Array, walkers: int) -> Iterator[Counts]:
        walk = islice(trajectories(simulator, policy, walkers), steps)
        while batch := list(islice(walk, min(8 * CHUNK // walkers, 4096))):
            columns = map(np.concatenate, zip(*batch, strict=True))
            yield Transitions(simulator.space, simulator.ends, *columns).counts

    groups = (
        (policy, min(CHUNK, episodes - done)) for policy in listed for done in range(0, episodes, CHUNK)
    )
    return reduce(add, (counts for group in groups for counts in batches(*group)))


def trajectories(simulator: Simulator, policy: Array, episodes: int) -> Iterator[_Step]:
    """Endless steps (pairs, rewards, next states) of episodes that run side by side from the start."""
    mdp, actions = simulator.mdp, RowSampler(policy, simulator.mdp.first_pairs)
    states: Indices = simulator.rng.choice(mdp.n_states, episodes, p=mdp.start)
    return walk_from(simulator, actions, actions.draw(states, simulator.rng))


def walk_from(simulator: Simulator, actions: RowSampler, pairs: Indices) -> Iterator[_Step]:
    """Endless steps of walkers that begin at `pairs`, and then draw their actions from a policy."""
    while True:
        rewards, states = simulator.step(pairs)
        yield pairs, rewards, states
        pairs = actions.draw(states, simulator.rng)


def _check_countable(samples: int) -> None:
    if samples > _LARGEST_COUNT:
        raise InputError(
            f"{samples:,} samples are too many to count exactly; the limit is {_LARGEST_COUNT:,}"
        )


def _draw_counts(simulator: Simulator, visits: Indices) -> Counts:
    matrix, rng, noise = simulator.mdp.successors, simulator.rng, simulator.noise
    lengths, drawn = np.diff(matrix.indptr), np.zeros(matrix.nnz, np.int64)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        entries = matrix.indptr[rows, None] + np.arange(length)
        drawn[entries] = rng.multinomial(visits[rows], matrix.data[entries])
    seen = np.flatnonzero(drawn)
    drawn, rewards = drawn[seen], simulator.entry_rewards[seen]
    heads = rng.binomial(drawn, 0.5) if noise else drawn
    low = (rewards + np.where(heads < drawn, -noise, noise)).min()
    high = (rewards + np.where(heads > 0, noise, -noise)).max()
    shifts = noise * (2 * heads / drawn - 1)
    pattern = matrix.indices[seen], np.searchsorted(seen, matrix.indptr)
    tallies = sparse.csr_array((drawn.astype(float), *pattern), shape=matrix.shape)
    scatter = float(drawn @ (noise**2 - shifts**2))
    return Counts(
        simulator.space, simulator.ends, tallies, rewards + shifts, scatter, (float(low), float(high))
    )
