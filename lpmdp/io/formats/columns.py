"""The headers that tables of transitions and logs use, and what their flags say about episodes' ends."""

import numpy as np

from lpmdp._labels import notice
from lpmdp.errors import InputError
from lpmdp.io.formats.records import Records
from lpmdp.typing import Array, Mask


def _headers(**columns: str) -> dict[str, list[str]]:
    return {name: others.split() for name, others in columns.items()}


PAIR = _headers(
    state="s states obs observation observations from source "
    "idstatefrom idstate from_state state_from current_state",
    action="a actions act idaction",
)
NEXT_STATE = _headers(
    next_state="next sp s' s_next next_states next_obs next_observation next_observations "
    "new_obs new_state obs_next state_next next_s to target successor idstateto to_state state_to"
)
REWARD = _headers(reward="r rewards rew")
PROBABILITY = _headers(probability="p prob pr probs probabilities transition_probability")
# `terminal` is a true end. `done` marks an episode's last step, which may be a time limit instead.
FLAGS = _headers(
    terminal="terminals terminated terminateds termination terminations terminates "
    "is_terminal absorbing is_absorbing",
    done="dones is_done done_flag end episode_end is_last last_step",
    not_done="not_dones not_terminal nonterminal masks",
    truncated="truncateds truncation truncations is_truncated timeout timeouts "
    "time_limit TimeLimit.truncated",
)
# These are 0 at an end, but tables use the same headers for other things.
FACTORS = _headers(mask="", discount="discounts gamma")

MISSING = {"NA", "nan", "NaN", "None", "null", "NULL"}


def given_numbers(table: Records, name: str) -> Array:
    """A column of numbers, with NaN where a cell is empty or holds a word for that."""
    if table.frame[name].dtype == bool:
        return table.flags(name).astype(float)
    if table.frame[name].dtype.kind != "O":
        return table.numbers(name, finite=False)
    codes, texts = table.texts(name)
    given = ~np.array([text in MISSING for text in texts])[codes]
    values = np.full(len(table), np.nan)
    values[given] = table.take(given).numbers(name, finite=False)
    return values


def zero_discounts(table: Records) -> Mask:
    """By row: whether the discount is 0. The other rows must agree, since a model has one discount."""
    discounts = given_numbers(table, "discount")
    others = discounts[np.nan_to_num(discounts) != 0]
    if len(others):
        rule = f"an earlier row gives another value, {others[0]:g}; only 0, which ends an episode, may differ"
        table.refuse("discount", (np.nan_to_num(discounts) != 0) & (discounts != others[0]), rule)
    return np.asarray(discounts == 0)


def with_factor_as_flag(table: Records, name: str, zeros: Mask) -> Records:
    """The table with a mask or a discount that is 0 at an end as the flag not_done, if the flags agree."""
    if not any(flag in table for flag in ("terminal", "done", "not_done")):
        return table.assign(not_done=~zeros)
    ends, stops = episode_ends(table)
    rule = "that ends the episode, but no flag of the row does; remove the column that does not mark the ends"
    table.refuse(name, zeros & ~stops, rule)
    if "terminal" in table or "not_done" in table or "truncated" in table:
        return table
    if not zeros.any() and ends.any():
        readings = f"{name} is never 0, so the rows that are done may be time limits, or true ends"
        raise InputError(f"{table.source}: {readings}; head that flag truncated or terminal")
    return table.assign(not_done=~zeros)


def with_mask_as_flag(table: Records) -> Records:
    """The table with a column mask, which is 0 at an end, read as a flag."""
    if "mask" not in table:
        return table
    table.refuse("mask", table.empty("mask"), "it must be 0 at an episode's end, and 1 elsewhere")
    return with_factor_as_flag(table, "mask", ~table.flags("mask"))


def with_discount_as_flag(table: Records) -> Records:
    """A log with a column discount read as a flag, unless it only states a discount factor."""
    if "discount" not in table:
        return table
    zeros, discounts = zero_discounts(table), given_numbers(table, "discount")
    is_flag = bool((zeros | (discounts == 1)).all())
    if not is_flag:
        notice("%s: the column discount is ignored, except that a 0 in it ends an episode", table.source)
    return with_factor_as_flag(table, "discount", zeros) if is_flag or zeros.any() else table


def episode_ends(table: Records) -> tuple[Mask, Mask]:
    """By row: whether the episode truly ends there, and whether it stops, perhaps at a time limit."""
    flags = {name: table.flags(name) for name in FLAGS if name in table}
    never = np.zeros(len(table), dtype=bool)
    stops = flags.get("done", never) | flags.get("truncated", never)
    not_done = ~flags["not_done"] if "not_done" in flags else None
    # Beside `done`, `not_done` is the mask of a backup, which only a true end switches off.
    if "terminal" in flags or (not_done is not None and "done" in flags):
        ends = flags["terminal"] if not_done is None or "terminal" in flags else not_done
    else:
        ends = flags.get("done", never if not_done is None else not_done) & ~flags.get("truncated", never)
    return ends, stops | ends | (never if not_done is None else not_done)


def lacks_next_state(table: Records) -> Mask:
    """By row: whether the next state is empty, or is R's or NumPy's word for that and no state's name."""
    if table.frame["next_state"].dtype.kind != "O":
        return table.empty("next_state")
    codes, texts = table.texts("next_state")
    words = {""} | (MISSING - set(table.texts("state")[1]) if MISSING & set(texts) else set())
    return np.asarray(np.array([text in words for text in texts])[codes])


def with_next_states(table: Records, lacking: Mask) -> Records:
    """Rows that need no next state get their own state in its place, so that every cell is a label."""
    if not lacking.any():
        return table
    states, next_states = (table.frame[name].to_numpy() for name in ("state", "next_state"))
    return table.assign(next_state=np.where(lacking, states, next_states))
