"""Reading models and logs, beside scripts that parse and index them but check nothing."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.timing import Row, best_time
from lpmdp import MDP, examples, load, load_transitions, sampling


def write_table(mdp: MDP, path: Path) -> None:
    """The five common columns and no others, as other programs write them."""
    entries = mdp.successors.tocoo()
    columns = {
        "idstatefrom": mdp.pair_states[entries.row],
        "idaction": mdp.pair_actions[entries.row],
        "idstateto": entries.col,
        "probability": entries.data,
        "reward": mdp.rewards[entries.row],
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def _plain_log(frame: pd.DataFrame) -> np.ndarray:
    """Number the states, the actions and the pairs that occur."""
    states = pd.factorize(pd.concat([frame["state"], frame["next_state"]]))[0][: len(frame)]
    actions, names = pd.factorize(frame["action"])
    return np.asarray(pd.factorize(states * len(names) + actions)[0])


def _log_rows(folder: Path) -> Iterator[Row]:
    data = sampling.offline(examples.garnet(states=2500, actions=4, branching=5), 2_000_000)
    names = np.array([f"s{state}" for state in range(2500)])
    columns = names[data.states], data.actions, data.rewards, names[data.next_states], data.next_states == 0
    frame = pd.DataFrame(dict(zip(["state", "action", "reward", "next_state", "done"], columns, strict=True)))
    frame.to_csv(folder / "log.csv", index=False)
    frame.to_parquet(folder / "log.parquet")
    for form, source, read in [
        ("CSV", folder / "log.csv", pd.read_csv),
        ("Parquet", folder / "log.parquet", pd.read_parquet),
        ("a DataFrame", frame, pd.DataFrame),
    ]:
        baseline = best_time(partial(lambda read, source: _plain_log(read(source)), read, source))[0]
        ours = best_time(partial(load_transitions, source))[0]
        yield Row(
            f"load a log of {len(frame):,} steps from {form}", ours, "pandas and factorize", baseline, 1
        )


def rows() -> Iterator[Row]:
    mdp = examples.garnet(states=250_000, actions=4, branching=5)
    with TemporaryDirectory() as folder:
        write_table(mdp, path := Path(folder) / "model.csv")
        baseline = best_time(lambda: len(pd.read_csv(path)), budget=5)[0]
        ours, loaded = best_time(lambda: load(path, mdp.discount), budget=5)
    error = max(abs(loaded.successors - mdp.successors).max(), np.abs(loaded.rewards - mdp.rewards).max())
    job = f"load a table of {mdp.successors.nnz:,} transitions"
    yield Row(job, ours, "pandas.read_csv", baseline, 1, f"largest error {error:.0e}")
    with TemporaryDirectory() as folder:
        yield from _log_rows(Path(folder))
