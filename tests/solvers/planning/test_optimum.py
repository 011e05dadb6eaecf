import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from lpmdp import MDP, NumericalError, examples
from lpmdp.solvers import solve


def loop(rewards, discount=0.9):
    return MDP(np.ones((1, len(rewards), 1)), [rewards], discount)


SMALL = [[[0.5, 0.5], [0, 1]], [[0.8, 0.2], [0.1, 0.9]]], [[5, 10], [-1, 2]]
PUTERMAN = [[[0.5, 0.5], [0, 1]], [[0, 1], [0, 0]]], [[5, 10], [-1, -np.inf]]


@pytest.mark.parametrize(
    "mdp, values, policy",
    [
        (MDP(np.full((2, 2), 0.5), [1, 2], 0.9), [14.5, 15.5], [0, 0]),
        (loop([1], 0.999), [1000], [0]),
        (loop([0.3, 0.1 + 0.2]), [3], None),
        # pymdptoolbox, src/tests/test_PolicyIteration.py
        (MDP(*SMALL, 0.9), [42.4418604651163, 36.046511627907], [1, 0]),
        (MDP(*SMALL, 0.96), [100.67873303167413, 94.45701357466055], None),
        # QuantEcon, quantecon/markov/tests/test_ddp.py; the first is Puterman's example 3.1
        (MDP(*PUTERMAN, 0.95), [-60 / 7, -20], [0, 0]),
        (MDP(np.full((3, 2, 3), 1 / 3), [[0, 1], [1, 0], [0, 1]], 0), [1, 1, 1], [1, 0, 1]),
    ],
)
def test_known_answers(mdp, values, policy):
    found = solve(mdp)
    assert_allclose(found.v, values, rtol=1e-13)
    assert policy is None or found.greedy.tolist() == policy


@pytest.mark.parametrize(
    "rewards, temperature, value, first",
    [([10, 10], 0.01, 100.069314718, 0.5), ([1, 0], 1, 13.132616875, 0.731058579)],
)
def test_soft_loops(rewards, temperature, value, first):
    found = solve(loop(rewards), temperature)
    assert_allclose([found.v[0], *found.policy[0]], [value, first, 1 - first], atol=1e-9, rtol=0)


def test_zero_rewards_give_zero_exactly():
    found = solve(MDP(SMALL[0], [0, 0], 0.9))
    assert (found.v.tolist(), found.error_bound) == ([0, 0], 0)


@pytest.mark.parametrize("paying", [100_000, 1])
def test_a_large_ring_stays_sparse(paying):
    states = np.arange(100_000)
    ring = sparse.csr_array((np.ones(len(states)), (states, np.roll(states, -1))))
    tracemalloc.start()
    values = solve(MDP(ring, states < paying, 0.9)).v
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(values, 10 if paying > 1 else 0.9 ** (-states % len(states)), atol=1e-12, rtol=0)
    assert peak < 100e6


@pytest.mark.parametrize("form", ["product", "pairs"])
def test_against_quantecon(form):
    from quantecon.markov import DiscreteDP

    rng = np.random.default_rng(0)
    probabilities, rewards = rng.dirichlet(np.full(30, 0.1), (30, 3)), rng.normal(size=(30, 3))
    rewards[::4, 1] = -np.inf
    states, actions = np.isfinite(rewards).nonzero()
    pairs = rewards[states, actions], sparse.csr_matrix(probabilities[states, actions]), 0.97, states, actions
    program = DiscreteDP(rewards, probabilities, 0.97) if form == "product" else DiscreteDP(*pairs)
    expected, found = program.solve("policy_iteration"), solve(MDP.from_quantecon(program))
    assert_allclose(found.v, expected.v, rtol=1e-12)
    assert found.greedy.tolist() == expected.sigma.tolist()


def precise_q(mdp, temperature, guess):
    """Policy iteration in mpmath, for a model with two actions. Rows sum to exactly 1."""
    rows = [[mpmath.mpf(entry) for entry in row] for row in mdp.successors.toarray().tolist()]
    ahead = mpmath.matrix([[mdp.discount * entry / sum(row) for entry in row] for row in rows])
    rewards, q = mpmath.matrix(mdp.rewards.tolist()), mpmath.matrix(guess.tolist())
    for _ in range(6):
        policy, bonus = mpmath.zeros(mdp.n_states, mdp.n_pairs), mpmath.zeros(mdp.n_states, 1)
        for state in range(mdp.n_states):
            gap = q[2 * state + 1] - q[2 * state]
            first = 1 / (1 + mpmath.exp(gap / temperature)) if temperature else int(gap <= 0)
            policy[state, 2 * state], policy[state, 2 * state + 1] = first, 1 - first
            bonus[state] = -temperature * sum(
                probabilities * mpmath.log(probabilities)
                for probabilities in (first, 1 - first)
                if probabilities
            )
        q = rewards + ahead * mpmath.lu_solve(
            mpmath.eye(mdp.n_states) - policy * ahead, policy * rewards + bonus
        )
    return q


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(
    seed=st.integers(0, 999),
    discount=st.sampled_from([0.0, 0.5, 0.99, 0.99999]),
    scale=st.sampled_from([1e-8, 1.0, 1e8]),
    heat=st.sampled_from([0.0, 0.01, 1.0]),
    rough=st.booleans(),
)
def test_the_error_bound_bounds_the_error(seed, discount, scale, heat, rough):
    base = examples.garnet(4, 2, 1 + seed % 3, seed=seed)
    mdp = MDP(base.transitions, scale * (base.rewards - 0.3), discount)
    size = scale * mdp.horizon
    found = solve(mdp, scale * heat, tol=1e-2 * size if rough else None)
    with mpmath.workdps(60):
        exact = precise_q(mdp, scale * heat, found.q)
        error = max(abs(exact[pair] - found.q[pair]) for pair in range(mdp.n_pairs))
    assert error <= found.error_bound <= size * (1e-2 if rough else 1e-13 * mdp.horizon)


def test_an_unreachable_tolerance_raises_with_the_best_solution():
    with pytest.raises(NumericalError, match="not to tol = 1e-30") as raised:
        solve(MDP(*PUTERMAN, 0.95), tol=1e-30)
    assert_allclose(raised.value.partial.v, [-60 / 7, -20], rtol=1e-13)
