"""Certificates in a study: against a plain script, and on two workers against one."""

import tempfile

from benchmarks.baselines import lbfgs_on_log_residual, plain_projection, scaled_norm, soft_value_iteration
from benchmarks.timing import Row, best_time
from lpmdp.validation import read_results
from lpmdp.validation.studies.builder import JobBuilder
from lpmdp.validation.studies.plan import Plan
from lpmdp.validation.studies.runner import run_jobs
from lpmdp.validation.studies.study_file import read_study

STUDY = {
    "instances": 300,
    "mdp": {"family": "garnet", "states": 500, "actions": 4, "branching": 5, "discount": 0.9},
    "features": {"kind": "gaussian", "count": 20},
    "problem": {"temperature": 1.0, "p": 80},
}


def plain_ratio(problem):
    q = soft_value_iteration(problem.mdp, problem.temperature)
    best, found = plain_projection(q, problem.features, problem.p), lbfgs_on_log_residual(problem)
    error, best_error = (scaled_norm(problem.features @ theta - q, problem.p) for theta in (found, best))
    return error / best_error


def run(workers):
    with tempfile.TemporaryDirectory() as folder:
        run_jobs(STUDY, folder, workers)
        return read_results(folder)


def rows():
    study, count = read_study(STUDY), STUDY["instances"]
    problems = [
        JobBuilder(study).problem(Plan(study).cells[0]._replace(instance=index)) for index in range(5)
    ]
    plain_seconds, ratios = best_time(lambda: [plain_ratio(problem) for problem in problems])
    (one, table), (two, _) = best_time(lambda: run(1)), best_time(lambda: run(2))
    accuracy = f"ratios differ by {(table['ratio'][:5] - ratios).abs().max():.0e}"
    yield Row(
        "one certificate in a study, 2,000 x 20, p = 80",
        "plain script",
        one / count,
        plain_seconds / 5,
        8,
        accuracy,
    )
    yield Row(f"{count} of them on two workers, start-up included", "one worker", two, one, 1.7)
