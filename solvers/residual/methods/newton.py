"""Newton's method with the exact Hessian, from many starts, along a path of norms that leads to J_p.

How the starts are run depends on the problem's shape: all at once if it is small, and by the interior-point
method if it has many features.
"""

import itertools
from collections.abc import Iterator
from functools import partial

from lpmdp._numerics.norms import norm
from lpmdp.solvers.descent.continuation import stages_from
from lpmdp.solvers.descent.newton import descend
from lpmdp.solvers.descent.smooth_norm import Norm
from lpmdp.solvers.residual.central import central_run, suits_interior_point
from lpmdp.solvers.residual.multistart import Multistart, Run, best_among
from lpmdp.solvers.residual.objective import BellmanResidual
from lpmdp.solvers.residual.scouting import Scouts
from lpmdp.solvers.residual.starts import MANY_PAIRS, StartRule, has_local_minima, random_points
from lpmdp.solvers.residual.task import Answer, Task
from lpmdp.typing import Array

_BASIN_WIDTH = 1e-3  # a path that begins this close to J_p does not leave the basin of its start
_FEW_PAIRS, _MANY_FEATURES = 200, 48
_LARGE_POWER = 32  # below it the norm is so smooth that Newton's method needs few steps
_FEWEST_SCOUTS, _MOST_SCOUTED_WORK = 6, 1e6  # the work is that of one dense Hessian
_LOW_TEMPERATURE = 0.1  # of the largest residual
_WARM_AGREEMENT, _COLD_AGREEMENT = 0.1, 0.5  # shares of the scouts
_COLD_STARTS = 12


def _start_rule(task: Task) -> StartRule:
    """Many starts where they are cheap, and where local minima are common: on small problems."""
    pairs = task.problem.mdp.n_pairs
    count = 32 if pairs <= _FEW_PAIRS else 12 if pairs <= 1000 else 5 if pairs <= MANY_PAIRS else 2
    return StartRule(count if has_local_minima(task.coordinates.function) else 2, fitted=True, extra=2)


def _multistart(task: Task) -> Multistart:
    return task.multistart(partial(descend, steps=task.max_iterations))


def polish(task: Task, x: Array) -> Run:
    """Descend from a start whose basin is to be kept."""
    run = _multistart(task).along(x, stages_from(task.problem.p, _BASIN_WIDTH))
    assert run is not None
    return run


def _is_cold(function: BellmanResidual, run: Run) -> bool:
    """Whether the temperature is so low that J_p is rugged, with many narrow basins."""
    warmth = function.temperature * float(function.scale.max())
    return has_local_minima(function) and warmth < _LOW_TEMPERATURE * run.point.largest


def _by_scouts(task: Task, starts: list[Array]) -> Run:
    """The scouts' best is finished. Where too few of them agree, every start gets a careful descent too."""
    runs, function = _multistart(task), task.coordinates.function
    scouts = Scouts(function, runs.p, runs.watch)
    (x, value, trail), agreement = scouts.survey(starts)
    # This path wins a tie, since it has also fitted the rows that hardly count in J_p.
    careful = runs.best_of(starts[:1])
    is_cold = _is_cold(function, careful)
    if agreement <= (_COLD_AGREEMENT if is_cold else _WARM_AGREEMENT):
        careful = _multistart(task).best_of(starts)
    elif is_cold:  # scouts take long steps, and can all pass over a narrow basin
        careful = _multistart(task).best_of(starts[:_COLD_STARTS])
    rival = norm(careful.point.residual / function.scale.max(), scouts.top)
    if careful.converged and rival <= value * (1 + 1e-9):
        return careful
    if run := runs.along(x, stages_from(runs.p, 1 / scouts.top if runs.p >= 2 else 0.1)):
        run = run._replace(history=[*scouts.residuals_along(trail[:-1], runs.p), *run.history])
    return best_among(function, [careful, run])


def _on_many_features(task: Task, starts: Iterator[Array], count: int) -> Run:
    """The interior-point method is far quicker, and is believed if different starts give the same."""
    runs, function, found = _multistart(task), task.coordinates.function, list[Run]()
    first = next(starts)
    if suits_interior_point(function):
        others = itertools.chain([first], random_points(function, task.rng))
        for x in itertools.islice(others, min(count, 3)):
            found.append(central_run(runs, x, task.max_iterations))
            if not found[-1].converged:
                break
        best, worst = best_among(function, found), max(run.point.value for run in found)
        agree = found[-1].converged and worst <= best.point.value * (1 + 1e-6)
        if agree and not _is_cold(function, best) and (task.starts or 1) == 1:
            return best
    return best_among(function, [runs.winner_of(itertools.chain([first], starts)), *found])


def best_run(task: Task) -> Run:
    """The lowest end over all starts."""
    function, rule = task.coordinates.function, _start_rule(task)
    (n_pairs, n_features), count = function.basis.shape, 1 if task.is_local else task.starts or rule.total
    first = next(rest := task.starting_points(rule))
    is_exact, starts = function.is_solved(Norm(2.0).at(function, first)), itertools.chain([first], rest)
    is_wide = n_features >= _MANY_FEATURES and n_pairs > _FEW_PAIRS and task.problem.p >= _LARGE_POWER
    work = n_pairs * n_features * (function.mdp.n_states + n_features)
    if not is_exact and is_wide and not task.is_local:
        return _on_many_features(task, starts, count)
    if (
        not is_exact
        and count >= _FEWEST_SCOUTS
        and work <= _MOST_SCOUTED_WORK
        and n_features < _MANY_FEATURES
    ):
        return _by_scouts(task, list(starts))
    run = _multistart(task).best_of(starts)
    # The path through other norms may have led a given start out of its basin, and uphill.
    return polish(task, task.first_start) if task.is_local and run.point.value > run.history[0] else run


def minimize(task: Task) -> Answer:
    """Run the method."""
    return task.answer(best_run(task))
