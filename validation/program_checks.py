"""Checks of the convex baselines."""

from __future__ import annotations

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
    """Check the error bound of the approximate linear program.

    If the features span the constants, the weighted 1-norm error of the program's answer is at most 2 / (1 -
    discount) times the least sup-norm error of any theta.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.
    fit : UpperFit
        The answer of `approximate_program` for this problem.
    optimum : Optimum, optional
        The optimal values, to save computing them again.

    Returns
    -------
    Check
        The check.

    References
    ----------
    De Farias and Van Roy (2003).
    """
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
    """Check that `exact_program` and `solve` give the same values, within their two proven error bounds.

    Parameters
    ----------
    optimum : Optimum
        The model and the temperature, as `Optimum(mdp, temperature)`.

    Returns
    -------
    Check
        The check, for the state in which they differ most.
    """
    mdp, temperature = require("optimum", optimum, Optimum).mdp, optimum.temperature
    program, values = exact_program(mdp, temperature), optimum.soft
    worst = int(abs(program.v - values.v).argmax())
    sides, tolerance = (
        (float(program.v[worst]), float(values.v[worst])),
        program.error_bound + values.error_bound,
    )
    negligible = negligible_error(mdp, temperature)
    return judge_identity("Exact program", "its V = the V of solve", *sides, tolerance, negligible)
