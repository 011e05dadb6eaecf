import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from lpmdp import examples, features
from lpmdp._numerics.gram import weighted_gram
from lpmdp._numerics.matrices import ALL, dense


@given(st.integers(0, 999), st.sampled_from([0.003, 0.05, 0.6]), st.booleans(), st.booleans(), st.booleans())
def test_every_route_gives_the_plain_product(seed, density, is_sparse, signed, some):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array(rng.integers(1, [1500, 400]), density=density, rng=rng, format="csr")
    rows = np.flatnonzero(rng.random(matrix.shape[0]) < 0.5) if some else ALL
    part = matrix.toarray()[rows]
    weights = rng.random(len(part)) - 0.5 * signed
    found = weighted_gram(matrix if is_sparse else matrix.toarray(), weights, rows)
    np.testing.assert_allclose(dense(found), part.T @ np.diag(weights) @ part, atol=1e-11)


def test_many_local_features_give_a_sparse_product():
    matrix = features.tiles(examples.mountain_car(60), 12)
    assert sparse.issparse(weighted_gram(matrix, np.ones(matrix.shape[0])))


def test_single_precision_weights_give_seven_digits():
    matrix, weights = np.random.default_rng(0).random((900, 60)), np.linspace(1, 2, 900)
    assert weighted_gram(matrix, np.float32(weights)) == pytest.approx(matrix.T * weights @ matrix, rel=1e-5)
