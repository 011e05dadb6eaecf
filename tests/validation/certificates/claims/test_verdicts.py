"""Claims get their verdicts in floats, and `verify` proves those verdicts and no others."""

import functools
import itertools
import json
import math

import numpy as np
import pytest
from flint import arb, ctx
from hypothesis import given
from hypothesis import strategies as st

from lpmdp import MDP, Interval, Problem, examples, features
from lpmdp._bellman.scales import reward_resolution
from lpmdp.solvers import solve
from lpmdp.validation import Verdict, certify, verify
from lpmdp.validation.certificates.claims import arithmetic
from lpmdp.validation.certificates.claims.language import BOUNDS, QUANTITIES, Undefined
from lpmdp.validation.certificates.proof import claim_balls
from lpmdp.validation.certificates.proof.quantities import ProvedQuantities
from lpmdp.validation.certificates.proof.schema import read_certificate
from lpmdp.validation.certificates.quantities import Quantities
from tests.random_problems import random_problem, structured_problem, two_minima, with_constant

SIX = examples.six_state()
TABULAR = Problem(SIX, features.tabular(SIX), 1.0, 2)
FIVE = Problem(MDP([[0]] * 5, [0.1, *[-1.19] * 4], 0.9, layout="next"), [1.17, 1, 1, 1, 1], p=2)
NO_FUTURE = examples.showcase().replace(mdp=examples.six_state(0.0))
HALF = Problem(MDP([[0, 0]], [[1, 0]], 0.9, layout="next"), np.eye(2), 1.0, math.inf)
CASES = [
    (FIVE, None, "error <= 2 * horizon * best_error if residual <= best_residual", "violated"),
    (FIVE, None, "error + 1e7 <= best_error + 1e7", "violated"),
    (FIVE, None, "error ** 1e-7 <= best_error ** 1e-7", "violated"),
    (FIVE, None, "1 <= 0.999991", "violated"),
    (FIVE, None, "0.1 + 0.2 <= 0.3", "holds"),
    (FIVE, None, "error <= 0 if 1e13 + 1 <= 1e13", "premise_unmet"),
    (FIVE, None, "distance_to_best <= error", "holds"),
    (FIVE, None, "distance_to_best <= 0.99 * error", "violated"),
    (HALF, [0, 2], "error <= (1 - p) ** 3", "violated"),
    (HALF, [0, 2], "error <= (1 - p) ** 2", "holds"),
    (HALF, [0, 2], "error <= (1 - p) ** 0.5", "out_of_regime"),
    (HALF, None, "refined_constant >= (1 + discount) * horizon", "holds"),
    (FIVE, None, "21.249 >= ratio", "holds"),
    (FIVE, None, "21.247 >= ratio", "violated"),
    (FIVE, None, "log(best_error) - log(error) <= -3.1", "violated"),
    (FIVE, None, "error <= 0 if discount <= 0.9 and horizon <= 11", "violated"),
    (FIVE, None, "error <= 0 if discount <= 0.8999999", "premise_unmet"),
    (FIVE, None, "error <= best_error / sqrt(1 - rate)", "out_of_regime"),
    (FIVE, None, "error <= best_error / sqrt(1 - rate) if rate <= 1", "premise_unmet"),
    (FIVE, None, "error <= constant * residual", "out_of_regime"),
    (FIVE, None, "greedy_loss <= residual * sqrt(log(actions))", "exact"),
    (FIVE, [1e3], "error <= 0 if residual <= best_residual", "premise_unmet"),
    (FIVE, [1e3], "distance_to_best <= best_error", "violated"),
    (examples.nearly_tight(1000, 5e-5), None, "error <= 0.98 * refined_constant * best_error", "violated"),
    (NO_FUTURE, None, "error <= best_error if residual <= best_residual", "holds"),
    (NO_FUTURE, None, "error <= 0.99 * best_error if residual <= best_residual", "violated"),
    (TABULAR, None, "error <= 2 * best_error", "exact"),
    (TABULAR, None, "ratio <= 2", "out_of_regime"),
    (TABULAR, None, "error / best_error <= 2", "out_of_regime"),
    (TABULAR, None, "boltzmann_loss <= horizon * best_error if residual <= best_residual", "violated"),
    (TABULAR, None, "boltzmann_loss <= horizon * temperature * log(actions) + error", "holds"),
    # The second action loses 1 a step, and the Boltzmann policy takes it with probability 1 / (1 + e^-2).
    (HALF, [0, 2], "greedy_loss <= 9.999", "violated"),
    (HALF, [0, 2], "start_loss <= horizon * pairs ** (1 / p)", "holds"),
    (HALF, [0, 2], "boltzmann_loss <= 8.808", "holds"),
    (HALF, [0, 2], "boltzmann_loss <= 8.807", "violated"),
    (HALF, [3, 2], "greedy_loss <= 0", "exact"),
    (HALF, [2, 2], "greedy_loss <= 10", "holds"),
    (HALF, [2, 2], "greedy_loss >= 10.1", "violated"),
    (HALF, [0, 2], "centred_error <= 1.499", "violated"),
    (HALF, [0, 2], "error <= p", "holds"),
]


@pytest.mark.parametrize(("problem", "theta", "claim", "verdict"), CASES)
def test_the_verdict_is_proved_and_no_other_is(problem, theta, claim, verdict, tmp_path):
    certificate = certify(problem, theta, claims=claim)
    assert certificate.claims[0].verdict == verdict
    certificate.save(path := tmp_path / "c.json")
    document, proved = json.loads(path.read_text()), []
    for stated in Verdict:
        document["claims"]["own"][0]["verdict"] = stated
        path.write_text(json.dumps(document))
        proved += [stated] * (verify(path).outcome == "proved")
    assert verdict in proved and set(proved) <= {verdict, *["holds"] * (verdict == "exact")}


def test_a_premise_is_met_to_rounding_and_the_proof_says_so(tmp_path):
    assert FIVE.mdp.horizon > 10
    certify(FIVE, claims="error <= 0 if horizon <= 10").save(path := tmp_path / "c.json")
    assert verify(path).findings[-1][:2] == (
        "Claim 1 (error <= 0 if horizon <= 10) is violated, with its premise met to tolerance",
        "proved",
    )


def test_the_published_counterexample():
    check = certify(FIVE, claims="error <= 2 * horizon * best_error").claims[0]
    assert round(20 * check.share, 3) == 21.248


def test_the_slack_of_the_premise_cannot_violate_a_tautology():
    problem, claim = NO_FUTURE.replace(p=2), "residual - best_residual <= 0 if residual <= best_residual"
    certificate = certify(problem, certify(problem).theta + 5e-5, claims=claim)
    assert 1e-10 < certificate.residual / certificate.best_residual - 1 < 1e-7
    assert certificate.claims[0].verdict == "undecided"


def test_a_difference_of_errors_gets_no_slack_from_their_size(tmp_path):
    """Both errors are 1e6, and they differ by 0.4995."""
    mdp = MDP([[1], [1]], [1e6, 1e6], 0.001, layout="next")
    claims = [f"error - best_error <= {bound}" for bound in (0.1, 0.499, 0.4994989, 0.5, -20)]
    certificate = certify(Problem(mdp, [1, -1], 0, 2), claims=claims)
    assert [c.verdict for c in certificate.claims] == ["undecided", "undecided", "holds", "holds", "violated"]
    assert "is above the bound" in certificate.claims[0].explanation
    certificate.save(path := tmp_path / "c.json")
    path.write_text(path.read_text().replace('"undecided"', '"holds"'))
    assert verify(path).outcome == "refuted"


@given(st.integers(0, 999), st.floats(-8, -3), st.floats(-6, 9), st.sampled_from([0, 1, 0.999999]))
def test_whatever_holds_is_true_to_1e_5_of_the_larger_side(seed, log_excess, log_shift, mix):
    certificate = _certificate(seed % 5)
    left = certificate.error - mix * certificate.best_error.middle + 10**log_shift * (seed % 2)
    text = f"error - {mix} * best_error + {10**log_shift * (seed % 2)} <= {left * (1 - 10**log_excess)}"
    check = certify(certificate.problem, certificate.theta, claims=text, truth=certificate.truth).claims[0]
    assert check.verdict != "holds" or check.value - check.bound <= 1e-5 * max(check.value, check.bound)


@functools.cache
def _certificate(seed):
    return certify(with_constant(seed, p=2))


SPECIAL = [-math.inf, -3.0, -2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, math.inf]


@pytest.mark.parametrize("operation", ["+", "-", "*", "/", "**", "sqrt", "log"])
def test_floats_and_balls_agree_at_zero_and_infinity(operation):
    def result(arithmetic, ends, operands):
        try:
            return [float(end) for end in arithmetic.apply(operation, *map(ends, operands))]
        except Undefined as error:
            return error.surely

    for operands in itertools.product(SPECIAL, repeat=1 if operation.isalpha() else 2):
        balls = result(claim_balls, lambda x: claim_balls.Ends.of(arb(x)), operands)
        assert result(arithmetic, lambda x: Interval(x, x), operands) == pytest.approx(balls), operands


def test_sides_that_their_intervals_cannot_tell_apart_are_undecided():
    check = certify(FIVE, claims="distance_to_any_best <= error").claims[0]
    assert check.verdict == "undecided" and f"and {check.value_range.high:.7g}" in check.explanation


def test_rounding_errors_cannot_be_passed_off_as_a_violation(tmp_path):
    third, path = Problem(MDP([[0]], [[1]], 0, layout="next"), [3], 0, 2), tmp_path / "c.json"
    for text in "ratio <= 1", "error <= best_error + 1e-20":
        certify(third, claims=f"{text} if residual <= best_residual").save(path)
        document = json.loads(path.read_text())
        document["claims"]["own"][0]["verdict"] = "violated"
        path.write_text(json.dumps(document))
        assert verify(path).outcome != "proved"
    certify(third, [0]).save(path)
    assert verify(path).outcome == "proved"


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(10))
def test_the_built_in_bounds_are_claims_like_any_other(seed):
    problem = random_problem(seed)
    theta = None if seed % 2 else np.ones(problem.n_features)
    certificate = certify(problem, theta, claims=[bound.text for bound in BOUNDS.values()])
    found = [(c.verdict, c.value_range, c.bound_range, c.explanation) for c in certificate.checks]
    assert found[:4] == found[4:]


def test_an_unmet_premise_leaves_the_residual_bound():
    certificate = certify(two_minima(), [-4.812677])
    assert (certificate.refined.verdict, certificate.residual_bound.verdict) == ("premise_unmet", "holds")
    # With a constant error at p = inf it is an equality: the residual is (1 - discount) times the error.
    shifted = certify(HALF, solve(HALF.mdp, 1).q + 3).residual_bound
    assert (shifted.verdict, shifted.value, shifted.bound) == ("holds", pytest.approx(3), pytest.approx(3))


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(36))
def test_floats_and_balls_agree_on_every_quantity(seed, tmp_path):
    problem = (random_problem if seed % 2 else structured_problem)(seed)
    problem = problem.replace(p=[problem.p, 1, math.inf][seed % 3])
    certificate = certify(problem, claims="greedy_loss >= 0", starts=2)
    certificate.save(path := tmp_path / "c.json")
    floats = Quantities(certificate.truth, certificate.theta)
    resolution = reward_resolution(problem.mdp)
    with ctx.workprec(450):
        balls = ProvedQuantities(read_certificate(path))
        for name in (name for name in QUANTITIES if floats[name]):
            (low, high), ends = map(float, balls.ends(name)), floats[name].ends
            assert ends.low <= high and low <= ends.high, name
            is_narrow = name != "distance_to_any_best" and not floats[name].depends_on_ties
            if is_narrow and certificate.refined.verdict == "holds" and low < math.inf:
                assert max(high - low, ends.high - ends.low) <= 1e-4 * high + 1e-7 * resolution, name


@pytest.mark.parametrize(
    ("vector", "change"), [("least_losses", 5.0), ("values", 5.0), ("most_losses", -5.0)]
)
def test_edited_policy_values_prove_nothing(tmp_path, vector, change):
    certify(HALF, [0, 2], claims="greedy_loss <= 12").save(path := tmp_path / "c.json")
    document = json.loads(path.read_text())
    document["claims"]["own"][0]["verdict"] = "violated"
    document["policies"][vector][0] += change
    path.write_text(json.dumps(document))
    assert verify(path).outcome != "proved"


@pytest.mark.parametrize(
    ("text", "words"), [("start_loss <= 1", "policies is null"), ("exit(1) <= 1", "only functions")]
)
def test_an_edited_claim_that_cannot_be_judged_is_refused(tmp_path, text, words):
    certify(FIVE, claims="error <= 1").save(path := tmp_path / "c.json")
    path.write_text(path.read_text().replace("error <= 1", text))
    with pytest.raises(ValueError, match=words):
        verify(path)


def test_the_command_exits_with_1_for_a_violated_claim(lpmdp):
    result = lpmdp("certify", "--p", 80, "--claim", "ratio <= 3", "--claim", "ratio <= 2", "--json")
    claims = json.loads(result.out)["certificates"][0]["claims"]
    assert (result.status, [claim["verdict"] for claim in claims]) == (1, ["holds", "violated"])


def test_a_side_that_may_be_zero_gets_no_slack():
    found = certify(structured_problem(960), solver="newton", claims=["1 <= 1e9 * best_error"])
    assert found.best_error.low == 0 < 1 < found.best_error.high
    assert found.claims[0].verdict == "undecided"
    assert found.refined.verdict != "holds"


def test_a_theta_on_the_edge_of_rounding_is_never_refuted(tmp_path):
    best, verdicts = certify(TABULAR).best.theta, set()
    for shift in 10.0 ** np.arange(-13, -10.5, 0.125):
        (found := certify(TABULAR, best + shift)).save(path := tmp_path / "c.json")
        verdicts.add(found.refined.verdict)
        assert verify(path).outcome == "proved"
    assert verdicts == {"exact", "premise_unmet"}
