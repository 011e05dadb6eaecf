"""Checks of the convex baselines."""

from dataclasses import replace

import numpy as np

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import require
from lpmdp._bellman.scales import negligible_error
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS
from lpmdp.problem import Problem
from lpmdp.solvers.programs.approximate import UpperFit
from lpmdp.solvers.programs.exact import exact_program
from lpmdp.validation.certificates.truth import GroundTruth, Optimum
from lpmdp.validation.verdicts import Check, Verdict, judge_identity, judge_inequality, not_applicable


def check_approximate_program(problem: Problem, fit: UpperFit, optimum: Optimum | None = None) -> Check:
    """|Q - Q*|_1w <= 2 h min |Q_theta - Q*|_inf, if the features span the constants."""
    name, statement = "Approximate LP", "weighted 1-norm error <= 2 h x best sup error"
    mdp, q = require("problem", problem, Problem).mdp, require("fit", fit, UpperFit).q
    truth = GroundTruth.of(problem.replace(p="inf"), optimum=optimum)
    difference = truth.optimum.q - as_pair_vector(mdp, "fit.q", q)
    error = float(problem.weights @ np.abs(difference.high))
    # The statement is about the program's exact optimum, whose objective is within the gap of this one.
    radius, rounding = (float(problem.weights @ part) for part in (difference.radius, EPS * np.abs(q)))
    left = Interval(
        max(0.0, error - radius - fit.gap - rounding - 2 * mdp.horizon * fit.violation), error + radius
    )
    if not fit.spans_constants:
        sentence = "The features do not span the constants; add a constant column."
        return not_applicable(name, statement, Verdict.PREMISE_UNMET, left, sentence, error)
    right = Interval.around(2 * mdp.horizon).times(truth.best_error)
    check = judge_inequality(name, statement, left, right, negligible_error(mdp, problem.temperature))
    return replace(check, value=error)


def check_exact_program(optimum: Optimum) -> Check:
    """The exact program agrees with `solve`, within the two proven error bounds."""
    mdp, temperature = require("optimum", optimum, Optimum).mdp, optimum.temperature
    program, values = exact_program(mdp, temperature), optimum.soft
    worst = int(abs(program.v - values.v).argmax())
    sides, tolerance = (
        (float(program.v[worst]), float(values.v[worst])),
        program.error_bound + values.error_bound,
    )
    negligible = negligible_error(mdp, temperature)
    return judge_identity("Exact program", "its V = the V of solve", *sides, tolerance, negligible)
