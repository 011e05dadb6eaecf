"""Every statement on random models, and a way to make each check fail."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from lpmdp import MDP, InputError, guarantees, sampling
from lpmdp import validation as v
from lpmdp.solvers import estimate_mdp, fitted_q_iteration, soft_policy_iteration, solve
from lpmdp.validation.learning.checks import biases, differences, models, propagation, regret, sides
from lpmdp.validation.learning.checks.chance import missed
from tests.validation.learning.checks.random_models import random_mdp, random_policy

IDENTITIES = {"Lemma 4.1", "Lemma 4.2", "Lemma 4.3", "Theorem 4.4", "loss bias", "(4.37)"}
MODEL = random_mdp(0, states=6, actions=3, discount=0.7, rewards=(-10, 30))


def every_check(mdp, seed):
    rng, first, second = np.random.default_rng(seed), random_policy(mdp, seed), random_policy(mdp, seed + 1)
    data = sampling.generative_counts(mdp, 4, seed, noise=0.5)
    estimate, q = estimate_mdp(data, mdp.discount), rng.normal(3, 20, mdp.n_pairs)
    trace = v.ErrorTrace(mdp)
    fitted_q_iteration(data, mdp.discount, 6, callback=trace)
    run = soft_policy_iteration(mdp, 3, lambda policy: rng.normal(0, 5, mdp.n_pairs), clip=seed % 2 == 1)
    findings = [
        v.check_policy_difference(mdp, first, second),
        v.check_model_difference(mdp, estimate, first),
        v.check_finite_difference([mdp, estimate, mdp], [estimate, mdp, estimate], [first, second, None]),
        v.check_general_difference(mdp, first, second, q),
        v.check_simulation(mdp, estimate),
        v.check_simulation(mdp, estimate, first),
        v.check_sampled_loss(mdp, q, rng.random(mdp.n_pairs), policy=[None, first][seed % 2], noise=1),
        v.check_truncation(mdp, first, seed % 5),
        trace.findings(),
        v.check_propagation(mdp, [q, -q, q / 2], policy=[None, first][seed % 2], temperature=seed % 3),
        v.check_greedy_loss(mdp, q),
        v.check_greedy_loss(mdp, solve(mdp).q, first),
        v.check_mirror_descent(rng.normal(50, 9, (1 + seed % 9, mdp.n_actions)), [None, 0.3][seed % 2]),
        v.check_regret(mdp, run, rng.random(mdp.n_pairs)),
    ]
    return [trace.check_reused(estimate), *(check for found in findings for check in found.checks)]


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.integers(0, 10**6))
def test_identities_and_bounds_hold(seed):
    for check in every_check(random_mdp(seed), seed):
        assert check.verdict in ("holds", "exact"), check
        assert check.name not in IDENTITIES or abs(check.value - check.bound) <= 1e-9, check


def shrunk(function):
    return lambda *args: function(*args) * 1e-6


def shifted(function):
    return lambda *args: function(*args) + 1e-6


def forgetful(function):
    """Evaluates the uniform policy on the estimate, in place of the ones asked for."""
    return lambda stages, policies, horizon: function(
        stages, policies if stages[0] is MODEL else [None], horizon
    )


@pytest.mark.parametrize(
    "module, name, fault, broken",
    [
        (sides, "occupancy", shifted, {"Lemma 4.1", "Lemma 4.2", "Theorem 4.4", "(4.37)"}),
        (differences, "evaluation_error", shifted, {"Theorem 4.4"}),
        (differences, "evaluate_finite_horizon", forgetful, {"Lemma 4.3"}),
        (biases, "backup", shifted, {"loss bias"}),
        (guarantees, "simulation_bound", shrunk, {"Theorem 4.2", "Theorem 4.3", "(4.18)", "round error"}),
        (guarantees, "finite_simulation_bound", shrunk, {"finite simulation"}),
        (guarantees, "truncation_bound", shrunk, {"truncation"}),
        (guarantees, "propagation_bound", shrunk, {"(4.33)"}),
        (guarantees, "greedy_loss_bound", shrunk, {"greedy loss"}),
        (
            guarantees,
            "mirror_regret_bound",
            lambda f: lambda *args: -1e9,
            {"Theorem 4.5", "(4.39)", "(4.40)"},
        ),
        (guarantees, "evaluation_regret_bound", shrunk, {"net error"}),
        (regret, "coverage_coefficient", shrunk, {"coverage", "(4.38)"}),
        (propagation, "solve", lambda f: lambda mdp, *rest: f(mdp.with_discount(0.9)), {"(4.32)"}),
        (models, "size", lambda f: lambda gap: f(sides.minus(gap, gap)), {"Theorem 4.1"}),
    ],
)
def test_each_check_catches_a_fault(monkeypatch, module, name, fault, broken):
    monkeypatch.setattr(module, name, fault(getattr(module, name)))
    found = {c.name for seed in range(4) for c in every_check(MODEL, seed) if c.verdict == "violated"}
    assert broken <= found


def test_the_radii_cover_and_shrunken_ones_are_refuted():
    radii = guarantees.confidence_radii(6, MODEL.n_pairs, 50, sampling.reward_width(MODEL, 100), 0.1)
    estimates = [estimate_mdp(sampling.generative_counts(MODEL, 50, s, noise=100), 0.7) for s in range(60)]
    for scale, verdict in ((1, "holds"), (0.2, "violated")):
        scaled = guarantees.ModelError(scale * radii.reward, scale * radii.transition)
        draws = [v.check_radii(MODEL, estimate, scaled, 0.1) for estimate in estimates]
        assert all(c.verdict == ("undecided" if missed(c) else "holds") for d in draws for c in d.checks)
        for name in "(4.28)", "(4.29)":
            assert (
                v.judge_failure_rate(sum(missed(draw[name]) for draw in draws), 60, 0.05).verdict == verdict
            )


@pytest.mark.parametrize("samples", [1, 10, 100, 5000])
def test_the_radii_against_exact_binomial_tails(samples):
    radii = guarantees.confidence_radii(2, 1, samples, 1.0, 0.2)
    for deviation in radii.reward, radii.transition / 2:
        assert 2 * stats.binom.sf(math.floor(samples * (0.5 + deviation)), samples, 0.5) <= 0.1


def test_fresh_rounds_keep_within_their_bound():
    rng, trace = np.random.default_rng(0), v.ErrorTrace(MODEL)
    fitted_q_iteration((sampling.generative_counts(MODEL, 30, rng) for _ in range(9)), 0.7, 9, callback=trace)
    check = trace.check_fresh(30)
    assert check.verdict == "holds" and missed(trace.check_fresh(10**9))
    assert check.bound == pytest.approx(
        np.ptp(MODEL.rewards) / 0.3 * np.sqrt(np.log(18 * MODEL.n_pairs / 0.05) / 60)
    )


def test_the_calculator_gives_the_least_sufficient_number():
    def loss(samples):
        return 2 * guarantees.simulation_bound(guarantees.confidence_radii(10, 40, samples, 3.0), 0.9, 3.0)

    needed = guarantees.samples_needed(10, 40, 0.9, 3.0, 0.5)
    logs = math.log(160 / 0.05), 12 * math.log(2) + math.log(40 / 0.05)
    assert needed == math.ceil(18 * (10 * logs[0] ** 0.5 + 90 * logs[1] ** 0.5) ** 2 / 0.25)
    assert loss(needed) <= 0.5 < loss(needed - 1)


def test_the_binomial_test_is_exact_and_one_miss_refutes_nothing():
    assert v.judge_failure_rate(1, 1, 1e-12).verdict == "undecided"
    for misses in range(101):
        check = v.judge_failure_rate(misses, 100, 0.05)
        refuted = stats.binomtest(misses, 100, 0.05, alternative="greater").pvalue < 1e-6
        assert check.verdict == ("holds" if misses <= 5 else "violated" if refuted else "undecided")
        assert (check.value_range.low > 0.05) == refuted
    with pytest.raises(InputError, match="above trials"):
        v.judge_failure_rate(3, 2, 0.05)


def test_premises_are_checked():
    found = v.check_regret(MODEL, soft_policy_iteration(MODEL, 2), np.arange(MODEL.n_pairs))
    assert found.terms["C"] == math.inf and found["(4.40)"].verdict == "premise_unmet"
    assert found["(4.37)"].verdict == "holds" and "premise_unmet" in repr(found)
    trace = v.ErrorTrace(MODEL)
    for q in MODEL.rewards, MODEL.rewards:
        trace(q)
    assert trace.check_reused(MODEL).verdict == "premise_unmet"
    with pytest.raises(InputError, match="share a discount"):
        v.check_simulation(MODEL, MODEL.with_discount(0.5))
    with pytest.raises(InputError, match="same states and available actions"):
        v.check_model_difference(MODEL, MDP([[[1]]], [0], 0.7), None)
