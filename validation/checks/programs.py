"""Checks of the convex baselines."""

from dataclasses import replace

from lpmdp.intervals import Interval
from lpmdp.matrices import sup
from lpmdp.problem import Problem
from lpmdp.solvers.programs import UpperFit, exact_program
from lpmdp.validation.truth import GroundTruth, Optimum
from lpmdp.validation.verdicts import Check, Verdict, judge_identity, judge_inequality, not_applicable


def check_approximate_program(problem: Problem, fit: UpperFit, optimum: Optimum | None = None) -> Check:
    """|Q - Q*|_1w <= 2 h min |Q_theta - Q*|_inf, if the features span the constants."""
    name, statement = "Approximate LP", "weighted 1-norm error <= 2 h x best sup error"
    truth = GroundTruth.of(problem.replace(p="inf"), optimum=optimum)
    error = float(problem.weights @ abs(fit.q - truth.q))
    # The program's optimum is known to the solver's accuracy only, from above.
    accuracy = 1e-7 * problem.mdp.horizon * (sup(problem.mdp.rewards) + problem.temperature)
    left = Interval(max(0.0, error - accuracy - truth.optimum.error_bound), error + truth.optimum.error_bound)
    if not fit.spans_constants:
        sentence = "The features do not span the constants; add a constant column."
        return not_applicable(name, statement, Verdict.PREMISE_UNMET, left, sentence, error)
    check = judge_inequality(
        name, statement, left, Interval.around(2 * problem.mdp.horizon).times(truth.best_error)
    )
    return replace(check, value=error)


def check_exact_program(optimum: Optimum) -> Check:
    """The exact program agrees with `solve`, within the two proven error bounds."""
    program = exact_program(optimum.mdp, optimum.temperature)
    worst = int(abs(program.q - optimum.soft.q).argmax())
    sides = float(program.q[worst]), float(optimum.soft.q[worst])
    return judge_identity(
        "Exact program", "its Q = the Q of solve", *sides, program.error_bound + optimum.error_bound
    )
