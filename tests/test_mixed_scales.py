"""One huge entry must not set the tolerance for the rest. The right answers are those of the plain model."""

from fractions import Fraction

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from lpmdp import MDP, ConvergenceWarning, Problem, bellman, examples, features, greedy_policy, sampling
from lpmdp import solvers as s
from lpmdp import validation as v
from lpmdp._numerics.matrices import dense
from lpmdp.validation.certificates.truth import Optimum
from tests.random_problems import add_trap, forbid, shift

GRID, LAKE = examples.grid_world(5, discount=0.99), MDP.from_gymnasium("FrozenLake-v1", 0.95)
penalties = pytest.mark.parametrize("penalty", [1e9, 1e15, 1e30])


def allowed(mdp, q):
    """The entries of Q without the last action."""
    return mdp.table(q)[:, :-1].ravel()


def optimal_values(mdp, temperature):
    """By plain value iteration."""
    values = np.zeros(mdp.n_states)
    for _ in range(int(40 * mdp.horizon)):
        q = mdp.table(mdp.rewards + mdp.discount * (mdp.transitions @ values))
        values = temperature * np.logaddexp.reduce(q / temperature, axis=1) if temperature else q.max(axis=1)
    return values


@pytest.mark.parametrize("penalty", [1e9, 1e15, 1e30, 1e100])
@pytest.mark.parametrize("temperature", [0, 0.1])
@pytest.mark.parametrize("plain", [LAKE, examples.grid_world(12)], ids=["lake", "grid"])
def test_values_beside_a_forbidden_action_or_state(plain, temperature, penalty):
    right = optimal_values(plain, temperature)
    found = s.solve(forbid(plain, penalty), temperature)
    assert found.v == approx(right, abs=1e-12) and found.error_bound < 1e-11
    trapped = s.solve(add_trap(plain, penalty), temperature)
    assert trapped.v[:-1] == approx(right, abs=1e-12) and not trapped.policy[:-1, -1].any()
    assert abs(trapped.v[-1] + penalty * plain.horizon) <= trapped.error_bound + 1e-15 * penalty * 20 + 4
    assert s.evaluate_policy(trapped.mdp, trapped.policy, temperature).v[:-1] == approx(right, abs=1e-12)


def test_the_lake_s_published_value():
    assert round(s.solve(forbid(LAKE, 1e15)).v[0], 4) == 0.1805


@pytest.mark.parametrize(
    "mdp", [forbid(LAKE, 1e15), forbid(LAKE, 1e30), add_trap(LAKE, 1e30)], ids=["1e15", "1e30", "trap"]
)
def test_losses_beside_a_penalty(mdp):
    right = (optimal_values(LAKE, 0) - s.evaluate_policy(LAKE, [0] * 17).v).max()
    best = s.solve(mdp)
    for given in None, best.v:
        assert s.policy_loss(mdp, [0] * mdp.n_states, given) == approx(right, rel=1e-10)
        assert s.policy_loss(mdp, best.greedy, given) == 0
    assert right > 0.5


def test_an_offset_changes_no_policy_and_no_loss():
    plain = examples.grid_world(6, discount=0.9)
    mdp, right = shift(plain, 2.0**50), s.policy_loss(plain, [0] * 36)
    assert s.solve(mdp, 0.1).policy == approx(s.solve(plain, 0.1).policy, abs=1e-10)
    assert s.policy_loss(plain, s.solve(mdp).greedy) == 0
    assert s.policy_loss(mdp, [0] * 36, s.solve(mdp).v) == approx(right, rel=1e-10)


def test_values_that_are_not_optimal_are_taken_as_given():
    best = s.solve(LAKE)
    assert s.policy_loss(LAKE, best.greedy, best.v + 1e-7) == approx(1e-7, rel=1e-6)


def test_a_rare_huge_reward_does_not_swamp_the_mean():
    mdp = MDP([[[1e-30, 1]]] * 2, [[[-1e30, 0.5]]] * 2, 0.9)
    assert mdp.rewards == approx([-0.5, -0.5])


def test_the_distance_to_the_optimum_is_tight_beside_a_penalty():
    mdp = forbid(LAKE, 1e9)
    assert bellman.distance_to_optimum(mdp, s.solve(mdp).q) < 2e-7  # the rounding of the penalty itself
    assert bellman.distance_to_optimum(mdp, s.solve(mdp).q + 1) == approx(1, abs=1e-5)


def least_squares_iteration(mdp, matrix):
    """3,000 steps of PVI at p = 2 and temperature 1, for the same basis in each action."""
    fit = (matrix @ np.linalg.pinv(matrix))[:: mdp.n_actions, :: mdp.n_actions]
    q = np.zeros((mdp.n_states, mdp.n_actions))
    for _ in range(3000):
        q = fit @ mdp.table(mdp.rewards + mdp.discount * (mdp.transitions @ np.logaddexp.reduce(q, axis=1)))
    return q.ravel()


@penalties
@pytest.mark.parametrize("uneven", [0, 1])
@pytest.mark.parametrize(
    ("plain", "basis", "diagnosis"),
    [
        (examples.chain(20, discount=0.99), lambda mdp: features.polynomial(mdp, 2), "diverged"),
        (examples.grid_world(5), lambda mdp: features.aggregation(mdp, 3), "converged"),
    ],
    ids=["chain", "grid"],
)
def test_projected_value_iteration_beside_a_penalty(plain, basis, diagnosis, uneven, penalty):
    mdp = forbid(plain, penalty * (1 + uneven * np.arange(plain.n_states) % 2))
    run, right = (
        s.projected_value_iteration(Problem(mdp, basis(mdp), p=2)),
        least_squares_iteration(plain, basis(plain).toarray()),
    )
    assert (run.diagnosis, np.abs(right).max() > 1e20) == (diagnosis, diagnosis == "diverged")
    if diagnosis == "converged":
        assert allowed(mdp, basis(mdp) @ run.theta) == approx(right, rel=1e-8)


@pytest.mark.parametrize("change", [lambda mdp: shift(mdp, 2.0**45), lambda mdp: forbid(mdp, 1e15)])
def test_neither_hides_a_cycle(change):
    rng = np.random.default_rng(0)
    moves, rewards, matrix = (
        rng.dirichlet(np.full(6, 0.4), (6, 3)),
        rng.random((6, 3)),
        rng.normal(size=(18, 4)),
    )
    plain, matrix[:, 0] = MDP(moves, np.round(rewards * 128) / 128, 0.9), 1
    mdp = change(plain)
    table = np.zeros((6, mdp.n_actions, 5))
    table[:, :3, :4], table[:, 3:, 4] = matrix.reshape(6, 3, 4), 1
    runs = [s.projected_value_iteration(Problem(*both, p=1)) for both in ((plain, matrix), (mdp, table))]
    assert [(run.diagnosis, run.period) for run in runs] == [("cycling", runs[0].period)] * 2


@penalties
@pytest.mark.parametrize("method", ["newton", "lbfgs", "cvxpy"])
def test_the_minimiser_beside_a_penalty(method, penalty):
    """The forbidden action's indicators can fit it as well at any penalty, so 1e3 gives the right answer."""
    problems = [
        Problem(mdp := forbid(GRID, size), features.aggregation(mdp, 2), p=4) for size in (1e3, penalty)
    ]
    right, found = (s.minimize_residual(problem, method).theta.reshape(2, 5)[:, :4] for problem in problems)
    assert found == approx(right, rel=1e-4)


def test_the_global_solver_beside_a_penalty():
    plain = examples.forest(3, discount=0.8)
    problems = [
        Problem(mdp := forbid(plain, size), features.aggregation(mdp, 1), p=2) for size in (100, 1e12)
    ]
    right, found = (s.minimize_residual(problem, "global") for problem in problems)
    assert found.converged and found.lower_bound == approx(right.residual, rel=2e-4)


@penalties
def test_projections_beside_a_penalty(penalty):
    matrix, target = np.c_[np.ones(4), [0, 0, 0, 1]], [0, 0, 1, -penalty]
    found = s.project(target, matrix, 2)
    assert found.theta[0] == approx(1 / 3, rel=1e-9) and found.lower_bound <= (1 / 6) ** 0.5
    assert penalty > 1e20 or found.lower_bound == approx((1 / 6) ** 0.5, rel=1e-7)


@penalties
@pytest.mark.parametrize("temperature", [0, 0.1])
def test_convex_programs_beside_a_penalty(temperature, penalty):
    right, mdp = optimal_values(LAKE, temperature), forbid(LAKE, penalty)
    assert s.exact_program(mdp, temperature).v == approx(right, abs=1e-6)
    assert s.exact_program(add_trap(LAKE, penalty), temperature).v[:-1] == approx(right, abs=1e-6)
    assert v.check_exact_program(Optimum(mdp, temperature)).verdict == "holds"
    fit = s.approximate_program(Problem(mdp, features.tabular(mdp), temperature))
    assert allowed(mdp, fit.q) == approx(s.solve(LAKE, temperature).q, abs=1e-5)


@pytest.mark.parametrize(
    ("plain", "basis", "change"),
    [
        (examples.garnet(20, 2, 20, 0.9), lambda mdp: np.ones(40), lambda mdp: shift(mdp, 1e12)),
        (LAKE.with_discount(0.9999), lambda mdp: features.aggregation(mdp, 6), lambda mdp: shift(mdp, 1e6)),
        (GRID.with_discount(0.99999), lambda mdp: features.aggregation(mdp, 6), lambda mdp: shift(mdp, 1e4)),
        (GRID, lambda mdp: features.polynomial(mdp, 2), lambda mdp: shift(mdp, -1e12)),
        (GRID, lambda mdp: features.aggregation(mdp, 3), lambda mdp: forbid(mdp, 1e15)),
        (GRID, lambda mdp: features.aggregation(mdp, 3), lambda mdp: forbid(mdp, 1e30)),
    ],
)
@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
def test_a_real_error_is_never_exact_and_keeps_its_verdict(plain, basis, change, tmp_path):
    mdp = change(plain)
    found = v.certify(Problem(mdp, basis(mdp), p=1000), starts=4)
    right = s.project(s.solve(plain, 1).q, basis(plain), 1000).distance
    assert found.refined.verdict == "holds" and found.best_error == approx((right, right), rel=2e-3)
    assert found.residual == approx(found.problem.residual(found.theta), rel=1e-9)
    exactly = np.vectorize(Fraction)  # a Q of 1e13 in floats would hide which action is best
    q = exactly(dense(found.problem.features)) @ exactly(found.theta)
    greedy = mdp.table(
        (q - np.maximum.reduceat(q, mdp.first_pairs[:-1])[mdp.pair_states]).astype(float)
    ).argmax(axis=1)
    loss = (s.solve(plain).v - s.evaluate_policy(plain, greedy).v).max()
    assert found.greedy_loss_range.low * 0.999 - 1e-6 <= loss <= found.greedy_loss_range.high * 1.001 + 1e-6
    deployed = s.policy_loss(plain, greedy_policy(mdp, found.problem.q(found.theta)))
    assert found.greedy_loss == approx(deployed, rel=1e-3, abs=1e-6)
    found.save(tmp_path / "c.json")
    assert v.verify(tmp_path / "c.json").outcome == "proved"


@pytest.mark.parametrize(
    "mdp", [shift(GRID, 1e12), forbid(GRID, 1e15), forbid(GRID, 1e30), add_trap(GRID, 1e12)]
)
def test_a_table_stays_exact_and_a_wrong_entry_shows(mdp):
    problem = Problem(mdp, features.tabular(mdp), 0.1)
    found = v.certify(problem)
    assert (found.refined.verdict, found.best_error.low) == ("exact", 0)
    assert v.certify(problem, found.theta + np.eye(mdp.n_pairs)[0]).refined.verdict == "premise_unmet"


def test_rounding_that_is_too_coarse_gives_no_verdict_and_no_midpoint():
    mdp = forbid(examples.forest(10, discount=0.9), 1e40)
    found = v.certify(Problem(mdp, features.polynomial(mdp, 3), p=8))
    assert (
        found.refined.verdict == "undecided"
        and np.isnan([found.ratio, found.error, found.refined.bound]).all()
    )
    assert " to " in str(found) and "-inf" in found.refined.explanation


@penalties
@pytest.mark.parametrize("method", ["model-based", "fqi", "q-learning", "sampled-loss"])
def test_learning_beside_a_penalty(method, penalty):
    plain = examples.six_state(0.8)
    report = v.learn(mdp := forbid(plain, penalty), method, 2000)
    accuracy = 2 * v.learn(plain, method, 2000).q_error + 1e-7
    assert allowed(mdp, report.q) == approx(s.solve(plain).q, abs=accuracy) and report.q_error <= accuracy
    assert report.loss == 0 and "violated" not in {check.verdict for check in report.checks}


def test_a_penalty_does_not_hide_the_divergence_of_fitted_iteration():
    plain = MDP([[0, 1], [0, 1]], [1, 1], 0.95)
    data = sampling.generative(forbid(plain, 1e15), 1)
    with pytest.warns(ConvergenceWarning, match="diverges"):
        assert s.fitted_q_iteration(data, 0.95, 100, [[1, 0], [0, 1], [2, 0], [0, 1]]).diverged


@penalties
def test_identities_keep_their_accuracy_beside_a_penalty(penalty):
    mdp, first, second = forbid(LAKE, penalty), [0] * 17, [1] * 17
    found, right = (v.check_policy_difference(model, first, second)["Lemma 4.1"] for model in (mdp, LAKE))
    assert (found.verdict, found.value, found.bound) == ("holds", approx(right.value), approx(right.value))
    assert found.value_range.high - found.value_range.low < 1e-10


def test_a_check_that_rounding_swamps_is_undecided():
    check = v.check_policy_difference(shift(LAKE, 1e15), [0] * 17, [1] * 17)["Lemma 4.1"]
    assert check.verdict == "undecided" and np.isnan(check.value)


@pytest.mark.parametrize(("offset", "discount"), [(1e12, 0.999), (1e15, 0.9)])
def test_an_offset_in_one_state_hides_nothing(offset, discount):
    mdp = MDP(np.eye(3)[:, None].repeat(2, axis=1), [[offset, offset + 1], [0, 0], [0, 0]], discount)
    found = v.certify(Problem(mdp, np.eye(3).repeat(2, axis=0), 0, 2))
    assert found.refined.verdict != "exact" and found.best_error.low <= 12**-0.5 <= found.best_error.high
    assert s.solve(mdp).greedy[0] == 1 and s.policy_loss(mdp, [0, 0, 0]) == approx(mdp.horizon)


def test_an_offset_in_a_minority_of_states_hides_nothing():
    plain = examples.garnet(5, 1, 3, 0.99)
    moves = sparse.block_diag([plain.successors, sparse.eye_array(6)])
    mdp, groups = MDP(moves, np.r_[plain.rewards + 1e12, np.zeros(6)], 0.99), np.eye(2)[[0] * 5 + [1] * 6]
    found, right = v.certify(Problem(mdp, groups, 0, "inf")), np.ptp(s.solve(plain).q) / 2
    assert found.refined.verdict == "holds" and found.best_error == approx((right, right), rel=1e-2)
    assert s.exact_program(mdp).v[:5] == approx(s.solve(mdp).v[:5], abs=0.05)


def test_a_pair_that_weighs_nothing_is_not_represented():
    mdp = examples.chain(40)
    problem = Problem(mdp, np.eye(80)[:, :60], p=2, weights=0.1 ** np.arange(40))
    assert v.certify(problem, s.solve(mdp, 1).q[:60]).refined.verdict != "exact"


@pytest.mark.parametrize("change", [lambda mdp: shift(mdp, 1e12), lambda mdp: forbid(mdp, 1e12)])
def test_columns_that_are_dependent_to_rounding_keep_their_proof_at_any_scale(change, tmp_path):
    mdp = change(examples.six_state())
    base = np.c_[features.aggregation(mdp, 1).toarray(), features.gaussian(mdp, 1)]
    found = v.certify(Problem(mdp, np.c_[base, base @ np.full(base.shape[1], 0.1)]))
    found.save(tmp_path / "c.json")
    assert (found.refined.verdict, v.verify(tmp_path / "c.json").outcome) == ("holds", "proved")
