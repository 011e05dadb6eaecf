"""A quick verdict on a candidate, and a score that leads an optimiser towards a violation.

A search exploits every weakness of its judge. So the verdict is the certificate's own, on intervals, and
candidates that sit on a known weakness are turned away.
"""

import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from lpmdp._bellman.backups import greedy_pairs
from lpmdp._numerics.matrices import sup
from lpmdp.errors import ConvergenceWarning, InputError, NumericalError
from lpmdp.solvers.residual.minimize import minimize_residual
from lpmdp.typing import Array
from lpmdp.validation.certificates.claims.judge import Judge
from lpmdp.validation.certificates.claims.language import Claim, Expression, Inequality
from lpmdp.validation.certificates.quantities import Quantities
from lpmdp.validation.certificates.truth import GroundTruth
from lpmdp.validation.counterexamples.space import Candidate, SearchSpace
from lpmdp.validation.user_code.calls import run_solver
from lpmdp.validation.verdicts import Check

# A score is the logarithm of the share. Candidates without one rank in these bands.
FAILED, UNRELIABLE, _NO_CLAIM, _NO_PREMISE, _NO_SHARE, _UNBOUNDED = -5e3, -4e3, -3e3, -2e3, -1e3, 1e3
_LEAST_ERROR = 1e-6  # of the size of Q*; below it, rounding theta decides the verdict
_LARGEST_CONDITION = 1e4
_TIE = 1e-3  # of the residual; a minimiser is not known well enough to tell closer actions apart


class Trial(NamedTuple):
    """A screened candidate. `failure` is the message of what went wrong, if anything did."""

    candidate: Candidate | None
    score: float
    is_violated: bool = False
    theta: Array | None = None
    failure: str | None = None

    @property
    def rank(self) -> tuple[bool, float]:
        """Higher is better."""
        return self.is_violated, self.score


def _terms(expression: Expression, sign: int) -> Iterator[tuple[Expression, int]]:
    if isinstance(expression, tuple) and expression[0] in ("+", "-"):
        yield from _terms(expression[1], sign)
        yield from _terms(expression[2], sign if expression[0] == "+" else -sign)
    else:
        yield expression, sign


def _balance(judge: Judge, inequality: Inequality) -> float:
    """How the terms that break an inequality weigh against those that keep it, from -1 to 1."""
    terms = (*_terms(inequality.left, 1), *_terms(inequality.right, -1))
    values = [sign * judge.side(term).value for term, sign in terms]
    return sum(values) / total if 0 < (total := sum(map(abs, values))) < math.inf else -1.0


def _score(judge: Judge, claim: Claim, check: Check) -> float:
    if check.verdict == "premise_unmet":
        return _NO_PREMISE - max(_balance(judge, premise) for premise in claim.premises)
    if check.verdict in ("out_of_regime", "exact") or math.isnan(check.value - check.bound):
        return _NO_CLAIM
    if (
        0 < abs(check.value) < math.inf
        and 0 < abs(check.bound) < math.inf
        and (check.value > 0) == (check.bound > 0)
    ):
        return math.copysign(1, check.value) * (math.log(abs(check.value)) - math.log(abs(check.bound)))
    return (_UNBOUNDED if check.verdict == "violated" else _NO_SHARE) + _balance(judge, claim.conclusion)


def is_reliable(space: SearchSpace, quantities: Quantities) -> bool:
    """Whether the verdict stands clear of rounding, of dependent features and of ties between actions."""
    truth, problem, mdp = quantities.truth, quantities.problem, quantities.problem.mdp
    if "features" in space.varied and not (
        problem.span.rank == problem.n_features and problem.span.condition < _LARGEST_CONDITION
    ):
        return False
    size = (
        sup(truth.q if "rewards" in space.varied else truth.optimum.soft.v)
        + problem.temperature * mdp.has_choices
    )
    if truth.best_error.low < _LEAST_ERROR * size and not truth.is_representable:
        return False
    if truth.is_representable and not callable(space.solver) and not quantities.evidence.is_exact:
        return False
    if not space.claim.names & {
        "greedy_loss",
        "start_loss",
        *["boltzmann_loss"] * (problem.temperature == 0),
    }:
        return True
    shortfalls, advantages = truth.optimum.hard.shortfalls, quantities.advantages
    is_close = advantages >= -_TIE * (quantities.residual.ends.high + _TIE * size)
    return not (is_close & (shortfalls != shortfalls[greedy_pairs(mdp, advantages)][mdp.pair_states])).any()


def _minimiser(truth: GroundTruth, starts: int | None) -> Array:
    """The aim is the global minimiser, and no solver is on trial, so the best fit may be a start."""
    problem = truth.problem
    found = minimize_residual(
        problem, theta0=truth.best.theta, starts=starts if problem.mdp.has_choices else 1
    )
    if starts is None and problem.mdp.has_choices:
        found = min(found, minimize_residual(problem), key=lambda minimum: minimum.residual)
    return found.theta


def screen(space: SearchSpace, candidate: Candidate, starts: int | None = None) -> Trial:
    """Judge the claim alone, with Newton's projection. `starts` of None takes as many as `certify` does."""
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            truth = GroundTruth.of(problem := space.problem(candidate), "newton")
            theta = (
                run_solver(space.solver, problem, 0) if callable(space.solver) else _minimiser(truth, starts)
            )
            judge = Judge(quantities := Quantities(truth, theta))
            if not is_reliable(space, quantities):
                return Trial(candidate, UNRELIABLE, False, theta)
            check = judge.check(space.claim)
            return Trial(candidate, _score(judge, space.claim, check), check.verdict == "violated", theta)
    except (InputError, NumericalError) as error:
        return Trial(None, FAILED, failure=str(error))
