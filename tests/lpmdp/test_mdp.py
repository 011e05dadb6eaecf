import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from lpmdp import MDP, InputError, Problem, boltzmann_policy, greedy_policy
from lpmdp._arguments.limits import LIMITS
from lpmdp.solvers import solve

P = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2))
R = np.arange(6.0).reshape(3, 2)


def changed(array, index, value):
    result = array.copy()
    result[index] = value
    return result


FORMS = {
    "sas": lambda array: (array, "sas"),
    "ass": lambda array: (array.transpose(1, 0, 2), "(A, S, S)"),
    "ssa": lambda array: (array.transpose(0, 2, 1), "ssa"),
    "matrix": lambda array: (sparse.coo_array(array.reshape(6, 3)), "sas"),
    "list": lambda array: ([sparse.csr_matrix(array[:, a]) for a in range(2)], "ass"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_the_same_model(form):
    transitions, layout = FORMS[form](P)
    by_transition = np.arange(18.0).reshape(3, 2, 3)
    mdp = MDP(transitions, FORMS[form](by_transition)[0], 0.9, layout=layout)
    assert_array_equal(mdp.successors.toarray(), P.reshape(6, 3))
    assert_allclose(mdp.rewards, (P * by_transition).sum(axis=2).ravel())
    assert_array_equal(MDP(transitions, R, 0.9, layout=layout).rewards, R.ravel())


@pytest.mark.parametrize("layout, values", [("sas", [4 / 3, 2 / 3]), ("ass", [2, 1])])
def test_the_layout_is_stated_and_never_guessed(layout, values):
    assert_allclose(solve(MDP([[[0, 1], [0, 1]], [[1, 0], [1, 0]]], [1, 0], 0.5, layout=layout)).v, values)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((P, R, 1), "below 1, not 1: values and bounds grow"),
        ((P, R, 1.5), "below 1, not 1.5"),
        ((P, R, -0.1), "at least 0 and below 1, not -0.1"),
        ((changed(P, (2, 0), 0.6), R, 0.9), "state 2, action 0: the probabilities sum to 1.8,"),
        ((changed(P, (1, 0), 0.33), R, 0.9), "state 1, action 0: the probabilities sum to 0.99,"),
        ((changed(P, (1, 1), [-0.5, 1, 0.5]), R, 0.9), "state 1, action 1, next state 0: .* -0.5"),
        ((P, changed(R, (2, 1), np.nan), 0.9), "state 2, action 1: the reward is nan"),
        ((P, changed(R, (0, 1), np.inf), 0.9), "state 0, action 1: the reward is inf"),
        ((P, changed(P, (1, 0, 2), np.nan), 0.9), "state 1, action 0, next state 2: the reward is nan"),
        ((P, changed(R, 1, -np.inf), 0.9), "state 1 has no available action"),
        ((sparse.csr_array(([1.0], [5], [0, 1]), shape=(1, 1)), [0], 0.9), "row 0: index 5 is out of range"),
        ((P.transpose(1, 0, 2), R, 0.9), "it fits layout 'ass'"),
        ((P, R.T, 0.9), "transpose it"),
        (([[[1], [1, 0]]], [0], 0.9), "rectangular"),
    ],
)
def test_bad_input_is_refused_with_its_place(arguments, message):
    with pytest.raises(InputError, match=message):
        MDP(*arguments)


@pytest.mark.parametrize("row", [np.array([0.7, 0.2, 0.1]), np.full(3, 1 / 3, np.float32)])
def test_rows_near_one_are_renormalised(row):
    assert_allclose(solve(MDP(np.tile(row, (3, 1)), np.ones(3), 0.9)).v, 10, rtol=1e-14)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_callers_arrays_and_the_model_are_independent(form):
    rows = P.reshape(6, 3) * (1 + 1e-8)
    transitions, rewards, start = form(rows), R.copy(), np.ones(3)
    mdp = MDP(transitions, rewards, 0.9, start=start, coordinates=start)
    before = solve(mdp).v
    assert_array_equal(sparse.csr_array(transitions).toarray(), rows)
    assert (rewards.tolist(), start.tolist()) == (R.tolist(), [1, 1, 1])
    for array in (transitions, rewards, start):
        array *= 0
    assert_array_equal(solve(mdp.with_discount(0.9)).v, before)
    assert (mdp.start.min(), mdp.coordinates.min()) == (1 / 3, 1)
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(mdp)).rewards[0] = 1


def test_an_unavailable_action_is_not_a_self_loop():
    transitions = [[[0, 1], [1, 0]], [[0, 1], [0, 1]]]
    mdp = MDP(transitions, [[-1, -np.inf], [0, 0]], 0.9)
    assert_allclose(solve(mdp).v[0], -1)
    assert_allclose(solve(MDP(transitions, [[-1, 0], [0, 0]], 0.9)).v[0], 0, atol=1e-14)
    assert greedy_policy(mdp, [-5, 1, 2]).tolist() == [0, 1]
    assert_allclose(boltzmann_policy(mdp, [-5, 0, np.log(3)], 1), [[1, 0], [0.25, 0.75]])


def test_a_zero_weight_is_refused_with_the_fix():
    with pytest.raises(InputError, match="mix in some uniform weight"):
        Problem(MDP(P, R, 0.9), np.ones(6), weights=[1, 0, 1, 1, 1, 1])


def test_labels_must_be_distinct():
    with pytest.raises(InputError, match="3 distinct names"):
        MDP(P, R, 0.9, state_labels=[1, "1", 2])


def test_a_model_past_a_limit_is_refused():
    size = LIMITS["state-action pairs"] + 1
    with pytest.raises(InputError, match="above the limit"):
        MDP(sparse.coo_array((size, size)), [0], 0.9)
