"""Compiled kernels against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from sklearn_nnss02.svm.kernels.functions import (
    KINDS,
    Kernel,
    dense_sums,
    float32_error,
    kernel_values,
    typed,
)
from sklearn_nnss02.svm.kernels.sparse_rows import sparse_products, sparse_rows
from sklearn_nnss02.svm.qp.hessians import DenseHessian, LowRankHessian

KERNELS = [("rbf", 1), ("sigmoid", 1), *(("poly", degree) for degree in (0, 1, 2, 5))]


@pytest.mark.parametrize(("name", "degree"), KERNELS)
@pytest.mark.parametrize("n_features", [3, 400])
def test_values_sums_and_the_float32_bound(name, degree, n_features):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_t(3, (300, n_features)), rng.normal(size=(300, 2))
    kernel, norms = Kernel(KINDS[name], 1 / n_features, 0.5, degree), np.vecdot(X, X)
    if name == "poly":
        K = (X @ X.T / n_features + 0.5) ** degree
    else:
        K = pairwise_kernels(X, metric=name, filter_params=True, gamma=1 / n_features, coef0=0.5)
    assert_allclose(kernel_values(kernel, X @ X.T, norms, norms), K, rtol=1e-11, atol=1e-13)

    sums = dense_sums(typed(kernel), X, norms, X, norms, weights, np.array([0, 7, 7, 300]))
    expected = [K[:, :7] @ weights[:7], np.zeros((300, 2)), K[:, 7:] @ weights[7:]]
    assert_allclose(sums, expected, rtol=1e-9, atol=1e-11)

    single, single_norms = X.astype(np.float32), norms.astype(np.float32)
    rounded = kernel_values(kernel, single @ single.T, single_norms, single_norms)
    assert np.all(np.abs(rounded - K) <= np.outer(*float32_error(kernel, norms, n_features)))


def test_sparse_products():
    A, B = (sparse.random_array((n, 200), density=0.02, rng=n, format="csr") for n in (70, 45))
    assert_allclose(sparse_products(sparse_rows(A), sparse_rows(B)), (A @ B.T).toarray())


def test_hessians_solve_with_a_diagonal_of_any_scale():
    rng = np.random.default_rng(0)
    F, b, diagonal = rng.normal(size=(200, 6)), rng.normal(size=200), rng.uniform(1, 1e6, 200)
    diagonal[:5] = 1e-14
    expected = np.linalg.solve(F @ F.T + np.diag(diagonal), b)
    for hessian in (DenseHessian(F @ F.T), LowRankHessian(F)):
        assert_allclose(hessian.solver(diagonal)(b), expected, rtol=1e-8)
