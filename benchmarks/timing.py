"""What every benchmark shares: a timer, and the row that it reports."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Row(NamedTuple):
    """One job beside its baseline. `target` is the least speed-up wanted, if one is set."""

    job: str
    baseline: str
    our_seconds: float
    baseline_seconds: float
    target: float | None = None
    accuracy: str = ""


def best_time(job: Callable[[], T], budget: float = 1.0) -> tuple[float, T]:
    """The least time over as many runs as fit in `budget` seconds, and the job's result."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result
