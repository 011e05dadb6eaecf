"""Solve an approximate linear program by adding its most violated constraints to a linear program.

This is Kelley's cutting-plane method. Only a few constraints for each feature are ever formed.
"""

from typing import NamedTuple

import numpy as np

from lpmdp._bellman.scales import best_rewards
from lpmdp._numerics.matrices import EPS, largest_entries, product_sizes, sup
from lpmdp._progress import PROGRAMS, report
from lpmdp.solvers.programs.basis import Basis
from lpmdp.solvers.programs.relaxation import CutProgram
from lpmdp.solvers.programs.statements import Excesses, Program
from lpmdp.typing import Array, Indices

ACCURACY, _AIM = 1e-6, 1e-7  # of the objective, for the gap and for what the violation is worth
_MOST_ROUNDS = 1000
_HEAVY = 1e-4  # of the largest weight


class Attempt(NamedTuple):
    """A theta, its evaluation, and the most by which a constraint is violated beyond its rounding."""

    theta: Array
    at: Excesses
    violation: float


def objective_size(program: Program, at: Excesses) -> float:
    """The objective. Where that is near 0, a thousandth of its terms and of the rewards' differences."""
    terms = float(program.weights @ np.abs(at.fit)) + program.resolution
    return abs(program.level + float(program.weights @ at.fit)) + 1e-3 * terms


def noise(program: Program, theta: Array) -> float:
    """What the rounding of the fit's terms can do to the objective."""
    return 8 * EPS * program.mdp.horizon * float(program.weights @ product_sizes(program.features, theta))


def _worst_of_each_run(excess: Array, count: int) -> Indices:
    """Neighbouring constraints are alike, so one from each run of them tells more than the worst overall."""
    length = -(-len(excess) // count)
    whole = len(excess) // length * length
    rows = excess[:whole].reshape(-1, length).argmax(axis=1) + np.arange(0, whole, length)
    return np.append(rows, whole + excess[whole:].argmax()) if whole < len(excess) else rows


class CuttingPlanes:
    """The rounds of one program."""

    def __init__(self, program: Program, basis: Basis) -> None:
        self.program, self.basis, mdp = program, basis, program.mdp
        self.largest_reward = sup(mdp.rewards) + program.temperature or 1.0
        features = program.features
        self.largest_features = largest_entries(features, axis=0)
        cost = (program.weights @ features) @ basis.lift
        box = 10 * mdp.horizon * (sup(best_rewards(mdp)) + program.temperature or program.resolution)
        self.relaxation = CutProgram(cost, box, 1e12 * mdp.horizon * self.largest_reward)
        self.count = len(cost) + 30
        self.heavy = np.flatnonzero(program.weights > _HEAVY * program.weights.max())

    def worst(self, excess: Array) -> Indices:
        """The constraints to add: from everywhere, and as many again from where the weights lie."""
        rows = _worst_of_each_run(excess, self.count)
        return np.union1d(rows, self.heavy[_worst_of_each_run(excess[self.heavy], self.count)])

    def beyond_rounding(self, theta: Array, at: Excesses) -> Array:
        """The excess less its rounding. That takes a pass over the features, so only if it matters."""
        most_rounding = 64 * EPS * (self.largest_features @ np.abs(theta) + self.largest_reward)
        largest = at.excess.max()
        if largest > 1e3 * most_rounding or self.program.mdp.horizon * largest <= self.allowed(at):
            return at.excess
        return at.excess - self.program.rounding(theta, at.policy)

    def allowed(self, at: Excesses) -> float:
        """The error of the objective to aim for. It stays small beside the rewards, however large Q is."""
        program = self.program
        return _AIM * min(objective_size(program, at), 10 * program.mdp.horizon * program.resolution)

    def add_cuts(self, rows: Indices, at: Excesses) -> None:
        """Add these constraints under the policy of an evaluation."""
        slopes, values = self.program.cuts(rows, at.policy)
        self.relaxation.add(slopes @ self.basis.lift, values)

    def run(self, start: Array) -> Attempt:
        """The first answer that is feasible and optimal, or the last. The first cuts are made at `start`."""
        program, relaxation = self.program, self.relaxation
        at, last_gap = program.at(start), np.inf
        self.add_cuts(self.worst(at.excess), at)
        for number in range(1, _MOST_ROUNDS + 1):
            relaxation.solve()
            theta = self.basis.theta(relaxation.x)
            at = program.at(theta)
            excess = self.beyond_rounding(theta, at)
            rows = self.worst(excess)
            violation = max(float(excess[rows].max()), 0.0)
            report(PROGRAMS, "round %d of adding constraints, with a violation of %.1e", number, violation)
            rows = rows[program.mdp.horizon * excess[rows] > self.allowed(at)]
            if len(rows):
                self.add_cuts(rows, at)
                continue
            gap = float(program.weights @ at.fit) - relaxation.lower_bound()
            if gap <= self.allowed(at) or noise(program, theta) > ACCURACY * objective_size(program, at):
                break
            if not (relaxation.widen() if relaxation.is_held_back else gap < last_gap / 2):
                break
            last_gap = gap
        return Attempt(theta, at, violation)
