"""One rule decides ties between actions, and every loss says what another choice among them would change."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from lpmdp import MDP, Problem, boltzmann_policy, examples, features, greedy_policy
from lpmdp.solvers import evaluate_policy, plan_finite_horizon, policy_loss, solve
from lpmdp.validation import certify, compare, run_study, verify
from tests.random_problems import add_trap, forbid, shift
from tests.stored_files import STORED

CHAIN = examples.chain(20)
LINEAR = Problem(CHAIN, features.polynomial(CHAIN, 1), 0.1, 2)
TWO = MDP([[0, 0], [1, 1]], [[1, 0], [0, 1]], 0.9, layout="next")


@pytest.mark.parametrize(
    ("q", "actions"),
    [
        ([0.3, 0.1 + 0.2, 1, 2], [0, 1]),
        ([0, 1e-16, 5, 5 + 1e-11], [0, 1]),
        ([1e-30, 2e-30, 0, 0], [1, 0]),
        ([1, 1 + 1e-6, -1e15, -1e15 + 0.125], [1, 0]),
    ],
)
def test_only_rounding_makes_a_tie(q, actions):
    assert greedy_policy(TWO, q).tolist() == actions
    assert boltzmann_policy(TWO, q, 0).argmax(axis=1).tolist() == actions


@pytest.mark.parametrize("change", [lambda mdp: mdp, lambda mdp: forbid(mdp, 1e15)])
def test_optimal_policies_take_the_first_of_mirrored_actions(change):
    mdp = change(examples.grid_world(7, 0.2))
    solution = solve(mdp)
    first = (solution.policy > 0).argmax(axis=1)
    assert ((solution.policy > 0).sum(axis=1) == 2).any()
    assert solution.greedy.tolist() == greedy_policy(mdp, solution.q).tolist() == first.tolist()
    assert evaluate_policy(mdp, "optimal", 0).v == approx(solution.v)


def test_a_finite_horizon_takes_the_first_too():
    plan = plan_finite_horizon(MDP([[0, 0]], [[0.3, 0.1 + 0.2]], 0.9, layout="next"), horizon=1)
    assert np.ravel(plan.policies).tolist() == [1, 0]


def test_the_certificate_is_about_the_policy_that_a_user_gets(tmp_path):
    found = certify(LINEAR, claims=["greedy_loss <= 0.01 * error", "greedy_loss <= 20"])
    assert greedy_policy(CHAIN, LINEAR.q(found.theta)).tolist() == [0] * 20
    assert found.greedy_loss == approx(policy_loss(CHAIN, np.zeros(20, int)))
    assert found.greedy_loss_range.low == 0 and found.greedy_loss_range.high > 15.88
    assert [check.verdict for check in found.claims] == ["undecided", "holds"]
    assert "tied actions puts greedy_loss between 0 and" in found.claims[0].explanation
    assert "11.26325 (0 to " in str(found) and "tied to rounding" in str(found)

    found.save(path := tmp_path / "c.json")
    document = json.loads(path.read_text())
    document["claims"]["own"][0]["verdict"] = "holds"
    for most in document["policies"]["most_losses"], [0.0] * 20:
        document["policies"]["most_losses"] = most
        path.write_text(json.dumps(document))
        assert verify(path).findings[-2].outcome == "inconclusive"


def test_lookahead_on_a_constant_ties_every_action():
    car = examples.mountain_car(8)
    found = certify(Problem.on_states(car, np.ones(car.n_states), 0.1, 2), claims="greedy_loss <= 47")
    assert found.greedy_loss == approx(policy_loss(car, np.zeros(car.n_states, int)))
    assert found.greedy_loss > 47 and found.claims[0].verdict == "undecided"


@given(st.integers(0, 9999), st.sampled_from(["plain", "offset", "penalty", "trap"]))
def test_the_range_is_that_of_every_choice(tmp_path_factory, seed, twist):
    rng = np.random.default_rng(seed)
    plain = examples.garnet(3, 2, 2, 0.9, seed)
    mdp = {"offset": shift(plain, 1e9), "penalty": forbid(plain, 1e12), "trap": add_trap(plain, 1e12)}
    mdp = mdp.get(twist, plain)
    table = rng.integers(0, 2, (mdp.n_states, mdp.n_actions)) - 9.0 * (np.arange(mdp.n_actions) == 2)
    theta = table.ravel() * (1 + 2e-16 * rng.integers(-3, 4, table.size))
    choices = itertools.product(*(np.flatnonzero(row == row.max()) for row in table[:3]))
    losses = np.array([solve(plain).v - evaluate_policy(plain, choice).v for choice in choices])

    most, starts = losses.max(axis=1), losses @ plain.start
    claims = [f"greedy_loss <= {most.max() + 1e-3}", f"start_loss + 1e-3 <= {abs(starts.min())}"]
    found = certify(Problem(mdp, features.tabular(mdp), 0, 2), theta, claims=claims)
    assert found.greedy_loss == approx(most[0], abs=1e-5)
    assert found.greedy_loss_range == approx((most.min(), most.max()), abs=1e-5)
    assert found.start_loss_range == approx((starts.min(), starts.max()), abs=1e-5)
    assert [check.verdict for check in found.claims] == ["holds", "violated"]
    found.save(path := tmp_path_factory.mktemp("ties") / "c.json")
    assert [finding.outcome for finding in verify(path).findings[-2:]] == ["proved", "proved"]


def test_ties_that_change_nothing_are_not_mentioned():
    lake = MDP.from_gymnasium("FrozenLake-v1", 0.9)
    found = certify(Problem(lake, features.tabular(lake), 0), claims="greedy_loss <= 0")
    assert (found.greedy_loss_range, found.claims[0].verdict) == ((0, 0), "exact")
    assert "tied" not in str(found)


def test_an_older_certificate_that_rests_on_one_choice_is_no_longer_proved():
    proof = verify(STORED / "certificate-v3-ties.json")
    assert (proof.outcome, proof.findings[-1].outcome) == ("inconclusive", "inconclusive")


def test_compare_gives_tied_fits_one_loss():
    found = compare(LINEAR)
    assert found["PSBRM"].greedy_loss == approx(found["theta = 0"].greedy_loss)
    assert found["PSBRM"].start_loss_range == approx(found["theta = 0"].start_loss_range)
    assert "tied to rounding" in str(found)
    assert "tied" not in str(compare(examples.showcase()).parts()[2].rows[:2])


def test_compare_shows_that_lspi_has_no_fixed_point():
    row = compare(Problem(MDP([[1], [1]], [1, 0], 5 / 6, layout="next"), [1, 2], 0, 2))["LSPI"]
    assert (row.status, row.error) == ("no fixed point", None)


def test_a_study_stores_and_shows_the_range(tmp_path):
    study = {
        "mdp": [{"family": "chain", "states": 20}],
        "features": [{"kind": "polynomial", "count": 1}],
        "problem": {"temperature": 0.1, "p": 2},
    }
    row = run_study(study, tmp_path, workers=1).iloc[0]
    assert (row.start_loss_low, row.start_loss_high) == approx(certify(LINEAR).start_loss_range)
    assert f"0 to {row.start_loss_high:.3g}" in (tmp_path / "report.html").read_text("utf-8")
