import math
from dataclasses import replace

import numpy as np
import pytest

from lpmdp import MDP, Problem, examples, features
from lpmdp.solvers import minimize_residual, project, solve
from lpmdp.validation import certify
from lpmdp.validation.certificates.certificate import assess
from lpmdp.validation.certificates.truth import GroundTruth
from tests.random_problems import random_problem, two_minima, with_constant


def verdicts(certificate):
    return [check.verdict for check in certificate.checks[:3]]


@pytest.mark.parametrize(
    ("p", "printed"),
    [
        (2, ["9.157442", "1.065384", "12.25907", "23.32501", "2.54711", "21.4522", "2.6329"]),
        (80, ["11.137936", "1.410382", "21.22124", "23.43277", "2.10387", "33.9725", "2.2222"]),
    ],
)
def test_showcase_to_its_printed_digits(p, printed):
    c = certify(examples.showcase(p))
    found = c.best.distance, c.residual, c.best_residual, c.error, c.ratio, c.theorem11.value, c.zero_ratio
    assert [
        f"{value:.{len(text.split('.')[1])}f}" for value, text in zip(found, printed, strict=True)
    ] == printed
    assert verdicts(c) == (["holds"] * 3 if p == 80 else ["out_of_regime", "out_of_regime", "holds"])
    assert (c.greedy_loss == 0) == (p == 2)
    assert c.best.method == "cvxpy"


@pytest.mark.parametrize("solver", ["gradient", "lbfgs", "newton"])
@pytest.mark.parametrize(
    ("p", "eta", "best", "ratio", "constants"),
    [
        (80, 5e-4, 0.9999959233, 36.1427742, (39.4891, 46.9236)),
        (1000, 5e-5, 0.9999996716, 38.6670255, (39.0389, 39.5340)),
    ],
)
def test_nearly_tight_instance(solver, p, eta, best, ratio, constants):
    c = certify(examples.nearly_tight(p, eta), solver=solver)
    assert (round(c.best.distance, 10), c.ratio) == (best, pytest.approx(ratio, rel=1e-5))
    assert (round(c.refined_constant, 4), round(c.constant, 4)) == constants
    assert verdicts(c) == ["holds"] * 3


def test_out_of_regime_names_a_p_that_works():
    assert "p = 50 " in certify(examples.showcase(48)).theorem10.explanation
    assert certify(examples.showcase(50)).theorem10.verdict == "holds"


def test_a_local_minimum_is_no_counterexample():
    c = certify(two_minima(), minimize_residual(two_minima(), "gradient", [-1]).theta)
    assert verdicts(c) == ["premise_unmet"] * 3
    assert "solver" in c.theorem10.explanation
    assert verdicts(certify(two_minima())) == ["exact"] * 3


@pytest.mark.parametrize("seed", range(6))
def test_a_representable_optimum_is_exact(seed):
    mdp = examples.garnet(20, 3, 3, 0.97, seed)
    matrix = np.c_[solve(mdp, 0.1).q, features.gaussian(mdp, 3, seed)] @ np.random.default_rng(seed).random(
        (4, 4)
    )
    c = certify(Problem(mdp, matrix, 0.1))
    assert verdicts(c) == ["exact"] * 3
    assert math.isnan(c.ratio)


def test_a_tiny_real_error_is_not_exact():
    mdp = examples.garnet(20, 3, 3, 0.95)
    q = solve(mdp, 1).q
    c = certify(Problem(mdp, q * (1 + 2e-10 * np.random.default_rng(0).choice([-1, 1], 60))))
    assert verdicts(c) == ["holds"] * 3


def test_at_discount_0_the_bound_is_an_equality():
    c = certify(examples.showcase().replace(mdp=examples.six_state(0.0)))
    assert (verdicts(c), c.ratio) == (["holds"] * 3, pytest.approx(1))
    assert "with equality" in c.theorem10.explanation


def test_the_minimiser_may_be_the_best_approximation_itself():
    angle = 2 * np.pi * np.arange(24) / 24
    ring = MDP(np.roll(np.eye(24), 1, axis=1), np.cos(angle) + np.sin(5 * angle), 0.9)
    c = certify(Problem(ring, np.c_[np.ones(24), np.cos(angle), np.sin(angle)], p=2))
    assert (c.refined.verdict, c.ratio) == ("holds", pytest.approx(1))


def test_zero_everywhere():
    assert verdicts(certify(Problem(MDP([[[1]]], [0], 0.9), [1]))) == ["exact"] * 3
    assert verdicts(certify(Problem(examples.six_state(), np.zeros((12, 2))))) == ["holds"] * 3


@pytest.mark.parametrize("p", [1, math.inf])
def test_the_ends_of_p_use_convex_concave_descent(p):
    c = certify(with_constant(24, p))
    assert (c.solver, c.refined.verdict) == ("cvxpy", "holds")


def test_a_solvers_word_is_not_taken():
    problem = examples.showcase()
    truth, theta = GroundTruth.of(problem), minimize_residual(problem).theta
    lying = replace(truth, best=replace(truth.best, dual=np.eye(12)[0], lower_bound=1e9))
    assert verdicts(assess(lying, theta)) == ["undecided"] * 3


def test_offset_and_losses_against_closed_forms():
    problem = Problem(MDP([[[1], [1]]], [[1, 0]], 0.9), np.eye(2), temperature=1, p=2)
    c = certify(problem, solve(problem.mdp, 1).q + np.array([5, 8]))
    assert (c.centred_error, c.greedy_loss, c.boltzmann_loss) == pytest.approx(
        (1.5, 10, 10 / (1 + math.exp(-2)))
    )


def test_what_is_shown():
    problem = examples.showcase().replace(weights=np.geomspace(1, 100, 12), features=np.ones((12, 2)))
    text = " ".join(str(c := certify(problem, solver="global")).split())
    for words in ("pushes the threshold on p up", "have rank 1", "has the global minimiser", "Boltzmann"):
        assert words in text
    assert "&lt;=" in c._repr_html_()


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(40))
def test_defaults_on_random_problems(seed):
    problem = random_problem(seed)
    c = certify(problem)
    assert c.refined.verdict in ("holds", "exact")
    assert verdicts(c)[:2] == [c.refined.verdict if c.rate < 1 else "out_of_regime"] * 2
    fast = project(c.truth.q, problem.features, problem.p, problem.weights, "newton")
    assert max(fast.lower_bound, c.best.lower_bound) <= min(fast.distance, c.best.distance)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi"])
def test_gymnasium_models_get_certificates(name):
    from gymnasium import registry

    mdp = MDP.from_gymnasium(next(key for key in registry if key.startswith(name)), 0.95)
    assert verdicts(certify(Problem(mdp, features.polynomial(mdp, 1), 0.1))) == ["holds"] * 3
