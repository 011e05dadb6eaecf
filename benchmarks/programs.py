"""Projected value iteration, the linear programs, constrained projections and the Lipschitz constant."""

from functools import partial

import cvxpy as cp
import numpy as np
from scipy import optimize
from scipy.sparse.linalg import svds

from benchmarks import inputs
from benchmarks.scripts import conic, fitting, planning
from benchmarks.timing import Row, best_time, race
from lpmdp import Problem, examples, features, solvers

STEPS = 300


def iterate_by_script(problem):
    """Each projection starts from the last, and only the first climbs through the smaller p."""
    basis, fitted = fitting.conditioned(problem.features), np.zeros(problem.mdp.n_pairs)
    fit, last = fitting.solver(fitting.gram(basis, np.ones(len(fitted)))), None
    for _ in range(STEPS):
        target = planning.backup(
            problem.mdp, planning.soft_maximum(problem.mdp, fitted, problem.temperature)[0]
        )
        start = fitted + basis @ fit(basis.T @ (target - (0 if last is None else last)))
        powers = fitting.rising_powers(problem.p) if last is None else [problem.p]
        fitted, last = target + fitting.reweighted_from(basis, start - target, powers), target
    return fitted


def iteration_rows():
    for name, problem in (
        ("Garnet", inputs.garnet(2000, 20, 80)),
        ("squares on a grid", inputs.grid_squares()),
    ):
        seconds, run = best_time(lambda: solvers.projected_value_iteration(problem.replace(), None, STEPS))  # noqa: B023
        assert run.iterations == STEPS
        its_seconds, fitted = best_time(partial(iterate_by_script, problem))
        notes = f"the last Q differs by {np.abs(fitted - problem.q(run.theta)).max():.0e}"
        yield Row(
            f"{STEPS} PVI steps: {inputs.title(name, problem)}", seconds, "warm IRLS", its_seconds, 1, notes
        )


def exact_rows():
    for name, mdp in ("Garnet", examples.garnet(500, 4, 5, 0.95, 1)), ("inventory", examples.inventory()):
        seconds, found = best_time(partial(solvers.exact_program, mdp))
        scripts = {"HiGHS, adding rows": planning.exact_by_rows, "HiGHS": planning.exact_by_highs}
        baseline, its_seconds, error = race(
            {label: partial(script, mdp) for label, script in scripts.items()},
            lambda values: np.abs(values - found.v).max(),  # noqa: B023
            1e-4,
        )
        plain = best_time(partial(conic.exact_program, mdp)).seconds
        job = f"exact LP: {name}, {mdp.n_pairs:,} pairs"
        yield Row(job, seconds, baseline, its_seconds, 1, f"differ by {error:.0e}", plain)


def approximate_rows():
    for name, soft in (
        ("Garnet", inputs.garnet(2000, 20)),
        ("inventory", inputs.waves(examples.inventory(), 40, 3)),
    ):
        for problem in soft, soft.replace(temperature=0):
            seconds, found = best_time(lambda: solvers.approximate_program(problem.replace()))  # noqa: B023
            scripts = {"HiGHS, cutting planes": planning.upper_by_cuts, "SLSQP": planning.upper_by_slsqp}
            baseline, its_seconds, error = race(
                {label: partial(script, problem) for label, script in scripts.items()},
                lambda objective: abs(objective / found.objective - 1),  # noqa: B023
                1e-6,
            )
            plain = (
                best_time(partial(conic.approximate_program, problem)).seconds if name == "Garnet" else None
            )
            job = f"{'soft' if problem.temperature else 'hard'} approximate LP: {name}"
            job += f", {problem.mdp.n_pairs:,} x {problem.n_features}"
            yield Row(job, seconds, baseline, its_seconds, 1, f"differ by {error:.0e}", plain)


def state_rows():
    queue, network = examples.controlled_queue(50_000), examples.queueing_network(18)
    for name, mdp, matrix, decay in (
        ("queue", queue, np.vander(np.arange(50_000.0), 4), 0.9),
        ("network", network, features.polynomial(network, 3, on_states=True), 0.85),
    ):
        problem, relevance = Problem.on_states(mdp, matrix, 0, 2), decay ** mdp.coordinates.sum(axis=1)
        relevance /= relevance.sum()
        seconds, found = best_time(partial(solvers.approximate_program, problem, relevance=relevance))
        its_seconds, objective = best_time(partial(planning.upper_on_states, mdp, matrix, relevance))
        job = f"approximate LP on states: {name}, {mdp.n_states:,} x {problem.n_features}"
        notes = f"differ by {abs(objective / found.objective - 1):.0e}"
        yield Row(job, seconds, "HiGHS, adding rows", its_seconds, 1, notes)


def constrained_rows():
    rng, x = np.random.default_rng(3), np.linspace(-1, 1, 1000)
    target, matrix = (
        x + np.sin(5 * x) + 0.3 * rng.standard_normal(1000),
        np.polynomial.chebyshev.chebvander(x, 14),
    )
    slopes = np.diff(matrix, axis=0)

    def monotone(theta, fitted):
        return [cp.diff(fitted) >= 0]

    def by_slsqp(p):
        def objective(theta):
            value, slope = fitting.log_norm(matrix @ theta - target, p)
            return value, slope @ matrix

        rule = {"type": "ineq", "fun": lambda theta: slopes @ theta, "jac": lambda theta: slopes}
        settings = {"jac": True, "constraints": rule, "options": {"ftol": 1e-12, "maxiter": 500}}
        return matrix @ optimize.minimize(objective, np.zeros(15), method="SLSQP", **settings).x

    for p in 2, 80:
        seconds, found = best_time(partial(solvers.project, target, matrix, p, constraints=monotone))
        plain = partial(conic.projection, target, matrix, p, monotone)
        baseline, its_seconds, error = race(
            {"SLSQP": partial(by_slsqp, p), "plain CVXPY": plain},
            lambda fitted: abs(fitting.mean_norm(fitted - target, p) / found.distance - 1),  # noqa: B023
            1e-6,
        )
        job, notes = f"monotone projection, 1,000 x 15, p = {p}", f"differ by {error:.0e}"
        yield Row(job, seconds, baseline, its_seconds, 1, notes, best_time(plain).seconds)


def rows():
    for part in iteration_rows, exact_rows, approximate_rows, state_rows, constrained_rows:
        yield from part()
    mdp = examples.garnet(500, 4, 5, 0.95, seed=1)
    its_seconds, norms = best_time(lambda: svds(mdp.successors, 1, return_singular_vectors=False, rng=0))
    seconds, bracket = best_time(lambda: solvers.lipschitz_constant(mdp, 2))
    notes = f"differ by {abs(bracket.upper - 0.95 * norms[0]):.0e}"
    yield Row("Lipschitz constant, 2,000 pairs, p = 2", seconds, "SciPy's svds", its_seconds, 1, notes)
