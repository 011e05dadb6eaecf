"""An approximate linear program with all its constraints, in CVXPY."""

import cvxpy as cp
import numpy as np

from lpmdp._numerics.matrices import sup
from lpmdp.solvers.conic import solver
from lpmdp.solvers.conic.expressions import above_state_values
from lpmdp.solvers.conic.size import check_program_size
from lpmdp.solvers.programs.basis import Basis
from lpmdp.solvers.programs.statements import OnPairs, Program
from lpmdp.typing import Array


def solve_whole(program: Program, basis: Basis) -> Array:
    """CVXPY's theta, from no starting point, or 0 if it has none."""
    mdp = program.mdp
    check_program_size(mdp, 2 * program.features.size, "the approximate linear program")
    unit = sup(mdp.rewards) + program.temperature or 1.0
    x = cp.Variable(basis.lift.shape[1])
    fit = (program.features @ basis.lift) @ x
    if isinstance(program, OnPairs):
        values = cp.Variable(mdp.n_states)
        q = program.advantage / unit + fit
        constraints = [fit >= mdp.rewards / unit + mdp.discount * (mdp.kernel @ values)]
    else:
        values, constraints = fit, []
        q = mdp.rewards / unit + mdp.discount * (mdp.kernel @ fit)
    constraints += above_state_values(mdp, values, q, program.temperature / unit)
    whole = cp.Problem(cp.Minimize(program.weights @ fit), constraints)
    status = solver.run(whole, **solver.CAUTIOUS | solver.ACCURATE)
    return basis.theta(unit * x.value if status.has_point else np.zeros(x.size))
