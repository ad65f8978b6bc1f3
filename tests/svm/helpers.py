"""Data, and optimality checks that use only an estimator's public attributes."""

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics.pairwise import pairwise_kernels


def classification(n=400, n_classes=2, n_features=8, seed=0, **options):
    options = {"n_informative": 5, "n_redundant": 0, "flip_y": 0.05, **options}
    return make_classification(n, n_features, n_classes=n_classes, random_state=seed, **options)


def regression(n=300, seed=0):
    X, y = make_friedman1(n, 6, noise=1, random_state=seed)
    return 3 * (X - 0.5), y / 4


def kernel_matrix(model, A, B):
    options = {"gamma": model.gamma_, "degree": model.degree, "coef0": model.coef0}
    return pairwise_kernels(A, B, metric=model.kernel, filter_params=True, **options)


def kkt_violation(model, X, y, sample_weight=1.0):
    """Return the most by which a binary classifier or a regressor breaks the KKT conditions."""
    C = model.C if model.alpha is None else (1 / model.alpha if model.alpha else np.inf)
    cost, epsilon = C * sample_weight * np.ones(len(y)), getattr(model, "epsilon", 0)
    lower, upper, target = -cost, cost, y
    if hasattr(model, "classes_"):
        target = np.where(y == model.classes_[1], 1, -1)
        lower, upper = np.where(target > 0, 0, -cost), np.where(target > 0, cost, 0)
    beta = np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    assert np.all((lower <= beta) & (beta <= upper))
    assert not model.fit_intercept or abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    error = target - kernel_matrix(model, X, X[model.support_]) @ model.dual_coef_[0]
    error -= model.intercept_[0]
    rise = (error - np.where(beta >= 0, epsilon, -epsilon))[beta < upper]
    fall = (error - np.where(beta > 0, epsilon, -epsilon))[beta > lower]
    return rise.max(initial=0) - fall.min(initial=0)
