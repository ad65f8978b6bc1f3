import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_diabetes, load_wine
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor

from sklearn_nnss02.model_selection import bias_variance_decomposition

DESIGN = np.random.default_rng(0).normal(size=(30, 5))
WEIGHTS = np.arange(5.0) - 2


def truth(X):
    return np.asarray(X) @ WEIGHTS


def fixed_design(rng):
    return DESIGN, truth(DESIGN) + 2 * rng.normal(size=len(DESIGN))


def class_rates(X):
    return np.column_stack([expit(-3 * X[:, 0]), expit(3 * X[:, 0])])


def noisy_labels(rng):
    X = rng.uniform(-1, 1, size=(200, 1))
    return X, np.where(rng.random(200) < class_rates(X)[:, 1], "yes", "no")


def test_ridge_agrees_with_its_closed_form():
    result = bias_variance_decomposition(
        Ridge(fit_intercept=False),
        generator=fixed_design,
        truth=truth,
        alphas=[3, 30],
        n_repeats=400,
        random_state=0,
    )
    assert_array_equal(result.alphas, [30, 3])
    for alpha, bias, variance in zip(result.alphas, result.bias, result.variance, strict=True):
        hat = DESIGN @ np.linalg.solve(DESIGN.T @ DESIGN + alpha * np.eye(5), DESIGN.T)
        expected_bias = np.mean((hat @ truth(DESIGN) - truth(DESIGN)) ** 2)
        assert bias == pytest.approx(expected_bias, rel=0.05, abs=0.02)
        assert variance == pytest.approx(4 * np.sum(hat**2) / 30, rel=0.08)
    assert result.noise == pytest.approx(4, rel=0.08)
    assert_allclose(result.error, result.bias + result.variance + result.noise)


def test_resampled_mean_has_the_variance_of_a_mean_and_names_the_merged_terms():
    X, y = load_diabetes(return_X_y=True)
    result = bias_variance_decomposition(
        DummyRegressor(),
        X[:50],
        y[:50],
        X_test=X[50:],
        y_test=y[50:],
        n_repeats=1000,
        random_state=0,
    )
    assert result.variance == pytest.approx(y[:50].var() / 50, rel=0.15)
    assert result.bias == pytest.approx(np.mean((y[50:] - y[:50].mean()) ** 2), rel=0.01)
    assert result.noise is None
    assert "bias² + noise" in str(result)


def test_nearest_neighbour_reaches_the_error_of_cover_and_hart():
    result = bias_variance_decomposition(
        KNeighborsClassifier(1),
        generator=noisy_labels,
        truth=class_rates,
        n_repeats=60,
        random_state=0,
    )
    rates = class_rates(np.linspace(-1, 1, 1001)[:, None])
    assert result.noise == pytest.approx(rates.min(axis=1).mean(), abs=0.01)
    assert result.error == pytest.approx(2 * rates.prod(axis=1).mean(), abs=0.01)
    assert 0 <= result.bias < 0.01


def test_a_constant_classifier_is_all_bias():
    result = bias_variance_decomposition(
        DummyClassifier(strategy="constant", constant="yes"),
        generator=noisy_labels,
        truth=lambda X: np.where(X[:, 0] > 0, "yes", "no"),
        n_repeats=3,
        random_state=0,
    )
    assert result.variance == pytest.approx(0)
    assert result.error == pytest.approx(0.5, abs=0.03)
    assert result.noise == pytest.approx(0.215, abs=0.03)


def test_a_deep_tree_has_less_bias_than_a_stump():
    X, y = load_wine(return_X_y=True, as_frame=True)
    stump, deep = (
        bias_variance_decomposition(
            DecisionTreeClassifier(max_depth=depth), X, y, n_repeats=20, random_state=0
        )
        for depth in (1, None)
    )
    assert deep.bias < stump.bias


def test_frames_from_a_generator_and_workers_change_nothing():
    def frames(rng):
        X, y = fixed_design(rng)
        return pd.DataFrame(X, columns=list("abcde")), y

    settings = {"truth": truth, "n_repeats": 6, "random_state": 0}
    serial = bias_variance_decomposition(
        ExtraTreeRegressor(max_depth=2), generator=fixed_design, **settings
    )
    parallel = bias_variance_decomposition(
        ExtraTreeRegressor(max_depth=2), generator=frames, n_jobs=2, **settings
    )
    assert parallel.terms == pytest.approx(serial.terms)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either X and y, or a generator"),
        ({"X": DESIGN, "generator": fixed_design}, "either X and y, or a generator"),
        ({"generator": fixed_design, "X_test": DESIGN}, "y_test"),
        ({"generator": fixed_design, "loss": "hinge"}, "'loss' parameter"),
        ({"generator": fixed_design, "truth": lambda X: X}, "truth gave"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        bias_variance_decomposition(Ridge(), **arguments)
