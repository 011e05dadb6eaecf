"""Logs recorded from Gymnasium's own vector environments, against the table of the environment."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.vector import AutoresetMode

from lpmdp import InputError, load_transitions

LAKE = {"id": "FrozenLake-v1", "is_slippery": False, "desc": ["SFH", "FFG"]}
TABLE = gymnasium.make(**LAKE).unwrapped.P
# The third row is the reset, so state 1 pays 1 for ever.
CUT = {"obs": [0, 1, 1, 0], "action": 0, "reward": [1, 1, 0, 1], "next_obs": [1, 1, 0, 1]}
CUT["truncated"] = [0, 1, 0, 0]


def recorded(count, mode=AutoresetMode.NEXT_STEP, limit=4):
    """The rows as a training loop stores them, and which of them are resets."""
    options = {"max_episode_steps": limit, "vector_kwargs": {"autoreset_mode": mode}}
    envs = gymnasium.make_vec(**LAKE, num_envs=count, vectorization_mode="sync", **options)
    rng, states, stopped, rows = np.random.default_rng(0), envs.reset(seed=0)[0], np.zeros(count, bool), []
    for _ in range(120):
        actions = rng.integers(4, size=count)
        following, rewards, ended, cut, _ = envs.step(actions)
        rows += zip(range(count), states, actions, rewards, following, ended, cut, stopped, strict=True)
        states, stopped = following, ended | cut
    headers = ["env", "obs", "action", "reward", "next_obs", "terminated", "truncated", "follows"]
    frame = pd.DataFrame(rows, columns=headers)
    return frame, frame.pop("follows")


def assert_true_steps(data, rows):
    names = data.space.state_labels
    assert [names[state] for state in data.states] == rows["obs"].tolist()
    for state, action, reward, after in zip(
        rows["obs"], data.actions, data.rewards, data.next_states, strict=True
    ):
        ((_, true_next, true_reward, ends),) = TABLE[state][action]
        assert reward == true_reward and data.ends[after] == ends and (ends or names[after] == true_next)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("limit", [4, 1000])
def test_resets_are_refused_until_the_mode_is_stated(count, limit):
    log, resets = recorded(count, limit=limit)
    for unclear in log, log.drop(columns="env"), log.drop(columns="env")[:-1]:
        with pytest.raises(InputError, match="add a column autoreset that holds next_step"):
            load_transitions(unclear)
    for mode in "next_step", "NextStep", AutoresetMode.NEXT_STEP:
        assert_true_steps(load_transitions(log.assign(autoreset=mode)), log[~resets])


def test_a_reset_gives_the_final_state_where_there_are_no_next_states(caplog):
    log, resets = recorded(3)
    unknown = (log.index >= len(log) - 3) & ~log["terminated"]
    log = log.drop(columns="next_obs")
    assert_true_steps(load_transitions(log.assign(autoreset="next_step")), log[~resets & ~unknown])
    assert "as a reset does" not in caplog.text
    load_transitions(log)
    assert "as a reset does" in caplog.text


def test_in_the_mode_same_step_a_time_limit_hides_the_next_state():
    log, _ = recorded(3, AutoresetMode.SAME_STEP)
    with pytest.raises(InputError, match="same_step if"):
        load_transitions(log)
    known = log["terminated"] | ~log["truncated"]
    assert_true_steps(load_transitions(log.assign(autoreset="same_step")), log[known])


def test_logs_without_resets_are_read_whole(caplog):
    log, resets = recorded(3)
    for clean in log[~resets], log[~resets].drop(columns="env"), log[~resets].sample(frac=1, random_state=0):
        assert_true_steps(load_transitions(clean), clean)
    assert not caplog.text
    ends_only, _ = recorded(1, AutoresetMode.SAME_STEP, limit=1000)
    assert_true_steps(load_transitions(ends_only), ends_only)


def test_the_two_readings_have_their_own_values(planned_values, caplog):
    assert planned_values(CUT | {"autoreset": "next_step"})[1] == pytest.approx(10)
    assert planned_values(CUT | {"autoreset": "disabled"})[1] == pytest.approx(0.95 / 0.145)
    assert not caplog.text
    load_transitions(CUT | {"reward": 1})
    assert "episodes begin where the last one stopped" in caplog.text


def test_environments_count_their_own_episodes():
    log = {"env": [0, 1, 0, 1], "episode": 0, "t": [0, 0, 1, 1], "s": [0, 1, 2, 3], "a": 0, "r": 1}
    assert load_transitions(log).next_states.tolist() == [2, 3]


@pytest.mark.parametrize(
    "change, message",
    [
        ({}, "row 2: the row after each episode begins in its final state and pays 0"),
        ({"autoreset": True}, "it must be next_step, same_step or disabled"),
        ({"autoreset": ["next_step"] * 3 + ["disabled"]}, "row 3.*the same in every row"),
        ({"autoreset": "next_step", "reward": 1}, "row 2: reward is 1.*pays 0.*a column env"),
        ({"autoreset": "next_step", "obs": [0, 1, 0, 0]}, "row 2: state is 0.*begins in its final state"),
        ({"obs": np.zeros((4, 3), int)}, "flatten the steps of several environments"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        load_transitions(CUT | change)
