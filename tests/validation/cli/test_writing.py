"""No command destroys a user's file, and status 1 means only a violated bound or a failed proof."""

import os
import stat
import subprocess
import threading
from pathlib import Path

import pytest

from lpmdp import InputError, examples, validation
from lpmdp.io.formats.writing import writing

MODEL = "state,action,next,prob,reward\n低,wait,低,1,1\n低,go,high,1,0\nhigh,wait,低,1,2\n"
STUDY = {"mdp": {"family": "chain", "states": 4}, "features": {"kind": "fourier", "count": 1}}
posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, modes and links")


@posix
@pytest.mark.parametrize(
    "line",
    [
        "certify model.csv --discount 0.9 --save model.csv",
        "certify model.csv --discount 0.9 --save link.svg",
        "certify --features model.csv --save ./model.csv",
        "certify --theta model.csv --save model.csv",
        "pvi --weights model.csv --plot link.svg",
    ],
)
def test_an_input_is_not_written_over(lpmdp, line):
    Path("model.csv").write_text(MODEL, encoding="utf-8")
    Path("link.svg").symlink_to("model.csv")
    status, output, error = lpmdp(*line.split())
    assert (status, output) == (2, "") and "is an input" in error
    assert Path("model.csv").read_text(encoding="utf-8") == MODEL


def test_a_file_that_cannot_be_written_is_refused_before_the_work(lpmdp):
    assert lpmdp("certify", "--save", "nowhere/c.json")[:2] == (2, "")


@pytest.mark.parametrize(
    "line, name",
    [
        *(("batch quick", name) for name in ("results.csv", "report.html", "results.json", "verdicts.tex")),
        *(("reproduce", name) for name in ("README.txt", "figure1.pdf", "figure2.csv", "findings.csv")),
    ],
)
def test_a_user_s_file_in_the_output_folder_is_kept(lpmdp, line, name):
    Path(name).write_text("mine")
    status, _, error = lpmdp(*line.split(), "--out", ".")
    assert status == 2 and f"{name} was not made by lpmdp" in error
    assert os.listdir() == [name] and Path(name).read_text() == "mine"


def test_a_study_replaces_only_its_own_files(lpmdp):
    Path("notes.txt").write_text("mine")
    row = validation.run_study(STUDY, ".", workers=1)["id"][0]
    assert lpmdp("report", ".").status == 0
    assert "is an input" in lpmdp("replay", ".", row, "--save", "results.sqlite")[2]
    Path("report.html").write_text("mine")
    assert lpmdp("report", ".").status == 2 and Path("report.html").read_text() == "mine"


def test_a_failed_write_leaves_what_was_there(lpmdp, monkeypatch):
    def fill_the_disk(figure, file, **options):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fill_the_disk)
    status, _, error = lpmdp("pvi", "--max-iterations", 2, "--plot", "run.png")
    assert status == 2 and "No space" in error and os.listdir() == []
    Path("old").write_text("old")
    with pytest.raises(InputError), writing(Path("old")) as file:
        fill_the_disk(None, file)
    assert os.listdir() == ["old"] and Path("old").read_text() == "old"


@posix
def test_a_file_keeps_its_mode_and_a_pipe_stays_one(tmp_path):
    (private := tmp_path / "private.csv").touch(0o600)
    examples.six_state().save(private)
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    examples.six_state().save(pipe)
    reader.join(10)
    assert pipe.is_fifo() and received == [private.read_bytes()]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_tables_print_in_any_encoding(command, tmp_path, encoding):
    (model := tmp_path / "model.csv").write_text(MODEL, encoding="utf-8")
    line, variables = (
        [*command, "solve", model, "--discount", "0.9"],
        os.environ | {"PYTHONIOENCODING": encoding},
    )
    done = subprocess.run(line, env=variables, capture_output=True, check=True)
    assert b"\\u4f4e" in done.stdout and b"-----" in done.stdout
    assert str(validation.certify(examples.showcase())).isascii()


@posix
@pytest.mark.parametrize(
    "line, status", [("certify --save c.json", 0), ("certify --help", 141), ("solve nothing", 2)]
)
def test_a_closed_pipe_is_no_verdict(command, tmp_path, line, status):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*command, *line.split()], stdout=write, stderr=write, cwd=tmp_path, check=False)
    os.close(write)
    assert done.returncode == status and (tmp_path / "c.json").exists() == (status == 0)


def test_a_fault_in_lpmdp_is_no_verdict(lpmdp, monkeypatch):
    monkeypatch.setattr("lpmdp.solvers.solve", lambda *_: {}["fault"])
    status, _, error = lpmdp("solve", "six-state")
    assert status == 4 and "KeyError" in error
