"""The largest share of each built-in bound, by search and on random models. It redraws docs/tightness.png."""

import itertools
import math
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from lpmdp import Problem, bounds, examples, features
from lpmdp.validation import certify, search
from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.output.plotting import COLOURS, new_figure, save_picture

NAMES, DISCOUNTS, EXPONENTS = ("theorem10", "theorem11", "refined"), (0.5, 0.9, 0.99), (2, 8, 32, 128, 1000)
BUDGET, GARNETS = 6000, 300


def on_garnets(discount, p):
    rng, shares = np.random.default_rng(0), []
    for _ in range(GARNETS):
        states = int(rng.integers(2, 9))
        mdp = examples.garnet(states, 2, int(rng.integers(1, min(states, 3) + 1)), discount, rng)
        found = certify(Problem(mdp, features.gaussian(mdp, 2, rng, constant=rng.random() < 0.5), p=p))
        shares.append([getattr(found, name).share for name in NAMES])
    return dict(zip(NAMES, np.fmax.reduce(shares), strict=True))


def by_search(name, discount, p):
    if name != "refined" and p <= bounds.threshold(discount, np.ones(2)):
        return math.nan
    check = search(name, discount=discount, p=p, budget=BUDGET).check
    assert check.verdict != "violated", (name, discount, p)
    return check.share


def draw(searched, random):
    figure, panels = new_figure(3, width=3.6, height=3.2)
    for panel, name in zip(panels, NAMES, strict=True):
        for colour, marker, discount in zip(COLOURS, "os^", DISCOUNTS, strict=False):
            style = {"color": colour, "marker": marker}
            line = [searched[name, discount, p] for p in EXPONENTS]
            panel.plot(EXPONENTS, line, linestyle="-", label=f"discount {discount}, search", **style)
            line = [random[discount, p][name] for p in EXPONENTS]
            panel.plot(
                EXPONENTS,
                line,
                linestyle=":",
                fillstyle="none",
                label=f"discount {discount}, random",
                **style,
            )
        panel.set(xscale="log", ylim=(0, 1.03), xlabel="p", title=BOUNDS[name].title)
        panel.set_xticks(EXPONENTS, map(str, EXPONENTS))
        panel.minorticks_off()
    panels[0].set_ylabel("largest share")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    save_picture(figure, Path(__file__).parent.parent / "docs" / "tightness.png", dpi=110)


def table():
    cells = list(itertools.product(DISCOUNTS, EXPONENTS))
    random = dict(zip(cells, Parallel(-1)(delayed(on_garnets)(*cell) for cell in cells), strict=True))
    searched = {(name, *cell): by_search(name, *cell) for name in NAMES for cell in cells}
    draw(searched, random)
    yield f"| bound | discount | p = {' | '.join(map(str, EXPONENTS))} |"
    yield "|---|--:|" + "--:|" * len(EXPONENTS)
    for name, discount in itertools.product(NAMES, DISCOUNTS):
        pairs = (f"{searched[name, discount, p]:.3f} ({random[discount, p][name]:.2f})" for p in EXPONENTS)
        shown = (pair.replace("nan (nan)", "-").replace("nan", "-") for pair in pairs)
        yield f"| {BOUNDS[name].title} | {discount} | {' | '.join(shown)} |"
