"""Inputs that users bring, and the invariances that a fit must keep."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.svm import SVC

from sklearn_nnss02 import KernelSVC, KernelSVR
from tests.svm.helpers import classification, regression

pytestmark = pytest.mark.filterwarnings("error")


def test_polynomial_kernel_on_two_huge_points():
    X = [[3, 80000], [4, 80000]]
    model = KernelSVC(kernel="poly", degree=2, gamma="auto").fit(X, [0, 1])
    assert model.predict(X).tolist() == [0, 1]


def test_support_indexes_the_given_rows():
    X = np.arange(5.0)[:, None]
    model = KernelSVC(kernel="linear").fit(X, [0, 0, 0, 1, 1], [0, 1, 1, 1, 1])
    assert model.support_.tolist() == [2, 3]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("far", [100, 1e30])
def test_a_row_without_weight_has_no_effect(container, far):
    X, y = container(np.array([[0], [1], [2], [3], [far]], float)), np.array([0, 0, 1, 1, 1])
    weighted, dropped = KernelSVC().fit(X, y, [1, 1, 1, 1, 0]), KernelSVC().fit(X[:4], y[:4])
    assert_allclose(weighted.decision_function(X[:4]), dropped.decision_function(X[:4]))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_without_weight_is_never_predicted(container, kernel, absent):
    X, y = classification(900, 3)
    model = KernelSVC(kernel=kernel).fit(container(X), y, y != absent)
    assert set(model.predict(container(X))) == {0, 1, 2} - {absent}
    assert model.decision_function(container(X)).shape == (900, 3)
    assert model.n_support_[absent] == 0


def test_weight_on_one_class_only_is_refused():
    X, y = classification(30)
    with pytest.raises(ValueError, match="Two or more classes"):
        KernelSVC().fit(X, y, y)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "options", [{"C": 1000}, {"kernel": "poly"}, {"kernel": "sigmoid"}], ids=str
)
def test_predict_is_the_argmax_even_on_the_boundary(n_classes, options):
    X, y = classification(600, n_classes, class_sep=0.3)
    model = KernelSVC(**options).fit(X, y)
    labels = model.predict(X)
    near, far = X[labels == labels[0]][:60], X[labels != labels[0]][:60]
    far = far[: len(near)]
    near = near[: len(far)]
    for _ in range(28):  # bisect to well within float32's rounding
        middle = (near + far) / 2
        stays = (model.predict(middle) == labels[0])[:, None]
        near, far = np.where(stays, middle, near), np.where(stays, far, middle)
    rows = np.vstack([near, far, X, 1e3 * X, X + 0.5])
    scores = model.decision_function(rows)
    assert_array_equal(model.predict(rows), scores > 0 if n_classes == 2 else scores.argmax(axis=1))


def test_calibration_and_threshold_tuning_on_a_rare_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40))
    y = X[:, :4].sum(axis=1) / 2 + 1.7 * rng.normal(size=len(X)) > 3.1
    calibrated = CalibratedClassifierCV(KernelSVC(), ensemble=False, cv=3).fit(X[:2000], y[:2000])
    assert calibrated.predict_proba(X[2000:])[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)
    tuned = TunedThresholdClassifierCV(KernelSVC(), cv=3).fit(X[:2000], y[:2000])
    assert tuned.best_score_ > 0.55


@pytest.mark.parametrize(
    ("n", "n_classes", "n_features"), [(5000, 2, 8), (3000, 2, 90), (1500, 4, 8)]
)
def test_threads_do_not_change_the_model(n, n_classes, n_features):
    X, y = classification(n, n_classes, n_features)
    one, three = (KernelSVC(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert_array_equal(one.decision_function(X), three.decision_function(X))


def test_row_order_and_label_names_do_not_matter():
    X, y = classification(300, 3)
    order, names = np.random.default_rng(0).permutation(300), np.array(["c", "b", "a"])
    expected = KernelSVC(tol=1e-9).fit(X, y).decision_function(X)
    renamed = KernelSVC(tol=1e-9).fit(X[order], names[y[order]])
    assert_allclose(renamed.decision_function(X)[:, ::-1], expected, atol=1e-7)


@pytest.mark.parametrize(("offset", "factor"), [(1e8, 1), (0, 1e100), (0, 1e-100), (0, 1e-20)])
def test_offsets_and_scales(offset, factor):
    X, y = classification(900)
    X = X - X.mean(axis=0)
    plain, moved = KernelSVC(tol=1e-6).fit(X, y), KernelSVC(tol=1e-6).fit(X * factor + offset, y)
    assert_allclose(
        moved.decision_function(X * factor + offset), plain.decision_function(X), atol=1e-4
    )
    assert_array_equal(moved.predict(X * factor + offset), plain.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_offsets_in_a_regression(kernel):
    X, y = regression()
    options = {"kernel": kernel, "gamma": 0.2, "tol": 1e-6}
    moved = KernelSVR(**options).fit(X + 1e7, y + 1e9).predict(X + 1e7) - 1e9
    assert_allclose(moved, KernelSVR(**options).fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "cvxopt"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("value", [0, 0.1])
def test_constant_data_predicts_the_majority_or_the_median(solver, kernel, value):
    X, options = np.full((101, 3), value), {"kernel": kernel, "solver": solver}
    assert KernelSVC(**options).fit(X, np.arange(101) > 30).predict(X).all()
    assert_allclose(KernelSVR(**options).fit(X, np.arange(101.0) ** 2).predict(X), 2500, atol=0.11)


@pytest.mark.parametrize("solver", ["auto", "cvxopt"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n", [1, 50])
def test_a_regressor_needs_no_support_vectors(solver, kernel, n):
    X = regression(n)[0]
    model = KernelSVR(kernel=kernel, solver=solver).fit(X, np.full(n, 7))
    assert model.n_support_ == 0
    assert_allclose(model.predict(X), 7)


@pytest.mark.parametrize(("kernel", "sentinel"), [("rbf", 1e13), ("poly", 1e3)])
def test_one_outlier_leaves_the_other_rows_alone(kernel, sentinel):
    X, y = classification(400)
    X[0, 0] = sentinel
    ours, theirs = (kind(kernel=kernel, gamma=0.2).fit(X, y) for kind in (KernelSVC, SVC))
    assert np.mean(ours.predict(X[1:]) == theirs.predict(X[1:])) > 0.99


def test_overflow_is_an_error():
    X, y = classification(100)
    for options, factor in [({}, 1e200), ({"kernel": "poly", "gamma": 1, "degree": 9}, 1e30)]:
        with pytest.raises(ValueError, match="overflows"):
            KernelSVC(**options).fit(X * factor, y)
    with pytest.raises(ValueError, match="overflows"):
        KernelSVC(kernel="poly").fit(X, y).predict(X * 1e150)


def test_duplicate_sparse_entries_are_summed_and_left_alone():
    X = sparse.csr_array(([1.0, 2, 5, 1, 1], [0, 0, 1, 1, 0], [0, 2, 3, 5]), shape=(3, 2))
    model = KernelSVC().fit(X, [0, 1, 1])
    expected = KernelSVC().fit(X.toarray(), [0, 1, 1]).decision_function(X.toarray())
    assert_allclose(model.decision_function(X), expected)
    assert X.nnz == 5


def test_a_fitted_model_ignores_later_parameters_and_survives_pickle():
    X, y = classification(100, 3)
    model = KernelSVC(kernel="linear").fit(X, y).set_params(kernel="rbf").fit(X, y)
    expected = model.decision_function(X)
    assert not hasattr(model, "coef_")
    model.set_params(gamma=5, degree=2)
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), expected)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_memory_stays_near_the_cache_size(container):
    X, y = classification(12_000, flip_y=0)
    X = container(X)
    if sparse.issparse(X):
        X.resize(12_000, 100_000)
    model = KernelSVC(cache_size=4, gamma=0.1, n_jobs=1).fit(X, y)
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6


def test_more_classes_than_memory_allows_are_refused():
    y = np.arange(1_000_000) // 2
    with pytest.raises(MemoryError, match=r"500,000 classes needs .* GB"):
        KernelSVC().fit(y[:, None], y)


@pytest.mark.parametrize("labels", [[3, 5, 9], ["a", "b", "c"], [0.0, 1.0, 2.0]])
def test_score_is_the_accuracy(labels):
    X, y = classification(200, 3)
    y, weight = np.array(labels)[y], np.arange(200)
    model = KernelSVC().fit(X, y)
    hits = model.predict(X) == y
    assert model.score(X, y) == model.score(X, y[:, None]) == hits.mean() < 1
    assert model.score(X, y, weight) == pytest.approx(np.average(hits, weights=weight))
    with pytest.raises(ValueError, match="inconsistent"):
        model.score(X, y[:1])


@pytest.mark.parametrize("options", [{}, {"solver": "cvxopt", "kernel": "poly"}], ids=str)
def test_ctrl_c_ends_a_long_fit_and_leaves_no_model(options, interrupt_after):
    X, y = classification(200_000, flip_y=0.5)
    model = KernelSVC(C=1000, **options)
    with pytest.warns(ConvergenceWarning):  # compiles, so that the interrupt meets the solver
        KernelSVC(max_iter=5, **options).fit(X[:5000], y[:5000])
    interrupt_after(0.5)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
