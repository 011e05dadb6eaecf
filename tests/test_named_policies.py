"""Wherever a policy is taken, "uniform" and "optimal" mean the same as the tables that they stand for."""

import numpy as np
import pytest

from lpmdp import InputError, examples, sampling, solvers, validation

MDP = examples.garnet(6, 3, 3, discount=0.7, seed=1)
DATA = sampling.generative(MDP, 30, seed=0)
ESTIMATE = solvers.estimate_mdp(DATA, MDP.discount)
Q = np.linspace(0, 3, MDP.n_pairs)
TABLES = {"uniform": np.full((6, 3), 1 / 3), "optimal": solvers.solve(MDP).policy}


def sides(group):
    return [(check.value, check.bound) for check in group.checks]


WITH_A_MODEL = {
    "online": lambda policy: sampling.online(MDP, [policy], 5, 5, seed=0).pairs,
    "online_counts": lambda policy: sampling.online_counts(MDP, [policy], 5, 5, seed=0).visits,
    "evaluate_policy": lambda policy: solvers.evaluate_policy(MDP, policy).q,
    "policy_loss": lambda policy: solvers.policy_loss(MDP, policy),
    "occupancy": lambda policy: solvers.occupancy(MDP, policy),
    "occupancy_weights": lambda policy: solvers.occupancy_weights(MDP, policy),
    "stationary_weights": lambda policy: solvers.stationary_weights(MDP, policy),
    "monte_carlo": lambda policy: solvers.monte_carlo_evaluation(MDP, policy, 5, seed=0).q,
    "policy_difference": lambda policy: sides(validation.check_policy_difference(MDP, policy, [0] * 6)),
    "general_difference": lambda policy: sides(validation.check_general_difference(MDP, policy, policy, Q)),
    "model_difference": lambda policy: sides(validation.check_model_difference(MDP, ESTIMATE, policy)),
    "simulation": lambda policy: sides(validation.check_simulation(MDP, ESTIMATE, policy)),
    "greedy_loss": lambda policy: sides(validation.check_greedy_loss(MDP, Q, policy)),
    "truncation": lambda policy: sides(validation.check_truncation(MDP, policy, 3)),
    "learn": lambda policy: validation.learn(MDP, "fqe", 20, policy=policy).q,
}
WITH_DATA = {
    "fitted": lambda **policy: solvers.fitted_q_iteration(DATA, 0.7, 5, **policy).q,
    "sampled_loss": lambda **policy: solvers.sampled_bellman_loss(DATA, Q, 0.7, **policy),
    "least_sampled_loss": lambda **policy: solvers.minimize_sampled_loss(DATA, 0.7, **policy).q,
    "q_learning": lambda **policy: solvers.q_learning(DATA, 0.7, **policy).q,
    "check_sampled_loss": lambda **policy: sides(validation.check_sampled_loss(MDP, Q, **policy)),
    "propagation": lambda **policy: sides(validation.check_propagation(MDP, [Q, 2 * Q], **policy)),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("call", WITH_A_MODEL)
def test_a_name_is_its_table(call, name):
    np.testing.assert_allclose(WITH_A_MODEL[call](name), WITH_A_MODEL[call](TABLES[name]), atol=1e-12)


@pytest.mark.parametrize("call", WITH_DATA)
def test_in_a_backup_optimal_takes_the_maximum(call):
    run = WITH_DATA[call]
    np.testing.assert_allclose(run(policy="uniform"), run(policy=TABLES["uniform"]), atol=1e-12)
    np.testing.assert_array_equal(run(policy="optimal"), run())
    assert not np.allclose(run(policy="uniform"), run())


def test_over_a_finite_horizon_optimal_depends_on_the_step():
    swim = examples.river_swim(6)
    planned = solvers.plan_finite_horizon(swim, 12)
    assert not np.array_equal(planned.policies[0], planned.policies[-1])
    np.testing.assert_allclose(solvers.evaluate_finite_horizon(swim, ["optimal"], 12).v, planned.v)


def test_another_name_is_refused():
    with pytest.raises(InputError, match=r"uniform.*optimal"):
        solvers.evaluate_policy(MDP, "greedy")
