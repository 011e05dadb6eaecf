"""Logs in the RLDS convention, where an episode's last row holds only the final observation."""

import numpy as np

from lpmdp._labels import listed, notice
from lpmdp.errors import InputError
from lpmdp.io.formats import columns
from lpmdp.io.formats.records import Records
from lpmdp.typing import Mask

HEADERS: dict[str, list[str]] = {"is_first": [], "is_last": [], "is_terminal": []}
_AS_STEPS = "if they are steps, head the flags done and terminal"


def _flags(table: Records, name: str) -> Mask:
    return table.flags(name) if name in table else np.zeros(len(table), dtype=bool)


def _pays(table: Records) -> Mask:
    return np.asarray(np.nan_to_num(columns.given_numbers(table, "reward")) != 0)


def is_rlds(table: Records) -> bool:
    """Whether a log follows RLDS. One that has only some of its marks, and fits both ways, is refused."""
    has_first, has_next = "is_first" in table, "next_state" in table
    if has_first and not has_next and not any(name in table for name in (*columns.FLAGS, "mask")):
        return True
    marks = [name for name in ("is_last", "is_terminal") if name in table]
    if marks and (has_first or not has_next):
        marked = _flags(table, "is_last") | _flags(table, "is_terminal")
        if marked.any() and not _pays(table)[marked].any():
            raise InputError(
                f"{table.place(int(marked.argmax()))}: the rows marked by {listed(marks)} pay nothing, so "
                f"they may be steps, or hold only a final observation as in RLDS; {_AS_STEPS}, and for "
                "RLDS give a column is_first, and no next states or other flags"
            )
    return False


def as_steps(table: Records, breaks: Mask) -> tuple[Records, Mask]:
    """The log with each end flagged on the step that leads to it, and the rows that are no steps.

    `breaks` marks the rows that the next row cannot continue, whatever the flags say.
    """
    before_first, terminal = np.roll(table.flags("is_first"), -1), _flags(table, "is_terminal")
    final = table.flags("is_last") if "is_last" in table else before_first | breaks
    rule = "in RLDS it is true just after each row is_last, so keep each episode's rows together and complete"
    table.refuse("is_first", np.roll((final != before_first) & ~breaks, 1), rule)
    table.refuse("is_terminal", terminal & ~final, "in RLDS only the last row of an episode can be terminal")
    ends = np.roll(terminal, -1) & ~breaks
    if "discount" in table:
        zeros = columns.zero_discounts(table.take(~final)) if not final.all() else ends[:0]
        stopped = np.zeros(len(table), dtype=bool)
        stopped[~final] = zeros
        if "is_terminal" in table:
            rule = "that ends the episode, but the next row is not terminal; mend one of the two columns"
            table.refuse("discount", stopped & ~ends & ~breaks, rule)
        else:
            rule = "that ends the episode, but the next row is not its last"
            table.refuse("discount", stopped & ~np.roll(final, -1) & ~breaks, rule)
        ends |= stopped
    elif "is_last" in table and "is_terminal" not in table and final.any():
        readings = "an episode may end at is_last, or be cut off there"
        raise InputError(f"{table.source}: {readings}; say which in a column is_terminal")
    # A row that is only cut off may hold a true reward, but it has no next state to learn from.
    is_over = terminal | np.roll(ends, 1)
    if "discount" in table:
        is_over |= columns.given_numbers(table, "discount") == 0
    rule = f"in RLDS the last row of an episode is no step, so set such rewards to 0; {_AS_STEPS}"
    table.refuse("reward", final & is_over & _pays(table), rule)
    notice("%s: as in RLDS, the last row of each episode gives only its final state", table.source)
    return table.without(*HEADERS, "discount").assign(terminal=ends), final
