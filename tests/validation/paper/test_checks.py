import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lpmdp import bounds, examples, features
from lpmdp._numerics.intervals import Interval
from lpmdp.problem import Problem
from lpmdp.solvers import approximate_program, solve
from lpmdp.solvers.projection.expansion import Expansion
from lpmdp.validation import (
    certify,
    check_approximate_program,
    check_exact_program,
    check_paper,
    compare,
    reproduce,
)
from lpmdp.validation import program_checks as programs
from lpmdp.validation.certificates.truth import Optimum
from lpmdp.validation.paper import checks as paper
from lpmdp.validation.paper.reproduction.findings import findings_for
from tests.random_problems import random_problem, with_constant


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(12))
def test_the_statements_hold_on_random_problems(seed):
    problem = random_problem(seed)
    checks = check_paper(problem.replace(p=[problem.p, 1, 2, math.inf][seed % 4])).checks
    verdicts = {check.name: check.verdict for check in checks}
    assert verdicts.pop("Corollary 6") in ("holds", "undecided")  # it promises no witness in this span
    assert set(verdicts.values()) <= {"holds", "exact", "out_of_regime"}
    assert verdicts["Lemma 1"] == verdicts["Proposition 3"] == "holds"
    assert verdicts["Lemma 9, upper"] != "out_of_regime"


def test_statements_that_need_contraction_say_so():
    found = check_paper(examples.showcase(2))
    outside = {check.name for check in found.checks if check.verdict == "out_of_regime"}
    assert outside == {"Corollary 4", "Lemma 9, lower", "Theorem 12"}
    assert found["Corollary 6"].verdict == "holds"


def test_no_witness_is_undecided():
    mdp = examples.six_state()
    assert check_paper(Problem(mdp, features.tabular(mdp), p=80))["Corollary 6"].verdict == "undecided"


def test_the_printed_lower_bound_of_lemma_9_fails_out_of_regime():
    problem = examples.showcase(2).replace(features=np.eye(12))
    objective = problem.residual(solve(problem.mdp, 1).q + 1) ** 2 / 2
    printed = (1 - bounds.effective_rate(0.95, problem.weights, 2).middle) ** 2 / 2
    assert (objective, round(printed, 2)) == (pytest.approx(0.00125), 2.62)


@pytest.mark.parametrize(
    ("name", "p", "owner", "attribute", "fake"),
    [
        ("Lemma 1", 80, Problem, "norm", lambda self, x: 2 * np.abs(x).max()),
        ("Proposition 13", 80, Problem, "norm", lambda self, x: np.abs(x).max() / 2),
        ("Proposition 3", 80, paper, "_rate", lambda *_: Interval(0.95, 0.95)),
        ("Corollary 4", 2, paper, "_rate", lambda *_: Interval(0.95, 0.95)),
        ("Corollary 6", 2, paper, "find_expansion", lambda *_: Expansion(1.01, np.ones(12))),
        ("Lemma 9, lower", 80, paper, "_rate", lambda *_: Interval(0.5, 0.5)),
        ("Lemma 9, upper", 80, paper, "_rate", lambda *_: Interval(-0.99, -0.99)),
        ("Theorem 12", 80, paper, "_rate", lambda problem, p=80: Interval.around(0.99 - 1 / p)),
        ("Theorem 12, limit", 80, paper, "_rate", lambda problem, p=80: Interval.around(0.99 - 1 / p)),
        (
            "Lemma 14",
            80,
            paper,
            "residual_gradient",
            lambda *args, true=paper.residual_gradient: 1.001 * true(*args),
        ),
    ],
)
def test_each_check_catches_a_false_statement(monkeypatch, name, p, owner, attribute, fake):
    certificate = certify(examples.showcase(p))
    monkeypatch.setattr(owner, attribute, fake)
    assert check_paper(certificate.problem, certificate)[name].verdict == "violated"


def test_bound_of_the_approximate_program():
    fit = approximate_program(problem := with_constant(24))
    check = check_approximate_program(problem, fit)
    assert (check.verdict, round(check.value, 4), round(check.bound, 3)) == ("holds", 6.3565, 35.963)
    assert check_approximate_program(problem, replace(fit, q=fit.q + 40)).verdict == "violated"
    assert check_approximate_program(problem, replace(fit, spans_constants=False)).verdict == "premise_unmet"


def test_agreement_of_the_exact_program(monkeypatch):
    optimum = Optimum(examples.six_state(), 1.0)
    assert check_exact_program(optimum).verdict == "holds"
    monkeypatch.setattr(programs, "exact_program", lambda mdp, _: solve(mdp, 0.999))
    assert check_exact_program(optimum).verdict == "violated"


def test_comparison():
    result = compare(with_constant(24))
    assert min(result.rows[:-1], key=lambda row: row.error).method == "best approximation"
    assert min(result.rows[:-1], key=lambda row: row.residual).method == "PSBRM"
    assert compare(examples.showcase(), max_iterations=5)["approximate LP"].status == "infeasible"


def test_reproduction(tmp_path):
    assert findings_for("Gaussian", 1.0, 24)["all_findings"]
    result = reproduce(tmp_path, seeds=1, workers=1)
    assert "selected because" in " ".join(str(result).split())
    assert pd.read_csv(tmp_path / "figure2b.csv")["L2-PVI"][50] == pytest.approx(451.42, abs=0.005)
    assert pd.read_csv(tmp_path / "figure2c.csv").iloc[-1, 1:].tolist() == pytest.approx(
        [24.20909, 24.00917, 23.76585, 23.70715], abs=1e-4
    )
    assert pd.read_csv(tmp_path / "figure1.csv")["constant"].is_monotonic_decreasing
    assert len(list(tmp_path.glob("figure*.pdf"))) == 5
