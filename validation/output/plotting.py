"""The look that all figures share, and the plot of a PVI run. No pyplot, so no screen is needed."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lpmdp._arguments.checks import as_choice, require
from lpmdp.io.formats.writing import writing
from lpmdp.solvers.pvi.iteration import Iteration

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")


def new_figure(
    columns: int = 1, rows: int = 1, width: float = 4.2, height: float = 3.1
) -> tuple[Figure, list[Any]]:
    """A figure and its panels, each of the given size in inches."""
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).ravel())
    for panel in panels:
        panel.set_prop_cycle(color=list(COLOURS * 4), linestyle=list(DASHES * 7))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25, linewidth=0.5)
    return figure, panels


def check_picture_path(path: Path) -> None:
    """Refuse a picture's name before any work is done for it."""
    as_choice(f"the ending of {path.name}", path.suffix.lower(), (".png", ".pdf", ".svg"))


def save_picture(figure: Figure, path: Path, dpi: int) -> None:
    """Write a figure in the format that the file's ending names."""
    with writing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=dpi)


def plot_iteration(run: Iteration) -> Figure:
    """Draw the error, the residual, the step and the expansion factor of projected value iteration.

    Parameters
    ----------
    run : Iteration
        The result of `projected_value_iteration`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, with two panels.
    """
    require("run", run, Iteration)
    history = run.history
    figure, (sizes, factors) = new_figure(2)
    steps = np.arange(len(history) + 1)
    sizes.plot(steps, history.errors("weighted"), label="error")
    sizes.plot(steps[:-1], history.residuals, label="residual")
    sizes.plot(steps[:-1], history.steps, label="step")
    sizes.set(xlabel="iteration", ylabel=f"weighted norm, p = {history.problem.p:g}")
    sizes.set_yscale("log" if history.steps.any() else "linear")
    sizes.legend(frameon=False)
    factors.plot(steps[1:-1], history.expansions)
    factors.axhline(1, color="grey", linewidth=0.8)
    factors.set(xlabel="iteration", ylabel="step / previous step")
    figure.suptitle(f"Projected value iteration: {run.diagnosis} after {run.iterations:,} steps")
    return figure
