"""What every benchmark shares: a timer, a race among scripts, and the row that they report."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

_deadline = math.inf


class Timed(NamedTuple):
    """The least time of a job, and its result."""

    seconds: float
    result: Any


class Row(NamedTuple):
    """One job beside its strongest baseline, and beside plain CVXPY. `target` is the least ratio wanted."""

    job: str
    seconds: float
    baseline: str = ""
    baseline_seconds: float | None = None
    target: float | None = None
    accuracy: str = ""
    cvxpy_seconds: float | None = None


def best_time(job: Callable[[], Any], budget: float = 0.5) -> Timed:
    """The least time over as many runs as fit in `budget` seconds."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return Timed(min(times), result)


def seconds_left() -> float:
    """For a script in a race, which must call this now and then. It raises when the script has lost."""
    if (left := _deadline - time.perf_counter()) <= 0:
        raise TimeoutError
    return min(left, 1e6)


def race(
    scripts: dict[str, Callable[[], Any]], error: Callable[[Any], float], allowed: float, limit: float = 60.0
) -> tuple[str, float, float]:
    """The name, time and error of the fastest script whose error is allowed, or else of the most accurate."""
    global _deadline
    found = []
    for name, script in scripts.items():
        _deadline = time.perf_counter() + limit
        try:
            first = best_time(script, 0)
        except TimeoutError:
            continue
        finally:
            _deadline = math.inf
        seconds = min(first.seconds, best_time(script).seconds if first.seconds < 0.5 else math.inf)
        found.append((name, seconds, error(first.result)))
        if found[-1][2] <= allowed:
            limit = min(limit, 2 * first.seconds + 0.1)
    return min(found, key=lambda entry: (max(entry[2], allowed), entry[1]))
