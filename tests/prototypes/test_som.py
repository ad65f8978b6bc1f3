import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from sklearn_nnss02 import SelfOrganizingMap

TOPOLOGIES = pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])


@pytest.fixture
def sheet():
    rng = np.random.default_rng(0)
    return rng.random((2000, 3)) * [3, 2, 0.1] + 50


@pytest.mark.parametrize(("topology", "n_adjacent"), [("rectangular", 4), ("hexagonal", 6)])
def test_errors_and_u_matrix_against_their_definitions(topology, n_adjacent, iris):
    X = iris[0]
    som = SelfOrganizingMap((11, 7), topology=topology, random_state=0).fit(X)
    X = X + np.random.default_rng(0).normal(scale=0.1, size=X.shape)
    distances, on_grid = cdist(X, som.prototypes_), cdist(som.positions_, som.positions_)
    first, second = distances.argsort(axis=1).T[:2]
    is_adjacent = np.isclose(on_grid, 1)
    gaps = cdist(som.prototypes_, som.prototypes_)
    assert is_adjacent.sum(axis=1).max() == n_adjacent
    assert_array_equal(som.predict(X), first)
    assert_array_equal(som.transform(X), som.positions_[first])
    assert_allclose(som.prototype_distances(X), distances**2)
    assert_allclose(som.quantization_error(X), distances.min(axis=1).mean())
    assert_allclose(som.topographic_error(X), np.mean(on_grid[first, second] > 1.42))
    assert_allclose(som.u_matrix_, gaps.mean(axis=1, where=is_adjacent).reshape(11, 7))


@TOPOLOGIES
def test_converges_to_a_fixed_point_of_the_batch_rule(topology, sheet):
    X, weights = sheet[:100], np.random.default_rng(0).random(100)
    som = SelfOrganizingMap((3, 4), topology=topology, sigma=0.8, final_sigma=0.8, max_iter=60)
    som.set_params(refine=False, random_state=0).fit(X, sample_weight=weights)
    pull = weights * np.exp(-cdist(som.positions_, som.transform(X), "sqeuclidean") / (2 * 0.8**2))
    assert_allclose(som.prototypes_, pull @ X / pull.sum(axis=1, keepdims=True))


@TOPOLOGIES
def test_unfolds_on_a_sheet_and_quantises_like_k_means(topology, sheet):
    som = SelfOrganizingMap((6, 9), topology=topology, random_state=0).fit(sheet)
    k_means = KMeans(54, n_init=1, random_state=0).fit(sheet)
    assert som.topographic_error(sheet) < 0.1
    assert som.quantization_error(sheet) < 1.05 * k_means.transform(sheet).min(axis=1).mean()
    assert abs(np.corrcoef(som.transform(sheet)[:, 0], sheet[:, 0])[0, 1]) > 0.95


def test_refining_lowers_the_error(iris):
    som = SelfOrganizingMap(random_state=0)
    refined = som.fit(iris[0]).quantization_error(iris[0])
    assert refined < 0.6 * som.set_params(refine=False).fit(iris[0]).quantization_error(iris[0])


def test_a_map_with_about_one_row_a_unit_is_close_and_keeps_its_order(wine):
    X = scale(wine[0])
    maps = [SelfOrganizingMap(random_state=seed).fit(X) for seed in range(3)]
    # MiniSom's errors after 10,000 steps are about 0.66 and 0.2.
    assert np.mean([som.quantization_error(X) for som in maps]) < 0.62
    assert np.mean([som.topographic_error(X) for som in maps]) < 0.2


def test_missing_values_leave_the_map_on_the_data(sheet):
    holes = np.where(np.random.default_rng(1).random(sheet.shape) < 0.1, np.nan, sheet)
    full, holed = (SelfOrganizingMap(random_state=0).fit(X).score(sheet) for X in (sheet, holes))
    assert holed > 1.15 * full


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1)])
@pytest.mark.parametrize("n_rows", [1, 50])
def test_degenerate_grids(shape, n_rows, sheet):
    som = SelfOrganizingMap(shape, random_state=0).fit(sheet[:n_rows])
    assert som.u_matrix_.shape == shape
    assert np.isfinite(som.u_matrix_).all()
    assert som.topographic_error(sheet[:n_rows]) < 0.5


def test_grid_shape_is_a_pair(sheet):
    with pytest.raises(ValueError, match="rows, columns"):
        SelfOrganizingMap((3, 3, 3)).fit(sheet)


def test_a_million_rows_need_no_table_of_all_distances():
    X = np.random.default_rng(0).random((10**6, 2))
    som = SelfOrganizingMap((11, 7), topology="hexagonal", random_state=0).fit(X[:1000])
    som.topographic_error(X[:9])  # compiles
    tracemalloc.start()
    errors = som.fit(X).quantization_error(X), som.topographic_error(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert errors[0] < 0.05
    assert errors[1] < 0.2
    assert peak < 8 * X.nbytes  # the table would be 38 times X
