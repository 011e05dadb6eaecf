"""Models as other libraries hold them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.io import loadmat, savemat

from lpmdp import MDP, InputError, examples, load
from lpmdp.solvers import evaluate_policy, policy_loss, solve

BY_ACTION = [np.array([[0, 1.0], [0, 1]]), np.array([[1.0, 0], [1, 0]])]


def test_a_list_of_matrices_needs_a_layout_only_if_it_has_two_readings():
    with pytest.raises(
        InputError, match=r"one per action \(layout='ass'\) or one per state \(layout='sas'\)"
    ):
        MDP(BY_ACTION, [1, 0], 0.5)
    assert_allclose(solve(MDP(BY_ACTION, [1, 0], 0.5, layout="ass")).v, [2, 1])
    assert_allclose(solve(MDP(BY_ACTION, [1, 0], 0.5, layout="sas")).v, [4 / 3, 2 / 3])
    with pytest.raises(InputError, match="matrices of rewards may be"):
        MDP(list(map(sparse.csr_array, BY_ACTION)), BY_ACTION, 0.5)
    assert_allclose(solve(MDP([*BY_ACTION, BY_ACTION[0]], [1, 0], 0.5)).v, [2, 1])


@pytest.mark.parametrize("unpaid", [0, -np.inf])
@pytest.mark.parametrize("by_transition", [True, False])
def test_rows_of_zeros_end_the_episode(unpaid, by_transition, caplog):
    P, R = np.zeros((3, 2, 3)), np.zeros((3, 2, 3))
    P[0, 0, 1] = P[0, 1, 0] = P[2, :, 0] = R[0, 0, 1] = 1
    R[1], R[2, 0, 0] = unpaid, 3
    mdp = MDP(P, R if by_transition else R.sum(axis=2), 0.9)
    assert_allclose(solve(mdp).v, [1, 0, 3.9], atol=1e-13)
    assert_allclose(evaluate_policy(mdp, [[1, 0], [0, 0], [0, 1]]).v, [1, 0, 0.9], atol=1e-14)
    assert "rows are all 0 ends the episode, at reward 0: 1" in caplog.text


def test_ragged_lists():
    for rewards in [[5, 10], [-1]], [[[5, 5], [0, 10]], [[0, -1]]]:
        assert_allclose(solve(MDP([[[0.5, 0.5], [0, 1]], [[0, 1]]], rewards, 0.95)).v, [-60 / 7, -20])


def test_a_table_of_next_states():
    six = examples.six_state()
    table = six.successors.indices.reshape(6, 2)
    for mdp in (
        MDP(table, six.table(six.rewards), six.discount),
        MDP(1.0 * table, six.rewards, 0.95, layout="next"),
    ):
        assert (mdp.successors != six.successors).nnz == 0


@pytest.mark.parametrize("count", [3, 6, 7, 30])
def test_probabilities_printed_to_six_decimals(count):
    row = np.full(count, round(1 / count, 6))
    mdp = MDP(np.tile(row, (count, count, 1)), np.ones(count), 0.9)
    assert_allclose(evaluate_policy(mdp, np.tile(row, (count, 1))).v, 10)


def test_matlab_arrays(tmp_path):
    cell = np.empty((1, 2), object)
    cell[0, 0], cell[0, 1] = map(sparse.csc_array, BY_ACTION)
    for P in cell, np.stack(BY_ACTION, axis=2) * [1, 1]:
        savemat(path := tmp_path / "m.mat", {"P": P, "R": [[1.0, 1], [0, 0]], "discount": 0.5})
        layout = None if P is cell else "ssa"
        arrays = loadmat(path, spmatrix=False)
        for mdp in (
            load(path, layout=layout),
            load(arrays, layout=layout),
            MDP(arrays["P"], arrays["R"], 0.5, layout=layout),
        ):
            assert_allclose(solve(mdp).v, [2, 1])
    with pytest.raises(InputError, match="may be 'ssa', as in MATLAB's toolbox, or 'sas'"):
        load(path)


def test_a_bare_gymnasium_table():
    assert_allclose(solve(MDP.from_gymnasium({0: {0: [(1, 0, 1, False)]}}, 0.9)).v, [10])


def test_tied_actions_are_all_optimal():
    mdp = MDP(np.ones((1, 3, 1)), [[0.3, 0.1 + 0.2, 0.3 - 1e-12]], 0.9)
    assert solve(mdp).policy.tolist() == [[0.5, 0.5, 0]] and policy_loss(mdp, solve(mdp).policy) == 0


@pytest.mark.parametrize(
    "arguments, message",
    [
        (([[[0, 1]], [[0, 0]]], [0, 5]), "its reward 5 may be paid once, for ever or never"),
        (([[0, 1], [1, 0]], [[1, 2], [3, 4]]), r"probabilities \(layout='sas'\) or next states"),
        (([[0, 2], [1, 0]], [[1, 2], [3, 4]]), "state 0, action 1: the next state is 2"),
        (([[[1, 0], [0, 1]], [[0, 1]]], [[5], [1, 2]]), "rewards needs lists of those lengths"),
        (([[[0.5, 0.49999]], [[0, 1]]], [0, 5]), "sum to 0.99999"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        MDP(*arguments, 0.9)
