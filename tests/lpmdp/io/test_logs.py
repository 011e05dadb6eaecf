import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.io import savemat

from lpmdp import MDP, InputError, Transitions, load, load_policy, load_transitions
from lpmdp._arguments.limits import LIMITS

# Action 0 pays 1 and ends, and action 1 pays 0.5 for ever. So V is 5, or 10 if the end is missed.
STEPS = {"state": [0, 0], "action": [0, 1], "reward": [1, 0.5], "next_state": [0, 0]}
LOG = pd.DataFrame(STEPS | {"done": [True, False]})
SAVERS = {
    ".csv": lambda frame, path: frame.to_csv(path),
    **dict.fromkeys(
        [".csv.gz", ".csv.bz2", ".csv.xz", ".zip"], lambda frame, path: frame.to_csv(path, index=False)
    ),
    ".parquet": lambda frame, path: frame.set_index(["state", "action"]).to_parquet(path),
    ".xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    ".npz": lambda frame, path: np.savez(path, **{name: frame[[name]].to_numpy() for name in frame}),
    ".mat": lambda frame, path: savemat(path, {name: frame[name].to_numpy(float) for name in frame}),
}


@pytest.mark.parametrize("ending", SAVERS)
def test_every_file_form_of_a_log_and_a_model(tmp_path, planned_values, lpmdp, ending, caplog):
    SAVERS[ending](LOG, log := tmp_path / f"log{ending}")
    SAVERS[ending](LOG.assign(probability=1.0, reward=[1.234, 0.5]), model := tmp_path / f"model{ending}")
    assert planned_values(log)[0] == pytest.approx(5)
    assert load(model, 0.9).rewards.tolist() == [1.234, 0.5, 0, 0] and not caplog.text
    assert [
        '"samples": 2,' in lpmdp("learn", path, "--discount", 0.9, "--json")[1] for path in (log, model)
    ] == [True, False]


@pytest.mark.parametrize(
    "source",
    [
        LOG,
        LOG.to_dict("list"),
        LOG.convert_dtypes(),
        LOG.astype({"state": "category", "next_state": "category", "action": float}),
        LOG.assign(state=[(0, 1)] * 2, next_state=[(0, 1)] * 2),
        {name: LOG[name].to_numpy() for name in LOG} | {"infos/qpos": np.zeros((2, 3))},
    ],
)
def test_a_log_in_memory(planned_values, source):
    assert planned_values(source)[0] == pytest.approx(5)


@pytest.mark.parametrize(
    "flags, value",
    [
        *(
            ({name: [1, 0]}, 5)
            for name in ["terminations", "termination", "is_last", "absorbing", "done_flag", "episode_end"]
        ),
        *(({name: [0, 1]}, 5) for name in ("not_done", "masks")),
        ({"done": [1, 0], "TimeLimit.truncated": [1, 0]}, 10),
        ({"dones": [1, 1], "masks": [0, 1]}, 5),
        ({"terminated": [1, 0], "truncated": [1, 1]}, 5),
        ({"is_terminal": [0, 0], "is_last": [1, 0]}, 10),
        ({"timeouts": [1, 0]}, 10),
    ],
)
def test_end_flags_and_time_limits(planned_values, flags, value):
    assert planned_values(STEPS | flags)[0] == pytest.approx(value)


def test_arrays_with_end_flags():
    data = Transitions.from_arrays(*STEPS.values(), done=[True, False])
    assert data.space.state_labels == (0, "end") and data.next_states.tolist() == [1, 0]
    assert data.ends.tolist() == [False, True]


def test_what_a_log_leaves_out_is_named(caplog):
    load_transitions(STEPS | {"next_state": [0, 7], "finished": [1, 0], "observation": [3, 4]})
    load_transitions(STEPS | {"action": ["run", "run."]})
    assert "'run' and 'run.' look alike" in caplog.text
    assert "ignored: 'finished', 'observation'" in caplog.text
    assert "never left ends the episode, at reward 0: 7" in caplog.text


@given(
    st.lists(
        st.tuples(st.lists(st.integers(0, 3), min_size=2, max_size=5), st.booleans()), min_size=1, max_size=5
    )
)
def test_the_next_row_is_the_next_state_within_an_episode(episodes):
    rows, expected = [], []
    for number, (states, ends) in enumerate(episodes):
        for step, state in enumerate(states):
            is_last = step == len(states) - 1
            rows.append((number, step, state, 0, len(rows), is_last and ends))
            if ends or not is_last:
                expected.append((len(rows) - 1, "end" if is_last else states[step + 1]))
    frame = pd.DataFrame(rows, columns=["episode", "t", "s", "a", "r", "done"])
    for marks in frame, frame.drop(columns="episode"), frame.drop(columns="t"):
        data = load_transitions(marks)
        assert (
            list(zip(data.rewards, (data.space.state_labels[s] for s in data.next_states), strict=True))
            == expected
        )
        assert data.ends.sum() == any(ends for _, ends in episodes)


@pytest.mark.parametrize("word", ["NA", "nan"])
def test_a_word_for_a_missing_next_state(tmp_path, word):
    (path := tmp_path / "log.csv").write_text(
        f"s,a,r,sp,terminated,truncated\n1,1,1,1,F,F\n1,1,2,{word},F,T\n"
    )
    assert load_transitions(path).rewards.tolist() == [1]


def test_a_last_step_without_a_next_state_follows_the_model():
    model = load({"s": ["a", "a"], "a": [0, 1], "sp": ["goal", "a"], "p": 1, "r": 1}, 0.9)
    log = {"s": ["a", "a"], "a": [1, 0], "r": [1, 1], "sp": ["a", None], "done": [0, 1]}
    assert load_transitions(log, model).next_states.tolist() == [0, 1]
    with pytest.raises(InputError, match=r"row 1.*exactly one end"):
        load_transitions(log | {"a": [1, 1]}, model)


@pytest.mark.parametrize(
    "source, message",
    [
        (
            STEPS | {"next_state": [0, None]},
            "row 1: next_state is empty; the episode may end there or be cut off",
        ),
        (STEPS | {"reward": [1]}, "have the shapes"),
        ({**LOG, "reward": LOG["reward"][::-1]}, "by position or by their indexes"),
        (STEPS | {"state": np.zeros((2, 4))}, "one number or name per row"),
        (STEPS | {"state": [[0], [1]]}, "one number or name per row"),
        ({"s": [0, 1], "a": 0, "r": 0, "s2": [1, 0]}, "may be in the column 's2', or in the next row"),
        ({"s": [0, 1, 0], "a": 0, "r": 0, "episode": [0, 1, 0]}, "row 2: episode is 0.*sort by episode"),
        ({"s": [0, 1, 0], "a": 0, "r": 0, "step": [0, 1, 3]}, "row 2: step is 3.*leave none out"),
        ({"s": [0], "a": 0, "r": 0}, "no row has a next state"),
        ([(0, 0, 1, 0)], "for a list of rows, pass a DataFrame"),
    ],
)
def test_a_faulty_log_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        load_transitions(source)


def test_a_faulty_log_is_not_asked_for_probabilities(tmp_path, lpmdp):
    (tmp_path / "log.csv").write_text("state,action,next_state\n0,0,0\n")
    status, _, error = lpmdp("learn", "log.csv", "--discount", 0.9)
    assert status == 2 and "Missing: reward" in error and "probability" not in error


@pytest.mark.parametrize("command", ["solve", "learn"])
@pytest.mark.parametrize(
    "name, content",
    [
        ("tiger.mdp", b"discount: 0.95\nvalues: reward\nstates: 2\nactions: a\nT: a : 0 : 1 1.0\n"),
        ("die.prism", b"mdp\nmodule die\n  s : [0..7] init 0;\n  [] s=0 -> 0.5 : (s'=1);\nendmodule\n"),
        ("log.h5", b"\x89HDF\r\n\x1a\n\0\0"),
        ("log.pkl", b"\x80\x04K\x01."),
        *(
            (f"damaged{ending}", b"PK\3\4 cut short")
            for ending in (".xlsx", ".parquet", ".zip", ".npz", ".xz")
        ),
        ("cut.csv.gz", gzip.compress(b"s,a,r,sp\n" * 50, mtime=0)[:-12]),
    ],
)
def test_other_formats_are_told_what_is_read(tmp_path, lpmdp, command, name, content):
    (tmp_path / name).write_bytes(content)
    status, _, error = lpmdp(command, name, "--discount", 0.9)
    assert status == 2 and all(word in error for word in (name, "CSV", ".parquet", "PRISM"))


@pytest.mark.parametrize("ending", [".csv.gz", ".xlsx", ".parquet", ".mat"])
def test_limits_are_checked_before_unpacking(tmp_path, monkeypatch, ending):
    SAVERS[ending](pd.concat([LOG] * 50), path := tmp_path / f"log{ending}")
    monkeypatch.setitem(LIMITS, "array entries", 50)
    monkeypatch.delattr("pandas.read_csv")
    with pytest.raises(InputError, match="above the limit"):
        load_transitions(path)


def test_an_archive_of_two_tables_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "logs.zip", "w") as archive:
        archive.writestr("a.csv", LOG.to_csv())
        archive.writestr("b.csv", LOG.to_csv())
    with pytest.raises(InputError, match="holds 2 files"):
        load_transitions(path)


@pytest.mark.parametrize(
    "text",
    [
        "state,action\nhigh,wait\nlow,go\n",
        ",action\nhigh,wait\nlow,go\n",
        "s;a;prob\nlow;go;1\nhigh;wait;1\n",
        "state,action,proportion\nlow,go,1.0\nlow,wait,0.0\nhigh,wait,1.0\n",
        ",wait,go\nlow,,1\nhigh,1,\n",
        ",go,wait\nhigh,0,1\nlow,1,0\n",
        "0.0,1.0\n1.0,0.0\n",
    ],
)
def test_policy_files(tmp_path, text):
    model = MDP(
        np.full((2, 2, 2), 0.5),
        np.ones((2, 2)),
        0.9,
        state_labels=["low", "high"],
        action_labels=["wait", "go"],
    )
    (path := tmp_path / "policy.csv").write_text(text)
    assert_array_equal(load_policy(path, model), [[0, 1], [1, 0]])
    savemat(tmp_path / "policy.mat", {"policy": [[1], [1]]})
    with pytest.raises(InputError, match="from 0 or from 1"):
        load_policy(tmp_path / "policy.mat", model)
    path.write_text("state,action\nlow,go\n")
    with pytest.raises(InputError, match=r"policy\.csv.*in state high"):
        load_policy(path, model)
