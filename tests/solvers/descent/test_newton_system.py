import numpy as np
import pytest
from scipy import sparse

from lpmdp._numerics.cholesky import banded_form, cholesky_solver
from lpmdp.solvers.descent.newton_system import newton_step


def shuffled_chain(size, rng):
    order = rng.permutation(size)
    return sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size)).tocsr()[order][
        :, order
    ]


def expander(size, rng):
    """Its rows differ so much in size that conjugate gradients do not converge."""
    links = sparse.random_array((3 * size, size), density=3 / size, rng=rng, format="csr")
    return sparse.csr_array(links.T @ sparse.diags_array(10 ** rng.uniform(-8, 0, 3 * size)) @ links)


@pytest.mark.parametrize(
    ("make", "size", "is_banded"),
    [
        (shuffled_chain, 50, True),
        (shuffled_chain, 5000, True),
        (expander, 600, False),
        (expander, 1300, False),
    ],
)
def test_sparse_systems_are_solved_whatever_their_pattern(make, size, is_banded):
    rng = np.random.default_rng(0)
    matrix, shift, answer = make(size, rng), rng.uniform(1e-9, 2e-9, size), rng.random(size)
    right = matrix @ answer + shift * answer
    assert (banded_form(matrix) is not None) == is_banded
    assert cholesky_solver(matrix, shift)(right) == pytest.approx(answer, abs=1e-4)


@pytest.mark.parametrize("size", [5, 300])
def test_an_indefinite_hessian_has_no_factor_and_still_gives_descent(size):
    rng = np.random.default_rng(0)
    matrix, gradient = shuffled_chain(size, rng) - 0.77 * sparse.eye_array(size), rng.random(size)
    assert cholesky_solver(matrix, 0.0) is None
    assert gradient @ newton_step(gradient, matrix) < 0
