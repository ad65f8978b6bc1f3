from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from sklearn_nnss02 import RegularizedGLM, RegularizedGLMRegressor
from sklearn_nnss02.glm.graph import grid_graph
from sklearn_nnss02.glm.regression.maps import apply_by_level
from tests.glm.helpers import difference_matrix

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 3)), RNG.normal(size=(40, 6))
LABELS = np.arange(40) % 3
SETTINGS = [
    {"alpha": 0},
    {},
    {"alpha": "evidence"},
    {"prior": "smooth"},
    {"prior": "smooth", "alpha": "evidence"},
    {"prior": "smooth", "alpha": 1e12},
    {"prior": "edge_preserving", "sign_scale": 1.0, "ridge_ratio": 0.1},
]
DEGENERATE = {
    "one row": (X[:1], Y[:1]),
    "two rows": (X[:2], Y[:2]),
    "one voxel": (X, Y[:, :1]),
    "zero design": (0 * X, Y),
    "zero series": (X, 0 * Y),
    "no noise": (X, X @ Y[:3]),
    "wide": (RNG.normal(size=(8, 30)), Y[:8]),
    "booleans": (X > 0, Y > 0),
    "tiny": (X * 1e-100, Y * 1e-100),
    "strided": (Y[::2, ::2], Y[::-2, ::-1]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "params", [*SETTINGS, {"alpha": "cv"}, {"alpha": "cv", "prior": "edge_preserving"}], ids=str
)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_series_are_fitted_no_worse_than_by_their_mean(case, params):
    design, series = DEGENERATE[case]
    model = RegularizedGLMRegressor(noise_model="ar1", **params).fit(design, series)
    assert np.isfinite(model.objective(design, series)).all()
    assert (
        np.sum(model.residuals(design, series) ** 2) <= 1.5 * len(series) * series.var(axis=0).sum()
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("params", SETTINGS, ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "features",
    [
        0 * X,
        X[:, :1],
        X > 0,
        X * 1e-100,
        X * 1e30,
        np.tile(X, 40),
        RNG.normal(size=(40, 200)),
        sparse.csr_array((40, 200)),
    ],
    ids=["zero", "one column", "booleans", "tiny", "huge", "repeated", "wide", "empty sparse"],
)
def test_degenerate_features_are_fitted_no_worse_than_by_chance(features, n_classes, params):
    y = LABELS % n_classes
    model = RegularizedGLM(**params).fit(features, y)
    assert model.objective(features, y).loss <= 40 * np.log(n_classes) * (
        2 if model.sign_scale else 1
    )


@pytest.mark.parametrize("how", [1.0, "cv", "evidence"])
def test_a_mask_without_neighbours_leaves_least_squares(how):
    model = RegularizedGLMRegressor(how, mask=np.eye(6, dtype=bool)).fit(X, Y)
    assert_allclose(model.coef_, model.least_squares_coef_, atol=1e-6)
    plain = model.contrast([1, 0, 0], regularized=False)
    assert_allclose(model.contrast([1, 0, 0]).stat, plain.stat, rtol=1e-4)


MODELS = [(RegularizedGLM(prior="huber"), LABELS), (RegularizedGLMRegressor(mask=np.ones(6)), Y)]
every_model = pytest.mark.parametrize(("model", "y"), MODELS, ids=["classifier", "regressor"])


@every_model
@pytest.mark.parametrize(
    "frame", [pd.DataFrame(X).convert_dtypes(), pl.DataFrame(X)], ids=["pandas", "polars"]
)
def test_frames_equal_arrays(model, y, frame):
    assert_allclose(clone(model).fit(frame, y).coef_, clone(model).fit(X, y).coef_)


@every_model
def test_skops_round_trip(model, y):
    fitted = clone(model).fit(X, y)
    trusted = [f"{type(model).__module__}.{type(model).__name__}"]
    assert_array_equal(
        skops.io.loads(skops.io.dumps(fitted), trusted).predict(X), fitted.predict(X)
    )


@every_model
def test_concurrent_fits_agree(model, y):
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: clone(model).fit(X, y).coef_, range(8)))
    assert_array_equal(fits, [fits[0]] * 8)


@every_model
def test_a_failed_fit_keeps_the_previous_model(model, y):
    fitted = clone(model).fit(X, y)
    before = fitted.predict(X)
    with pytest.raises(ValueError, match="overflow"):
        fitted.fit(Y * 1e200, y)
    assert_array_equal(fitted.predict(X), before)


def test_an_interrupt_stops_a_long_permutation_test(interrupt_after):
    model = RegularizedGLMRegressor(prior="smooth").fit(X, Y)
    interrupt_after(0.2)
    with pytest.raises(KeyboardInterrupt):
        model.permutation_test(X, Y, [1, 0, 0], n_permutations=10**5)


def test_jobs_beyond_memory_are_refused():
    wide = RNG.normal(size=(3, 10**6))
    with pytest.raises(MemoryError, match="nuisance"):
        RegularizedGLMRegressor(prior="smooth").fit(wide, Y[:3])
    with pytest.raises(MemoryError, match="cross-validation"):
        RegularizedGLM("evidence").fit(sparse.eye_array(10**6, format="csr"), np.arange(10**6) % 2)


@pytest.mark.parametrize("shape", [(9,), (5, 4), (4, 1, 3), (4, 3, 5)])
def test_graph_kernels_equal_the_difference_matrix(shape):
    rng = np.random.default_rng(0)
    mask, size = rng.random(shape) < 0.8, np.array([2.0, 3.0, 2.5])[: len(shape)]
    graph, D = grid_graph(mask, size), difference_matrix(mask, size)
    maps, result = rng.normal(size=(2, mask.sum())), np.zeros((2, mask.sum()))
    graph.add_laplacian(graph.closeness[None] ** 2, maps, result)
    assert_allclose(result, maps @ D.T @ D, atol=1e-12)
    assert_allclose(
        graph.collect(graph.differences(maps) * graph.closeness, -1.0), result, atol=1e-12
    )


@pytest.mark.parametrize("shape", [(1, 3, 2), (4, 3, 2), (4, 20, 30)])
def test_apply_by_level_equals_a_loop(shape):
    rng = np.random.default_rng(0)
    matrices, columns = rng.normal(size=shape), rng.normal(size=(shape[2], 700))
    levels = rng.integers(shape[0], size=700, dtype=np.uint8)
    expected = np.einsum("vij,jv->iv", matrices[levels], columns)
    assert_allclose(apply_by_level(matrices, levels, columns), expected, atol=1e-12)
