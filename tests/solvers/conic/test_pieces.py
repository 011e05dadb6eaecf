import math

import cvxpy as cp
import numpy as np
import pytest

from lpmdp import InputError, NumericalError, Problem, bellman, examples, features, weighted_norm
from lpmdp import solvers as s
from lpmdp.solvers.conic import solver

RAGGED = examples.inventory(9, 4, 2.0, 0.8)
RNG = np.random.default_rng(0)
MATRIX, TARGET, WEIGHTS = RNG.standard_normal((40, 4)), 3 * RNG.standard_normal(40), RNG.random(40) + 0.01


@pytest.mark.parametrize("power_cones", [False, True])
@pytest.mark.parametrize("p", [1, 1.0001, 1.5, 2, 80, 1500, 5000, 1e7, math.inf])
def test_the_norm_at_exponents_that_cvxpy_gets_wrong(p, power_cones):
    theta = cp.Variable(4)
    size = s.weighted_norm_expression(MATRIX @ theta - TARGET, p, WEIGHTS, power_cones=power_cones)
    value = s.solve_program(cp.Problem(cp.Minimize(size)))
    assert value == pytest.approx(s.project(TARGET, MATRIX, p, WEIGHTS, "newton").distance, rel=1e-6)


def test_ridge_against_its_closed_form():
    theta = cp.Variable(4)
    size = s.weighted_norm_expression(MATRIX @ theta - TARGET, 2)
    s.solve_program(cp.Problem(cp.Minimize(cp.square(size) + 0.3 * cp.sum_squares(theta))))
    expected = np.linalg.solve(MATRIX.T @ MATRIX / 40 + 0.3 * np.eye(4), MATRIX.T @ TARGET / 40)
    assert theta.value == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("temperature", [0, 0.5])
@pytest.mark.parametrize("mdp", [RAGGED, examples.six_state(), examples.baird().mdp])
def test_the_backup_and_its_least_upper_solution(mdp, temperature):
    q = cp.Variable(mdp.n_pairs, value=RNG.standard_normal(mdp.n_pairs))
    backup = s.bellman_expression(mdp, q, temperature)
    assert backup.value == pytest.approx(bellman.bellman_operator(mdp, q.value, temperature))
    s.solve_program(cp.Problem(cp.Minimize(cp.sum(q)), [backup <= q]))
    assert q.value == pytest.approx(s.solve(mdp, temperature).q, abs=1e-5)


def test_a_table_is_read_by_states():
    table = RNG.standard_normal((6, 2))
    assert s.state_values_expression(examples.six_state(), cp.Constant(table)).value == pytest.approx(
        table.max(1)
    )
    with pytest.raises(InputError, match="12 entries"):
        s.bellman_expression(examples.six_state(), cp.Variable(6))


def test_programs_that_have_no_answer():
    x = cp.Variable(12)
    for error, words, objective, constraints in [
        (s.InfeasibleError, "infeasible", x[0], [x >= 1, x <= 0]),
        (InputError, "unbounded", x[0], []),
        (InputError, "not convex", x[0], [s.bellman_expression(examples.six_state(), x) >= x]),
    ]:
        with pytest.raises(error, match=words):
            s.solve_program(cp.Problem(cp.Minimize(objective), constraints))


@pytest.mark.parametrize(
    ("move", "words"), [(0.01, "constraint 1 was violated"), (-0.01, "the objective was")]
)
def test_the_solvers_word_is_not_taken(monkeypatch, move, words):
    def careless(program, solve):
        status = status_after(program, solve)
        x.value = x.value + move
        return status

    x, status_after = cp.Variable(), solver.status_after
    monkeypatch.setattr(solver, "status_after", careless)
    with pytest.raises(NumericalError, match=words):
        s.solve_program(cp.Problem(cp.Minimize(cp.abs(x - 3)), [x <= 1]))


def test_an_expression_where_numbers_belong_names_the_pieces():
    mdp, q = examples.six_state(), cp.Variable(12)
    problem = Problem(mdp, features.tabular(mdp))
    for call in (
        problem.norm,
        problem.q,
        lambda x: weighted_norm(x, 3),
        lambda x: bellman.bellman_operator(mdp, x),
    ):
        with pytest.raises(InputError, match="weighted_norm_expression"):
            call(q)


def test_the_exact_program_at_a_temperature_far_below_the_rewards():
    mdp = examples.inventory(61, 31)
    assert s.exact_program(mdp, 0.01).v == pytest.approx(s.solve(mdp, 0.01).v, abs=1e-5)


@pytest.mark.parametrize("size", [1e-9, 1, 1e9, 1e14])
@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_a_value_is_right_at_any_size_of_the_data(p, size):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        matrix, target = np.c_[np.ones(40), rng.normal(size=(40, 4))], rng.normal(size=40)
        error = s.weighted_norm_expression(matrix @ cp.Variable(5) - size * target, p)
        expected = size * s.project(target, matrix, p, method="newton").distance
        assert s.solve_program(cp.Problem(cp.Minimize(error))) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("size", [1e-6, 1e9])
def test_a_quadratic_and_its_multiplier_are_scaled_back(size):
    x = cp.Variable(2)
    program = cp.Problem(cp.Minimize(cp.sum_squares(x)), [floor := cp.sum(x) >= 2 * size])
    assert s.solve_program(program) == pytest.approx(2 * size**2, rel=1e-6, abs=0)
    assert [*x.value, floor.dual_value] == pytest.approx([size, size, 2 * size], rel=1e-4, abs=0)


def test_a_value_that_cancels_and_a_program_with_no_variable():
    x, floors = cp.Variable(4), 1e9 * np.array([1, -1, 2, -2])
    assert abs(s.solve_program(cp.Problem(cp.Minimize(cp.sum(x)), [x >= floors]))) < 1e-9 * 6e9
    assert s.solve_program(cp.Problem(cp.Minimize(cp.Constant(3)))) == 3
