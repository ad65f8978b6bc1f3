import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_nnss02 import RegularizedGLMRegressor
from tests.glm.helpers import block_design, correlation_matrix, difference_matrix, noise

MASK = np.random.default_rng(0).random((6, 5, 4)) < 0.8
PRIORS = ["ridge", "smooth", "huber", "edge_preserving"]


@pytest.fixture(scope="module")
def data():
    """Two conditions and three drifts, under noise whose variance and ρ vary."""
    rng = np.random.default_rng(0)
    X, n_voxels = block_design(80, 2), MASK.sum()
    errors = np.hstack([noise(rng, 80, [40], 0.1), noise(rng, 80, [n_voxels - 40], 0.6)])
    signal = X @ rng.normal(size=(5, 1)) * (np.arange(n_voxels) < 30)
    return X, 100 + signal + errors * rng.uniform(0.5, 2, n_voxels)


def spatial(**params):
    return RegularizedGLMRegressor(**{"mask": MASK, "nuisance": [2, 3, 4], **params})


@parametrize_with_checks(
    [
        RegularizedGLMRegressor(),
        RegularizedGLMRegressor(alpha="evidence"),
        RegularizedGLMRegressor(alpha="cv", prior="smooth", noise_model="ar1"),
        RegularizedGLMRegressor(prior="edge_preserving", ridge_ratio=0.01, sign_scale=2.0),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("RegularizedGLMRegressor", RegularizedGLMRegressor())


@pytest.mark.parametrize("prior", ["ridge", "smooth"])
@pytest.mark.parametrize("alpha", [0.0, 0.3, 200.0])
def test_gaussian_priors_equal_a_direct_solve(data, prior, alpha):
    X, y = data
    runs, scans = np.repeat([0, 1], 40), np.delete(np.arange(85), [3, 4, 20, 50, 70])
    X = np.column_stack([X[:, :3], linalg.block_diag(X[:40, 3:], X[40:, 3:])])
    model = spatial(alpha=alpha, prior=prior, ridge_ratio=0.1, voxel_size=(2, 2, 5))
    model.set_params(nuisance=range(2, 7)).fit(X, y, runs, scans)
    assert len(np.unique(model.ar1_)) > 5

    Z = np.column_stack([X, np.ones(80)])
    weighted = [
        np.linalg.solve(variance * correlation_matrix(rho, runs, scans), Z).T
        for rho, variance in zip(model.ar1_, model.noise_variance_, strict=True)
    ]
    D, identity = difference_matrix(MASK, (2, 2, 5)), sparse.eye_array(y.shape[1])
    penalty = identity if prior == "ridge" else D.T @ D + 0.1 * identity
    units = np.diag(np.r_[model.scale_[:2] ** -2, np.zeros(6)])
    system = sparse.block_diag([sparse.coo_array(W @ Z) for W in weighted])
    system += alpha * sparse.kron(penalty, units)
    rhs = np.concatenate([W @ series for W, series in zip(weighted, y.T, strict=True)])
    expected = spsolve(system.tocsc(), rhs).reshape(-1, 8)
    assert_allclose(model.coef_, expected[:, :7], atol=1e-7)
    assert_allclose(model.intercept_, expected[:, 7], atol=1e-7)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("sign_scale", [None, 0.5])
def test_fit_is_a_minimum_of_the_objective(data, prior, sign_scale):
    model = spatial(alpha=2.0, prior=prior, sign_scale=sign_scale, ridge_ratio=0.05).fit(*data)
    best, coef = model.objective(*data), model.coef_
    sign = np.logaddexp(0, -coef[:, :2] / model.scale_[:2] / 0.5).sum() if sign_scale else 0
    assert best.total == pytest.approx(best.loss + 2 * best.penalty + sign)
    for direction in np.random.default_rng(0).normal(size=(3, *coef.shape)):
        rises = []
        for step in 1e-3, -1e-3:
            model.coef_ = coef + step * direction
            rises.append(model.objective(*data).total - best.total)
        assert rises[0] > 0
        assert rises[0] == pytest.approx(rises[1], rel=0.02)


def test_scale_is_the_median_standard_error(data):
    X, y = data
    model = RegularizedGLMRegressor(mask=MASK, noise_model="ols").fit(X[:, :1], y[:, ::-1])
    variance = model.contrast([1], regularized=False).variance
    assert model.scale_[0] == pytest.approx(np.median(1 / variance) ** -0.5)


@pytest.mark.parametrize("shape", [(60, 5), (300, 60), (20, 300), (200, 2000)])
@pytest.mark.parametrize("outlier", [1, 1e3, 1e6])
def test_ridge_prior_is_ridge_regression(shape, outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * np.logspace(-2, 3, shape[1]) + 50
    y = X[:, 2] + rng.normal(size=len(X))
    X[:, -1] *= outlier
    model = RegularizedGLMRegressor(alpha=0.5).fit(X, y)
    peer = Ridge(0.5 * model.noise_variance_[0] / model.scale_[0] ** 2, solver="svd").fit(X, y)
    # Both sides round in proportion to the longest column.
    assert_allclose(model.coef_, peer.coef_, rtol=1e-6, atol=max(1e-12, 1e-14 * outlier))
    assert model.intercept_ == pytest.approx(peer.intercept_)


@pytest.mark.parametrize("n_rows", [1, 60])
def test_many_targets_are_predicted_as_by_least_squares(n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(size=(60, 600)) + np.arange(600)
    expected = LinearRegression().fit(X, y).predict(X[:n_rows])
    assert_allclose(RegularizedGLMRegressor(0).fit(X, y).predict(X[:n_rows]), expected)


def test_huge_offsets_keep_their_digits():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    model = RegularizedGLMRegressor(alpha=0).fit(X + 1e8, y + 1e9)
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("prior", PRIORS[1:])
def test_units_do_not_matter(data, prior):
    X, y = data
    factors = np.array([1e6, 1e-5, 1, 1e3, 1])
    plain, scaled = spatial(prior=prior).fit(X, y), spatial(prior=prior).fit(X * factors, y * 1e-40)
    assert_allclose(scaled.coef_ * factors * 1e40, plain.coef_, atol=1e-4)


@pytest.mark.parametrize("prior", PRIORS)
def test_constant_voxels_are_left_out(data, prior):
    X, y = data
    y, smaller = y.copy(), MASK.copy()
    y[:, 7], y[:, 50] = 0, 1234.5
    smaller[tuple(np.argwhere(MASK)[[7, 50]].T)] = False
    with pytest.warns(UserWarning, match="2 of .* voxels are constant"):
        model = spatial(prior=prior).fit(X, y)
    kept = ~model.constant_
    reference = spatial(prior=prior, mask=smaller).fit(X, y[:, kept])
    assert_allclose(model.coef_[kept], reference.coef_, atol=1e-3)
    assert_array_equal(model.coef_[~kept, :2], 0)
    assert_allclose(model.intercept_[~kept], [0, 1234.5])


def test_noise_free_series_are_recovered(data):
    X, y = data
    y = y.copy()
    y[:, 3] = X @ np.arange(5.0)
    assert_allclose(spatial().fit(X, y).coef_[3], np.arange(5), atol=1e-6)


@pytest.mark.parametrize("prior", PRIORS[:3])
def test_redundant_columns_share_their_effect(data, prior):
    X, y = data
    X = np.column_stack([X, X[:, 0], np.zeros(80), np.ones(80)])
    coef = spatial(prior=prior).fit(X, y).coef_
    assert_allclose(coef[:, 0], coef[:, 5], atol=1e-6)
    assert_allclose(coef[:, 6:], 0, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.int16, np.float32, ">i2", np.int64])
@pytest.mark.parametrize("order", "CF")
def test_any_type_and_layout_of_y_gives_the_same_maps(data, dtype, order):
    X, y = data[0], np.round(data[1] * 10)
    stored = np.array(y, dtype=dtype, order=order)
    stored.flags.writeable = False
    assert_allclose(spatial().fit(X, stored).coef_, spatial().fit(X, y).coef_, atol=1e-10)


def test_series_are_not_copied_and_threads_change_nothing():
    rng = np.random.default_rng(0)
    X, y = block_design(1000), rng.integers(1000, size=(1000, 8000), dtype=np.int16)
    model = RegularizedGLMRegressor(mask=np.ones((20, 20, 20), bool), nuisance=[1, 2, 3], n_jobs=1)
    serial = model.fit(X, y).contrast([1, 0, 0, 0])
    tracemalloc.start()
    threaded = model.set_params(n_jobs=2).fit(X, y).contrast([1, 0, 0, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes
    assert_array_equal(serial.effect, threaded.effect)
    assert_array_equal(serial.stat, threaded.stat)


def test_residuals_and_r2(data):
    X, y = data
    model = spatial().fit(X[:50], y[:50])
    X, y = X[50:], y[50:]
    assert_allclose(model.residuals(X, y), y - model.predict(X), atol=1e-9)
    plain = r2_score(y, model.predict(X), multioutput="raw_values")
    assert_allclose(model.r2_per_voxel(X, y, partial=False), plain)
    errors, values = (
        part - LinearRegression().fit(X[:, 2:], part).predict(X[:, 2:])
        for part in (y - model.predict(X), y)
    )
    assert model.score(X, y) == pytest.approx(np.mean(1 - errors.var(axis=0) / values.var(axis=0)))


def test_nuisance_by_name(data):
    X, y = data
    frame = pd.DataFrame(X, columns=list("abcde"))
    assert_allclose(spatial(nuisance=["c", "d", -1]).fit(frame, y).coef_, spatial().fit(X, y).coef_)


def test_all_columns_may_be_nuisance(data):
    model = spatial(nuisance=range(5), alpha="cv", noise_model="ols").fit(*data)
    assert_allclose(model.coef_, LinearRegression().fit(*data).coef_, atol=1e-9)


def test_refit_leaves_no_stale_attribute(data):
    model = spatial(alpha="cv").fit(*data).set_params(alpha=1.0).fit(*data)
    assert not hasattr(model, "alphas_")


def test_too_few_steps_warn(data):
    with pytest.warns(ConvergenceWarning):
        spatial(prior="huber", max_iter=1).fit(*data)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"mask": MASK[1:]}, {}, "true cells, but there are"),
        ({"mask": MASK[None]}, {}, "one to three dimensions"),
        ({"mask": MASK * 0.5}, {}, "boolean"),
        ({"voxel_size": (1, 2)}, {}, "voxel_size has 2 entries"),
        ({"voxel_size": (1, 2, 0)}, {}, "voxel_size"),
        ({"nuisance": [5]}, {}, "X has 5 columns"),
        ({"nuisance": ["drift"]}, {}, "no column names"),
        ({"alpha": "evidence", "prior": "huber"}, {}, "Gaussian prior"),
        ({}, {"runs": [0, 1]}, "runs has shape"),
        ({}, {"runs": np.full(80, np.nan)}, "NaN"),
        ({}, {"scans": np.arange(80)[::-1]}, "increase"),
    ],
)
def test_bad_input_names_its_cause(data, params, arguments, message):
    with pytest.raises(ValueError, match=message):
        spatial(**params).fit(*data, **arguments)


def test_overflow_is_an_error(data):
    X, y = data
    for arguments in (X * 1e200, y), (X, y * 1e200):
        with pytest.raises(ValueError, match="overflow"):
            spatial().fit(*arguments)
