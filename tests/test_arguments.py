"""Every public call answers a wrong argument with InputError, and never with a library's raw exception."""

import math
import warnings

import numpy as np
import pytest

import lpmdp
from lpmdp import InputError, NumericalError, bellman, bounds, examples, features, guarantees, sampling
from lpmdp import solvers as s
from lpmdp import validation as v
from lpmdp.solvers.descent.newton_system import newton_step

MODEL = examples.six_state(0.5)
PROBLEM = lpmdp.Problem(MODEL, features.gaussian(MODEL, 2, constant=True), p=4)
Q, POLICY, THETA, WEIGHTS = np.arange(12.0), [0] * 6, np.ones(2), np.ones(12)
DATA, RADII = sampling.generative(MODEL, 3), guarantees.ModelError(0.1, 0.1)
WRONG = ["text", math.nan, -1, np.ones(14), {"a": 1}, np.full(12, np.inf), MODEL, PROBLEM]

CALLS = [
    (bellman.bellman_operator, MODEL, Q, 1),
    (bellman.state_values, MODEL, Q, 1),
    (bellman.distance_to_optimum, MODEL, Q, 1),
    (bounds.threshold, 0.9, WEIGHTS),
    (bounds.effective_rate, 0.9, WEIGHTS, 2),
    (bounds.paper_constant, 0.5),
    (bounds.refined_constants, MODEL, WEIGHTS, 2),
    (lpmdp.greedy_policy, MODEL, Q),
    (lpmdp.boltzmann_policy, MODEL, Q, 1),
    (lpmdp.weighted_norm, Q, 2, WEIGHTS),
    (lpmdp.Problem, MODEL, Q, 1, 2, WEIGHTS),
    (PROBLEM.norm, Q),
    (PROBLEM.residual, THETA),
    (MODEL.table, Q),
    (MODEL.with_discount, 0.5),
    (features.per_action, MODEL, np.ones(6)),
    (features.aggregation, MODEL, 2),
    (features.radial, MODEL, 2, 1.0),
    (features.laplacian, MODEL, 2),
    (features.well_conditioned, Q),
    (guarantees.confidence_radii, 6, 12, 10, 1.0, 0.05),
    (guarantees.samples_needed, 6, 12, 0.9, 1.0, 0.1),
    (guarantees.simulation_bound, RADII, 0.9, 1.0),
    (guarantees.finite_simulation_bound, RADII, 3, 1.0),
    (guarantees.truncation_bound, 0.9, 1.0, 3),
    (guarantees.propagation_bound, 0.9, 3, 1.0, 1.0),
    (guarantees.greedy_loss_bound, 0.9, 1.0),
    (guarantees.reused_round_error, RADII, 0.9, 1.0),
    (guarantees.fresh_round_error, 12, 3, 10, 0.9, 1.0),
    (guarantees.mirror_step_size, 2, 3, 1.0),
    (guarantees.mirror_regret_bound, 2, 3, 1.0, 0.1),
    (guarantees.evaluation_regret_bound, 0.9, 3, 10.0, 0.1),
    (sampling.generative, MODEL, 2, 0),
    (sampling.offline, MODEL, 20, WEIGHTS),
    (sampling.online, MODEL, [POLICY], 2, 2),
    (sampling.reward_width, MODEL, 0.0),
    (s.solve, MODEL, 1, 1e-6),
    (s.evaluate_policy, MODEL, POLICY, 1),
    (s.policy_loss, MODEL, POLICY, np.ones(6)),
    (s.occupancy, MODEL, POLICY, np.ones(6)),
    (s.occupancy_weights, MODEL, POLICY, 0.1),
    (s.stationary_weights, MODEL, POLICY, 0.1),
    (s.project, Q, WEIGHTS, 2, WEIGHTS, "newton"),
    (s.minimize_residual, PROBLEM, "newton", THETA, 1, 0),
    (s.residual_gradient, PROBLEM, THETA),
    (s.projected_value_iteration, PROBLEM, THETA, 2, "newton"),
    (s.exact_program, MODEL, 0),
    (s.approximate_program, PROBLEM),
    (s.lipschitz_constant, MODEL, 2, WEIGHTS),
    (s.find_expansion, PROBLEM, 0, 1),
    (s.estimate_mdp, DATA, 0.5),
    (s.fitted_q_iteration, DATA, 0.5, 2, Q),
    (s.monte_carlo_evaluation, MODEL, POLICY, 2, Q),
    (s.minimize_sampled_loss, DATA, 0.5, Q),
    (s.sampled_bellman_loss, DATA, Q, 0.5),
    (s.td_evaluation, DATA, 0.5, POLICY),
    (s.soft_policy_iteration, MODEL, 2),
    (s.plan_finite_horizon, MODEL, 2),
    (s.evaluate_finite_horizon, MODEL, [POLICY], 2),
    (v.certify, PROBLEM, THETA, "newton", "newton"),
    (v.check_paper, PROBLEM, v.certify(PROBLEM, THETA)),
    (v.check_approximate_program, PROBLEM, s.approximate_program(PROBLEM)),
    (v.check_policy_difference, MODEL, POLICY, POLICY),
    (v.check_model_difference, MODEL, MODEL, POLICY),
    (v.check_finite_difference, MODEL, MODEL, [POLICY], 2),
    (v.check_general_difference, MODEL, POLICY, POLICY, Q),
    (v.check_simulation, MODEL, MODEL, POLICY),
    (v.check_radii, MODEL, MODEL, RADII, 0.1),
    (v.check_sampled_loss, MODEL, Q, WEIGHTS),
    (v.check_truncation, MODEL, POLICY, 2),
    (v.check_propagation, MODEL, [Q, Q]),
    (v.check_greedy_loss, MODEL, Q, POLICY),
    (v.check_mirror_descent, [[1, 0]], 0.1),
    (v.check_regret, MODEL, s.soft_policy_iteration(MODEL, 1), WEIGHTS),
    (v.judge_failure_rate, 1, 10, 0.1),
    (v.learn, MODEL, "fqi", 2),
    (v.learn_from_log, DATA, "fqi", 0.5),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_wrong_arguments(call):
    function, *arguments = call
    function(*arguments)
    for place in range(len(arguments)):
        accepted = []
        for wrong in WRONG:
            try:
                function(*arguments[:place], wrong, *arguments[place + 1 :])
            except InputError:
                continue
            accepted.append(wrong)
        assert len(accepted) <= 1, (place, accepted)  # one of the list may be of the right kind


def test_weights_are_scaled_to_sum_to_1():
    assert bounds.refined_constants(examples.six_state(), np.ones(12), 2)[1].middle == pytest.approx(147.6505)


def test_the_operator_takes_integers_and_tables_but_no_vector_over_states():
    expected = MODEL.rewards + 0.5 * MODEL.transitions @ np.arange(1, 12, 2)
    for q in np.arange(12), np.arange(12).reshape(6, 2), list(range(12)):
        assert bellman.bellman_operator(MODEL, q) == pytest.approx(expected)
    assert bellman.bellman_operator(MODEL, np.arange(12), 1) == pytest.approx(
        expected + np.log1p(1 / np.e) / 2
    )
    with pytest.raises(InputError, match="not one for each of the 6 states"):
        bellman.bellman_operator(MODEL, np.zeros(6))
    with pytest.raises(InputError, match="12 numbers"):
        bellman.bellman_operator(MODEL, np.zeros(14))


def test_replace_remembers_an_automatic_p():
    problem, skewed = examples.showcase("auto"), np.geomspace(1, 100, 12)
    fresh = lpmdp.Problem(problem.mdp, problem.features, weights=skewed)
    assert problem.replace(temperature=2).replace(weights=skewed).p == fresh.p > problem.p
    assert problem.replace(p=8).replace(weights=skewed).p == 8


@pytest.mark.parametrize(
    ("routine", "call"),
    [
        ("numpy.linalg.eigh", lambda: newton_step(np.ones(2), np.diag([1.0, -1.0]))),
        ("numpy.linalg.solve", lambda: s.minimize_residual(examples.showcase(80))),
        ("scipy.linalg.qr", lambda: s.project([1, 2], [[1, 1], [1, 1]], 2)),
        ("scipy.linalg.eigh", lambda: features.laplacian(MODEL, 2)),
        ("numpy.linalg.solve", lambda: s.minimize_sampled_loss(DATA, 0.5)),
    ],
)
def test_a_library_s_failure_is_a_numerical_error(monkeypatch, routine, call):
    def fail(*_, **__):
        raise np.linalg.LinAlgError("Internal Error.")

    monkeypatch.setattr(routine, fail)
    with warnings.catch_warnings(action="ignore"), pytest.raises(NumericalError, match="failed: Internal"):
        call()
