"""The default minimiser on the shapes for which it has methods of their own: tiny ones and wide ones."""

import math

import numpy as np
import pytest

from lpmdp import MDP, Problem, examples, features
from lpmdp.solvers import minimize_residual, project
from lpmdp.solvers.descent.newton import descend
from lpmdp.solvers.residual.coordinates import Coordinates
from lpmdp.solvers.residual.multistart import Multistart
from lpmdp.solvers.residual.starts import random_points
from tests.random_problems import random_problem

GRID = examples.grid_world(12, discount=0.99)


def one_start_at_a_time(problem, count):
    function = Coordinates(problem).function
    starts = random_points(function, np.random.default_rng(1))
    return Multistart(function, problem.p, descend).best_of(next(starts) for _ in range(count)).point.value


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
def test_scouts_do_as_well_as_careful_descents():
    """Both draw random starts, so this is no law: it fails on one of the first 1,000 seeds, by 0.25%."""
    for problem in map(random_problem, range(40)):
        found = minimize_residual(problem)
        rounding = 4 * np.spacing(np.abs(problem.features @ found.theta).max())
        assert found.residual <= one_start_at_a_time(problem, 8) * (1 + 1e-6) + rounding + 1e-10


def test_scouts_report_every_start_and_the_history_of_the_best():
    problem, seen = examples.showcase(80), []
    found = minimize_residual(problem, starts=10, callback=seen.append)
    residuals = np.array([problem.residual(theta) for theta in seen])
    assert len(set(residuals[:10].round(9))) > 5
    assert all(np.isclose(residuals, value, rtol=1e-9).any() for value in found.history[1:])
    assert found.history[-1] == pytest.approx(found.residual)


@pytest.mark.parametrize("p", [80, "auto", math.inf])
@pytest.mark.parametrize("lookahead", [False, True])
def test_the_interior_point_method_alone_matches_newton(p, lookahead, monkeypatch):
    matrix = features.aggregation(GRID, 48 if lookahead else 16, on_states=lookahead)
    problem = (Problem.on_states if lookahead else Problem)(GRID, matrix, 1.0, p)
    expected = one_start_at_a_time(problem, 2)
    monkeypatch.delattr(Multistart, "winner_of")
    found = minimize_residual(problem)
    assert found.converged and found.residual == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("p", [200, math.inf])
def test_with_one_action_the_minimum_is_a_projection(p):
    rng = np.random.default_rng(0)
    mdp = MDP(rng.dirichlet(np.full(300, 0.01), (300, 1)), rng.random(300), 0.95)
    matrix = rng.standard_normal((300, 60))
    expected = project(mdp.rewards, matrix - 0.95 * (mdp.transitions @ matrix), p, method="cvxpy").distance
    assert minimize_residual(Problem(mdp, matrix, 0, p)).residual == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("temperature", [0, 0.01])
@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
def test_at_a_low_temperature_the_interior_point_method_is_not_left_alone(temperature):
    """On this problem some of its starts end 10% too high."""
    stock = examples.inventory(61, 10)
    problem = Problem(stock, features.aggregation(stock, 10), temperature)
    assert minimize_residual(problem).residual <= one_start_at_a_time(problem, 2) * (1 + 1e-6)


def test_a_residual_that_falls_to_zero_does_not_overflow():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        mdp = MDP(np.tile([1.0, 0.0], (2, 2, 1)), rng.normal(size=(2, 2)), 0.9999, layout="sas")
        problem = Problem(mdp, rng.normal(size=(4, 5)), temperature=0, p=2)
        assert minimize_residual(problem, theta0=np.ones(5)).residual < 1e-9
