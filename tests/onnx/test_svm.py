import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_nnss02 import KernelSVC, KernelSVR
from tests.onnx.helpers import assert_same_regressor, classes, run, targets

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "poly", "degree": 5, "coef0": 1},
    {"kernel": "poly", "degree": 3},
    {"kernel": "sigmoid", "gamma": 0.02, "coef0": -0.5},
]


def assert_same_machine(model, X, atol):
    labels, scores = run(model, X)
    expected = model.decision_function(X.astype(float))
    expected = np.column_stack([-expected, expected]) if expected.ndim == 1 else expected
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(scores, expected, rtol=atol, atol=atol)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_classifier(kernel, n_classes, fit_intercept):
    X, y = classes(n_classes, np.float64)
    assert_same_machine(KernelSVC(fit_intercept=fit_intercept, **kernel).fit(X, y), X, 1e-10)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-5), (np.float64, 1e-10)])
def test_regressor(kernel, dtype, atol):
    X, y = targets(dtype=dtype)
    assert_same_regressor(KernelSVR(**kernel).fit(X, y), X, atol)


def test_tied_votes_are_broken_as_in_predict():
    X, y = classes(5)
    new = np.random.default_rng(0).normal(size=(1000, 6)).astype(np.float32)
    models = [KernelSVC(break_ties=rule).fit(X, y) for rule in (True, False)]
    assert (models[0].predict(new) != models[1].predict(new)).any()
    for model in models:
        assert_same_machine(model, new, 1e-6)


def test_one_score_for_each_pair():
    X, y = classes(4)
    assert_same_machine(KernelSVC(decision_function_shape="ovo").fit(X, y), X, 1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e7)])
def test_offset_data(kernel, dtype, offset):
    X, y = classes(dtype=dtype)
    assert_same_machine(KernelSVC(kernel=kernel).fit(X + offset, y), X + offset, 1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_machine_fitted_on_sparse_rows(kernel):
    X, y = classes()
    X[X < 0] = 0
    assert_same_machine(KernelSVC(kernel=kernel).fit(sparse.csr_array(X), y), X, 1e-6)


def test_class_without_support_vectors():
    X, y = classes(4)
    model = KernelSVC().fit(X, y, sample_weight=y != 1)
    assert model.n_support_[1] == 0
    assert_same_machine(model, X, 1e-6)


def test_regressor_without_support_vectors():
    X, y = targets()
    model = KernelSVR(epsilon=100).fit(X, y)
    assert len(model.support_) == 0
    assert_same_regressor(model, X)


@pytest.mark.parametrize("kernel", ["precomputed", rbf_kernel])
def test_kernels_outside_the_model_are_refused(kernel):
    X, y = classes()
    K = rbf_kernel(X)
    with pytest.raises(ValueError, match="callable or precomputed kernel"):
        run(KernelSVC(kernel=kernel).fit(K, y), K)


def test_sparse_vectors_too_large_for_a_file_are_refused():
    X = sparse.eye_array(300, 10**6, format="csr")
    model = KernelSVC().fit(X, np.arange(300) % 2)
    with pytest.raises(ValueError, match=r"2\.4 GB"):
        run(model, X[:1].toarray())
