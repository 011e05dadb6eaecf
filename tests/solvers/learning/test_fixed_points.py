"""Nothing is called converged that is not a fixed point."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from lpmdp import (
    MDP,
    ConvergenceWarning,
    Problem,
    Transitions,
    examples,
    features,
    load_transitions,
    sampling,
)
from lpmdp.solvers import (
    estimate_mdp,
    fitted_q_iteration,
    minimize_sampled_loss,
    online_q_iteration,
    q_learning,
    solve,
    td_evaluation,
)
from lpmdp.solvers import least_squares_policy_iteration as lspi
from lpmdp.validation import learn, learn_from_log

pytestmark = pytest.mark.filterwarnings("error::lpmdp.ConvergenceWarning")

# With the feature (1, 2) at discount 0.9, LSTD reads (1 (1 - 1.8) + 2 * 2 (2 - 1.8)) theta = 1, or 0 = 1.
LOG, PHI = Transitions.from_arrays([0, 1, 1], [0, 0, 0], [1.0, 0, 0], [1, 1, 1]), [[1], [2]]


def chains(discount, rewards=(1, 0), count=1):
    """Copies of 0 -> 1 -> 1. With the feature (1, 2), (5 - 6 discount) theta = R(0) + 2 R(1)."""
    following = np.repeat(2 * np.arange(count) + 1, 2)
    return MDP(following[:, None], np.resize(rewards, (2 * count, 1)), discount, layout="next")


def one_feature_each(count):
    return sparse.kron(sparse.eye_array(count), np.array(PHI, float), format="csr")


def assert_no_fixed_point(*arguments, **options):
    with pytest.warns(ConvergenceWarning, match="no fixed point exists"):
        found = lspi(*arguments, **options)
    assert found.no_fixed_point and not found.converged and not found.theta.any()


def test_a_log_without_a_fixed_point():
    assert_no_fixed_point(LOG, 0.9, PHI)
    with pytest.warns(ConvergenceWarning):
        report = learn_from_log(LOG, "lspi", 0.9, features=PHI)
    assert "No fixed point exists" in str(report) and report.to_dict()["no_fixed_point"]


@pytest.mark.parametrize("theta0", [0, 3, 1e17])
@pytest.mark.parametrize("rewards", [(1, 0), (1e-20, 0), (1e9, 1e9 + 1), (2 + 1e-6, -1)])
def test_the_chain_at_its_pole(rewards, theta0):
    assert_no_fixed_point(Problem(chains(5 / 6, rewards), PHI, 0), theta0=[theta0])


@pytest.mark.parametrize("count", [3, 300, 2100])
def test_one_contradiction_among_many_sparse_features(count):
    rewards = np.tile([2.0, -1.0], count)
    assert lspi(Problem(chains(5 / 6, rewards, count), one_feature_each(count), 0)).converged
    rewards[0] = 3
    assert_no_fixed_point(Problem(chains(5 / 6, rewards, count), one_feature_each(count), 0))
    near = lspi(Problem(chains(5 / 6 - 1e-9, (1, 0), count), one_feature_each(count), 0))
    assert near.converged and near.theta == pytest.approx(1 / 6e-9, rel=1e-5)


def test_large_rewards_elsewhere_do_not_hide_a_contradiction():
    assert_no_fixed_point(Problem(chains(5 / 6, (1, 0, 1e12, 3e12), 2), [[1, 0], [2, 0], [0, 1], [0, 1]], 0))


@pytest.mark.parametrize("condition", [1, 1e4, 1e8])
def test_a_change_of_basis_does_not_hide_the_pole(condition):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(3, 3)))[0] for _ in range(2))
    plain = np.kron(np.eye(3), [[1], [1.2]])
    plain[1, 0] = 2
    phi = plain @ left @ np.diag(np.geomspace(1, 1 / condition, 3)) @ right
    assert_no_fixed_point(Problem(chains(5 / 6, count=3), phi, 0))
    assert lspi(Problem(chains(5 / 6, (2, -1), 3), phi, 0)).converged
    assert lspi(Problem(chains(0.83, count=3), phi, 0)).q[0] == pytest.approx(50, rel=1e-5)


@given(st.integers(2, 9), st.integers(1, 9), st.integers(-3, 3), st.integers(-3, 3), st.booleans())
def test_logs_against_fractions(height, repeats, first, second, at_pole):
    weight = repeats * height**2
    discount = Fraction(1 + weight, height + weight) if at_pole else Fraction(1, 4)
    log = Transitions.from_arrays(
        [0] + [1] * repeats, [0] * (repeats + 1), [first] + [second] * repeats, [1] * (repeats + 1)
    )
    slope, constant = 1 + weight - discount * (height + weight), first + repeats * height * second
    arguments = log, float(discount), [[1, 3], [height, 3 * height]]
    if slope == 0 and constant != 0:
        assert_no_fixed_point(*arguments)
    else:
        found = lspi(*arguments)
        assert found.converged and found.q[0] == pytest.approx(float(constant / (slope or 1)), abs=1e-12)


@pytest.mark.parametrize(("discount", "ratio"), [(0.5, 1.25), (0.8, 12.041595), (0.9, 6.823672)])
def test_scherrers_ratios(discount, ratio):
    found = lspi(Problem(chains(discount), PHI, 0))
    best_error = np.linalg.norm([1 - 0.2, -0.4])  # V* = (1, 0), whose projection is (0.2, 0.4)
    assert found.converged and np.linalg.norm(found.q - [1, 0]) / best_error == pytest.approx(ratio, abs=1e-6)


@pytest.mark.parametrize(("share", "theta"), [(0.5, 0.998399), (0.7, 1.311059), (0.711, 10.458263)])
def test_kolters_coefficients(share, theta):
    values, moves = np.array([1, 1.05]), np.full((2, 2), 0.5)
    mdp = MDP(moves, values - 0.99 * moves @ values, 0.99)
    found = lspi(Problem(mdp, [1, 1.051], 0, weights=[share, 1 - share]))
    assert found.converged and found.theta[0] == pytest.approx(theta, abs=1e-6)


@pytest.mark.parametrize("distance", [1e-6, -1e-9, 1e-12])
def test_large_answers_near_the_pole(distance):
    discount = 5 / 6 - distance
    found = lspi(Problem(chains(discount), PHI, 0))
    exact = float(1 / (5 - 6 * Fraction(discount)))
    assert found.converged and found.theta[0] == pytest.approx(exact, rel=1e-15 / abs(distance))


@pytest.mark.parametrize("temperature", [0, 0.1])
@pytest.mark.parametrize("samples", [30, 3000])
def test_dependent_features_and_unvisited_pairs(samples, temperature):
    mdp = examples.grid_world(10)
    data, phi = sampling.offline(mdp, samples, seed=0), features.tiles(mdp, 4, 3)
    found = lspi(data, mdp.discount, phi, temperature=temperature)
    errors = data.rewards + mdp.discount * found.v[data.next_states] - found.q[data.pairs]
    assert found.converged and phi[data.pairs].T @ errors / samples == pytest.approx(0, abs=1e-11)


def test_features_that_the_samples_hardly_tell_apart_are_not_called_a_pole():
    mdp = MDP([[0], [1], [2]], [[1], [0], [0]], 0.5, layout="next")
    log = load_transitions({"state": [0, 1], "action": [0, 0], "reward": [1, 0], "next_state": [0, 1]}, mdp)
    # The fixed point has Q = (2, 0, -2e8 or so), and its equations have a condition number of 1e16.
    with pytest.warns(ConvergenceWarning, match="hardly see"):
        found = lspi(log, 0.5, [[1, 1], [1, 1 + 1e-8], [1, 2]])
    assert not found.converged and not found.no_fixed_point


def test_a_penalty_outside_the_class_does_not_end_the_rounds():
    # State 0 must learn to give up 1 now for 10 later. Action 2 is forbidden, and has no feature.
    mdp = MDP([[0, 1, 0], [1, 1, 1]], [[1, 0, -1e15], [10, 9, -1e15]], 0.9, layout="next")
    found = lspi(Problem(mdp, np.eye(6)[:, [0, 1, 3, 4]], 0), theta0=[1, 0, 1, 0])
    assert found.converged and found.theta == pytest.approx([82, 90, 100, 99])


@pytest.mark.parametrize("start", [0, 1e12, 1e17])
def test_a_steady_drift_of_fitted_iteration_is_not_convergence(start):
    found = fitted_q_iteration(LOG, 0.9, 300, PHI, q0=[start, 2 * start])
    assert not found.converged
    assert start or found.theta[0] == pytest.approx(300 / 9)


def test_fitted_iteration_converges_when_it_is_at_the_fixed_point():
    data = sampling.generative(examples.forest(), 10, seed=0)
    assert not fitted_q_iteration(data, 0.9, 30).converged
    found = fitted_q_iteration(data, 0.9, 300)
    assert found.converged and found.q == pytest.approx(solve(estimate_mdp(data, 0.9)).q, abs=1e-8)
    assert fitted_q_iteration(data, 0.0, 1).converged
    assert "before it converged" in str(learn_from_log(LOG, "fqe", 0.9, features=PHI))


def test_fitted_iteration_rests_at_a_large_fixed_point():
    # A round takes theta to 1 + 0.9999 theta, so the fixed point is 5,000 times what the reward allows.
    log = load_transitions({"state": [0], "action": [0], "reward": [1], "next_state": [1]}, chains(0.5))
    found = fitted_q_iteration(log, 0.5, 3, [[1], [1.9998]], q0=[1e4, 19998])
    assert found.converged and not found.diverged and found.theta[0] == pytest.approx(1e4)


@pytest.mark.parametrize("method", [q_learning, td_evaluation])
def test_updates_converge_only_at_the_datas_fixed_point(method):
    assert not method(LOG, 0.9).converged
    found = method(LOG, 0.9, step_size=1, passes=200)
    assert found.converged and found.q == pytest.approx([1, 0], abs=1e-9)
    # Each pass ends at the last sample's target, and not at the mean.
    noisy = method(Transitions.from_arrays([0, 0], [0, 0], [0.0, 1.0], [0, 0]), 0.5, step_size=1, passes=60)
    assert noisy.history[-1] == 0 and not noisy.converged


def test_methods_that_never_rest_do_not_claim_to():
    assert not online_q_iteration(examples.forest(), 2).converged
    assert not learn(examples.forest(), "soft-pi", 10, iterations=2).estimate.converged


def test_soft_iteration_passes_on_that_its_evaluator_diverged():
    with pytest.warns(ConvergenceWarning, match="diverges"):
        report = learn(chains(0.95), "soft-pi", 1, features=PHI, iterations=1)
    assert report.estimate.diverged


@pytest.mark.parametrize("discount", [0.3, 0.7, 0.9, 0.95, 0.99])
def test_the_sampled_loss_does_not_follow_rounding(discount):
    # The loss is (theta - 1 - discount * theta / discount)^2, which is 1 for every theta.
    log = load_transitions({"state": [0], "action": [0], "reward": [1], "next_state": [1]}, chains(discount))
    found = minimize_sampled_loss(log, discount, [[1], [1 / discount]])
    assert found.history[-1] == pytest.approx(1) and abs(found.theta[0]) < 1
