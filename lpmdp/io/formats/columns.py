"""The headers that tables of transitions and logs use, and what their flags say about episodes' ends."""

import numpy as np

from lpmdp.io.formats.records import Records
from lpmdp.typing import Mask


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


MISSING = {"NA", "nan", "NaN", "None", "null", "NULL"}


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
