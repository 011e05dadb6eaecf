"""Q = offset + features @ theta, through every method."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

from lpmdp import MDP, InputError, Problem, bellman, examples, features, solvers
from lpmdp.validation import certify, check_paper, compare, read_results, replay, run_study, search, verify
from tests.random_problems import forbid, shift

QUEUE = examples.controlled_queue(25, discount=0.9)
PSI = features.polynomial(QUEUE, 2, on_states=True)


def by_hand(mdp, psi, theta, temperature, p):
    q = mdp.rewards + mdp.discount * (mdp.transitions @ (psi @ theta))
    return np.mean(np.abs(bellman.bellman_operator(mdp, q, temperature) - q) ** p) ** (1 / p)


def test_two_queues_get_a_good_policy_with_a_proof(tmp_path):
    mdp = examples.two_queues()
    certificate = certify(Problem.on_states(mdp, features.polynomial(mdp, 2, on_states=True), 0.01, 2))
    assert certificate.start_loss < 1 < 100 < certificate.greedy_loss
    certificate.save(path := tmp_path / "c.json")
    assert verify(path).outcome == "proved"
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"offset": None}))
    assert verify(path).outcome == "refuted"
    copies = certify(Problem(mdp, features.polynomial(mdp, 2), 0.01, 2))
    assert round(copies.start_loss, 1) == 170.6 and "random policy loses 74.5" in " ".join(
        str(copies).split()
    )


@pytest.mark.parametrize("method", ["newton", "lbfgs", "gradient", "cvxpy", "global"])
def test_every_minimiser_against_a_generic_optimiser(method):
    mdp = examples.garnet(4, 2, 2, 0.8, seed=3)
    psi = features.gaussian(mdp, 2, constant=True, on_states=True)
    found = solvers.minimize_residual(Problem.on_states(mdp, psi, 0.3, 4), method)
    peer = optimize.minimize(lambda x: by_hand(mdp, psi, x, 0.3, 4), [0, 0], method="Nelder-Mead", tol=1e-12)
    assert found.residual == pytest.approx(peer.fun, rel=1e-7)
    assert found.residual == pytest.approx(by_hand(mdp, psi, found.theta, 0.3, 4), rel=1e-12)


def test_pvi_and_lspi_reach_the_fixed_point_of_fitted_iteration():
    problem, theta = Problem.on_states(QUEUE, PSI, 0.5, 2), np.zeros(3)
    ahead = 0.9 * (QUEUE.transitions @ PSI)
    for _ in range(400):
        target = bellman.bellman_operator(QUEUE, QUEUE.rewards + ahead @ theta, 0.5) - QUEUE.rewards
        theta = np.linalg.lstsq(ahead, target)[0]
    run = solvers.projected_value_iteration(problem)
    assert run.theta == pytest.approx(theta) and run.history.errors()[-1] < run.history.errors()[0] / 10
    assert solvers.least_squares_policy_iteration(problem).theta == pytest.approx(theta)


def test_the_approximate_program_in_q_against_highs():
    problem = Problem.on_states(QUEUE, PSI, 0)
    # With V' above Q in each state, Q >= F Q says that P V >= P V'.
    moves, ahead = QUEUE.successors.toarray(), problem.features
    rows = np.block([[ahead, -np.eye(25)[QUEUE.pair_states]], [-ahead, 0.9 * moves]])
    limits, cost = np.r_[-QUEUE.rewards, np.zeros(100)], np.r_[ahead.mean(axis=0), np.zeros(25)]
    expected = optimize.linprog(cost, rows, limits, bounds=(None, None)).fun + QUEUE.rewards.mean()
    in_q = Problem(QUEUE, ahead, 0, offset=QUEUE.rewards)
    assert solvers.approximate_program(in_q).objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@given(st.integers(0, 10**6))
def test_certificates_are_proved_on_structured_models(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    mdp = [QUEUE, examples.inventory(12, 5, 3), examples.mountain_car(6), examples.garnet(9, 2, 1, seed=rng)][
        seed % 4
    ]
    mdp = [mdp, shift(mdp, 1e9), forbid(mdp, 1e15)][rng.integers(3)] if seed % 4 != 1 else mdp
    psi = [features.polynomial, features.tiles, features.aggregation][rng.integers(3)](mdp, 2, on_states=True)
    problem = Problem.on_states(mdp, psi, rng.choice([0, 0.1]), [1, 2, 30, math.inf][rng.integers(4)])
    claim = "max(start_loss, greedy_loss) <= horizon * (2 * sup_error + 2 * temperature * log(actions))"
    certificate = certify(problem, claims=claim, starts=None)
    certificate.save(path := tmp_path_factory.mktemp("proof") / "c.json")
    assert certificate.refined.verdict in ("holds", "exact") and verify(path).outcome == "proved"


@pytest.mark.parametrize("mdp", [QUEUE, examples.inventory(20, 6, 3), examples.garnet(30, 3, 1)])
def test_a_table_of_state_values_is_exact(mdp):
    certificate = certify(Problem.on_states(mdp, features.tabular(mdp, on_states=True), 0.1))
    assert (certificate.refined.verdict, certificate.greedy_loss <= 0.1 * mdp.horizon * 2) == ("exact", True)


def test_compare_and_the_papers_other_checks():
    problem = Problem.on_states(QUEUE, PSI, 0.5, 8)
    rows = compare(problem)
    assert all(row.error >= rows.rows[0].error for row in rows.rows[:-1])
    assert rows["theta = 0"].error == pytest.approx(problem.norm(QUEUE.rewards - solvers.solve(QUEUE, 0.5).q))
    assert rows["theta = 0"].error / rows.rows[0].error == pytest.approx(certify(problem).zero_ratio)
    assert "violated" not in {check.verdict for check in (*check_paper(problem).checks, *rows.checks)}


def test_sparse_stays_sparse_and_replace_looks_ahead_anew():
    mdp = examples.two_queues(200)
    problem = Problem.on_states(mdp, features.tiles(mdp, 10, 2, on_states=True))
    assert sparse.issparse(problem.features) and problem.features.nnz < 3 * mdp.n_pairs
    other = Problem.on_states(QUEUE, PSI).replace(mdp=QUEUE.with_discount(0.5), p=3)
    assert other.q([1, 0, 0]) == pytest.approx(QUEUE.rewards + 0.5)
    with pytest.raises(InputError, match="state_features"):
        other.replace(features=np.ones((100, 1)))
    with pytest.raises(InputError, match="on_states=True"):
        Problem.on_states(QUEUE, features.polynomial(QUEUE, 2))


def test_a_feature_that_cancels_one_step_ahead_is_no_feature():
    mdp = MDP([[[0.1, 0.2, 0.7]], [[0.3, 0.6, 0.1]], [[0.1, 0.2, 0.7]]], [1, 0, 5], 0.9)
    assert not Problem.on_states(mdp, [2 / 3, -1 / 3, 0]).features.any()


def test_the_command_line_a_file_a_study_and_a_search(lpmdp):
    expected = certify(Problem.on_states(QUEUE, PSI, 1, 2)).error
    np.savetxt("psi.csv", PSI, delimiter=",")
    shared = "controlled-queue:25", "--discount", 0.9, "--lookahead", "--p", 2, "--json"
    for spec in "polynomial:2", "psi.csv":
        found = json.loads(lpmdp("certify", *shared, "--features", spec).out)["certificates"][-1]
        assert found["error"] == pytest.approx(expected)
    distance = json.loads(lpmdp("project", *shared, "--features", "psi.csv").out)["distance"]
    assert distance == pytest.approx(found["best_error"])
    assert json.loads(lpmdp("pvi", *shared, "--features", "psi.csv").out)["error"] < 3 * expected

    study = {
        "mdp": {"family": "controlled-queue", "states": 25, "discount": 0.9},
        "features": {"kind": "polynomial", "count": 2, "lookahead": [False, True]},
        "problem": {"p": 2, "also": "lspi"},
    }
    row = run_study(study, "out", workers=1).set_index("features").loc["polynomial:2 with lookahead"]
    assert row["error"] == replay("out", row["id"]).error == pytest.approx(expected)
    assert read_results("out", "lspi")["start_loss"].notna().sum() == 2
    assert "LSPI" in Path("out/report.html").read_text()

    found = search("error <= 2 * best_error", p=2, states=3, lookahead=True, workers=1)
    exec(found.code, names := {})
    assert (
        names["problem"].state_features is not None and names["certificate"].claims[0].verdict == "violated"
    )
