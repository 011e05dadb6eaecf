"""A column of ids never passes for numbers in silence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lpmdp import MDP, InputError, load_features, load_policy, load_vector, load_weights


def model(states=3, actions=2, **options):
    return MDP(np.full((states, actions, states), 1 / states), np.zeros((states, actions)), 0.9, **options)


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (path := tmp_path / "numbers.csv").write_text(text.replace(" ", "\n"))
        return path

    return saved


@pytest.mark.parametrize("read", [load_weights, load_vector, load_policy])
@pytest.mark.parametrize(
    "text, mdp",
    [
        ("cell,weight 1,0.7 2,0.2 3,0.1", model()),
        ("cell,weight 3,7 1,2 2,1", model()),
        ("weight,cell 0.7,1 0.2,2 0.1,3", model()),
        ("cell,weight 101,0.7 205,0.2 317,0.1", model()),
        ("1,0.7 2,0.2 3,0.1", model()),
        ("cell,weight 1,0.7 2,0.3", model(2)),
        ("cell,left,right 1,0.5,0.5 2,0.5,0.5 3,0.5,0.5", model(3, 3)),
        ("i,j,weight 1,1,5 1,2,5 2,1,7", model(3, 3, state_labels=[(1, 2), (1, 1), (2, 1)])),
    ],
)
def test_ids_are_not_the_values_of_an_action(saved, read, text, mdp):
    with pytest.raises(InputError, match=r"may be the states, or the values of an action.*headed 'state'"):
        read(saved(text), mdp)


def test_ids_are_not_rewards():
    with pytest.raises(InputError, match="'cell' may be the states"):
        MDP(np.full((3, 2, 3), 1 / 3), pd.DataFrame({"cell": [1, 2, 3], "pay": [5, 5, 0]}), 0.9)


@pytest.mark.parametrize(
    "text, by_state",
    [
        ("state,weight 2,0.1 0,0.7 1,0.2", [0.7, 0.2, 0.1]),
        ("id,weight 1,0.7 2,0.2 3,0.1", [0.7, 0.2, 0.1]),
        ("wait,go 1,1 2,1 3,2", [0.2, 0.3, 0.5]),
        ("left,right 1,1 4,1 2,1", [0.2, 0.5, 0.3]),
    ],
)
def test_clear_tables_are_read(saved, text, by_state):
    weights = load_weights(saved(text), model(action_labels=["wait", "go"]))
    assert_allclose(weights.reshape(3, 2).sum(axis=1), by_state)


@pytest.mark.parametrize("mdp", [model(), None])
def test_ids_as_a_first_feature(saved, caplog, mdp):
    for text in "cell,x 3,0.5 1,0.1 2,0.2", "cell_id,x 1,0.5 2,0.1 3,0.2":
        with pytest.raises(InputError, match=r"may be the states, or a feature.*put another feature first"):
            load_features(saved(text), mdp)
    assert load_features(saved("x,rank 0.5,3 0.1,1 0.2,2"), mdp, on_states=True).shape == (3, 2)
    assert not caplog.text
    assert load_features(saved("cell,x 1,0.5 2,0.1 3,0.2"), mdp, on_states=True).shape == (3, 2)
    assert "'cell' is read as a feature" in caplog.text
