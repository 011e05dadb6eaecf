"""The command line, from start to exit, against importing CVXPY."""

import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.timing import Row, best_time

COMMANDS = {
    "--help": 2,
    "certify six-state": 0.5,
    "certify garnet:2500,4,5 --features gaussian:30,constant": None,
    "certify --all --solver newton --save certificate.json": None,
    "verify certificate.json": None,
    "solve six-state": None,
    "solve garnet:100000,4,5": None,
    "project six-state": None,
    "project garnet:25000,4,5 --features gaussian:30": None,
    "pvi six-state": None,
    "pvi garnet:2500,4,5 --features gaussian:30,constant": None,
    "compare six-state": None,
    "learn forest --method fqi": None,
    "learn garnet:2500,4,5 --method fqi": None,
    "batch quick --out study": None,
    "report study": None,
}


def rows():
    with tempfile.TemporaryDirectory() as folder:

        def timed(*arguments, budget=3.0):
            run = partial(
                subprocess.run, [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )
            return best_time(run, budget)[0]

        plain_seconds = timed("-c", "import cvxpy")
        for command, target in COMMANDS.items():
            budget = 0 if command.startswith("batch") else 3.0  # a second run would only resume
            seconds = timed("-m", "lpmdp.validation.cli", *command.split(), budget=budget)
            yield Row(f"`lpmdp {command}`", "import cvxpy", seconds, plain_seconds, target)
        seconds = timed("-m", "lpmdp.validation.cli", "reproduce", "--out", "paper")
        yield Row("`lpmdp reproduce`, two cores", "a budget", seconds, 60.0, 1)
