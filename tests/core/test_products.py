"""Each compiled product against NumPy's."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_nnss02._core import products
from sklearn_nnss02._core.affine import affine, map_affine
from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.simd import VECTOR_BYTES, scatter_row
from sklearn_nnss02._core.tiles import map_tiles

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.mark.parametrize(("narrow", "dtype"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
def test_product_of_every_overhang_writes_only_its_output(narrow, dtype):
    rng = np.random.default_rng(0)
    for n_rows, n_in, n_out in product((1, 2, 3, 8, 11, 17), (1, 7), (1, 5, 16, 17, 33, 48, 101)):
        left, right = rng.integers(-9, 9, (n_rows, n_in)), rng.integers(-9, 9, (n_in, n_out))
        bias, buffer = np.arange(n_out, dtype=dtype), np.full((n_rows + 2, n_out), 777, dtype)
        factors, out = (left.astype(narrow), right.astype(dtype), bias), buffer[1:-1]
        products.apply_weights(*factors, out)
        assert_array_equal(out, left @ right + bias)
        products.multiply(left.astype(dtype), right.astype(narrow), bias[:0], out)
        assert_array_equal(out, left @ right)
        if n_out >= 48:
            products.multiply_packed(*factors, out, np.empty(48 * n_in, dtype))
            assert_array_equal(out, left @ right + bias)
        assert (buffer[[0, -1]] == 777).all()


@jit
def inner_products(rows, others, out):
    products.inner_products(rows, others, out)


@pytest.mark.parametrize(("narrow", "dtype"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
def test_inner_products_whichever_factor_is_turned(narrow, dtype):
    rng = np.random.default_rng(0)
    for n_rows, depth, n_others in product((1, 2, 9, 25, 50), (1, 7, 70), (1, 3, 13, 49, 130)):
        rows, others = rng.integers(-9, 9, (n_rows, depth)), rng.integers(-9, 9, (n_others, depth))
        buffer = np.full((n_rows + 2, n_others), 777, dtype)
        inner_products(rows.astype(dtype), others.astype(narrow), buffer[1:-1])
        assert_array_equal(buffer[1:-1], rows @ others.T)
        assert (buffer[[0, -1]] == 777).all()


@DTYPES
@pytest.mark.parametrize("shape", [(1, 9), (7, 30), (8, 8), (9, 23), (40, 17)])
def test_transpose(shape, dtype):
    source = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    target = np.empty(shape[::-1], dtype)
    products.transpose(source, target)
    assert_array_equal(target, source.T)


@jit
def add_rows(matrix, rows, factors, out):
    products.add_rows(matrix, rows, factors, out)


@pytest.mark.parametrize("count", range(10))
def test_add_rows(count):
    rng = np.random.default_rng(count)
    matrix, rows, factors = rng.normal(size=(6, 21)), rng.integers(6, size=count), rng.random(count)
    out = np.ones(19)
    add_rows(matrix, rows, factors, out)
    assert_allclose(out, 1 + factors @ matrix[rows, :19])


@jit
def scatter(factors, indices, matrix, out):
    scatter_row(factors, indices, 0, len(factors), matrix, 1, out)


@DTYPES
@pytest.mark.parametrize("width", [2, 8, 11, 35])
def test_scatter_row(width, dtype):
    matrix = np.arange(3 * width, dtype=dtype).reshape(3, width)
    factors, indices = np.array([2, 3, 5], dtype), np.array([3, 0, 3], np.uint32)
    memory = np.ones(4 * width + VECTOR_BYTES, dtype)
    out = memory[: 4 * width].reshape(4, width)
    scatter(factors, indices, matrix, out)
    assert_array_equal(out, 1 + np.outer([3, 0, 0, 7], matrix[1]))
    assert (memory[out.size :] == 1).all()


@DTYPES
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(3, 4, 2), (9000, 70, 1), (5000, 30, 7), (600, 600, 40)])
def test_affine_on_every_route(shape, form, dtype):
    (n_rows, n_in, n_out), rng = shape, np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_in)).astype(dtype)
    weights, bias = rng.normal(size=(n_in, n_out)), rng.normal(size=n_out)
    expected = X @ weights + bias
    assert_allclose(map_affine(lambda _, out: out, form(X), weights.T, bias), expected, atol=1e-12)
    rounded = affine(form(X), weights.astype(np.float32), bias.astype(np.float32))
    assert rounded.dtype == np.float32
    assert_allclose(rounded, expected, atol=2e-4)


@pytest.mark.parametrize("n_rows", [1, 10, 11, 21, 99])
@pytest.mark.parametrize("is_long", [False, True])
def test_tiles_are_no_higher_than_asked_and_keep_their_order(n_rows, is_long):
    def doubled(rows):
        assert 0 < len(rows) <= 10
        return 2 * rows

    X = np.arange(3 * n_rows).reshape(n_rows, 3)
    assert_array_equal(map_tiles(doubled, X, 10, is_long, n_jobs=2), 2 * X)
