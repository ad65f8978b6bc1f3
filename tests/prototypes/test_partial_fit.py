import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from sklearn_nnss02 import GMLVQ, GRLVQ, LGMLVQ, DynamicLVQ


def stream(model, X, y, size, n_passes=1):
    for start in [*range(0, len(X), size)] * n_passes:
        model.partial_fit(X[start : start + size], y[start : start + size], classes=np.unique(y))
    return model


@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize("by_class", [False, True], ids=["mixed", "one class at a time"])
def test_a_stream_reaches_a_good_model(model, wine, size, by_class):
    X, X_test, y, y_test = wine
    order = np.argsort(y) if by_class else np.arange(len(y))
    stream(model, X[order], y[order], size, n_passes=2)
    assert model.score(X_test, y_test) > 0.85
    assert_allclose(model.scale_, X.std(axis=0))
    assert_allclose(model.class_prior_, np.bincount(y) / len(y))


def test_continues_from_fit_without_touching_its_arrays(model, wine):
    X, _, y, _ = wine
    earlier = model.fit(X, y).prototypes_, model.relevances_
    copies = [array.copy() for array in earlier]
    model.partial_fit(X[:30], y[:30])
    assert 0 < np.abs((model.prototypes_ - copies[0]) / model.scale_).max() < 1
    for array, copy in zip(earlier, copies, strict=True):
        assert_allclose(array, copy, rtol=0)
    assert_allclose(model.fit(X, y).prototypes_, clone(model).fit(X, y).prototypes_)


@pytest.mark.parametrize(
    "model", [GRLVQ(), GMLVQ(), GMLVQ(n_components=1), LGMLVQ(classwise=False)], ids=repr
)
def test_a_column_that_was_constant_at_first_gains_relevance(model):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    X[:100, 1] = 0
    stream(
        model.set_params(random_state=0, relevance_learning_rate=0.02),
        X,
        (X[:, 1] + 0.1 * X[:, 0] > 0).astype(int),
        100,
    )
    assert model.relevances_[1] > 0.35


def test_a_rare_class_in_a_stream(rare):
    X, X_test, y, y_test = rare
    proba = stream(GRLVQ(random_state=0), X, y, 200).predict_proba(X_test)[:, 1]
    assert roc_auc_score(y_test, proba) > 0.72
    assert abs(proba.mean() - y.mean()) < 0.02


def test_dynamic_lvq_grows_in_a_stream():
    X, y = make_circles(2000, noise=0.05, factor=0.5, random_state=0)
    assert stream(DynamicLVQ(random_state=0), X, y, 100).score(X, y) > 0.9


def test_classes_are_checked(iris):
    with pytest.raises(ValueError, match="classes must be passed"):
        GRLVQ().partial_fit(*iris)
    with pytest.raises(ValueError, match="label 2, which is not among"):
        GRLVQ().partial_fit(*iris, classes=[0, 1])
    with pytest.raises(ValueError, match="differs from the earlier"):
        GRLVQ().fit(*iris).partial_fit(*iris, classes=[0, 1, 2, 3])


def test_a_batch_of_classes_without_weight_is_skipped(model, iris):
    X, y = iris
    model.set_params(class_weight={0: 0, 1: 1, 2: 1}).partial_fit(X[:50], y[:50], classes=[0, 1, 2])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.partial_fit(X[50:], y[50:]).predict_proba(X)
    assert model.score(X[50:], y[50:]) > 0.75
    assert_allclose(model.partial_fit(X[:50], y[:50]).predict_proba(X), before, rtol=0)
    with pytest.raises(ValueError, match="zero weight to the class of every row"):
        model.set_params(class_weight={0: 0, 1: 0, 2: 1}).fit(X, y, sample_weight=y < 2)


def test_a_matrix_of_limited_rank_learns_from_the_first_batch(wine):
    X, _, y, _ = wine
    model = GMLVQ(n_components=2, random_state=0)
    fixed = clone(model).set_params(relevance_learning_rate=0)
    moved = stream(model, X, y, len(X)).omega_ - stream(fixed, X, y, len(X)).omega_
    assert np.abs(moved).max() > 1e-4
