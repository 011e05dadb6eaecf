"""Sampling and the learning methods, beside the plain code that a user would write."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.timing import Row, best_time
from lpmdp import examples, features, sampling, solvers

MODEL = examples.garnet(100, 4, 5, discount=0.9)
STATES, ACTIONS, DISCOUNT = MODEL.n_states, MODEL.n_actions, MODEL.discount
MOVES = MODEL.successors.toarray()
PHI = features.gaussian(MODEL, 10, constant=True)


def _same_result(
    job: str, baseline: str, ours: Callable[[], Any], plain: Callable[[], Any], target: Any = None
) -> Row:
    (our_seconds, found), (seconds, expected) = best_time(ours), best_time(plain)
    return Row(job, baseline, our_seconds, seconds, target, f"differ by {np.abs(found - expected).max():.1e}")


def _sampling() -> Iterator[Row]:
    def loop() -> list[tuple[float, int]]:
        rng = np.random.default_rng(0)
        return [
            (MODEL.rewards[pair], rng.choice(STATES, p=MOVES[pair])) for pair in [*range(MODEL.n_pairs)] * 250
        ]

    ours = best_time(lambda: sampling.generative(MODEL, 250, 0))[0]
    yield Row("Sample 100,000 transitions", "a loop over rng.choice", ours, best_time(loop)[0], 20)

    def walk() -> None:
        rng = np.random.default_rng(0)
        for state in rng.choice(STATES, 500):
            for _ in range(100):
                state = rng.choice(STATES, p=MOVES[state * ACTIONS + rng.integers(ACTIONS)])

    ours = best_time(lambda: sampling.online(MODEL, [None], 500, 100))[0]
    yield Row("Play 500 episodes of 100 steps", "a loop over rng.choice", ours, best_time(walk)[0])


def _refit(model: Any, data: Any, rounds: int) -> Any:
    """Fitted Q-iteration with the inputs gathered once, and predictions made by pair, not by sample."""
    inputs, q = PHI[data.pairs], np.zeros(MODEL.n_pairs)
    for _ in range(rounds):
        targets = data.rewards + DISCOUNT * q.reshape(STATES, ACTIONS).max(axis=1)[data.next_states]
        q = model.fit(inputs, targets).predict(PHI)
    return q


def _fitting() -> Iterator[Row]:
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.linear_model import LinearRegression

    # `replace` drops the cached counts, so that every timed run pays for counting.
    data, few, kernel = (
        sampling.generative(MODEL, 2500),
        sampling.generative(MODEL, 5),
        KernelRidge(kernel="rbf"),
    )
    yield _same_result(
        "Linear fitted Q-iteration, 1e6 transitions, 10 features, 20 rounds",
        "LinearRegression refitted each round",
        lambda: solvers.fitted_q_iteration(replace(data), DISCOUNT, 20, PHI).q,
        lambda: _refit(LinearRegression(fit_intercept=False), data, 20),
        10,
    )
    yield _same_result(
        "Kernel fitted Q-iteration, 2,000 transitions, 5 rounds",
        "KernelRidge on every sample",
        lambda: solvers.fitted_q_iteration(replace(few), DISCOUNT, 5, PHI, kernel).q,
        lambda: _refit(kernel, few, 5),
    )

    def count_and_sweep() -> Any:
        moves = (
            np.bincount(data.pairs * STATES + data.next_states, minlength=MOVES.size).reshape(MOVES.shape)
            / 2500
        )
        rewards, q = np.bincount(data.pairs, data.rewards) / 2500, np.zeros(MODEL.n_pairs)
        for _ in range(250):
            q = rewards + DISCOUNT * (moves @ q.reshape(STATES, ACTIONS).max(axis=1))
        return q

    yield _same_result(
        "Model-based planning, 1e6 transitions",
        "np.bincount and dense value iteration",
        lambda: solvers.solve(solvers.estimate_mdp(replace(data), DISCOUNT)).q,
        count_and_sweep,
    )


def _sampled_loss() -> Row:
    data = sampling.generative(MODEL, 2500)

    def regress() -> Any:
        ahead = PHI.reshape(STATES, ACTIONS, -1).mean(axis=1)[data.next_states]
        return np.linalg.lstsq(PHI[data.pairs] - DISCOUNT * ahead, data.rewards)[0]

    return _same_result(
        "Sampled Bellman loss of a policy, 1e6 transitions, 10 features",
        "np.linalg.lstsq on every sample",
        lambda: solvers.minimize_sampled_loss(replace(data), DISCOUNT, PHI, policy="uniform").theta,
        regress,
    )


def _q_learning() -> Row:
    data = sampling.generative(MODEL, 250)

    def loop() -> Any:
        q = np.zeros((STATES, ACTIONS))
        for s, a, r, t in zip(data.states, data.actions, data.rewards, data.next_states, strict=True):
            q[s, a] += 0.1 * (r + DISCOUNT * q[t].max() - q[s, a])
        return q.ravel()

    return _same_result(
        "Q-learning, 100,000 updates",
        "a loop over a NumPy table",
        lambda: solvers.q_learning(data, DISCOUNT, step_size=0.1, q0=np.zeros(MODEL.n_pairs)).q,
        loop,
    )


def _monte_carlo() -> Row:
    def roll_out() -> Any:
        rng, cumulative = np.random.default_rng(0), MOVES.cumsum(axis=1)
        pairs, returns = np.repeat(np.arange(MODEL.n_pairs), 50), 0.0
        for t in range(50):
            returns = returns + DISCOUNT**t * MODEL.rewards[pairs]
            states = (cumulative[pairs] > rng.random((len(pairs), 1))).argmax(axis=1)
            pairs = states * ACTIONS + rng.integers(ACTIONS, size=len(pairs))
        return np.reshape(returns, (-1, 50)).mean(axis=1)

    ours = best_time(lambda: solvers.monte_carlo_evaluation(MODEL, None, 50, last_step=49))[0]
    return Row(
        "Monte Carlo evaluation, 1e6 steps", "vectorised rollouts on dense rows", ours, best_time(roll_out)[0]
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
    yield from (row() for row in (_sampled_loss, _q_learning, _monte_carlo, _soft_iteration))
