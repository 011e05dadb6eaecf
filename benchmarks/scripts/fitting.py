"""The fit of least p-norm, by each method that is worth a try."""

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.sparse.linalg import splu

from benchmarks.timing import seconds_left


def mean_norm(vector, p):
    largest = np.abs(vector).max()
    return largest if p == np.inf else largest * np.mean((np.abs(vector) / largest) ** p) ** (1 / p)


def rising_powers(p):
    return [power for power in 8.0 * 4 ** np.arange(8) if power < p / 1.5] + [p]


def conditioned(features):
    if sparse.issparse(features):
        return features
    try:
        return linalg.solve_triangular(linalg.cholesky(features.T @ features), features.T, "T").T
    except linalg.LinAlgError:
        return linalg.qr(features, mode="economic")[0]


def gram(basis, weights):
    if sparse.issparse(basis):
        product = basis.T @ basis.multiply(weights[:, None]).tocsr()
        return product if basis.shape[1] > 300 else product.toarray()
    return (scaled := basis * np.sqrt(weights)[:, None]).T @ scaled


def solver(matrix, ridge=0.0):
    seconds_left()
    ridge += 1e-13 * matrix.diagonal().max()
    if sparse.issparse(matrix):
        matrix = sparse.csc_array(matrix + ridge * sparse.eye_array(matrix.shape[0]))
        return splu(matrix, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve
    factor = linalg.cho_factor(matrix + ridge * np.eye(len(matrix)), check_finite=False)
    return lambda right: linalg.cho_solve(factor, right, check_finite=False)


def least_squares(basis, target):
    return solver(gram(basis, np.ones(len(target))))(basis.T @ target)


def line_search(value_at, value):
    """The length of a step, or 0 if none gains."""
    length = 1.0
    while (new := value_at(length)) >= value:
        if (length := length / 3) < 1e-12:
            return 0.0
    while length >= 1 and (further := value_at(2 * length)) < new:
        length, new = 2 * length, further
    return length


def newton_direction(jacobian, residual, p):
    """The step for the sum of powers, from the rows that count, and its relative gain."""
    ratios = residual / (largest := np.abs(residual).max())
    weights = np.maximum(np.abs(ratios), 1e-9) ** (p - 2)
    gradient = jacobian.T @ (weights * ratios)
    step = -solver(gram(jacobian, weights), 1e-3 * np.linalg.norm(gradient) / p * (p > 2))(gradient) / (p - 1)
    return largest * step, -(gradient @ step) / (weights @ ratios**2)


def rows_that_count(residual, p):
    sizes = np.abs(residual)
    return np.flatnonzero(sizes > sizes.max() * np.exp(-30 / p)) if p > 16 else slice(None)


def reweighted_from(basis, residual, powers):
    for p in powers:
        for _ in range(300):
            rows = rows_that_count(residual, p)
            step, gain = newton_direction(basis[rows], residual[rows], p)
            change = basis @ step
            length = line_search(lambda t: mean_norm(residual + t * change, p), mean_norm(residual, p))  # noqa: B023
            residual = residual + length * change
            if not length or gain < (1e-10 if p == powers[-1] else 0.01 / p):
                break
    return residual


def reweighted(target, features, p):
    """Iteratively reweighted least squares, with p raised in stages and a line search."""
    basis = conditioned(features)
    return target + reweighted_from(basis, basis @ least_squares(basis, target) - target, rising_powers(p))


def log_norm(residual, p):
    """The logarithm of the norm, and its gradient."""
    largest = np.abs(residual).max()
    powers = np.maximum(np.abs(residual) / largest, np.exp(-60 / p)) ** (p - 1)
    total = powers @ np.abs(residual)
    return np.log(largest) + np.log(total / largest) / p, np.copysign(powers, residual) / total


def by_lbfgs(objective, x, powers):
    for p in powers:
        options = {"ftol": 1e-14 if p == powers[-1] else 1e-7, "gtol": 1e-10, "maxiter": 9999, "maxcor": 20}
        x = optimize.minimize(objective, x, (p,), "L-BFGS-B", True, options=options).x
    return x


def lbfgs(target, features, p):
    basis = conditioned(features)
    backwards = basis.T

    def objective(x, power):
        seconds_left()
        value, slope = log_norm(basis @ x - target, power)
        return value, backwards @ slope

    return basis @ by_lbfgs(objective, least_squares(basis, target), rising_powers(p))


def mehrotra(target, features, p):
    """Predictor and corrector on the normal equations, for p = 1 or inf."""
    basis, count, signs = conditioned(features), len(target), np.array([[1.0], [-1.0]])
    residual = basis @ least_squares(basis, target) - target
    pool = (lambda x: x) if p == 1 else np.sum  # the rows share one bound at p = inf
    bound = np.abs(residual) + np.abs(residual).mean() if p == 1 else 1.1 * np.abs(residual).max()
    slacks, prices = bound - signs * residual, np.full((2, count), 0.5 if p == 1 else 0.5 / count)
    for _ in range(100):
        if (products := slacks * prices).sum() < 1e-9 * np.sum(bound):
            break
        weights = prices / slacks
        both, net = weights[0] + weights[1], weights[0] - weights[1]
        solve = solver(gram(basis, 4 * weights[0] * weights[1] / both if p == 1 else both))
        lift = 0.0 if p == 1 else basis @ solve(basis.T @ net)
        wanted = -products
        for is_corrector in False, True:
            aim = prices + wanted / slacks
            excess = pool(aim[0] + aim[1]) - 1
            move = basis @ solve(basis.T @ (aim[1] - aim[0] + (net * excess / both if p == 1 else 0)))
            rise = (excess + pool(net * move)) / pool(both - net * lift)
            slack_change = rise - signs * (move := move + rise * lift)
            price_change = (wanted - prices * slack_change) / slacks
            primal = 1 / max(1, (-slack_change / slacks).max() / 0.995)
            dual = 1 / max(1, (-price_change / prices).max() / 0.995)
            if not is_corrector:
                left = np.vdot(slacks + primal * slack_change, prices + dual * price_change) / products.sum()
                wanted = left**3 * products.mean() - products - slack_change * price_change
        residual, bound = residual + primal * move, bound + primal * rise
        slacks, prices = slacks + primal * slack_change, prices + dual * price_change
    return target + residual


def highs(target, features, p):
    """The dual linear program, which is the smaller one. Its multipliers are the coefficients."""
    rows, zeros = sparse.csr_array(features.T), np.zeros(features.shape[1])
    settings = {"method": "highs-ipm", "options": {"time_limit": seconds_left()}}
    if p == 1:
        found = optimize.linprog(-target, A_eq=rows, b_eq=zeros, bounds=(-1, 1), **settings)
    else:
        ball, both = np.ones((1, 2 * len(target))), sparse.hstack([rows, -rows])
        found = optimize.linprog(np.r_[-target, target], ball, [1], both, zeros, **settings)
    if not found.success:
        raise TimeoutError
    return features @ -found.eqlin.marginals


def scripts_for(p):
    return (
        {"Mehrotra": mehrotra, "HiGHS": highs}
        if p in (1, np.inf)
        else {"IRLS": reweighted, "L-BFGS-B": lbfgs}
    )
