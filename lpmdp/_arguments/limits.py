"""Size limits. Each is checked before the memory that it guards is taken."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lpmdp.errors import InputError, TooLargeError

LIMITS = {
    "state-action pairs": 20_000_000,
    "transitions": 200_000_000,
    "array entries": 500_000_000,
    "coupled features": 10_000,
    "samples": 200_000_000,
    "file bytes": 4_000_000_000,
    "searched numbers": 200_000,
    "worker processes": 4096,
    "study cells": 1_000_000,
    "study rows": 10_000_000,
}


def check_size(kind: str, size: float, subject: str) -> None:
    """Refuse `subject` if it needs more of `kind` than the limit."""
    if size > LIMITS[kind]:
        amount = f"{int(size):,}" if size < 1e18 else "over 1e18"
        raise InputError(f"{subject}: {amount} {kind} is above the limit of {LIMITS[kind]:,}")


def _container_limits(root: Path = Path("/")) -> Iterator[int]:
    """The limits of this process's control group on Linux, and of each group around it."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.is_file() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # no such file, or no limit
                yield int((root / f"sys/fs/cgroup/{controllers}{folder}" / name).read_text())


def memory_size() -> int:
    """The bytes that this process can have: the machine's memory, or a limit on it or on its container."""
    import psutil

    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return int(min(psutil.virtual_memory().total, limit if limit > 0 else math.inf, *_container_limits()))


def check_memory(needed: float, subject: str) -> None:
    """Refuse work whose memory is known beforehand, if this machine does not have it."""
    if needed > 1e8 and needed > (size := memory_size()):
        raise TooLargeError(
            f"{subject} would take about {needed / 1e9:,.1f} GB of memory, and there are {size / 1e9:.1f} GB"
        )
