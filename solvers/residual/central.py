"""One run of the interior-point method on J_p, for problems with many features and a large p."""

import itertools
import math

import numpy as np

from lpmdp._numerics.cholesky import LARGEST_DENSE_FACTOR, banded_form
from lpmdp._numerics.matrices import ALL, is_sparse
from lpmdp.solvers.descent.ceilings import LargeNorm
from lpmdp.solvers.descent.interior import central_path
from lpmdp.solvers.descent.newton import FINAL
from lpmdp.solvers.descent.smooth_norm import Bending, Norm
from lpmdp.solvers.residual.multistart import Multistart, Run
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.typing import Array

_MOST_STEPS = 80  # a run that takes longer is creeping along a kink
_GAP = 1e-9


def suits_interior_point(function: BellmanResidual) -> bool:
    """Its systems are ill-conditioned, so they must be factorised. Nor can it follow hard kinks."""
    if function.temperature == 0 and function.mdp.has_choices:
        return False
    if function.basis.shape[1] <= LARGEST_DENSE_FACTOR or not is_sparse(function.basis):
        return True
    # The policy of 0 mixes all actions, which gives the fullest Hessian.
    point, ones = Norm(2.0).at(function, np.zeros(function.basis.shape[1])), np.ones(function.mdp.n_pairs)
    hessian = function.hessian(point, ALL, ones, ones, Bending.NONE)
    return not is_sparse(hessian) or banded_form(hessian) is not None


def central_run(runs: Multistart, x: Array, steps: int) -> Run:
    """Follow the central path from x. Below p = inf, Newton's method then confirms that it has converged."""
    function, norm, converged = runs.function, Norm(runs.p), False
    point, history, record = runs.begin(x)
    path = central_path(function, LargeNorm(runs.p), x)
    for iterate in itertools.islice(path, 1, 1 + min(steps, _MOST_STEPS)):
        at = iterate.point
        record(point := norm.of(*at[:3]) if iterate.rounded is function else norm.at(function, at.x))
        if converged := iterate.gap <= _GAP * at.largest + function.noise(at):
            break
    if converged and runs.p < math.inf:
        point, converged = runs.descent(function, norm, point, FINAL, record=record, steps=30)
    return Run(point, converged, history)
