import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmdp import MDP, NumericalError, Problem, examples, weighted_norm
from lpmdp.bellman import bellman_operator
from lpmdp.solvers import (
    exact_program,
    find_expansion,
    lipschitz_constant,
    project,
    solve,
)
from lpmdp.solvers.conic import checked
from lpmdp.solvers.programs import exact
from tests.random_problems import random_problem, with_constant


@settings(max_examples=25)
@given(st.integers(0, 999), st.booleans())
def test_exact_programs_agree_with_solve(seed, hard):
    problem = random_problem(seed)
    temperature = 0 if hard else problem.temperature
    program, truth = exact_program(problem.mdp, temperature), solve(problem.mdp, temperature)
    assert np.abs(program.q - truth.q).max() <= program.error_bound + truth.error_bound
    assert program.error_bound <= 1e-5 * np.abs(truth.q).max()


@pytest.mark.parametrize("temperature", [0, 0.1])
def test_the_exact_program_is_not_misled_by_a_wrong_choice_of_pairs(temperature, monkeypatch):
    mdp = examples.inventory(40, 10)
    expected = solve(mdp, temperature).v
    assert exact_program(mdp, temperature).v == pytest.approx(expected, abs=1e-3)
    monkeypatch.setattr(exact, "_likely_pairs", lambda mdp, _: mdp.first_pairs[:-1])
    found = exact_program(mdp, temperature)
    assert np.abs(found.v - expected).max() <= found.error_bound < 0.1


def test_a_solver_that_stops_early_is_not_believed(monkeypatch):
    monkeypatch.setattr(checked, "_SETTINGS", [{"max_iter": 2}])
    with pytest.raises(NumericalError, match="could not solve"):
        exact_program(with_constant(24).mdp, 1)


def test_exact_threshold_of_the_six_state_mdp():
    result = lipschitz_constant(examples.six_state(), 80)
    assert [round(end, 4) for end in result.threshold_range] == [13.5134, 13.5134]
    assert (result.lower, result.upper) == pytest.approx([0.95 * 2 ** (1 / 80)] * 2)


def test_at_p_2_the_constant_is_a_singular_value():
    mdp, weights = examples.garnet(9, 3, 3), np.random.default_rng(0).dirichlet(np.ones(27))
    matrix = (
        np.sqrt(weights)[:, None] * mdp.transitions.toarray() / np.sqrt(weights.reshape(9, 3).min(axis=1))
    )
    result = lipschitz_constant(mdp, 2, weights)
    assert (result.lower, result.upper) == pytest.approx([0.95 * np.linalg.norm(matrix, 2)] * 2, rel=1e-9)
    assert lipschitz_constant(mdp, result.threshold, weights).upper == pytest.approx(1, abs=1e-7)


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([1, 1.3, 5, 80, math.inf]))
def test_the_witness_attains_the_constant_and_no_pair_exceeds_it(seed, p):
    problem = random_problem(seed).replace(p=p)
    result = lipschitz_constant(problem.mdp, p, problem.weights, problem.temperature)

    def stretch(first, second):
        images = [bellman_operator(problem.mdp, q, problem.temperature) for q in (first, second)]
        return problem.norm(images[0] - images[1]) / problem.norm(first - second)

    assert stretch(*result.witness) == pytest.approx(result.lower, rel=1e-7)
    assert result.upper <= min(result.lower * (1 + 1e-4), result.paper_rate * (1 + 1e-12))
    pair = np.abs(result.witness[1]).max() * np.random.default_rng(seed).standard_normal(
        (2, problem.mdp.n_pairs)
    )
    assert stretch(*pair) <= result.upper * (1 + 1e-9)


@pytest.mark.parametrize(("p", "factor"), [(4, 1.096288), (80, 1.319901)])
def test_expansion_of_the_projection(p, factor):
    assert round(weighted_norm(project([1, 1], [2, 1], p).fitted, p), 6) == factor
    found = find_expansion(Problem(MDP(np.eye(2), [0, 0], 0.5), [2, 1], p=p))
    assert found.factor >= factor - 1e-6
    assert weighted_norm(project(found.q, [2, 1], p).fitted, p) == pytest.approx(
        found.factor * weighted_norm(found.q, p)
    )
