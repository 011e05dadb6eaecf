"""Whole certificates, against scripts that compute the same ratio and prove nothing."""

import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.scripts import certifying, conic, fitting, planning
from benchmarks.timing import Row, best_time, race
from lpmdp import Problem, examples, features
from lpmdp.solvers import minimize_residual
from lpmdp.validation import certify, verify
from lpmdp.validation.studies.runner import run_jobs

FRESH_SEEDS = range(5000, 5200)  # the default minimiser was tuned on seeds below 1,600
STUDY = {
    "instances": 300,
    "mdp": {"family": "garnet", "states": 500, "actions": 4, "branching": 5, "discount": 0.9},
    "features": {"kind": "gaussian", "count": 20},
    "problem": {"temperature": 1.0, "p": 80},
}


def cases():
    """Each with the number of starts that lpmdp takes by default, which the scripts take too."""
    for pairs, count, starts in (12, 4, 32), (60, 6, 32), (200, 10, 32), (2000, 20, 5):
        mdp = examples.garnet(pairs // 4, 4, 3, 0.95, seed=77)
        yield "Garnet", Problem(mdp, features.gaussian(mdp, count, 78, True), 0.1), starts
    yield "two queues with lookahead", inputs.queues(), 5
    yield "squares on a grid", inputs.grid_squares(), 3


def certificate_rows():
    for name, problem, starts in cases():
        seconds, found = best_time(lambda problem=problem: certify(problem.replace()))
        scripts = {
            f"{label}, {starts} starts": partial(certifying.ratio, problem, script, starts)
            for label, script in (("Gauss-Newton", planning.gauss_newton), ("L-BFGS-B", planning.lbfgs))
        }
        baseline, its_seconds, excess = race(scripts, lambda end: end[1] / found.residual - 1, 1e-6)  # noqa: B023
        plain = partial(certifying.ratio, problem, planning.lbfgs, starts, conic.projection)
        plain_seconds = best_time(plain).seconds if name == "Garnet" else None
        notes = f"its residual is {excess:.0e} higher" * bool(excess > 1e-6)
        yield Row(inputs.title(name, problem), seconds, baseline, its_seconds, 1, notes, plain_seconds)


def certify_garnet(pairs):
    """The time, and the peak memory over that of the inputs. It needs a process of its own."""
    mdp = examples.garnet(pairs // 4, 4, 5, 0.95, seed=1)
    matrix, table = features.gaussian(mdp, 32, 2, constant=True), mdp.successors
    size = sum(array.nbytes for array in (matrix, mdp.rewards, table.data, table.indices, table.indptr))
    seconds = best_time(lambda: certify(Problem(mdp, matrix)), 0).seconds
    # The peak of `resource.getrusage` would include that of the parent process.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, 1024 * int(peak[1]) / size


def scale_row():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (tenth, _), (seconds, memory) = pool.map(certify_garnet, (100_000, 1_000_000))
    problem = inputs.garnet(1_000_000, 32)
    script = best_time(partial(certifying.ratio, problem, planning.gauss_newton, 2, fitting.lbfgs), 0)
    notes = f"{seconds / tenth:.0f} times as long as a tenth of it; memory {memory:.1f} times the inputs"
    return Row(inputs.title("Garnet", problem), seconds, "Gauss-Newton, 2 starts", script.seconds, 1, notes)


def global_rows():
    """How often each multistart finds the least residual, as branch and bound knows it."""
    problems = [inputs.small_problem(seed) for seed in FRESH_SEEDS]
    ours = best_time(lambda: [minimize_residual(problem).residual for problem in problems], 0)
    script = partial(certifying.least_residual, script=planning.lbfgs, starts=32)
    theirs = best_time(lambda: [planning.residual_of(problem, script(problem)) for problem in problems], 0)
    seconds, proofs = best_time(
        lambda: [minimize_residual(each, "global", time_limit=1) for each in problems], 0
    )
    least = np.min([ours.result, theirs.result, [proof.residual for proof in proofs]], axis=0)
    hits = [(np.array(found.result) <= least * (1 + 1e-4) + 1e-12).sum() for found in (ours, theirs)]
    job, notes = (
        f"least residual of {len(problems)} small problems",
        "finds the best known on {}, and it on {}",
    )
    yield Row(job, ours.seconds, "L-BFGS-B, 32 starts", theirs.seconds, 1, notes.format(*hits))
    proven = sum(proof.converged for proof in proofs)
    yield Row(
        "the same by the solver `global`", seconds, accuracy=f"{proven} are proven to 1e-4 within a second"
    )


def study_seconds(workers):
    with tempfile.TemporaryDirectory() as folder:
        return best_time(lambda: run_jobs(STUDY, folder, workers), 0).seconds


def rows():
    yield from certificate_rows()
    yield scale_row()
    yield from global_rows()
    with tempfile.TemporaryDirectory() as folder:
        certify(inputs.garnet(2000, 20)).save(path := Path(folder, "certificate.json"))
        yield Row("`verify`, 2,000 x 20", best_time(lambda: verify(path)).seconds)
    notes = f"{study_seconds(1):.3g} s on one worker"
    yield Row("a study of 300 Garnets, 2,000 x 20, on two workers", study_seconds(2), accuracy=notes)
