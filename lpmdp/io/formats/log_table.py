"""Logs: one row for each observed state, action, reward and next state."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from lpmdp._arguments.limits import check_size
from lpmdp._labels import Labels, column_key, label_key, notice, parse_label
from lpmdp.errors import InputError
from lpmdp.io.formats import columns
from lpmdp.io.formats.records import Records, known_names
from lpmdp.io.formats.tables import header_names, read_table
from lpmdp.typing import Indices, Mask

_REQUIRED = columns.PAIR | columns.REWARD
_OPTIONAL: dict[str, list[str]] = (
    columns.NEXT_STATE | columns.FLAGS | columns.PROBABILITY | {"count": ["counts", "frequency"]}
)
# These are needed only to tell which row follows which.
_ORDER = {
    "episode": [
        "episodes",
        "ep",
        "episode_id",
        "eps_id",
        "episode_index",
        "trajectory",
        "trajectory_id",
        "traj",
    ],
    "step": ["steps", "t", "timestep"],
}


class Log(NamedTuple):
    """The rows of a log. `done` is None if nothing says which rows end an episode."""

    table: Records
    done: Mask | None
    lacks_next: Mask


def is_log(source: Any) -> bool:
    """Whether a table has neither the probabilities of a model nor its arrays."""
    model = columns.PROBABILITY | {"arrays": ["transitions", "transition", "lpmdp_format"]}
    found = header_names(source, _REQUIRED | columns.NEXT_STATE | model | {"step": ["t"]})
    return not found & set(model) and ("state" in found or "step" not in found)


def read_log(source: Any) -> Log:
    """The rows of a log, each with a next state unless it ends its episode."""
    given = read_table(source, _REQUIRED, _OPTIONAL | _ORDER, ("state", "action", "next_state", "episode"))
    check_size("samples", len(given), given.source)
    headers = list(given.frame.columns)
    has_next = "next_state" in known_names(headers, _OPTIONAL)
    if not has_next and (
        like := [h for h in headers if re.search("next|new|succ|prime|^s.*[12]$", column_key(h))]
    ):
        readings = f"the next state may be in the column {like[0]!r}, or in the next row"
        raise InputError(f"{given.source}: {readings}; name that column next_state, or remove it")
    table = given.select({**_REQUIRED, **_OPTIONAL, **({} if has_next else _ORDER)})
    ends, stops = columns.episode_ends(table)
    is_flagged = any(name in table for name in columns.FLAGS)
    if has_next:
        lacking = columns.lacks_next_state(table)
        stops[-1] |= is_flagged
        rule = "the episode may end there or be cut off; say which in a column terminated or truncated"
        table.refuse("next_state", lacking & ~stops, rule)
    else:
        lacking = _last_steps(table, stops)
        table = table.assign(next_state=np.roll(table.frame["state"].to_numpy(), -1))
        notice("%s: there is no column next_state, so each row leads to the state of the next", table.source)
    table = columns.with_next_states(table, lacking)
    if (cut := lacking & ~ends).any():
        if cut.all():
            raise InputError(f"{table.source}: no row has a next state, or ends its episode")
        first = table.place(int(cut.argmax()))
        notice("%s: steps that are cut off with no next state are left out, %d in all", first, cut.sum())
        table, ends, lacking = table.take(~cut), ends[~cut], lacking[~cut]
    return Log(table, ends if is_flagged or not has_next else None, lacking)


def _last_steps(table: Records, stops: Mask) -> Mask:
    """The rows that the next row does not continue."""
    last, rule = (
        stops.copy(),
        "the next row gives the next state, so sort by episode and step, and leave none out",
    )
    last[-1] = True
    if "episode" in table:
        episodes = table.labels("episode")[1][0]
        starts = np.diff(episodes, prepend=-1) != 0
        returns = starts.copy()
        returns[np.unique(episodes, return_index=True)[1]] = False
        table.refuse("episode", returns, rule)
        last[:-1] |= starts[1:]
    if "step" in table:
        gaps = np.diff(table.numbers("step"))
        last[:-1] |= (gaps < 0) & ("episode" not in table)
        stride = gaps[gaps > 0].min(initial=np.inf)
        table.refuse("step", np.append(False, ~last[:-1] & ~np.isclose(gaps, stride)), rule)
    return last


def _as_it_looks(text: str) -> int | str:
    return parse_label(unicodedata.normalize("NFC", text))


def coded(table: Records, names: tuple[str, ...], match_case: bool | None) -> tuple[Labels, list[Indices]]:
    """Labels and codes. Nothing in a log shows whether Low and low are one label, so the caller must say."""
    labels, codes = table.labels(*names, key=_as_it_looks if match_case else label_key)
    if match_case is None and len((exact := table.labels(*names, key=_as_it_looks))[0]) > len(labels):
        spelling = np.zeros(len(labels), dtype=int)
        for loose, spelled in reversed(list(zip(codes, exact[1], strict=True))):
            spelling[loose[::-1]] = spelled[::-1]
        rule = "another row spells it otherwise; mend it, or give match_case (--match-case or --ignore-case)"
        for name, loose, spelled in zip(names, codes, exact[1], strict=True):
            table.refuse(name, spelling[loose] != spelled, rule)
    first: dict[str, object] = {}
    for label in labels if isinstance(labels, tuple) else ():
        if label in columns.MISSING:
            notice("%s: %r is read as a label, and not as a missing value", table.source, label)
        if first.setdefault(key := unicodedata.normalize("NFKC", str(label)).rstrip("."), label) != label:
            notice("%s: %r and %r look alike, but are read as two labels", table.source, first[key], label)
    return labels, codes


def sample_rows(table: Records, pairs: Indices) -> Indices | slice:
    """The row of each sample. A column of counts repeats rows; a model's table is refused."""
    if "probability" in table:  # a log may hold the probabilities of the action taken, which do not sum to 1
        totals = np.bincount(np.unique(pairs, return_inverse=True)[1], table.numbers("probability"))
        if np.abs(totals - 1).max() < 1e-3:
            raise InputError(
                f"{table.source}: each pair's probabilities sum to 1, so this is a model, not a log"
            )
        notice("%s: these columns are ignored: 'probability'", table.source)
    if "count" not in table:
        return slice(None)
    counts = table.numbers("count")
    table.refuse("count", (counts < 1) | (counts != np.floor(counts)), "it must be a whole number above 0")
    check_size("samples", np.minimum(counts, 1e18).sum(), table.source)
    return np.repeat(np.arange(len(table)), counts.astype(np.int64))
