import os
import sys
from typing import NamedTuple

# Tests run in parallel, and on small matrices BLAS threads only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def forget_users_modules(tmp_path_factory):
    """Many tests write a file of the same name, and none may see another's."""
    path, known = list(sys.path), set(sys.modules)
    yield
    sys.path[:], folder = path, str(tmp_path_factory.getbasetemp())
    for name in sys.modules.keys() - known:
        if str(getattr(sys.modules[name], "__file__", "")).startswith(folder):
            del sys.modules[name]


@pytest.fixture
def lpmdp(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    from lpmdp.validation.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def command():
    """The command line, for a process of its own."""
    return [sys.executable, "-m", "lpmdp.validation.cli"]
