"""Write the reproduction to a folder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import pandas as pd

from lpmdp._arguments.checks import as_count
from lpmdp._arguments.limits import check_size
from lpmdp.examples.theory import SHOWCASE_SEED
from lpmdp.io.formats.writing import check_own_files, not_ours, write_text
from lpmdp.validation.output.display import Displayed, Heading, Part, Table, to_text
from lpmdp.validation.output.plotting import save_picture
from lpmdp.validation.paper.reproduction.figures import FIGURES, all_figures
from lpmdp.validation.paper.reproduction.findings import FINDINGS, all_findings, settings
from lpmdp.validation.workers.cores import as_workers

_PICTURES = "pdf", "png"


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Displayed):
    """How often the paper's findings hold.

    Attributes
    ----------
    counts : pandas.DataFrame
        For each kind of features and temperature, the number of seeds on which each finding holds.
    seeds : int
        The number of seeds tried.
    """

    counts: pd.DataFrame
    seeds: int

    def parts(self) -> list[Part]:
        header = [
            "finding",
            *(f"{kind}, temperature {temperature:g}" for kind, temperature in self.counts.index),
        ]
        return [
            Heading("The paper's experiment"),
            "The paper gives no features, temperature or step size. The figures use temperature 1 and "
            f"Gaussian features with seed {SHOWCASE_SEED}, selected because it shows all five findings. "
            f"Of {self.seeds} feature seeds, each finding holds on this many:",
            Table(header, [[text, *self.counts[name].tolist()] for name, text in FINDINGS.items()]),
        ]


def _check_folder(out: Path) -> None:
    """A picture is ours if our data stand beside it, since those are written first."""
    data = {f"{name}.csv": r"p,constant,refined_constant|iteration,[^\n]*(SBRM|PVI)" for name in FIGURES}
    counts = dict.fromkeys(
        ["findings.csv", "frequencies.csv"], rf"features,temperature,[^\n]*{next(iter(FINDINGS))}"
    )
    check_own_files(out, data | counts | {"README.txt": r"The paper's experiment\s+The paper gives no"})
    for picture in (out / f"{name}.{ending}" for name in FIGURES for ending in _PICTURES):
        if picture.is_file() and not picture.with_suffix(".csv").is_file():
            raise not_ours(picture)


def reproduce(
    out: str | Path,
    seeds: int = 100,
    workers: int | None = None,
    full: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Reproduction:
    """Draw the paper's figures, and count how often each of its findings holds over random features.

    Parameters
    ----------
    out : str or Path
        The folder for Figures 1 and 2, as PDF, PNG and CSV, and for the counts.
    seeds : int, default 100
        The number of seeds for the features.
    workers : int, optional
        The number of processes. None uses one per core.
    full : bool, default False
        Whether to count with uniform features and at temperature 0.1 too.
    progress : callable, optional
        Called with the amount of work done and its total.

    Returns
    -------
    Reproduction
        The counts.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Section VII.
    """
    out, seeds = Path(out), as_count("seeds", seeds)
    check_size("study cells", seeds, "seeds")
    workers = as_workers(workers)
    _check_folder(out)
    out.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
        for name, figure, data in all_figures():
            write_text(out / f"{name}.csv", data.to_csv(index=False))
            for ending in _PICTURES:
                save_picture(figure, out / f"{name}.{ending}", dpi=200)
    rows = []
    try:
        for row in all_findings(seeds, full, workers):
            rows.append(row)
            if progress:
                progress(len(rows), seeds * len(settings(full)))
    finally:
        rows.sort(key=lambda row: (row["features"], row["temperature"], row["seed"]))
        if rows:
            write_text(out / "findings.csv", pd.DataFrame(rows).to_csv(index=False))
    counts = pd.DataFrame(rows).groupby(["features", "temperature"], sort=False)[list(FINDINGS)].sum()
    write_text(out / "frequencies.csv", counts.to_csv())
    result = Reproduction(counts, seeds)
    write_text(out / "README.txt", to_text(result.parts()) + "\n")
    return result
