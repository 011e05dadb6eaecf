"""Newton's method with the exact Hessian, from many starts, along a path of norms that leads to J_p."""

from functools import partial

from lpmdp.solvers.descent.continuation import stages_from
from lpmdp.solvers.descent.newton import descend
from lpmdp.solvers.residual.multistart import Multistart, Run
from lpmdp.solvers.residual.starts import MANY_PAIRS, StartRule, has_local_minima
from lpmdp.solvers.residual.task import Answer, Task
from lpmdp.typing import Array

_BASIN_WIDTH = 1e-3  # a path that begins this close to J_p does not leave the basin of its start


def _start_rule(task: Task) -> StartRule:
    """Many starts where they are cheap, and where local minima are common: on small problems."""
    pairs = task.problem.mdp.n_pairs
    count = 32 if pairs <= 200 else 12 if pairs <= 1000 else 5 if pairs <= MANY_PAIRS else 2
    return StartRule(count if has_local_minima(task.coordinates.function) else 2, fitted=True, extra=2)


def _multistart(task: Task) -> Multistart:
    return task.multistart(partial(descend, steps=task.max_iterations))


def polish(task: Task, x: Array) -> Run:
    """Descend from a start whose basin is to be kept."""
    run = _multistart(task).along(x, stages_from(task.problem.p, _BASIN_WIDTH))
    assert run is not None
    return run


def best_run(task: Task) -> Run:
    """The lowest end over all starts."""
    run = _multistart(task).best_of(task.starting_points(_start_rule(task)))
    # The path through other norms may have led a given start out of its basin, and uphill.
    return polish(task, task.first_start) if task.is_local and run.point.value > run.history[0] else run


def minimize(task: Task) -> Answer:
    """Run the method."""
    return task.answer(best_run(task))
