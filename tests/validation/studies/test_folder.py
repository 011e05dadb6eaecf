"""A folder stands alone, and a referee can recheck it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from lpmdp import InputError, MismatchWarning, examples
from lpmdp.validation import read_results, replay, run_study, verify, write_report
from lpmdp.validation.certificates.proof.outcomes import Finding
from lpmdp.validation.studies import recheck
from lpmdp.validation.studies.builder import JobBuilder
from lpmdp.validation.studies.plan import Plan
from lpmdp.validation.studies.runner import run_jobs
from lpmdp.validation.studies.store import StudyRun, open_store
from lpmdp.validation.studies.study_file import read_study
from tests.stored_files import STORED


def on_file(model, instances=2):
    tables = {"features": {"kind": "gaussian", "count": 2}, "problem": {"p": [2, 8], "also": "pvi"}}
    return {"instances": instances, "mdp": {"model": model, "discount": 0.9}, **tables}


def edit(folder, script):
    with closing(sqlite3.connect(Path(folder, "results.sqlite"))) as connection:
        connection.executescript(script)


def stores_no_path(folder, *paths):
    edit(folder, "VACUUM")
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    return not any(str(path).encode() in file.read_bytes() for file in files for path in paths)


def test_a_file_that_is_edited_during_a_run_changes_no_row(tmp_path):
    examples.forest(4).save(model := tmp_path / "forest.csv")
    clean = run_study(on_file(model, 6), tmp_path / "clean", workers=2)

    def edit_the_model(done, total):
        examples.forest(4, fire=0.9).save(model)

    edited = run_study(on_file(model, 6), tmp_path / "edited", workers=2, progress=edit_the_model)
    pd.testing.assert_frame_equal(clean.drop(columns="seconds"), edited.drop(columns="seconds"))


def test_a_moved_folder_needs_no_original_and_holds_no_path(lpmdp, tmp_path):
    examples.forest(4).save(model := tmp_path / "my forest.npz")
    rows = run_study(on_file(model), tmp_path / "first", workers=1)
    assert set(rows["model"]) == {"my forest.npz"}
    model.unlink()
    moved = shutil.move(tmp_path / "first", tmp_path / "second")
    assert replay(moved, rows["id"][0]).error == rows["error"][0]
    assert len(run_study(on_file(model, 3), moved, workers=1)) == 6
    assert (lpmdp("batch", moved).status, lpmdp("verify", moved, "--all").status) == (0, 0)
    assert stores_no_path(moved, tmp_path)
    next(Path(moved, "inputs").iterdir()).write_text("something else")
    assert "has changed or moved" in lpmdp("verify", moved).err


def test_a_folder_of_version_1_opens_replays_and_extends(lpmdp):
    Path("old").mkdir()
    shutil.copy(STORED / "results-v1-file.sqlite", "old/results.sqlite")
    before = read_results("old").set_index("id")
    assert write_report("old").answer.startswith("No bound is violated in 4")
    assert "put a copy of it in old" in lpmdp("replay", "old", before.index[0]).err
    shutil.copy(STORED / "forest.csv", "old")
    assert (lpmdp("replay", "old", before.index[0]).status, lpmdp("verify", "old").status) == (0, 0)

    edit("old", f"UPDATE certificate SET failure = 'MemoryError: ' WHERE id = '{before.index[0]}'")
    shutil.move("old/forest.csv", ".")
    after = run_study(on_file("forest.csv", 3), "old", workers=1).set_index("id")
    assert len(after) == 6 and after["failure"].isna().all()
    assert after.loc[before.index, "ratio"].tolist() == pytest.approx(before["ratio"].tolist())
    assert after.loc[before.index[1:], "seconds"].tolist() == before["seconds"][1:].tolist()
    Path("forest.csv").unlink()
    assert lpmdp("verify", "old", "--all").status == 0 and stores_no_path("old", "/old/place")


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_folder_is_still_verified(tmp_path, version):
    shutil.copy(STORED / f"results-v{version}.sqlite", tmp_path / "results.sqlite")
    assert verify(tmp_path, workers=1).outcome == "proved"


STUDY = {
    "instances": 10,
    "mdp": {"family": "garnet", "states": 4, "actions": 2, "branching": 2},
    "features": {"kind": "gaussian", "count": 2},
    "problem": {"p": [2, "auto"], "claims": "start_loss <= 100 * sup_error", "starts": 4},
}


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    run_study(STUDY, folder := tmp_path_factory.mktemp("honest"), workers=1)
    return folder


@pytest.fixture
def copy(honest, lpmdp):
    return shutil.copytree(honest, "copy")


def test_a_sample_is_seeded_and_has_the_tightest_rows(honest):
    counts = []
    proofs = [
        verify(honest, 3, seed, workers=1, progress=lambda _, total: counts.append(total)) for seed in (0, 0)
    ]
    assert proofs[0] == proofs[1] and proofs[0].outcome == "proved" and 3 < counts[0] <= 8
    tables = {"certificate": (rows := read_results(honest))}
    chosen = [recheck._chosen(tables, pd.Series(), 3, seed) for seed in (0, 1)]
    assert chosen[0] != chosen[1] and rows["id"][rows["refined_share"].idxmax()] in chosen[0]


def test_an_impossible_ratio_is_caught_by_every_command(copy, lpmdp):
    row = read_results(copy)["id"][5]
    edit(copy, f"UPDATE certificate SET ratio = 1e6 WHERE id = '{row}'")
    edit(copy, "UPDATE libraries SET versions = json_set(versions, '$.numpy', '0.0.1')")
    for result in lpmdp("replay", copy, row), lpmdp("verify", copy, "--rows", 1, "--json"):
        text = result.out + result.err
        assert result.status == 1 and f"row {row}" in text and "ratio is stored as 1000000" in text
        assert "numpy 0.0.1" in text and text.count("scipy") >= 2
    assert lpmdp("report", copy)[:1] == (1,) and "cannot be trusted" in Path(copy, "report.html").read_text()
    with pytest.warns(MismatchWarning):
        assert replay(copy, row).ratio < 1e3


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ("UPDATE certificate SET greedy_loss = greedy_loss + 1e-3 WHERE rowid = 7", "refuted"),
        ("UPDATE certificate SET claim1 = 'undecided' WHERE rowid = 7", "refuted"),
        ("UPDATE certificate SET claim1 = NULL WHERE rowid = 7", "refuted"),
        ("UPDATE certificate SET start_loss = NULL", "refuted"),
        ("ALTER TABLE certificate DROP COLUMN centred_error", "refuted"),
        ("UPDATE certificate SET residual_lower_bound = residual", "refuted"),
        ("UPDATE certificate SET sup_error = NULL WHERE rowid = 7", "refuted"),
        ("UPDATE certificate SET failure = 'it was awkward' WHERE rowid = 7", "refuted"),
        ("UPDATE certificate SET discount = 0.5 WHERE rowid = 7", "refuted"),
        ("UPDATE certificate SET id = 'r0' WHERE rowid = 7", "refuted"),
        ("UPDATE runs SET study = json_set(study, '$.seed', 1)", "refuted"),
        ("UPDATE jobs SET retry_above = 0", "inconclusive"),
        ("DELETE FROM certificate WHERE rowid = 7", "inconclusive"),
        ("UPDATE certificate SET seconds = 9", "proved"),
    ],
)
def test_edits_that_only_recomputing_can_see(copy, change, outcome):
    edit(copy, change)
    for name in "results.csv", "results.json", "report.html", "verdicts.tex":
        Path(copy, name).unlink()
    assert verify(copy, "all", workers=1).outcome == outcome


def unproved(proof):
    return [finding.claim for finding in proof.findings if finding.outcome != "proved"]


@pytest.mark.parametrize(
    ("name", "old", "new", "claim"),
    [
        ("results.json", "No built-in bound is", "A built-in bound is", "the summary in results.json"),
        ("results.json", '100 * sup_error"]', '900 * sup_error"]', "results.json"),
        ("results.json", '"seed": 0', '"seed": 7', "results.json"),
        ("results.json", '"numpy": "', '"numpy": "1', "results.json"),
        ("results.json", '"libraries":', '"pvi": [], "libraries":', "results.json"),
        ("report.html", "No built-in bound is", "A built-in bound is", "the summary in report.html"),
        ("verdicts.tex", "20", "21", "the summary in verdicts.tex"),
    ],
)
def test_an_edited_summary_is_refuted(copy, name, old, new, claim):
    Path(copy, name).write_text(Path(copy, name).read_text("utf-8").replace(old, new), "utf-8")
    proof = verify(copy, 1, workers=1)
    assert (proof.outcome, unproved(proof)) == ("refuted", [f"{claim} agrees with the record"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("model = 'grid:9'", "its job has garnet:4,2,2"),
        ("temperature = 0.5", "its job has 1.0"),
        ("solver = 'global'", "its job has newton"),
        ("instance = 99", "instance is stored as 99"),
        ("discount = 0.5", "discount"),
        ("p = 7", "p is not the one asked for"),
        ("states = 400", "states is not that of the other rows"),
        ("sup_residual = residual / 2", "residual is above sup_residual"),
        ("claim1_share = 0.5", "share of claim1 does not fit"),
        ("start_loss = 1e9, greedy_loss = 1e9, claim1_share = NULL", "claim1 holds with a share above 1"),
        ("claim1 = 'premise_unmet', claim1_share = NULL", "the premise of claim1 is met"),
        ("residual_bound_share = NULL", "residual_bound has no share"),
        ("failure = 'ValueError: x'", "it failed, and yet has figures"),
        ("residual_constant = 2 * residual_constant", "share of residual_bound does not fit"),
    ],
)
def test_an_edit_outside_the_sample_is_refuted_from_the_record(copy, monkeypatch, change, words):
    first, row = read_results(copy).query("p_asked == '2'")["id"][:2]
    edit(copy, f"UPDATE certificate SET {change} WHERE id = '{row}'")
    write_report(copy)
    monkeypatch.setattr(recheck, "_chosen", lambda *_: [first])
    findings = {finding.claim: finding for finding in verify(copy, workers=1).findings}
    assert findings[f"row {row} is possible"].outcome == "refuted"
    assert words in findings[f"row {row} is possible"].enclosure


ANOTHER_THETA = (
    "error = 1.001 * error, ratio = 1.001 * ratio, sup_error = 1.002 * sup_error, centred_error = 0.999 * "
    "centred_error, sup_residual = 1.001 * sup_residual"
)


@pytest.mark.parametrize(
    ("change", "outcome", "words"),
    [
        (ANOTHER_THETA, "inconclusive", "another theta, which matches the stored residual"),
        (f"{ANOTHER_THETA}, residual = 1.001 * residual", "inconclusive", "which beats the stored residual"),
        ("boltzmann_loss = 1.001 * boltzmann_loss", "inconclusive", "the method has changed"),
        (f"{ANOTHER_THETA}, residual = 0.999 * residual", "refuted", "error is stored"),
        (f"{ANOTHER_THETA}, best_error = 1.001 * best_error", "refuted", "is stored"),
        ("error = 0.999 * error", "refuted", "error is stored"),
        ("refined = 'undecided'", "refuted", "refined is stored"),
    ],
)
def test_a_changed_method_is_told_from_an_edit(copy, change, outcome, words):
    edit(copy, f"UPDATE certificate SET {change} WHERE rowid = 7")
    write_report(copy)
    assert verify(copy, "all", workers=1).outcome == "refuted"
    edit(copy, "UPDATE libraries SET versions = json_set(versions, '$.lpmdp', '0.1.9')")
    proof = verify(copy, "all", workers=1)
    assert proof.outcome == outcome and any(words in finding.enclosure for finding in proof.findings)


@pytest.mark.parametrize("name", ["results.csv", "results.json"])
@pytest.mark.parametrize(
    ("old", "new"), [("out_of_regime", "holds"), ("garnet:4", "garnet:9"), ("centred_error", "Error")]
)
def test_an_edited_export_is_caught(copy, name, old, new):
    Path(copy, name).write_text(Path(copy, name).read_text().replace(old, new))
    proof = verify(copy, 1, workers=1)
    assert unproved(proof) == [f"{name} agrees with the record"]
    assert "No built-in bound is violated in 20" in proof.model


def test_a_row_whose_certificate_is_not_proved_fails(monkeypatch):
    study, wrong = read_study(STUDY), Finding("Theorem 10 holds", "refuted", "")
    monkeypatch.setattr(recheck, "prove_certificate", lambda _: recheck.Proof("refuted", "", (wrong,)))
    result = recheck._recompute_and_prove(JobBuilder(study), Plan(study).cells[0])
    assert recheck._finding(result.finished, result, StudyRun(study, {}, {})).outcome == "refuted"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE runs SET study = '{'",
        "UPDATE runs SET study = NULL",
        "UPDATE runs SET study = '[1]'",
        "UPDATE runs SET study = json_set(study, '$.instances', 'many')",
        "UPDATE runs SET files = '[1]'",
        "UPDATE runs SET libraries = 7",
        "DELETE FROM runs",
        "DROP TABLE runs",
        "UPDATE certificate SET ratio = 'large'",
        "UPDATE jobs SET job = '[]'",
    ],
)
def test_a_damaged_record_gets_a_message(copy, lpmdp, damage):
    row = read_results(copy)["id"][0]
    edit(copy, damage)
    results = [
        lpmdp(*words)
        for words in (["report", copy], ["verify", copy], ["replay", copy, row], ["batch", copy])
    ]
    assert results[1].status == 2 and "results.sqlite" in results[1].err
    assert not any("Traceback" in result.err for result in results)


def test_theorem_11s_two_left_sides_are_both_shown(lpmdp):
    shown = " ".join(lpmdp("certify", "--p", 80, "--save", "c.json").out.split())
    assert "(1 + C) E 33.972" in shown and "at most error + E 34.57" in shown
    findings = json.loads(lpmdp("verify", "c.json", "--json").out)["findings"]
    (finding,) = (one for one in findings if one["claim"].startswith("Theorem 11"))
    assert "error + best error" in finding["claim"] and finding["enclosure"].startswith("34.57")


def test_two_files_of_one_name_are_refused(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        examples.forest().save(tmp_path / name / "m.npz")
    with pytest.raises(InputError, match="relative paths"):
        run_study(on_file([tmp_path / name / "m.npz" for name in "ab"]), tmp_path / "out")


def test_a_report_does_not_outlive_the_record_that_it_describes(copy):
    def stop(done, total):
        if done > len(before):
            raise KeyboardInterrupt

    before = read_results(copy)
    with open_store(copy) as store:
        study = store.last_run().study
    with pytest.raises(KeyboardInterrupt):
        run_jobs(study.model_copy(update={"instances": study.instances + 5}), copy, 1, progress=stop)
    assert unproved(proof := verify(copy, 1, workers=1)) == ["the folder has the study's rows"]
    assert proof.outcome == "inconclusive"


def test_a_table_that_the_record_lacks_is_refuted(copy):
    shutil.copy(Path(copy, "results.csv"), Path(copy, "paper.csv"))
    assert unproved(verify(copy, 1, workers=1)) == ["paper.csv agrees with the record"]
