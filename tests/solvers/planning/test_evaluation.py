import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpmdp import MDP, InputError, examples
from lpmdp.solvers import evaluate_policy, occupancy, policy_loss, solve

LOOP = MDP([[[1], [1], [0]]], [[1, 0, -np.inf]], 0.9)


@pytest.mark.parametrize(
    "mdp", [examples.garnet(20), examples.garnet(300), examples.chain(300, discount=0.999)]
)
def test_values_and_occupancy_solve_their_linear_systems(mdp):
    policy = np.random.default_rng(0).dirichlet(np.ones(mdp.n_actions), mdp.n_states)
    chain = np.einsum("sa,sat->st", policy, mdp.successors.toarray().reshape(*policy.shape, -1))
    system = np.eye(mdp.n_states) - mdp.discount * chain
    values = np.linalg.solve(system, (policy * mdp.table(mdp.rewards, 0)).sum(axis=1))
    found = evaluate_policy(mdp, policy)
    assert_allclose(found.v, values, atol=1e-10, rtol=0)
    assert_allclose(occupancy(mdp, policy), (np.linalg.solve(system.T, mdp.start)[:, None] * policy).ravel())
    assert_allclose(occupancy(mdp, policy) @ mdp.rewards, found.start_value)


@pytest.mark.parametrize("temperature", [0, 0.5])
def test_the_optimal_policy_has_the_optimal_values(temperature):
    best = solve(mdp := examples.grid_world(4), temperature)
    assert_allclose(evaluate_policy(mdp, best.policy, temperature).q, best.q, rtol=1e-12)


def test_forms_of_a_policy_and_their_losses():
    policies = [0], [1], [[0.25, 0.75, 0]], [0.25, 0.75], None
    assert_allclose(
        [policy_loss(LOOP, policy, np.array([10.0])) for policy in policies], [0, 10, 7.5, 7.5, 5]
    )


@pytest.mark.parametrize(
    "policy, message",
    [
        ([2], "action 2 is not available in state 0"),
        ([0.5], "not a whole number"),
        ([[0.5, 0, 0.5]], "sum to 0.5"),
        ([[1.5, -0.5, 0]], "state 0, action 1 has probability -0.5"),
        ([[1, 0]], "has shape"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    with pytest.raises(InputError, match=message):
        evaluate_policy(LOOP, policy)
