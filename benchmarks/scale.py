"""A certificate of a million pairs: its time against a tenth of the size, and its peak memory."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.timing import Row
from lpmdp import Problem, examples, features
from lpmdp.validation import certify


def certify_garnet(pairs):
    mdp = examples.garnet(pairs // 4, 4, 5, 0.95, seed=1)
    matrix = features.gaussian(mdp, 32, 2, constant=True)
    table = mdp.transitions
    inputs = sum(array.nbytes for array in (matrix, mdp.rewards, table.data, table.indices, table.indptr))
    start = time.perf_counter()
    verdict = certify(Problem(mdp, matrix)).theorem10.verdict
    return (
        time.perf_counter() - start,
        1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / inputs,
        verdict,
    )


def rows():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (small, _, _), (large, memory, verdict) = pool.map(certify_garnet, (100_000, 1_000_000))
    accuracy = f"{verdict}; the process peaks at {memory:.2f}x its inputs (target 4x)"
    yield Row("certificate, 1,000,000 x 32", "15 x the time of 100,000 x 32", large, 15 * small, 1, accuracy)
