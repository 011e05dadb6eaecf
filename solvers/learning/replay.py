"""Online fitted Q-iteration with a replay memory and minibatch updates: DQN as the notes describe it."""

from __future__ import annotations

import math
from itertools import islice
from typing import Any

import numpy as np

from lpmdp._arguments.checks import as_count, as_number
from lpmdp._arguments.limits import check_size
from lpmdp._numerics.matrices import sup, take_rows
from lpmdp.errors import InputError, NumericalError, import_extra, library_failures
from lpmdp.mdp import MDP
from lpmdp.policies import as_policy
from lpmdp.sampling.draws import trajectories
from lpmdp.sampling.simulator import Simulator
from lpmdp.solvers.learning.regression import FunctionClass, model_inputs, predict, standard_units
from lpmdp.solvers.learning.targets import Estimate, Target
from lpmdp.typing import Array, Indices, MatrixLike, Regressor, Seed


class ReplayMemory:
    """The latest `capacity` transitions."""

    def __init__(self, capacity: int) -> None:
        check_size("samples", capacity, "the replay memory")
        self.pairs, self.next_states = np.zeros((2, capacity), np.intp)
        self.rewards, self.added = np.zeros(capacity), 0

    def __len__(self) -> int:
        return min(self.added, len(self.pairs))

    def add(self, pairs: Indices, rewards: Array, next_states: Indices) -> None:
        """Store transitions in place of the oldest."""
        slots = (self.added + np.arange(len(pairs))) % len(self.pairs)
        self.pairs[slots], self.rewards[slots], self.next_states[slots] = pairs, rewards, next_states
        self.added += len(pairs)


def online_q_iteration(
    mdp: MDP,
    iterations: int = 100,
    features: MatrixLike | None = None,
    regressor: Regressor | str = "neural",
    *,
    episodes: int = 8,
    steps: int = 32,
    updates: int = 10,
    batch_size: int = 128,
    memory: int = 100_000,
    exploration: float = 0.3,
    temperature: float = 0.0,
    noise: float = 0.0,
    seed: Seed = 0,
) -> Estimate:
    """Run a small DQN: play the model, keep a replay memory, and take minibatch steps.

    Each round plays from the start distribution, and then moves the regressor towards r + discount * V(s')
    with V held fixed.

    Parameters
    ----------
    mdp : MDP
        The model.
    iterations : int, default 100
        The number of rounds.
    features : array_like or sparse array, optional
        The regressor's inputs, with one row per pair. None uses indicators of the pairs.
    regressor : regressor or str, default "neural"
        A scikit-learn regressor with `partial_fit`, or "neural" for a small network trained by Adam on
        standardised targets.
    episodes : int, default 8
        The number of trajectories in each round.
    steps : int, default 32
        The number of transitions in each trajectory.
    updates : int, default 10
        The number of minibatch steps in each round.
    batch_size : int, default 128
        The number of samples in a minibatch.
    memory : int, default 100000
        How many of the latest transitions are kept.
    exploration : float, default 0.3
        The probability of a random action. In the first round every action is random.
    temperature : float, default 0.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    noise : float, default 0.0
        A fair coin adds this amount to each sampled reward, or subtracts it.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.

    Returns
    -------
    Estimate
        The learned `q`, with its `policy`.

    Raises
    ------
    NumericalError
        If the regressor's values overflow.

    Examples
    --------
    >>> online_q_iteration(MDP([[[1], [1]]], [[0, 1]], discount=0.5), iterations=10).greedy
    array([1])
    """
    simulator = Simulator(mdp, seed, noise)
    counted = {"iterations": iterations, "episodes": episodes, "steps": steps, "updates": updates}
    iterations, episodes, steps, updates = (as_count(*item) for item in counted.items())
    batch_size, exploration = as_count("batch_size", batch_size), as_number("exploration", exploration, 0, 1)
    check_size("samples", max(episodes, batch_size), "one batch")
    replay = ReplayMemory(min(as_count("memory", memory), iterations * episodes * steps))
    target, uniform = Target(simulator.space, None, temperature), as_policy(mdp, None)
    model, inputs = _learner(mdp, features, regressor, simulator.rng)
    policy, q, history, centre, scale = uniform, np.zeros(mdp.n_pairs), [], 0.0, 1.0
    for k in range(iterations):
        for step in islice(trajectories(simulator, policy, episodes), steps):
            replay.add(*step)
        if k == 0 and isinstance(regressor, str):
            # Values scatter about h times the mean reward, by about sqrt(h) times the rewards' scatter.
            mean, spread = standard_units(replay.rewards[: len(replay)])
            centre, scale = mdp.horizon * mean, math.sqrt(mdp.horizon) * spread
            q += centre
        ahead = mdp.discount * target.values(q) - centre
        for _ in range(updates):
            batch = simulator.rng.integers(len(replay), size=batch_size)
            targets = (replay.rewards[batch] + ahead[replay.next_states[batch]]) / scale
            with library_failures("fitting the regressor"):
                model.partial_fit(take_rows(inputs, replay.pairs[batch]), targets)
        previous, q = q, centre + scale * predict(model, inputs)
        if not sup(q) < 1e150:
            raise NumericalError(
                f"the regressor's values overflowed in round {k + 1}; lower its learning rate"
            )
        history.append(sup(q - previous))
        policy = exploration * uniform + (1 - exploration) * target.policy(q)
    size = mdp.horizon * (sup(simulator.entry_rewards) + noise + temperature * math.log(mdp.n_actions))
    # Minibatch steps on ever new samples never come to rest.
    return Estimate(target, q, np.array(history), diverged=sup(q) > 1e3 * (size or 1.0), converged=False)


def _learner(mdp: MDP, features: Any, regressor: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    if isinstance(regressor, str) and regressor == "neural":
        network = import_extra("sklearn.neural_network", "learn").MLPRegressor
        regressor = network(hidden_layer_sizes=(64,), learning_rate_init=0.005, shuffle=False)
    functions = FunctionClass(mdp, features, regressor)
    model: Any = functions.regressor
    if not hasattr(model, "partial_fit"):
        raise InputError(
            f"the regressor needs partial_fit for minibatch updates; {type(model).__name__} has none"
        )
    if model.get_params().get("random_state", 0) is None:
        model.set_params(random_state=int(rng.integers(2**31)))
    return model, model_inputs(model, functions.features)
