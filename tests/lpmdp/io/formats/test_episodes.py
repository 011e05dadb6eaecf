"""Minari: an episode has one more observation than actions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lpmdp import InputError, load_transitions


@dataclass(frozen=True)
class EpisodeData:
    observations: Any
    actions: Any
    rewards: Any
    terminations: Any
    truncations: Any
    id: int = 0
    infos: dict = field(default_factory=dict)


def episode(observations, rewards, ends=True):
    last = np.arange(len(rewards)) == len(rewards) - 1
    actions = np.zeros(len(rewards), int)
    return EpisodeData(observations, actions, np.array(rewards, float), last & ends, last & (not ends))


TWO_STEPS = episode(np.arange(3), [1, 2])


def test_one_episode_in_every_form(tmp_path, planned_values, lpmdp):
    arrays = {name: values for name, values in vars(TWO_STEPS).items() if name != "infos"}
    np.savez(path := tmp_path / "episode.npz", **arrays)
    for source in TWO_STEPS, vars(TWO_STEPS), path, [TWO_STEPS], iter([arrays, arrays]):
        assert planned_values(source).tolist() == pytest.approx([2.8, 2, 0])
    assert '"samples": 2,' in lpmdp("learn", path, "--discount", 0.9, "--json").out


@given(st.lists(st.tuples(st.lists(st.integers(0, 2), min_size=2, max_size=4), st.booleans()), min_size=1))
def test_each_step_leads_to_the_next_observation_of_its_episode(walks):
    data = load_transitions(episode(np.array(walk), [0] * (len(walk) - 1), ends) for walk, ends in walks)
    expected = [state for walk, ends in walks for state in (*walk[1:-1], "end" if ends else walk[-1])]
    names = data.space.state_labels
    assert ["end" if data.ends[state] else names[state] for state in data.next_states] == expected


@pytest.mark.parametrize(
    "observations", [(np.array([12, 19, 19]), np.array([4, 4, 4])), np.array([[12, 4], [19, 4], [19, 4]])]
)
def test_observations_of_several_parts_are_tuples(observations):
    for source in episode(observations, [0, 1]), [episode(observations, [0, 1])] * 2:
        assert load_transitions(source).space.state_labels == ((12, 4), (19, 4), "end")


def test_episodes_without_a_final_observation_stay_apart(caplog):
    data = load_transitions([{"s": ["a", "b"], "a": 0, "r": [1, 2], "seed": 3}] * 2)
    assert data.rewards.tolist() == [1, 1] and caplog.text.count("ignored: 'seed'") == 1


@pytest.mark.parametrize(
    "source, message",
    [
        (vars(TWO_STEPS) | {"terminations": [1, 1]}, "fits one episode, but terminations is true before"),
        (vars(TWO_STEPS) | {"observations": np.arange(4)}, "than actions as a list"),
        ([TWO_STEPS, vars(TWO_STEPS) | {"actions": [0]}], "episode 1: the columns need one number"),
        ([TWO_STEPS, vars(TWO_STEPS) | {"done": [0, 1]}], "episode 1 and episode 0 differ in .*'done'"),
        ([{"s": 0, "a": 0, "r": 1, "sp": 0}], "for a list of rows, pass a DataFrame"),
        ([], "the list of episodes is empty"),
        (7, "or a list of episodes, not a int"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        load_transitions(source)
