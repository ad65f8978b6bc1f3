"""Invariances and awkward inputs, for every estimator of the family."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

import sklearn_nnss02.prototypes as family
from sklearn_nnss02 import GLVQ, GMLVQ, GRLVQ, LGMLVQ, SelfOrganizingMap


@pytest.fixture(params=family.__all__)
def estimator(request):
    estimator = getattr(family, request.param)()
    return estimator.set_params(**{"random_state": 0} if hasattr(estimator, "random_state") else {})


def output(estimator, X):
    return getattr(estimator, "predict_proba", estimator.predict)(X)


@pytest.mark.parametrize("cls", [GLVQ, GRLVQ, GMLVQ, LGMLVQ])
def test_lbfgs_ignores_row_order_and_class_names_and_repeats_weighted_rows(cls, wine):
    X, X_test, y, _ = wine
    rng = np.random.default_rng(0)
    order, weights = rng.permutation(len(X)), rng.integers(4, size=len(X))
    expected = cls().fit(X, y, weights).predict_proba(X_test)
    shuffled = cls().fit(X[order], y[order], weights[order])
    repeated = cls().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(shuffled.predict_proba(X_test), expected, atol=1e-6)
    assert_allclose(repeated.predict_proba(X_test), expected, atol=1e-6)
    assert_allclose(cls().fit(X, -y, weights).predict_proba(X_test)[:, ::-1], expected, atol=1e-6)


def test_threads_do_not_change_the_model(estimator):
    X, y = make_classification(12_000, 30, n_informative=6, n_classes=4, random_state=0)
    estimator.set_params(**{"max_iter": 1} if hasattr(estimator, "max_iter") else {})
    estimator.set_params(**{"max_prototypes": 8} if hasattr(estimator, "max_prototypes") else {})
    with threadpool_limits(1):
        expected = output(clone(estimator).fit(X, y), X)
    with threadpool_limits(2):
        assert_array_equal(output(clone(estimator).fit(X, y), X), expected)
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        for fitted in pool.map(lambda _: clone(estimator).fit(X, y), range(2)):
            assert_array_equal(output(fitted, X), expected)


def frozen(X):
    X = X.astype(float)
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        frozen,
        np.asfortranarray,
        np.float32,
        np.uint8,
        sparse.csc_array,
        lambda X: X.astype(float).repeat(2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: pl.DataFrame(X, orient="row"),
    ],
)
def test_containers_give_the_same_model(estimator, convert, iris):
    X, y = np.rint(10 * iris[0]).astype(int), iris[1]
    expected = output(clone(estimator).fit(X.astype(float), y), X)
    assert_allclose(output(estimator.fit(convert(X), y), convert(X)), expected, atol=1e-9)


def test_nulls_in_frames_are_missing_values(estimator, iris):
    X, y = iris
    X[::7, 2] = np.nan
    expected = output(clone(estimator).fit(X, y), X)
    for frame in pd.DataFrame(X).astype("Float64"), pl.DataFrame(X, orient="row").fill_nan(None):
        assert_allclose(output(estimator.fit(frame, y), frame), expected, atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e12)])
def test_extreme_scales_and_offsets(estimator, scale, offset, iris):
    X, y = iris[0] * scale + offset, iris[1]
    estimator.fit(X, y)
    if isinstance(estimator, SelfOrganizingMap):
        assert 0 < estimator.quantization_error(X) < 0.2 * scale
    else:
        assert estimator.score(X, y) > 0.94


@pytest.mark.filterwarnings("error")
def test_odd_columns_and_wild_rows_give_finite_results(estimator, iris):
    X, y = iris
    for odd in np.hstack([X, X]), X.mean(axis=0) < X, X[:, :1], np.zeros_like(X), X * np.nan:
        assert np.isfinite(output(estimator.fit(odd, y), odd)).all()
    assert np.isfinite(output(estimator.fit(X, y), [[1e300, -1e300, 0, 0]])).all()
    with pytest.raises(ValueError, match="infinity"):
        estimator.predict([[np.inf, 0, 0, 0]])


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_extreme_weights(estimator, weight, iris):
    X, y = iris
    expected = clone(estimator).fit(X, y).predict(X)
    assert np.mean(estimator.fit(X, y, np.full(len(y), weight)).predict(X) == expected) > 0.97


def test_a_scale_whose_squares_overflow_is_refused_unless_standardised(iris):
    with pytest.raises(ValueError, match="standardize=True"):
        GRLVQ(standardize=False).fit(iris[0] * 1e200, iris[1])


def test_jobs_beyond_memory_are_refused():
    wide = sparse.eye_array(10**6, 10**7, format="csr")
    with pytest.raises(MemoryError, match="partial_fit"):
        GRLVQ().fit(wide, np.arange(10**6) % 2)
    with pytest.raises(MemoryError, match="Lower n_components"):
        GMLVQ(n_components=10**5).fit(np.random.default_rng(0).random((4, 10**5)), [0, 1, 0, 1])
    with pytest.raises(MemoryError, match="fewer units"):
        SelfOrganizingMap((10**6, 10**6)).fit([[0.0], [1.0]])


def test_saving(estimator, iris):
    X, y = iris
    expected = output(estimator.fit(X, y.astype(str)), X)
    saved = skops.io.dumps(estimator)
    types = skops.io.get_untrusted_types(data=saved)
    assert all(name.startswith("sklearn_nnss02") for name in types)
    for copy in pickle.loads(pickle.dumps(estimator)), skops.io.loads(saved, trusted=types):
        assert_array_equal(output(copy, X), expected)


@pytest.mark.parametrize("offset", [0, 1e12])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_a_large_transform_equals_its_definition(offset, form):
    X, y = make_classification(30_000, 12, random_state=0)
    X += offset
    model = GMLVQ(random_state=0).fit(X[:200], y[:200])
    X[29_000, 3] = np.nan
    expected = np.nan_to_num((X - model.mean_) / model.scale_) @ model.components_.T
    assert_allclose(model.transform(form(X)), expected, atol=1e-11)
