import math
from pathlib import Path

import mpmath
import pytest
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st

from lpmdp import InputError, Interval
from lpmdp.validation.certificates.claims import arithmetic
from lpmdp.validation.certificates.claims.language import QUANTITIES, Undefined, evaluate, parse_claim
from lpmdp.validation.certificates.proof import claim_balls


def in_floats(tree, values):
    return evaluate(tree, lambda x: Interval(*values.get(x, (x, x))), arithmetic.apply)


def in_balls(tree, values):
    with ctx.workprec(200):
        return evaluate(tree, lambda x: claim_balls.Ends(*map(arb, values.get(x, (x, x)))), claim_balls.apply)


@pytest.mark.parametrize("enclose", [in_floats, in_balls])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3 ** 2", 19),
        ("-2 ** 2", -4),
        ("2 ** -1 - 8 / 4 / 2", -0.5),
        ("2 ** 3 ** 2", 512),
        ("(-2) ** 3", -8),
        ("MAX(1, 5, min(7, 9)) - Sqrt(4)", 5),
        ("sqrt(log(2 * 2 - 3))", 0),
        ("12 ** (1 / p)", 1),
        ("min(p, 3) + 0.5 ** p + p ** -1", 3),
        ("log(sqrt(p)) * 2 - 1", math.inf),
    ],
)
def test_arithmetic(enclose, text, value):
    low, high = map(float, enclose(parse_claim(f"{text} <= 0").conclusion.left, {"p": (math.inf, math.inf)}))
    assert low <= value <= high and (low, high) == pytest.approx((value, value), rel=1e-12, abs=0)


@pytest.mark.parametrize("enclose", [in_floats, in_balls])
@pytest.mark.parametrize(
    ("text", "surely"),
    [
        ("sqrt(-1)", True),
        ("log(0)", True),
        ("1 / 0", True),
        ("(-2) ** 0.5", True),
        ("p / p", True),
        ("0 * p", True),
        ("1 / error", False),
        ("error ** -2", False),
        ("sqrt(error)", False),
        ("(-2) ** (2 + error)", False),
    ],
)
def test_an_operation_without_a_value(enclose, text, surely):
    with pytest.raises(Undefined) as caught:
        enclose(
            parse_claim(f"{text} <= 0").conclusion.left, {"p": (math.inf, math.inf), "error": (-1.0, 1.0)}
        )
    assert caught.value.surely == surely


def exactly(operation, *x):
    functions = {"+": mpmath.fadd, "-": mpmath.fsub, "*": mpmath.fmul, "/": mpmath.fdiv, "**": mpmath.power}
    return (functions | {"sqrt": mpmath.sqrt, "log": mpmath.log, "min": min, "max": max})[operation](*x)


TREES = st.recursive(
    st.sampled_from(["error", "residual", 0.0, 1.0, 2.0, 3.0, 0.1, 1e-200, 17.5]),
    lambda inner: (
        st.tuples(st.sampled_from(["+", "-", "*", "/", "**", "min", "max"]), inner, inner)
        | st.tuples(st.sampled_from(["sqrt", "log"]), inner)
    ),
    max_leaves=5,
)
POINTS = st.lists(st.floats(-4, 4), min_size=3, max_size=3).map(sorted)


@settings(max_examples=500)
@given(TREES, POINTS, POINTS)
def test_both_arithmetics_enclose_the_true_value(tree, first, second):
    points, ends = {"error": first[1], "residual": second[1]}, {"error": first[::2], "residual": second[::2]}
    try:
        floats = in_floats(tree, ends)
    except Undefined:
        return
    with mpmath.workprec(3000):
        true = evaluate(tree, lambda x: mpmath.mpf(points.get(x, x)), exactly)
    assert floats.low <= true <= floats.high
    try:
        low, high = map(float, in_balls(tree, ends))
    except Undefined as error:
        assert not error.surely
    else:
        assert math.nextafter(low, -math.inf) <= true <= math.nextafter(high, math.inf)


def test_a_claim_may_be_turned_round_and_have_several_premises():
    claim = parse_claim(" 2*Error >=\tresidual if p>=2 and rate <= 1\n")
    assert claim.conclusion == ("residual", ("*", 2.0, "error"))
    assert claim.premises == ((2.0, "p"), ("rate", 1.0))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("error <= 2 * horizen", "character 14 .*nearest is 'horizon'"),
        ("error <= C * E", "character 10 .*nearest is 'constant'"),
        ("error < 2", "character 7 .*write <="),
        ("error \u2264 2", "character 7 .*write <="),
        ("error == 2", "character 7"),
        ("error <= horizon^2", r"character 17 .*\*\*"),
        ("error <= 2 horizon", "character 1[02] .*operator"),
        ("error <= (2", "character 10 .*brackets"),
        ("error <=", "operator or a value"),
        ("error <= 1 if", "at its end"),
        ("", "operator or a value"),
        ("error", "one <= or >="),
        ("0 <= error <= 1", "one <= or >="),
        ("error <= 1 if p <= 2 or p >= 4", "character 15"),
        ("error <= 1 if p <= 2 else 3", "'else'"),
        ("error <= exp(1)", "only functions"),
        ("error <= sqrt(1, 2)", "one value"),
        ("error <= max(1)", "two or more"),
        ("error <= 1e999", "between 1e-300"),
        ("error <= True", "not arithmetic"),
        ("error <= 2j", "not arithmetic"),
        ("error <= 7 // 2", "not arithmetic"),
        ("error.real <= 1", "not arithmetic"),
        ("error <= " + "-" * 300 + "1", "nested"),
        ("error <= " + "(" * 400 + "1" + ")" * 400, "character"),
    ],
)
def test_a_bad_claim_is_refused_with_its_place_and_the_quantities(text, words):
    with pytest.raises(InputError, match=words) as caught:
        parse_claim(text)
    assert ", ".join(QUANTITIES) in str(caught.value)


def test_a_claim_is_never_run(lpmdp):
    for text in "open('made', 'w') <= 1", "exit(7) <= 1", "9 ** 9 ** 9 ** 9 <= error" + " " + "+ 1" * 400:
        assert lpmdp("certify", "--claim", text).status == 2
    assert not Path("made").exists()
    assert "undecided" in lpmdp("certify", "--claim", "error <= 9 ** 9 ** 9 ** 9").out


def test_the_manual_lists_every_quantity():
    manual = (Path(__file__).parents[4] / "docs" / "claims.md").read_text(encoding="utf-8")
    assert [name for name in QUANTITIES if f"`{name}`" not in manual] == []
