"""What Gymnasium's vector environments leave in a log when they begin a new episode by themselves.

In the mode next_step, the row after an episode's last step is the reset: it begins at the final observation,
pays 0, has no flag and leads to the new start. In the mode same_step, the last step itself shows that start
as its next state.
"""

from dataclasses import replace

import numpy as np

from lpmdp._labels import column_key, notice
from lpmdp.errors import InputError
from lpmdp.io.formats import columns
from lpmdp.io.formats.records import Records
from lpmdp.typing import Indices, Mask

HEADERS = {"autoreset": ["autoreset_mode"], "env": ["env_id", "env_index", "env_idx", "sub_env"]}
_MODES = "nextstep", "samestep", "disabled"
_MOST_ENVIRONMENTS = 4096
_SAY = (
    "add a column autoreset that holds next_step if the row after each episode is a reset, same_step if "
    "an episode's last row shows the next one's start, or disabled if every row is a true step"
)
_ADD_ENV = "if the rows of several environments alternate, number them in a column env"


def by_environment(table: Records) -> tuple[Records, Mask]:
    """The log with each environment's rows together and in their order, and the last row of each."""
    lasts = np.arange(len(table)) == len(table) - 1
    if "env" not in table:
        return table, lasts
    codes = table.labels("env")[1][0]
    order = np.argsort(codes, kind="stable")
    lasts[:-1] = np.diff(codes[order]) != 0
    return replace(table, frame=table.frame.iloc[order]), lasts


def stated_mode(table: Records) -> str | None:
    """The mode that the column autoreset names, as text or as Gymnasium's `AutoresetMode`."""
    if "autoreset" not in table:
        return None
    codes, texts = table.texts("autoreset")
    modes = np.array([column_key(text).removeprefix("autoresetmode") for text in texts])
    rule = "it must be next_step, same_step or disabled, and the same in every row"
    table.refuse("autoreset", (~np.isin(modes, _MODES) | (modes != modes[codes[0]]))[codes], rule)
    return str(modes[0])


def _codes(table: Records, rows: Indices, later: Indices) -> list[Indices]:
    """The next states of some rows and the states of later ones, numbered alike."""
    frame = table.frame[["state"]].iloc[later].assign(next_state=table.frame["next_state"].iloc[rows].array)
    return replace(table, frame=frame).labels("next_state", "state")[1]


def _is_continued(table: Records, rows: Indices) -> Mask:
    """For each of some rows, whether the next row begins in its next state."""
    if not len(rows):
        return np.zeros(0, dtype=bool)
    return np.asarray(np.equal(*_codes(table, rows, rows + 1)))


def _is_idle(table: Records, stops: Mask) -> Mask:
    return np.asarray((columns.given_numbers(table, "reward") == 0) & ~stops)


def reset_rows(table: Records, stops: Mask, lasts: Mask) -> Mask:
    """The resets of a log in the mode next_step. A row that cannot be one is refused."""
    resets = np.roll(stops & ~lasts, 1)
    rule = f"with autoreset next_step, the row after an episode is a reset, which %s; {_ADD_ENV}"
    table.refuse("reward", resets & ~_is_idle(table, stops), rule % "pays 0 and has no flag")
    if "next_state" in table:
        rows = np.flatnonzero(stops & ~lasts & ~columns.lacks_next_state(table))
        strays = np.zeros(len(table), dtype=bool)
        strays[rows + 1] = ~_is_continued(table, rows)
        table.refuse("state", strays, rule % "begins in its final state")
    return resets


def _alternating(table: Records, stops: Mask, idle: Mask) -> int | None:
    """How many environments with resets take turns in the rows around the first stop, if several do."""
    first = int(stops.argmax())
    rows = np.arange(max(first - _MOST_ENVIRONMENTS, 0), min(first + _MOST_ENVIRONMENTS + 1, len(table)))
    (next_states, states), stops, idle = _codes(table, rows, rows), stops[rows], idle[rows]
    if ((next_states[:-1] == states[1:]) | stops[:-1]).all():
        return None
    first -= int(rows[0])
    for count in np.flatnonzero((states[first:] == next_states[first]) & idle[first:]).tolist():
        fits = 1 < count <= len(rows) // 2 and (next_states[:-count] == states[count:]).all()
        if fits and idle[count:][stops[:-count]].all():
            return int(count)
    return None


def doubt_resets(table: Records, stops: Mask, ends: Mask, lasts: Mask) -> None:
    """Refuse a log with next states that looks as if it held resets, and does not say whether it does."""
    rows = np.flatnonzero(stops & ~lasts)
    if not len(rows) or "count" in table:
        return
    idle, continued = _is_idle(table, stops), _is_continued(table, rows)
    resets = continued & idle[rows + 1]
    count = None if "env" in table else _alternating(table, stops, idle)
    if count is not None:
        raise InputError(
            f"{table.source}: the rows look like those of {count} environments in turn, with a reset after "
            f"each episode; number the environments in a column env, and {_SAY}"
        )
    cut = ~ends[rows]
    # True ends that all lead to the log's first state show the next start, and not a final state.
    if resets.all() and (cut.any() or not np.equal(*_codes(table, rows, 0 * rows)).all()):
        raise InputError(
            f"{table.place(rows[0] + 1)}: the row after each episode begins in its final state and pays 0, "
            f"so it may be a step, or the reset of a Gymnasium vector environment; {_SAY}"
        )
    if resets.mean() > 0.5 or (cut.any() and continued[cut].all()):
        doubt = "episodes begin where the last one stopped, and every row is read as a true step"
        notice("%s: %s; %s", table.source, doubt, _SAY)


def doubt_resets_without_next_states(table: Records, stops: Mask, lasts: Mask) -> None:
    """Without next states a reset looks like any first step that pays 0, so it can only be named."""
    following = np.roll(stops & ~lasts, 1)
    if following.any() and "episode" not in table and _is_idle(table, stops)[following].all():
        doubt = "the row after each episode pays 0, as a reset does, and is read as a true step"
        notice("%s: %s; %s", table.source, doubt, _SAY)
