"""Where each row of a log leads: to the state in its column, to that of the next row, or to an end."""

from typing import Any

import numpy as np

from lpmdp._labels import Labels, find_labels, notice, whole_number
from lpmdp._model_data import ENDED
from lpmdp.io.formats import columns
from lpmdp.io.formats.records import Records
from lpmdp.typing import Mask

# These are needed only to tell which row follows which.
ORDER = {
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


def _last_steps(table: Records, stops: Mask) -> Mask:
    """The rows that the next row does not continue."""
    last, rule = (
        stops.copy(),
        "the next row gives the next state, so sort by episode and step, and leave none out",
    )
    if "is_first" in table:
        last[:-1] |= table.flags("is_first")[1:]
    if "episode" in table:
        numbers = table.labels("episode")[1][0]
        if "env" in table:  # each may count its own episodes
            numbers = numbers + (numbers.max() + 1) * table.labels("env")[1][0]
        starts = np.diff(numbers, prepend=-1) != 0
        returns = starts.copy()
        returns[np.unique(numbers, return_index=True)[1]] = False
        table.refuse("episode", returns, rule)
        last[:-1] |= starts[1:]
    if "step" in table:
        gaps = np.diff(table.numbers("step"))
        last[:-1] |= (gaps < 0) & ("episode" not in table)
        stride = gaps[gaps > 0].min(initial=np.inf)
        table.refuse("step", np.append(False, ~last[:-1] & ~np.isclose(gaps, stride)), rule)
    return last


def with_given_next_states(table: Records, stops: Mask) -> tuple[Records, Mask]:
    """The table with a label in every cell of next_state, and the rows that had none."""
    lacking = columns.lacks_next_state(table)
    rule = "the episode may end there or be cut off; say which in a column terminated or truncated"
    table.refuse("next_state", lacking & ~stops, rule)
    return columns.with_next_states(table, lacking), lacking.copy()


def with_following_states(table: Records, stops: Mask, lasts: Mask, filler: Mask) -> tuple[Records, Mask]:
    """Each row leads to the state of the next. A row that is `filler` holds only an episode's final state."""
    notice("%s: there is no column next_state, so each row leads to the state of the next", table.source)
    before_filler = np.roll(filler, -1) & ~filler & ~lasts
    lacking = _last_steps(table, stops | lasts | filler | before_filler)
    table = table.assign(next_state=np.roll(table.frame["state"].to_numpy(), -1))
    if before_filler.any():
        lacking[~filler] &= ~before_filler[~filler] | columns.lacks_next_state(table.take(~filler))
    return table, lacking


def _negatives(table: Records, name: str) -> Any:
    """The labels of a column that are negative integers, and 0 or more in place of the others."""
    if table.frame[name].dtype.kind in "iuf":
        return table.frame[name].to_numpy()
    codes, texts = table.texts(name)
    return np.array([text.startswith("-") and (whole_number(text) or 0) for text in texts], dtype=float)[
        codes
    ]


def leads_to_minus_one(table: Records, states: Labels | None) -> Mask:
    """By row: whether the next state is -1, where that is no state of the log or of the model."""
    next_states = _negatives(table, "next_state")
    marked = np.asarray(next_states == ENDED)
    if not marked.any():
        return marked
    if states is None:
        is_state = (_negatives(table, "state") < 0).any() or (next_states < ENDED).any()
    else:
        is_state = find_labels([ENDED], states)[0] >= 0
    return np.zeros_like(marked) if is_state else marked
