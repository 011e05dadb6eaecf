"""The command line, from start to exit. A script for the same job also runs in a process of its own."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.loading import write_table
from benchmarks.timing import Row, best_time
from lpmdp import examples

# The scripts borrow lpmdp's models, which need only NumPy and SciPy.
PRELUDE = "from benchmarks import inputs; from benchmarks.scripts import certifying, fitting, planning; "
GARNET = "--features gaussian:30,constant"
COMMANDS = {
    "--help": None,
    "certify six-state --solver newton --save certificate.json": (
        "certifying.ratio(inputs.examples.showcase(), starts=32)"
    ),
    f"certify garnet:2500,4,5 {GARNET}": (
        "certifying.ratio(inputs.garnet(10_000, 30), planning.gauss_newton, 5)"
    ),
    "certify two-queues --features polynomial:2 --lookahead --temperature 0.01 --solver newton": (
        "certifying.ratio(inputs.queues(), planning.gauss_newton, 5)"
    ),
    "certify mountain-car --features tiles:4 --temperature 0.1": (
        "certifying.ratio(inputs.car_tiles(40, 4), planning.gauss_newton, 3)"
    ),
    "solve garnet:100000,4,5 --temperature 1": (
        "print(*planning.soft_values(inputs.examples.garnet(100_000), 1.0)[::4], sep='\\n')"
    ),
    f"project garnet:25000,4,5 {GARNET}": (
        "x = inputs.garnet(100_000, 30); fitting.lbfgs(planning.soft_values(x.mdp, 1.0), x.features, x.p)"
    ),
    "solve model.csv --discount 0.95": None,
    "verify certificate.json": None,
    f"pvi garnet:2500,4,5 {GARNET}": None,
    "compare six-state": None,
    f"compare garnet:2500,4,5 {GARNET}": None,
    "learn garnet:2500,4,5 --method fqi": None,
    "batch quick --out study": None,
    "report study": None,
    "verify study": None,
    "reproduce --out paper": None,
}
NOTES = {"solve model.csv": "a million transitions", "batch": "two cores", "reproduce": "two cores"}


def rows():
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with tempfile.TemporaryDirectory() as folder:
        write_table(examples.garnet(50_000, 4, 5), Path(folder, "model.csv"))

        def timed(*arguments):
            program = [sys.executable, *arguments]
            run = partial(subprocess.run, program, cwd=folder, env=settings, check=True, capture_output=True)
            return best_time(
                run, 0 if "batch" in arguments else 2
            ).seconds  # a second batch would only resume

        for command, script in COMMANDS.items():
            seconds = timed("-m", "lpmdp.validation.cli", *command.split())
            baseline = (
                ("a script for the same", timed("-c", PRELUDE + script), 1) if script else ("", None, None)
            )
            notes = next((note for start, note in NOTES.items() if command.startswith(start)), "")
            yield Row(f"`lpmdp {command}`", seconds, *baseline, notes)
