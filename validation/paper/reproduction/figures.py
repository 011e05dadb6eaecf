"""Figures 1 and 2 of the paper, on the showcase problem."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lpmdp import bounds, examples
from lpmdp._numerics.matrices import sup
from lpmdp.solvers.planning.optimum import solve
from lpmdp.solvers.pvi.iteration import projected_value_iteration
from lpmdp.solvers.residual.minimize import minimize_residual
from lpmdp.typing import Array
from lpmdp.validation.output.plotting import COLOURS, DASHES, new_figure
from lpmdp.validation.paper.reproduction.findings import EXPONENTS

_PVI_STEPS = 100
_STYLES = ("PSBRM, p = 80", "L2-SBRM", "L80-PVI", "L2-PVI", "PSBRM, p = 8", "PSBRM, p = 32")
_PANELS = {
    "figure2a": ("(a) Comparison of methods", ("L80-PVI", "L2-SBRM", "PSBRM, p = 80")),
    "figure2b": ("(b) L2-PVI and PSBRM", ("L2-PVI", "PSBRM, p = 80")),
    "figure2c": ("(c) The effect of p", ("L2-SBRM", "PSBRM, p = 8", "PSBRM, p = 32", "PSBRM, p = 80")),
}
FIGURES = "figure1", *_PANELS, "figure2"


def constant_figure() -> tuple[Figure, pd.DataFrame]:
    """Figure 1: C(p) for the six-state MDP, with the refined constant beside it."""
    problem = examples.showcase()
    mdp, weights = problem.mdp, problem.weights
    data = pd.DataFrame({"p": np.geomspace(50, 10_000, 200)})
    constants = (bounds.paper_constant(bounds.effective_rate(mdp.discount, weights, p)) for p in data["p"])
    data["constant"] = [constant.middle for constant in constants if constant]
    data["refined_constant"] = [bounds.refined_constants(mdp, weights, p)[1].middle for p in data["p"]]
    figure, (panel,) = new_figure()
    panel.loglog(data["p"], data["constant"], label="$C(p)$")
    panel.loglog(data["p"], data["refined_constant"], label="refined constant")
    panel.axhline(39, color="grey", linewidth=0.8, label=r"limit $(1+\gamma)/(1-\gamma) = 39$")
    panel.set(
        xlabel="$p$", ylabel="quasi-optimality constant", title=r"$\gamma = 0.95$, 12 pairs, uniform weights"
    )
    panel.legend(frameon=False)
    return figure, data


def error_curves() -> pd.DataFrame:
    """The sup error of each method after each iteration, from theta = 0. A finished run keeps its error."""
    optimum, curves = solve(examples.six_state(), 1.0).q, {}
    for p in EXPONENTS:
        problem, thetas = examples.showcase(p), list[Array]()
        minimize_residual(problem, "gradient", np.zeros(6), callback=thetas.append)
        name = "L2-SBRM" if p == 2 else f"PSBRM, p = {p}"
        curves[name] = pd.Series([sup(problem.features @ theta - optimum) for theta in thetas])
    table = pd.DataFrame(curves).ffill()
    for p in (2, 80):
        run = projected_value_iteration(examples.showcase(p), max_iterations=_PVI_STEPS)
        table[f"L{p}-PVI"] = pd.Series(run.history.errors())
    return table.rename_axis("iteration")


def _draw(panel: Any, curves: pd.DataFrame, name: str) -> pd.DataFrame:
    title, methods = _PANELS[name]
    shown = curves[list(methods)].dropna()
    for method in methods:
        style = _STYLES.index(method)
        panel.plot(shown[method], label=method, color=COLOURS[style], linestyle=DASHES[style % 4])
    panel.set(xlabel="iteration", ylabel=r"$\|Q - Q^*_\lambda\|_\infty$", title=title)
    panel.set_yscale("linear" if name == "figure2c" else "log")
    panel.legend(frameon=False, loc="upper right" if name == "figure2c" else "upper left")
    if name == "figure2a":  # on the scale of the diverging run, the other two cannot be told apart
        inset = panel.inset_axes((0.66, 0.17, 0.31, 0.24))
        for line in panel.lines[1:]:
            inset.plot(
                curves[line.get_label()], color=line.get_color(), linestyle=line.get_linestyle(), linewidth=1
            )
        inset.tick_params(labelsize=6, length=2, pad=1)
    return shown.reset_index()


def all_figures() -> Iterator[tuple[str, Figure, pd.DataFrame]]:
    """Each figure's name, picture and data. `figure2` has the three panels together."""
    yield "figure1", *constant_figure()
    curves = error_curves()
    together, panels = new_figure(3, width=3.7)
    for name, shared in zip(_PANELS, panels, strict=True):
        _draw(shared, curves, name)
        figure, (panel,) = new_figure()
        yield name, figure, _draw(panel, curves, name)
    yield "figure2", together, curves.reset_index()
