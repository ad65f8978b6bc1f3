"""Predictions in float32, against the kernel expansion written out in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nnss02 import KernelSVC, KernelSVR
from tests.svm.helpers import classification, kernel_matrix


def written_out(model, X):
    vectors = model.support_vectors_.astype(float)
    origin = vectors[0] * (model.kernel == "rbf")
    return (
        kernel_matrix(model, X - origin, vectors - origin) @ model.dual_coef_[0] + model.intercept_
    )


def values(model, X):
    return model.predict(X) if isinstance(model, KernelSVR) else model.decision_function(X)


@pytest.mark.parametrize("kind", [KernelSVC, KernelSVR])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [4, 900])
@pytest.mark.parametrize(
    ("offset", "options"),
    [
        (0, {}),
        (0.9, {}),
        (1e4, {}),
        (0, {"gamma": 1e-6}),
        (0, {"C": 1e4}),
        (0, {"tol": 1e-7}),
        (0.5, {"kernel": "poly", "C": 0.1}),
        (0, {"kernel": "sigmoid"}),
    ],
    ids=str,
)
def test_rounding_stays_within_tol(kind, dtype, n_features, offset, options):
    X, y = classification(1800, n_features=900 if n_features > 4 else 8, flip_y=0.3)
    X = (X[:, :n_features] + offset).astype(dtype)
    model = kind(**options).fit(X[:900], y[:900])
    assert model.support_vectors_.dtype == dtype
    for rows in X[:1], X[:7], X[:200], np.vstack([X, 30 * X[:5]]):
        rows = rows.astype(np.float32)
        expected = written_out(model, rows.astype(float))
        assert_allclose(values(model, rows), expected, rtol=1e-9, atol=model.tol)
        assert_allclose(values(model, rows.astype(float)), expected, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_float32_values_agree_with_the_labels_on_the_boundary(n_classes):
    X, y = classification(900, n_classes, n_features=40)
    model = KernelSVC().fit(X.astype(np.float32), y)
    labels = model.predict(X)
    near, far = X[labels == 0][:100], X[labels == 1][:100]
    for _ in range(24):
        middle = (near + far) / 2
        stays = (model.predict(middle) == 0)[:, None]
        near, far = np.where(stays, middle, near), np.where(stays, far, middle)
    rows = np.vstack([near, far, X]).astype(np.float32)
    scores, exact = model.decision_function(rows), model.predict(rows.astype(float))
    assert_array_equal(scores > 0 if n_classes == 2 else scores.argmax(axis=1), exact)
    assert_array_equal(model.predict(rows), exact)


def test_float32_data_gives_the_model_of_its_float64_copy():
    X, y = classification(500, n_features=30)
    rounded, exact = (KernelSVC().fit(X.astype("f").astype(dtype), y) for dtype in "fd")
    assert_allclose(rounded.decision_function(X), exact.decision_function(X), atol=1e-9)


def test_a_machine_without_support_vectors_predicts_its_bias():
    model = KernelSVR(epsilon=9).fit(np.eye(3, dtype=np.float32), [1, 2, 3])
    assert_array_equal(model.predict(np.ones((400_000, 3), np.float32)), 2)


@pytest.mark.parametrize("kernel", ["rbf", "sigmoid", "poly", "linear"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_value_among_many_rows_is_named(kernel, bad):
    X, y = classification(1500, n_features=30, flip_y=0.3)
    X = X.astype(np.float32)
    models = KernelSVC(kernel=kernel).fit(X, y), KernelSVR(kernel=kernel).fit(X, y)
    X[1234, 5] = bad
    for method in models[0].predict, models[0].decision_function, models[1].predict:
        with pytest.raises(ValueError, match="NaN" if np.isnan(bad) else "infinity"):
            method(X)
