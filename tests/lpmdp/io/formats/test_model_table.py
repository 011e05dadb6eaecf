import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpmdp import InputError, load
from lpmdp._arguments.limits import LIMITS
from lpmdp.solvers import solve

HEADER = "idstatefrom,idaction,idstateto,probability,reward\n"
CLEAN = HEADER + "0,0,0,0.25,-1.5\n0,0,1,0.75,2\n0,1,1,1,0.5\n1,0,0,1,1000\n"


@pytest.fixture
def read(tmp_path):
    def read(text, discount=0.9, **options):
        (path := tmp_path / "model.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path, discount, **options)

    return read


SAVED = {
    "clean": CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "numpy header": "# " + CLEAN.replace(",", " "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "bom and quotes": "\ufeff" + re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped digits": CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
    "quoted decimal commas": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "quoted thousands": CLEAN.replace("1000", '"1,000"'),
    "letter case": CLEAN.upper(),
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title": "My model,,,,\n\n" + CLEAN,
    "title with a stray quote": '"My model\n' + CLEAN,
    "comment": CLEAN.replace("1,0,0,1,", "# the way back\n1,0,0,1,"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "percent and fraction": CLEAN.replace("0.25", "25%").replace("0.75", "3/4"),
    "ids as decimals": CLEAN.replace("\n1,0,0", "\n1.0,0.0,0.000e+00"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "unsorted": HEADER + "".join(reversed(CLEAN.splitlines(keepends=True)[1:])),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(read, form):
    mdp = read(SAVED[form])
    assert mdp.transitions.toarray().tolist() == [[0.25, 0.75], [0, 1], [1, 0]]
    assert mdp.rewards.tolist() == [1.125, 0.5, 1000]
    assert (mdp.state_labels, mdp.pair_actions.tolist()) == (range(2), [0, 1, 0])


@pytest.mark.parametrize("first, second", [(1, 2), (-3, 7), (5, 10**18), (2**64, 2**64 + 1)])
def test_ids_are_labels_and_take_no_memory(read, first, second):
    mdp = read(HEADER + f"{second},1,{first},1,0\n{first},9,{second},1,1\n", 0.5)
    assert (mdp.state_labels, mdp.action_labels) == ((first, second), (1, 9))
    assert_allclose(solve(mdp).v, [4 / 3, 2 / 3])


@pytest.mark.parametrize("labels", [("NA", "null"), ("1.1", "1.10"), ("00", "01"), ("a", "A"), ("0", "00")])
def test_text_labels_stay_as_typed(read, labels):
    mdp = read(HEADER + "{0},go,{1},1,0\n{1},go,{0},1,1\n".format(*labels))
    assert tuple(map(str, mdp.state_labels)) == labels


def test_a_label_in_another_case_is_not_a_new_state(read):
    mdp = read("State,Action,Next,Prob,Reward\nlow,wait,LOW,0.5,1\nLow,Wait,low ,0.5,1\n")
    assert mdp.state_labels == ("low",)
    assert_allclose(solve(mdp).v, [10])


def test_a_text_label_far_down_a_column_of_numbers(read):
    mdp = read(HEADER + "".join(f"{s},0,{s + 1},1,0\n" for s in range(1500)) + "1500,0,goal,1,1\n")
    assert mdp.state_labels == (*range(1501), "goal")


def test_repeated_successors_add_and_weigh_their_rewards(read):
    assert_allclose(solve(read(HEADER + "0,0,0,0.25,4\n0,0,0,0.75,0\n")).v, [10])


def test_a_state_without_rows_ends_the_episode_and_keeps_its_entropy(read):
    mdp = read(HEADER + "0,0,1,1,-1\n0,1,1,1,-2\n")
    assert_allclose(solve(mdp).v, [-1, 0], atol=1e-13)
    assert_allclose(solve(mdp, temperature=1).v[1], 10 * np.log(2))


@pytest.mark.parametrize("flag, value", [("True", 1), ("1", 1), ("yes", 1), ("FALSE", 10), ("", 10)])
def test_terminal_column(read, flag, value):
    mdp = read(f"state,action,next,prob,reward,terminal\nend,go,end,1,1,{flag}\n")
    assert_allclose(solve(mdp).v[0], value)


def test_outcome_picks_one_of_many_models(read):
    text = "idstatefrom,idaction,idstateto,idoutcome,probability,reward\n0,0,0,0,1,1\n0,0,0,1,1,2\n"
    assert [read(text, outcome=outcome).rewards[0] for outcome in (0, 1, "1")] == [1, 2, 2]
    with pytest.raises(InputError, match="holds 2 models, 0 to 1; pick one"):
        read(text)
    with pytest.raises(InputError, match="none is 7"):
        read(text, outcome=7)
    with pytest.raises(InputError, match="no idoutcome column"):
        read(CLEAN, outcome=0)


@pytest.mark.parametrize(
    "text, message",
    [
        ("Title\n" + HEADER + "\n0,0,0,1,0\n,,,,\n# note\n0,1,0,x,0\n", "line 7: probability is 'x'"),
        (HEADER + "0,0,0,1,0\n0,0,0,-0.5,0\n", "line 3: probability is -0.5"),
        (HEADER + "0,0,0,1,nan\n", "line 2: reward is 'nan'"),
        (HEADER + "0,0,0,1,inf\n", "line 2: reward is inf"),
        (HEADER + "0,0,0,1,True\n", "line 2: reward is True"),
        (HEADER + "0,0,0,1\n", "line 2: reward is empty"),
        (HEADER + "0,,0,1,0\n", "line 2: action is empty"),
        (HEADER + "0,0,0,1,2,5\n", "line 2: there are more cells"),
        (HEADER + "0,0,0,1,0\n" * 1100 + "0,0,0,1,2,5\n", "line 1102"),
        (HEADER + '0,0,0,1,"1,234"\n', "line 2: reward is '1,234'; the mark may be"),
        (HEADER.replace(",", ";") + "0;0;0;1;1.234\n", "line 2: reward is '1.234'; the mark may be"),
        (HEADER + "low,wait,low,0.99,0\n", "state low, action wait: the probabilities sum to 0.99"),
        (HEADER + "0,0,0,1,-inf\n", "line 2: reward is -inf; its state has no available action"),
        ("s,a,next,p,r,reward\n0,0,0,1,1,2\n", "'r' and 'reward' both give reward"),
        ("s,a,next,p,r,done\n0,0,0,1,1,2\n", "line 2: done is 2"),
        ("s,a,next,p,r,discount\n0,0,0,1,1,0.5\n0,1,0,1,1,0.6\n", "line 3: discount is 0.6"),
        ("s,a,next,p,r,lpmdp_format\n0,0,0,1,1,2\n", "format 1, not 2"),
        ("s,a,next,p,cost\n0,0,0,1,1\n", "Missing: reward"),
        (HEADER, "no rows"),
        ("", "empty"),
        ((CLEAN + "é").encode("cp1252"), "UTF-8"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_fault_is_named_with_its_place(read, text, message):
    with pytest.raises(InputError, match=r"model\.csv.*" + re.escape(message)):
        read(text)


def test_a_missing_file_or_discount(read, tmp_path):
    with pytest.raises(InputError, match=r"nothing\.csv: cannot read"):
        load(tmp_path / "nothing.csv", 0.9)
    with pytest.raises(InputError, match="no discount"):
        read(CLEAN, None)


@pytest.mark.parametrize("kind", ["file bytes", "array entries"])
def test_limits_are_checked_before_parsing(read, monkeypatch, kind):
    monkeypatch.setitem(LIMITS, kind, 10)
    monkeypatch.delattr("pandas.read_csv")
    with pytest.raises(InputError, match=f"{kind} is above the limit"):
        read(CLEAN)
