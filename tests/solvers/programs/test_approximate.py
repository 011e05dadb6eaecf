"""The approximate linear program. `make sweep` sets the variable LPMDP_SWEEP to 1,000 seeds."""

import math
import os
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from lpmdp import MDP, ConvergenceWarning, InputError, NumericalError, Problem, examples, features
from lpmdp._numerics.matrices import dense
from lpmdp.bellman import state_values
from lpmdp.solvers import InfeasibleError, approximate_program, solve
from lpmdp.solvers.conic import solver
from lpmdp.solvers.descent import interior
from lpmdp.solvers.programs import cutting
from lpmdp.validation import check_approximate_program
from tests.random_problems import random_problem, with_constant
from tests.random_programs import direct_objective, structured_program

METHODS = "cvxpy", "highs", "newton"


def queue(states, temperature=0):
    return Problem.on_states(
        examples.controlled_queue(states), np.vander(np.arange(states), 4), temperature, 2
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("LPMDP_SWEEP", "16"))))
def test_structured_programs_agree_with_a_direct_solve(seed):
    problem, relevance = structured_program(seed)
    with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
        fit = approximate_program(problem, ("auto", "highs", "newton")[seed % 3], relevance=relevance)
    if caught:  # floats do not fix the answer, which takes smooth features and weights that are all but 0
        assert fit.gap == math.inf and relevance.min() < 1e-12
    else:
        assert fit.objective == pytest.approx(direct_objective(problem, relevance, fit.q), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("temperature", [0, 1])
def test_state_values_lie_above_their_backup(method, temperature):
    problem = queue(50, temperature)
    fit, optimum = approximate_program(problem, method), solve(problem.mdp, temperature)
    assert fit.v == pytest.approx(problem.state_features @ fit.theta)
    assert (state_values(problem.mdp, fit.q, temperature) - fit.v).max() < 1e-7 and (fit.v > optimum.v).all()
    assert fit.objective == pytest.approx(direct_objective(problem, np.ones(50), fit.q), rel=1e-6)


@pytest.mark.parametrize("states", [600, 1000, 50_000])
def test_the_queue_with_weights_that_underflow(states):
    """States past the first few hundred have no weight, so the longer queue must give the same objective."""
    expected = direct_objective(queue(600), 0.9 ** np.arange(600), None)
    fit = approximate_program(queue(states), relevance=0.9 ** np.arange(states))
    assert fit.objective == pytest.approx(expected, rel=1e-6)


def test_the_network_against_a_direct_solve():
    mdp = examples.queueing_network(6)
    problem = Problem.on_states(mdp, features.polynomial(mdp, 3, on_states=True), 0, 2)
    relevance = 0.85 ** mdp.coordinates.sum(axis=1)
    expected = direct_objective(problem, relevance, None)
    assert approximate_program(problem, relevance=relevance).objective == pytest.approx(expected, rel=1e-6)


def test_the_moves_of_the_network():
    mdp = examples.queueing_network(3)
    state = np.ravel_multi_index((1, 0, 2, 1), (3,) * 4)
    row = mdp.transitions[[4 * state + 1]].toarray()[0]  # the first and the third queue are served
    moves = {tuple(mdp.coordinates[next_state]): row[next_state] for next_state in row.nonzero()[0]}
    assert moves == pytest.approx(
        {(2, 0, 2, 1): 0.08, (0, 1, 2, 1): 0.12, (1, 0, 1, 2): 0.28, (1, 0, 2, 1): 0.52}
    )
    assert mdp.rewards[4 * state] == -4


def test_the_bound_is_on_state_values_and_can_fail():
    problem, relevance = queue(50), 0.9 ** np.arange(50)
    fit, optimum = approximate_program(problem, relevance=relevance), solve(problem.mdp).v
    psi, ones = problem.state_features / 50.0 ** np.arange(3, -1, -1), np.ones((50, 1))
    rows, limits = np.block([[psi, -ones], [-psi, -ones]]), np.r_[optimum, -optimum]
    best = linprog([0, 0, 0, 0, 1], rows, limits, bounds=(None, None)).fun
    check = check_approximate_program(problem, fit)
    assert check.verdict == "holds"
    assert (check.value, check.bound) == pytest.approx((fit.weights @ (fit.v - optimum), 100 * best))
    assert check_approximate_program(problem, replace(fit, v=fit.v + 101 * best)).verdict == "violated"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("temperature", [0, 1])
def test_every_method_knows_an_infeasible_program(method, temperature):
    on_states = Problem.on_states(examples.chain(6), [0, 1, 2, 3, 2, 0], temperature)
    for problem in examples.showcase().replace(temperature=temperature), on_states:
        with pytest.raises(InfeasibleError, match="add a constant"):
            approximate_program(problem, method)


@given(st.integers(0, 999), st.sampled_from(METHODS))
def test_without_a_constant_infeasibility_is_as_scipy_finds_it(seed, method):
    """The rewards are tiny beside the temperature, which plays no part with one action."""
    rng = np.random.default_rng(seed)
    moves, rewards, psi = rng.dirichlet(np.ones(6), 6), rng.normal(size=6), rng.random((6, 2)) + rng.random()
    problem = Problem.on_states(MDP(moves[:, None], 1e-6 * rewards[:, None], 0.7), psi, 0.1, 2)
    direct = linprog(psi.mean(axis=0), 0.7 * moves @ psi - psi, -rewards, bounds=(None, None))
    if direct.success:
        assert approximate_program(problem, method).objective == pytest.approx(1e-6 * direct.fun, rel=1e-6)
    else:
        with pytest.raises(InfeasibleError):
            approximate_program(problem, method)


@pytest.mark.parametrize("method", METHODS)
def test_programs_with_one_feasible_point(method):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        mdp = MDP(rng.dirichlet(np.ones(20), (20, 1)), rng.normal(size=(20, 1)), 0.9)
        q = solve(mdp).refine().v.high
        fit = approximate_program(Problem(mdp, np.c_[q, rng.normal(size=20)], 0), method)
        assert fit.theta == pytest.approx([1, 0], abs=1e-6)
    costs = MDP(np.ones((2, 2, 2)) / 2, -np.ones((2, 2)), 0.9)
    assert approximate_program(Problem(costs, np.zeros(4), 0), method).objective == 0


@pytest.mark.parametrize("relevance", [np.zeros(50), -np.ones(50), np.ones(49), np.full(50, np.nan)])
def test_bad_relevance_is_refused(relevance):
    with pytest.raises(InputError, match="relevance"):
        approximate_program(queue(50), relevance=relevance)


@pytest.mark.parametrize("method", METHODS)
def test_no_method_that_stops_early_is_believed(monkeypatch, method):
    problem, run = queue(50, 1), solver.run
    expected = approximate_program(problem).objective
    monkeypatch.setattr(solver, "run", lambda stated, **_: run(stated, max_iter=2))
    monkeypatch.setattr(interior, "_MOST_STEPS", 3)
    assert approximate_program(problem, method).objective == pytest.approx(expected, rel=1e-6)
    monkeypatch.setattr(cutting, "_MOST_ROUNDS", 1)
    with pytest.raises(NumericalError, match="could not be solved"):
        approximate_program(problem, method)


def test_features_that_cancel_where_the_weights_lie_leave_the_answer_unproved():
    mdp = examples.controlled_queue(1000)
    problem = Problem.on_states(mdp, features.polynomial(mdp, 5, on_states=True), 0, 2)
    with pytest.warns(ConvergenceWarning, match="plain powers"):
        assert approximate_program(problem, relevance=0.6 ** np.arange(1000)).gap == math.inf


@pytest.mark.parametrize("temperature", [0, 1])
def test_approximate_program_lies_above_q_star(temperature):
    problem = with_constant(24).replace(temperature=temperature)
    fit = approximate_program(problem)
    assert fit.spans_constants
    assert fit.violation < 1e-12
    assert (fit.q >= solve(problem.mdp, temperature).q).all()


def test_approximate_program_agrees_with_highs():
    problem = with_constant(24).replace(temperature=0)
    mdp, matrix = problem.mdp, problem.features
    ahead = [
        0.95 * mdp.transitions @ matrix[action::2] - matrix for action in (0, 1)
    ]  # moves are deterministic
    best = linprog(matrix.mean(axis=0), np.vstack(ahead), -np.tile(mdp.rewards, 2), bounds=(None, None)).fun
    fit = approximate_program(problem)
    assert fit.objective - fit.gap <= best <= fit.objective + 1e-12 and fit.gap < 1e-7


@given(st.integers(0, 999), st.sampled_from([0, 0.01, 1]))
@example(196, 0.01)
@example(597, 0.01)
@example(974, 1)
def test_the_methods_agree(seed, temperature):
    given = random_problem(seed)
    problem = given.replace(
        features=np.c_[np.ones(given.mdp.n_pairs), dense(given.features)], temperature=temperature
    )
    conic, *others = (approximate_program(problem, method) for method in METHODS)
    for fit in others:
        rounding = 4 * np.spacing(np.abs(fit.q).max()) + problem.mdp.horizon * (
            fit.violation + conic.violation
        )
        assert abs(fit.objective - conic.objective) <= fit.gap + conic.gap + rounding + 1e-9


def test_the_approximate_program_on_many_tiles_against_highs():
    car = examples.mountain_car(14)
    matrix, own = features.tiles(car, 3), sparse.eye_array(car.n_states, format="csr")[car.pair_states]
    rows = sparse.block_array([[-matrix, car.discount * car.successors], [matrix, -own]])
    cost, limits = np.r_[matrix.mean(axis=0), np.zeros(car.n_states)], np.r_[-car.rewards, 0 * car.rewards]
    expected = linprog(cost, rows, limits, bounds=(None, None)).fun
    hard, soft = (approximate_program(Problem(car, matrix, t), "newton") for t in (0, 0.01))
    assert hard.objective == pytest.approx(expected, abs=1e-5)
    assert expected < soft.objective < expected + 0.01 * math.log(3) * car.horizon


def test_an_exact_fit_under_weights_of_every_size():
    for seed in range(20):
        rng, mdp = np.random.default_rng(seed), examples.garnet(5, 3, 2, discount=0.5, seed=seed)
        weights = 10 ** rng.uniform(-12, 0, 15)
        problem = Problem(mdp, np.eye(15) + 1, temperature=1e-8, p=2, weights=weights / weights.sum())
        best = problem.weights @ solve(mdp, 1e-8).q.ravel()
        assert approximate_program(problem).objective == pytest.approx(best, abs=1e-6)
