import logging
import re

import pytest

from lpmdp import Problem, _progress, examples, sampling, solvers, validation
from lpmdp.validation.cli import output

PROBLEM = examples.showcase(80)
MDP, DATA = PROBLEM.mdp, sampling.generative(PROBLEM.mdp, 5, seed=0)
MINIMISER = r"step \d+ from this start"


@pytest.fixture
def reports(caplog, monkeypatch):
    monkeypatch.setattr(_progress, "_INTERVAL", 0)

    def run(call):
        with caplog.at_level(logging.INFO, "lpmdp"):
            call()
        return caplog.messages

    return run


@pytest.mark.parametrize(
    ("call", "kinds"),
    [
        (lambda: solvers.solve(MDP), ["the values are within"]),
        (lambda: solvers.evaluate_policy(MDP, "uniform"), ["the values are within"]),
        (lambda: solvers.project(range(12), PROBLEM.features, 80), ["Newton step", "CVXPY"]),
        (lambda: solvers.project(range(12), PROBLEM.features, 1, method="newton"), ["interior-point"]),
        (lambda: solvers.Projector(PROBLEM.features, 80, method="newton")(range(12)), ["Newton step"]),
        (lambda: solvers.exact_program(MDP), ["CVXPY"]),
        (lambda: solvers.approximate_program(Problem(MDP, [1] * 12), "newton"), ["interior-point"]),
        (lambda: solvers.minimize_residual(PROBLEM, "lbfgs"), [MINIMISER]),
        (lambda: solvers.minimize_residual(PROBLEM, "global"), [MINIMISER, "the global minimum lies"]),
        (lambda: solvers.projected_value_iteration(PROBLEM, max_iterations=3), [r"step \d of projected"]),
        (lambda: solvers.fitted_q_iteration(DATA, 0.9, 3, PROBLEM.features, p=8), [r"round \d of 3"]),
        (lambda: solvers.least_squares_policy_iteration(DATA, 0.9), [r"round \d of LSPI"]),
        (lambda: validation.certify(PROBLEM), [MINIMISER]),
        (lambda: validation.learn(MDP, "fqi", 5, iterations=3), [r"round \d of 3"]),
        (lambda: validation.learn_from_log(DATA, "lspi", 0.9), [r"round \d of LSPI"]),
        (lambda: validation.compare(PROBLEM, max_iterations=3), []),
        (lambda: validation.check_simulation(MDP, MDP), []),
        (lambda: solvers.soft_policy_iteration(MDP, 2, lambda pi: solvers.evaluate_policy(MDP, pi)), []),
    ],
)
def test_a_call_reports_its_own_loops_and_no_inner_one(call, kinds, reports):
    lines = reports(call)
    assert [line for line in lines if not any(re.match(kind, line) for kind in kinds)] == []
    assert all(any(re.match(kind, line) for line in lines) for kind in kinds)


def test_reports_come_only_on_request(caplog, monkeypatch):
    monkeypatch.setattr(_progress, "_INTERVAL", 0)
    solvers.solve(MDP)
    assert not caplog.text


def test_reports_are_rare(reports, monkeypatch):
    monkeypatch.setattr(_progress, "_INTERVAL", 1e6)
    assert not reports(lambda: solvers.minimize_residual(PROBLEM))


@pytest.fixture
def shown(monkeypatch):
    lines = []
    monkeypatch.setattr(_progress, "_INTERVAL", 0)
    monkeypatch.setattr(output, "_log_rarely", lambda: lines.append)
    return lines


def test_a_command_shows_the_library_s_progress_beside_its_own(lpmdp, shown, caplog):
    result = lpmdp("project", "six-state", "--json")
    assert any(text.startswith("projecting: Newton step") for text in shown)
    assert {text.split(":")[0] for text in shown if "the values" in text} == {"solving the model"}
    assert "Newton step" not in result.out + caplog.text
    assert not _progress.LOGGER.handlers and not _progress.LOGGER.level and _progress.LOGGER.propagate


def test_a_search_shows_only_its_own_phases(lpmdp, shown):
    claim = "error <= 1.01 * best_error"
    assert lpmdp("search", claim, "--p", 2, "--states", 2, "--budget", 200, "--workers", 1).status == 1
    assert any(text.startswith("shrinking") for text in shown) and not any(":" in text for text in shown)
