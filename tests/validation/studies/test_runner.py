import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pytest

from lpmdp import InputError, Problem, examples, features
from lpmdp.solvers import approximate_program, solve
from lpmdp.validation import read_results, replay, run_study, verify
from lpmdp.validation.certificates import truth
from lpmdp.validation.studies.plan import Plan
from lpmdp.validation.studies.runner import run_jobs
from lpmdp.validation.studies.store import DATABASE, open_store
from lpmdp.validation.studies.study_file import read_study
from lpmdp.validation.studies.work import Request, StudyWork, compute
from tests.stored_files import STORED

TEXT = """seed = 3
instances = 12
[mdp]
family = "garnet"
states = 5
actions = 2
branching = 2
discount = [0.8, 0.9]
[features]
kind = "gaussian"
count = 3
[problem]
temperature = 0.1
p = [2, "auto"]
solver = ["lbfgs", "newton"]
starts = 2
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs process groups")


def study(**changes):
    import tomllib

    base = tomllib.loads(TEXT)
    return base | {
        key: base.get(key, {}) | value if isinstance(value, dict) else value for key, value in changes.items()
    }


def rows_of(folder):
    return read_results(folder).drop(columns="seconds")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    run_jobs(study(), folder := tmp_path_factory.mktemp("reference"), workers=1)
    return folder


def finished(folder):
    with suppress(ValueError), open_store(folder) as store:
        return store.count()
    return 0


def test_two_workers_give_the_same_rows(reference, tmp_path):
    run_jobs(study(), tmp_path, workers=2)
    assert len(rows_of(tmp_path)) == 96
    pd.testing.assert_frame_equal(rows_of(tmp_path), rows_of(reference), check_exact=True)


@posix
@pytest.mark.parametrize(
    ("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)] if os.name == "posix" else []
)
def test_a_stopped_run_resumes(reference, tmp_path, command, stop, status):
    (tmp_path / "s.toml").write_text(TEXT.replace("instances = 12", "instances = 5000"))
    arguments = [*command, "batch", "s.toml", "--out", "out", "--workers", "2"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while finished(tmp_path / "out") < 8:
            assert process.poll() is None
            time.sleep(0.02)
        with pytest.raises(ValueError, match="another run"):
            run_jobs(tmp_path / "s.toml", tmp_path / "out")
        os.killpg(process.pid, stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status

    def enough(done, total):
        if done >= 96 and (read_results(tmp_path / "out")["instance"] < 12).sum() == 96:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_jobs(tmp_path / "s.toml", tmp_path / "out", workers=1, progress=enough)
    rows = rows_of(tmp_path / "out").query("instance < 12").reset_index(drop=True)
    pd.testing.assert_frame_equal(rows, rows_of(reference), check_exact=True)


def test_a_full_disk_loses_nothing(reference, tmp_path, monkeypatch):
    def cramped(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 14")
        return connection

    with monkeypatch.context() as patch, pytest.raises(ValueError, match="free some space"):
        patch.setattr(sqlite3, "connect", cramped)
        run_jobs(study(), tmp_path, workers=1)
    assert 0 < finished(tmp_path) < 96
    run_jobs(study(), tmp_path, workers=1)
    pd.testing.assert_frame_equal(rows_of(tmp_path), rows_of(reference), check_exact=True)


def test_dask_survives_a_killed_worker(reference, tmp_path):
    from distributed import Client, LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=0, **local) as cluster, Client(cluster, set_as_default=False) as client:
        address = cluster.scheduler_address
        options = [
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        launch = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
        workers = [subprocess.Popen(launch, stderr=subprocess.DEVNULL, cwd=tmp_path) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            run_jobs(
                study(),
                tmp_path,
                scheduler=address,
                progress=lambda done, _: done >= 24 and workers[0].kill(),
            )
            assert workers[0].wait(10) != 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    pd.testing.assert_frame_equal(rows_of(tmp_path), rows_of(reference), check_exact=True)


def test_a_study_extends_its_folder_and_keeps_the_old_rows(reference, tmp_path):
    run_jobs(study(instances=2, mdp={"discount": 0.9}, problem={"p": "auto"}), tmp_path, workers=1)
    old = read_results(tmp_path).set_index("id")
    run_jobs(study(), tmp_path, workers=1)
    pd.testing.assert_frame_equal(read_results(tmp_path).set_index("id").loc[old.index], old)
    pd.testing.assert_frame_equal(rows_of(tmp_path), rows_of(reference), check_exact=True)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": 4}, "seed has changed"),
        ({"instances": 11}, "12 instances"),
        ({"problem": {"p": 2}}, "p auto"),
        ({"problem": {"starts": 3}}, "starts"),
    ],
)
def test_another_study_is_refused(reference, changes, words):
    with pytest.raises(ValueError, match=words):
        run_jobs(study(**changes), reference)


def test_the_truth_is_shared_and_the_mdp_is_paired(tmp_path, monkeypatch):
    solved, projected = [], []
    solve, of = truth.solve, truth.GroundTruth.of
    monkeypatch.setattr(truth, "solve", lambda mdp, *rest: solved.append(mdp) or solve(mdp, *rest))
    monkeypatch.setattr(truth.GroundTruth, "of", lambda *given: projected.append(given[0]) or of(*given))
    work = StudyWork(small := read_study(study(instances=1, features={"count": [2, 3]})))
    for job in Plan(small).cells:
        work(Request(compute, job, {}))
    assert (len(solved), len(projected)) == (2 * 2, 2 * 2 * 2)
    assert len({mdp.rewards.tobytes() for mdp in solved}) == 1
    assert len({problem.features.tobytes() for problem in projected}) == 2


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mdp": {"discont": 0.9}}, "unknown key 'mdp.discont'; did you mean 'discount'"),
        ({"problem": {"discount": 0.9}}, r"belongs in \[mdp\]"),
        ({"mdp": {"discount": [0.9, 1]}}, "mdp.discount: discount must be"),
        ({"mdp": {"states": True}}, "mdp.states"),
        ({"mdp": {"branching": [2, 9]}}, "branching"),
        ({"mdp": {"fire": 0.1}}, "mdp.fire"),
        ({"problem": {"p": []}}, "problem.p: the list is empty"),
        ({"problem": {"solver": "adam"}}, "problem.solver.*'adam'"),
        ({"problem": {"weights": "stationery"}}, "unknown weights"),
        ({"features": {"kind": "laplacian", "count": 9}}, "only 5 Laplacian"),
        ({"instances": 10**9}, "above the limit"),
    ],
)
def test_a_bad_study_is_refused_before_any_work(tmp_path, changes, words):
    with pytest.raises(ValueError, match=words):
        run_jobs(study(**changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_study_as_people_save_it(tmp_path):
    typed = (
        TEXT.replace("[mdp]", "\n[MDP]")
        .replace('"garnet"', '" Garnet "')
        .replace("temperature = 0.1", 'Temperature = "0,1"')
    )
    (tmp_path / "s.toml").write_text(typed.replace("[2,", "[2.0,"), encoding="utf-8-sig", newline="\r\n")
    assert Plan(read_study(tmp_path / "s.toml")).cells == Plan(read_study(study())).cells


def test_replay_gives_the_row_again_and_saves_a_proof(reference, lpmdp):
    row = read_results(reference).iloc[37]
    assert (
        json.loads(lpmdp("replay", reference, row["id"], "--json", "--save", "c.json").out)["ratio"]
        == row["ratio"]
    )
    assert verify("c.json").outcome == "proved"
    assert lpmdp("replay", reference, "r0").status == 2


def test_fixed_models_and_every_other_kind_of_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples.forest().save("=<b>own.npz")
    given = {
        "instances": 2,
        "mdp": [{"model": "=<b>own.npz"}, {"family": "grid", "states": 4, "discount": 0.5}],
        "features": {"kind": "polynomial", "count": 1},
        "problem": {"p": [2, "inf"], "also": ["pvi", "programs", "paper"]},
        "learning": {"method": "fqi", "samples": [10, 100]},
    }
    rows = run_study(given, "out", workers=1)
    counts = {
        kind: len(read_results("out", kind).query("failure.isna()"))
        for kind in ("certificate", "pvi", "programs", "paper", "learning")
    }
    assert counts == {"certificate": 4, "pvi": 4, "programs": 2, "paper": 4, "learning": 8}
    assert "Lemma 14: gradient = finite difference" in Path("out/report.html").read_text()
    assert "<b>" not in Path("out/report.html").read_text()
    assert pd.read_csv("out/results.csv")["model"][0] == "'=<b>own.npz"
    examples.forest(fire=0.5).save("=<b>own.npz")
    with pytest.raises(ValueError, match="has changed"):
        run_jobs(given, "out")
    assert replay("out", rows["id"][0]).error == rows["error"][0]
    assert verify("out", "all", workers=1).outcome == "proved"


def test_stored_formats(tmp_path):
    shutil.copy(STORED / "results-v1.sqlite", tmp_path / "results.sqlite")
    row = read_results(tmp_path).iloc[0]
    assert replay(tmp_path, row["id"]).ratio == pytest.approx(row["ratio"])
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 4")
    with pytest.raises(ValueError, match="upgrade"):
        read_results(tmp_path)


def test_shipped_studies(tmp_path):
    from lpmdp.validation.studies.report import method_sections

    assert Plan(read_study("broad")).total >= 10_000
    run_jobs("samples", tmp_path, workers=1)
    rows = read_results(tmp_path)
    assert method_sections.error_slope(rows) == pytest.approx(-0.5, abs=0.05)
    assert {check.verdict for check in method_sections.coverage(rows)} == {"holds"}


def test_a_table_of_features_can_skip_a_family():
    tables = [{"kind": "polynomial", "count": 1}, {"kind": "tiles", "count": 2, "skip": "chain"}]
    study = {"mdp": {"family": ["chain", "forest"], "states": 4}, "features": tables}
    cells = [(job.source.model.partition(":")[0], job.features) for job in Plan(read_study(study)).cells]
    assert cells == [("chain", "polynomial:1"), ("forest", "polynomial:1"), ("forest", "tiles:2")]
    with pytest.raises(InputError, match="leaves chain with no features"):
        Plan(read_study(study | {"features": tables[1]}))


def test_a_folder_keeps_the_program_that_its_rows_solved(tmp_path):
    mdp = examples.controlled_queue(20)
    on_states = Problem.on_states(mdp, features.polynomial(mdp, 2, on_states=True), 0, 2)
    on_pairs = Problem(mdp, on_states.features, 0, 2, offset=mdp.rewards)
    errors = [one.norm(approximate_program(one).q - solve(mdp).q) for one in (on_states, on_pairs)]
    assert errors[0] != pytest.approx(errors[1], rel=1e-3)

    def run(folder, **settings):
        study = {
            "mdp": {"family": "controlled-queue", "states": 20},
            "features": {"kind": "polynomial", "count": 2, "lookahead": True},
            "problem": {"temperature": 0, "p": 2, "also": "programs"} | settings,
        }
        run_study(study, tmp_path / folder, workers=1)
        return read_results(tmp_path / folder, "programs")["error"][0]

    assert [run("new"), run("old", program="pairs")] == pytest.approx(errors, rel=1e-5)
    with closing(sqlite3.connect(tmp_path / "old" / DATABASE)) as database, database:  # as version 2 has it
        database.execute("UPDATE runs SET study = json_remove(study, '$.problem.program')")
    assert run("old", temperature=[0, 1]) == pytest.approx(errors[1], rel=1e-5)
    assert verify(tmp_path / "old", workers=1).outcome == "proved"
    with pytest.raises(InputError, match="program has changed"):
        run("old", temperature=[0, 1], program="states")
