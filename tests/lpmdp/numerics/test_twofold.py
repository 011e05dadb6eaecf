from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from lpmdp._numerics.twofold import Twofold, precise_product


def exact(vector):
    return [Fraction(high) + Fraction(low) for high, low in zip(vector.high, vector.low, strict=True)]


def encloses(found, truth):
    return all(abs(a - b) <= error for a, b, error in zip(exact(found), truth, found.error, strict=True))


def wild(rng, *shape):
    return rng.standard_normal(shape) * 10.0 ** rng.integers(-20, 20, shape)


@given(st.integers(0, 9999), st.sampled_from([np.asarray, sparse.csr_array]), st.booleans())
def test_products_are_enclosed_to_twice_the_precision(seed, form, with_low):
    rng = np.random.default_rng(seed)
    matrix, vector = wild(rng, 12, 6) * (rng.random((12, 6)) < 0.5), Twofold.of(wild(rng, 6))
    vector = (vector + with_low * 1e-17 * vector.high * rng.random(6)).taken_as_exact()
    found = precise_product(form(matrix), vector)
    assert encloses(found, [sum(map(Fraction.__mul__, map(Fraction, row), exact(vector))) for row in matrix])
    assert (found.error <= 1e-29 * (np.abs(matrix) @ np.abs(vector.high))).all()


@given(st.integers(0, 9999))
def test_sums_and_multiples_are_enclosed(seed):
    first, second, third = wild(np.random.default_rng(seed), 3, 20)
    found = (Twofold.of(first) + second).times(0.1) - third
    parts = zip(*(map(Fraction, part) for part in (first, second, third)), strict=True)
    assert encloses(found, [(a + b) * Fraction(0.1) - c for a, b, c in parts])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_product_in_many_chunks_keeps_what_floats_lose(form):
    small = np.arange(30_000.0)
    matrix = np.c_[np.full(30_000, 1e30), small, np.full(30_000, -1e30)]
    assert np.array_equal(precise_product(form(matrix), np.ones(3)).high, small)
