"""No command loses a notice or a warning, in a pipe or on a terminal."""

import json
import os
import re
import shlex
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from lpmdp import ConvergenceWarning, NumericalError, examples, features, solvers, validation

# The typo "okk" ends the episode, and only a notice shows it.
FILES = {
    "model.csv": "state,action,next_state,probability,reward\nok,run,okk,1,1\nok,wait,ok,1,0\n",
    "log.csv": "state,action,reward,next_state\nok,run,1,okk\nok,wait,0,ok\n",
    "study.toml": 'instances = 1\n[mdp]\nmodel = "model.csv"\ndiscount = 0.9\n'
    '[features]\nkind = "gaussian"\ncount = 1\n[problem]\np = [2, 4]\n',
    "mine.py": "import warnings, lpmdp\n"
    "def mine(problem, rng):\n"
    "    warnings.warn('mine gave up', lpmdp.ConvergenceWarning)\n"
    "    return [0.0] * problem.n_features\n",
}
MODEL = "model.csv --discount 0.9"
PROBLEM = f"{MODEL} --features gaussian:1 --p 2"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm")
    for name, text in FILES.items():
        Path(name).write_text(text)


def left_on_screen(text):
    """What a terminal still shows once lines have been erased, with wrapped lines joined."""
    lines, row = [""], 0
    for piece in re.split(r"(\x1b\[[\d;?]*[A-Za-z]|\r|\n)", text):
        if piece == "\n":
            lines.append("")
            row += 1
        elif piece == "\x1b[1A":
            row -= 1
        elif piece == "\x1b[2K":
            lines[row] = ""
        elif not piece.startswith(("\x1b", "\r")):
            lines[row] += piece
    return " ".join(" ".join(lines).split())


def read_all(descriptor):
    text = b""
    with suppress(OSError):  # a terminal ends with an error
        while chunk := os.read(descriptor, 4096):
            text += chunk
    os.close(descriptor)
    return text.decode()


@pytest.fixture(params=["pipe", "terminal"])
def channel(request):
    """Yields a stream for standard error, and a function that gives what a user sees once it is closed."""

    @contextmanager
    def opened():
        reading, writing = os.pipe() if request.param == "pipe" else pytest.importorskip("pty").openpty()
        with ThreadPoolExecutor(1) as reader, open(writing, "w", encoding="utf-8") as stream:
            text = reader.submit(read_all, reading)
            yield stream, lambda: left_on_screen(text.result())

    return opened


@pytest.fixture
def errors_of(lpmdp, channel):
    def run(line, status=0):
        with channel() as (stream, seen), redirect_stderr(stream):
            result = lpmdp(*shlex.split(line))
        assert result.status == status, seen()
        return seen()

    return run


@pytest.mark.parametrize(
    "line",
    [
        f"solve {MODEL}",
        f"solve {MODEL} --json",
        f"project {PROBLEM}",
        f"certify {PROBLEM} --solver newton",
        f"pvi {PROBLEM}",
        f"compare {PROBLEM}",
        f"learn {MODEL}",
        "learn log.csv --discount 0.9",
        f"learn {MODEL} --log log.csv",
        f"search refined --model {PROBLEM} --budget 20 --workers 1",
    ],
)
def test_a_notice_is_shown_once(errors_of, line):
    assert errors_of(line).count("'okk'") == 1


def test_a_notice_is_shown_before_a_refusal(errors_of):
    assert re.search("'okk'.*lpmdp: tol", errors_of(f"solve {MODEL} --tol -1", status=2))


def test_the_commands_of_a_study_show_notices(channel, command):
    def errors_of(line):
        with channel() as (stream, seen):
            status = subprocess.run([*command, *line.split()], stdout=subprocess.DEVNULL, stderr=stream)
        assert status.returncode == 0, seen()
        return seen()

    assert "'okk'" in errors_of("batch study.toml --out out --workers 2")
    assert "'okk'" in errors_of("verify out --workers 1")
    row = pd.read_csv("out/results.csv", dtype=str)["id"][0]
    assert "'okk'" in errors_of(f"replay out {row}")


@pytest.mark.parametrize("name", ["certify", "compare"])
def test_a_warning_of_the_users_solver_is_shown(errors_of, name):
    assert "lpmdp: warning: mine gave up" in errors_of(f"{name} --with mine.py --solver mine --p 2")


def test_a_methods_warning_is_shown(errors_of):
    assert "still falling" in errors_of(
        "learn garnet:6,2,2 --method sampled-loss --iterations 1 --temperature 1"
    )


def test_a_warning_outlives_a_failure(errors_of, monkeypatch):
    def fail(*_):
        warnings.warn("the gap is open", ConvergenceWarning, stacklevel=1)
        raise NumericalError("no proof")

    monkeypatch.setattr(solvers, "project", fail)
    assert re.search("the gap is open.*no proof", errors_of("project six-state", status=3))


def test_an_open_gap_is_a_note_of_the_projection_too(lpmdp):
    bumps = features.radial(examples.forest(30), 20, width=6)
    np.save("bumps.npy", sparse.csr_array(bumps).toarray())
    result = lpmdp("project", "forest:30", "--features", "bumps.npy", "--p", "2", "--json")
    assert "gap is open" in json.loads(result.out)["notes"][0] and "gap is open" in result.err


def test_replay_passes_on_other_warnings(errors_of, monkeypatch):
    def replay(*_):
        warnings.warn("an odd model", stacklevel=1)
        return validation.learn(examples.forest(), "model-based", 5)

    monkeypatch.setattr(validation, "replay", replay)
    assert "an odd model" in errors_of("replay out row")
