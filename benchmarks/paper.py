"""PVI, the convex baselines, the global solver, the Lipschitz constant and the verifier."""

import tempfile
from pathlib import Path

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import svds

from benchmarks.baselines import quiet_solve, soft_backup
from benchmarks.timing import Row, best_time
from lpmdp import Problem, examples, features
from lpmdp.solvers import (
    approximate_program,
    exact_program,
    lipschitz_constant,
    minimize_residual,
    projected_value_iteration,
    solve,
)
from lpmdp.validation import certify, verify


def pvi_row(problem):
    target, theta = cp.Parameter(problem.mdp.n_pairs), cp.Variable(problem.n_features)
    program = cp.Problem(cp.Minimize(cp.pnorm(problem.features @ theta - target, problem.p)))
    iterates = [np.zeros(problem.n_features)]

    def step():
        target.value = soft_backup(problem.mdp, problem.features @ iterates[-1], problem.temperature)
        quiet_solve(program)
        iterates.append(theta.value)

    step()  # compiles the program
    plain_seconds = 100 * np.mean([best_time(step, 0)[0] for _ in range(4)])
    seconds, run = best_time(lambda: projected_value_iteration(problem.replace(), max_iterations=100))
    assert run.iterations == 100
    accuracy = f"theta differs by {np.abs(run.history.thetas[5] - iterates[5]).max():.0e} at step 5"
    return Row(
        "100 PVI steps, 2,000 x 20, p = 80", "parametrised cp.pnorm", seconds, plain_seconds, 300, accuracy
    )


def program_rows(problem):
    mdp = problem.mdp
    own_state = sparse.csr_array((np.ones(mdp.n_pairs), (np.arange(mdp.n_pairs), mdp.pair_states)))
    constraints = mdp.discount * mdp.transitions - own_state
    plain_seconds, _ = best_time(
        lambda: optimize.linprog(np.ones(mdp.n_states), constraints, -mdp.rewards, bounds=(None, None))
    )
    seconds, result = best_time(lambda: exact_program(mdp))
    yield Row(
        "exact LP, 2,000 pairs",
        "SciPy's HiGHS",
        seconds,
        plain_seconds,
        None,
        f"error {np.abs(result.q - solve(mdp).q).max():.0e}",
    )

    def plain_program():
        q = problem.features @ cp.Variable(problem.n_features)
        values = cp.log_sum_exp(cp.reshape(q, (mdp.n_states, -1), order="C"), axis=1)
        program = cp.Problem(
            cp.Minimize(cp.mean(q)), [q >= mdp.rewards + mdp.discount * mdp.transitions @ values]
        )
        quiet_solve(program)
        return program.value

    plain_seconds, value = best_time(plain_program)
    seconds, fit = best_time(lambda: approximate_program(problem))
    yield Row(
        "soft approximate LP, 2,000 x 20",
        "cp.log_sum_exp",
        seconds,
        plain_seconds,
        None,
        f"values differ by {abs(fit.objective / value - 1):.0e}",
    )


def rows():
    mdp = examples.garnet(500, 4, 5, 0.95, seed=1)
    problem = Problem(mdp, features.gaussian(mdp, 20, 2, constant=True), 1.0, 80)
    yield pvi_row(problem)
    yield from program_rows(problem)

    plain_seconds, norms = best_time(lambda: svds(mdp.transitions, 1, return_singular_vectors=False, rng=0))
    seconds, bracket = best_time(lambda: lipschitz_constant(mdp, 2))
    yield Row(
        "Lipschitz constant, 2,000 pairs, p = 2",
        "SciPy's svds",
        seconds,
        plain_seconds,
        None,
        f"differ by {abs(bracket.upper - 0.95 * norms[0]):.0e}",
    )

    six = examples.six_state()
    problems = [Problem(six, features.gaussian(six, 6, seed, constant=True), 1.0, 80) for seed in range(20)]
    seconds, minima = best_time(lambda: [minimize_residual(each, "global") for each in problems])
    gap = max(1 - minimum.lower_bound / minimum.residual for minimum in minima)
    yield Row(
        "global minimum, six-state, mean of 20 seeds",
        "a budget",
        seconds / 20,
        1.0,
        1,
        f"largest gap {gap:.1e}",
    )

    with tempfile.TemporaryDirectory() as folder:
        certify(problem).save(path := Path(folder, "certificate.json"))
        seconds, proof = best_time(lambda: verify(path))
    yield Row("proof, 2,000 x 20", "a budget", seconds, 5.0, 1, proof.outcome)
