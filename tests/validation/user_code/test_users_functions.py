import functools
import gc
import importlib
import json
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lpmdp import InputError, examples
from lpmdp.solvers import Solution, minimize_residual
from lpmdp.validation import certify, compare, read_results, replay, run_study
from lpmdp.validation.studies.study_file import read_study

MINE = """
import numpy as np
from lpmdp import examples

STEP, SETTINGS, CALLS = 0.5, {"columns": 2}, []


def guess(rng, count):
    return STEP * rng.standard_normal(count)


def My_Solver(problem, rng):
    CALLS.append(1)
    return guess(rng, problem.n_features)


def my_family(rng):
    return examples.garnet(4, 2, 2, 0.9, rng)


def my_features(mdp, rng):
    return rng.random((mdp.n_pairs, SETTINGS["columns"]))


if __name__ == "__main__":
    raise SystemExit("the main block ran")
"""
STUDY = """
instances = 3
mdp = { family = "my_family", discount = [0.5, 0.8] }
features = { kind = "my_features" }
[problem]
p = [2, "auto"]
solver = ["newton", "My_Solver"]
claims = ["ratio <= 1.0001", "error >= best_error"]
"""


def zero(problem, rng):
    return np.zeros(problem.n_features)


def newton(problem, rng):
    return minimize_residual(problem, seed=rng).theta


def raises(problem, rng):
    return {}["step"]


def too_long(problem, rng):
    return np.zeros(99)


def not_a_number(problem, rng):
    return np.full(problem.n_features, np.nan)


def test_a_solver_gets_the_certificate_of_its_theta():
    own, built_in = certify(examples.showcase(), solver=newton), certify(examples.showcase())
    assert (own.ratio, own.minimum) == (built_in.ratio, None)
    assert certify(examples.showcase(), solver=zero).ratio == pytest.approx(built_in.zero_ratio)


def test_a_solver_cannot_reach_the_optimum():
    def reachable(problem, rng):
        seen, waiting = set(), [problem, rng]
        while waiting:
            if id(item := waiting.pop()) not in seen and not callable(item):
                seen.add(id(item))
                assert not isinstance(item, Solution)
                assert not (
                    isinstance(item, np.ndarray) and item.shape == (12,) and np.allclose(item, truth.q)
                )
                waiting += gc.get_referents(item)
        return np.full(6, float(len(seen)))

    truth = certify(examples.showcase()).truth
    assert certify(truth.problem, solver=reachable, truth=truth).theta[0] > 30


FAULTS = [
    (raises, r"raises raised KeyError \((?:test_users_functions.py, )?line \d+\): 'step'"),
    (too_long, r"too_long returned a wrong result: .*shape \(99,\)"),
    (not_a_number, r"not_a_number returned a wrong result: theta\[0\] is nan"),
]


@pytest.mark.parametrize(("solver", "words"), FAULTS)
def test_a_faulty_solver_is_named(solver, words, tmp_path):
    with pytest.raises(InputError, match=words):
        certify(examples.showcase(), solver=solver)
    rows = compare(examples.showcase(2), methods=[solver, zero, "lbfgs"])
    assert pd.Series([rows[solver.__name__].failure]).str.contains(words).all()
    assert rows["zero"].sup_error == pytest.approx(25.2544828928) and rows["lbfgs"].status == "converged"
    study = {"mdp": {"model": "six-state"}, "problem": {"solver": [solver, zero]}}
    failures = run_study(study, tmp_path, workers=1).set_index("solver")["failure"]
    assert failures.str.contains(words, na=False).to_dict() == {solver.__name__: True, "zero": False}


def test_a_faulty_family_or_feature_builder_is_a_failed_row(tmp_path):
    def sometimes(rng):
        return examples.garnet(3, 2, 2, seed=rng) if rng.random() < 0.5 else "no model"

    def short(mdp, rng):
        return np.ones((5, 1))

    rows = run_study({"instances": 8, "mdp": {"family": sometimes}, "features": {"kind": short}}, tmp_path, 1)
    named = rows["failure"].str.extract(r"the (family sometimes|feature builder short) returned")[0]
    assert named.notna().all() and named.nunique() == 2


@pytest.fixture
def mine(lpmdp):
    Path("mine.py").write_text(MINE)
    Path("study.toml").write_text(STUDY)
    return lambda *more: lpmdp("batch", "study.toml", "--with", "mine.py", *more)


def test_a_study_of_users_code_runs_resumes_and_replays(mine, lpmdp):
    first = mine("--out", "one", "--workers", 1)
    assert first.status == 1 and "Claim 1 (ratio <= 1.0001) is violated in 24 of 24" in " ".join(
        first.out.split()
    )
    Path("study.toml").write_text(STUDY.replace("instances = 3", "instances = 1"))
    mine("--out", "two", "--workers", 2)
    Path("study.toml").write_text(STUDY)
    mine("--out", "two", "--workers", 2)
    one, two = (read_results(folder).drop(columns="seconds") for folder in ("one", "two"))
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert one["error"].nunique() == 24 and set(one["claim2"]) == {"holds"}

    row = one[one["solver"] == "My_Solver"].iloc[-1]
    assert (
        json.loads(lpmdp("replay", "one", row["id"], "--with", "mine.py", "--json").out)["error"]
        == row["error"]
    )
    assert "add --with mine.py" in lpmdp("replay", "one", row["id"]).err
    assert lpmdp("report", "one").status == 1  # which needs no code
    command = (
        re.sub("</?span>", "", Path("one/report.html").read_text())
        .partition("<code>lpmdp replay")[2]
        .partition("<")[0]
    )
    Path("mine.py").unlink()
    os.chdir("one")
    assert lpmdp("replay", *shlex.split(command)).status == 1
    assert lpmdp("verify", ".", "--with", "inputs/code/mine.py", "--rows", 3).status == 0


def test_an_object_as_a_solver_resumes_in_the_same_process(tmp_path):
    class Zero:
        def __call__(self, problem, rng):
            return np.zeros(6)

    study = {"mdp": {"model": "six-state"}, "problem": {"solver": (solver := Zero())}}
    rows = [run_study(study, tmp_path, workers=1) for _ in range(2)][1]
    assert replay(tmp_path, rows["id"][0], [solver]).solver == "Zero"


def test_a_function_keeps_the_name_that_was_typed_and_cannot_spoil_json(lpmdp):
    Path("mine.py").write_text("print('loaded')\nalias = lambda problem, rng: print('run') or [0] * 6")
    result = lpmdp("certify", "--solver", "alias", "--solver", "newton", "--with", "mine.py", "--json")
    assert [one["solver"] for one in json.loads(result.out)["certificates"]] == ["alias", "newton"]


def test_workers_need_no_file_of_the_users(tmp_path, monkeypatch):
    from distributed import LocalCluster

    (tmp_path / "private_module.py").write_text(MINE)
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        monkeypatch.syspath_prepend(tmp_path)
        module = importlib.import_module("private_module")
        study = {"instances": 2, "mdp": {"family": module.my_family}, "problem": {"solver": module.My_Solver}}
        rows = run_study(study, tmp_path / "out", scheduler=cluster.scheduler_address)
    del sys.modules["private_module"]
    assert rows["failure"].isna().all()
    functions = [module.my_family, module.My_Solver]
    assert replay(tmp_path / "out", rows["id"][1], functions).error == rows["error"][1]


def test_what_is_random_is_decided_by_the_functions_themselves(tmp_path):
    def fixed(rng):
        return examples.chain(5)

    def drawn(rng):
        return examples.garnet(4, 2, 2, seed=rng)

    def careless(rng):
        return examples.garnet(4, 2, 2, seed=np.random.default_rng())

    def noisy(problem, rng):
        return [rng.random() for _ in range(problem.n_features)]

    def spawning(problem, rng):
        return rng.spawn(1)[0].random(problem.n_features)

    def study(family, solver):
        tables = {"features": {"kind": "fourier", "count": 1}, "problem": {"solver": solver, "p": [2, 4]}}
        return {"instances": 5, "mdp": {"family": family}, **tables}

    cases = (fixed, zero), (fixed, "newton"), (drawn, zero), (fixed, noisy), (fixed, spawning)
    counts = [len(run_study(study(*case), tmp_path / str(at), workers=1)) for at, case in enumerate(cases)]
    assert counts == [2, 2, 10, 10, 10]
    with pytest.raises(InputError, match="careless gave two models"):
        run_study(study(careless, zero), tmp_path)
    for name, count in ("drawn", 5), ("fixed", 1):  # the independent MDPs of the paired comparison
        run_study(study(locals()[name], noisy), tmp_path / name, workers=1)
        assert f"<td>2 to 4</td><td>{count}</td>" in (tmp_path / name / "report.html").read_text()


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        ({"solver": newton}, "rename yours"),
        ({"solver": lambda problem, rng: 0}, "with def"),
        ({"solver": [functools.partial(zero), functools.partial(zero)]}, "two functions are named zero"),
        ({"solver": examples.six_state}, r"def six_state\(problem, rng\)"),
        ({"solver": "zero"}, "needs --with"),
        ({"claims": "eror <= 1"}, "problem.claims: .*character 1"),
    ],
)
def test_a_bad_function_or_claim_in_a_study(problem, words):
    with pytest.raises(InputError, match=words):
        read_study({"mdp": {"model": "six-state"}, "problem": problem})


def test_only_the_command_line_loads_code(mine, lpmdp):
    Path("mine.py").write_text("open('ran', 'w')\n" + MINE + "\n1 / 0\n")
    assert "needs --with" in lpmdp("batch", "study.toml", "--out", "out").err
    Path("study.toml").write_text('functions = "mine.py"\n' + STUDY)
    assert "cannot load code" in lpmdp("batch", "study.toml", "--out", "out").err
    assert not Path("ran").exists()
    assert "mine.py, line 29: ZeroDivisionError" in mine("--out", "out").err
    Path("mine.py").write_text(MINE)
    assert "would be lost" in lpmdp("certify", "--with", "mine.py", "--save", "mine.py").err
