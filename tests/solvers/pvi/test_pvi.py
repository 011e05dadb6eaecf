import math
from fractions import Fraction

import numpy as np
import pytest

from lpmdp import MDP, Problem, examples, features
from lpmdp.solvers import projected_value_iteration, solve


def two_states(p, matrix=(1, 2), discount=0.95, rewards=(0, 0)):
    return Problem(MDP([[0, 1], [0, 1]], rewards, discount), matrix, p=p)


@pytest.mark.parametrize("method", ["auto", "cvxpy"])
@pytest.mark.parametrize(("p", "factor"), [(2, 1.14), (80, 1.264817)])
def test_growth_of_the_two_state_example(method, p, factor):
    run = projected_value_iteration(two_states(p), [1], 5, method)
    assert run.history.expansions == pytest.approx([factor] * 4, abs=5e-7)
    assert (run.diagnosis, run.cross_checked) == ("undecided", True)


@pytest.mark.parametrize(("p", "after_50", "after_100"), [(2, 451.42, 19918), (80, 540.0, 41668)])
def test_showcase_diverges_without_overflow(p, after_50, after_100):
    run = projected_value_iteration(examples.showcase(p))
    errors = run.history.errors()
    assert run.diagnosis == "diverged"
    assert (errors[50], errors[100]) == pytest.approx((after_50, after_100), rel=1e-4)
    assert errors[-1] < 1e11


def test_the_classical_counterexamples():
    growing = projected_value_iteration(examples.tsitsiklis_van_roy(), [1])
    assert (growing.diagnosis, growing.history.expansions[-1]) == ("diverged", pytest.approx(1.1088))
    assert projected_value_iteration(examples.baird(), [1, 1, 1, 1, 1, 1, 10, 1]).diagnosis == "converged"


@pytest.mark.parametrize("p", [2, 80, math.inf])
@pytest.mark.parametrize("temperature", [0, 0.5])
def test_aggregation_converges_in_any_coding(p, temperature):
    mdp = examples.garnet(12, 2, 3, 0.8)
    groups = features.aggregation(mdp, 3).toarray()
    runs = [
        projected_value_iteration(Problem(mdp, matrix, temperature, p))
        for matrix in (groups, np.c_[np.ones(24), groups[:, 1:]])
    ]
    assert [run.diagnosis for run in runs] == ["converged"] * 2
    assert runs[0].history.errors("weighted")[-1] == pytest.approx(
        runs[1].history.errors("weighted")[-1], rel=1e-6
    )


def test_slow_convergence_is_not_divergence():
    mdp = MDP([[[1]]], [1], 0.998)
    run = projected_value_iteration(Problem(mdp, [1], p=2))
    assert (run.diagnosis, run.theta[0]) == ("converged", pytest.approx(solve(mdp).q[0], rel=2e-8))


def test_a_tiny_start_near_an_unstable_point_is_not_convergence():
    assert projected_value_iteration(two_states(2, rewards=(2, -1)), [1e-11]).diagnosis == "diverged"


def test_one_large_state_does_not_hide_the_divergence_of_others():
    mdp = MDP(np.eye(3)[[1, 1, 2]], [0, 1e-3, 1e6], 0.85)
    assert projected_value_iteration(Problem(mdp, [[0, 1], [0, 2], [1, 0]], 0, 2)).diagnosis == "diverged"


@pytest.mark.parametrize(("p", "diagnosis"), [(1, "cycling"), (2, "converged")])
def test_an_offset_of_the_rewards_changes_nothing(p, diagnosis):
    rng = np.random.default_rng(0)
    transitions, rewards, matrix = (
        rng.dirichlet(np.full(6, 0.4), (6, 3)),
        rng.random((6, 3)),
        rng.normal(size=(18, 4)),
    )
    matrix[:, 0] = 1
    problems = [Problem(MDP(transitions, rewards + offset, 0.9), matrix, 1, p) for offset in (0, 1e7)]
    runs = [projected_value_iteration(problem) for problem in problems]
    assert [run.diagnosis for run in runs] == [diagnosis] * 2
    assert p == 1 or runs[1].history.errors()[-1] == pytest.approx(runs[0].history.errors()[-1], abs=1e-4)


def test_a_cycle_and_its_period():
    mdp = MDP([[0, 1], [1, 0]], [0, 0], 0.8)
    problem = Problem(mdp, [1, -2], p=2, weights=[16, 1])
    factor = projected_value_iteration(problem, [1], 1).theta[0]
    run = projected_value_iteration(problem.replace(mdp=mdp.with_discount(0.8 / -factor)), [1])
    assert (run.diagnosis, run.period) == ("cycling", 2)


def test_the_callback_can_stop_a_run():
    run = projected_value_iteration(examples.showcase(), callback=lambda step, _: step == 3)
    assert (run.iterations, run.diagnosis, len(run.history.thetas)) == (3, "undecided", 4)


def exact_period(following, rewards, feature, weights):
    """At p = 1 the fit of one feature is a weighted median. None if 600 steps do not show the period."""
    rewards, feature, weights = ([Fraction(x) for x in part] for part in (rewards, feature, weights))
    masses, thetas = [w * abs(f) for w, f in zip(weights, feature, strict=True)], [Fraction(0)]
    for _ in range(600):
        values = [max(f * thetas[-1] for f in feature[2 * state : 2 * state + 2]) for state in range(3)]
        ratios = [(rewards[i] + Fraction(0.95) * values[following[i]]) / feature[i] for i in range(6)]
        remaining = sum(masses) / 2
        for ratio, mass in sorted(zip(ratios, masses, strict=True)):
            remaining -= mass
            if remaining <= 0:
                thetas.append(Fraction(round(ratio * 2**100), 2**100))  # which keeps the fractions short
                break
        if abs(thetas[-1]) > 1e6:
            return None
        if len(thetas) > 1 and abs(thetas[-1] - thetas[-2]) < 1e-14:
            return 1
    gaps = [abs(thetas[-1] - thetas[-1 - lag]) for lag in range(1, 65)]
    lag, gap = next(((lag, gap) for lag, gap in enumerate(gaps, 1) if gap < 1e-4), (None, 1))
    return lag if gap < 1e-14 else None


def run_at_p_1(following, rewards, feature, weights):
    mdp = MDP(np.reshape(following, (3, 2)), np.reshape(rewards, (3, 2)), 0.95, layout="next")
    return projected_value_iteration(Problem(mdp, feature, 0, 1, weights), method="newton")


def test_a_cycle_that_is_approached_from_alternate_sides():
    case = (
        [2, 2, 1, 2, 2, 2],
        [1.33372, 0.10858, 0.01882, -0.10979, 1.76483, -0.48124],
        [0.11877, 0.43790, -0.23174, -0.12205, -0.06986, 0.18491],
        [0.00688, 0.08370, 0.10832, 0.71573, 0.01561, 0.06975],
    )
    assert run_at_p_1(*case).period == exact_period(*case) == 2


def test_periods_against_fractions():
    periods = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        case = rng.integers(3, size=6), *rng.normal(size=(2, 6)), rng.dirichlet(np.full(6, 0.5)) + 1e-3
        period = exact_period(*case)
        if period and period > 1:
            assert run_at_p_1(*case).period == period, seed
            periods.append(period)
    assert len(periods) > 10 and len(set(periods)) > 1


@pytest.mark.parametrize("tol", [1e-9, 1e-3])
def test_a_slowly_dying_oscillation_is_no_cycle(tol):
    # A step takes theta to 1 - 0.99 theta, but for a weight of 1e-12.
    problem = Problem(MDP([[0, 1], [0, 1]], [1, 50], 0.5), [1, -1.98], p=2, weights=[1, 1e-12])
    run = projected_value_iteration(problem, max_iterations=5000, tol=tol)
    assert (run.diagnosis, run.theta[0]) == ("converged", pytest.approx(1 / 1.99, abs=10 * tol))


@pytest.mark.parametrize("start", [0, 1e10, 1e13, 1e17])
def test_a_steady_drift_is_not_convergence(start):
    # A step adds 1/5 to theta, whatever theta is.
    run = projected_value_iteration(two_states(2, discount=5 / 6, rewards=(1, 0)), [start], 200)
    assert run.diagnosis == "undecided"
