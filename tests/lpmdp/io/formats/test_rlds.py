"""RLDS: an episode's last row holds only its final observation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lpmdp import InputError, load, load_transitions

# One step pays 1 and ends, in an observation that looks like the first.
STICK = {
    "observation": [0, 0],
    "action": [0, 0],
    "reward": [1, 0],
    "is_first": [1, 0],
    "is_last": [0, 1],
    "is_terminal": [0, 1],
}
EPISODES = st.lists(st.tuples(st.lists(st.integers(0, 2), min_size=2, max_size=4), st.booleans()), min_size=1)


def without(*names, log=STICK):
    return {name: column for name, column in log.items() if name not in names}


@given(
    EPISODES,
    st.sampled_from([[], ["is_terminal"], ["discount"], ["is_last"], ["is_last", "is_terminal"]]),
    st.sampled_from([0, None]),
)
def test_the_steps_are_those_that_were_taken(episodes, left_out, filler):
    nested, expected = [], []
    for states, ends in episodes:
        rows = []
        for at, state in enumerate(states[:-1]):
            is_over = ends and at == len(states) - 2
            expected.append((state, 7, len(expected) + 1, "end" if is_over else states[at + 1]))
            rows.append((state, 7, len(expected), 1 - is_over, at == 0, False, False))
        rows.append((states[-1], filler, filler, filler, False, True, ends))
        headers = ["observation", "action", "reward", "discount", "is_first", "is_last", "is_terminal"]
        nested.append(pd.DataFrame(rows, columns=headers).drop(columns=left_out))
    for source in pd.concat(nested), nested, [{"steps": steps.to_dict("records")} for steps in nested]:
        data = load_transitions(source)
        names = data.space.state_labels
        leads_to = ["end" if data.ends[state] else names[state] for state in data.next_states]
        actions = [data.space.action_labels[action] for action in data.actions]
        found = zip((names[state] for state in data.states), actions, data.rewards, leads_to, strict=True)
        assert list(found) == expected


@pytest.mark.parametrize(
    "log, value",
    [
        (STICK, 1),
        (STICK | {"observation": [0, None]}, 1),
        (STICK | {"discount": [1, 1]}, 1),
        (STICK | {"is_terminal": [0, 0]}, 10),
        (STICK | {"is_terminal": [0, 0], "reward": [1, 50]}, 10),
        (without("is_terminal") | {"discount": [0, 0]}, 1),
        (without("is_terminal") | {"discount": [1, 0]}, 10),
        (without("is_first") | {"reward": [1, 2], "observation": [0, 1]}, 2.8),  # the marked row is a step
    ],
)
def test_values(planned_values, log, value):
    assert planned_values(log)[0] == pytest.approx(value)


def test_a_file_with_words_for_filler_and_a_model(tmp_path, planned_values):
    (path := tmp_path / "log.csv").write_text(
        "observation,action,reward,is_first,is_last,is_terminal\n14,2,1,TRUE,FALSE,FALSE\n15,NA,NA,FALSE,TRUE,TRUE"
    )
    assert planned_values(path).tolist() == pytest.approx([1, 0])
    data = load_transitions(path, load("gym:FrozenLake-v1", 0.9))
    assert data.next_states.tolist() == [16] and data.rewards.tolist() == [1]


@pytest.mark.parametrize(
    "log, message",
    [
        (without("is_first"), "row 1.*may be steps, or hold only a final observation"),
        (without("is_first", "is_last"), "may be steps, or hold only a final observation"),
        (STICK | {"next_obs": [0, None]}, "no next states or other flags"),
        (STICK | {"truncated": [0, 0]}, "no next states or other flags"),
        (without("is_terminal"), "say which in a column is_terminal"),
        (STICK | {"reward": [0, 1]}, "row 1: reward is 1; in RLDS the last row of an episode is no step"),
        (STICK | {"is_first": [1, 1]}, "row 1: is_first is 1.*together and complete"),
        (STICK | {"is_terminal": [1, 1]}, "row 0: is_terminal is 1; in RLDS only the last row"),
        (STICK | {"is_terminal": [0, 0], "discount": [0, 0]}, "row 0: discount is 0.*not terminal"),
        (
            {"obs": [0, 0, 0], "action": 0, "reward": 0, "is_first": [1, 0, 0], "discount": [0, 1, 1]},
            "row 0: discount is 0.*not its last",
        ),
        (without("is_first", "is_last", "is_terminal") | {"step_type": [0, 2]}, "or of the one before"),
        ({name: np.array(column[1:]) for name, column in STICK.items()}, "no row has a next state"),
    ],
)
def test_refusals(log, message):
    with pytest.raises(InputError, match=message):
        load_transitions(log)
