import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from sklearn_nnss02 import KernelSVC
from sklearn_nnss02.plotting import MarginDisplay
from tests.plotting.helpers import iris, offsets


def vertices(contour):
    return contour.get_paths()[0].vertices


def grid(display):
    return np.column_stack([display.boundary.xx0.ravel(), display.boundary.xx1.ravel()])


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), KernelSVC(C=10)),
        make_pipeline(PolynomialFeatures(3), StandardScaler(), KernelSVC(kernel="linear")),
    ],
    ids=["scaled", "expanded"],
)
def test_margins_lie_at_one_in_the_units_of_the_input(model):
    X, y = make_moons(80, noise=0.15, random_state=0)
    X = X * [1e-3, 50] + [0, 10]
    display = MarginDisplay.from_estimator(model.fit(X, y), X, y)
    for contour, level in zip(display.margins_, [-1, 1], strict=True):
        assert_allclose(model.decision_function(vertices(contour)), level, atol=0.01)
    assert_allclose(display.support_vectors_.get_offsets(), X[model[-1].support_])
    assert_allclose(display.scatter_[1].get_offsets(), X[y == 1])
    assert_array_equal(display.boundary.response.ravel(), model.predict(grid(display)))


def test_a_class_margin_is_its_least_lead_over_a_rival():
    X, y = make_blobs(90, random_state=0)
    model = KernelSVC(kernel="linear").fit(sparse.csr_array(X), y)
    display = MarginDisplay.from_estimator(model, sparse.csr_array(X), y)
    assert model.decision_function_shape == "ovr"
    values = vertices(display.margins_[1]) @ sparse.csr_array(model.coef_).T + model.intercept_
    assert_allclose(np.minimum(-values[:, 0], values[:, 2]), 1, atol=0.03)


def test_more_features_are_held_at_their_means():
    X, y = iris()
    model = KernelSVC().fit(X, y)
    display = MarginDisplay.from_estimator(
        model, X, y, features=("petal width (cm)", 2), grid_resolution=30
    )
    rows = X.iloc[[0] * 900] * 0 + X.mean()
    rows.iloc[:, [3, 2]] = grid(display)
    assert_array_equal(display.boundary.response.ravel(), model.predict(rows))
    assert display.ax_.get_xlabel() == "petal width (cm)\n(other features at their means)"


def test_projection_in_the_pipeline_gives_the_plane():
    X, y = iris()
    model = make_pipeline(PCA(2), KernelSVC()).fit(X, y)
    display = MarginDisplay.from_estimator(model, X, y, grid_resolution=20)
    assert_allclose(display.support_vectors_.get_offsets(), model[-1].support_vectors_)
    assert display.ax_.get_ylabel() == "pca1"


def test_many_classes():
    X, y = make_blobs(240, centers=60, random_state=0)
    display = MarginDisplay.from_estimator(KernelSVC().fit(X, y), X, y, grid_resolution=20)
    assert len(offsets(display.scatter_)) == len(X)
    assert display.margins_ == []
    dots = np.array([each.get_facecolor()[0] for each in display.scatter_])
    assert_allclose(display.boundary.surface_.to_rgba(np.arange(60)), 0.85 + 0.15 * dots)


def test_mistakes_are_named():
    X, y = make_blobs(60, random_state=0)
    model = KernelSVC().fit(X, y)
    for rows in (slice(30), slice(None, None, -1)):
        with pytest.raises(ValueError, match="must be the training data"):
            MarginDisplay.from_estimator(model, X[rows], y[rows])
    for features in [(0, 0), (0, 2), ("a", 1), (0,)]:
        with pytest.raises(ValueError, match="features must be two different"):
            MarginDisplay.from_estimator(model, X, y, features=features)
    with pytest.raises(ValueError, match="grid_resolution"):
        MarginDisplay.from_estimator(model, X, y, grid_resolution=1)
    with pytest.raises(ValueError, match="two or more features"):
        MarginDisplay.from_estimator(KernelSVC(kernel="precomputed").fit(X @ X.T, y), X, y)
