import logging

import pytest

from lpmdp import _progress, examples, solvers
from lpmdp.validation.cli import output

PROBLEM = examples.showcase(80)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: solvers.solve(PROBLEM.mdp), "the values are within"),
        (lambda: solvers.project(range(12), PROBLEM.features, 80), "Newton step 1 at p = 8"),
        (lambda: solvers.project(range(12), PROBLEM.features, 1), "interior-point step 2"),
        (lambda: solvers.minimize_residual(PROBLEM, "lbfgs"), "with a residual of"),
        (lambda: solvers.minimize_residual(PROBLEM, "global"), "the global minimum lies between"),
        (lambda: solvers.projected_value_iteration(PROBLEM, max_iterations=3), "step 3 of projected"),
    ],
)
def test_long_loops_report_to_the_logger_only_on_request(call, words, caplog, monkeypatch):
    monkeypatch.setattr(_progress, "_INTERVAL", 0)
    call()
    assert not caplog.text
    with caplog.at_level(logging.INFO, "lpmdp"):
        call()
    assert words in caplog.text


def test_reports_are_rare(caplog, monkeypatch):
    monkeypatch.setattr(_progress, "_INTERVAL", 1e6)
    with caplog.at_level(logging.INFO, "lpmdp"):
        solvers.minimize_residual(PROBLEM)
    assert not caplog.text


def test_a_command_shows_the_library_s_progress_beside_its_own(lpmdp, monkeypatch):
    monkeypatch.setattr(_progress, "_INTERVAL", 0)
    monkeypatch.setattr(output, "_log_rarely", lambda: lambda text: shown.append(text))
    shown = []
    result = lpmdp("project", "six-state", "--json")
    assert (
        any(text.startswith("projecting: Newton step") for text in shown) and "Newton step" not in result.out
    )
    assert not _progress.LOGGER.handlers and not _progress.LOGGER.level
