"""The networks against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network as reference
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from sklearn_nnss02 import MLPClassifier, MLPRegressor
from tests.neural_network.helpers import FUNCTIONS, flat_weights, ignore_convergence, problem

pytestmark = ignore_convergence

COMMON = {
    "hidden_layer_sizes": (9, 5),
    "alpha": 0.1,
    "batch_size": 32,
    "learning_rate_init": 0.01,
    "max_iter": 8,
    "shuffle": False,
    "random_state": 0,
}


def fit_both(kind, X, y, sample_weight=None, **options):
    theirs = getattr(reference, kind.__name__)(**COMMON | options).fit(X, y, sample_weight)
    ours = kind(dtype="float64", **COMMON | options).fit(X, y, sample_weight)
    assert_allclose(flat_weights(ours), flat_weights(theirs), atol=1e-7)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, atol=1e-7)
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, name) == getattr(theirs, name)
    return ours, theirs


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_parameters_and_their_defaults(kind):
    assert getattr(reference, kind.__name__)().get_params().items() <= kind().get_params().items()


@pytest.mark.parametrize("target", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_classifier_takes_the_same_steps(target, activation):
    X, y = problem(target)
    ours, theirs = fit_both(MLPClassifier, X, y, activation=activation)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nesterovs_momentum": False},
        {"learning_rate": "invscaling"},
        {"tol": 0.01, "n_iter_no_change": 2, "max_iter": 200},
        {"learning_rate": "adaptive", "tol": 0.01, "n_iter_no_change": 2, "max_iter": 200},
    ],
    ids=str,
)
def test_sgd_schedules_and_stopping(options):
    fit_both(MLPClassifier, *problem("multiclass"), solver="sgd", **options)


@pytest.mark.parametrize("density", [0.05, 0.5])
def test_sparse_rows_with_weights(density):
    X, y = problem("multiclass", n_features=50)
    rng = np.random.default_rng(0)
    X = sparse.csr_array(X * (rng.random(X.shape) < density))
    fit_both(MLPClassifier, X, y, rng.uniform(0.5, 2, len(y)))


def test_a_layer_so_tall_that_it_is_packed():
    X, y = problem("multiclass", n_features=520)
    ours, theirs = fit_both(MLPClassifier, X, y, hidden_layer_sizes=(50,), batch_size=60)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


def test_regressor_takes_the_same_steps_on_a_standardised_target():
    X, y = problem("regression")
    ours, theirs = fit_both(MLPRegressor, X, scale(y))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)


def test_partial_fit():
    X, y = problem("multiclass")
    ours, theirs = MLPClassifier(dtype="float64", **COMMON), reference.MLPClassifier(**COMMON)
    for rows in np.split(np.arange(120), 3):
        for model in (ours, theirs):
            model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert_allclose(flat_weights(ours), flat_weights(theirs), atol=1e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-3), ("float64", 2e-4)])
def test_single_neuron_by_lbfgs_is_logistic_regression(dtype, tolerance):
    X, y = problem("binary")
    ours = MLPClassifier((), solver="lbfgs", alpha=2, tol=1e-9, dtype=dtype, random_state=0)
    theirs = LogisticRegression(C=0.5, tol=1e-10).fit(X, y)
    assert_allclose(ours.fit(X, y).coefs_[0].T, theirs.coef_, atol=tolerance)
