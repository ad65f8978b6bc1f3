"""The regressor's quick route for plain tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge

from sklearn_nnss02 import RegularizedGLMRegressor
from sklearn_nnss02.glm import regressor

TABLES = {
    "plain": lambda X: X,
    "offsets and scales": lambda X: X * np.logspace(-3, 4, X.shape[1]) + 1e5 * (X[0] > 0),
    "one-hot": lambda X: np.hstack([X[:, 3:], np.eye(3)[X[:, :3].argmax(axis=1)]]),
    "constant and zero": lambda X: np.column_stack([X, np.full(len(X), 0.1), 0 * X[:, 0]]),
    "nearly repeated": lambda X: np.column_stack([X, X[:, 1] + 1e-8 * np.cos(X[:, 2])]),
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("alpha", "n_targets", "level"), [(0, 2, 1), (0.3, 1, 1e-5), (2, 5, 1), ("evidence", 3, 1)]
)
def test_a_plain_table_gets_the_fit_of_the_general_route(
    table, fit_intercept, alpha, n_targets, level
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 7))
    y = 40 * fit_intercept + X[:, 4:5] + level * rng.normal(size=(90, n_targets))
    X = TABLES[table](X)
    model = RegularizedGLMRegressor(alpha, fit_intercept=fit_intercept)
    quick, general = clone(model).fit(X, y), model.set_params(nuisance=[]).fit(X, y)
    assert_allclose(quick.predict(X), general.predict(X), atol=1e-5)
    for name in "alpha_", "scale_", "noise_variance_", *["log_evidence_"] * (alpha == "evidence"):
        assert_allclose(getattr(quick, name), getattr(general, name), rtol=1e-5)
    weights = np.eye(X.shape[1])[[0, 3]]
    for name in "effect", "variance", "z_score":
        ours, expected = (getattr(each.contrast(weights), name) for each in (quick, general))
        assert_allclose(ours, expected, rtol=1e-4, atol=1e-9)
    if table == "one-hot" and fit_intercept:
        with pytest.raises(ValueError, match="not estimable"):
            quick.contrast(np.eye(7)[-1])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_distinct", [20, 15])
def test_a_wide_table_gets_the_fit_of_the_general_route(fit_intercept, n_distinct):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_distinct, 50))[np.arange(20) % n_distinct], rng.normal(size=(20, 3))
    model = RegularizedGLMRegressor(0.1, fit_intercept=fit_intercept)
    quick, general = clone(model).fit(X + 3, y), model.set_params(nuisance=[]).fit(X + 3, y)
    for name in "coef_", "intercept_", "scale_", "noise_variance_":
        assert_allclose(getattr(quick, name), getattr(general, name), atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("shape", [(700, 300), (300, 700), (40_000, 40)])
def test_a_table_large_enough_for_threads_is_ridge_regression(shape, form):
    rng = np.random.default_rng(0)
    X = rng.integers(9, size=shape).astype(float)
    y = X[:, 0] + rng.normal(size=len(X))
    model = RegularizedGLMRegressor(0.5).fit(form(X), y)
    peer = Ridge(0.5 * model.noise_variance_[0] / model.scale_[0] ** 2).fit(X, y)
    atol = 1e-5 if form is np.float32 else 1e-9
    assert_allclose(model.predict(form(X)), peer.predict(X), atol=atol)
    assert_allclose(model.least_squares_coef_, LinearRegression().fit(X, y).coef_, atol=atol)


@pytest.mark.parametrize("shape", [(900, 300), (300, 900)])
@pytest.mark.parametrize("noises", [[1, 1.1, 1.5], [1e-3, 1, 1e3], np.linspace(1, 1.02, 25)])
def test_each_series_of_a_large_table_gets_its_own_decay(shape, noises):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], len(noises))) * noises
    model = RegularizedGLMRegressor(0.5).fit(X, y)
    peer = Ridge(0.5 * model.noise_variance_ / model.scale_[0] ** 2, solver="svd").fit(X, y)
    assert_allclose(model.coef_.T / noises, peer.coef_.T / noises, atol=1e-11)


ROUNDED_TABLES = {
    **TABLES,
    "tiny": lambda X: 1e-22 * X,
    "huge": lambda X: 1e22 * X,
    "random walks": lambda X: X.cumsum(axis=1),
    "one factor": lambda X: X[:, :1] + 0.01 * X,
    "an outlier": lambda X: X * np.where(np.arange(len(X)) == 7, 1e6, 1)[:, None],
}


@pytest.mark.parametrize("table", ROUNDED_TABLES)
@pytest.mark.parametrize("shape", [(2500, 150), (250, 900)])
@pytest.mark.parametrize(("alpha", "n_targets", "level"), [(1, 1, 1), (1e-3, 3, 1e-2), (0, 1, 1)])
def test_a_large_float32_table_gets_the_fit_of_its_float64_copy(
    table, shape, alpha, n_targets, level
):
    rng = np.random.default_rng(0)
    X = ROUNDED_TABLES[table](rng.normal(size=shape)).astype(np.float32)
    signal = X[:, 5:25].astype(float).sum(axis=1, keepdims=True)
    y = 7 + signal / signal.std() + level * rng.normal(size=(len(X), n_targets))
    rough, exact = (RegularizedGLMRegressor(alpha).fit(X.astype(dtype), y) for dtype in "fd")
    assert rough.coef_.dtype == np.float64
    assert_allclose(rough.predict(X), exact.predict(X), atol=1e-4)
    if table == "nearly repeated":  # what float32 leaves of that column is rounding
        return
    assert_allclose(rough.noise_variance_, exact.noise_variance_, rtol=1e-4)
    if len(X) > X.shape[1]:
        ours, expected = (each.contrast(np.eye(X.shape[1])[6]) for each in (rough, exact))
        assert_allclose(ours.stat, expected.stat, rtol=1e-3, atol=1e-3)


@pytest.fixture
def no_general_route(monkeypatch):
    """It would give the same results, twenty times later."""
    monkeypatch.setattr(regressor, "fit_least_squares", None)


def one_hot(X, width):
    """Code which of each `width` successive columns is the largest."""
    groups = X.reshape(len(X), -1, width)
    return 1.0 * (groups == groups.max(axis=2, keepdims=True)).reshape(X.shape)


# Each with the number of its columns that are redundant beside an intercept.
DEPENDENT_TABLES = {
    "one-hot": (lambda X: one_hot(X, 4), 40),
    "a few one-hot": (lambda X: np.hstack([X[:, :-20], one_hot(X[:, -20:], 5)]), 4),
    "a sum": (lambda X: np.column_stack([X[:, 1:], X[:, 1:9].sum(axis=1)]), 1),
    "low rank": (lambda X: X[:, :20] @ X[:20], 140),
    "twins": (lambda X: np.hstack([X[:, 2:], X[:, 2:4] + [1e-2, 1e-4] * X[:, :2]]), 0),
    "one factor": (lambda X: X[:, :1] + 0.002 * X, 0),
    "spectra": (lambda X: ndimage.gaussian_filter1d(X, 6) + 1e-4 * X[::-1], 0),
    "constants": (lambda X: np.hstack([X[:, 3:], np.tile([0, 1, 7.3], (len(X), 1))]), 3),
}


@pytest.mark.parametrize("table", DEPENDENT_TABLES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependent_columns_get_the_statistics_of_a_decomposition(table, dtype, no_general_route):
    rng, (make, n_redundant) = np.random.default_rng(0), DEPENDENT_TABLES[table]
    given = make(rng.normal(size=(2400, 160))).astype(dtype)
    X, tolerance = given.astype(float), 1e-3 if dtype is np.float32 else 1e-5
    y = X[:, 5] / X[:, 5].std() + rng.normal(size=len(X))
    model, rank = RegularizedGLMRegressor().fit(given, y), 160 - n_redundant
    U, _, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    fitted = U[:, :rank] @ (U[:, :rank].T @ y)
    variance = np.sum((y - y.mean() - fitted) ** 2) / (len(X) - rank - 1)
    assert model.noise_variance_[0] == pytest.approx(variance, rel=tolerance / 10)
    assert_allclose((X - X.mean(axis=0)) @ model.least_squares_coef_, fitted, atol=tolerance)
    peer = Ridge(variance / model.scale_[0] ** 2, solver="svd").fit(X, y)
    assert_allclose(model.predict(X), peer.predict(X), atol=tolerance / 10)
    weights = X[0] - X[1]  # differences of rows are always estimable
    t = (fitted[0] - fitted[1]) / np.linalg.norm(U[0, :rank] - U[1, :rank]) / variance**0.5
    assert model.contrast(weights).stat[0] == pytest.approx(t, abs=tolerance)
    if n_redundant:
        with pytest.raises(ValueError, match="not estimable"):
            model.contrast(Vt[-1])


@pytest.mark.parametrize("alpha", [1, 1e-3, 1e-5])
@pytest.mark.parametrize("noises", [[1], [0.1, 1, 30]])
@pytest.mark.parametrize("table", ["one-hot", "a few one-hot", "repeated rows"])
def test_a_small_decay_does_not_amplify_the_rounding_of_float32(table, noises, alpha):
    rng = np.random.default_rng(0)
    if table == "repeated rows":
        X = rng.normal(size=(235, 900)).astype(np.float32)[np.arange(240) % 235]
    else:
        X = DEPENDENT_TABLES[table][0](rng.normal(size=(2400, 160))).astype(np.float32)
    y = X[:, :1] + rng.normal(size=(len(X), len(noises))) * noises
    model = RegularizedGLMRegressor(alpha).fit(X, y)
    decays = alpha * model.noise_variance_ / model.scale_[0] ** 2
    U, values, Vt = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    values = values[:, None] * (values[:, None] > 1e-6 * values[0])
    expected = Vt.T @ (U.T @ (y - y.mean(axis=0)) * values / (values**2 + decays))
    errors = np.linalg.norm(model.coef_.T - expected, axis=0) / np.linalg.norm(expected, axis=0)
    assert errors.max() < 1e-4


@pytest.mark.parametrize(("alpha", "n_weak"), [(1, 4), (0, 4), (0, 60), ("evidence", 60)])
def test_a_series_in_the_weakest_directions_is_found(alpha, n_weak, no_general_route):
    rng = np.random.default_rng(0)
    strong, weak = rng.normal(size=(500, 60)), rng.normal(size=(500, n_weak))
    X = np.hstack([strong, strong[:, :n_weak] + np.logspace(-4, -9, n_weak) * weak])
    y = weak.sum(axis=1) + 0.1 * rng.normal(size=500)
    residuals = y - LinearRegression().fit(basis := np.hstack([strong, weak]), y).predict(basis)
    model = RegularizedGLMRegressor(alpha).fit(X, y)
    assert model.noise_variance_[0] == pytest.approx(
        residuals @ residuals / (439 - n_weak), rel=1e-4
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_huge_row_does_not_make_the_columns_redundant(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 160)).astype(dtype)
    y = X.sum(axis=1) + rng.normal(size=len(X))
    X[9], y[9] = np.resize([1e8, -1e8], 160), 0
    assert RegularizedGLMRegressor().fit(X, y).noise_variance_[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("n_distinct", [235, 30])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_repeated_rows_of_a_wide_table_measure_the_noise(n_distinct, dtype, no_general_route):
    rng, group = np.random.default_rng(0), np.arange(240) % n_distinct
    X, y = 2 + rng.normal(size=(n_distinct, 900)).astype(dtype)[group], rng.normal(size=240)
    sizes = np.bincount(group)
    means = np.bincount(group, y) / sizes
    variance = np.sum((y - means[group]) ** 2) / (240 - n_distinct)
    ridge, plain = (RegularizedGLMRegressor(alpha).fit(X, y) for alpha in (1, 0))
    assert_allclose([*ridge.noise_variance_, *plain.noise_variance_], variance, rtol=1e-4)
    peer = Ridge(variance / ridge.scale_[0] ** 2, solver="svd").fit(X.astype(float), y)
    assert_allclose(ridge.predict(X), peer.predict(X.astype(float)), atol=1e-4)
    assert_allclose(ridge.least_squares_coef_, plain.coef_, atol=1e-6)
    assert_allclose(plain.predict(X), means[group], atol=1e-8)
    t = (means[0] - means[9]) / np.sqrt(variance / sizes[0] + variance / sizes[9])
    assert plain.contrast(X[0].astype(float) - X[9]).stat[0] == pytest.approx(t)
    with pytest.raises(ValueError, match="alpha=0"):
        ridge.contrast(X[0] - X[9])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("alpha", "shape"), [(0.5, (60, 5)), ("evidence", (60, 5)), (0.5, (20, 50))]
)
def test_constant_series_get_the_fit_of_the_general_route(alpha, shape, fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, :1] + rng.normal(size=(len(X), 5)) * [1, 2, 3, 4, 5]
    y[:, 1], y[:, 3] = 0, 2.5
    model = RegularizedGLMRegressor(alpha, fit_intercept=fit_intercept)
    quick, general = clone(model).fit(X, y), model.set_params(nuisance=[]).fit(X, y)
    assert_array_equal(quick.constant_, [False, True, False, fit_intercept, False])
    for name in "coef_", "intercept_", "scale_", "noise_variance_":
        assert_allclose(getattr(quick, name), getattr(general, name), rtol=1e-4, atol=1e-10)
    if len(X) > X.shape[1]:
        ours, expected = (each.contrast(np.eye(5)[0]).z_score for each in (quick, general))
        assert_allclose(ours, expected, rtol=1e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("shape", [(93, 7), (300, 80), (33, 50), (90, 400)])
@pytest.mark.parametrize("table", ["plain", "uneven", "one-hot", "repeated rows"])
def test_cross_validation_equals_that_of_the_general_route(table, shape, n_targets, fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = (
        3
        + X[:, 3:].sum(axis=1, keepdims=True)
        + rng.normal(size=(len(X), n_targets)) * [1, 2, 3][:n_targets]
    )
    others = {
        "uneven": lambda X: X * np.logspace(-1, 1, shape[1]) + 5,
        "repeated rows": lambda X: np.vstack([X[:-4], X[:4]]),
    }
    X = (TABLES | others)[table](X)
    model = RegularizedGLMRegressor("cv", fit_intercept=fit_intercept, cv=4)
    quick, general = clone(model).fit(X, y), model.set_params(nuisance=[]).fit(X, y)
    assert_array_equal(quick.alphas_, general.alphas_)
    # Under the least α, the general route amplifies its rounding.
    assert_allclose(quick.cv_errors_[4:], general.cv_errors_[4:], rtol=1e-4)
    assert_allclose(quick.predict(X), general.predict(X), atol=1e-4 * y.std())


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(2400, 160), (240, 900), (9, 2)])
def test_a_value_that_is_not_finite_is_refused(shape, dtype, bad):
    rng = np.random.default_rng(0)
    for row in 0, 5:
        X = rng.normal(size=shape).astype(dtype)
        X[row, -1] = bad
        with pytest.raises(ValueError, match=r"X contains (NaN|infinity)"):
            RegularizedGLMRegressor().fit(X, rng.normal(size=len(X)))
