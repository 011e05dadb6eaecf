"""The words and tables of a certificate."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lpmdp import bounds
from lpmdp.problem import Problem
from lpmdp.solvers.residual.minimize import Minimum
from lpmdp.solvers.residual.minimizers import MINIMIZERS
from lpmdp.validation.output.display import Heading, Part, Table, side

_FIGURES = {
    "error": "error",
    "ratio": "ratio, error / E",
    "centred_error": "error without its offset",
    "sup_error": "largest error",
    "residual": "residual",
    "greedy_loss": "loss of the greedy policy",
    "boltzmann_loss": "loss of the Boltzmann policy",
}


def regime_advice(problem: Problem, rate: float) -> str:
    """The sentence for `out_of_regime`."""
    p = bounds.least_even_p(problem.mdp.discount, problem.weights)
    return f"The effective rate {rate:.6g} is not below 1, so C(p) does not exist; p = {p} or more would do."


def premise_advice(minimum: Minimum | None) -> str:
    """What to try after `premise_unmet`."""
    if minimum is None:
        return "leave theta out to certify a solver's answer, or improve it with minimize_residual"
    return MINIMIZERS[minimum.method].advice


def _notes(certificates: Sequence[Any]) -> Iterator[str]:
    first = certificates[0]
    problem = first.problem
    uniform = bounds.threshold(problem.mdp.discount, np.ones(problem.mdp.n_pairs))
    if first.threshold > 1.05 * uniform:
        skew = f"The weights differ by a factor of {problem.weights.max() / problem.weights.min():.3g}"
        yield f"{skew}, which pushes the threshold on p up from {uniform:.4g} to {first.threshold:.4g}."
    if not problem.span.is_complete:
        yield f"The {problem.n_features} features are nearly dependent."
    elif first.best.rank < problem.n_features:
        yield f"The {problem.n_features} features have rank {first.best.rank}."
    if first.zero_ratio <= first.refined_constant:
        yield "Theta = 0 meets these inequalities too, so here they say little about the solver."
    for minimum in filter(None, (certificate.minimum for certificate in certificates)):
        who, lower = f"The solver '{minimum.method}'", minimum.lower_bound
        is_global = MINIMIZERS[minimum.method].bounds_global_minimum
        if is_global and minimum.converged:
            gap = (
                f"{1 - lower / minimum.residual:.1e}"
                if lower
                else f"{minimum.residual:.1e} in absolute terms"
            )
            yield f"{who} has the global minimiser, to a gap of {gap} and to solver accuracy."
        elif is_global:
            yield f"{who} ran out of time: the least residual is at least {lower:.7g}."
        elif not minimum.converged:
            yield f"{who} stopped early. The verdicts are for the theta that it reached."


def _sentences(certificates: Sequence[Any]) -> Iterator[str]:
    """One sentence for each verdict; solvers that get the same one share it."""
    for checks in zip(*(certificate.checks for certificate in certificates), strict=True):
        solvers = defaultdict(list)
        for certificate, check in zip(certificates, checks, strict=True):
            solvers[check.explanation].append(certificate.solver)
        for sentence, names in solvers.items():
            who = "" if len(solvers) == 1 else f" for {', '.join(names)}"
            yield f"{checks[0].name}{who}: {sentence}"


def certificate_parts(certificates: Sequence[Any]) -> list[Part]:
    """Certificates of one problem, side by side."""
    first = certificates[0]
    verdicts = []
    for checks in zip(*(certificate.checks for certificate in certificates), strict=True):
        verdicts.append([checks[0].name, *(check.verdict for check in checks), None])
        if checks[0].verdict != "out_of_regime":
            bound = side(checks[0].bound, checks[0].bound_range)
            verdicts.append(
                [f"  {checks[0].statement}", *(side(c.value, c.value_range) for c in checks), bound]
            )
    figures = [[label, *(getattr(c, name) for c in certificates), None] for name, label in _FIGURES.items()]
    rows = [[*row[:-1], "" if row[-1] is None else row[-1]] for row in verdicts + figures]
    low, high = first.best_error
    truth = [
        (f"best error E (by {first.best.method})", f"{low:.10g} to {high:.10g}"),
        ("residual of the best fit", first.best_residual),
        ("ratio at theta = 0", first.zero_ratio),
        ("threshold on p", first.threshold),
        ("effective rate", first.rate),
        ("the paper's constant C", first.constant if np.isfinite(first.constant) else "none"),
        ("refined constant Cref", first.refined_constant),
    ]
    return [
        Heading(f"Certificate: {first.problem.describe()}"),
        Table(["theta from", *(certificate.solver for certificate in certificates), "bound"], rows),
        *_sentences(certificates),
        Table(("ground truth", ""), truth),
        *_notes(certificates),
    ]
