"""Whatever is changed in a saved certificate, a false claim is never proved."""

import copy
import json
import math
from functools import cache, reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from lpmdp import MDP, InputError, Problem, examples, features
from lpmdp.validation import Verdict, certify, verify
from tests.random_problems import forbid, shift

BOUNDS = "theorem10", "theorem11", "refined"
SIX = examples.six_state()
CASES = [
    lambda: certify(examples.showcase(80)),
    lambda: certify(examples.showcase(2)),
    lambda: certify(examples.showcase(80), np.full(6, 20.0)),
    lambda: certify(Problem(SIX, features.tabular(SIX), 0.1, math.inf)),
    lambda: certify(Problem(SIX, features.gaussian(SIX, 3)[:, [0, 1, 1, 2]], 0, 1, np.arange(1, 13))),
    lambda: certify(Problem(shift(SIX, 1e9), features.polynomial(SIX, 1))),
    lambda: certify(Problem(mdp := forbid(SIX, 1e12), features.aggregation(mdp, 2))),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("edited") / "certificate.json"


def saved(certificate, path):
    certificate.save(path)
    return json.loads(path.read_text())


@cache
def original(case, path):
    return saved(CASES[case](), path)


def outcome(document, path):
    path.write_text(json.dumps(document))
    try:
        return verify(path).outcome
    except InputError:
        return "refused"


def fresh_certificate(document):
    """The floating-point code's own answer for the edited data."""
    moves, matrix = (
        sparse.csr_array((t["values"], t["columns"], t["pointers"]), (len(t["pointers"]) - 1, t["width"]))
        for t in (document["transitions"], document["features"])
    )
    order = np.argsort(document["pair_states"], kind="stable")
    states, counts = np.sort(document["pair_states"]), np.bincount(document["pair_states"])
    actions = np.arange(len(states)) - np.searchsorted(states, states)
    table, rewards = (
        np.zeros((len(counts), counts.max(), len(counts))),
        np.full((len(counts), counts.max()), -np.inf),
    )
    table[states, actions], rewards[states, actions] = (
        moves[order].toarray(),
        np.array(document["rewards"])[order],
    )
    mdp, weights = MDP(table, rewards, document["discount"]), np.array(document["weights"])[order]
    return certify(
        Problem(mdp, matrix[order], document["temperature"], document["p"], weights), document["theta"]
    )


def edit(document, rng):
    """Change one field, or one entry of it. Most often it is one of the claims."""
    place = ["claims"] if rng.random() < 0.6 else []
    while isinstance(held := reduce(getitem, place, document), dict | list) and held:
        if isinstance(held, list) and rng.random() < 0.25:
            break
        place.append(
            list(held)[rng.integers(len(held))] if isinstance(held, dict) else rng.integers(len(held))
        )
    factor = float(rng.choice([0, -1, 0.5, 2, 1e12, 1 + 1e-3, 1 - 1e-6, 1 + 1e-15]))
    if place[-1] in BOUNDS:
        changes = [*Verdict]
    elif place[-1] == "premise":
        changes = ["met", "unmet", "unknown"]
    elif held is None:
        changes = [[0, 1.0], [0, 1e9], 1e-12, 10.0]
    elif isinstance(held, list):
        numbers = all(isinstance(x, float) for x in held)
        changes = [
            None,
            held[::-1],
            held[1:],
            [x * factor for x in held] if numbers else [],
            document["theta"],
        ]
    elif isinstance(held, str):
        changes = ["inf", "other", 2.0]
    else:
        changes = [held + 1, held - 1] if isinstance(held, int) else [held * factor, held + 1, None]
    reduce(getitem, place[:-1], document)[place[-1]] = changes[rng.integers(len(changes))]


@settings(max_examples=600)
@given(st.integers(0, len(CASES) - 1), st.integers(0, 10**9))
def test_what_is_proved_after_an_edit_is_true(path, case, seed):
    document, rng = copy.deepcopy(original(case, path)), np.random.default_rng(seed)
    if rng.random() < 0.2:
        document["claims"].update(dict.fromkeys(BOUNDS, str(rng.choice(["holds", "exact"]))))
    edit(document, rng)
    if outcome(document, path) != "proved":
        return
    claims, truth = document["claims"], fresh_certificate(document)
    assert [claims[name] for name in BOUNDS] == [check.verdict for check in truth.checks[:3]]
    assert claims["premise"] != ("unmet" if truth.evidence.premise_met else "met") or truth.evidence.is_exact
    figures = truth.figures()
    for name in (
        "error",
        "best_error",
        "ratio",
        "residual",
        "best_residual",
        "rate",
        "constant",
        "refined_constant",
    ):
        assert (claims[name] is None) == (not math.isfinite(figures[name])), name
        low, high = claims[name] or (math.nan, math.nan)
        assert not abs(figures[name] - np.clip(figures[name], low, high)) > 1e-9 * (1 + figures[name]), name


def test_a_large_temperature_does_not_lift_the_rounding_level(path):
    ring = MDP(np.eye(4)[[1, 2, 3, 0]][:, None], [1, 0, 5, 2.0], 0.9)
    document = saved(certify(Problem(ring, np.ones((4, 1)))), path) | {"temperature": 1e12}
    assert outcome(document, path) == "proved"  # with one action, the temperature changes nothing
    document["claims"].update(dict.fromkeys(BOUNDS, "exact"), rounding_level=10.0)
    assert outcome(document, path) == "refuted"


def test_nor_does_a_long_horizon(path):
    mdp = examples.six_state(0.999999)
    problem = Problem(mdp, features.gaussian(mdp, 3, constant=True))
    document = saved(certify(problem, certify(problem, starts=1).best.theta), path)
    assert outcome(document, path) == "proved"
    document["claims"].update(dict.fromkeys(BOUNDS, "exact"), rounding_level=document["claims"]["error"][1])
    assert outcome(document, path) == "refuted"


def test_theta_cannot_stand_in_for_the_best_fit(path):
    document = copy.deepcopy(original(2, path))
    claims, document["best_theta"] = document["claims"], document["theta"]
    claims.update(dict.fromkeys(BOUNDS, "holds"), premise="met", best_residual=claims["residual"])
    claims.update(best_error=[11, 119], ratio=[0.9, 11])
    path.write_text(json.dumps(document))
    assert [f.claim for f in verify(path).findings if f.outcome != "proved"] == [
        "the stored best fit is optimal, by its dual"
    ]


@pytest.mark.parametrize(
    ("case", "changes"),
    [
        (2, dict.fromkeys(BOUNDS, "holds")),
        (2, dict.fromkeys(BOUNDS, "holds") | {"premise": "unknown"}),
        (1, {"constant": [0, 1.0]}),
        (0, {"constant": None}),
        (0, {"ratio": None}),
        (0, {"ratio": None, "best_error": [0, 12]}),
        (3, {"rounding_level": 1e-3}),
    ],
)
def test_false_claims_are_refuted(path, case, changes):
    document = original(case, path)
    assert outcome(document | {"claims": document["claims"] | changes}, path) == "refuted"


@pytest.mark.filterwarnings("ignore::lpmdp.ConvergenceWarning")
def test_a_lower_bound_over_some_nearly_dependent_columns_is_not_proved(path):
    mdp = examples.forest(30)
    matrix = features.radial(mdp, 20, width=6).toarray()
    kept = Problem(mdp, matrix).span.kept[::2]
    document, theta = saved(certify(Problem(mdp, matrix[:, kept], p=2)), path), np.zeros(42)
    assert outcome(document, path) == "proved"
    for name in "theta", "best_theta", "best_theta_correction":
        theta[kept] = document[name]
        document[name] = theta.tolist()
    table = sparse.csr_array(matrix)
    rows = {
        "pointers": table.indptr.tolist(),
        "columns": table.indices.tolist(),
        "values": table.data.tolist(),
    }
    assert (
        outcome(document | {"features": rows | {"width": 42}, "columns_kept": kept.tolist()}, path)
        == "refuted"
    )


def test_a_best_theta_inflated_along_a_dependence_does_not_excuse_the_premise(path):
    problem = Problem(SIX, features.gaussian(SIX, 3, constant=True)[:, [0, 1, 2, 2]], p=2)
    document = saved(certify(problem, certify(problem).best.theta + np.array([0, 5, 0, 0])), path)
    assert document["claims"]["refined"] == "premise_unmet"
    document["claims"].update(refined="holds", premise="unknown")
    document["best_theta_correction"][2:] = document["best_theta"][2:]
    document["best_theta"][2:] = 2.0**70, -(2.0**70)
    assert outcome(document, path) == "refuted"


def test_a_best_error_without_a_lower_bound_proves_nothing_by_slack(path):
    document = saved(certify(examples.showcase(80), claims=["error <= 1e9 * best_error"]), path)
    document["dual"] = [0.0] * len(document["dual"])
    path.write_text(json.dumps(document))
    (finding,) = (one for one in verify(path).findings if one.claim.startswith("Claim 1"))
    assert finding.outcome == "inconclusive"
