import csv
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from lpmdp import MDP, InputError, examples, load

SUFFIXES = [".npz", ".csv"]
AWKWARD = ["=1+1", "+x", "@a", "-b", " pad ", "", "1", "007", "a", "A", "s'", "'", 'q",\n;', "é", 3, 10**20]
ARRAYS = ["pair_states", "pair_actions", "rewards", "transition_rewards", "start", "coordinates"]


def assert_reads_back(mdp, path):
    mdp.save(path)
    copy = load(path)
    assert (copy.state_labels, copy.action_labels) == (mdp.state_labels, mdp.action_labels)
    assert copy.discount == mdp.discount
    assert_array_equal(copy.successors.toarray(), mdp.successors.toarray())
    for name in ARRAYS:
        assert_array_equal(getattr(copy, name), getattr(mdp, name), err_msg=name)


def ring(labels):
    size = len(labels)
    return MDP(np.roll(np.eye(size), 1, axis=1), np.arange(size), 0.9, state_labels=labels)


MODELS = {
    "garnet": lambda: examples.garnet(30),
    "grid": lambda: examples.grid_world(3),
    "rewards by transition": examples.river_swim,
    "gymnasium": lambda: load("gym:FrozenLake-v1", 0.9),
    "awkward labels": lambda: ring(AWKWARD),
    "ids out of order": lambda: ring([5, -1, 2]),
    "unavailable actions": lambda: MDP(
        np.full((2, 3, 2), 0.5), [[-np.inf, -np.inf, 1], [2, -np.inf, 3]], 0.5, action_labels="zyx"
    ),
}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("model", MODELS)
def test_a_saved_model_reads_back_bit_for_bit(tmp_path, model, suffix):
    assert_reads_back(MODELS[model](), tmp_path / f"model{suffix}")


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    labels=st.lists(
        st.integers() | st.text("aA01.,;e-=#'\" \t\n", max_size=4), min_size=1, max_size=4, unique_by=str
    ),
    seed=st.integers(0, 999),
    suffix=st.sampled_from(SUFFIXES),
)
def test_any_model_reads_back(tmp_path_factory, labels, seed, suffix):
    rng, size = np.random.default_rng(seed), len(labels)
    probabilities = rng.dirichlet(np.ones(size), (size, 2)).astype(np.float32)
    rewards = rng.normal(size=probabilities.shape) * 10.0 ** rng.integers(-20, 20)
    mdp = MDP(probabilities, rewards, rng.random(), state_labels=labels, start=rng.random(size))
    assert_reads_back(mdp, tmp_path_factory.mktemp("saved") / f"model{suffix}")


def test_no_label_is_a_formula_in_a_spreadsheet(tmp_path):
    ring(AWKWARD[:4]).save(path := tmp_path / "model.csv")
    cells = [row[0] for row in csv.reader(path.read_text().splitlines())]
    assert cells[1:] == ["'=1+1'", "'+x'", "'@a'", "'-b'"]


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    (path := tmp_path / "model.npz").write_text("earlier")

    def fill_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_disk)
    with pytest.raises(InputError, match="No space left"):
        examples.six_state().save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    with pytest.raises(InputError, match=r"saved as \.npz or \.csv"):
        examples.six_state().save(tmp_path / "model.xls")


@pytest.mark.parametrize("layout, axes", [("sas", (0, 1, 2)), ("ass", (1, 0, 2)), ("ssa", (0, 2, 1))])
def test_users_archive(tmp_path, layout, axes):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2))
    arrays = {
        "P": probabilities.transpose(axes),
        "r": np.ones((3, 2)),
        "gamma": 0.8,
        "state_labels": list("abc"),
    }
    np.savez_compressed(path := tmp_path / "model.npz", **arrays)
    mdp = load(path, layout=layout)
    assert_array_equal(mdp.transitions, probabilities.reshape(6, 3))
    assert (mdp.discount, mdp.state_labels) == (0.8, ("a", "b", "c"))
    assert load(path, 0.5, layout=layout).discount == 0.5


@pytest.mark.parametrize(
    "change, message",
    [
        ({"lpmdp_format": 2}, "format 1, not 2"),
        ({"indices": np.full(12, 99)}, "indices must be < 6"),
        ({"states": np.zeros(12, int)}, "do not fit together"),
        ({"shape": [12, 10**12]}, "above the limit"),
        ({"extra": np.array([{}])}, "pickled"),
    ],
)
def test_a_damaged_archive_is_refused(tmp_path, change, message):
    examples.six_state().save(path := tmp_path / "model.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | change)
    with pytest.raises(InputError, match=r"model\.npz: .*" + message):
        load(path)


@pytest.mark.parametrize("shape, message", [((10**6, 10**6), "above the limit"), ((10**8,), "cut short")])
def test_sizes_are_checked_from_the_header(tmp_path, shape, message):
    with zipfile.ZipFile(path := tmp_path / "model.npz", "w") as archive, archive.open("P.npy", "w") as part:
        np.lib.format.write_array_header_1_0(part, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=message):
        load(path, 0.9)


def test_an_archive_of_something_else(tmp_path):
    np.savez(path := tmp_path / "model.npz", np.eye(2))
    with pytest.raises(InputError, match=r"holds \['arr_0'\]"):
        load(path, 0.9)
    path.write_text("text")
    with pytest.raises(InputError, match="not a readable"):
        load(path, 0.9)
