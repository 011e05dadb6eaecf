"""Whatever is passed in place of an argument, the call works or explains itself in lpmdp's own words."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from lpmdp import MDP, InputError, Problem, Transitions, features, load, load_transitions
from lpmdp.solvers import evaluate_policy

P, R = np.full((3, 2, 3), 1 / 3), np.ones((3, 2))
MODEL = MDP(P, R, 0.9)
ENDING = MDP(
    [[1, 0], [2, 0], [-1, 1]], R, 0.9, state_labels=[(0, 0), (0, 1), (1, 1)], action_labels=[(0, 1), (2,)]
)
ROWS = {"s": [0, 1], "a": [0, 0], "r": [1, 2], "sp": [1, 0]}
ODD = [
    *(None, 3, 2.5, "text", b"bytes", 1j, 10**400, object(), {1, 2}, [], [[]], {}, ()),
    *([[1, 2], [3]], [[1, 2], [3], [4, 5]], [1, [2, 3], 4], [[[1], [2, 3]], [[4]], [[5]]], [(0, 1), (2,), 3]),
    *([1, None, "a"], ["a", "b", "c"], [{}, {}, {}], [1, 2, 10**400], [1j, 2, 3], [[1, 2], [3, "x"], [5, 6]]),
    *({"a": [1, 2], "b": [3]}, {0: {0: [(1.0, 0, 0, False)]}}, {(0, 1): 1, (2,): 3}, {0: [1, [2]], 1: 2}),
    *({0: [1, 2], 1: {0: 1}, 2: [3]}, {None: 1}, {0: np.eye(2)}, {0: {0: [(1, 0, 0, np.ones(2))]}}),
    *(
        [np.eye(3), np.eye(2)],
        [np.eye(3), [[1], [2, 3]]],
        [[[1], [2, 3]], np.eye(3)],
        [np.ones(2), np.ones(3)],
    ),
    *([sparse.eye_array(3), [[1], [2, 3]]], [sparse.eye_array(3), 2], [2, sparse.eye_array(3)]),
    *(sparse.eye_array(3), sparse.coo_array(np.ones(3)), sparse.eye_array(3, dtype=complex)),
    *(
        np.array(3),
        np.zeros((0, 2)),
        np.zeros((3, 0)),
        np.ones((2, 2, 2, 2)),
        np.array([1, "a", None], object),
    ),
    *(np.zeros(3, "datetime64[D]"), np.zeros(3, "i4,f8"), np.zeros(2, "i4,f8"), np.array([b"\xff", b"a"])),
    *(
        pd.DataFrame(),
        pd.DataFrame(index=range(3)),
        pd.Series([], dtype=float),
        pd.Series([[1], [2, 3], [4]]),
    ),
    *(pd.DataFrame({"x": list("abc"), "y": [1, None, 2]}), pd.DataFrame({"x": [[1], [2], [3]], "y": 1})),
    *([pd.DataFrame(np.eye(3)), 3], [3, pd.DataFrame(np.eye(3))], pd.Series(pd.to_datetime(["2020"] * 3))),
]
CALLS = {
    "transitions": lambda odd: MDP(odd, R, 0.9),
    "both arrays": lambda odd: MDP(odd, odd, 0.9),
    "next states": lambda odd: MDP(odd, R, 0.9, layout="next"),
    "rewards": lambda odd: MDP(P, odd, 0.9),
    "rewards by action": lambda odd: MDP([sparse.eye_array(3)] * 2, odd, 0.9),
    **{
        name: lambda odd, name=name: MDP([[1, 0], [2, 0], [-1, 1]], R, 0.9, **{name: odd})
        for name in ("state_labels", "action_labels", "start", "coordinates", "layout")
    },
    "gymnasium": lambda odd: MDP.from_gymnasium(odd, 0.9),
    "model": lambda odd: load(odd, 0.9),
    "arrays": lambda odd: load({"P": odd, "R": R}, 0.9),
    "discount": lambda odd: load({"P": P, "R": R, "discount": odd}),
    "log": load_transitions,
    "episode": lambda odd: load_transitions([{"steps": odd}]),
    **{
        f"model's {name}": lambda odd, name=name: load(ROWS | {"p": 1, name: odd}, 0.9) for name in ("s", "p")
    },
    **{
        f"log's {name}": lambda odd, name=name: load_transitions(ROWS | {name: odd})
        for name in ("s", "r", "sp", "done", "mask", "discount", "env", "autoreset", "other")
    },
    **{
        f"episode's {name}": lambda odd, name=name: load_transitions(
            [{"s": [0, 1, 2], "a": 0, "r": [1, 2], name: odd}]
        )
        for name in ("s", "a", "r", "done")
    },
    **{
        f"samples' {name}": lambda odd, name=name: Transitions.from_arrays(
            **{"states": [0, 1], "actions": [0, 0], "rewards": [1, 2], "next_states": [1, 0], name: odd}
        )
        for name in ("states", "rewards", "done", "like", "state_labels", "action_labels")
    },
    "features": lambda odd: Problem(MODEL, odd),
    "weights": lambda odd: Problem(ENDING, np.ones(8), weights=odd),
    "offset": lambda odd: Problem(MODEL, np.ones(6), offset=odd),
    "policy": lambda odd: evaluate_policy(MODEL, odd),
    "labelled policy": lambda odd: evaluate_policy(ENDING, odd),
    "groups": lambda odd: features.aggregation(MODEL, odd),
    "state features": lambda odd: features.per_action(ENDING, odd),
}
FOREIGN = re.compile("inhomogeneous|setting an array|could not|argument must be|unhashable|broadcast")


@pytest.mark.parametrize("name", CALLS)
def test_no_foreign_message_gets_through(name):
    faults = []
    for odd in ODD:
        try:
            CALLS[name](odd)
        except Exception as error:
            if not isinstance(error, InputError) or FOREIGN.search(str(error)):
                faults.append(f"{odd!r:.60}: {error!r:.100}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "rewards, message",
    [
        ([[1, 2], [3], [4, 5]], r"rewards\[0\] has length 2 and rewards\[1\] has length 1"),
        ([[1, 2], [3, [4]], [5, 6]], r"rewards\[1\]\[0\] is one number and rewards\[1\]\[1\] has length 1"),
        ([[1, 2], [3, "x"], [5, 6]], r"rewards\[1\]\[1\] is the text 'x'"),
        ([1, 2, 10**400], r"rewards\[2\] is too large"),
        (np.ones(3, complex), "rewards holds complex128"),
    ],
)
def test_the_faulty_entry_is_named(rewards, message):
    with pytest.raises(InputError, match=message):
        MDP(P, rewards, 0.9)


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 0, 0, 0.5], [0, 0, 1, 0.5], [0, 1, 1, 1], [1, 0, 1, 1]],
        np.array([[0, 0, 1, 1, 5], [1, 0, 1, 1, -1]]),
        [("low", "wait", "high", 1.0), ("high", "wait", "high", 1.0)],
    ],
)
def test_a_list_of_rows_is_sent_to_load(rows):
    with pytest.raises(InputError, match=r"a list of rows.*pass it to lpmdp\.load"):
        MDP(rows, [[5, 10], [-1]], 0.95)
