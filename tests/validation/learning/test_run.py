import json
import math

import numpy as np
import pytest

from lpmdp import MDP, InputError, examples, features, guarantees, sampling
from lpmdp.solvers import policy_loss
from lpmdp.validation import judge_failure_rate, learn, learn_from_log
from lpmdp.validation.cli import main
from lpmdp.validation.learning.methods import EVALUATORS, LEARNERS
from tests.validation.learning.checks.random_models import random_mdp

MODEL = random_mdp(0, states=6, actions=3, discount=0.7, rewards=(-10, 30))
PHI = features.gaussian(MODEL, 4, constant=True)


def value(policy):
    chain = np.einsum(
        "sa,sat->st", policy, np.stack([MODEL.table(c, 0) for c in MODEL.transitions.T], axis=2)
    )
    return MODEL.start @ np.linalg.solve(
        np.eye(6) - 0.7 * chain, (policy * MODEL.table(MODEL.rewards, 0)).sum(1)
    )


def optimum():
    v = np.zeros(6)
    for _ in range(200):
        v = MODEL.table(MODEL.rewards + 0.7 * MODEL.transitions @ v, -np.inf).max(axis=1)
    return MODEL.start @ v


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize("data", ["generative", "offline", "online"])
def test_every_method_reports_its_policy_s_true_loss(method, data):
    report = learn(MODEL, method, 200, features=PHI, data=data, noise=2, iterations=8)
    assert report.loss == pytest.approx(optimum() - value(report.policy), abs=1e-9)
    assert report.loss <= report.loss_bound and report.checks
    assert {check.verdict for check in report.checks} <= {"holds", "exact"}
    assert method in repr(report) and report.to_dict()["loss"] == report.loss


@pytest.mark.parametrize("evaluator", EVALUATORS)
def test_soft_policy_iteration_improves_with_every_evaluator(evaluator):
    table = features.tabular(MODEL)
    report = learn(MODEL, "soft-pi", 300, features=table, evaluator=evaluator, iterations=5, step_size=1)
    assert report.loss < 0.05 * (
        optimum() - value(MODEL.table(1 / MODEL.action_counts[MODEL.pair_states], 0))
    )


@pytest.mark.parametrize("method", ["model-based", "fqi", "fqe"])
def test_the_error_falls_as_the_root_of_the_samples_and_the_radii_cover(method):
    sizes = [10**2, 10**4, 10**6]
    reports = [[learn(MODEL, method, n, seed=seed, noise=5) for seed in range(20)] for n in sizes]
    errors = [np.mean([report.q_error for report in row]) for row in reports]
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.05)
    misses = sum(not report.radii_cover for row in reports for report in row)
    assert judge_failure_rate(misses, 60, 0.05).verdict == "holds"


def test_the_bound_is_the_closed_form():
    n, width = MODEL.n_pairs, np.ptp(MODEL.rewards)
    logs = math.log(4 * n / 0.1), 8 * math.log(2) + math.log(n / 0.1)
    expected = width * math.sqrt(2 / 500) * (logs[0] ** 0.5 / 0.3 + 0.7 * logs[1] ** 0.5 / 0.09)
    report = learn(MODEL, "model-based", 500, delta=0.1)
    assert report.loss_bound == pytest.approx(expected) and report.samples_needed(expected * 1.0001) == 500


def test_one_miss_is_not_a_violation(monkeypatch):
    monkeypatch.setattr(guarantees, "confidence_radii", lambda *a, **k: guarantees.ModelError(0, 0))
    report = learn(MODEL, "model-based", 1, noise=50)
    verdicts = {check.name: check.verdict for check in report.checks}
    assert report.radii_cover is False and verdicts["loss bound"] == verdicts["(4.29)"] == "undecided"


def test_unvisited_pairs_give_no_bound():
    report = learn(MODEL, "fqi", 50, data="offline", distribution=np.arange(MODEL.n_pairs))
    assert report.loss_bound == math.inf and report.radii_cover is None and "no sample: 1 " in report.notes[0]


def test_a_log_gets_a_wider_bound_and_no_loss():
    data = sampling.generative(MODEL, 500)
    alone = learn_from_log(data, "fqi", 0.7, reward_width=np.ptp(MODEL.rewards))
    judged = learn_from_log(data, "fqi", mdp=MODEL)
    assert math.isnan(alone.loss) and not alone.checks and judged.radii_cover
    assert alone.loss_bound == pytest.approx(judged.loss_bound) and (alone.q == judged.q).all()
    assert alone.loss_bound > learn(MODEL, "fqi", 500).loss_bound


# Action 0 pays 1. Action 1 pays 0, or 10,000 with probability 0.001.
RARE_PRIZE = MDP([[[0.5, 0.5], [0.999, 0.001]]] * 2, [[[1, 1], [0, 1e4]]] * 2, 0.9)


def test_a_log_s_bound_covers_a_reward_that_the_log_missed():
    losses = []
    for seed in range(40):
        data = sampling.generative(RARE_PRIZE, 300, seed)
        unknown, known = (learn_from_log(data, "model-based", 0.9, reward_width=b) for b in (None, 1e4))
        losses.append(policy_loss(RARE_PRIZE, known.policy))
        assert losses[-1] <= known.loss_bound < unknown.loss_bound == unknown.trivial_bound == math.inf
    assert max(losses) == pytest.approx(90)
    assert "reward_width=" in unknown.notes[0]
    with pytest.raises(InputError, match="give reward_width"):
        unknown.samples_needed(1)


def test_a_model_of_mean_rewards_does_not_give_their_range():
    means = MDP(RARE_PRIZE.transitions, RARE_PRIZE.rewards, 0.9)
    data = sampling.generative(RARE_PRIZE, 300, 0)
    assert learn_from_log(data, "model-based", mdp=means).loss_bound == math.inf
    assert learn_from_log(data, "model-based", mdp=RARE_PRIZE).loss_bound < math.inf


def test_divergence_and_unused_options_are_said():
    problem = examples.tsitsiklis_van_roy()
    mdp = MDP(problem.mdp.transitions, [1, 1, 0], 0.99)
    with pytest.warns(UserWarning, match="diverges"):
        report = learn(mdp, "fqi", 10**6, features=problem.features, step_size=0.5)
    assert "does not use the option step_size" in report.notes[0] and "diverged" in report.notes[1]
    assert {check.verdict for check in report.checks} == {"holds"}


@pytest.mark.parametrize(
    "method, options, message",
    [
        ("sarsa", {}, "method must be one of"),
        ("linear-model", {}, "needs features"),
        ("fqi", {"delta": 1}, "delta"),
        ("fqi", {"regressor": "forest"}, "kernel, neural"),
        ("soft-pi", {"evaluator": "dqn"}, "evaluator must be"),
    ],
)
def test_bad_options_are_named(method, options, message):
    with pytest.raises(InputError, match=message):
        learn(MODEL, method, 10, **options)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(
        "state,action,reward,next_state\nok,run,3,worn\nok,sell,1,gone\nworn,fix,-1,ok\n"
    )
    (tmp_path / "sell.csv").write_text("state,action\nok,sell\n")

    def command(line):
        with pytest.raises(SystemExit) as stop:
            main(["learn", *line.split()])
        printed = capsys.readouterr()
        return stop.value.code, printed.out or printed.err

    return command


def test_the_command_on_a_model(run):
    status, text = run("garnet:8,2,3 --method fqi --features gaussian:3 --p 4 --iterations 3 --accuracy 1")
    assert status == 0 and "loss, J(pi*)" in text and "(4.32)" in text and "samples per pair" in text
    found = json.loads(run("forest --samples 1000000000 --json")[1])
    assert found["loss"] == 0 < found["loss_bound"] and set(found["policy"].values()) == {"wait"}


def test_the_command_on_a_log(run):
    found = json.loads(run("log.csv --discount 0.5 --method fqi --json")[1])
    assert found["loss"] is None and found["policy"] == {"ok": "run", "worn": "fix", "gone": None}
    assert found["values"] == pytest.approx({"ok": 10 / 3, "worn": 2 / 3, "gone": 0})
    found = json.loads(run("--log log.csv --discount 0.5 --method fqe --policy sell.csv --json")[1])
    assert found["values"] == pytest.approx({"ok": 1, "worn": -0.5, "gone": 0})


@pytest.mark.parametrize(
    "line, message",
    [
        ("", "give a model"),
        ("log.csv", "no discount"),
        ("log.csv --discount 0.5 --method dqn", "cannot learn from a log"),
        ("log.csv --discount 0.5 --samples 9", "--samples is for sampling"),
        ("log.csv --discount 0.5 --reward-width 1", "at least 4"),
        ("forest --log log.csv", "line 2: state is 'ok'"),
    ],
)
def test_the_command_names_bad_input(run, line, message):
    status, text = run(line)
    assert status == 2 and message in text


def test_a_violation_sets_the_exit_status(run, monkeypatch):
    monkeypatch.setattr(guarantees, "simulation_bound", lambda *arguments: 0.0)
    assert run("forest")[0] == 1
