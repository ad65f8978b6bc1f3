"""Stopping, resuming, weighting and hostile data."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import TunedThresholdClassifierCV
from threadpoolctl import threadpool_limits

from sklearn_nnss02 import MLPClassifier, MLPRegressor, OBDPruner
from tests.neural_network.helpers import flat_weights, ignore_convergence, problem, rare_class

pytestmark = ignore_convergence


def test_early_stopping_restores_the_lowest_validation_loss():
    (X, y), (X_val, y_val) = problem("multiclass"), problem("multiclass", seed=1)
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.03, random_state=0)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    curve = model.validation_loss_curve_
    assert np.argmin(curve) < model.n_iter_ - 5
    assert log_loss(y_val, model.predict_proba(X_val)) == pytest.approx(min(curve), rel=1e-5)
    assert model.score(X_val, y_val) == pytest.approx(model.best_validation_score_)
    assert model.t_ == model.n_iter_ * len(X)


def test_early_stopping_costs_little_on_data_of_the_vehicle_set_s_size():
    X, y = make_classification(2634, 18, n_informative=8, n_classes=4, random_state=0)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def accuracy(**options):
        models = (MLPClassifier(random_state=seed, **options) for seed in range(5))
        return np.mean([m.fit(X[:634], y[:634]).score(X[634:], y[634:]) for m in models])

    assert accuracy(early_stopping=True) > accuracy() - 0.02


@pytest.mark.parametrize("options", [{"early_stopping": True}, {"pruner": OBDPruner(step=0.5)}])
def test_string_labels_with_a_class_of_one_row(options):
    X, y = problem("binary", 300)
    labels = np.array(["no", "yes", "odd"])[np.r_[2, y[1:]]]
    model = MLPClassifier(20, learning_rate_init=0.01, random_state=0, **options).fit(X, labels)
    assert model.classes_.tolist() == ["no", "odd", "yes"]
    assert model.score(X, labels) > 0.8
    assert model.partial_fit(X, labels).score(X, labels) > 0.75


@pytest.mark.parametrize("options", [{}, {"solver": "sgd"}, {"dropout": 0.2, "curvature": 0.1}])
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_ten_warm_starts_equal_one_fit_of_ten_epochs(kind, options):
    X, y = problem("multiclass")
    once = kind(batch_size=32, max_iter=10, random_state=0, **options)
    stepwise = clone(once).set_params(max_iter=1, warm_start=True)
    for _ in range(10):
        stepwise = pickle.loads(pickle.dumps(stepwise.fit(X, y)))
    assert_array_equal(flat_weights(stepwise), flat_weights(once.fit(X, y)))
    assert stepwise.loss_curve_ == once.loss_curve_


@pytest.mark.parametrize(("sizes", "shift", "message"), [(7, 0, r"\[5\] units"), (5, 1, "classes")])
def test_a_warm_start_refuses_another_network(sizes, shift, message):
    X, y = problem("binary")
    model = MLPClassifier(5, max_iter=1, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.set_params(hidden_layer_sizes=sizes).fit(X, y + shift)


def test_divergence_is_an_error_that_leaves_the_previous_model():
    X, y = problem("regression")
    model = MLPRegressor(solver="sgd", learning_rate_init=100)
    with pytest.raises(ValueError, match="learning_rate_init=100"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.set_params(learning_rate_init=0.01).fit(X, y).predict(X)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate_init=100, warm_start=True).fit(X, y)
    assert_array_equal(model.predict(X), before)


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        MLPClassifier(max_iter=2).fit(*problem("binary"))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "cauchy"])
@pytest.mark.parametrize(("factor", "offset"), [(1e-30, 0), (1e100, 0), (1, 1e9)])
def test_target_s_units_change_nothing(loss, factor, offset):
    X, y = problem("multioutput")
    model = MLPRegressor(loss, max_iter=20, random_state=0)
    expected = model.fit(X, y).predict(X)
    actual = (model.fit(X, factor * y + offset).predict(X) - offset) / factor
    assert_allclose(actual, expected, atol=5e-3)


def test_constant_target():
    X, _ = problem("regression")
    assert_allclose(MLPRegressor().fit(X, np.full(len(X), 7.0)).predict(X), 7)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "cauchy"])
def test_robust_losses_ignore_outliers(loss):
    X, y = problem("regression", 1000)
    spoilt = np.where(np.arange(1000) % 10 == 0, 1e4, y)
    assert MLPRegressor(loss, 20, learning_rate_init=0.01).fit(X, spoilt).score(X, y) > 0.85


def test_poisson_finds_the_rates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = rng.poisson(np.exp(3 + X @ [0.5, -0.2]))
    model = MLPRegressor("poisson", (), solver="lbfgs", random_state=0).fit(X, y)
    assert_allclose(flat_weights(model), [0.5, -0.2, 3], atol=0.02)


def test_generalised_cross_entropy_resists_wrong_labels():
    X, y = problem("binary", 2400)
    noisy = np.where(np.arange(400) % 4 == 0, 1 - y[:400], y[:400])
    plain, robust = (
        MLPClassifier(loss=loss, alpha=0.1, learning_rate_init=0.01, random_state=0)
        .fit(X[:400], noisy)
        .score(X[400:], y[400:])
        for loss in ("log_loss", "generalized_cross_entropy")
    )
    assert robust > plain + 0.02


def test_strong_curvature_penalty_gives_a_straight_line():
    X = np.linspace(-2, 2, 200)[:, None]
    free, stiff = (
        MLPRegressor(curvature=curvature, activation="tanh", solver="lbfgs", random_state=0)
        .fit(X, X[:, 0] + X[:, 0] ** 2)
        .predict(X)
        for curvature in (0, 1000)
    )
    assert np.polyfit(X[:, 0], free, 2)[:2] == pytest.approx([1, 1], abs=0.02)
    assert np.polyfit(X[:, 0], stiff, 2)[:2] == pytest.approx([0, 1], abs=0.02)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_weights_equal_repeated_rows(kind):
    X, y = problem("multiclass", 50)
    counts = np.arange(50) % 4
    model = kind(max_iter=20, alpha=1, dtype="float64", random_state=0)
    repeated = flat_weights(model.fit(X.repeat(counts, axis=0), y.repeat(counts)))
    assert_allclose(flat_weights(model.fit(X, y, counts)), repeated, atol=1e-9)


def test_class_weight_is_a_factor_on_the_rows():
    X, y = problem("multiclass")
    model = MLPClassifier(max_iter=10, random_state=0)
    expected = flat_weights(model.fit(X, y, len(y) / 3 / np.bincount(y)[y]))
    model.set_params(class_weight="balanced")
    assert_allclose(flat_weights(model.fit(X, y)), expected, atol=1e-6)


def test_objective_is_the_cross_entropy_plus_the_decay():
    X, y = problem("multiclass")
    model = MLPClassifier(alpha=0.5, batch_size=40, max_iter=5).fit(X, y)
    loss = log_loss(y, model.predict_proba(X))
    penalty = sum(np.sum(coef**2) for coef in model.coefs_) / 2 / 40
    assert_allclose(model.objective(X, y), [loss, penalty, loss + 0.5 * penalty], rtol=1e-5)


def test_threads_change_nothing():
    X, y = problem("multiclass", 2000, 300)
    model = MLPClassifier((200, 50), max_iter=2, dropout=0.1, random_state=0)
    with threadpool_limits(1):
        expected = flat_weights(model.fit(X, y))
    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        fits = [clone(model).fit(X, y), *pool.map(lambda _: clone(model).fit(X, y), range(2))]
    for fit in fits:
        assert_array_equal(flat_weights(fit), expected)
    assert np.float32(1e-38) / np.float32(100) > 0  # denormals are back


@pytest.mark.parametrize("options", [{}, {"solver": "lbfgs"}, {"alpha": "evidence"}], ids=str)
def test_ctrl_c_ends_a_fit_that_would_take_hours(options, interrupt_after):
    X, y = problem("multiclass", 20_000, 100)
    model = MLPClassifier((500, 500), tol=0, max_iter=10**6, n_iter_no_change=10**6, **options)
    interrupt_after(0.3)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csr_array])
def test_one_row_of_a_frame_or_sparse_matrix_is_still_checked(container):
    def wrap(X):
        return container(X).add_prefix("x") if container is pd.DataFrame else container(X)

    X, y = problem("binary")
    model = MLPClassifier(max_iter=1).fit(wrap(X), y)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(wrap(X[:1] * np.nan))
    with pytest.raises(ValueError, match="feature"):
        model.predict(wrap(X[:1, 1:]))
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(wrap(X[:0]))


def test_containers_and_layouts_give_the_same_model():
    X, y = problem("multiclass")
    X = np.round(3 * X)
    frozen = X.astype(np.float32)
    frozen.flags.writeable = False
    model = MLPClassifier(max_iter=3, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    strided, nullable = np.repeat(X, 2, axis=1)[:, ::2], pd.DataFrame(X).astype("Int64")
    for form in (frozen, strided, nullable, np.asfortranarray(X), X.astype(int), X.tolist()):
        assert_allclose(model.fit(form, y).predict_proba(form), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "fit_options", "message"),
    [
        ({"hidden_layer_sizes": (5, 0)}, {}, "hidden_layer_sizes"),
        ({"dtype": "float16"}, {}, "dtype"),
        ({"dropout": 0.5, "solver": "lbfgs"}, {}, "stochastic solver"),
        ({"pruner": OBDPruner(step=0)}, {}, "step"),
        ({"pruner": OBDPruner(scoring="acuracy")}, {}, "acuracy"),
        ({}, {"X_val": np.zeros((2, 6))}, "both X_val and y_val"),
        ({}, {"X_val": np.zeros((2, 5)), "y_val": [0, 1]}, "5 features"),
        ({}, {"X_val": np.zeros((2, 6)), "y_val": [0, 1, 1]}, "2 rows"),
        ({}, {"X_val": np.zeros((2, 6)), "y_val": [0, 9]}, r"classes \[9\]"),
    ],
)
def test_bad_settings_are_named(options, fit_options, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(**options).fit(*problem("binary"), **fit_options)


def test_overflow_and_oversize_are_refused():
    X, y = problem("binary")
    with pytest.raises(ValueError, match="too large for float32"):
        MLPClassifier().fit(X * 1e60, y)
    with pytest.raises(MemoryError, match="fewer units"):
        MLPClassifier((10**7, 10**7)).fit(X, y)
    model = MLPClassifier(max_iter=1).fit(X, y)
    model.coefs_ = [coef[:-1] for coef in model.coefs_]
    with pytest.raises(ValueError, match="does not fit"):
        model.predict(X)


@pytest.mark.parametrize("wrapper", [CalibratedClassifierCV, TunedThresholdClassifierCV])
def test_rare_class_in_meta_estimators(wrapper):
    model = wrapper(MLPClassifier(early_stopping=True, random_state=0), cv=2).fit(*rare_class(0))
    X, y = rare_class(1)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.7
