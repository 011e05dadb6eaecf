import json
import math
import sys

import numpy as np
import pytest

from lpmdp import examples
from lpmdp.validation import certify, verify
from tests.random_problems import random_problem, two_minima, with_constant
from tests.stored_files import STORED


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("proof") / "certificate.json"
    certify(examples.showcase(80)).save(path)
    return path.read_text()


def outcome_after(text, tmp_path, place, change):
    held = document = json.loads(text)
    for key in place[:-1]:
        held = held[key]
    held[place[-1]] = change(held[place[-1]])
    (path := tmp_path / "changed.json").write_text(json.dumps(document))
    return verify(path).outcome


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
@pytest.mark.parametrize(
    "problem",
    [
        *map(random_problem, range(12)),
        with_constant(1, 1),
        with_constant(1, math.inf).replace(temperature=0),
        examples.nearly_tight(1000, 5e-5),
        examples.showcase().replace(mdp=examples.six_state(0.0)),
        two_minima(),
    ],
)
def test_honest_certificates_are_proved_and_read_back_exactly(problem, tmp_path):
    (certificate := certify(problem)).save(path := tmp_path / "c.json")
    assert verify(path).outcome == "proved"
    assert json.loads(path.read_text())["theta"] == certificate.theta.tolist()


@pytest.mark.parametrize(
    "name", ["certificate-v1", "certificate-v1-exact", "certificate-v2", "certificate-v3", "certificate-v4"]
)
def test_files_of_every_format_version_are_still_proved(name):
    assert verify(STORED / f"{name}.json").outcome == "proved"


@pytest.mark.parametrize(
    ("place", "change", "outcome"),
    [
        (("theta", 0), lambda x: x, "proved"),
        (("theta", 0), lambda x: x + 1e-6, "refuted"),
        (("best_theta", 2), lambda x: x + 1e-3, "refuted"),
        (("rewards", 3), lambda x: x + 1e-3, "inconclusive"),
        (("rewards", 1), lambda x: x + 1.0, "refuted"),
        (("q_star", 3), lambda x: x + 1e-3, "inconclusive"),
        (("dual",), lambda x: [0.0] * 12, "inconclusive"),
        (("dual",), lambda x: x[::-1], "inconclusive"),
        (("weights", 0), lambda x: 2 * x, "refuted"),
        (("discount",), lambda x: 0.96, "refuted"),
        (("p",), lambda x: 40, "refuted"),
        (("columns_kept",), lambda x: x[1:], "refuted"),
        (("features", "values", 5), lambda x: x + 0.01, "refuted"),
        (("claims", "theorem10"), lambda x: "out_of_regime", "refuted"),
        (("claims", "theorem10"), lambda x: "violated", "refuted"),
        (("claims", "refined"), lambda x: "exact", "refuted"),
        (("claims", "refined"), lambda x: "out_of_regime", "refuted"),
        (("claims", "premise"), lambda x: "unmet", "refuted"),
        (("claims", "rounding_level"), lambda x: 100.0, "refuted"),
        *(
            (("claims", name), lambda ends: [end * 1.000001 for end in ends], "refuted")
            for name in (
                "error",
                "best_error",
                "ratio",
                "residual",
                "best_residual",
                "rate",
                "constant",
                "refined_constant",
            )
        ),
    ],
)
def test_a_changed_file_is_not_proved(saved, tmp_path, place, change, outcome):
    assert outcome_after(saved, tmp_path, place, change) == outcome


def test_a_bound_that_is_false_for_theta_is_refuted(tmp_path):
    certify(examples.showcase(), np.full(6, 1e4)).save(path := tmp_path / "c.json")
    assert verify(path).outcome == "proved"  # the premise is unmet, and the residual bound holds
    holds = dict.fromkeys(("theorem10", "theorem11", "refined"), "holds") | {"premise": "unknown"}
    assert outcome_after(path.read_text(), tmp_path, ("claims",), lambda claims: claims | holds) == "refuted"


def test_the_kept_columns_are_named(tmp_path):
    problem = examples.showcase()
    certify(problem.replace(features=problem.features[:, [0, 0, 1]])).save(path := tmp_path / "c.json")
    proof = verify(path)
    assert (proof.outcome, "span of columns [" in proof.model) == ("proved", True)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"version": 4', '"version": 5'), "a newer lpmdp"),
        (lambda text: "[]", "not a certificate"),
        (lambda text: text.replace('"theta": [', '"theta": [1.0, '), "theta has 7 entries"),
        (lambda text: text.replace('"rewards": [0.8', '"rewards": [NaN'), "rewards.0"),
        (lambda text: text.replace('"values": [1.0', '"values": [0.5', 1), "row 0 of the transitions"),
    ],
)
def test_a_damaged_file_gets_a_message(saved, tmp_path, damage, words):
    (path := tmp_path / "c.json").write_text(damage(saved))
    with pytest.raises(ValueError, match=words):
        verify(path)


def test_overlapping_proofs_leave_the_precision_as_it_was(saved, tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    from flint import ctx

    (path := tmp_path / "c.json").write_text(saved)
    before, interval = ctx.prec, sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            outcomes = {proof.outcome for proof in pool.map(verify, [path] * 24)}
    finally:
        sys.setswitchinterval(interval)
    assert (outcomes, ctx.prec) == ({"proved"}, before)
