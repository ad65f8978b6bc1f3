"""One seeded instance of every public estimator of tables, and data that suits it."""

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

import sklearn_nnss02
from sklearn_nnss02 import PruningCallback


def seeded(kind):
    estimator = kind()
    return estimator.set_params(
        **{"random_state": 0} if "random_state" in estimator.get_params() else {}
    )


ESTIMATORS = [
    seeded(kind)
    for kind in (getattr(sklearn_nnss02, name) for name in sklearn_nnss02.__all__)
    if issubclass(kind, BaseEstimator) and not issubclass(kind, PruningCallback)
]


def data_for(estimator, n_rows=90, n_features=4):
    """Three overlapping clusters, on a grid of whole numbers that every dtype holds exactly."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 3
    X = np.rint(rng.normal(8, 1.5, size=(n_rows, n_features)) + 4 * np.eye(3, n_features)[y])
    return X, X[:, 0] - X[:, 1] + rng.normal(size=n_rows) if is_regressor(estimator) else y


def output(estimator, X):
    """Return the most detailed numbers that the estimator gives."""
    for method in ("decision_function", "predict_proba", "transform", "predict"):
        if hasattr(estimator, method):
            return getattr(estimator, method)(X)
    raise AttributeError(estimator)
