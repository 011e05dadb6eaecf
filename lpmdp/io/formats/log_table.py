"""Logs: one row for each observed state, action, reward and next state."""

import os
import re
import unicodedata
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lpmdp._arguments.limits import check_size
from lpmdp._labels import Label, Labels, column_key, label_key, notice, parse_label
from lpmdp.errors import InputError
from lpmdp.io.formats import autoreset, columns, episodes, rlds, successions
from lpmdp.io.formats.records import Records, known_names
from lpmdp.io.formats.tables import header_names, held_columns, read_table
from lpmdp.typing import Indices, Mask

_REQUIRED = columns.PAIR | columns.REWARD
_OPTIONAL: dict[str, list[str]] = (
    columns.NEXT_STATE
    | columns.FLAGS
    | columns.FACTORS
    | columns.PROBABILITY
    | autoreset.HEADERS
    | {"count": ["counts", "frequency"]}
)


class Log(NamedTuple):
    """The rows of a log. Unless it `is_flagged`, nothing says which rows end an episode."""

    table: Records
    done: Mask
    lacks_next: Mask
    is_flagged: bool = True


def is_log(source: Any) -> bool:
    """Whether a table has neither the probabilities of a model nor its arrays."""
    model = columns.PROBABILITY | {"arrays": ["transitions", "transition", "lpmdp_format"]}
    found = header_names(source, _REQUIRED | columns.NEXT_STATE | model | {"step": ["t"]})
    return not found & set(model) and ("state" in found or "step" not in found)


def _read_columns(source: Any) -> Records:
    """The known columns of a log, under their own names. Those of RLDS are kept apart from other flags."""
    name, known = "the table", _REQUIRED | _OPTIONAL | rlds.HEADERS
    if isinstance(source, str | os.PathLike):
        name, held = str(source), held_columns(source)
        source = source if held is None else episodes.as_table(name, held, known | successions.ORDER)
    else:
        source = episodes.as_table(name, source, known | successions.ORDER)
    labels = "state", "action", "next_state", "episode", "env"
    given = read_table(source, _REQUIRED, _OPTIONAL | rlds.HEADERS | successions.ORDER, labels, name)
    check_size("samples", len(given), given.source)
    headers = list(given.frame.columns)
    if "next_state" in known_names(headers, _OPTIONAL):
        return given.select(known)
    for header in headers:
        if column_key(header) == "steptype":
            readings = f"beside {header!r}, a reward may be that of its own row's action or of the one before"
            raise InputError(f"{name}: {readings}; give each step one row, with a column next_state")
        if re.search("next|new|succ|prime|^s.*[12]$", column_key(header)):
            readings = f"the next state may be in the column {header!r}, or in the next row"
            raise InputError(f"{name}: {readings}; name that column next_state, or remove it")
    return given.select(known | successions.ORDER)


def read_log(source: Any, states: Labels | None = None) -> Log:
    """The steps of a log, each with a next state unless it ends its episode. `states` are a model's."""
    table, lasts = autoreset.by_environment(_read_columns(source))
    mode, filler = autoreset.stated_mode(table), np.zeros(len(table), dtype=bool)
    if rlds.is_rlds(table):
        mode = "disabled"
        table, filler = rlds.as_steps(table, lasts)
    else:
        if "is_last" in table or "is_terminal" in table:  # here they are other headers for done and terminal
            table = table.select(_REQUIRED | _OPTIONAL | successions.ORDER | {"is_first": []})
        table = columns.with_discount_as_flag(columns.with_mask_as_flag(table))
    ends, stops = columns.episode_ends(table)
    is_flagged = "next_state" not in table or any(name in table for name in columns.FLAGS)
    if mode == "nextstep":
        filler = autoreset.reset_rows(table, stops, lasts)
    if "next_state" in table:
        table, lacking = successions.with_given_next_states(table, stops | (lasts & is_flagged))
        if mode == "samestep":
            lacking |= stops
        elif mode is None:
            autoreset.doubt_resets(table, stops & ~lacking, ends, lasts)
    else:
        if mode is None:
            autoreset.doubt_resets_without_next_states(table, stops, lasts)
        table, lacking = successions.with_following_states(table, stops, lasts, filler)
    log = _only(Log(table, ends, lacking), ~filler)
    if is_flagged or states is not None:  # otherwise -1 ends the episode as any state does that is never left
        log = _ended_at_minus_one(log, stops[~filler], states)
    log = _in_given_order(_without_cut_steps(log))
    return log._replace(is_flagged=is_flagged or bool(log.done.any()))


def _only(log: Log, rows: Mask) -> Log:
    if rows.all():
        return log
    if not rows.any():
        raise InputError(f"{log.table.source}: no row has a next state, or ends its episode")
    return Log(log.table.take(rows), log.done[rows], log.lacks_next[rows])


def _ended_at_minus_one(log: Log, stops: Mask, states: Labels | None) -> Log:
    """A next state of -1 ends the episode, except at a time limit, where it stands for none."""
    marked = successions.leads_to_minus_one(log.table, states)
    if (marked & ~stops).any():
        notice("%s: a next state of -1 ends the episode", log.table.source)
    done = log.done | (marked & ~stops)
    # Without a model, -1 stays as the label of the state in which these episodes end.
    return Log(log.table, done, log.lacks_next | (marked & ~done if states is None else marked))


def _without_cut_steps(log: Log) -> Log:
    cut = log.lacks_next & ~log.done
    kept = _only(log, ~cut)
    if cut.any():
        first = log.table.place(int(cut.argmax()))
        notice("%s: steps that are cut off with no next state are left out, %d in all", first, cut.sum())
    return kept._replace(table=columns.with_next_states(kept.table, kept.lacks_next))


def _in_given_order(log: Log) -> Log:
    """Undo the grouping by environment, since methods that learn step by step depend on the order."""
    if "env" not in log.table:
        return log
    order = np.argsort(log.table.frame.index)
    return Log(replace(log.table, frame=log.table.frame.iloc[order]), log.done[order], log.lacks_next[order])


def _as_it_looks(text: str) -> Label:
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
