"""Size limits. Each is checked before the memory that it guards is taken."""

from lpmdp.errors import InputError

LIMITS = {
    "state-action pairs": 20_000_000,
    "transitions": 200_000_000,
    "array entries": 500_000_000,
    "coupled features": 10_000,
    "samples": 200_000_000,
    "file bytes": 4_000_000_000,
    "searched numbers": 200_000,
    "study rows": 10_000_000,
}


def check_size(kind: str, size: float, subject: str) -> None:
    """Refuse `subject` if it needs more of `kind` than the limit."""
    if size > LIMITS[kind]:
        raise InputError(f"{subject}: {int(size):,} {kind} is above the limit of {LIMITS[kind]:,}")
