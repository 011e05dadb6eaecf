"""A folder never mixes rows from two versions of a user's function, and never refuses the same version."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from lpmdp import InputError, examples
from lpmdp.validation import read_results, run_study, verify
from tests.stored_files import STORED

STUDY = """instances = {}
mdp = {{ family = "garnet", states = 5, actions = 2, branching = 2, discount = 0.9 }}
features = {{ kind = "gaussian", count = 2 }}
problem = {{ p = 2, solver = "mine", projection = "newton" }}
"""
SOLVER = "import numpy as np\nfrom pathlib import Path\n{}\ndef mine(problem, rng):\n    {}\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def batch(lpmdp, monkeypatch):
    """Each call forgets the user's modules, as a new command does."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(instances, *files):
        write({"study.toml": STUDY.format(instances)})
        loaded = [word for file in files or ["m.py"] for word in ("--with", file)]
        result = lpmdp("batch", "study.toml", "--out", "out", "--workers", 1, *loaded)
        for name in "m", "other", "helper", "pk", "pk.sub", "pk.m":
            sys.modules.pop(name, None)
        return result

    return run


@pytest.mark.parametrize(
    ("head", "body", "others", "edited"),
    [
        ("f = np.vectorize(lambda x: 11.0 * x)", "return f([1, 1])", {}, "m.py"),
        ("", "from helper import f\n    return [f()] * 2", {"helper.py": "def f(): return 11"}, "helper.py"),
        ("from helper import C", "return [C] * 2", {"helper.py": "C = 11"}, "helper.py"),
        (
            "import pk.sub",
            "return [pk.sub.f()] * 2",
            {"pk/__init__.py": "", "pk/sub.py": "def f(): return 11"},
            "pk/sub.py",
        ),
    ],
)
def test_every_loaded_file_is_copied_and_an_edit_of_it_is_refused(batch, head, body, others, edited):
    write(files := {"m.py": SOLVER.format(head, body), **others})
    assert batch(1).status == 0
    assert {name: Path("out/inputs/code", name).read_text() for name in files} == files
    write({edited: files[edited].replace("11", "111")})
    refused = batch(2)
    assert (refused.status, len(read_results("out"))) == (2, 1) and f"{edited} has changed" in refused.err

    for name in files:
        Path(name).unlink()
    shutil.rmtree("pk", ignore_errors=True)
    assert batch(2, "out/inputs/code/m.py").status == 0 and len(read_results("out")) == 2


def test_a_file_that_only_a_later_row_imports_is_known_too(batch, lpmdp):
    body = "if problem.p == 4:\n        import helper\n    return [1, 1]"
    write({"m.py": SOLVER.format("", body), "helper.py": "x = 1"})
    write({"wide.toml": STUDY.format(1).replace("p = 2", "p = [2, 4]")})
    assert lpmdp("batch", "wide.toml", "--out", "out", "--with", "m.py").status == 0
    write({"helper.py": "x = 0"})
    assert "helper.py has changed" in lpmdp("verify", "out", "--with", "m.py").err
    row = read_results("out").query("p == 4")["id"].item()
    assert "helper.py has changed" in lpmdp("replay", "out", row, "--with", "m.py").err


def test_an_edited_data_file_is_seen_in_what_the_function_returns(batch):
    write({"m.py": SOLVER.format("", "return np.loadtxt('theta.txt')"), "theta.txt": "1 1"})
    assert batch(2).status == batch(3).status == 0
    write({"theta.txt": "1 1.001"})
    refused = batch(4)
    assert (refused.status, len(read_results("out"))) == (2, 3) and "mine does not give again" in refused.err


@pytest.mark.parametrize("role", ["family", "kind", "solver"])
def test_a_function_from_a_notebook_is_known_by_its_results(tmp_path, role):
    def run(value, instances):
        cell = {"__name__": "__main__", "value": value, "np": np, "examples": examples}
        exec(
            "def family(rng): return examples.garnet(4, 2, 2, value, rng)\n"
            "def kind(mdp, rng): return rng.random((mdp.n_pairs, 2)) + value\n"
            "def solver(problem, rng): return np.full(2, value)",
            cell,
        )
        parts = {"family": "garnet", "kind": "gaussian", "solver": "newton", role: cell[role]}
        study = {
            "instances": instances,
            "mdp": {"family": parts["family"]},
            "features": {"kind": parts["kind"], "count": 2},
            "problem": {"solver": parts["solver"], "p": 2, "projection": "newton"},
        }
        return run_study(study, tmp_path, workers=1)

    assert [len(run(0.5, count)) for count in (1, 2)] == [1, 2]
    with pytest.raises(InputError, match=f"{role} does not give again"):
        run(0.6, 3)


def test_the_folders_own_copy_serves_a_referee_wherever_it_is(batch, lpmdp):
    head = "import numba\nHERE = Path(__file__).parent\n@numba.njit('f8(f8)')\ndef g(x): return 2 * x"
    write({"m.py": SOLVER.format(head, "return [g(1.0) * HERE.exists()] * 2")})
    assert batch(1).status == 0
    shutil.move("out", "moved")
    copy = Path("moved/inputs/code/m.py")
    copy.write_bytes(copy.read_text().replace("\n", "\r\n").encode())
    assert lpmdp("verify", "moved", "--with", copy, "--workers", 1).status == 0


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("calls = []", "calls.append(1)\n    return [len(calls)] * 2"),
        ("np.random.seed(0)", "return np.random.normal(size=2)"),
    ],
)
def test_a_function_with_state_is_refused_before_any_row_and_can_be_mended(batch, head, body):
    write({"m.py": SOLVER.format(head, body)})
    refused = batch(2)
    assert refused.status == 2 and "mine gave two thetas" in refused.err and read_results("out").empty
    write({"m.py": SOLVER.format("", "return rng.normal(size=2)")})
    assert batch(2).status == 0


def test_two_files_of_one_name_are_refused(batch, lpmdp):
    write({"a/m.py": SOLVER.format("", "return [0, 0]"), "b/m.py": "def other(problem, rng): return [1, 1]"})
    write({"study.toml": STUDY.format(1).replace('"mine"', '["mine", "other"]')})
    result = lpmdp("batch", "study.toml", "--out", "out", "--with", "a/m.py", "--with", "b/m.py")
    assert result.status == 2 and "two of your files are named m.py" in result.err


def test_a_folder_of_version_2_with_users_code_verifies_and_extends(batch):
    shutil.copytree(STORED / "folder-v2", "out")
    code = Path("out/inputs/code/m.py").read_text()
    solver = {"mine": lambda problem, rng: rng.normal(size=problem.n_features)}
    assert verify("out", functions=solver, workers=1).outcome == "proved"
    write({"m.py": code.replace("rng.normal", "2 * rng.normal")})
    assert "does not give again" in batch(3).err
    write({"m.py": code})
    assert batch(3).status == 0 and len(read_results("out")) == 3
    assert verify("out", functions=solver, workers=1).outcome == "proved"
    write({"m.py": code + "# a remark\n"})
    assert "m.py has changed" in batch(4).err


@pytest.fixture
def imported(batch):
    """Import m.py as a new Python would, and run a study of its solver."""
    sys.path.insert(0, str(Path.cwd()))

    def run(instances, before=lambda: None):
        write({"study.toml": STUDY.format(instances)})
        importlib.invalidate_caches()
        try:
            solver = importlib.import_module("m").mine
            before()
            return run_study("study.toml", "out", workers=1, functions=[solver])
        finally:
            for name in "m", "helper":
                sys.modules.pop(name, None)

    return run


def test_from_python_a_module_that_gives_only_a_constant_is_known(imported):
    write({"m.py": SOLVER.format("from helper import BIG", "return [1, 1]"), "helper.py": "BIG = 1"})
    imported(1)
    assert Path("out/inputs/code/helper.py").read_text() == "BIG = 1"
    write({"helper.py": "BIG = 1000"})
    with pytest.raises(InputError, match=r"helper\.py has changed"):
        imported(2)


def test_a_file_that_was_saved_after_its_import_is_not_taken_for_the_code(imported):
    write({"m.py": SOLVER.format("", "return [1, 1]")})
    with pytest.raises(InputError, match="reload it"):
        imported(1, lambda: write({"m.py": SOLVER.format("", "return [1, 2]")}))


def test_a_module_that_another_file_loaded_first_is_known(batch):
    write({"other.py": "import helper", "m.py": SOLVER.format("from helper import C", "return [1, 1]")})
    write({"helper.py": "C = 1"})
    assert batch(1, "other.py", "m.py").status == 0 and Path("out/inputs/code/helper.py").is_file()


def test_a_renamed_file_serves_only_if_it_is_unchanged(batch):
    text = SOLVER.format("", "return [1, 1 if problem.mdp.n_states < 9 else 11]")
    write({"m.py": text, "other.py": text.replace("11", "111")})
    assert batch(1).status == 0 and "come from m.py" in batch(2, "other.py").err
    write({"other.py": text})
    assert batch(2, "other.py").status == 0


def test_a_file_in_a_package_runs_from_the_folders_copy(batch):
    files = {"pk/__init__.py": "from . import sub", "pk/sub.py": "C = 2"}
    head = "import functools\nfrom .sub import C\n@functools.cache\ndef step(): return C"
    write(files | {"pk/m.py": SOLVER.format(head, "return [step(), 1]")})
    assert batch(1, "pk/m.py").status == 0
    shutil.rmtree("pk")
    assert batch(2, "out/inputs/code/pk/m.py").status == 0 and read_results("out")["failure"].isna().all()


def test_a_file_with_the_name_of_a_library_is_still_run(batch):
    head = "import dataclasses\n@dataclasses.dataclass\nclass Step:\n    size: 'float' = 1"
    write({"random.py": SOLVER.format(head, "return [Step().size, 1]")})
    assert batch(1, "random.py").status == 0 and hasattr(sys.modules["random"], "shuffle")


def test_a_function_that_now_crashes_on_its_stored_rows_is_refused(batch):
    write({"m.py": SOLVER.format("import os", "return os._exit(1) if Path('crash').exists() else [1, 1]")})
    assert batch(1).status == 0
    write({"crash": ""})
    assert "does not give again" in batch(2).err


def test_verify_reads_the_copy_that_a_referee_reads(batch, lpmdp):
    write({"m.py": SOLVER.format("", "return [1, 1]")})
    assert batch(1).status == 0
    write({"out/inputs/code/m.py": "# something nicer"})
    result = lpmdp("verify", "out", "--with", "m.py", "--workers", 1, "--json")
    assert result.status == 1 and "is the file that ran" in result.out


def test_a_worker_that_has_finished_runs_its_exit_handlers(batch):
    body = "atexit.register(Path('tidied').resolve().touch)\n    return [1, 1]"
    write({"m.py": SOLVER.format("import atexit", body)})
    assert batch(1).status == 0 and Path("tidied").exists()
