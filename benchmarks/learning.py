"""Sampling and the learning methods, beside vectorised or compiled scripts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numba
import numpy as np

from benchmarks.timing import Row, best_time
from lpmdp import examples, features, sampling, solvers

MODEL = examples.garnet(100, 4, 5, discount=0.9)
STATES, ACTIONS, DISCOUNT = MODEL.n_states, MODEL.n_actions, MODEL.discount
MOVES = MODEL.successors.toarray()
CUMULATIVE = MODEL.successors.data.reshape(-1, 5).cumsum(axis=1)[:, :4]
PHI = features.gaussian(MODEL, 10, constant=True)


def _same_result(job: str, baseline: str, ours: Callable[[], Any], plain: Callable[[], Any]) -> Row:
    (our_seconds, found), (seconds, expected) = best_time(ours), best_time(plain)
    return Row(job, our_seconds, baseline, seconds, 1, f"differ by {np.abs(found - expected).max():.1e}")


def _next_states(pairs: Any, rng: np.random.Generator) -> Any:
    """Every pair has five successors."""
    passed = (CUMULATIVE[pairs] < rng.random((len(pairs), 1))).sum(axis=1)
    return MODEL.successors.indices[5 * pairs + passed]


def _sampling() -> Iterator[Row]:
    def draw() -> Any:
        pairs = np.repeat(np.arange(MODEL.n_pairs), 250)
        return MODEL.rewards[pairs], _next_states(pairs, np.random.default_rng(0))

    ours = best_time(lambda: sampling.generative(MODEL, 250, 0)).seconds
    yield Row("Sample 100,000 transitions", ours, "vectorised draws", best_time(draw).seconds, 1)

    def walk(pairs: Any, steps: int) -> Any:
        rng, trail = np.random.default_rng(0), [pairs]
        for _ in range(steps - 1):
            trail.append(_next_states(trail[-1], rng) * ACTIONS + rng.integers(ACTIONS, size=len(pairs)))
        return MODEL.rewards[np.array(trail)]

    ours = best_time(lambda: sampling.online(MODEL, [None], 500, 100)).seconds
    plain = best_time(lambda: walk(np.arange(500) % MODEL.n_pairs, 100)).seconds
    yield Row("Play 500 episodes of 100 steps", ours, "vectorised rollouts", plain, 1)

    ours = best_time(lambda: solvers.monte_carlo_evaluation(MODEL, None, 50, last_step=49)).seconds
    starts, discounts = np.repeat(np.arange(MODEL.n_pairs), 50), DISCOUNT ** np.arange(50)
    plain = best_time(lambda: (discounts @ walk(starts, 50)).reshape(-1, 50).mean(axis=1)).seconds
    yield Row("Monte Carlo evaluation, 1e6 steps", ours, "vectorised rollouts", plain, 1)


def _counted(data: Any) -> tuple[Any, Any, Any]:
    """Counts by pair, the estimated moves and the mean rewards."""
    tallies = np.bincount(data.pairs * STATES + data.next_states, minlength=MOVES.size).reshape(MOVES.shape)
    counts = tallies.sum(axis=1)
    return counts, tallies / counts[:, None], np.bincount(data.pairs, data.rewards) / counts


def _refit(data: Any, rounds: int, kernel: Any = None) -> Any:
    """Fitted Q-iteration on the counts, with the smoother's matrix formed once."""
    (counts, moves, rewards), q = _counted(data), np.zeros(MODEL.n_pairs)
    if kernel is None:
        left, right = PHI, np.linalg.solve(PHI.T * counts @ PHI, PHI.T * counts)
    else:
        left, right = (gram := kernel(PHI)), np.linalg.inv(gram + np.diag(1 / counts))
    for _ in range(rounds):
        q = left @ (right @ (rewards + DISCOUNT * (moves @ q.reshape(STATES, ACTIONS).max(axis=1))))
    return q


def _fitting() -> Iterator[Row]:
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.metrics.pairwise import rbf_kernel

    # `replace` drops the cached counts, so that every timed run pays for counting.
    data, few = sampling.generative(MODEL, 2500), sampling.generative(MODEL, 5)
    yield _same_result(
        "Linear fitted Q-iteration, 1e6 transitions, 10 features, 20 rounds",
        "least squares on the counts",
        lambda: solvers.fitted_q_iteration(replace(data), DISCOUNT, 20, PHI).q,
        lambda: _refit(data, 20),
    )
    yield _same_result(
        "Kernel fitted Q-iteration, 2,000 transitions, 5 rounds",
        "one kernel inverse, on the counts",
        lambda: solvers.fitted_q_iteration(replace(few), DISCOUNT, 5, PHI, KernelRidge(kernel="rbf")).q,
        lambda: _refit(few, 5, rbf_kernel),
    )

    def count_and_sweep() -> Any:
        (_, moves, rewards), values = _counted(data), np.zeros(STATES)
        while True:
            q = rewards + DISCOUNT * (moves @ values)
            values, last = q.reshape(STATES, ACTIONS).max(axis=1), values
            if np.ptp(values - last) < 1e-12:
                return q + DISCOUNT * MODEL.horizon * (values - last).mean()

    yield _same_result(
        "Model-based planning, 1e6 transitions",
        "counts and value iteration with the span rule",
        lambda: solvers.solve(solvers.estimate_mdp(replace(data), DISCOUNT)).q,
        count_and_sweep,
    )


def _sampled_loss() -> Row:
    data = sampling.generative(MODEL, 2500)

    def regress() -> Any:
        (counts, moves, rewards), means = _counted(data), PHI.reshape(STATES, ACTIONS, -1).mean(axis=1)
        pairs, states = moves.nonzero()
        slopes, weights = PHI[pairs] - DISCOUNT * means[states], counts[pairs] * moves[pairs, states]
        return np.linalg.solve(slopes.T * weights @ slopes, (weights * rewards[pairs]) @ slopes)

    return _same_result(
        "Sampled Bellman loss of a policy, 1e6 transitions, 10 features",
        "least squares on the counts",
        lambda: solvers.minimize_sampled_loss(replace(data), DISCOUNT, PHI, policy="uniform").theta,
        regress,
    )


def _q_learning() -> Row:
    data = sampling.generative(MODEL, 250)

    @numba.njit
    def updates(states: Any, actions: Any, rewards: Any, next_states: Any) -> Any:
        q = np.zeros((STATES, ACTIONS))
        for step, state in enumerate(states):
            target = rewards[step] + DISCOUNT * q[next_states[step]].max()
            q[state, actions[step]] += 0.1 * (target - q[state, actions[step]])
        return q.ravel()

    (loop := partial(updates, data.states, data.actions, data.rewards, data.next_states))()

    return _same_result(
        "Q-learning, 100,000 updates",
        "numba, once compiled",
        lambda: solvers.q_learning(data, DISCOUNT, step_size=0.1, q0=np.zeros(MODEL.n_pairs)).q,
        loop,
    )


def _soft_iteration() -> Row:
    def loop() -> Any:
        logits = np.zeros((STATES, ACTIONS))
        for _ in range(51):
            policy = np.exp(logits - logits.max(axis=1, keepdims=True))
            policy /= policy.sum(axis=1, keepdims=True)
            chain = np.einsum("sa,sat->st", policy, MOVES.reshape(STATES, ACTIONS, STATES))
            pay = (policy * MODEL.table(MODEL.rewards, 0)).sum(axis=1)
            values = np.linalg.solve(np.eye(STATES) - DISCOUNT * chain, pay)
            logits += (MODEL.rewards + DISCOUNT * (MOVES @ values)).reshape(STATES, ACTIONS)
        return policy

    return _same_result(
        "Soft policy iteration, 50 exact rounds",
        "np.linalg.solve each round",
        lambda: solvers.soft_policy_iteration(MODEL, 50, step_size=1).policy,
        loop,
    )


def rows() -> Iterator[Row]:
    """Each job beside its baseline, on a Garnet with 100 states and 4 actions."""
    yield from _sampling()
    yield from _fitting()
    yield from (row() for row in (_sampled_loss, _q_learning, _soft_iteration))
