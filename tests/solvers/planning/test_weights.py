import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from lpmdp import MDP, InputError, NumericalError, examples
from lpmdp.solvers import occupancy_weights, stationary_weights


def long_run(chain, start=None):
    return stationary_weights(MDP(chain, np.zeros(np.shape(chain)[0]), 0.9, start=start), mix=0)


def test_a_periodic_class_and_an_absorbing_state_share_the_start():
    chain = [[0.2, 0.6, 0, 0.2], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    assert_allclose(long_run(chain, [1, 0, 0, 0]), [0, 0.375, 0.375, 0.25])
    assert_allclose(long_run(chain, [0, 1, 0, 0]), [0, 0.5, 0.5, 0])
    assert_allclose(long_run(chain, [0, 0, 1, 3]), [0, 0.125, 0.125, 0.75])


def test_tiny_probabilities_count():
    assert_allclose(long_run([[1, 1e-30], [3e-30, 1]]), [0.75, 0.25])


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(seed=st.integers(0, 9999), size=st.integers(1, 9))
def test_against_high_powers_of_the_lazy_chain(seed, size):
    rng = np.random.default_rng(seed)
    counts = np.eye(size)[rng.integers(size, size=size)] + (rng.random((size, size)) < 0.08)
    chain, start = counts / counts.sum(axis=1, keepdims=True), rng.dirichlet(np.ones(size))
    limit = np.linalg.matrix_power((np.eye(size) + chain) / 2, 2**13)
    assert_allclose(long_run(chain, start), start @ limit, atol=1e-11, rtol=0)


def test_a_large_ring():
    states = np.arange(20_000)
    ring = sparse.csr_array((np.ones(len(states)), (states, np.roll(states, -1))))
    assert_allclose(long_run(ring, states == 0), 1 / len(states), rtol=1e-10)


@pytest.mark.parametrize("size", [500, 3000])
def test_a_drift_whose_odds_span_hundreds_of_digits(size):
    weights = stationary_weights(examples.chain(size), np.zeros(size, int), mix=0)
    assert_allclose(weights[::2], 8 / 9 * (1 / 9) ** np.arange(size), atol=1e-12, rtol=0)


def test_a_large_random_model():
    mdp = examples.garnet(20_000, 2, 3)
    weights = stationary_weights(mdp, mix=0)
    assert_allclose(weights @ mdp.successors, mdp.table(weights, 0).sum(axis=1), atol=1e-13, rtol=0)


def test_a_chain_too_slow_to_settle_is_reported():
    size = 1000
    with pytest.raises(NumericalError, match="mixes too slowly"):
        stationary_weights(examples.chain(size), np.arange(size) >= size // 2)


@pytest.mark.parametrize(
    "weigh, masses", [(occupancy_weights, [0.1, 0, 0.9, 0]), (stationary_weights, [0, 0, 1, 0])]
)
def test_mix_is_the_share_of_uniform_weight(weigh, masses):
    mdp = MDP(np.tile([0, 1], (2, 2, 1)), [0, 0], 0.9, start=[1, 0])
    assert_allclose(weigh(mdp, [0, 0], mix=0.2), 0.8 * np.array(masses) + 0.05)
    with pytest.raises(InputError, match="mix must be between 0 and 1"):
        weigh(mdp, mix=1.5)
