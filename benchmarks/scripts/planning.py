"""Soft values, the least Bellman residual, and the two linear programs."""

import highspy
import numpy as np
from scipy import optimize, sparse

from benchmarks.scripts import fitting
from benchmarks.timing import seconds_left


def soft_maximum(mdp, q, temperature):
    """The values and the policy. Whole columns are far faster than a reduction over many short rows."""
    if mdp.n_pairs != mdp.n_states * mdp.n_actions:
        best = np.maximum.reduceat(q, mdp.first_pairs[:-1])
        odds = np.exp((q - best[mdp.pair_states]) / temperature)
        totals = np.add.reduceat(odds, mdp.first_pairs[:-1])
        return best + temperature * np.log(totals), odds / totals[mdp.pair_states]
    table = q.reshape(mdp.n_states, -1).T.copy()
    odds = np.exp((table - (best := table.max(axis=0))) / temperature)
    totals = odds.sum(axis=0)
    return best + temperature * np.log(totals), (odds / totals).T.ravel()


def backup(mdp, values):
    return mdp.rewards + mdp.kernel @ (mdp.discount * values)


def averaging(mdp, policy):
    return sparse.csr_array((policy, np.arange(mdp.n_pairs), mdp.first_pairs), (mdp.n_states, mdp.n_pairs))


def soft_values(mdp, temperature, sweeps=0, tol=1e-8):
    """Value iteration, or modified policy iteration, stopped on the span of the change and then shifted."""
    values, ahead = np.zeros(mdp.n_states), mdp.discount * mdp.horizon
    while seconds_left():
        new, policy = soft_maximum(mdp, q := backup(mdp, values), temperature)
        change = new - values
        if ahead * ((high := change.max()) - (low := change.min())) <= 2 * tol:
            return q + ahead * (low + high) / 2
        if sweeps:
            chain = averaging(mdp, mdp.discount * policy) @ mdp.kernel
            for _ in range(sweeps):
                new += (change := chain @ change)
        values = new


class Residual:
    """F Q - Q for Q = offset + basis @ x."""

    def __init__(self, problem, basis):
        self.mdp, self.temperature, self.basis = problem.mdp, problem.temperature, basis
        self.offset = 0.0 if problem.offset is None else problem.offset
        self.backwards, self.across, self.origin = self.mdp.kernel.T, basis.T, np.zeros(basis.shape[1])

    def q(self, x):
        return self.offset + self.basis @ x

    def at(self, x):
        values, policy = soft_maximum(self.mdp, q := self.q(x), self.temperature)
        return backup(self.mdp, values) - q, policy

    def jacobian(self, policy, rows=slice(None)):
        means = averaging(self.mdp, self.mdp.discount * policy) @ self.basis
        ahead = self.mdp.successors if sparse.issparse(means) else self.mdp.kernel
        return ahead[rows] @ means - self.basis[rows]

    def log_norm(self, x, p):
        seconds_left()
        residual, policy = self.at(x)
        value, slope = fitting.log_norm(residual, p)
        flows = (self.mdp.discount * (self.backwards @ slope))[self.mdp.pair_states] * policy
        return value, self.across @ (flows - slope)


def lbfgs(problem, in_stages=True, start=None):
    """L-BFGS-B on the logarithm of J_p, with conditioned features. It returns Q."""
    function = Residual(problem, fitting.conditioned(problem.features))
    powers = fitting.rising_powers(problem.p) if in_stages else [problem.p]
    return function.q(
        fitting.by_lbfgs(function.log_norm, function.origin if start is None else start, powers)
    )


def gauss_newton(problem, start=None):
    """Reweighted least squares on the linearised residual, with p raised in stages. It returns Q."""
    function = Residual(problem, fitting.conditioned(problem.features))
    x = function.origin if start is None else start
    for p in dict.fromkeys([2, *fitting.rising_powers(problem.p)]):
        for _ in range(300):
            residual, policy = function.at(x)
            rows = fitting.rows_that_count(residual, p)
            step, gain = fitting.newton_direction(function.jacobian(policy, rows), residual[rows], p)
            length = fitting.line_search(
                lambda t: fitting.mean_norm(function.at(x + t * step)[0], p),  # noqa: B023
                fitting.mean_norm(residual, p),
            )
            x = x + length * step
            if not length or gain < (1e-10 if p == problem.p else 0.01 / p):
                break
    return function.q(x)


def minimisers(problem):
    return {
        "Gauss-Newton": lambda: gauss_newton(problem),
        "L-BFGS-B in stages": lambda: lbfgs(problem),
        "L-BFGS-B": lambda: lbfgs(problem, in_stages=False),
    }


def residual_of(problem, q):
    values = soft_maximum(problem.mdp, q, problem.temperature)[0]
    return fitting.mean_norm(backup(problem.mdp, values) - q, problem.p)


def cutting_planes(cost, cuts_at, reach):
    """Minimise cost.x with HiGHS, warm, adding the rows that `cuts_at(x)` gives until it gives none."""
    model, x = highspy.Highs(), np.zeros(len(cost))
    for option, value in {"output_flag": False, "threads": 1, "primal_feasibility_tolerance": 1e-9}.items():
        model.setOptionValue(option, value)
    model.addVars(len(x), x - reach, x + reach)
    model.changeColsCost(len(x), np.arange(len(x), dtype=np.int32), cost)
    while len((cuts := cuts_at(x))[1]):
        rows, limits = sparse.csr_array(cuts[0]), cuts[1]
        model.addRows(
            len(limits), limits - np.inf, limits, rows.nnz, rows.indptr[:-1], rows.indices, rows.data
        )
        model.setOptionValue("time_limit", model.getRunTime() + seconds_left())
        model.run()
        x = np.array(model.getSolution().col_value)
    return x


def exact_rows(mdp):
    return mdp.discount * mdp.successors - sparse.eye_array(mdp.n_states, format="csr")[mdp.pair_states]


def exact_by_highs(mdp):
    settings = {"bounds": (None, None), "options": {"time_limit": seconds_left()}}
    if not (
        found := optimize.linprog(np.ones(mdp.n_states), exact_rows(mdp), -mdp.rewards, **settings)
    ).success:
        raise TimeoutError
    return found.x


def exact_by_rows(mdp):
    """Each round adds the greedy action of every state."""
    own, is_added = sparse.eye_array(mdp.n_states, format="csr"), np.zeros(mdp.n_pairs, bool)

    def cuts_at(values):
        q = backup(mdp, values)
        new = np.flatnonzero((q == np.maximum.reduceat(q, mdp.first_pairs[:-1])[mdp.pair_states]) & ~is_added)
        is_added[new] = True
        return mdp.discount * mdp.successors[new] - own[mdp.pair_states[new]], -mdp.rewards[new]

    return cutting_planes(np.ones(mdp.n_states), cuts_at, 100 * mdp.horizon * np.abs(mdp.rewards).max())


def _upper_problem(problem):
    basis = fitting.conditioned(problem.features) * np.sqrt(problem.mdp.n_pairs)
    return Residual(problem.replace(temperature=problem.temperature or 1e-12), basis), basis.mean(axis=0)


def upper_by_cuts(problem):
    """Kelley's method on the most violated rows. It returns the objective."""
    (function, cost), rounds = _upper_problem(problem), iter(range(10**6))

    def cuts_at(x):
        residual, policy = function.at(x)
        rows = np.argsort(-residual)[: 3 * len(x)]
        rows = rows[residual[rows] > 1e-7] if next(rounds) else np.arange(0, len(residual), 10)
        return (slopes := function.jacobian(policy, rows)), slopes @ x - residual[rows]

    return cost @ cutting_planes(cost, cuts_at, 10 * problem.mdp.horizon * np.abs(problem.mdp.rewards).max())


def upper_on_states(mdp, state_features, relevance):
    """De Farias and Van Roy's program, adding the most violated pairs. It returns the objective."""
    basis = state_features / np.sqrt(relevance @ state_features**2)
    spread = np.r_[0, np.geomspace(1, mdp.n_pairs - 1, 200), np.linspace(0, mdp.n_pairs - 1, 200)]
    is_added = np.zeros(mdp.n_pairs, bool)

    def cuts_at(x):
        rows = np.unique(spread.astype(int))
        if is_added.any():
            values = basis @ x
            own = values[mdp.pair_states]
            excess = (backup(mdp, values) - own) / (1 + np.abs(own))
            rows = np.argpartition(-excess, 100)[:100]
            rows = rows[(excess[rows] > 1e-9) & ~is_added[rows]]
        is_added[rows] = True
        slopes = mdp.discount * (mdp.successors[rows] @ basis) - basis[mdp.pair_states[rows]]
        sizes = np.abs(slopes).max(axis=1)
        return slopes / sizes[:, None], -mdp.rewards[rows] / sizes

    cost = relevance @ basis
    return cost @ cutting_planes(cost, cuts_at, 1e7)


def upper_by_slsqp(problem):
    function, cost = _upper_problem(problem)
    rule = {"type": "ineq", "fun": lambda x: -function.at(x)[0]}
    rule["jac"] = lambda x: seconds_left() and -function.jacobian(function.at(x)[1])
    settings = {"jac": lambda x: cost, "constraints": rule, "options": {"ftol": 1e-9, "maxiter": 500}}
    return optimize.minimize(lambda x: cost @ x, function.origin, method="SLSQP", **settings).fun
