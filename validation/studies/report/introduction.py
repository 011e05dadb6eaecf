"""The sections that let a report be read without the manual: what was run, and what its words mean."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from lpmdp.validation.certificates.claims.language import BOUNDS
from lpmdp.validation.output.display import Heading, Part, Table
from lpmdp.validation.studies.report.shared import Section, labels_of
from lpmdp.validation.studies.rows import check_columns
from lpmdp.validation.studies.study_file import Study

_PAPER = (
    "Theorems 10 and 11 are from H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft "
    "Bellman Residual Minimization with Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 "
    "(2026). The refined and the residual bound follow from the same argument with sharper constants, and "
    "apply at every p."
)
_SETTING = (
    "A row fits a Q-function to a finite Markov decision process (MDP) with linear features. A solver "
    "chooses the coefficients theta, as a rule by minimising the soft Bellman residual, which is called "
    "PSBRM. A certificate then compares that fit with the best one that the features allow. All sizes are "
    "in a weighted L_p norm over the n state-action pairs, and each verdict allows for all numerical error."
)
_WORDS = {
    "error, best_error": (
        "The distance from the fit to the soft optimal Q*, and the least distance of any theta."
    ),
    "ratio": "The error over the best error.",
    "residual, best_residual": "The Bellman residual of the fit, and that of the best fit.",
    "distance_to_best": "The distance from the fit to the best fit.",
    "distance_to_any_best": "The distance from the fit to any best fit, at most error + best error.",
    "constant, C(p)": "(1 + g) / (1 - g), where g = discount x (n x largest weight / least weight)^(1/p).",
    "residual_constant": (
        "K, the sum over k of min(L^k, discount^k x least weight^(-1/p)). L is at most g, and measures how "
        "much the transitions concentrate the weights."
    ),
    "refined_constant": "(1 + L) K. It is at most C(p) wherever that exists.",
    "regime": (
        "The problems with g < 1, which needs a large p. Elsewhere C(p) does not exist, and the verdict on "
        "Theorems 10 and 11 is out_of_regime."
    ),
    "p = auto": "The least even p that is at least twice the p at which the regime begins.",
    "share": "The left side of an inequality over its right side. It is false if the share is above 1.",
    "holds, violated": (
        "The inequality is true, or false, by more than numerical error. With undecided it is neither."
    ),
    "exact": "Both sides are 0, to rounding.",
    "premise_unmet": (
        "The part after 'if' is false, so the inequality says nothing. For the theorems, the solver missed "
        "the minimum."
    ),
    "loss": (
        "The return that the fit's greedy policy gives up against the optimal policy: from the MDP's start "
        "distribution, or in the worst state."
    ),
    "lookahead": "The features approximate the values V of the states, and Q = R + discount x P V.",
}
_CLAIM_WORDS = {
    "horizon": "1 / (1 - discount).",
    "rate": "The g of C(p).",
    "threshold": "The p at which the regime begins.",
    "sup_error": "The largest error in any pair.",
    "sup_residual": "The largest residual in any pair.",
    "centred_error": "The error once the best constant is added to Q.",
    "zero_ratio": "The ratio of theta = 0.",
    "start_loss": "The greedy policy's loss from the start.",
    "greedy_loss": "The greedy policy's loss in the worst state.",
    "boltzmann_loss": "The Boltzmann policy's loss in the worst state.",
}
_LEARNING = (
    "A learning row draws samples of each state-action pair of a finite Markov decision process (MDP), "
    "learns a Q-function from them, and checks the bounds of the lecture notes on approximate planning. "
    "Its loss is the return that the learned policy gives up in the worst state. Its confidence radii are "
    "promised to cover the error of the estimated model in all but a share delta of the runs."
)
_AXES = {
    "model": "models",
    "discount": "discounts",
    "features": "features",
    "temperature": "temperatures",
    "weights": "weights",
    "p_asked": "p",
    "solver": "solvers",
    "method": "learning methods",
    "samples": "samples per pair",
}
_LISTED = 12


def _listed(labels: Iterable[Any]) -> str:
    names = list(labels)
    return "; ".join(names[:_LISTED]) + f"; and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)


def _study_lines(study: Study, tables: dict[str, pd.DataFrame]) -> Iterator[tuple[str, str]]:
    for column, title in _AXES.items():
        if values := [
            table[column].dropna().drop_duplicates() for table in tables.values() if column in table
        ]:
            yield from [(title, text)] if (text := _listed(labels_of(pd.concat(values)))) else []
    yield (
        "instances",
        f"{study.instances:,} of each combination that has anything random in it, from seed {study.seed}",
    )
    for name, record in study.functions.items():
        yield name, "the author's own function" + (f", from {record.file}" if record.file else "")


def what_was_tested(study: Study, tables: dict[str, pd.DataFrame]) -> Section:
    """The setting, the inequalities and the grid."""
    parts: list[Part] = []
    if "certificate" in tables:
        texts = *(bound.text for bound in BOUNDS.values()), *study.claims
        parts += [
            _SETTING,
            Table(("name", "inequality"), list(zip(check_columns(study).values(), texts, strict=True))),
            _PAPER,
        ]
    parts += [_LEARNING] * ("learning" in tables)
    note = (
        "A name such as garnet:10,3,2 gives a family of models and its sizes. A Garnet is a random MDP "
        "with that many states, actions and successors. After a kind of features comes their number, "
        "degree or order."
    )
    parts += [Heading("The study"), Table(("axis", "values"), list(_study_lines(study, tables))), note]
    if "certificate" in tables:
        used = {
            word: meaning
            for word, meaning in _CLAIM_WORDS.items()
            if any(word in text for text in study.claims)
        }
        parts += [Heading("Words"), Table(("word", "meaning"), list((_WORDS | used).items()))]
    return Section("What was tested", parts, is_prose=True)
