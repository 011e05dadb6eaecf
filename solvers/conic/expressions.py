"""The L_p norm and the soft maximum, stated in CVXPY so that its solver copes with them."""

import math
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from lpmdp._bellman.backups import policy_matrix
from lpmdp.mdp import MDP
from lpmdp.solvers.conic.solver import ACCURATE, CAUTIOUS, TIGHT
from lpmdp.typing import Array


class Form(NamedTuple):
    """A way to state and solve an L_p norm."""

    power_cones: bool
    settings: dict[str, float]


def norm_forms(p: float) -> list[Form]:
    """The forms to try, best first."""
    if p in (1, 2, math.inf):
        return [Form(False, TIGHT), Form(False, {})]
    return [Form(True, CAUTIOUS), Form(False, ACCURATE)]


def norm_expression(vector: Any, p: float, power_cones: bool = False) -> Any:
    """|vector|_p. Beyond the rational exponents that CVXPY can state, the nearest of 1 and inf."""
    if p > 2**19 or p < 1 + 2**-18:
        return cp.norm_inf(vector) if p > 2 else cp.norm1(vector)
    if p == 2:
        return cp.norm2(vector)
    # The default denominator silently solves p = 1024 for anything up to 2047, and fails above.
    return cp.pnorm(vector, p, approx=False) if power_cones else cp.pnorm(vector, p, max_denom=2**20)


def above_maximum(mdp: MDP, values: Any, q: Any, temperature: float) -> list[Any]:
    """Constraints for values >= V_Q, the soft or hard maximum of `q` over each state's actions.

    The numbers should be near 1. A temperature below the solver's accuracy then counts as 0.
    """
    advantage = q - values[mdp.pair_states]
    if temperature < 1e-7 or mdp.n_pairs == mdp.n_states:
        return [advantage <= 0]
    shares = cp.Variable(mdp.n_pairs)
    by_state = policy_matrix(mdp, np.ones(mdp.n_pairs))
    return [cp.ExpCone(advantage / temperature, np.ones(mdp.n_pairs), shares), by_state @ shares <= 1]


def maximum_shares(constraints: list[Any]) -> Array:
    """The multipliers of `above_maximum` by pair. In each state they are in proportion to a policy."""
    dual = constraints[0].dual_value
    return np.ravel(np.abs(dual[0] if isinstance(constraints[0], cp.ExpCone) else dual))
