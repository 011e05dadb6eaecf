"""The settings, ranked by what their policies lose."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lpmdp.validation.output.display import Heading, Part, Table
from lpmdp.validation.studies.report.shared import Section, mean_interval, short

_SETTINGS = ("method", "features", "temperature", "weights", "p_asked")
_LOSSES = ["start_loss", "greedy_loss"]
_TIED = ["start_loss_low", "start_loss_high"]
_FIGURES = [*_LOSSES, *_TIED]
_METHODS = {"pvi": "PVI", "programs": "approximate LP", "lspi": "LSPI"}
_BEST, _WORST, _MOST_MODELS = 10, 3, 6


def _all_methods(tables: dict[str, pd.DataFrame], own_solvers: set[str]) -> pd.DataFrame:
    certificates = tables["certificate"]
    names = {
        name: name if name in own_solvers else f"PSBRM by {name}" for name in certificates["solver"].unique()
    }
    parts = [certificates.assign(method=certificates["solver"].map(names))]
    parts += [tables[kind].assign(method=name) for kind, name in _METHODS.items() if kind in tables]
    mdp = ["model", "discount", "instance"]
    rows = pd.concat(
        part.reindex(columns=[*mdp, *_SETTINGS, *_FIGURES]).astype({"p_asked": object}) for part in parts
    )
    known = certificates.groupby(mdp, as_index=False)[["draw", "random_start_loss"]].first()
    return rows.merge(known, on=mdp).astype(dict.fromkeys(_FIGURES, float)).fillna({"p_asked": "-"})


def _ranking(rows: pd.DataFrame, unit: list[str], titles: list[str]) -> list[Part]:
    """`unit` names the columns that tell draws apart. Settings that always have an answer come first."""
    axes = [name for name in _SETTINGS if name == "method" or rows[name].nunique() > 1]
    draws = rows.groupby([*axes, *unit])[_LOSSES].mean()
    levels = list(range(len(axes))) if len(axes) > 1 else 0
    summary = draws.groupby(level=levels).mean()
    summary["missing"] = 1 - rows.groupby(axes if len(axes) > 1 else axes[0])["greedy_loss"].agg(
        lambda x: x.notna().mean()
    )
    order = summary.round(9).sort_values(["missing", *_LOSSES], kind="stable")
    lines, ranks = [], np.maximum.accumulate(np.arange(1, len(order) + 1) * ~order.duplicated().to_numpy())
    ties = rows.groupby([*axes, *unit])[_TIED].mean().groupby(level=levels).mean()
    has_ties = bool((ties[_TIED[0]] < ties[_TIED[1]]).any())
    for place, key in enumerate(order.index, 1):
        if place <= _BEST or place > len(order) - _WORST:
            own, missing = draws.loc[key], order["missing"].iloc[place - 1]
            low, high = ties.loc[key]
            note = [f"{low:.3g} to {high:.3g}" if low < high else "-"] * has_ties
            note += [f"{missing:.0%}"] * bool(order["missing"].any())
            lines.append(
                [
                    ranks[place - 1],
                    *map(str, np.atleast_1d(np.array(key, object))),
                    *(mean_interval(own[name].dropna(), 0.0) for name in _LOSSES),
                    *note,
                ]
            )
    header = [
        "rank",
        *(name.removesuffix("_asked") for name in axes),
        *titles,
        *["from the start, with other choices among ties"] * has_ties,
        *["no answer"] * bool(order["missing"].any()),
    ]
    return [Table(header, lines)]


def _parts(rows: pd.DataFrame) -> Iterator[Part]:
    models = rows.groupby(["model", "discount"], sort=False)
    if models.ngroups > 1 and (rows["random_start_loss"] > 0).any():
        scaled = rows[rows["random_start_loss"] > 0]
        scaled = scaled.assign(**{name: scaled[name] / scaled["random_start_loss"] for name in _FIGURES})
        yield Heading("All models together")
        yield (
            "Each loss is divided by what the uniformly random policy loses from the start, so 1 is no "
            "better than chance."
        )
        yield from _ranking(
            scaled, ["model", "draw"], ["relative loss from the start", "relative loss in the worst state"]
        )
    if models.ngroups > 1 and not (rows["random_start_loss"] > 0).any():
        yield from _ranking(rows, ["model", "draw"], ["loss from the start", "loss in the worst state"])
    for (model, discount), group in models if models.ngroups <= _MOST_MODELS else ():
        yield Heading(f"{model}, discount {discount:g}")
        if pd.notna(random := group["random_start_loss"].mean()):
            yield f"The uniformly random policy loses {short(random)} from the start."
        yield from _ranking(group, ["instance"], ["loss from the start", "loss in the worst state"])


def policy_ranking(tables: dict[str, pd.DataFrame], own_solvers: set[str]) -> Iterator[Section]:
    """Nothing if no row has a policy."""
    if (rows := _all_methods(tables, own_solvers))["greedy_loss"].notna().any():
        text = (
            f"Equal settings share a rank. These are the {_BEST} best and the {_WORST} worst settings, by "
            "the mean loss of the greedy policy from the start. Brackets give a 95% interval over "
            "independent draws, where there are several. The loss in the worst state can rank the settings "
            "quite differently. Of actions that are tied, the greedy policy takes the first. Where another "
            "choice changes the loss, a further column gives the range. No bound above promises a good "
            "policy."
        )
        yield Section("Which settings give a good policy", [text, *_parts(rows)])
