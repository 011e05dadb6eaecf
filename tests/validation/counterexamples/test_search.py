import json
import math
import os
import signal
import subprocess
import time
from decimal import Decimal

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from lpmdp import MDP, InputError, NumericalError, examples, features
from lpmdp.validation import search, verify
from lpmdp.validation.counterexamples import confirmation, screening
from lpmdp.validation.counterexamples.arguments import search_space
from lpmdp.validation.counterexamples.space import Candidate
from tests.random_problems import two_minima

FALSE = "error <= horizon * best_error"


def space_for(claim, p=80, temperature=1.0):
    return search_space(claim, None, p, temperature, (8, 2, 2), None, "newton", None, (), False)


def pasted(found):
    exec(found.code, names := {})
    return names["certificate"].claims[0]


@pytest.fixture(scope="module")
def found():
    return search("greedy_loss <= 2 * horizon * best_error", p=80, temperature=0, workers=1)


def test_a_counterexample_is_small_confirmed_and_proved(found, tmp_path):
    mdp = found.problem.mdp
    assert (found.check.verdict, found.confirmed, found.proof.outcome) == ("violated", True, "proved")
    assert (mdp.n_states, mdp.n_actions, found.problem.n_features) == (1, 2, 1)
    numbers = [*mdp.rewards.tolist(), *found.problem.features.ravel().tolist()]
    assert max(len(Decimal(repr(x)).normalize().as_tuple().digits) for x in numbers) <= 3
    found.save(path := tmp_path / "c.json")
    assert verify(path).outcome == "proved"
    assert pasted(found).share == pytest.approx(found.check.share, rel=1e-9)
    assert found.latex.count(r"\\") == 3 and "<pre>" in found._repr_html_()


def test_the_counterexample_by_hand(found):
    rewards, phi = found.problem.mdp.rewards, found.problem.features.ravel()
    q, grid = (
        rewards + 19 * rewards.max(),
        np.linspace(-1, 1, 400_001) * 100 * abs(rewards).max() / abs(phi).max(),
    )

    def size(x):
        return (top := abs(x).max(axis=-1)) * np.mean((abs(x) / top[..., None]) ** 80, axis=-1) ** (1 / 80)

    fits = np.outer(grid, phi)
    theta = grid[size(rewards + 0.95 * fits.max(axis=1, keepdims=True) - fits).argmin()]
    loss = 20 * (rewards.max() - rewards[(theta * phi).argmax()])
    best = minimize_scalar(lambda t: size(t * phi - q)).fun
    assert loss / (40 * best) == pytest.approx(found.check.share, rel=1e-6)


def test_a_true_bound_is_approached_and_never_violated():
    tightest = search("refined", p=1000, states=2, actions=1, budget=1200, workers=1)
    assert (tightest.check.verdict, tightest.proof) == ("holds", None)
    assert 0.95 < tightest.check.share < 1 and "no proof" in " ".join(str(tightest).split())


@pytest.mark.parametrize(
    ("claim", "settings"),
    [
        ("residual <= best_residual", {"p": 8, "temperature": 0.01}),
        ("best_error <= error", {"p": 1, "also": "weights, temperature"}),
        ("greedy_loss <= 2 * horizon * sup_error", {"p": math.inf, "temperature": 0}),
    ],
)
def test_true_claims_that_can_be_equalities(claim, settings):
    assert search(claim, states=3, budget=300, workers=1, **settings).check.verdict == "holds"


def test_the_result_does_not_depend_on_the_workers():
    one, two = (search(FALSE, p=80, states=3, actions=1, seed=3, workers=count) for count in (1, 2))
    assert (one.code, one.tried) == (two.code, two.tried)


def test_weights_and_temperature_on_request():
    claim = "error <= 0.5 * residual if temperature >= 2 and max_weight >= 0.9"
    assert search(claim, p=2, states=2, budget=60, workers=1).check.verdict == "premise_unmet"
    found = search(claim, p=2, states=2, also=["weights", "temperature"], workers=1)
    assert found.problem.temperature >= 2 and found.problem.weights.max() >= 0.9
    assert pasted(found).verdict == "violated"


def test_a_given_model_keeps_its_transitions():
    moves = [[[0.3, 0.7], [1, 0]], [[0, 1], [0, 0]]]
    model = MDP(moves, [[1, 0], [2, -np.inf]], 0.8, start=1, action_labels=["\\a", "%b"])
    found = search("error <= 2 * best_error", model=model, p="inf", workers=1)
    assert (found.problem.mdp.successors != model.successors).nnz == 0 and found.problem.mdp.discount == 0.8
    assert pasted(found).share == pytest.approx(found.check.share) and found.check.share > 1
    kept = search("ratio <= 1.5", model=model, keep_rewards=True, p=2, workers=1)
    assert kept.problem.mdp.rewards.tolist() == [1, 0, 2] and kept.check.verdict == "violated"


def test_users_solver_family_and_features():
    def zero(problem, rng):
        return np.zeros(problem.n_features) if problem.mdp.rewards[0] > 0.2 else 1 / 0

    def family(rng):
        return examples.garnet(3, 2, 2, 0.9, rng)

    def constant(mdp, rng):
        return np.ones(mdp.n_pairs)

    found = search("ratio <= 30", solver=zero, model=family, features=constant, keep_rewards=True, workers=2)
    assert (found.check.verdict, found.confirmed, found.certificate.theta.tolist()) == ("violated", None, [0])
    assert found.failed > 0 and "the solver zero raised ZeroDivisionError" in found.first_failure
    assert pasted(found).verdict == "violated"
    with pytest.raises(InputError, match=r"every candidate.*returned a wrong result"):
        search(FALSE, solver=lambda problem, rng: np.zeros(9), workers=1)


def test_a_local_minimum_does_not_survive_confirmation(monkeypatch):
    problem, space = two_minima(), space_for("error <= 1")
    trial = screening.Trial(
        Candidate(problem.mdp, problem.features, 0.1, None), 4.0, True, np.array([-4.812677])
    )
    monkeypatch.setattr(
        confirmation,
        "certify",
        lambda p, solver, claims, real=confirmation.certify: real(p, trial.theta, claims=claims),
    )
    judged = confirmation.confirm(space, trial, 10)
    assert (judged.certificate.claims[0].verdict, judged.certificate.theta[0]) == ("holds", pytest.approx(10))


def test_a_model_too_large_for_the_global_solver_is_not_confirmed():
    found = search(
        "ratio <= 1.01", model="chain:40", features="polynomial:1", p=2, budget=10, shrink=False, workers=1
    )
    assert (found.check.verdict, found.confirmed) == ("violated", False)
    assert "not confirmed" in " ".join(str(found).split())


def test_a_tie_between_actions_is_no_counterexample():
    mdp, space = MDP([[0, 0]], [[0, 1]], 0.9, layout="next"), space_for("greedy_loss <= 1", 2, 0)
    tied, clear = (screening.screen(space, Candidate(mdp, np.array([[1], [x]]), 0, None)) for x in (1, 0.99))
    assert (tied.is_violated, clear.is_violated) == (False, True)
    with pytest.raises(NumericalError, match="ties"):
        search("greedy_loss <= 1", model=mdp, features=[1, 1], budget=20, workers=1)


def test_ctrl_c_keeps_the_best():
    shares = []

    def stop(tried, share):
        shares.append(share)
        if len(shares) == 3:
            raise KeyboardInterrupt

    found = search("refined", p=8, workers=1, progress=stop)
    assert found.interrupted and found.check.share == pytest.approx(shares[-1], rel=1e-4)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_the_command_prints_and_saves_after_ctrl_c(command, tmp_path):
    solver = (
        "def zero(problem, rng):\n    open('calls', 'a').write('.')\n    return [0] * problem.n_features\n"
    )
    (tmp_path / "mine.py").write_text(solver)
    arguments = [
        "search",
        "residual_bound",
        "--with",
        "mine.py",
        "--solver",
        "zero",
        "--save",
        "c.json",
        "--json",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *arguments], cwd=tmp_path, start_new_session=True, **pipes) as process:
        while not (calls := tmp_path / "calls").exists() or calls.stat().st_size < 400:
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, "Traceback" in err, json.loads(out)["interrupted"]) == (130, False, True)
    assert verify(tmp_path / "c.json").outcome == "proved"


def test_the_distance_to_the_best_fit_can_exceed_the_error():
    found = search("distance_to_best <= error", p=8, states=3, actions=1, features=1, budget=200, workers=1)
    problem, theta = found.problem, found.certificate.theta[0]
    mdp, feature = problem.mdp, np.ravel(problem.features)
    q = np.linalg.solve(np.eye(mdp.n_states) - mdp.discount * mdp.successors.toarray(), mdp.rewards)
    best = minimize_scalar(lambda t: np.linalg.norm(t * feature - q, 8), tol=1e-12).x
    share = np.linalg.norm((theta - best) * feature, 8) / np.linalg.norm(theta * feature - q, 8)
    assert (found.check.verdict, found.check.share) == ("violated", pytest.approx(share, rel=1e-5))


def test_a_residual_that_falls_below_all_floats_does_not_stop_a_search():
    claim = "greedy_loss <= 2 * horizon * centred_error"
    found = search(claim, p="inf", temperature=0, lookahead=True, budget=500, workers=1)
    assert found.check.verdict == "holds"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"states": 0}, "states must be"),
        ({"states": 10**6}, "above the limit"),
        ({"also": "discount"}, "weights, temperature"),
        ({"also": "weights", "weights": "random"}, "cannot be given too"),
        ({"keep_rewards": True}, "needs a model"),
        ({"features": np.ones((4, 1))}, "give that model"),
        ({"features": "fourer:2"}, "unknown features"),
        (
            {"model": "forest", "keep_rewards": True, "features": features.tabular(examples.forest())},
            "use certify",
        ),
        ({"solver": lambda problem: 0}, r"\(problem, rng\)"),
        ({"p": 0.5}, "p must be"),
    ],
)
def test_bad_arguments(settings, words):
    with pytest.raises(InputError, match=words):
        search(FALSE, **settings)
