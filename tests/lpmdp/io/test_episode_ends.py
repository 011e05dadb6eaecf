"""Ends that are marked by a discount or a mask of 0, or by a next state of -1."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lpmdp import MDP, InputError, Transitions, load, load_transitions
from lpmdp.solvers import estimate_mdp, solve

# Action 0 pays 1 and ends, and action 1 pays 0.5 for ever. So V is 5, or 10 if the end is missed.
STEPS = {"state": [0, 0], "action": [0, 1], "reward": [1, 0.5], "next_state": [0, 0]}
NEXT, PAID = np.array([[1, 0], [2, 0], [-1, 1]]), np.array([[0, 0], [0, 0], [1.0, 0]])


@pytest.mark.parametrize(
    "marks, value",
    [
        *(({name: [0, 1]}, 5) for name in ("discount", "discounts", "gamma", "mask")),
        ({"mask": [False, True]}, 5),
        ({"discount": [0, 0.9]}, 5),
        ({"discount": 0.9}, 10),
        ({"discount": 1}, 10),
        ({"discount": 0.9, "done": [1, 0]}, 5),
        ({"discount": [0, 1], "done": [1, 1]}, 5),
        ({"discount": [0, 1], "truncated": [1, 0]}, 10),
        ({"mask": [1, 1], "terminal": [1, 0]}, 5),
        ({"mask": [0, 1], "discount": [0, 1]}, 5),
    ],
)
def test_a_factor_of_zero_ends_the_episode(planned_values, marks, value):
    assert planned_values(STEPS | marks)[0] == pytest.approx(value)
    assert solve(load(STEPS | marks | {"p": 1}, 0.9)).v[0] == pytest.approx(value)


def test_the_other_rows_of_a_model_state_its_discount():
    assert load(STEPS | {"p": 1, "discount": [0, 0.8]}).discount == 0.8
    assert load(STEPS | {"p": 1, "discount": 0}).state_labels == range(1)
    with pytest.raises(InputError, match="has no discount"):
        load(STEPS | {"p": 1, "discount": [0, 1]})


@pytest.mark.parametrize(
    "marks, message",
    [
        ({"discount": [0.81, 0.9]}, "row 1: discount is 0.9; an earlier row gives another value"),
        ({"mask": [1, 0], "terminal": [1, 0]}, "row 1: mask is 0; that ends the episode, but no flag"),
        ({"discount": 1, "done": [1, 0]}, "may be time limits, or true ends"),
        ({"mask": [1, None]}, "row 1: mask is empty"),
        ({"mask": [1, 3]}, "row 1: mask is 3"),
    ],
)
def test_a_factor_that_is_no_mark_of_ends_is_refused(marks, message):
    with pytest.raises(InputError, match=message):
        load_transitions(STEPS | marks)


@given(
    st.lists(st.integers(-1, 2), min_size=6, max_size=6), st.lists(st.integers(-3, 3), min_size=6, max_size=6)
)
def test_minus_one_ends_the_episode_in_every_form(cells, payments):
    table, paid, values = np.reshape(cells, (3, 2)), np.reshape(payments, (3, 2)), np.zeros(4)
    for _ in range(60):
        values[:3] = (paid + 0.5 * values[table]).max(axis=1)  # values[-1] stays 0
    rows = {"s": np.repeat(range(3), 2), "a": [0, 1] * 3, "r": payments, "sp": cells}
    arrays = MDP(table, paid, 0.5, layout="next")
    gym = [[[(1, int(table[s, a]), paid[s, a], False)] for a in range(2)] for s in range(3)]
    logs = [
        load_transitions(rows),
        load_transitions(rows | {"done": False}),
        load_transitions(rows, arrays),
        Transitions.from_arrays(*rows.values()),
        Transitions.from_arrays(*rows.values(), like=arrays),
    ]
    models = [arrays, MDP.from_gymnasium(gym, 0.5), load(rows | {"p": 1}, 0.5)]
    for mdp in *models, *(estimate_mdp(log, 0.5) for log in logs):
        assert_allclose(solve(mdp).v[[mdp.state_labels.index(s) for s in range(3)]], values[:3], atol=1e-9)


def test_a_table_of_next_states_gains_an_end_state():
    named = {"state_labels": list("abc"), "start": [1, 0, 0], "coordinates": [5, 6, 7]}
    for mdp in load({"transitions": NEXT, "rewards": PAID} | named, 0.9), MDP(NEXT, PAID, 0.9, **named):
        assert_allclose(solve(mdp).v, [0.81, 0.9, 1, 0], atol=1e-12)
        assert mdp.state_labels == ("a", "b", "c", "end") and mdp.start.tolist() == [1, 0, 0, 0]
    assert MDP(NEXT, np.where(NEXT < 0, -np.inf, PAID), 0.9).n_states == 3


def test_a_state_that_is_labelled_minus_one_goes_on(planned_values):
    rows = {"s": [0, -1], "a": 0, "r": [0, 1], "sp": [-1, -1], "done": False}
    model = load(rows | {"p": 1}, 0.9)
    for values in solve(model).v, planned_values(rows), planned_values(rows, like=model):
        assert_allclose(values, [10, 9])


def test_minus_one_at_a_time_limit_is_no_end(planned_values):
    log = {"s": 0, "a": 0, "r": [1, 1], "sp": [0, -1], "truncated": [0, 1]}
    assert planned_values(log).tolist() == pytest.approx([10])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: MDP(NEXT, PAID, 0.9, state_labels=[-1, 0, 1]), "or be the state with that label"),
        (lambda: Transitions.from_arrays([0], [0], [1], [-1], state_labels=[-1]), "state with that label"),
        (lambda: MDP(NEXT - 1, PAID, 0.9), "the next state is -2.*or -1 to end the episode"),
        (lambda: MDP(NEXT, np.ones((3, 2, 3)), 0.9, layout="next"), "give them by pair"),
        (lambda: MDP(NEXT, [[-np.inf] * 2, [0, 0], [1, 0]], 0.9), "state 0 has no available action"),
        (lambda: Transitions.from_arrays([0], [0], [1], [-1], like=MDP(NEXT, PAID, 0.9)), "no single end"),
    ],
)
def test_refusals_of_minus_one(call, message):
    with pytest.raises(InputError, match=message):
        call()
