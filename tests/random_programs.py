"""Seeded approximate linear programs of the field's own kinds, and a direct solve of each."""

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import entr, softmax

from lpmdp import Problem, examples, features
from lpmdp._numerics.matrices import dense
from tests.random_problems import forbid


def _model(rng):
    discount = float(rng.choice([0.9, 0.98, 0.99]))
    makers = [
        lambda: examples.controlled_queue(int(rng.choice([30, 100, 300, 1000])), discount),
        lambda: examples.two_queues(int(rng.integers(5, 20)), discount),
        lambda: examples.queueing_network(int(rng.integers(3, 5)), discount),
        lambda: examples.inventory(int(rng.integers(15, 50)), int(rng.integers(3, 12)), 5.0, discount),
        lambda: examples.mountain_car(int(rng.integers(6, 16)), discount),
        lambda: examples.grid_world(int(rng.integers(4, 14)), rng.choice([0, 0.2]), discount),
    ]
    return makers[rng.integers(len(makers))]()


def _monomials(points, degree):
    powers = [power for power in np.ndindex(*[degree + 1] * points.shape[1]) if sum(power) <= degree]
    return np.column_stack([(points**power).prod(axis=1) for power in powers])


def structured_program(seed):
    """A problem whose features span the constants, and its relevance, which often falls geometrically."""
    rng = np.random.default_rng(seed)
    mdp = _model(rng)
    points = np.nan_to_num(mdp.coordinates)
    small = 1 if points.shape[1] > 2 else int(rng.integers(2, 5))
    makers = [
        lambda: _monomials(points, int(rng.integers(1, 4 if points.shape[1] > 1 else 5))),
        lambda: features.polynomial(mdp, small + 1, on_states=True),
        lambda: features.tiles(mdp, small, int(rng.integers(1, 4)), on_states=True),
        lambda: features.fourier(mdp, small, on_states=True),
        lambda: features.radial(mdp, small + 1, on_states=True),
    ]
    matrix = makers[rng.integers(len(makers))]()
    distances = np.abs((points - points[mdp.start.argmax()]) / np.ptp(points, axis=0)).sum(axis=1)
    steps = distances * mdp.n_states ** (1 / points.shape[1])
    relevance = [np.ones(mdp.n_states), 0.9**steps, 0.6**steps][rng.integers(3)]
    temperature = rng.choice([0, 0, 0.1, 1])
    if rng.random() < 0.3:
        return Problem(mdp, features.per_action(mdp, matrix), temperature, 2), relevance
    if rng.random() < 0.3 and mdp.n_states <= 300 and mdp.n_pairs == mdp.n_states * mdp.n_actions:
        mdp = forbid(mdp, rng.choice([1e3, 1e9, 1e15]))
    return Problem.on_states(mdp, matrix, temperature, 2), relevance


def _least(cost, rows, limits):
    sizes = dense(abs(rows).max(axis=1)).ravel()
    sizes[sizes == 0] = 1.0
    settings = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    for method in "highs-ds", "highs-ipm":
        scaled = sparse.diags_array(1 / sizes) @ rows
        found = optimize.linprog(
            cost, scaled, limits / sizes, bounds=(None, None), method=method, options=settings
        )
        if found.success:
            return found.x
    raise AssertionError(found.message)


def direct_objective(problem, relevance, near):
    """SciPy's optimum with a row for every pair, and for Q an unknown for every state.

    A soft maximum is replaced by its tangents from the Q-function `near` on, which give a lower optimum.
    """
    mdp, on_states, temperature = problem.mdp, problem.state_features is not None, problem.temperature
    weights = relevance / relevance.sum()
    weights = weights if on_states else (weights / mdp.action_counts)[mdp.pair_states]
    matrix = dense(problem.state_features if on_states else problem.features)
    matrix = matrix[:, matrix.any(axis=0)]
    triangle, order = linalg.qr(matrix / np.abs(matrix).max(axis=0), mode="r", pivoting=True)
    matrix = matrix[:, order[: (np.abs(triangle.diagonal()) > 1e-11).sum()]]
    basis = matrix
    if not np.isin(matrix, (0, 1)).all():
        triangle = np.linalg.qr(matrix * np.sqrt(weights + 1e-16)[:, None], mode="r")
        basis = (matrix.astype(np.longdouble) @ np.linalg.inv(triangle)).astype(float)  # its terms cancel

    own, ahead = sparse.eye_array(mdp.n_states, format="csr"), mdp.discount * mdp.successors
    if on_states:
        q_slopes, q_fixed, v_slopes, rows, limits = ahead @ basis, mdp.rewards, basis, [], []
    else:
        q_slopes = sparse.hstack([basis, sparse.csr_array((mdp.n_pairs, mdp.n_states))], format="csr")
        v_slopes = sparse.hstack([sparse.csr_array((mdp.n_states, basis.shape[1])), own], format="csr")
        q_fixed, rows, limits = 0 * mdp.rewards, [ahead @ v_slopes - q_slopes], [-mdp.rewards]
    cost = weights @ (v_slopes if on_states else q_slopes)
    rows.append(q_slopes - v_slopes[mdp.pair_states])
    limits.append(-q_fixed)
    q, last = near, -np.inf
    for _ in range(60 if temperature else 1):
        if temperature:
            policy = softmax(
                np.where(np.isfinite(table := mdp.table(q)), table, -np.inf) / temperature, axis=1
            )
            shares = policy[mdp.pair_states, mdp.pair_actions]
            mixing = sparse.csr_array((shares, (mdp.pair_states, np.arange(mdp.n_pairs))))
            rows.append(mixing @ q_slopes - v_slopes)
            limits.append(-(mixing @ q_fixed) - temperature * entr(policy).sum(axis=1))
        x = _least(cost, sparse.vstack(list(map(sparse.csr_array, rows))), np.concatenate(limits))
        if cost @ x - last <= 1e-9 * abs(cost @ x):
            break
        q, last = q_fixed + q_slopes @ x, cost @ x
    return cost @ x
