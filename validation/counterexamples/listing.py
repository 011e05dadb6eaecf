"""An instance as Python to paste, and as a LaTeX table. States and actions go by number, not by label."""

import pprint
import textwrap
from typing import Any

import numpy as np

from lpmdp._arguments.limits import check_size
from lpmdp._numerics.matrices import dense
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.solvers.residual.minimizers import DEFAULT
from lpmdp.typing import Array
from lpmdp.validation.counterexamples.confirmation import Judged


def _short(value: Any) -> Any:
    """Nested lists in which whole numbers have no decimal point."""
    if isinstance(value, list):
        return list(map(_short, value))
    return int(value) if float(value).is_integer() and abs(value) < 1e15 else float(value)


def _assignment(name: str, numbers: Any) -> str:
    text = pprint.pformat(_short(np.asarray(numbers).tolist()), width=96 - len(name), compact=True)
    return f"{name} = " + textwrap.indent(text, " " * (len(name) + 3)).lstrip().replace("inf", 'float("inf")')


def _moves(mdp: MDP) -> tuple[Any, str]:
    if mdp.branching == 1:
        return mdp.table(mdp.successors.indices, fill=0), "next"
    check_size(
        "array entries", 100 * mdp.n_states**2 * mdp.n_actions, "a listing, whose numbers count 100 times"
    )
    table = np.zeros((mdp.n_states, mdp.n_actions, mdp.n_states))
    table[mdp.pair_states, mdp.pair_actions] = dense(mdp.successors)
    return table, "sas"


def _features(problem: Problem) -> Array:
    return dense(problem.features if problem.state_features is None else problem.state_features)


def _weights(judged: Judged) -> Array | None:
    problem = judged.certificate.problem
    if problem.has_uniform_weights:
        return None
    return problem.weights if judged.candidate.weights is None else judged.candidate.weights


def as_code(judged: Judged) -> str:
    """A script that builds the instance and prints its certificate."""
    certificate, weights = judged.certificate, _weights(judged)
    problem, mdp = certificate.problem, certificate.problem.mdp
    moves, layout = _moves(mdp)
    has_start = np.ptp(mdp.start) > 0
    values = {"moves": moves, "rewards": mdp.table(mdp.rewards), "start": mdp.start if has_start else None}
    values |= {"features": _features(problem), "weights": weights}
    values["theta"] = None if judged.solver else certificate.theta
    source = {None: "theta, ", DEFAULT: ""}.get(judged.solver, f'solver="{judged.solver}", ')
    p = _short(problem.p) if problem.p < np.inf else '"inf"'
    norm, start = f"p={p}" + ", weights=weights" * (weights is not None), ", start=start" * bool(has_start)
    build = "Problem" if problem.state_features is None else "Problem.on_states"
    lines = [
        "from lpmdp import MDP, Problem",
        "from lpmdp.validation import certify",
        "",
        *(_assignment(name, value) for name, value in values.items() if value is not None),
        f'mdp = MDP(moves, rewards, discount={mdp.discount}, layout="{layout}"{start})',
        f"problem = {build}(mdp, features, temperature={_short(problem.temperature)}, {norm})",
        f'certificate = certify(problem, {source}claims=["{certificate.claims[0].statement}"])',
        "print(certificate)",
    ]
    return "\n".join(lines)


def _number(value: float, digits: int = 12) -> str:
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return f"${mantissa}" + (rf" \cdot 10^{{{int(exponent)}}}$" if exponent else "$")


def _successors(mdp: MDP, pair: int) -> str:
    row = slice(*mdp.successors.indptr[pair : pair + 2])
    states, chances = mdp.successors.indices[row], mdp.successors.data[row]
    listed = (f"{state} ({_number(chance)})" for state, chance in zip(states, chances, strict=True))
    return str(states[0]) if len(states) == 1 else ", ".join(listed)


def as_latex(judged: Judged) -> str:
    """A table with a line for each pair: the data, then Q* and the fitted Q to four digits."""
    certificate, weights = judged.certificate, _weights(judged)
    problem, mdp = certificate.problem, certificate.problem.mdp
    letter, rows = ("phi", slice(None)) if problem.state_features is None else ("psi", mdp.pair_states)
    given = {"$R$": mdp.rewards} | {
        f"$\\{letter}_{{{j}}}$": x for j, x in enumerate(_features(problem)[rows].T, 1)
    }
    given |= {} if weights is None else {"$w$": weights}
    found = {"$Q^*$": certificate.truth.q, r"$Q_\theta$": problem.q(certificate.theta)}
    columns = {"$s$": mdp.pair_states, "$a$": mdp.pair_actions}
    cells = {name: list(map(str, column)) for name, column in columns.items()}
    cells["$s'$"] = [_successors(mdp, pair) for pair in range(mdp.n_pairs)]
    cells |= {name: list(map(_number, column)) for name, column in given.items()}
    cells |= {name: [_number(x, 4) for x in column.round(12)] for name, column in found.items()}
    header, *lines = (" & ".join(line) + r" \\" for line in (list(cells), *zip(*cells.values(), strict=True)))
    begin = rf"\begin{{tabular}}{{{'r' * len(cells)}}}"
    title = f"% {certificate.claims[0].statement}\n% {problem.describe()}"
    return "\n".join([title, begin, r"\hline", header, r"\hline", *lines, r"\hline", r"\end{tabular}"])
