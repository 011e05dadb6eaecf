"""Instances that crash, hang or run out of memory, and runs that are stopped from outside."""

import functools
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from lpmdp import InputError, examples
from lpmdp._arguments import limits
from lpmdp.io.formats.writing import write_text
from lpmdp.solvers import exact_program
from lpmdp.solvers.conic.size import check_program_size
from lpmdp.solvers.programs import approximate
from lpmdp.validation import certify, read_results, run_study, verify
from lpmdp.validation.studies.runner import run_jobs

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")
MINE = """
import os, re, subprocess, sys, time
from pathlib import Path
import numpy as np
import threadpoolctl


def start_children():
    command = [sys.executable, "-c", "import time; time.sleep(600)"]
    pids = [os.getpid(), subprocess.Popen(command).pid, os.fork() or time.sleep(600)]
    pids.append(subprocess.Popen(command, process_group=0).pid)
    if Path(os.environ["MOOD"]).read_text().startswith("hang"):
        pids.append(subprocess.Popen(command, start_new_session=True).pid)
    with open(os.environ["MOOD"] + ".pids", "a") as file:
        print(*pids, file=file)


def holds_the_lock(problem, rng):
    start_children()
    re.match("(a*)*b", "a" * 99)


def moody(problem, rng):
    mood = Path(os.environ["MOOD"]).read_text() if problem.p == 3 else ""
    if mood == "crash":
        os._exit(7)
    if mood == "hang":
        time.sleep(600)
    if mood == "memory":
        np.empty(2**58)
    if mood == "file":
        open("missing.txt")
    if mood == "hang with children":
        start_children()
        time.sleep(600)
    if mood == "crash with children":
        start_children()
        os._exit(7)
    if mood == "odd text":
        raise ValueError(os.fsdecode(b"caf\\xe9") + "\\0" + "x" * 10**6)
    if mood == "no text":
        raise type("Mute", (Exception,), {"__str__": None})
    if mood == "bug":
        raise ValueError("a bug")
    assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} <= {1}
    return np.zeros(problem.n_features)


def in_clarabel(problem, rng):
    import cvxpy as cp

    x, matrix = cp.Variable(1500), rng.standard_normal((3000, 1500))
    program = cp.Problem(cp.Minimize(cp.norm_inf(matrix @ x - 1)))
    program.get_problem_data(cp.CLARABEL)
    Path("started").write_text(str(os.getpid()))
    program.solve(cp.CLARABEL)
"""
STUDY = """instances = 2
mdp = { model = "forest.npz" }
features = { kind = "gaussian", count = 2 }
problem = { p = [2, 3, 50], solver = "moody" }
"""


@pytest.fixture
def batch(lpmdp, monkeypatch, tmp_path):
    Path("mine.py").write_text(MINE)
    Path("study.toml").write_text(STUDY)
    examples.forest(discount=0.5).save("forest.npz")
    monkeypatch.setenv("MOOD", str(tmp_path / "mood"))

    def run(mood, *more):
        Path("mood").write_text(mood)
        return lpmdp("batch", "study.toml", "--out", "out", "--with", "mine.py", *more)

    return run


@pytest.mark.parametrize(
    ("mood", "words", "passes"),
    [
        ("crash", r"worker died \(exit status 7\)", True),
        ("memory", "MemoryError", True),
        ("file", "missing.txt", True),
        ("bug", "a bug", False),
        pytest.param("odd text", r"caf\\udce9\\0x+\.\.\.$", False, marks=posix),
        ("no text", "raised Mute", False),
    ],
)
def test_a_failure_is_recorded_and_tried_again_if_it_may_pass(batch, mood, words, passes):
    result, rows = batch(mood, "--workers", 1), read_results("out")
    assert rows["failure"].str.contains(words, na=False).tolist() == (rows["p_asked"] == "3").tolist()
    text = " ".join(result.out.split())
    assert result.status == 3 and "Rows that failed: 2" in text and "of the 2 within its regime" in text
    assert batch("calm", "--workers", 1).status == (0 if passes else 3)
    kept = read_results("out").set_index("id").loc[rows["id"][rows["failure"].isna()]]
    assert kept["seconds"].tolist() == rows["seconds"].dropna().tolist()


def test_a_row_that_hangs_is_stopped_and_waits_for_a_higher_limit(batch):
    Path("study.toml").write_text(STUDY.replace("instances = 2", "time_limit = 4"))
    assert batch("hang").status == batch("calm").status == 3
    assert read_results("out")["failure"].dropna().tolist() == ["it was stopped at the time limit of 4 s"]
    assert batch("calm", "--time-limit", 60).status == 0


def test_a_family_that_crashes_does_not_take_the_run_with_it(tmp_path):
    def deadly(rng):
        os._exit(9)

    assert "worker died" in run_study({"mdp": {"family": deadly}}, tmp_path, workers=1)["failure"][0]


def test_a_worker_that_is_used_again_sees_the_present_environment(tmp_path, monkeypatch):
    def sized(rng):
        return examples.forest(int(os.environ["FOREST"]))

    run_study({"mdp": {"family": "forest"}}, tmp_path / "first", workers=1)
    monkeypatch.setenv("FOREST", "7")
    assert run_study({"mdp": {"family": sized}}, tmp_path / "second", workers=1)["failure"].isna().all()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def running(*arguments):
    with (
        open("err.txt", "a") as err,
        subprocess.Popen(arguments, stderr=err, stdout=subprocess.DEVNULL) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_worker_inside_clarabel_ends_with_its_parent(batch, command, stop):
    Path("study.toml").write_text(STUDY.replace("moody", "in_clarabel"))
    with running(
        *command, "batch", "study.toml", "--out", "out", "--with", "mine.py", "--workers", "1"
    ) as parent:
        wait_until(lambda: Path("started").exists() and Path("started").read_text())
        time.sleep(0.5)
        parent.send_signal(number := getattr(signal, stop))
        assert parent.wait(10) == (130 if stop == "SIGINT" else -number)
        wait_until(lambda: has_ended(int(Path("started").read_text())), 10)
    assert "Traceback" not in Path("err.txt").read_text()


def started():
    return list(map(int, Path("mood.pids").read_text().split())) if Path("mood.pids").exists() else []


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_worker_that_holds_the_interpreter_ends_with_its_children(batch, command, stop):
    Path("mood").write_text("hang")
    Path("study.toml").write_text(STUDY.replace("moody", "holds_the_lock"))
    with running(*command, "batch", "study.toml", "--out", "out", "--with", "mine.py") as parent:
        wait_until(started)
        time.sleep(0.3)
        parent.send_signal(getattr(signal, stop))
        wait_until(lambda: all(map(has_ended, started())), 10)


@posix
@pytest.mark.parametrize(("mood", "words"), [("hang", "time limit"), ("crash", "worker died")])
def test_a_row_that_is_lost_takes_its_children_along(batch, mood, words):
    Path("study.toml").write_text(STUDY.replace("instances = 2", "time_limit = 3"))
    assert batch(f"{mood} with children", "--workers", 1).status == 3
    assert words in read_results("out")["failure"].dropna().item() and len(started()) >= 3
    wait_until(lambda: all(map(has_ended, started())), 10)


@pytest.mark.parametrize("text", ["Welcome\n", "no end of line"])
def test_what_python_prints_as_it_starts_does_no_harm(batch, command, monkeypatch, text):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(f"print({text!r}, end='', flush=True)")
    Path("mood").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()))
    arguments = "batch", "study.toml", "--out", "out", "--with", "mine.py", "--workers", "1"
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and text in done.stderr and len(read_results("out")) == 6
    assert [file.name for file in Path("out/inputs/code").iterdir()] == ["mine.py"]


@pytest.fixture
def cluster():
    from distributed import LocalCluster

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=0, **local) as started:
        yield started


def dask_worker(cluster, folder):
    Path(folder).mkdir()
    options = "--nthreads 2 --no-nanny --no-dashboard --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
    start = f"import os; os.chdir({str(folder)!r}); from distributed.cli.dask_worker import main; main()"
    return running(sys.executable, "-c", start, cluster.scheduler_address, *options.split())


def test_dask_threads_get_the_inputs_and_survive_a_crash(batch, cluster, monkeypatch):
    from lpmdp.validation.studies import cluster as on_cluster

    Path("mood").write_text("")
    with dask_worker(cluster, "elsewhere") as worker:
        assert batch("crash", "--scheduler", cluster.scheduler_address).status == 3
        assert read_results("out")["failure"].notna().sum() == 2 and worker.poll() is None
        with monkeypatch.context() as patch:
            patch.setattr(on_cluster, "library_versions", lambda: {"lpmdp": "9.9"})
            refused = batch("calm", "--scheduler", cluster.scheduler_address)
        assert refused.status == 2 and "this machine has lpmdp 9.9" in refused.err

        def hide_every_file(*arguments, send=on_cluster._results):
            for path in Path("forest.npz"), *Path("out/inputs").glob("*.npz"):
                path.unlink()
            return send(*arguments)

        monkeypatch.setattr(on_cluster, "_results", hide_every_file)
        assert batch("calm", "--scheduler", cluster.scheduler_address).status == 0


@posix
def test_ctrl_c_on_dask_keeps_the_finished_rows_and_stops_the_running_one(batch, cluster, command):
    Path("mood").write_text("hang with children")
    Path("study.toml").write_text(STUDY.replace("instances = 2", "").replace("2, 3, 50", "2, 4, 3"))
    arguments = "batch", "study.toml", "--out", "out", "--with", "mine.py"
    with (
        dask_worker(cluster, "elsewhere") as worker,
        running(*command, *arguments, "--scheduler", cluster.scheduler_address) as client,
    ):
        wait_until(lambda: started() and len(read_results("out")) == 2)
        client.send_signal(signal.SIGINT)
        assert client.wait(20) == 130
        wait_until(lambda: all(map(has_ended, started())), 10)
        assert batch("calm", "--scheduler", cluster.scheduler_address).status == 0
        wait_until(lambda: not psutil.Process(worker.pid).children(), 15)
    assert len(read_results("out")) == 3


def test_dask_workers_get_a_module_that_a_function_imports_as_it_runs(batch, cluster):
    Path("late.py").write_text("VALUE = 0.0")
    Path("mine.py").write_text("def moody(problem, rng):\n    import late\n    return [late.VALUE] * 2")
    with dask_worker(cluster, "elsewhere"):
        assert batch("", "--scheduler", cluster.scheduler_address).status == 0


@pytest.mark.parametrize(
    ("listing", "files", "expected"),
    [
        ("0::/\n", {"memory.max": "2000\n"}, [2000]),
        ("0::/jobs/7\n", {"jobs/7/memory.max": "max\n", "jobs/memory.max": "3000\n"}, [3000]),
        ("5:cpu:/\n4:memory:/docker/ab\n", {"memory/memory.limit_in_bytes": "4000\n"}, [4000]),
    ],
)
def test_the_memory_of_a_container(tmp_path, monkeypatch, listing, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": listing}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_container_limits", functools.partial(limits._container_limits, tmp_path))
    assert [limits.memory_size()] == expected


def test_a_file_is_on_disk_before_it_replaces_another(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_text("old")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda handle: seen.append((os.fstat(handle).st_size, path.read_text())))
    write_text(path, "newer")
    assert seen == [(5, "old")] and path.read_text() == "newer"


def test_waiting_for_a_worker_and_losing_the_scheduler(lpmdp, command):
    start = (
        "-m distributed.cli.dask_scheduler --host 127.0.0.1 --port 0 --no-dashboard --scheduler-file s.json"
    )
    with running(sys.executable, *start.split(), "--dashboard-address", "127.0.0.1:0") as scheduler:
        wait_until(lambda: Path("s.json").exists() and Path("s.json").read_text().endswith("}"))
        address = Path("s.json").read_text().partition('"address": "')[2].partition('"')[0]
        arguments = [*command, "batch", "quick", "--out", "out", "--scheduler", address]
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as client:
            assert "waiting for a Dask worker" in client.stderr.readline()
            scheduler.kill()
            (line,) = client.stderr.read().splitlines()
    assert client.returncode == 3 and "was lost; finished rows are kept" in line


def test_a_huge_grid_is_refused_by_arithmetic(tmp_path):
    axis = range(2, 1002)
    huge = {"mdp": {"family": "garnet", "states": axis, "actions": axis, "branching": axis}}
    with pytest.raises(InputError, match="1,000,000,000 study cells"):
        run_jobs(huge, tmp_path)
    with pytest.raises(InputError, match="an axis may have"):
        run_jobs({"mdp": {"family": "chain", "states": range(10**30)}}, tmp_path)


def test_a_large_legal_grid_starts_without_building_every_cell(tmp_path, monkeypatch):
    from lpmdp.validation.studies import runner

    def stop(done, total):
        raise KeyboardInterrupt(total)

    monkeypatch.setattr(runner, "_CHECK_SECONDS", 0.5)
    grid = {"family": "garnet", "states": range(500, 800), "discount": [k / 400 for k in range(300)]}
    with pytest.raises(KeyboardInterrupt, match="90000"):
        run_jobs({"mdp": grid}, tmp_path, workers=1, progress=stop)


HUGE = "9" * 400


@pytest.mark.parametrize(
    "words",
    [
        f"certify garnet:{HUGE},2,2",
        f"certify garnet:{'9' * 5000},2,2",
        f"certify --p {HUGE}",
        f"certify --features gaussian:{HUGE}",
        f"certify grid:3 --features fourier:{10**20}",
        f"certify grid:3 --features polynomial:{10**20}",
        f"certify grid:3 --features tiles:2,{10**20}",
        f"certify --weights random:{HUGE}",
        f"certify --seed {HUGE}",
        f"certify --starts {HUGE}",
        f"solve inventory:{10**10},{10**10}",
        f"solve two-queues:{10**10}",
        f"batch quick --out out --workers {10**9}",
        f"search refined --states {10**30}",
        f"learn forest --samples {10**30}",
        f"reproduce --out out --seeds {10**30}",
    ],
    ids=lambda words: words[:40],
)
def test_an_absurd_integer_gets_a_message(lpmdp, words):
    result = lpmdp(*words.split())
    assert result.status == 2 and len(result.err) < 6000


@pytest.mark.parametrize(
    "line", [f"instances = {HUGE}", f"seed = {'9' * 5000}", f"time_limit = {HUGE}"], ids=len
)
def test_an_absurd_integer_in_a_study(lpmdp, line):
    Path("s.toml").write_text(f'{line}\n[mdp]\nfamily = "garnet"')
    assert lpmdp("batch", "s.toml", "--out", "out").status == 2


def test_a_method_that_is_too_large_is_a_row(lpmdp, monkeypatch):
    def compared():
        result = lpmdp(
            "compare", "garnet:5000,2,5", "--features", "gaussian:2", "--p", 2, "--max-iterations", 3
        )
        assert result.status == 0
        return " ".join(result.out.split())

    monkeypatch.setattr(limits, "memory_size", lambda: 2e8)
    assert "approximate LP infeasible" in compared()
    monkeypatch.setattr(approximate, "_CVXPY_ENTRIES", 10**9)
    assert "approximate LP too large" in compared()


def test_a_program_is_judged_by_how_its_model_fills_in(monkeypatch):
    monkeypatch.setattr(limits, "memory_size", lambda: 4e9)
    with pytest.raises(InputError, match="GB of memory"):
        exact_program(examples.garnet(25_000))
    for mdp in examples.forest(25_000), examples.grid_world(160):
        check_program_size(mdp, 0, "it")
    monkeypatch.setattr(limits, "memory_size", lambda: 1e12)
    with pytest.raises(InputError, match="hours"):
        exact_program(examples.garnet(40_000))


def test_a_proof_or_a_report_beyond_the_memory_is_refused_first(tmp_path, monkeypatch):
    from lpmdp.validation.studies import store

    monkeypatch.setattr(limits, "memory_size", lambda: 1e9)
    certify(examples.showcase()).save(path := tmp_path / "c.json")
    path.write_text(path.read_text().replace('"theta": [', '"theta": [' + "0," * 5_000_000))
    with pytest.raises(InputError, match="GB of memory"):
        verify(path)
    run_jobs({"mdp": {"model": "six-state"}}, tmp_path, workers=1)
    monkeypatch.setattr(store, "_ROW_BYTES", 2e9)
    with pytest.raises(InputError, match="GB of memory"):
        read_results(tmp_path)
