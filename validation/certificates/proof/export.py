"""A certificate as JSON, in which every float reads back exactly."""

import json
import math
from typing import Any

from scipy import sparse

from lpmdp import bounds
from lpmdp._numerics.intervals import Interval
from lpmdp.typing import Matrix
from lpmdp.validation.certificates.claims.language import BOUNDS, LOSSES, parse_claim
from lpmdp.validation.certificates.proof.schema import FORMAT, VERSION
from lpmdp.validation.certificates.quantities import Quantities
from lpmdp.validation.verdicts import PREMISE_SLACK


def _rows(matrix: Matrix) -> dict[str, Any]:
    table = sparse.csr_array(matrix)
    return {"width": table.shape[1], "pointers": table.indptr, "columns": table.indices, "values": table.data}


def _widened(interval: Interval | None) -> Interval | None:
    """With a margin, so that the verifier's own enclosure fits inside."""
    if interval is None or math.isinf(interval.high):
        return None
    margin = interval.high - interval.low + 1e-13 * interval.high
    return Interval(max(interval.low - margin, interval.low / 2), interval.high + margin)


def _claims(certificate: Any) -> dict[str, Any]:
    evidence, problem = certificate.evidence, certificate.problem
    rate = bounds.effective_rate(problem.mdp.discount, problem.weights, problem.p)
    ranges = {name: getattr(evidence, name) for name in ("error", "best_error", "residual", "best_residual")}
    ranges["ratio"] = evidence.error.over(evidence.best_error) if evidence.best_error.low else None
    ranges |= {"rate": rate, "constant": bounds.paper_constant(rate)}
    ranges["refined_constant"] = bounds.refined_constants(problem.mdp, problem.weights, problem.p)[1]
    met, unmet = evidence.excess.high <= 1 + PREMISE_SLACK / 2, not evidence.premise_met
    return {
        **{name: getattr(certificate, name).verdict for name in BOUNDS},
        "own": [{"text": check.statement, "verdict": check.verdict} for check in certificate.claims],
        "premise": "met" if met else "unmet" if unmet else "unknown",
        **{name: _widened(interval) for name, interval in ranges.items()},
        "rounding_level": evidence.rounding_level if evidence.is_exact else None,
    }


def _policies(certificate: Any) -> dict[str, Any] | None:
    if not any(parse_claim(check.statement).names & set(LOSSES) for check in certificate.claims):
        return None
    quantities, values = (
        Quantities(certificate.truth, certificate.theta),
        certificate.truth.optimum.hard.refine().v,
    )
    return {
        "start": certificate.problem.mdp.start,
        "values": values.high,
        "values_correction": values.low,
        "least_losses": quantities.greedy_losses.least.by_state,
        "most_losses": quantities.greedy_losses.most.by_state,
        "boltzmann_losses": quantities.boltzmann_losses.by_state,
    }


def certificate_json(certificate: Any) -> str:
    """The fields of `CertificateFile`, with the claims first."""
    problem, mdp = certificate.problem, certificate.problem.mdp
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "claims": _claims(certificate),
        "discount": mdp.discount,
        "temperature": problem.temperature,
        "p": "inf" if problem.p == math.inf else problem.p,
        "theta": certificate.theta,
        "best_theta": certificate.best.theta,
        "best_theta_correction": certificate.best.correction,
        "columns_kept": problem.span.kept,
        **{name: list(map(str, getattr(mdp, name))) for name in ("state_labels", "action_labels")},
        **{name: getattr(mdp, name) for name in ("pair_states", "pair_actions", "rewards")},
        "weights": problem.weights,
        "offset": problem.offset,
        "q_star": certificate.truth.q,
        "q_star_correction": certificate.truth.optimum.q.low,
        "dual": certificate.best.dual,
        "policies": _policies(certificate),
        "transitions": _rows(mdp.successors),
        "features": _rows(problem.features),
    }
    return json.dumps(fields, default=lambda array: array.tolist()) + "\n"
