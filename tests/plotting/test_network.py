import numpy as np
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_array_equal

from sklearn_nnss02 import MagnitudePruner, MLPClassifier, MLPRegressor
from sklearn_nnss02.plotting import NetworkDisplay
from tests.plotting.helpers import iris, rendered_texts

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def drawn_pairs(display, layer):
    """Return the places, within their levels, of the units that each line joins."""
    sources, targets = (display.units_[k].get_offsets().tolist() for k in (layer, layer + 1))
    lines = display.connections_[layer].get_segments()
    return [(sources.index(list(start)), targets.index(list(stop))) for start, stop in lines]


def test_each_remaining_weight_is_one_line():
    model = MLPClassifier((6, 4), pruner=MagnitudePruner(sparsity=0.6), random_state=0).fit(*iris())
    display = NetworkDisplay.from_estimator(model)
    for layer, coef in enumerate(model.coefs_):
        assert_array_equal(drawn_pairs(display, layer), np.argwhere(coef))
        lines, weights = display.connections_[layer], coef[coef != 0]
        assert_array_equal(np.argsort(lines.get_linewidths()), np.argsort(np.abs(weights)))
        assert_array_equal([dashes is None for _, dashes in lines.get_linestyles()], weights > 0)
    assert display.ax_.get_xlabel() == f"{model.n_weights_} weights"


def test_unused_inputs_are_hollow():
    coefs = [np.array([[1.0], [0.0], [-2.0]])]
    display = NetworkDisplay(coefs=coefs, feature_names=list("abc"), output_names=["y"]).plot()
    is_hollow = [to_hex(color) == "#ffffff" for color in display.units_[0].get_facecolors()]
    assert is_hollow == [False, True, False]
    assert "2 of 3" in rendered_texts(display)


def test_wide_network_shows_and_names_its_strongest_inputs():
    X = np.random.default_rng(0).normal(size=(20, 5000))
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=1, random_state=0).fit(X, X[:, :2])
    display = NetworkDisplay.from_estimator(model, max_connections=10)
    strengths = np.abs(model.coefs_[0])
    strongest = np.nonzero(strengths >= np.sort(strengths, axis=None)[-10])[0]
    names = {text.get_text() for text in display.ax_.texts}
    assert names == {f"x{k}" for k in strongest} | {"y0", "y1"}
    assert display.ax_.get_xlabel() == "the 16 strongest of 15,006 weights"
    with pytest.raises(ValueError, match="max_connections"):
        display.plot(max_connections=0)


def test_network_without_weights():
    coefs = [np.zeros((2, 0)), np.zeros((0, 1))]
    display = NetworkDisplay(coefs=coefs, feature_names=["a", "b"], output_names=["y"]).plot()
    assert "0 weights" in rendered_texts(display)
