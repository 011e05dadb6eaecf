"""Ordinary mistakes get a message that names the cause."""

import pytest

from lpmdp import InputError, examples, features, load, solvers, validation

PROBLEM = examples.showcase()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: solvers.solve(PROBLEM), "pass its .mdp"),
        (lambda: features.polynomial(PROBLEM, 2), "pass its .mdp"),
        (lambda: solvers.projected_value_iteration(PROBLEM.mdp), "class Problem"),
        (lambda: validation.certify(PROBLEM.mdp), "class Problem"),
        (lambda: validation.plot_iteration(PROBLEM), "class Iteration"),
        (lambda: validation.verify(PROBLEM), "a file's path"),
        (lambda: PROBLEM.replace(discount=0.5), "one of mdp"),
        (lambda: PROBLEM.replace(weights="stationary"), "stationary_weights"),
        (lambda: solvers.project([1], [1], "auto"), "needs a Problem"),
    ],
)
def test_calls(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_costs_and_mistyped_states_are_pointed_out(tmp_path, caplog):
    (path := tmp_path / "m.csv").write_text("state,action,next,prob,cost\nok,run,ok,1,3\n")
    with pytest.raises(InputError, match="sign changed"):
        load(path, 0.9)
    path.write_text("state,action,next,prob,reward,Cost\nok,run,okk,1,3,1\n")
    load(path, 0.9)
    assert ("'okk'" in caplog.text, "ignored: 'Cost'" in caplog.text) == (True, True)
