"""Checks of the convex baselines."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lpmdp._alignment import as_pair_vector
from lpmdp._arguments.checks import as_vector, require
from lpmdp._bellman.precise_backups import precise_values
from lpmdp._bellman.scales import negligible_error
from lpmdp._numerics.intervals import Interval
from lpmdp._numerics.matrices import EPS, sup
from lpmdp._numerics.twofold import Twofold
from lpmdp.problem import Problem
from lpmdp.solvers.programs.approximate import UpperFit
from lpmdp.solvers.programs.exact import exact_program
from lpmdp.solvers.projection.projector import project
from lpmdp.typing import Matrix
from lpmdp.validation.certificates.truth import GroundTruth, Optimum
from lpmdp.validation.verdicts import Check, Verdict, judge_identity, judge_inequality, not_applicable


def _best_sup_error(features: Matrix, values: Twofold) -> Interval:
    """The least sup-norm distance of the span from some values."""
    best = project(values.high, features, np.inf)
    rounding = sup(values.radius + EPS * np.abs(values.high))
    return Interval(max(best.lower_bound - rounding, 0.0), best.distance + rounding)


def check_approximate_program(problem: Problem, fit: UpperFit, optimum: Optimum | None = None) -> Check:
    """Check the error bound of the approximate linear program.

    If the features span the constants, the weighted 1-norm error of the program's answer is at most 2 / (1 -
    discount) times the least sup-norm error of any theta. With state features both errors are those of V,
    and otherwise of Q.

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
    mdp = require("problem", problem, Problem).mdp
    optimum = optimum or Optimum(mdp, problem.temperature)
    as_pair_vector(mdp, "fit.q", require("fit", fit, UpperFit).q)
    if problem.state_features is None:
        fitted, target = fit.q, optimum.q
        best_error = GroundTruth.of(problem.replace(p="inf"), optimum=optimum).best_error
    else:
        fitted, target = fit.v, precise_values(mdp, optimum.q, problem.temperature)
        best_error = _best_sup_error(problem.state_features, target)
    difference, weights = target - fitted, as_vector("fit.weights", fit.weights, len(fitted))
    error = float(weights @ np.abs(difference.high))
    # The statement is about the program's exact optimum, whose objective is within the gap of this one.
    radius, rounding = (float(weights @ part) for part in (difference.radius, EPS * np.abs(fitted)))
    left = Interval(
        max(0.0, error - radius - fit.gap - rounding - 2 * mdp.horizon * fit.violation), error + radius
    )
    if not fit.spans_constants:
        sentence = "The features do not span the constants; add a constant column."
        return not_applicable(name, statement, Verdict.PREMISE_UNMET, left, sentence, error)
    right = Interval.around(2 * mdp.horizon).times(best_error)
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
