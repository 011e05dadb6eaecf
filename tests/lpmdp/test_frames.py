"""Labels beat position, and an added end state may be left out."""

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
    greedy_policy,
    load,
    load_features,
    load_vector,
    load_weights,
)
from lpmdp.sampling import offline, online
from lpmdp.solvers import evaluate_policy, occupancy, policy_loss, solve, td_evaluation

STATES, ACTIONS = ["good", "ok", "bad"], ["wait", "go"]
P, R = np.full((3, 2, 3), 1 / 3), np.arange(6.0).reshape(3, 2)
MODEL = MDP(P, R, 0.9, state_labels=STATES, action_labels=ACTIONS)
TABLE = pd.DataFrame(R + 1, STATES, ACTIONS)
LAKE = load("gym:FrozenLake-v1", 0.9)


def weights_of(values, mdp=MODEL):
    return Problem(mdp, np.ones(mdp.n_pairs), weights=values).weights


def forms(table):
    long = table.rename_axis(index="state", columns="action").stack().rename("weight")
    named = long.reset_index().rename(columns={"state": "where", "action": "what"})
    return [
        table,
        table.T,
        table.stack(),
        long,
        long.swaplevel(),
        long.reset_index(),
        named[["weight", "what", "where"]],
    ]


@given(st.permutations(STATES), st.permutations(ACTIONS))
def test_the_order_of_labelled_values_does_not_matter(tmp_path_factory, states, actions):
    path, expected = tmp_path_factory.getbasetemp() / "labelled.csv", np.arange(1, 7)
    for form in forms(TABLE.loc[states, actions]):
        assert_allclose(weights_of(form), expected / 21)
        assert_allclose(
            weights_of(form.to_dict() if form.ndim == 1 and form.name is None else form), expected / 21
        )
        form.to_csv(path)
        assert_allclose(load_weights(path, MODEL), expected / 21)
        assert_array_equal(load_vector(path, MODEL), expected)


@pytest.mark.parametrize("name", [None, "state", "s"])
def test_values_by_state(name):
    visits = pd.Series({"bad": 7, "ok": 2, "GOOD": 1}).rename_axis(name)
    assert_allclose(weights_of(visits), np.repeat([0.05, 0.1, 0.35], 2))
    assert_allclose(MDP(P, R, 0.9, state_labels=STATES, start=visits).start, [0.1, 0.2, 0.7])
    assert_allclose(occupancy(MODEL, "uniform", visits), occupancy(MODEL, "uniform", [1, 2, 7]))
    assert features.per_action(MODEL, visits.to_frame()).toarray()[::2, 0].tolist() == [1, 2, 7]
    assert features.aggregation(MODEL, visits).toarray()[::2].argmax(axis=1).tolist() == [0, 2, 4]
    assert MDP(P, visits, 0.9, state_labels=STATES, coordinates=visits).rewards[::2].tolist() == [1, 2, 7]


def test_rewards_follow_their_labels():
    given = MDP(P, TABLE.sort_index().sort_index(axis=1), 0.9, state_labels=STATES, action_labels=ACTIONS)
    assert given.rewards.tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "policy",
    [
        pd.crosstab(pd.Series(STATES), pd.Series(["go", "wait", "go"]), normalize="index"),
        pd.Series({"bad": "go", "good": "go", "ok": "wait"}),
        pd.DataFrame({"state": STATES[::-1], "action": ["go", "wait", "go"]}),
        {"ok": 0, "bad": 1, "good": 1},
        {"ok": {"wait": 1}, "bad": {"go": 1}, "good": {"go": 1}},
        ["go", "wait", "go"],
    ],
)
def test_labelled_policies(policy):
    assert_allclose(evaluate_policy(MODEL, policy).v, evaluate_policy(MODEL, [1, 0, 1]).v)


def test_pairs_and_states_that_were_never_seen_have_no_mass():
    assert set(offline(MODEL, 50, {("ok", "go"): 3}).pairs) == {3}
    assert MDP(P, R, 0.9, start=pd.Series([2, 2, 0, 2]).value_counts()).start.tolist() == [0.25, 0, 0.75]


@pytest.mark.parametrize("start", [2, np.int64(2), "bad", {"bad": 1}])
def test_one_start_state(start):
    assert MDP(P, R, 0.9, state_labels=STATES, start=start).start.tolist() == [0, 0, 1]


NUMBERED = MDP(P, R, 0.9, state_labels=[3, 1, 2], action_labels=[1, 0])


@pytest.mark.parametrize(
    "call, message",
    [
        (
            lambda: weights_of(pd.Series({"good": 1, "okk": 2, "bad": 3})),
            "state is 'okk'; the model has no such",
        ),
        (lambda: weights_of(TABLE.drop(index="ok")), "no row for state ok"),
        (
            lambda: features.per_action(NUMBERED, pd.DataFrame({"s": [1, 2, 3], "x": 0.5})),
            "states, or a feature",
        ),
        (
            lambda: greedy_policy(MDP(np.full((2, 2, 2), 0.5), R[:2], 0.9), pd.DataFrame(R[:2]).to_dict()),
            "outer keys",
        ),
        (lambda: weights_of(pd.DataFrame({"x": [[1, 0]] * 3})), "one number or name in each cell"),
        (lambda: weights_of({"good": np.eye(2)}), "one number or name in each cell"),
        (lambda: evaluate_policy(MODEL, pd.DataFrame({"state": ["ok"]})), "policy"),
        (lambda: evaluate_policy(MODEL, ["go", [1], "go"]), "unknown action"),
        (lambda: evaluate_policy(MODEL, pd.Series([None, "go", "go"], STATES, "string")), "in state good"),
        (lambda: weights_of(pd.DataFrame({"x": [3, 1, 2], "n": [5, 6, 7]}), NUMBERED), "may be the states"),
        (lambda: weights_of(forms(TABLE)[5].drop(columns="state")), "labels of actions, but none of states"),
        (lambda: weights_of(TABLE.rename(columns={"go": "og"})), "action is 'og'"),
        (lambda: weights_of(pd.Series([1, 2, 3], [2, 1, 0])), "row numbers must count up"),
        (
            lambda: weights_of(pd.Series([1, 2, 3], [1, 2, 3]), NUMBERED),
            "may be positions, or the labels of states",
        ),
        (
            lambda: evaluate_policy(NUMBERED, pd.Series({2: 0, 1: 0, 3: 1})),
            "may be labels or positions of actions",
        ),
        (lambda: evaluate_policy(MODEL, {"good": "go", "ok": "go"}), "in state bad"),
        (lambda: evaluate_policy(MODEL, ["go", "og", "go"]), "state ok has the unknown action og"),
        (lambda: evaluate_policy(MODEL, [[1, 0], [0, 0], [1, 0]]), "in state ok"),
        (lambda: MDP(P, R, 0.9, start=3), "no such state"),
        (lambda: MDP(P, R, 0.9, state_labels=[1, 2, 3], start=1), "labelled 1, or the one at that position"),
        (lambda: online(MDP(P[:2, :, :2] * 1.5, R[:2], 0.9), np.eye(2), 1, 1), r"as in \[policy\]"),
        (lambda: Problem(LAKE, np.ones(60)), "without the added end state 64 available pairs and 16 states"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_names_that_the_model_lacks_are_said_to_be_unused(caplog):
    assert_allclose(weights_of(pd.Series([1, 2, 2], list("xyz")))[::2], [0.1, 0.2, 0.2])
    assert "no state has a name like 'x', so the order alone counts" in caplog.text


def test_objects_of_the_environment_s_own_size(caplog):
    optimum = solve(LAKE)
    table, probabilities = LAKE.table(optimum.q)[:16], optimum.policy[:16].copy()
    probabilities[[5, 7, 11, 12, 15]] = 0  # the holes and the goal
    for policy in optimum.greedy[:16], optimum.policy[:16], probabilities, greedy_policy(LAKE, table):
        assert policy_loss(LAKE, policy) == 0
    problem = Problem(LAKE, np.eye(64), temperature=0, weights=np.arange(1, 17))
    assert problem.residual(table.ravel()) < 1e-15 and problem.weights[-1] == problem.weights[0]
    assert "end state has no weight" in caplog.text
    assert features.per_action(LAKE, np.eye(16)).shape == (68, 64)
    assert features.aggregation(LAKE, np.arange(16) // 4).shape == (68, 20)
    assert occupancy(LAKE, "uniform", np.ones(16)).sum() == pytest.approx(10)
    assert td_evaluation(offline(LAKE, 100, np.ones((16, 4))), 0.9, optimum.greedy[:16]).q.shape == (68,)


def test_rows_that_fit_with_and_without_the_end_state(tmp_path):
    rows = {"s": ["low", "high", "high"], "a": ["wait", "wait", "sell"], "sp": "high", "p": 1, "r": 1}
    model = load(rows | {"done": [0, 0, 1]}, 0.9)
    (path := tmp_path / "three.csv").write_text("1\n2\n3\n")
    for call in load_weights, load_features:
        with pytest.raises(InputError, match="the 3 states with the added end state, or the 3 pairs without"):
            call(path, model)


def test_a_header_of_numbers_is_taken_where_only_that_fits(tmp_path):
    pd.DataFrame(R).to_csv(path := tmp_path / "features.csv", index=False)
    assert_array_equal(load_features(path, MODEL).toarray()[::2, :2], R)
    path.write_text("0\n1.5\n2.5\n")
    assert [load_vector(path, length=n).tolist() for n in (2, 3)] == [[1.5, 2.5], [0, 1.5, 2.5]]


def test_a_target_follows_its_labels(tmp_path, lpmdp):
    MODEL.save(tmp_path / "model.csv")
    forms(TABLE)[3][::-1].to_csv(tmp_path / "target.csv")
    output = lpmdp(
        "project", "model.csv", "--target", "target.csv", "--features", "tabular", "--p", 2, "--json"
    )[1]
    assert_allclose(json.loads(output)["theta"], np.arange(1, 7))


@given(st.permutations(STATES), st.permutations(STATES), st.permutations(range(6)))
def test_transitions_follow_their_labels(rows, columns, pairs):
    chances = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    by_pair = pd.DataFrame(chances, pd.MultiIndex.from_product([STATES, ACTIONS]), STATES)
    by_action = [by_pair.xs(action, level=1).loc[rows, columns] for action in ACTIONS]
    for given_as in by_pair.iloc[list(pairs)][columns], by_action:
        mdp = MDP(given_as, given_as, 0.9, state_labels=STATES, action_labels=ACTIONS)
        assert_allclose(mdp.transitions, chances)
        assert_allclose(mdp.rewards, (chances**2).sum(axis=1))


def test_numbers_as_actions_and_other_unnamed_things(caplog):
    assert_allclose(evaluate_policy(NUMBERED, {3: 0, 1: 0, 2: 1}).v, evaluate_policy(NUMBERED, [1, 1, 0]).v)
    plain = MDP(P, R, 0.9, action_labels=[1, 2])
    assert_allclose(evaluate_policy(plain, pd.Series([1, 1, 1])).v, evaluate_policy(plain, [1, 1, 1]).v)
    assert_allclose(
        weights_of(pd.Series([1, 1, 1, 3, 3, 2], name="obs").value_counts().reset_index(), NUMBERED)[::2]
        * 12,
        [2, 3, 1],
    )
    assert greedy_policy(MODEL, -TABLE.T.rename_axis(index="actions", columns="states")).tolist() == [0] * 3
    assert Problem(plain, pd.concat([pd.DataFrame(np.eye(2))] * 3)).n_features == 2
    assert features.per_action(plain, pd.DataFrame({"s": [2, 1, 0]})).shape == (6, 2)
    assert "the index repeats itself" in caplog.text and "'s' is read as a feature" in caplog.text


def test_files_with_gaps_flags_and_a_header_from_one(tmp_path, caplog):
    barred = MDP(P, np.where(R == 5, -np.inf, R), 0.9, state_labels=STATES, action_labels=ACTIONS)
    for gap in np.nan, -np.inf:
        TABLE.replace(6, gap).to_csv(path := tmp_path / "table.csv")
        assert load_vector(path, barred).tolist() == [1, 2, 3, 4, 5]
        with pytest.raises(InputError, match="line 4: go is"):
            load_vector(path, MODEL)
    pd.DataFrame({0: [1.5, 2, 3], 1: np.nan}).to_csv(path)
    assert load_features(path).tolist() == [[1.5], [2], [3]] and "ignored: '1'" in caplog.text
    pd.get_dummies(pd.Series(list("aab"))).to_csv(path, index=False)
    assert load_features(path).tolist() == [[1, 0], [1, 0], [0, 1]]
    pd.get_dummies(np.arange(16) % 3 + 1, dtype=int).to_csv(path, index=False)
    with pytest.raises(InputError, match="'1,2,3' as a header, and with that line as the first row"):
        load_features(path, LAKE)
