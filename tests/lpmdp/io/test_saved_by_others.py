"""Files as NumPy, pandas, R, MATLAB, spreadsheets and reinforcement learning libraries write them."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lpmdp import InputError, examples, load, load_features, load_vector, load_weights

SAMPLES = Path(__file__).parent / "samples"
THREE = load(SAMPLES / "three_states.csv", 0.9)  # good, ok, bad


@pytest.fixture
def run(lpmdp):
    def run(line):
        words = [SAMPLES / word if (SAMPLES / word).is_file() else word for word in line.split()]
        return lpmdp(*words, "--discount", 0.9, "--json")

    return run


@pytest.mark.parametrize(
    "name, values",
    [
        ("dones_model.csv", [5]),
        ("savetxt_model.txt", [37.2414, 45.5172]),
        ("r_write_table_model.txt", [81818.1818, 100000]),
        ("six_decimals.csv", [10, 10, 10]),
        ("excel_unicode.txt", [8.1818, 10]),
        ("excel.xlsx", [81818.1818, 100000]),
        ("model.csv.gz", [81818.1818, 100000]),
        ("matlab.mat", [15.552, 17.712, 20.712]),
        ("matlab_cell.mat", [15.552, 17.712, 20.712]),
    ],
)
def test_models(run, name, values):
    found = json.loads(run(f"solve {name}")[1])["values"]
    assert_allclose(list(found.values())[: len(values)], values, atol=5e-5)


@pytest.mark.parametrize(
    "name, values",
    [
        ("savetxt_log.txt", [25.27675, 26.97417, 27.74908]),
        ("savetxt_log_ok.csv", [25.27675, 26.97417, 27.74908]),
        ("terminals_log.csv", [5]),
        ("dones_log.csv", [5]),
        ("d4rl_header.csv", [5]),
        ("rllib_header.csv", [5]),
        ("d4rl_log.npz", [5]),
        ("done_truncated.csv", [10]),
        ("terminated_truncated_done.csv", [10]),
        ("sp_log.csv", [9, 10]),
        ("empty_next_state.csv", [2.8, 2]),
        ("no_next_state.csv", [2.8, 2]),
    ],
)
def test_logs(run, planned_values, name, values):
    assert run(f"learn {name}").status == 0
    assert_allclose(planned_values(SAMPLES / name)[: len(values)], values, atol=5e-6)


def test_two_codes_of_one_letter_are_one_label(run):
    result = run("learn log_nfd.csv")
    assert (
        result.status == 0
        and len({*json.loads(result[1])["policy"].values()} - {"idle", "repair", None}) == 1
    )


def test_labels_under_an_empty_header(run):
    line = (
        "project three_states.csv --features ones.csv --weights pandas_value_counts.csv --p 2 --temperature 0"
    )
    assert json.loads(run(line)[1])["theta"] == pytest.approx([38.08856])
    assert_allclose(load_weights(SAMPLES / "r_named_weights.csv", THREE), [0.7, 0.2, 0.1])


@pytest.mark.parametrize(
    "name, second",
    [
        ("r_named_features.csv", [1.5, 2.5, 0.5]),
        ("pandas_named_features.csv", [0.5, 1.5, 2.5]),
        ("r_write_table_features.txt", [0.5, 1.5, 2.5]),
    ],
)
def test_row_names_order_features_and_are_none(name, second):
    features = load_features(SAMPLES / name, THREE)
    assert_array_equal(features @ np.eye(2), np.column_stack([np.ones(3), second]))


def test_features_without_the_end_state():
    features = load_features(SAMPLES / "frozenlake_16_rows.csv", load("gym:FrozenLake-v1", 0.9)).toarray()
    assert (
        features.shape == (68, 12) and features[4 * 6, :3].tolist() == [1, 1, 2] and not features[64:].any()
    )


def test_what_is_left_out_is_named(run, caplog):
    run("solve typo_with_terminal_column.csv")
    assert "a state with no rows ends the episode, at reward 0: 'hihg'" in caplog.text
    assert run("project model.csv --features tabular --weights weights_remarks.csv").status == 0
    assert "ignored: 'Remarks'" in caplog.text


@pytest.mark.parametrize(
    "line, words",
    [
        ("certify gym:FrozenLake-v1 --features frozenlake_pandas_noindex.csv", ["a header", "first row"]),
        ("project --target target.csv --features features.csv --p 2", ["a header", "first row"]),
        (
            "project model.csv --features tabular --weights weights_first_cell_empty.csv",
            ["line 2: weight is empty"],
        ),
        ("project three_states.csv --features pandas_sorted_index.csv", ["row numbers must count up"]),
        ("solve excel_cp1252.csv", ["Western", "Cyrillic", "CSV UTF-8"]),
    ],
)
def test_refusals_name_the_readings(run, line, words):
    status, _, error = run(line)
    assert status == 2 and all(word in error for word in words)


def test_commas_with_two_readings(tmp_path):
    (counts := tmp_path / "counts.csv").write_text("9,1\n8,0\n7,3\n6,4\n5,5\n4,6\n")
    with pytest.raises(InputError, match="two whole numbers"):  # though one reading has a weight of 0
        load_weights(counts, examples.six_state())
    with pytest.raises(InputError, match=r"'9,1' as two whole numbers.*decimal comma.*header"):
        load_weights(SAMPLES / "integer_weights.csv", examples.six_state())
    with pytest.raises(InputError, match=r"line 1.*'1,000'.*decimal or a thousands separator"):
        load_vector(SAMPLES / "thousands.csv")
