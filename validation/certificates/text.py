"""The words and tables of a certificate."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lpmdp import bounds
from lpmdp.problem import Problem
from lpmdp.solvers.residual.minimize import Minimum
from lpmdp.solvers.residual.minimizers import MINIMIZERS
from lpmdp.validation.output.display import TIES, Heading, Part, Table, side, with_range

_FIGURES = {
    "error": "error",
    "ratio": "ratio, error / E",
    "centred_error": "error without its offset",
    "sup_error": "largest error",
    "residual": "residual",
    "start_loss": "greedy policy's loss from the start",
    "greedy_loss": "greedy policy's loss in the worst state",
    "boltzmann_loss": "Boltzmann policy's loss in the worst state",
}


def premise_advice(minimum: Minimum | None, is_given: bool) -> str:
    """What to try after `premise_unmet`."""
    if minimum:
        return MINIMIZERS[minimum.method].advice
    if is_given:
        return "leave theta out to certify a solver's answer, or improve it with minimize_residual"
    return "the residual bound still applies"


def weight_notes(problem: Problem) -> Iterator[str]:
    """A large p takes the p-th root of the weights, and so all but removes them."""
    given, felt = (float(x.max() / x.min()) for x in (problem.weights, problem.scale))
    if given >= 2 and felt <= min(1.5, given**0.1):
        effect = (
            "play no part"
            if felt == 1
            else f"hardly matter, since they scale an error by {felt - 1:.1%} at most"
        )
        yield f"At p = {problem.p:g} the weights {effect}. A small p, such as 2, lets them steer the fit."


def _notes(certificates: Sequence[Any]) -> Iterator[str]:
    first = certificates[0]
    problem = first.problem
    uniform = bounds.threshold(problem.mdp.discount, np.ones(problem.mdp.n_pairs))
    if first.threshold > 1.05 * uniform:
        skew = f"The weights differ by a factor of {problem.weights.max() / problem.weights.min():.3g}"
        yield f"{skew}, which pushes the threshold on p up from {uniform:.4g} to {first.threshold:.4g}."
    yield from weight_notes(problem)
    if not problem.span.is_complete:
        yield f"The {problem.n_features} features are nearly dependent."
    elif first.best.rank < problem.n_features:
        yield f"The {problem.n_features} features have rank {first.best.rank}."
    if any(low < high for c in certificates for low, high in (c.greedy_loss_range, c.start_loss_range)):
        yield f"{TIES} A claim holds only if it does for every choice."
    optimum = first.truth.optimum
    random = float(problem.mdp.start @ optimum.random_losses)
    if random > 0 and any(certificate.start_loss >= random for certificate in certificates):
        yield f"A uniformly random policy loses {random:.7g} from the start. A useful fit loses less."
    if first.zero_ratio <= first.refined_constant:
        yield "Theta = 0 meets the refined bound too, so here it says little about the solver."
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


def _figure(certificate: Any, name: str) -> Any:
    if name == "boltzmann_loss" and not certificate.problem.temperature:
        name = "greedy_loss"
    return with_range(getattr(certificate, name), getattr(certificate, f"{name}_range", None))


def certificate_parts(certificates: Sequence[Any]) -> list[Part]:
    """Certificates of one problem, side by side."""
    first = certificates[0]
    verdicts = []
    for checks in zip(*(certificate.checks for certificate in certificates), strict=True):
        verdicts.append([checks[0].name, *(check.verdict for check in checks), None])
        if all(check.verdict == "out_of_regime" for check in checks):
            continue
        values, limits = (
            [side(c.value, c.value_range) for c in checks],
            [side(c.bound, c.bound_range) for c in checks],
        )
        is_shared = len(set(limits)) == 1
        verdicts.append([f"  {checks[0].statement}", *values, limits[0] if is_shared else None])
        if checks[0] is first.theorem11:
            verdicts.append(
                ["  to any best fit, at most error + E", *(c.value_range.high for c in checks), None]
            )
        verdicts += [] if is_shared else [["  its bound", *limits, None]]
    figures = [[label, *(_figure(c, name) for c in certificates), None] for name, label in _FIGURES.items()]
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
        ("residual constant K", first.residual_constant),
    ]
    return [
        Heading(f"Certificate: {first.problem.describe()}"),
        Table(["theta from", *(certificate.solver for certificate in certificates), "bound"], rows),
        *_sentences(certificates),
        Table(("ground truth", ""), truth),
        *_notes(certificates),
    ]
