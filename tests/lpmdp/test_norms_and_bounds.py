import math

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lpmdp import MDP, Problem, bounds, examples, features, weighted_norm
from lpmdp._numerics.duality import duality_gap
from lpmdp._numerics.span import Span
from tests.random_problems import random_problem

UNIFORM = np.full(12, 1 / 12)


@given(st.integers(0, 999), st.floats(1, 1e5) | st.just(8.0), st.integers(-250, 250))
def test_norm_agrees_with_high_precision(seed, p, decades):
    rng = np.random.default_rng(seed)
    x, weights = rng.standard_normal(9) * 10.0**decades, rng.dirichlet(np.ones(9))
    with mpmath.workdps(50):
        exact = mpmath.fsum(w * abs(mpmath.mpf(v)) ** p for w, v in zip(weights, x, strict=True)) ** (
            1 / mpmath.mpf(p)
        )
    assert weighted_norm(x, p, weights) == pytest.approx(float(exact), rel=1e-14, abs=0)


@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_norm_survives_where_numpy_does_not(size):
    assert weighted_norm(np.full(5, size), 100) == pytest.approx(size, rel=1e-14)


@pytest.mark.parametrize(
    ("p", "paper", "refined"),
    [
        (2, None, 147.6505),
        (8, None, 53.8418),
        (32, None, 42.2416),
        (50, 1253.79, 41.0422),
        (80, 98.8569, 40.2631),
        (1000, 40.9847, 39.0994),
    ],
)
def test_constants_of_the_six_state_mdp(p, paper, refined):
    constant = bounds.paper_constant(bounds.effective_rate(0.95, UNIFORM, p))
    assert (constant and float(f"{constant.middle:.6g}")) == paper
    assert round(bounds.refined_constants(examples.six_state(), UNIFORM, p)[1].middle, 4) == refined


def test_thresholds():
    assert bounds.least_even_p(0.5, np.full(4, 0.25)) == 4
    assert bounds.automatic_p(0.5, np.full(4, 0.25)) == 4
    assert bounds.automatic_p(0.0, UNIFORM) == 2
    assert bounds.automatic_p(0.95, UNIFORM) == 98


def test_a_rate_of_exactly_one_has_no_constant():
    assert bounds.paper_constant(bounds.effective_rate(0.25, np.full(64, 1 / 64), 3)) is None


@given(st.integers(0, 999))
def test_refined_constant_is_its_series_and_beats_the_papers(seed):
    problem = random_problem(seed)
    mdp, weights, p = problem.mdp, problem.weights, problem.p
    rate, k = bounds.sharp_rate(mdp, weights, p), np.arange(20_000)
    series = np.exp(
        np.minimum(k * math.log(rate), k * math.log(mdp.discount) - math.log(weights.min()) / p)
    ).sum()
    factor, refined = bounds.refined_constants(mdp, weights, p)
    assert factor.low <= series <= factor.high
    paper = bounds.paper_constant(bounds.effective_rate(mdp.discount, weights, p))
    assert paper is None or refined.low <= paper.high


def test_refined_constant_at_its_removable_singularities():
    ring = MDP(np.eye(4)[[1, 2, 3, 0]], np.zeros(4), 0.5)  # kappa = 1
    assert bounds.refined_constants(ring, np.full(4, 0.25), 3)[1].middle == pytest.approx(3)
    funnel = MDP(np.eye(4)[[0] * 4], np.zeros(4), 0.5)  # L = 1
    assert bounds.refined_constants(funnel, np.full(4, 0.25), 2)[1].middle == pytest.approx(2 * 3)


def test_an_infeasible_dual_proves_nothing():
    span, target = Span(np.array([[0.0005], [0.05]]), np.full(2, 0.5 ** (1 / 80))), np.array([-1.95, 0.05])
    gap = duality_gap(span, target, np.array([0.61]), np.array([1.0, 0.0]), 80)
    assert gap.lower_bound <= 1.915826777
    assert not gap.closed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"features": np.ones((6, 2))}, "per_action"),
        ({"features": np.full((12, 2), np.nan)}, r"features\[0, 0\] is nan"),
        ({"weights": np.arange(12)}, r"weights\[0\] is 0.*mix in some uniform"),
        ({"weights": np.arange(12) - 1}, "negative"),
        ({"p": 0.5}, "p must be at least 1"),
        ({"p": math.nan}, "p must be"),
        ({"temperature": -1}, "temperature"),
    ],
)
def test_problem_refuses(arguments, words):
    with pytest.raises(ValueError, match=words):
        Problem(examples.six_state(), **{"features": np.ones((12, 1))} | arguments)


def test_problem_is_cut_off_from_the_callers_arrays():
    mdp, weights = examples.six_state(), np.arange(1.0, 13)
    problem = Problem(mdp, matrix := features.gaussian(mdp, 2), weights=weights)
    before = problem.residual([1, 1])
    assert weights[-1] == 12
    matrix[:], weights[:] = 0, 1
    assert problem.residual([1, 1]) == before
    with pytest.raises(ValueError, match="read-only"):
        problem.features[0, 0] = 1


def test_labelled_pandas_rows_are_put_in_order():
    problem = examples.showcase()
    index = pd.MultiIndex.from_product([range(6), range(2)], names=["state", "action"])
    frame = pd.DataFrame(problem.features, index).sort_index(level="action")
    for form in (frame, frame.reset_index(), frame.swaplevel()):
        assert np.array_equal(problem.replace(features=form).features, problem.features)
    weights = pd.Series(np.arange(1.0, 13), index)[::-1]
    assert problem.replace(weights=weights).weights == pytest.approx(np.arange(1, 13) / 78)
    with pytest.raises(ValueError, match="no row for state 0, action 0"):
        problem.replace(features=frame[1:])


def test_a_table_never_favours_an_unavailable_action():
    mdp = MDP([[[1], [1]]], [[-1, -np.inf]], 0.9)
    assert mdp.table(mdp.rewards).tolist() == [[-1, -np.inf]]
