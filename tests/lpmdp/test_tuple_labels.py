"""A tuple works wherever a label does, and tuples of numbers are coordinates."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from lpmdp import (
    MDP,
    InputError,
    Problem,
    features,
    load,
    load_features,
    load_policy,
    load_transitions,
    load_weights,
)
from lpmdp._numerics.matrices import dense
from lpmdp.solvers import evaluate_policy, occupancy

CELLS = [(i, j) for i in range(2) for j in range(3)]
MOVES = [(0, 1), (-1, 0)]
P, R = np.tile(np.eye(6)[:, None], (1, 2, 1)), np.arange(1.0, 13).reshape(6, 2)  # each pair stays put
GRID = MDP(P, R, 0.9, state_labels=CELLS, action_labels=["a", "b"])


def weights_of(values, mdp=GRID):
    return Problem(mdp, np.ones(mdp.n_pairs), weights=values).weights


@pytest.mark.parametrize("actions", [["a", "b"], [0, 1], MOVES])
@pytest.mark.parametrize("names", [None, ["i", "j"]])
def test_values_follow_their_tuples(tmp_path, actions, names):
    mdp, order = MDP(P, R, 0.9, state_labels=CELLS, action_labels=actions), [4, 0, 5, 2, 1, 3]
    index = pd.MultiIndex.from_tuples(CELLS, names=names)
    table = pd.DataFrame(R, index, pd.Index(actions, tupleize_cols=False)).iloc[order, ::-1]
    pairs = {(CELLS[s], actions[a]): R[s, a] for s in order for a in (1, 0)}
    long = pd.DataFrame([(*pair, value) for pair, value in pairs.items()], columns=["state", "action", "w"])
    nested = {CELLS[s]: dict(zip(actions, R[s], strict=True)) for s in order}
    flat = table.set_axis(index.to_flat_index()[order])
    for form in table, table.T, table.stack(), flat, pairs, long, long.set_axis(list("xyw"), axis=1), nested:
        if actions != [0, 1] or "y" not in form:  # numbers under another header are not labels
            assert_allclose(weights_of(form, mdp), R.ravel() / 78)
    for form in table, pairs, nested:
        assert_array_equal(MDP(P, form, 0.9, state_labels=CELLS, action_labels=actions).rewards, R.ravel())
    for form in long, flat, table.rename_axis([None, None]):
        form.to_csv(path := tmp_path / "weights.csv")
        assert_allclose(load_weights(path, mdp), R.ravel() / 78)


def test_values_by_state(tmp_path):
    masses = {cell: at + 1 for at, cell in reversed(list(enumerate(CELLS)))}
    for form in masses, pd.Series(masses), pd.Series(masses).rename_axis(["row", "column"]).to_frame():
        assert_allclose(weights_of(form)[::2] * 42, range(1, 7))
        assert_allclose(MDP(P, R, 0.9, state_labels=CELLS, start=form).start * 21, range(1, 7))
        assert features.per_action(GRID, form).toarray()[::2, 0].tolist() == [1, 2, 3, 4, 5, 6]
    (path := tmp_path / "features.csv").write_text(
        "state;x\n" + "".join(f"({i},{j});{x}\n" for (i, j), x in masses.items())
    )
    assert load_features(path, GRID, on_states=True).ravel().tolist() == [1, 2, 3, 4, 5, 6]
    for groups in [(i, 0) for i, _ in CELLS], {cell: (cell[0], "row") for cell in masses}:
        assert features.aggregation(GRID, groups, on_states=True).argmax(axis=1).tolist() == [
            0,
            0,
            0,
            1,
            1,
            1,
        ]


@pytest.mark.parametrize(
    "labels", [CELLS, np.array(CELLS), list(zip(*np.divmod(np.arange(6), 3), strict=True))]
)
@pytest.mark.parametrize("start", [(1, 1), (np.int64(1), 1.0), "(1,1)", {(1, 1): 1}, 4])
def test_a_start(labels, start):
    mdp = MDP(P, R, 0.9, state_labels=labels, start=start)
    assert str(mdp.state_labels) == str(tuple(CELLS)) and mdp.start.argmax() == 4
    assert occupancy(GRID, "uniform", start)[8:10].sum() == pytest.approx(10)


@pytest.mark.parametrize("actions", [["a", "b"], MOVES])
def test_policies(tmp_path, actions):
    mdp, chosen = MDP(P, R, 0.9, state_labels=CELLS, action_labels=actions), [1, 0, 0, 1, 1, 0]
    listed = [actions[at] for at in chosen]
    by_cell = dict(zip(CELLS[::-1], listed[::-1], strict=True))
    frame = pd.DataFrame(by_cell.items(), columns=["state", "action"])
    frame.to_csv(path := tmp_path / "policy.csv")
    for policy in listed, by_cell, pd.Series(by_cell), frame, load_policy(path, mdp):
        assert_allclose(evaluate_policy(mdp, policy).v, 10 * R[range(6), chosen])


def test_transitions_with_an_index_of_tuples():
    index, chances = pd.MultiIndex.from_tuples(CELLS), np.random.default_rng(0).dirichlet(np.ones(6), 6)
    frame = pd.DataFrame(chances, index, index).iloc[::-1]
    for transitions in frame, [frame]:
        for labels in CELLS, None:
            assert_allclose(MDP(transitions, np.ones(6), 0.9, state_labels=labels).transitions, chances)


def test_tables_and_logs_keep_their_tuples(tmp_path, lpmdp):
    steps = {"s": [(0, 0), (0, 1)], "a": [(0, 1)] * 2, "r": [1, 2], "sp": [(np.int64(0), 1), (0, 0)]}
    log = pd.DataFrame(steps | {"done": [0, 1]})
    log.to_csv(tmp_path / "log.csv")
    log.assign(p=1).to_csv(tmp_path / "model.csv")
    model = load(tmp_path / "model.csv", 0.9)
    for space in model, load_transitions(log).space, load_transitions(tmp_path / "log.csv", model).space:
        assert space.state_labels == ((0, 0), (0, 1), "end") and space.action_labels == ((0, 1),)
        assert_array_equal(space.coordinates, [[0, 0], [0, 1], [np.nan, np.nan]])
    assert evaluate_policy(model, {(0, 0): (0, 1), (0, 1): (0, 1)}).v[0] == pytest.approx(2.8)
    assert weights_of({(0, 0): 1, (0, 1): 2, "end": 5}, model).tolist() == [0.125, 0.25, 0.625]
    for command, name in ("solve", "model.csv"), ("learn", "log.csv"):
        assert "(0, 1)" in lpmdp(command, name, "--discount", 0.9).out
        assert "(0, 0)" in json.loads(lpmdp(command, name, "--discount", 0.9, "--json").out)["policy"]


PARTS = st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text("aB ,()=") | st.booleans()
TUPLES = st.lists(PARTS | st.tuples(PARTS, PARTS), min_size=1, max_size=3).map(tuple)


@given(st.lists(TUPLES, min_size=2, max_size=2, unique=True), st.sampled_from([".csv", ".npz"]))
def test_saved_tuples_read_back(tmp_path_factory, labels, ending):
    mdp = MDP(np.full((2, 2, 2), 0.5), np.eye(2), 0.9, state_labels=labels, action_labels=labels[::-1])
    mdp.save(path := tmp_path_factory.getbasetemp() / f"tuples{ending}")
    assert load(path).state_labels == tuple(labels) and load(path).action_labels == tuple(labels[::-1])


@pytest.mark.parametrize("basis", [features.polynomial, features.fourier, features.radial, features.tiles])
def test_tuples_of_numbers_are_coordinates(basis):
    expected = dense(basis(MDP(P, R, 0.9, coordinates=CELLS), 2))
    for labels in CELLS, list(map(str, CELLS)):
        assert_array_equal(dense(basis(MDP(P, R, 0.9, state_labels=labels), 2)), expected)
    assert features.polynomial(GRID, 2, on_states=True).shape == (6, 6)
    assert MDP(P, R, 0.9, state_labels=CELLS, coordinates=range(6)).coordinates.shape == (6, 1)


def test_a_basis_of_the_order_of_other_labels_is_named(caplog):
    features.polynomial(MDP(P, R, 0.9, state_labels=range(1, 7)), 1)
    assert not caplog.text
    features.polynomial(MDP(P, R, 0.9, state_labels=[1, 2, 4, 8, 16, 32]), 1)
    assert "the basis follows the order of 1, 2, 4" in caplog.text


TWO = np.full((2, 2, 2), 0.5), np.eye(2), 0.9


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: MDP(P, R, 0.9, state_labels=CELLS, start=(7, 7)), r"start is \(7, 7\), but"),
        (lambda: MDP(*TWO, state_labels=[(1, 0), (0, 1)], start=(0, 1)), "or a mass for each state"),
        (lambda: weights_of(dict.fromkeys([*CELLS[1:], (7, 7)], 1)), r"state is \(7, 7\); the model has no"),
        (lambda: weights_of(dict.fromkeys(CELLS[1:], 1)), r"no row for state \(0, 0\)"),
        (lambda: weights_of({(0, 1): 1}, MDP(*TWO, state_labels=[0, (0, 1)])), "may be one label, or begin"),
        (
            lambda: evaluate_policy(MDP(*TWO, action_labels=[(0, 1), (1, 0)]), [(0, 1), (0, 1)]),
            "labels of actions, or rows of probabilities",
        ),
        (
            lambda: features.polynomial(MDP(*TWO, state_labels=[(0, "up"), (1, "up")]), 1),
            "give the model coordinates",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
