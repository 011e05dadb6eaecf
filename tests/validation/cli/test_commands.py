import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lpmdp import bounds, examples
from lpmdp._numerics.intervals import Interval


def test_certify_shows_three_minimisers(lpmdp):
    result = lpmdp("certify", "six-state", "--p", "2,80", "--json")
    found = [(c["p"], c["solver"], c["theorem10"]["verdict"]) for c in json.loads(result.out)["certificates"]]
    assert found == [
        (p, s, v) for p, v in ((2, "out_of_regime"), (80, "holds")) for s in ("gradient", "lbfgs", "newton")
    ]
    assert "Infinity" not in result.out


def test_certify_all(lpmdp):
    result = lpmdp("certify", "--all", "--solver", "newton")
    assert (result.status, "Lemma 14" in result.out, "13.5134" in result.out) == (0, True, True)


def test_a_violation_exits_with_1(lpmdp, monkeypatch):
    monkeypatch.setattr(bounds, "refined_constants", lambda *_: (Interval(1, 1), Interval(1.5, 1.5)))
    result = lpmdp("certify", "--solver", "newton")
    assert (result.status, "violated" in result.out) == (1, True)


def test_the_users_arrays_then_a_proof(lpmdp):
    problem = examples.showcase()
    np.savez(
        "m.npz",
        P=problem.mdp.transitions.reshape(6, 2, 6),
        R=problem.mdp.rewards.reshape(6, 2),
        discount=0.95,
    )
    np.save("f.npy", problem.features)
    np.save("t.npy", np.zeros(6))
    result = lpmdp(
        "certify", "m.npz", "--features", "f.npy", "--theta", "t.npy", "--p", 80, "--save", "c.json", "--json"
    )
    assert round(json.loads(result.out)["certificates"][0]["ratio"], 4) == 2.2222
    assert lpmdp("verify", "c.json").status == 0
    Path("c.json").write_text(Path("c.json").read_text().replace('"theta": [0.0', '"theta": [1.0'))
    assert lpmdp("verify", "c.json").status == 1


def test_solve_keeps_labels_as_text(lpmdp):
    Path("m.csv").write_text("state,action,next,prob,reward\n[red]a,go,[red]a,1,1\n")
    assert json.loads(lpmdp("solve", "m.csv", "--discount", 0.9, "--json").out)["values"] == {
        "[red]a": pytest.approx(10)
    }
    assert "[red]a" in lpmdp("solve", "m.csv", "--discount", 0.9).out


def test_project(lpmdp):
    assert json.loads(lpmdp("project", "six-state", "--p", 80, "--json").out)["distance"] == pytest.approx(
        11.137936
    )
    np.save("y.npy", [0, 0, 1])
    np.save("f.npy", np.ones((3, 1)))
    assert "0.414213562373" in lpmdp("project", "--target", "y.npy", "--features", "f.npy", "--p", 3).out


def test_pvi_and_compare(lpmdp):
    assert (
        json.loads(lpmdp("pvi", "tsitsiklis-van-roy", "--p", 2, "--json", "--plot", "run.png").out)[
            "diagnosis"
        ]
        == "diverged"
    )
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "converged"
        in lpmdp("pvi", "grid:4", "--features", "aggregation:4", "--weights", "occupancy:optimal,0.5").out
    )
    assert (
        len(
            json.loads(
                lpmdp(
                    "compare", "forest:5", "--features", "polynomial:1", "--max-iterations", 20, "--json"
                ).out
            )["methods"]
        )
        == 9
    )


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("certify gernet", 2, "unknown model 'gernet'"),
        ("certify garnet:5,2,9", 2, "branching"),
        ("certify garnet:a", 2, "states"),
        ("certify missing.npz", 2, "missing.npz"),
        ("certify --p 0.5", 2, "p must be"),
        ("certify --p two", 2, "'two'"),
        ("certify --discount 1", 2, "discount"),
        ("certify --features gaussian", 2, "gaussian:6"),
        ("certify --weights stationary:best", 2, "optimal"),
        ("certify --solver simplex", 2, "solver must be"),
        ("certify --seed -1", 2, "seed"),
        ("certify --p 2,4 --save c.json", 2, "one certificate"),
        ("certify --save no/folder/c.json", 2, "cannot write"),
        ("pvi --plot run.docx", 2, ".png"),
        ("report nowhere", 2, "results.sqlite"),
        ("solve six-state --tol 1e-30", 3, "larger tol"),
    ],
)
def test_failures_are_one_line(lpmdp, arguments, status, words):
    result = lpmdp(*arguments.split())
    assert (result.status, words in result.err, result.err.count("\n")) == (status, True, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
@pytest.mark.parametrize(
    "arguments",
    ["solve garnet:1000000000,4,5", "solve grid:100000", "certify garnet:50000,4,2 --features gaussian:9000"],
)
def test_refusals_come_before_memory_is_taken(command, arguments):
    limited = ["bash", "-c", 'ulimit -v 1500000; exec "$@"', "bash", *command, *arguments.split()]
    result = subprocess.run(
        limited, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    )
    assert (result.returncode, "above the limit" in result.stderr) == (2, True)


def test_help_imports_no_numerics_and_a_users_solvers_py_does_no_harm(command, tmp_path):
    (tmp_path / "solvers.py").write_text("raise SystemExit('shadowed')")
    loaded = subprocess.run(
        [command[0], "-X", "importtime", *command[1:], "--help"], capture_output=True, text=True, cwd=tmp_path
    )
    assert ("certify" in loaded.stdout, "numpy" in loaded.stderr) == (True, False)
    assert subprocess.run([*command, "solve", "forest"], capture_output=True, cwd=tmp_path).returncode == 0
