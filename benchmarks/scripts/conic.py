"""Plain CVXPY, as users write it."""

import cvxpy as cp
import numpy as np


def solved(objective, constraints=()):
    program = cp.Problem(cp.Minimize(objective), list(constraints))
    with np.errstate(all="ignore"):
        program.solve(solver=cp.CLARABEL, max_threads=1)
    return program.value


def projection(target, features, p, constraints=lambda theta, fitted: ()):
    theta = cp.Variable(features.shape[1])
    solved(cp.pnorm(features @ theta - target, p), constraints(theta, features @ theta))
    return features @ theta.value


def exact_program(mdp):
    values = cp.Variable(mdp.n_states)
    solved(
        cp.sum(values), [values[mdp.pair_states] >= mdp.rewards + mdp.discount * (mdp.successors @ values)]
    )
    return values.value


def approximate_program(problem):
    mdp, temperature = problem.mdp, problem.temperature
    q = problem.features @ cp.Variable(problem.n_features)
    table = cp.reshape(q, (mdp.n_states, -1), order="C")
    values = (
        temperature * cp.log_sum_exp(table / temperature, axis=1) if temperature else cp.max(table, axis=1)
    )
    return solved(cp.mean(q), [q >= mdp.rewards + mdp.discount * (mdp.successors @ values)])
