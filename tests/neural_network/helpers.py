"""Small seeded problems, and a network written in plain NumPy."""

import numpy as np
import pytest
from scipy.special import expit

ignore_convergence = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FUNCTIONS = {
    "identity": lambda z: z,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
}


def problem(kind, n_rows=120, n_features=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    signal = np.column_stack([X[:, 0] + X[:, 1] ** 2 - 1, X[:, 1] - X[:, 2], X[:, 2] * X[:, 0]])
    signal += 0.3 * rng.normal(size=signal.shape)
    targets = {
        "binary": (signal[:, 0] > 0).astype(int),
        "multiclass": signal.argmax(axis=1),
        "multilabel": (signal > 0).astype(int),
        "regression": signal[:, 0],
        "multioutput": signal,
        "counts": rng.poisson(np.exp(np.tanh(signal[:, 0]) + 1)),
    }
    return X, targets[kind]


def rare_class(seed, n_rows=8000):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 40))
    return X, (X[:, :4].sum(axis=1) / 2 + 1.7 * rng.normal(size=n_rows) > 3.1).astype(int)


def forward(coefs, intercepts, activation, X):
    for coef, intercept in zip(coefs[:-1], intercepts, strict=False):
        X = FUNCTIONS[activation](X @ coef + intercept)
    return X @ coefs[-1] + intercepts[-1]


def flat_weights(model):
    return np.concatenate([array.ravel() for array in (*model.coefs_, *model.intercepts_)])


def central_differences(function, values, step=1e-6):
    """Return the derivatives of `function()` by each of `values`, which it reads."""
    slopes = []
    for i, value in enumerate(values.tolist()):
        values[i] = value + step
        above = function()
        values[i] = value - step
        slopes.append((above - function()) / (2 * step))
        values[i] = value
    return np.array(slopes)
