import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from numpy.testing import assert_allclose, assert_array_equal

from lpmdp import MDP, InputError, load
from lpmdp.solvers import evaluate_policy, solve

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


def one_row(*entries):
    return MDP.from_gymnasium(SimpleNamespace(P={0: {0: list(entries)}}), 0.9)


def swept_values(table, discount):
    """Value iteration straight on Gymnasium's table, with no end state."""
    rows = [(s, a, *entry) for s in table for a in table[s] for entry in table[s][a]]
    state, action, probabilities, successor, reward, done = map(np.array, zip(*rows, strict=True))
    values = np.zeros(len(table))
    for _ in range(400):
        q = np.zeros((len(table), action.max() + 1))
        np.add.at(q, (state, action), probabilities * (reward + discount * values[successor] * ~done))
        values = q.max(axis=1)
    return values


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", TAXI])
def test_toy_text_agrees_with_value_iteration(name):
    env, mdp = gymnasium.make(name).unwrapped, load(f"gym:{name}", 0.9)
    assert_allclose(solve(mdp).v, [*swept_values(env.P, 0.9), 0], atol=1e-10, rtol=0)
    assert_allclose(mdp.start, [*env.initial_state_distrib, 0])
    assert mdp.state_labels == (*range(len(env.P)), "end")
    assert np.isnan(mdp.coordinates).any(axis=1).nonzero()[0].tolist() == [len(env.P)]


@pytest.mark.parametrize(
    "name, state, place",
    [("FrozenLake8x8-v1", 10, [1, 2]), ("CliffWalking-v1", 36, [3, 0]), (TAXI, 328, [3, 1, 2, 0])],
)
def test_coordinates(name, state, place):
    assert_array_equal(MDP.from_gymnasium(gymnasium.make(name), 0.9).coordinates[state], place)


def test_repeated_successors_and_terminations():
    assert_allclose(solve(one_row((0.5, 0, 0, False), (0.5, 0, 2, False))).v, [10])
    assert_allclose(solve(one_row((1, 0, 1, True))).v[0], 1)
    assert_allclose(solve(load("gym:CliffWalking-v1", 0.9)).v[36], -(1 - 0.9**13) / 0.1)


def test_entropy_does_not_pay_the_agent_never_to_finish():
    mdp = load("gym:CliffWalking-v1", 0.99)
    soft = solve(mdp, temperature=1)
    assert_allclose(soft.v[-1], 100 * np.log(4))
    assert_allclose(evaluate_policy(mdp, soft.greedy).start_value, -(1 - 0.99**13) / 0.01)


@pytest.mark.parametrize(
    "entries, message",
    [
        ([(1, 1, 0, False)], "next state 1 is out of range"),
        ([(1.5, 0, 0, False), (-0.5, 0, 0, False)], "probability must be at least 0, not -0.5"),
        ([(1, 0, np.nan, False)], "reward must be a finite number"),
        ([(0.9, 0, 0, False)], "sum to 0.9"),
        ([(1, 0, 0)], "is not"),
    ],
)
def test_a_bad_row_is_named(entries, message):
    with pytest.raises(InputError, match=f"state 0, action 0: .*{message}"):
        one_row(*entries)


@pytest.mark.parametrize("name, message", [("Nowhere-v1", "Nowhere"), ("CartPole-v1", "no transition table")])
def test_an_environment_without_a_model(name, message):
    with pytest.raises(InputError, match=message):
        load(f"gym:{name}", 0.9)


def test_without_gymnasium_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(InputError, match=r"\[gym\]"):
        load("gym:FrozenLake-v1", 0.9)


class Bonus(wrappers.RecordEpisodeStatistics):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


class OtherStart(gymnasium.Wrapper):
    def reset(self, **options):
        self.unwrapped.s = 5
        return 5, {}


class Named(gymnasium.Wrapper):
    title = "lake"


def lake(**options):
    return gymnasium.make("FrozenLake-v1", is_slippery=False, **options)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: wrappers.TransformReward(env, lambda reward: 2 * reward),
        lambda env: wrappers.ClipReward(env, 0, 0.5),
        wrappers.NormalizeReward,
        lambda env: wrappers.TransformAction(env, lambda action: 3 - action, env.action_space),
        lambda env: wrappers.StickyAction(env, 0.25),
        lambda env: wrappers.TransformObservation(env, lambda state: state // 4, env.observation_space),
        lambda env: wrappers.DelayObservation(env, 1),
        Bonus,
        OtherStart,
    ],
)
def test_a_wrapper_that_changes_the_model_is_refused_at_any_depth(wrap):
    env = wrap(lake())
    for outer in env, wrappers.TimeLimit(env, 10):
        with pytest.raises(InputError, match=rf"wrapper {type(env).__name__} may change.*env\.unwrapped"):
            MDP.from_gymnasium(outer, 0.9)
    assert solve(MDP.from_gymnasium(env.unwrapped, 0.9)).v[0] == pytest.approx(0.9**5)


@pytest.mark.parametrize(
    "wrap", [wrappers.RecordEpisodeStatistics, wrappers.Autoreset, wrappers.RenderCollection, Named]
)
def test_a_harmless_wrapper_passes(wrap):
    assert solve(MDP.from_gymnasium(wrap(lake(render_mode="ansi")), 0.9)).v[0] == pytest.approx(0.9**5)


def test_a_subclass_is_refused_only_if_it_steps_in_its_own_way():
    class Small(FrozenLakeEnv):
        def __init__(self):
            super().__init__(desc=["SG"], is_slippery=False)

    class Shaped(Small):
        def step(self, action):
            return super().step(3 - action)

    assert solve(MDP.from_gymnasium(Small(), 0.9)).v[0] == pytest.approx(1)
    with pytest.raises(InputError, match="Shaped has a step or reset of its own"):
        MDP.from_gymnasium(Shaped(), 0.9)
