"""JSON that every parser reads."""

import math
from typing import Any


def plain(value: Any) -> Any:
    """A value that strict JSON can hold: NaN is null, and infinities are "inf" and "-inf"."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
