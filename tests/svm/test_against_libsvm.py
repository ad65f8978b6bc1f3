import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.svm import SVC, SVR

from sklearn_nnss02 import KernelSVC, KernelSVR
from tests.svm.helpers import classification, regression

KERNELS = {
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "degree": 3, "coef0": 1},
    "rbf": {"kernel": "rbf", "gamma": "auto"},
    "rbf, large C": {"kernel": "rbf", "C": 30},
    "callable": {"kernel": laplacian_kernel},
}


def assert_same_model(ours, theirs):
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, theirs.fit_status_)
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    if hasattr(ours, "coef_"):
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


@pytest.mark.parametrize("solver", ["smo", "cvxopt"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_classifier(kernel, n_classes, solver):
    X, y = classification(240, n_classes)
    options = {"tol": 1e-8, "class_weight": {0: 2}, **kernel}
    ours = KernelSVC(solver=solver, **options).fit(X, y)
    theirs = SVC(break_ties=True, **options).fit(X, y)
    assert ours.solver_ == solver
    assert_same_model(ours, theirs)
    new = classification(100, seed=1)[0]
    assert_array_equal(ours.predict(new), theirs.predict(new))
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-3)


@pytest.mark.parametrize("solver", ["smo", "cvxopt"])
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_regressor(kernel, solver):
    X, y = regression(150)
    options = {"tol": 1e-8, "epsilon": 0.2, **kernel}
    ours, theirs = KernelSVR(solver=solver, **options).fit(X, y), SVR(**options).fit(X, y)
    assert_same_model(ours, theirs)
    assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1), atol=1e-3)


@pytest.mark.parametrize("options", [{"kernel": "sigmoid", "gamma": 0.01}, {"kernel": "poly"}, {}])
def test_classes_of_mixed_sizes_with_weights(options):
    X, y = classification(1500, 4, weights=[0.5, 0.3, 0.1])
    weight = np.random.default_rng(0).uniform(0.2, 3, len(y))
    options = {"gamma": 0.1, "break_ties": True, **options}
    ours, theirs = (kind(**options).fit(X, y, weight) for kind in (KernelSVC, SVC))
    assert np.mean(ours.predict(X) == theirs.predict(X)) >= 0.998


def test_precomputed_kernel():
    X, y = classification(900, 3, weights=[0.6, 0.2])
    K, new = rbf_kernel(X), rbf_kernel(X[:50] + 0.1, X)
    ours, theirs = (kind(kernel="precomputed", tol=1e-8).fit(K, y) for kind in (KernelSVC, SVC))
    assert_same_model(ours, theirs)
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-4)


def test_callable_kernel_on_strings():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    words, y = ["abc", "abd", "acd", "xyz", "xyw", "wzx"], [0, 0, 0, 1, 1, 1]
    model = KernelSVC(kernel=shared_letters).fit(words, y)
    assert model.predict(["bcd", "zw"]).tolist() == [0, 1]


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_input(kernel, n_classes):
    X, y = classification(500, n_classes, 30)
    X[np.abs(X) < 1.2] = 0
    X[:3] = 0
    ours = KernelSVC(kernel=kernel, tol=1e-7).fit(sparse.csr_array(X), y)
    expected = SVC(kernel=kernel, tol=1e-7).fit(X, y).decision_function(X)
    assert sparse.issparse(ours.support_vectors_)
    for rows in (X, sparse.csr_array(X), sparse.csc_matrix(X)):
        assert_allclose(ours.decision_function(rows), expected, atol=1e-4)
    dense = KernelSVC(kernel=kernel, tol=1e-7).fit(X, y)
    assert_allclose(dense.decision_function(sparse.csr_array(X)), expected, atol=1e-4)


def test_votes_alone_decide_without_break_ties():
    X, y = classification(300, 5, class_sep=0.3)
    new = classification(2000, seed=1)[0]
    ours, theirs = (kind(break_ties=False, tol=1e-8).fit(X, y) for kind in (KernelSVC, SVC))
    assert_array_equal(ours.predict(new), theirs.predict(new))
