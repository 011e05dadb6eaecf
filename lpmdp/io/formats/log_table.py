"""Logs: one row for each observed state, action, reward and next state."""

from pathlib import Path

import numpy as np

from lpmdp._arguments.limits import check_size
from lpmdp._model_data import Labels
from lpmdp.errors import InputError
from lpmdp.io.formats.delimited import Records, read_table
from lpmdp.io.formats.dialects import find_header, read_head, reading
from lpmdp.io.formats.model_table import OPTIONAL as MODEL_OPTIONAL
from lpmdp.io.formats.model_table import REQUIRED as MODEL_REQUIRED
from lpmdp.typing import Indices

REQUIRED = {
    "state": (*MODEL_REQUIRED["state"], "obs", "observation"),
    "action": MODEL_REQUIRED["action"],
    "reward": MODEL_REQUIRED["reward"],
    "next_state": (*MODEL_REQUIRED["next_state"], "next_obs", "next_observation", "new_state"),
}
OPTIONAL = {
    "terminal": MODEL_OPTIONAL["terminal"],
    "probability": MODEL_REQUIRED["probability"],
    "count": ("counts", "frequency", "times"),
}


def is_log(path: Path) -> bool:
    """Whether a file has the columns of a log, and not the probabilities of a model."""
    try:
        with reading(path):
            return "probability" not in find_header(path, read_head(path), REQUIRED, OPTIONAL).names
    except InputError:
        return False


def read_log(path: Path) -> Records:
    """The rows of a log. Other columns, such as an episode or a time, are left alone."""
    table = read_table(path, REQUIRED, OPTIONAL, labels=("state", "action", "next_state"))
    check_size("samples", len(table), str(path))
    return table


def coded(table: Records, names: tuple[str, ...], match_case: bool | None) -> tuple[Labels, list[Indices]]:
    """Labels and codes. Nothing in a log shows whether Low and low are one label, so the caller must say."""
    labels, codes = table.labels(*names, exact=bool(match_case))
    if match_case is None and len((exact := table.labels(*names, exact=True))[0]) > len(labels):
        spelling = np.zeros(len(labels), dtype=int)
        for loose, spelled in reversed(list(zip(codes, exact[1], strict=True))):
            spelling[loose[::-1]] = spelled[::-1]
        rule = "another row spells it otherwise; mend it, or give match_case (--match-case or --ignore-case)"
        for name, loose, spelled in zip(names, codes, exact[1], strict=True):
            table.refuse(name, spelling[loose] != spelled, rule)
    return labels, codes


def sample_rows(table: Records, pairs: Indices) -> Indices:
    """The row of each sample. A column of counts repeats rows; a model's table is refused."""
    if "probability" in table:  # a log may hold the probabilities of the action taken, which do not sum to 1
        totals = np.bincount(np.unique(pairs, return_inverse=True)[1], table.numbers("probability"))
        if np.abs(totals - 1).max() < 1e-3:
            raise InputError(
                f"{table.path}: each pair's probabilities sum to 1, so this is a model, not a log"
            )
    if "count" not in table:
        return np.arange(len(table))
    counts = table.numbers("count")
    table.refuse("count", (counts < 1) | (counts != np.floor(counts)), "it must be a whole number above 0")
    check_size("samples", np.minimum(counts, 1e18).sum(), str(table.path))
    return np.repeat(np.arange(len(table)), counts.astype(np.int64))
