import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from lpmdp import MDP, InputError, load_features, load_vector, load_weights

MODEL = MDP(
    np.full((2, 2, 2), 0.5),
    [[0, 0], [0, -np.inf]],
    0.9,
    state_labels=["low", "high"],
    action_labels=["wait", "cut"],
)
FEATURES = np.array([[1, 0.5], [2, -1.25], [3, 4]])


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (path := tmp_path / "numbers.csv").write_bytes(text.encode())
        return path

    return saved


@pytest.mark.parametrize(
    "text",
    [
        "1,0.5\n2,-1.25\n3,4\n",
        "\ufeffMy 2 features\r\n\r\nx;y\r\n1;0,5\r\n;\r\n2;-1,25\r\n3;4\r\n",
        "# x y\n1.0e+00 5.0e-01\n2.0e+00 -1.25e+00\n3.0e+00 4.0e+00\n",
        "1 0,5\n2 -1,25\n3 4\n",
        " 1 ,\t0.5 \n 2 ,\t-1.25\n 3 ,\t4\n",
        "state,action,0,1\nlow,wait,1,0.5\nlow,cut,2,-1.25\nhigh,wait,3,4\n",
        "x,x\n1,0.5\n2,-1.25\n3,4\n",
        "1,0.5\n2,-1.25\n3,4\n9,9\n",
        "Action,State,x,y\nwait,HIGH,3,4\ncut,low,2,-1.25\nwait,low,1,0.5\n",
        pd.DataFrame(FEATURES).to_csv(),
        pd.DataFrame(FEATURES, columns=["x", "y"]).reset_index().to_csv(index=False),
    ],
)
def test_features_as_people_save_them(saved, text):
    assert_array_equal(load_features(saved(text), MODEL), FEATURES)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("1,1\n1,1\n", [[1, 1], [1, 1]]),
        ("1,0\n0,1\n", [[1, 0], [0, 1]]),
        ("x,y\n0,5\n2,25\n", [[0, 5], [2, 25]]),
        ("0,5\n2\n", [[0.5], [2]]),
    ],
)
def test_two_columns_or_a_decimal_comma(saved, text, expected):
    assert_array_equal(load_features(saved(text)), expected)


@pytest.mark.parametrize("text", ["5\n7\n", "state,x\nhigh,7\nlow,5\n"])
def test_features_by_state_get_a_copy_for_each_action(saved, text):
    assert load_features(saved(text), MODEL).toarray().tolist() == [[5, 0], [0, 5], [7, 0]]


def test_numpy_and_sparse_files(tmp_path):
    np.save(tmp_path / "pairs.npy", FEATURES)
    np.save(tmp_path / "cube.npy", np.vstack([FEATURES, [np.nan, np.nan]]).reshape(2, 2, 2))
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csc_array(FEATURES))
    assert_array_equal(load_features(tmp_path / "pairs.npy"), FEATURES)
    assert_array_equal(load_features(tmp_path / "cube.npy", MODEL), FEATURES)
    assert_array_equal(load_features(tmp_path / "sparse.npz", MODEL).toarray(), FEATURES)
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickled"):
        load_vector(tmp_path / "pickle.npy")


@pytest.mark.parametrize(
    "text, message",
    [
        ("1,o.5\n2,1\n3,4\n", "line 1: column 2 is 'o.5'"),
        ("x,y\n1,0.5\n2,\n3,4\n", "line 3: y is empty"),
        ("0,5\n2,25\n3,5\n", "as two whole numbers, and with one number with a decimal comma"),
        ("1\n2\n3\n4\n5\n", "5 rows, but the model has 3 available pairs and 2 states"),
        ("state,x\nlow,1\nmid,2\n", "line 3: state is 'mid'; the model has no such state"),
        ("state,x\nlow,1\nhigh,2\nlow,3\n", "line 4: state is 'low'; an earlier row"),
        ("state,action,x\nlow,wait,1\nhigh,wait,2\n", "no row for state low, action cut"),
        ("id,x\n2,0.5\n0,0.5\n1,0.5\n", "line 2: state is 2; the model has no such state, and row numbers"),
    ],
)
def test_a_fault_in_features_is_named(saved, text, message):
    with pytest.raises(InputError, match=r"numbers\.csv.*" + re.escape(message)):
        load_features(saved(text), MODEL)


@pytest.mark.parametrize(
    "text",
    [
        "1\n3\n4\n",
        "1,3,4\n",
        "Weight\n0,125\n0,375\n0,5\n",
        "1;3\n4;0\n",
        "state,cut,wait\nhigh,0,4\nlow,3,1\n",
        "state;action;weight\nhigh;wait;50%\nlow;wait;12,5%\nlow;cut;37,5%\n",
    ],
)
def test_weights_as_people_save_them(saved, text):
    assert_allclose(load_weights(saved(text), MODEL), [0.125, 0.375, 0.5])


def test_a_states_weight_is_shared_by_its_actions(saved):
    assert_allclose(load_weights(saved("state,weight\nhigh,3\nlow,1\n"), MODEL), [0.125, 0.125, 0.75])


def test_a_zero_weight_is_refused_with_the_fix(saved):
    with pytest.raises(InputError, match=r"weights\[1\] is 0.*mix in some uniform weight"):
        load_weights(saved("1\n0\n1\n"))


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n-2.25",
        'My theta\n""\n0.5\n-2.25\n',
        "0,5\n-2,25\n",
        "0.5, -2.25\n",
        "Run 7\ntheta\n0.5\n\n-2.25\n",
    ],
)
def test_vectors(saved, text):
    assert load_vector(saved(text)).tolist() == [0.5, -2.25]


@pytest.mark.parametrize(
    "text, message",
    [
        ("0.5x\n1\n", "line 1"),
        ("about 0.5\n1\n", "line 1"),
        ("NaN\n1\n", "line 1"),
        ('""\n1\n', "line 1: the entry is empty"),
        ("0,5\n1,7\n2,9\n", "may be two whole numbers"),
        ("1.5,2\n3,4\n", "must be a vector"),
    ],
)
def test_a_faulty_entry_is_not_skipped(saved, text, message):
    with pytest.raises(InputError, match=message):
        load_vector(saved(text))
