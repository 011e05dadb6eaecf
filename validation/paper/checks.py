"""The paper's statements other than Theorems 10 and 11, each checked on one problem."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lpmdp import bounds
from lpmdp._arguments.checks import as_generator, require
from lpmdp._bellman.scales import negligible_error
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, product_sizes, sup
from lpmdp._numerics.norms import norm
from lpmdp.bellman import bellman_operator
from lpmdp.errors import InputError
from lpmdp.problem import Problem
from lpmdp.solvers.lipschitz import Lipschitz, lipschitz_constant
from lpmdp.solvers.projection.expansion import Expansion, find_expansion
from lpmdp.solvers.residual.objective import residual_gradient
from lpmdp.typing import Array, Seed
from lpmdp.validation.certificates.certificate import Certificate, certify
from lpmdp.validation.certificates.claims.judge import regime_advice
from lpmdp.validation.output.display import Displayed, Heading, Part, check_parts
from lpmdp.validation.verdicts import Check, Verdict, judge_identity, judge_inequality, not_applicable

_ONE = Interval(1.0, 1.0)


def _rate(problem: Problem, p: float | None = None) -> Interval:
    return bounds.effective_rate(problem.mdp.discount, problem.weights, p or problem.p)


def _out_of_regime(problem: Problem, name: str, statement: str, left: Interval) -> Check:
    return not_applicable(
        name, statement, Verdict.OUT_OF_REGIME, left, regime_advice(problem, _rate(problem).middle)
    )


def norm_equivalence(problem: Problem, vectors: list[Array]) -> Check:
    """Lemma 1, on the given vectors and on those that make each inequality tight."""
    weights, n, root = problem.weights, problem.mdp.n_pairs, 1 / problem.p
    least, most = float(weights.min()) ** root, float(weights.max()) ** root
    spikes = [1.0 * (np.arange(n) == at) for at in (weights.argmin(), weights.argmax())]
    worst = 0.0
    for x in (x for x in (*vectors, *spikes, np.ones(n)) if x.any()):
        weighted, plain, top = problem.norm(x), norm(x, problem.p), sup(x)
        chains = (least * top, weighted, n**root * most * top), (least * plain, weighted, most * plain)
        worst = max(worst, *(max(a / b, b / c) for a, b, c in (*chains, (top, plain, n**root * top))))
    statement = "worst left / right side of the six norm inequalities <= 1"
    return judge_inequality("Lemma 1", statement, Interval.around(worst, relative=64 * EPS), _ONE)


def contraction(problem: Problem, pairs: list[tuple[Array, Array]]) -> list[Check]:
    """Proposition 3 and Corollary 4, on the pair of Q-functions that the operator moves furthest apart."""
    mdp, ratios = problem.mdp, [Interval(0.0, 0.0)]
    for pair in pairs:
        images = [bellman_operator(mdp, q, problem.temperature) for q in pair]
        rounding = (
            (mdp.branching + mdp.n_actions + 8)
            * EPS
            * (max(map(sup, (*images, *pair))) + problem.temperature)
        )
        if (apart := problem.norm(pair[0] - pair[1])) > 1e6 * rounding:
            moved = problem.norm(images[0] - images[1]) / apart
            ratios.append(Interval.around(moved, rounding / apart if mdp.discount else 0.0).nonnegative())
    observed, rate = max(ratios), _rate(problem)
    statement = "|FQ - FQ'| / |Q - Q'| < 1 above the threshold"
    return [
        judge_inequality("Proposition 3", "|FQ - FQ'| / |Q - Q'| <= effective rate", observed, rate),
        judge_inequality("Corollary 4", statement, observed, _ONE)
        if rate.high < 1
        else _out_of_regime(problem, "Corollary 4", statement, observed),
    ]


def projection_expansion(problem: Problem, expansion: Expansion) -> Check:
    """Corollary 6: away from p = 2, a projection may expand. At p = 2 it must not."""
    factor = Interval.around(expansion.factor, relative=1e-6)
    if problem.p == 2:
        return judge_inequality("Corollary 6", "at p = 2, expansion of the projection <= 1", factor, _ONE)
    statement = "1 < expansion of the projection, for some Q"
    if factor.low > 1:
        verdict, sentence = Verdict.HOLDS, f"A witness is stretched by a factor of {expansion.factor:.7g}."
    else:
        verdict, sentence = (
            Verdict.UNDECIDED,
            "No witness was found; the corollary is about some convex set, not this span.",
        )
    return Check("Corollary 6", statement, verdict, 1.0, expansion.factor, sentence, _ONE, factor)


def sandwich(certificate: Certificate) -> list[Check]:
    """Lemma 9, without its p-th powers, which overflow."""
    problem, evidence, rate = certificate.problem, certificate.evidence, _rate(certificate.problem)
    error, residual = evidence.error, evidence.residual
    negligible = negligible_error(problem.mdp, problem.temperature)
    if evidence.is_exact:
        error, residual = Interval(0.0, error.high), Interval(0.0, residual.high)
    upper = judge_inequality(
        "Lemma 9, upper", "J <= (1 + g) error", residual, rate.plus(_ONE).times(error), negligible
    )
    name, statement = "Lemma 9, lower", "(1 - g) error <= J"
    if rate.high >= 1:
        return [upper, _out_of_regime(problem, name, statement, Interval(math.nan, math.nan))]
    left = Interval(1 - rate.high, 1 - rate.low).times(error)
    return [upper, judge_inequality(name, statement, left, residual, negligible)]


def falling_constant(problem: Problem) -> list[Check]:
    """Theorem 12, from p to 2p and on to the limit."""
    here, further, limit = (
        bounds.paper_constant(_rate(problem, p)) for p in (problem.p, 2 * problem.p, math.inf)
    )
    if here is None or further is None or limit is None:
        return [_out_of_regime(problem, "Theorem 12", "C(2p) <= C(p)", Interval(math.nan, math.nan))]
    return [
        judge_inequality("Theorem 12", "C(2p) <= C(p)", further, here),
        judge_inequality("Theorem 12, limit", "(1 + discount) / (1 - discount) <= C(2p)", limit, further),
    ]


def limit_of_norms(certificate: Certificate) -> Check:
    """Proposition 13, with the rate of its proof."""
    problem, precise = certificate.problem, certificate.truth.misfit(certificate.theta).residual
    # The residual of an exact theta is rounding alone.
    residual, rounding = precise.high, sup(precise.radius) + certificate.evidence.is_exact * sup(precise.high)
    root, top = 1 / problem.p, sup(residual)
    factor = max((len(residual) * problem.weights.max()) ** root - 1, 1 - problem.weights.min() ** root)
    left = Interval.around(abs(top - problem.norm(residual)), 2 * rounding + 64 * EPS * top).nonnegative()
    right = Interval.around(float(factor * top), factor * rounding + 64 * EPS * top).nonnegative()
    negligible = negligible_error(problem.mdp, problem.temperature)
    if problem.p == math.inf:  # both sides are 0 by definition, and their rounding follows J_inf
        negligible = math.inf
    return judge_inequality("Proposition 13", "|J_p - J_inf| <= factor x J_inf", left, right, negligible)


def gradient_formula(problem: Problem, theta: Array, direction: Array) -> Check:
    """Lemma 14 along a direction, against central differences at the step where they are most stable."""
    name, statement = "Lemma 14", "gradient = finite difference"
    if problem.p in (1, math.inf) or (problem.temperature == 0 and problem.mdp.n_actions > 1):
        sentence = "J has kinks here; the formula needs 1 < p < inf and a temperature above 0."
        return not_applicable(name, statement, Verdict.OUT_OF_REGIME, Interval(math.nan, math.nan), sentence)
    direction = direction / (sup(problem.features @ direction) or 1.0)  # the slope is then at most 2
    size = problem.residual(theta)
    steps = (size or 1.0) * 4.0 ** -np.arange(3, 16)
    slopes = np.array(
        [
            (problem.residual(theta + h * direction) - problem.residual(theta - h * direction)) / (2 * h)
            for h in steps
        ]
    )
    # A coarse step can agree with the next by chance, so each is compared with all the finer ones.
    noise = (
        16
        * EPS
        * (
            size
            + sup(product_sizes(problem.features, theta) + np.abs(problem.q(0 * theta)))
            + problem.temperature
        )
        / steps
    )
    errors = [
        np.maximum(np.abs(slopes[k + 1 :] - slopes[k]) - noise[k + 1 :], 0).max() + noise[k + 1]
        for k in range(len(steps) - 1)
    ]
    best = int(np.argmin(errors))
    slope = float(residual_gradient(problem, theta) @ direction)
    check = judge_identity(name, statement, slope, float(slopes[best]), float(4 * errors[best] + 1e-10), 1e-3)
    if errors[best] > 1e-4:
        return replace(check, verdict=Verdict.UNDECIDED, explanation="Finite differences are too noisy here.")
    return check


@dataclass(frozen=True, eq=False, repr=False)
class PaperChecks(Displayed):
    """The checks of the paper's other statements. Index it by a name, such as "Lemma 14".

    Attributes
    ----------
    checks : tuple of Check
        The checks.
    lipschitz : Lipschitz
        The exact Lipschitz constant of the Bellman operator.
    expansion : Expansion
        The largest expansion of the projection that was found.
    """

    checks: tuple[Check, ...]
    lipschitz: Lipschitz
    expansion: Expansion

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain data, ready for JSON.

        Returns
        -------
        dict
            The checks and the constants.
        """
        names = "lower", "upper", "threshold", "threshold_range", "paper_rate", "paper_threshold"
        lipschitz = {name: getattr(self.lipschitz, name) for name in names}
        checks = [check.to_dict() for check in self.checks]
        return {"checks": checks, "lipschitz": lipschitz, "expansion": self.expansion._asdict()}

    def parts(self) -> list[Part]:
        exact = self.lipschitz
        return [
            Heading("The paper's other statements"),
            *check_parts(self.checks),
            "",
            f"The exact Lipschitz constant is between {exact.lower:.7g} and {exact.upper:.7g}; "
            f"the paper's rate is {exact.paper_rate:.7g}.",
            f"The operator contracts for p above {exact.threshold:.6g}; "
            f"the paper asks for {exact.paper_threshold:.6g}.",
        ]


def check_paper(problem: Problem, certificate: Certificate | None = None, seed: Seed = 0) -> PaperChecks:
    """Check the paper's statements other than Theorems 10 and 11 on one problem.

    Here g is the effective rate, e the error of theta, J_p its Bellman residual and C(p) = (1 + g) / (1 - g).

        Lemma 1         the weighted, plain and sup norms bound each other
        Proposition 3   |F Q - F Q'| <= g |Q - Q'|
        Corollary 4     F contracts, if g < 1
        Corollary 6     the projection can stretch a vector, except at p = 2
        Lemma 9         J_p <= (1 + g) e, and (1 - g) e <= J_p if g < 1
        Theorem 12      C(p) falls towards (1 + discount) / (1 - discount), if g < 1
        Proposition 13  J_p is within a stated factor of J_inf
        Lemma 14        the formula for the gradient, if 1 < p < inf and the temperature is above 0

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.
    certificate : Certificate, optional
        A certificate of this problem, whose theta is used. None certifies the default solver.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.

    Returns
    -------
    PaperChecks
        One check for each statement.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), with the corrections that the
    manual lists under "The paper".

    Examples
    --------
    >>> from lpmdp import examples
    >>> {check.verdict for check in check_paper(examples.showcase(p=80)).checks}
    {'holds'}
    """
    require("problem", problem, Problem).refuse_constraints("the checks of the paper's other statements")
    rng, certificate = as_generator(seed), certify(problem, seed=seed) if certificate is None else certificate
    problems = problem, require("certificate", certificate, Certificate).problem
    if len({(one.describe(), one.weights.tobytes(), one.mdp.rewards.tobytes()) for one in problems}) > 1:
        raise InputError("the certificate belongs to another problem")
    q, optimum = problem.q(certificate.theta), certificate.truth.q
    lipschitz = lipschitz_constant(problem.mdp, problem.p, problem.weights, problem.temperature)
    expansion = find_expansion(problem, rng)
    size = sup(problem.mdp.rewards) + problem.temperature or 1.0
    noise = size * rng.standard_normal((3, len(q)))
    # The gradient is 0 at a minimiser, where any formula would pass, so it is checked elsewhere.
    away, direction = (
        problem.plain_span.theta(problem.plain_span.least_squares(problem.plain_span.scale * x))
        for x in noise[:2]
    )
    checks = (
        norm_equivalence(problem, [q - optimum, *noise]),
        *contraction(
            problem, [lipschitz.witness, (q, optimum), (noise[0], noise[1]), (noise[2], noise[2] + size)]
        ),
        projection_expansion(problem, expansion),
        *sandwich(certificate),
        *falling_constant(problem),
        limit_of_norms(certificate),
        gradient_formula(problem, away, direction),
    )
    return PaperChecks(checks, lipschitz, expansion)
