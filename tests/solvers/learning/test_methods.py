import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, special
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.neural_network import MLPRegressor

from lpmdp import MDP, ConvergenceWarning, InputError, Transitions, examples, features, sampling
from lpmdp._alignment import as_pair_vector
from lpmdp.bellman import bellman_operator
from lpmdp.solvers import (
    estimate_mdp,
    evaluate_finite_horizon,
    evaluate_policy,
    fitted_q_iteration,
    minimize_sampled_loss,
    monte_carlo_evaluation,
    online_q_iteration,
    plan_finite_horizon,
    project,
    q_learning,
    sampled_bellman_loss,
    soft_policy_iteration,
    solve,
    td_evaluation,
)
from tests.validation.learning.checks.random_models import random_mdp, random_policy

quick = settings(derandomize=True, deadline=None, max_examples=25, database=None)
seeds = st.integers(0, 10**6)
MODEL = random_mdp(0, states=6, actions=3, discount=0.7, rewards=(-10, 30))
DATA = sampling.offline(MODEL, 400, np.arange(MODEL.n_pairs), seed=0, noise=3)  # pair 0 is never drawn
PHI = features.gaussian(MODEL, 4, constant=True)


def targets(q, data=DATA):
    return data.rewards + 0.7 * MODEL.table(q, -np.inf).max(axis=1)[data.next_states]


@quick
@given(seeds, st.sampled_from([0.0, 0.5]))
def test_tabular_iteration_is_value_iteration_on_the_estimated_model(seed, temperature):
    mdp = random_mdp(seed)
    data = sampling.generative(mdp, 7, seed, noise=1)
    moves, rewards, q = np.zeros((mdp.n_pairs, mdp.n_states)), np.zeros(mdp.n_pairs), np.zeros(mdp.n_pairs)
    np.add.at(moves, (data.pairs, data.next_states), 1 / 7)
    np.add.at(rewards, data.pairs, data.rewards / 7)
    model, planned = estimate_mdp(data, mdp.discount), q
    for _ in range(12):
        table = mdp.table(q, -np.inf)
        values = temperature * special.logsumexp(table / temperature, 1) if temperature else table.max(1)
        q, planned = rewards + mdp.discount * moves @ values, bellman_operator(model, planned, temperature)
    found = fitted_q_iteration(data, mdp.discount, 12, temperature=temperature)
    assert (found.q == planned).all() and found.q == pytest.approx(q, abs=1e-10) and len(found.history) == 12
    linear = fitted_q_iteration(data, mdp.discount, 12, features.tabular(mdp), temperature=temperature)
    assert linear.q == pytest.approx(q, abs=1e-9)


@pytest.mark.parametrize(
    "ours, plain",
    [
        (None, LinearRegression(fit_intercept=False)),
        (LinearRegression(), LinearRegression()),
        (KernelRidge(kernel="rbf"), KernelRidge(kernel="rbf")),
    ],
)
def test_fits_on_counts_equal_fits_on_every_sample(ours, plain):
    q = np.zeros(MODEL.n_pairs)
    for _ in range(4):
        q = plain.fit(PHI[DATA.pairs], targets(q)).predict(PHI)
    assert fitted_q_iteration(DATA, 0.7, 4, PHI, ours).q == pytest.approx(q, abs=1e-8)


def test_a_round_in_the_lp_norm_is_the_projection_of_the_backup():
    data = sampling.generative(MODEL, 20)
    best = project(estimate_mdp(data, 0.7).rewards, PHI, 8)
    assert fitted_q_iteration(data, 0.7, 1, PHI, p=8).theta == pytest.approx(best.theta, abs=1e-5)


@pytest.mark.parametrize("regressor", ["kernel", "neural", GaussianProcessRegressor(optimizer=None)])
def test_flexible_regressors_reach_the_optimum(regressor):
    found = fitted_q_iteration(sampling.generative_counts(MODEL, 10**6), 0.7, 30, PHI, regressor)
    assert found.q == pytest.approx(solve(MODEL).q, abs=0.4)  # 1% of the rewards' range


@pytest.mark.parametrize("temperature", [0, 2])
def test_evaluation_reaches_the_policy_s_values(temperature):
    policy = random_policy(MODEL, 1)
    found = fitted_q_iteration(DATA, 0.7, 90, policy=policy, temperature=temperature)
    assert found.q == pytest.approx(evaluate_policy(estimate_mdp(DATA, 0.7), policy, temperature).q)
    assert found.policy == pytest.approx(policy)


def test_each_round_can_take_new_samples():
    sets, q = [sampling.generative(MODEL, 5, seed) for seed in range(3)], np.zeros(MODEL.n_pairs)
    for data in sets:
        q = np.bincount(data.pairs, targets(q, data)) / 5
    assert fitted_q_iteration(iter(sets), 0.7, 3).q == pytest.approx(q)
    with pytest.raises(InputError, match="ran out after 3 rounds"):
        fitted_q_iteration(sets, 0.7, 4)


def test_linear_iteration_can_diverge_with_unlimited_data():
    problem = examples.tsitsiklis_van_roy()
    data = sampling.generative_counts(problem.mdp, 10**12)
    with pytest.warns(ConvergenceWarning, match="diverges"):
        assert fitted_q_iteration(data, 0.99, 10**5, problem.features, q0=[1, 2, 0]).diverged


@pytest.mark.parametrize("rule, reward", [("pessimistic", -7), ("optimistic", -2), ("zero", 0)])
def test_unvisited_pairs_stay_put(rule, reward):
    data = Transitions.from_arrays(
        [0, 1], [0, 0], [-7, -2], [1, 0], like=MDP(np.full((2, 2, 2), 0.5), [0, 0], 0.5)
    )
    model = estimate_mdp(data, 0.5, unvisited=rule)
    assert model.rewards.tolist() == [-7, reward, -2, reward]
    assert model.successors.toarray().tolist() == [[0, 1], [1, 0], [1, 0], [0, 1]]
    assert q_learning(data, 0.5, unvisited=rule).q[1] == 2 * reward
    with pytest.raises(InputError, match="2 of the pairs have no sample; the first is state 0, action 1"):
        estimate_mdp(data, 0.5, unvisited="error")


def test_an_end_is_worth_nothing_in_every_class():
    data, constant = Transitions.from_arrays([0], [0], [5.0], [1]), np.ones((2, 1))
    assert fitted_q_iteration(data, 0.9, 20, constant).q == pytest.approx([5, 0])
    assert minimize_sampled_loss(data, 0.9, constant).q == pytest.approx([5, 0])
    assert solve(estimate_mdp(data, 0.9, features=constant)).q == pytest.approx([5, 0])
    assert q_learning(data, 0.9).q == pytest.approx([5, 0])


def test_the_linear_model_recovers_pairs_that_it_never_saw():
    rng = np.random.default_rng(0)
    phi, psi = rng.dirichlet(np.ones(3), 16), rng.dirichlet(np.ones(8), 3)
    mdp = MDP(phi @ psi, phi @ [-20, 5, 40], 0.9)
    model = estimate_mdp(sampling.offline_counts(mdp, 10**13, np.arange(16) < 6), 0.9, features=phi)
    assert model.successors.toarray() == pytest.approx(phi @ psi, abs=1e-5)
    assert model.rewards == pytest.approx(mdp.rewards)


def test_the_linear_model_of_indicators_is_the_tabular_one_and_stays_sparse():
    mdp = examples.garnet(20_000, 2, 3)
    data = sampling.generative_counts(mdp, 10)
    model = estimate_mdp(data, 0.9, features=features.tabular(mdp))
    assert sparse.issparse(model.transitions) and abs(model.successors - data.tallies / 10).max() < 1e-12


def test_monte_carlo_is_within_hoeffding_s_radius_of_the_truncated_value():
    policy, expected = random_policy(MODEL, 2), MODEL.rewards
    for _ in range(3):
        expected = MODEL.rewards + 0.7 * MODEL.transitions @ (policy * MODEL.table(expected, 0)).sum(axis=1)
    radius = np.ptp(MODEL.rewards) * (0.7 + 0.7**2 + 0.7**3) * np.sqrt(np.log(1e7) / (2 * 40_000))
    found = monte_carlo_evaluation(MODEL, policy, 40_000, last_step=3)
    assert found.q == pytest.approx(expected, abs=radius)
    linear = monte_carlo_evaluation(MODEL, policy, 40_000, PHI, last_step=3)
    assert linear.theta == pytest.approx(np.linalg.lstsq(PHI, found.q)[0])


def test_the_sampled_loss_is_the_mean_over_samples_and_is_minimised():
    def loss(theta):
        return np.mean(((PHI @ theta)[DATA.pairs] - targets(PHI @ theta)) ** 2)

    assert sampled_bellman_loss(DATA, PHI @ np.arange(4), 0.7) == pytest.approx(loss(np.arange(4)))
    found = minimize_sampled_loss(DATA, 0.7, PHI)
    rival = optimize.minimize(loss, np.zeros(4), method="Powell", tol=1e-10).fun
    assert found.converged and loss(found.theta) <= rival * (1 + 1e-7)
    assert found.history[-1] == pytest.approx(loss(found.theta))


@quick
@given(seeds)
def test_the_search_does_not_stall_where_actions_tie(seed):
    mdp = random_mdp(seed, states=3, actions=3, discount=0.9, rewards=(-10, 30))
    data = sampling.generative_counts(mdp, 20, seed)
    found = minimize_sampled_loss(data, 0.9)
    simplex = found.q + 1e-3 * np.eye(mdp.n_pairs + 1, mdp.n_pairs)
    options = {"initial_simplex": simplex, "maxfev": 400, "xatol": 0, "fatol": 0}
    rival = optimize.minimize(
        lambda q: sampled_bellman_loss(data, q, 0.9), found.q, method="Nelder-Mead", options=options
    )
    assert found.history[-1] <= rival.fun * (1 + 1e-5) + 1e-20


@pytest.mark.parametrize("states", [10, 320])
def test_the_sampled_loss_is_unbiased_where_moves_are_sure(states):
    mdp = examples.garnet(states, 2, 1, discount=0.8)
    assert minimize_sampled_loss(sampling.generative(mdp, 1), 0.8).q == pytest.approx(solve(mdp).q, abs=1e-7)


def test_the_sampled_loss_is_biased_but_td_is_not():
    mdp = MDP([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]], [0, 1, 0], 0.5)
    found = minimize_sampled_loss(sampling.generative_counts(mdp, 10**14), 0.5)
    assert found.q == pytest.approx([0.5, 5 / 3, 1 / 3], abs=1e-6)
    assert td_evaluation(sampling.generative(mdp, 10_000), 0.5).q == pytest.approx([0.5, 2, 0], abs=0.03)


@pytest.mark.parametrize("policy", [None, random_policy(MODEL, 3)])
def test_updates_match_the_textbook_loop(policy):
    q, seen = MODEL.table(np.zeros(MODEL.n_pairs), np.nan), np.zeros((6, 3))
    for s, a, r, t in 2 * list(zip(DATA.states, DATA.actions, DATA.rewards, DATA.next_states, strict=True)):
        ahead = np.nanmax(q[t]) if policy is None else np.nansum(policy[t] * q[t])
        q[s, a] += (r + 0.7 * ahead - q[s, a]) / (1 + 0.3 * seen[s, a])
        seen[s, a] += 1
    found = q_learning(DATA, 0.7, policy=policy, passes=2, q0=np.zeros(MODEL.n_pairs))
    assert found.q == pytest.approx(as_pair_vector(MODEL, "q", q))


@pytest.mark.parametrize(
    "regressor",
    ["neural", SGDRegressor(penalty=None, learning_rate="constant", eta0=0.02)],
    ids=["neural", "linear"],
)
def test_replay_learns_the_optimum(regressor):
    found = online_q_iteration(MODEL, 50, None, regressor, exploration=0.8, memory=8000)
    assert found.q == pytest.approx(solve(MODEL).q, abs=4)  # 10% of the rewards' range


def test_replay_is_seeded_and_leaves_the_caller_s_regressor_alone():
    network = MLPRegressor(hidden_layer_sizes=(4,))
    first, again = (online_q_iteration(MODEL, 2, PHI, network, seed=1).q for _ in range(2))
    assert (first == again).all() and not hasattr(network, "coefs_")
    with pytest.raises(InputError, match="KernelRidge has none"):
        online_q_iteration(MODEL, 2, PHI, "kernel")


def test_soft_policy_iteration_multiplies_by_the_exponential():
    run, policy = soft_policy_iteration(MODEL, 4, step_size=0.1), MODEL.table(np.ones(MODEL.n_pairs), 0)
    for _ in range(4):
        policy /= policy.sum(axis=1, keepdims=True)
        policy *= np.exp(0.1 * MODEL.table(evaluate_policy(MODEL, policy).q, 0))
    assert run.policy == pytest.approx(policy / policy.sum(axis=1, keepdims=True)) and len(run.policies) == 5
    assert soft_policy_iteration(MODEL, 40, step_size=1e6).policy == pytest.approx(solve(MODEL).policy)


def test_finite_horizon_planning_beats_every_sequence_of_policies():
    rng = np.random.default_rng(0)
    stages = [MDP(rng.dirichlet([1, 1], (2, 2)), rng.normal(0, 9, (2, 2)), 0.1) for _ in range(3)]
    plans = itertools.product(itertools.product([0, 1], repeat=2), repeat=3)
    best = plan_finite_horizon(stages)
    assert best.start_value == pytest.approx(
        max(evaluate_finite_horizon(stages, p).start_value for p in plans)
    )
    assert best.start_value == pytest.approx(
        sum(d @ m.rewards for d, m in zip(best.occupancy, stages, strict=True))
    )
    with pytest.raises(InputError, match="2 policies for a horizon of 3"):
        evaluate_finite_horizon(stages, [None, None])


@pytest.mark.parametrize("kind", ["pipeline", "no weights"])
def test_every_regressor_weighs_pairs_by_their_samples(kind):
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.pipeline import make_pipeline

    from lpmdp import Transitions

    data = Transitions.from_arrays([0] * 10, [0] * 9 + [1], [1.0] * 9 + [0.0], [0] * 10)
    regressor = make_pipeline(LinearRegression()) if kind == "pipeline" else KNeighborsRegressor(10)
    assert fitted_q_iteration(data, 0.0, 1, np.ones(2), regressor).q == pytest.approx([0.9, 0.9])
