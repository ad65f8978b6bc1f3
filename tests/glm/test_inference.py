import pickle

import joblib
import numpy as np
import pytest
from nilearn.glm import compute_contrast
from nilearn.glm.first_level import run_glm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

from sklearn_nnss02 import RegularizedGLMRegressor
from sklearn_nnss02.glm import fixed_effects
from tests.glm.helpers import block_design, correlation_matrix, difference_matrix, noise

SHAPE = (8, 8, 4)
FIRST, BOTH = [1, 0, 0, 0, 0], np.eye(5)[:2]


def spatial(shape=SHAPE, **params):
    return RegularizedGLMRegressor(
        **{"mask": np.ones(shape, bool), "nuisance": [2, 3, 4], **params}
    )


@pytest.fixture(scope="module")
def data():
    X, truth = block_design(100, 2), np.zeros(SHAPE)
    truth[:4, :4] = 2
    return X, X[:, :1] * truth.ravel() + noise(np.random.default_rng(0), 100, SHAPE, 0.3, 0.7)


@pytest.mark.parametrize("weights", [[1, -1, 0, 0, 0], [0, 0, 1, 0, 0], BOTH, np.eye(5)])
def test_least_squares_equals_nilearn(data, weights):
    X, y = data
    ours = spatial(alpha=0, noise_model="ols").fit(X, y).contrast(weights)
    padded = np.pad(np.atleast_2d(weights), ((0, 0), (0, 1))).squeeze()
    peer = compute_contrast(*run_glm(y, np.column_stack([X, np.ones(100)]), "ols"), padded)
    assert_allclose(ours.stat, peer.stat(), rtol=1e-8)
    assert_allclose(ours.p_value, peer.p_value(), rtol=1e-8)
    assert_allclose(ours.z_score, peer.z_score(), atol=1e-8)
    if ours.stat_type == "t":
        assert_allclose(ours.effect, peer.effect_size(), atol=1e-10)
        assert_allclose(ours.variance, peer.effect_variance(), rtol=1e-8)


@pytest.mark.parametrize("weights", [FIRST, BOTH], ids="tF")
def test_fixed_effects_equal_nilearn(data, weights):
    runs = [(data[0][rows], data[1][rows]) for rows in (slice(60), slice(60, None))]
    model = spatial(alpha=0, noise_model="ols", fit_intercept=False)
    ours = fixed_effects([model.fit(X, y).contrast(weights) for X, y in runs])
    first, second = (compute_contrast(*run_glm(y, X, "ols"), np.array(weights)) for X, y in runs)
    assert_allclose(ours.z_score, (first + second).z_score(), atol=1e-8)
    with pytest.raises(ValueError, match="same kind"):
        fixed_effects([model.contrast(FIRST), model.contrast(BOTH)])


def test_f_does_not_depend_on_the_units_of_the_columns(data):
    X, y = data
    scaled = spatial().fit(X * [1e5, 1e-4, 1, 1, 1], y)
    assert_allclose(scaled.contrast(BOTH).stat, spatial().fit(X, y).contrast(BOTH).stat, atol=1e-3)


def test_unregularised_contrast_is_generalised_least_squares(data):
    X, y = data
    runs, scans = np.repeat(["a", "b"], 50), np.delete(np.arange(103), [10, 11, 70])
    local = linalg.block_diag(np.ones((50, 2)), np.ones((50, 1)))  # redundant twice over
    model = spatial(prior="huber", nuisance=range(2, 8)).fit(np.hstack([X, local]), y, runs, scans)
    contrast = model.contrast([1, -1, 0, 0, 0, 0, 0, 0], regularized=False)
    Z, weights = np.hstack([X, local[:, 1:]]), np.array([1, -1, 0, 0, 0, 0, 0])
    for voxel in 0, 100:
        precision = np.linalg.inv(correlation_matrix(model.ar1_[voxel], runs, scans))
        covariance = np.linalg.inv(Z.T @ precision @ Z)
        coef = covariance @ Z.T @ precision @ y[:, voxel]
        errors = y[:, voxel] - Z @ coef
        variance = errors @ precision @ errors / 93 * weights @ covariance @ weights
        assert contrast.effect[voxel] == pytest.approx(weights @ coef)
        assert contrast.stat[voxel] == pytest.approx(weights @ coef / np.sqrt(variance))
    assert contrast.dof == 93


@pytest.mark.parametrize("alpha", [0.1, 3.0, 100.0])
def test_smooth_t_divides_by_identically_filtered_residuals(data, alpha):
    X, y = data[0][:, :1], data[1]
    model = spatial(alpha=alpha, nuisance=None, noise_model="ols", ridge_ratio=0.1).fit(X, y)
    plain, contrast = model.contrast([1], regularized=False), model.contrast([1])
    D = difference_matrix(np.ones(SHAPE, bool)).toarray()
    precision = np.diag(model.scale_**2 / plain.variance)
    smoother = np.linalg.solve(precision + alpha * (D.T @ D + 0.1 * np.eye(256)), precision)
    centred = X - X.mean()
    residuals = y - y.mean(axis=0) - centred * plain.effect
    variance = np.square(residuals @ smoother.T).sum(axis=0) / 98 / np.square(centred).sum()
    assert_allclose(contrast.variance, variance, rtol=0.02)
    assert_allclose(contrast.stat, contrast.effect / np.sqrt(variance), atol=0.02, rtol=0.005)


@pytest.mark.parametrize("rho", [-0.2, 0.0, 0.3, 0.6])
def test_ar1_is_unbiased_despite_drifts_and_gaps(rho):
    kept = np.delete(np.arange(100), np.arange(5, 100, 9))
    y = noise(np.random.default_rng(0), 100, [3000], rho)[kept]
    model = RegularizedGLMRegressor().fit(block_design(100, 2, 6)[kept], y, scans=kept)
    assert model.ar1_.mean() == pytest.approx(rho, abs=0.015)


def test_ar1_follows_the_tissue():
    rng = np.random.default_rng(0)
    y = np.hstack([noise(rng, 100, [2000], 0.0), noise(rng, 100, [2000], 0.5)])
    ar1 = spatial((40, 10, 10)).fit(block_design(100, 2), y).ar1_
    assert np.mean(np.abs(ar1 - np.repeat([0.0, 0.5], 2000))) < 0.04


@pytest.mark.parametrize("weights", [FIRST, BOTH], ids="tF")
@pytest.mark.parametrize(("alpha", "n_scans"), [(0, 100), (1, 100), (3, 100), (1, 300)])
def test_false_positives_are_nominal(alpha, n_scans, weights):
    rng, X, shape = np.random.default_rng(0), block_design(n_scans, 2), (24, 24, 12)
    rates = []
    for _ in range(12):
        y = noise(rng, n_scans, shape, 0.3, 0.8) * rng.uniform(1, 2, np.prod(shape))
        rates.append(
            np.mean(spatial(shape, alpha=alpha).fit(X, y).contrast(weights).p_value < 0.05)
        )
    assert 0.035 < np.mean(rates) < 0.065


def test_smooth_noise_may_be_slower_than_each_voxels():
    rng, X, shape = np.random.default_rng(0), block_design(100, 2), (24, 24, 12)
    rates = []
    for _ in range(12):
        y = noise(rng, 100, shape, 0.5, 1.5) + 1.5 * noise(rng, 100, shape)
        rates.append(np.mean(spatial(shape).fit(X, y).contrast(FIRST).p_value < 0.05))
    assert 0.035 < np.mean(rates) < 0.065


def test_another_conditions_effect_does_not_leak_into_the_test(data):
    X, y = data
    strong = y + 50 * X[:, 1:2] * (np.arange(256) % 3 == 0)
    assert_allclose(
        *(spatial().fit(X, part).contrast(FIRST).stat for part in (y, strong)), atol=1e-4
    )


def test_only_estimable_contrasts_are_allowed(data):
    X, y = data
    model = spatial().fit(np.column_stack([X, X[:, 0]]), y)
    single = spatial().fit(X, y).contrast(FIRST, regularized=False)
    assert_allclose(model.contrast([*FIRST, 1], regularized=False).stat, single.stat)
    for last in 0, -1:
        with pytest.raises(ValueError, match="not estimable"):
            model.contrast([*FIRST, last])


def test_f_ignores_redundant_rows_and_squares_t(data):
    model = spatial().fit(*data)
    redundant = np.vstack([BOTH, BOTH.sum(axis=0), np.zeros(5)])
    assert_allclose(model.contrast(redundant).p_value, model.contrast(BOTH).p_value, atol=1e-5)
    assert_allclose(model.contrast(FIRST, "F").stat, model.contrast(FIRST).stat ** 2)


def test_z_scores_are_finite_and_neutral_in_constant_voxels(data):
    X, y = data[0], data[1].copy()
    y[:, 0], y[:, 1] = 5, -X[:, 0]
    with pytest.warns(UserWarning, match="constant"):
        model = spatial().fit(X, y)
    for weights in FIRST, BOTH:
        z = model.contrast(weights).z_score
        assert z[0] == 0
        assert 30 < abs(z[1]) < 40
    t = model.contrast(FIRST)
    assert_allclose(stats.norm.sf(t.z_score), t.p_value)


@pytest.mark.parametrize(
    "params", [{"prior": "huber"}, {"prior": "edge_preserving"}, {"sign_scale": 1}]
)
def test_nonlinear_priors_have_effects_but_no_parametric_test(data, params):
    model = spatial(**params).fit(*data)
    contrast = model.contrast(FIRST)
    assert_array_equal(contrast.effect, model.coef_[:, 0])
    for name in "variance", "stat", "p_value", "z_score":
        with pytest.raises(ValueError, match="permutation_test"):
            getattr(contrast, name)


@pytest.mark.parametrize(
    ("weights", "kind", "message"),
    [
        ([1, 0], None, "5 columns"),
        ([0] * 5, None, "all zero"),
        (BOTH, "t", "one row"),
        (FIRST, "z", "stat_type"),
    ],
)
def test_bad_contrasts(data, weights, kind, message):
    with pytest.raises(ValueError, match=message):
        spatial().fit(*data).contrast(weights, kind)


def test_a_saturated_design_has_no_test():
    X, y = np.random.default_rng(0).normal(size=(2, 5, 4))
    model = RegularizedGLMRegressor().fit(X, y)
    with pytest.raises(ValueError, match="no residuals"):
        _ = model.contrast([1, 0, 0, 0]).stat
    with pytest.raises(ValueError, match="no residuals"):
        model.permutation_test(X, y, [1, 0, 0, 0])


def test_contrasts_survive_pickling(data):
    model = spatial().fit(*data)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.contrast(FIRST).stat, model.contrast(FIRST).stat)


@pytest.mark.parametrize("weights", [FIRST, BOTH], ids="tF")
@pytest.mark.parametrize("prior", ["ridge", "smooth", "edge_preserving"])
def test_permutation_finds_the_active_region(data, prior, weights):
    model = spatial(prior=prior).fit(*data)
    result = model.permutation_test(*data, weights, n_permutations=39, random_state=0)
    found = result.p_value <= 0.05
    assert_array_equal(found, np.abs(result.stat) > result.threshold(0.05))
    assert found.reshape(SHAPE)[:3, :3].mean() > 0.9
    assert not found.reshape(SHAPE)[6:, 6:].any()
    assert result.threshold(0.01) == np.inf
    if prior != "edge_preserving":
        assert_allclose(result.stat, model.contrast(weights).stat)


@pytest.mark.parametrize("params", [{}, {"prior": "huber", "sign_scale": 1.0}])
def test_permutation_p_values_are_uniform_without_an_effect(params):
    rng, X, smallest = np.random.default_rng(0), block_design(60, 2), []
    for seed in range(80):
        y = noise(rng, 60, (5, 5), 0.4, 0.7) + 3 * X[:, 1:2] * rng.random(25)
        model = spatial((5, 5), **params).fit(X, y)
        result = model.permutation_test(X, y, FIRST, n_permutations=9, random_state=seed)
        smallest.append(result.p_value.min())
    assert np.mean(smallest) == pytest.approx(0.55, abs=0.09)


def test_one_sided_permutation_ignores_negative_effects(data):
    X, y = data
    result = (
        spatial()
        .fit(X, -y)
        .permutation_test(X, -y, FIRST, n_permutations=19, two_sided=False, random_state=0)
    )
    assert result.p_value.reshape(SHAPE)[:3, :3].min() == 1


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_permutation_workers_change_nothing(data, backend):
    model, options = spatial().fit(*data), {"n_permutations": 7, "random_state": 0}
    serial = model.permutation_test(*data, FIRST, **options)
    with joblib.parallel_config(backend, max_nbytes=100):
        parallel = model.permutation_test(*data, FIRST, n_jobs=2, **options)
    assert_array_equal(parallel.null_maxima, serial.null_maxima)
