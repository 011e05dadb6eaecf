"""Models on which a statement of the lecture notes fails as printed, and the corrected one holds."""

import math

import numpy as np
import pytest
from pytest import approx

from lpmdp import MDP, guarantees, sampling
from lpmdp import validation as v
from lpmdp.solvers import estimate_mdp, fitted_q_iteration, occupancy, soft_policy_iteration
from lpmdp.solvers.learning.soft_iteration import SoftIteration
from lpmdp.validation.learning.checks.chance import missed


def bandit(rewards, discount):
    return MDP(np.ones((1, len(rewards), 1)), np.array([rewards], dtype=float), discount)


def corrects(check, printed):
    return check.value > printed and check.verdict == "holds"


def test_the_bellman_equation_needs_its_discount():
    q = fitted_q_iteration(sampling.generative(bandit([1], 0.5), 1), 0.5, 60).q[0]
    assert q != approx(1 + q) and q == approx(1 + 0.5 * q)


def test_occupancy_has_mass_h():
    mdp = bandit([3, 1], 0.5)
    visits, check = occupancy(mdp, [0]), v.check_policy_difference(mdp, [1], [0])["Lemma 4.1"]
    assert (visits / visits.sum()) @ [2, 0] == approx(2) and check.value == approx(4) == check.bound


def test_the_sampled_loss_prefers_a_wrong_q():
    mdp = MDP([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]], [0, 1, 0], 0.5)
    true, biased = (v.check_sampled_loss(mdp, q).terms for q in ([0.5, 2, 0], [0.5, 5 / 3, 1 / 3]))
    assert true["ideal loss"] == 0 < biased["ideal loss"]
    assert (true["sampled loss"], biased["sampled loss"]) == approx((1 / 12, 1 / 18))


def test_truncation_scales_with_the_rewards():
    check = v.check_truncation(bandit([10], 0.5), None, 0)["truncation"]
    assert corrects(check, 0.5**0 * 2) and (check.value, check.bound) == approx((10, 10))


def test_simulation_scales_with_the_rewards():
    mdp, estimate = (MDP([row, [0, 1]], [0, 100], 0.5, start=[1, 0]) for row in ([1, 0], [0.9, 0.1]))
    found = v.check_simulation(mdp, estimate)
    assert found.terms["gap(policy)"] == approx(200 / 11) and found.terms["Esim"] == approx(20)
    assert corrects(found["Theorem 4.2"], 4 * 0.2) and corrects(found["Theorem 4.3"], 4 * 0.2)


def test_the_simulation_proof_reaches_h_squared_only_with_the_discount():
    assert guarantees.simulation_bound(guarantees.ModelError(1, 1), 0.5, 2) == 4 < 2 + 4


def test_the_condition_on_the_sample_size_points_the_other_way():
    mdp, radius = MDP(np.full((2, 2), 0.5), [0, 1], 0.5), 0.5
    assert math.exp(1 * radius**2 / 2) <= 2**4 * 2 / 0.05  # as printed, one sample is enough

    def verdict(samples, bound):
        draws = (estimate_mdp(sampling.generative_counts(mdp, samples, seed), 0.5) for seed in range(20))
        checks = (v.check_radii(mdp, draw, guarantees.ModelError(0, bound))["(4.29)"] for draw in draws)
        return v.judge_failure_rate(sum(map(missed, checks)), 20, 0.025).verdict

    assert verdict(1, radius) == "violated"
    assert guarantees.confidence_radii(2, 2, 52, 1).transition < radius and verdict(52, radius) == "holds"


def test_the_loss_needs_twice_the_simulation_bound():
    found = v.check_simulation(bandit([0.6, 0.4], 0.5), bandit([0.49, 0.51], 0.5))
    assert corrects(found["(4.18)"], 0.22) and (found["(4.18)"].value, found["(4.18)"].bound) == approx(
        (0.4, 0.44)
    )
    assert found["Theorem 4.1"].bound == approx(0.44)  # two gaps, not four


def test_the_sample_size_grows_as_the_accuracy_s_inverse_square():
    coarse, fine = (guarantees.samples_needed(5, 10, 0.9, 1, accuracy) for accuracy in (0.1, 0.01))
    assert fine / coarse == approx(100)


def test_the_planning_term_scales_with_the_rewards():
    check = v.check_propagation(bandit([10], 0.5), [[0], [10]])["(4.33)"]
    assert corrects(check, 0.5 * 2) and check.value == approx(10)


def test_the_general_lemma_needs_the_discount_in_e():
    check = v.check_general_difference(bandit([1], 0.5), None, None, [2])["Theorem 4.4"]
    printed = occupancy(bandit([1], 0.5)) @ [1 + 2 - 2]
    assert printed == approx(2) and (check.value, check.bound) == approx((0, 0)) and check.verdict == "holds"


def test_the_mirror_descent_rate_is_that_of_the_average():
    check = v.check_mirror_descent(np.tile([1, -1], (101, 1)))["Theorem 4.5"]
    assert corrects(check, math.sqrt(math.log(2) / 100))
    assert check.bound == approx(math.sqrt(2 * 101 * math.log(2)))
    for gains in [[3], [4]], [[2, 2]]:
        assert v.check_mirror_descent(gains)["Theorem 4.5"].bound == 0


@pytest.mark.parametrize(
    "actions, last, step, regret",
    [
        (2, 0, 1.0, 0.5),
        (20, 100, 0.1, 30.4245),
        (10_000, 100, math.sqrt(2 * math.log(10_000) / 101), 22.0666),
    ],
)
def test_the_regret_needs_ln_a_and_every_round(actions, last, step, regret):
    mdp = bandit(np.arange(actions) == 0, 0.0)
    check = v.check_regret(mdp, soft_policy_iteration(mdp, last, step_size=step))["(4.40)"]
    assert corrects(check, 2 * math.sqrt(last)) and check.value == approx(regret, abs=1e-4)


@pytest.mark.parametrize("step", [1e-3, 0.1, 1, 10, 1e3])
def test_no_step_size_rescues_the_printed_bound(step):
    mdp = bandit(np.arange(64) == 0, 0.0)
    estimates = np.where(np.arange(64) < 2 ** np.arange(5, -1, -1)[:, None], 1.0, -1.0)
    check = v.check_regret(mdp, SoftIteration(mdp, estimates, step))["(4.39)"]
    assert corrects(check, 2 * math.sqrt(5)) and check.value >= 6


def test_estimates_need_not_be_bounded_by_h():
    mdp = bandit([1, 0], 0.0)
    check = v.check_regret(mdp, soft_policy_iteration(mdp, 1, lambda policy: [100, 0], clip=False))["(4.39)"]
    assert corrects(check, 2) and check.value >= 50


def test_the_evaluation_terms_count_every_round():
    mdp = bandit([3], 0.0)
    check = v.check_regret(mdp, soft_policy_iteration(mdp, 4, lambda policy: [2], clip=False))["(4.38)"]
    assert corrects(check, 2 * 4) and check.value == approx(10)


def test_even_the_difference_of_the_terms_fails_in_one_round():
    mdp = bandit([1, 0], 0.0)
    found = v.check_regret(mdp, soft_policy_iteration(mdp, 0, lambda policy: [0, 0]))
    assert corrects(found["net error"], 0)


def test_balancing_the_terms_gives_no_best_number_of_rounds():
    def average(rounds):
        planning = guarantees.mirror_regret_bound(4, rounds, 4, guarantees.mirror_step_size(4, rounds, 4))
        return (2 * planning + guarantees.evaluation_regret_bound(0.5, rounds, 3, 0.1)) / rounds

    assert (np.diff([average(2**k) for k in range(30)]) < 0).all()
