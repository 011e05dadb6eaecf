import itertools
import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import optimize, special

from lpmdp import MDP, ConvergenceWarning, Problem, examples, features
from lpmdp.solvers import minimize_residual, project, solve
from lpmdp.solvers.descent.smooth_norm import Bending, Norm
from lpmdp.solvers.residual.objective import BellmanResidual
from tests.random_problems import two_minima, with_constant

smooth = pytest.mark.parametrize("method", ["gradient", "lbfgs", "newton"])


@smooth
@pytest.mark.parametrize(
    ("p", "sup_error", "residual"),
    [(2, 24.20909, 1.065384), (8, 24.00917, 1.273985), (32, 23.76585, 1.385390), (80, 23.70715, 1.410382)],
)
def test_showcase(method, p, sup_error, residual):
    problem = examples.showcase(p)
    result = minimize_residual(problem, method)
    assert result.converged
    assert round(result.residual, 6) == residual
    assert np.abs(problem.features @ result.theta - solve(problem.mdp, 1).q).max() == pytest.approx(
        sup_error, abs=1e-5
    )
    assert result.history[-1] == pytest.approx(result.residual)


@smooth
@pytest.mark.parametrize(
    ("p", "eta", "theta", "residual"),
    [(80, 5e-4, -35.4570632, 1.915826777), (1000, 5e-5, -37.6938240, 1.946767378)],
)
def test_singular_hessian_of_the_nearly_tight_instance(method, p, eta, theta, residual):
    result = minimize_residual(examples.nearly_tight(p, eta), method)
    assert (round(result.residual, 9), result.theta[0]) == (residual, pytest.approx(theta, rel=1e-5))


@smooth
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scaling_the_rewards_scales_the_answer(method, scale):
    problem = examples.showcase(80)
    mdp = MDP(problem.mdp.transitions, problem.mdp.rewards * scale, 0.95)
    assert minimize_residual(
        problem.replace(mdp=mdp, temperature=scale), method
    ).residual / scale == pytest.approx(1.410382, abs=1e-6)


@given(st.integers(0, 999), st.floats(1.2, 60))
@example(570, 55.0)  # the default Hessian would leave out some faint rows here
def test_derivatives_match_finite_differences(seed, p):
    rng = np.random.default_rng(seed)
    mdp = examples.garnet(5, 3, 2, seed=seed)
    function, norm = BellmanResidual(mdp, rng.standard_normal((15, 3)), 0.7, rng.uniform(0.5, 1, 15)), Norm(p)
    point = norm.at(function, rng.standard_normal(3))
    rows, slope, bend = norm.expansion(point)
    gradient, hessian = (
        function.pull_back(point, rows, slope),
        function.hessian(point, rows, slope, bend, Bending.EXACT, faintest=0),
    )

    def difference(of):
        return np.array(
            [
                (of(norm.at(function, point.x + h)) - of(norm.at(function, point.x - h))) / 2e-6
                for h in 1e-6 * np.eye(3)
            ]
        )

    assert gradient == pytest.approx(difference(lambda at: math.log(at.value)), rel=1e-5, abs=1e-8)
    slopes = difference(lambda at: function.gradient(norm, at) * (at.value / point.value) ** (p - 1))
    assert hessian == pytest.approx(slopes / point.value, rel=1e-4, abs=1e-6)


def test_local_minimum_and_multistart():
    stuck = minimize_residual(two_minima(), "gradient", theta0=[-1])
    assert (round(stuck.theta[0], 6), round(stuck.residual, 6)) == (-4.812677, 7.461748)
    assert (np.diff(stuck.history) < 0).all()
    assert minimize_residual(two_minima(), "gradient", theta0=[-1], starts=4).theta[0] == pytest.approx(10)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("states", "degree", "least"), [(10, 4, 26.0), (20, 8, 2.503), (30, 8, 3.698)])
def test_the_basin_of_a_far_reward_is_found(states, degree, least, shuffled):
    """The least residuals are those of a descent from the best approximation."""
    mdp = examples.river_swim(states, 0.99)
    swaps = np.random.default_rng(0).integers(1 + shuffled, size=states)
    order = (
        2 * np.arange(states)[:, None] + np.c_[swaps, 1 - swaps]
    ).ravel()  # no one action is always right
    matrix = features.polynomial(mdp, degree)[order]
    problem = Problem(MDP(mdp.successors[order], mdp.rewards[order], 0.99), matrix, p=2)
    assert minimize_residual(problem).residual == pytest.approx(least, rel=2e-4)


def test_a_larger_reward_nearby_does_not_hide_the_far_one():
    river = examples.river_swim(20, 0.99)
    rewards = river.rewards + 3001 * (np.arange(40) == 2)  # paid once, on the way back to the bank
    problem = Problem(MDP(river.transitions, rewards * 1.0, 0.99), features.polynomial(river, 8), p=2)
    best = project(solve(problem.mdp, 1).q, problem.features, 2).theta
    assert minimize_residual(problem).residual <= minimize_residual(problem, theta0=best).residual * (
        1 + 1e-6
    )


def test_a_constant_step_can_cycle_and_a_schedule_mends_it():
    problem, seen = Problem(MDP([[[1]]], [1], 0.5), [1], p=2), []
    with pytest.warns(ConvergenceWarning):
        result = minimize_residual(problem, "gradient", step=0.6, max_iterations=50, callback=seen.append)
    assert not result.converged
    assert sorted(theta[0] for theta in seen[-2:]) == pytest.approx([1.8, 2.1])
    assert minimize_residual(problem, "gradient", step=lambda k: 0.6 * 0.9**k).theta[0] == pytest.approx(
        2, abs=1e-9
    )


def test_constant_step_is_stable_only_below_its_limit():
    problem = examples.showcase(8)
    assert minimize_residual(problem, "gradient", step=0.9 * 0.287).residual == pytest.approx(
        1.273985, abs=1e-6
    )
    with pytest.warns(ConvergenceWarning):
        assert not minimize_residual(problem, "gradient", step=1.1 * 0.287, max_iterations=3000).converged


def test_the_seed_fixes_the_answer_and_no_minimiser_solves_the_mdp(monkeypatch):
    monkeypatch.setattr("lpmdp._bellman.fixed_point._iterate", None)
    first, second = (minimize_residual(with_constant(3), seed=5).theta for _ in range(2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("temperature", [0, 1e-3, 1])
@pytest.mark.parametrize(
    "mdp", [examples.garnet(200, 3, 3, 0.99), examples.grid_world(12, discount=0.99)], ids=["garnet", "grid"]
)
def test_tabular_features_reach_q_star(mdp, temperature):
    result = minimize_residual(Problem(mdp, features.tabular(mdp), temperature, 1000))
    assert result.theta == pytest.approx(solve(mdp, temperature).q, abs=1e-9)


@pytest.mark.parametrize(("p", "residual"), [(80, 0.86443826), (math.inf, 0.87479695)])
def test_convex_concave_descent(p, residual):
    result = minimize_residual(with_constant(24, p), "cvxpy", theta0=np.zeros(6))
    assert round(result.residual, 8) == residual
    assert len(result.history) <= 10
    assert (np.diff(result.history) < 0).all()


def test_global_solver_leaves_the_bad_basin():
    assert minimize_residual(two_minima(), "global", theta0=[-1]).theta[0] == pytest.approx(10)


def grid_minimum(problem):
    """A dense grid, with its best points refined, on a residual written out anew."""
    mdp, transitions = problem.mdp, problem.mdp.transitions.toarray()

    def residuals(thetas):
        q = np.atleast_2d(thetas) @ problem.features.T
        values = problem.temperature * special.logsumexp(
            q.reshape(len(q), mdp.n_states, -1) / problem.temperature, axis=2
        )
        return np.mean(
            np.abs(mdp.rewards + mdp.discount * values @ transitions.T - q) ** problem.p, axis=1
        ) ** (1 / problem.p)

    axis = np.sinh(np.linspace(-5, 5, 201))
    grid = np.array(list(itertools.product(axis, repeat=problem.n_features)))
    starts = grid[np.argsort(residuals(grid))[:3]]
    options = {"xatol": 1e-7, "fatol": 1e-11}
    return min(
        optimize.minimize(lambda x: residuals(x)[0], x, method="Nelder-Mead", options=options).fun
        for x in starts
    )


@pytest.mark.parametrize(("count", "actions"), list(itertools.product([1, 2], [1, 2, 3, 4])))
def test_global_solver_agrees_with_a_grid(count, actions):
    mdp = examples.garnet(3, actions, 2, 0.9, seed=10 * count + actions)
    problem = Problem(mdp, features.uniform(mdp, count, seed=actions), 0.1, 8)
    result, truth = minimize_residual(problem, "global", theta0=np.full(count, -30.0)), grid_minimum(problem)
    assert result.converged
    assert result.residual * (1 - 1.01e-4) <= result.lower_bound <= truth * (1 + 1e-9)
    assert result.residual == pytest.approx(truth, rel=1e-4)


def test_global_solver_out_of_time_gives_an_honest_gap():
    with pytest.warns(ConvergenceWarning, match="at least"):
        hurried = minimize_residual(with_constant(0), "global", time_limit=1e-3)
    closed = minimize_residual(with_constant(0), "global")
    assert not hurried.converged
    assert hurried.lower_bound < closed.lower_bound <= closed.residual <= closed.lower_bound * 1.000101


@pytest.mark.parametrize(
    ("p", "arguments", "words"),
    [
        (1, {"method": "lbfgs"}, "use 'newton' or 'cvxpy'"),
        (2, {"step": 0.1}, "for method 'gradient'"),
        (2, {"theta0": [1]}, "6 numbers"),
        (2, {"starts": 0}, "starts"),
    ],
)
def test_bad_input(p, arguments, words):
    with pytest.raises(ValueError, match=words):
        minimize_residual(examples.showcase(p), **arguments)
