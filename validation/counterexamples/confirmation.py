"""The full judgement that a candidate must pass before it counts."""

import warnings
from importlib.util import find_spec
from typing import NamedTuple

from lpmdp.errors import ConvergenceWarning, InputError, NumericalError
from lpmdp.solvers.residual.minimize import minimize_residual
from lpmdp.solvers.residual.minimizers import DEFAULT, MINIMIZERS
from lpmdp.validation.certificates.certificate import Certificate, assess, certify
from lpmdp.validation.certificates.proof.outcomes import PROVED, Proof
from lpmdp.validation.certificates.quantities import Quantities
from lpmdp.validation.counterexamples.screening import Trial, is_reliable
from lpmdp.validation.counterexamples.space import Candidate, SearchSpace

GLOBAL_GAP = 1e-6
_GLOBAL_PAIRS = 60  # branch and bound has no hope beyond
_PROOF_ENTRIES = 1_000_000  # of the features; beyond, a proof takes minutes and is left to `verify`


class Judged(NamedTuple):
    """A candidate with its full certificate. `solver` is a built-in one that finds its theta, if any does."""

    candidate: Candidate
    certificate: Certificate
    solver: str | None
    confirmed: bool | None
    proof: Proof | None


def _certified(space: SearchSpace, trial: Trial, time_limit: float) -> Judged:
    assert trial.candidate and trial.theta is not None
    problem, solver = space.problem(trial.candidate), space.solver
    if not callable(solver) and (solver == "global" or not MINIMIZERS[solver].handles(problem.p)):
        solver = DEFAULT
    own = certify(problem, solver=solver, claims=[space.claim.text])
    if callable(solver):
        return Judged(trial.candidate, own, None, None, None)
    is_small = problem.mdp.n_pairs <= _GLOBAL_PAIRS or not problem.mdp.has_choices
    start = trial.theta if problem.residual(trial.theta) <= own.residual * (1 + 1e-9) else own.theta
    least = minimize_residual(
        problem, "global" if is_small else DEFAULT, start, gap=GLOBAL_GAP, time_limit=time_limit
    )
    confirmed, other = is_small and least.converged, assess(own.truth, least.theta, [space.claim], least)
    # Where the minimiser is not unique, the solver may have taken another one.
    if own.residual <= least.residual * (1 + 1e-9) and own.claims[0].verdict == other.claims[0].verdict:
        return Judged(trial.candidate, own, solver, confirmed, None)
    return Judged(trial.candidate, other, None, confirmed, None)


def _proof(certificate: Certificate) -> Proof | None:
    from lpmdp.validation.certificates.proof.verifier import prove_certificate

    is_provable = find_spec("flint") and certificate.problem.features.size <= _PROOF_ENTRIES
    return prove_certificate(certificate) if is_provable else None


def confirm(space: SearchSpace, trial: Trial, time_limit: float) -> Judged | None:
    """The candidate under `certify`, the global solver and, if it is a counterexample, the verifier.

    None if it fails one of them, or if its violation does not stand clear of rounding and ties.
    """
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            judged = _certified(space, trial, time_limit)
    except InputError, NumericalError:
        return None
    certificate = judged.certificate
    if certificate.claims[0].verdict != "violated":
        return judged
    if not is_reliable(space, Quantities(certificate.truth, certificate.theta)):
        return None
    proof = _proof(certificate)
    return judged._replace(proof=proof) if proof is None or proof.outcome == PROVED else None
