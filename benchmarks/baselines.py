"""The scripts that one would write without lpmdp: plain, but with no needless slowness."""

import warnings

import cvxpy as cp
import numpy as np
from scipy import optimize, special


def scaled_norm(vector, p):
    largest = np.abs(vector).max()
    return largest if p == np.inf else largest * np.mean((np.abs(vector) / largest) ** p) ** (1 / p)


def quiet_solve(program):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        program.solve(solver=cp.CLARABEL, max_threads=1)


def plain_projection(target, features, p):
    theta = cp.Variable(features.shape[1])
    quiet_solve(cp.Problem(cp.Minimize(cp.pnorm(features @ theta - target, p))))
    return theta.value


def soft_backup(mdp, q, temperature):
    values = temperature * special.logsumexp(q.reshape(mdp.n_states, -1) / temperature, axis=1)
    return mdp.rewards + mdp.discount * (mdp.transitions @ values)


def soft_value_iteration(mdp, temperature, tol=1e-8):
    q = np.zeros(mdp.n_pairs)
    while True:
        q, previous = soft_backup(mdp, q, temperature), q
        if np.abs(q - previous).max() * mdp.discount * mdp.horizon <= tol:
            return q


def lbfgs_on_log_residual(problem):
    """L-BFGS-B from 0 on log J_p with its exact gradient, for uniform weights."""
    mdp, features, p, temperature = problem.mdp, problem.features, problem.p, problem.temperature
    backwards = mdp.transitions.T

    def objective(theta):
        q = features @ theta
        table = q.reshape(mdp.n_states, -1)
        best = table.max(axis=1)
        probabilities = np.exp((table - best[:, None]) / temperature)
        totals = probabilities.sum(axis=1)
        delta = mdp.rewards + mdp.discount * (mdp.transitions @ (best + temperature * np.log(totals))) - q
        largest = np.abs(delta).max()
        powers = np.abs(delta / largest) ** (p - 1)
        total = powers @ np.abs(delta) / largest
        slope = np.sign(delta) * powers / (total * largest)
        pulled = mdp.discount * (probabilities * ((backwards @ slope) / totals)[:, None]).ravel() - slope
        return np.log(largest) + np.log(total) / p, pulled @ features

    options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 20_000, "maxfun": 40_000}
    start = np.zeros(features.shape[1])
    return optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
