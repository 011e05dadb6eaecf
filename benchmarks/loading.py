"""Reading a transition table into a validated model, beside only parsing it with pandas."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.timing import Row, best_time
from lpmdp import MDP, examples, load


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


def rows() -> Iterator[Row]:
    mdp = examples.garnet(states=250_000, actions=4, branching=5)
    with TemporaryDirectory() as folder:
        write_table(mdp, path := Path(folder) / "model.csv")
        baseline = best_time(lambda: len(pd.read_csv(path)), budget=5)[0]
        ours, loaded = best_time(lambda: load(path, mdp.discount), budget=5)
    error = max(abs(loaded.successors - mdp.successors).max(), np.abs(loaded.rewards - mdp.rewards).max())
    job = f"load a table of {mdp.successors.nnz:,} transitions"
    yield Row(job, "pandas.read_csv", ours, baseline, target=0.5, accuracy=f"largest error {error:.0e}")
