import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine, make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02 import GMLVQ, GRLVQ, LGMLVQ, LVQ, PrototypeTreeClassifier, SelfOrganizingMap
from sklearn_nnss02.plotting import (
    PrototypeDisplay,
    RelevanceDisplay,
    RuleTreeDisplay,
    UMatrixDisplay,
)
from tests.plotting.helpers import iris, legend_texts, offsets

X, y = iris()


def test_prototypes_on_the_most_relevant_features_in_their_own_units():
    model = make_pipeline(StandardScaler(), GRLVQ()).fit(X, y)
    display = PrototypeDisplay.from_estimator(model, X, y)
    pair = sorted(np.argsort(model[-1].relevances_)[-2:])
    assert [display.ax_.get_xlabel(), display.ax_.get_ylabel()] == list(X.columns[pair])
    prototypes = model[-1].prototypes_ * model[0].scale_ + model[0].mean_
    for label in range(3):
        own = prototypes[model[-1].prototype_labels_ == label]
        assert_allclose(display.prototypes_[label].get_offsets(), own[:, pair])
        assert_allclose(display.scatter_[label].get_offsets(), X[y == label].iloc[:, pair])


@pytest.mark.parametrize("kind", [GMLVQ, LGMLVQ])
def test_matrix_model_is_drawn_in_its_components(kind):
    model = kind().fit(X, y)
    display = PrototypeDisplay.from_estimator(model, X, y)
    assert_allclose(offsets(display.scatter_), model.transform(X)[:, :2])
    display = PrototypeDisplay.from_estimator(model, features=(3, 0))
    assert_allclose(offsets(display.prototypes_), model.prototypes_[:, [3, 0]])
    assert display.scatter_ == []


def test_single_feature_is_drawn_against_the_class():
    model = LVQ().fit(X.iloc[:, :1], y)
    expected = np.column_stack([model.prototypes_, model.prototype_labels_])
    assert_allclose(offsets(PrototypeDisplay.from_estimator(model).prototypes_), expected)


def test_many_classes_look_different_and_get_no_legend():
    model = LVQ(1).fit(*make_blobs(280, centers=70, random_state=0))
    display = PrototypeDisplay.from_estimator(model)
    looks = {
        (each.get_facecolor().tobytes(), each.get_paths()[0].vertices.tobytes())
        for each in display.prototypes_
    }
    assert len(looks) == 70
    assert legend_texts(display) == ["prototype"]


def test_data_that_does_not_fit_the_model():
    model = LVQ().fit(X, y)
    with pytest.raises(ValueError, match="together"):
        PrototypeDisplay.from_estimator(model, X)
    with pytest.raises(ValueError, match="label 3"):
        PrototypeDisplay.from_estimator(model, X, y + 1)
    with pytest.raises(ValueError, match="same order"):
        PrototypeDisplay.from_estimator(model, X.iloc[:, ::-1], y)


def test_relevances_are_ranked_and_the_rest_is_summed():
    model = GRLVQ().fit(*load_wine(return_X_y=True, as_frame=True))
    display = RelevanceDisplay.from_estimator(model, max_features=5)
    ranked = pd.Series(model.relevances_, model.feature_names_in_).nlargest(5)
    assert_allclose(display.bars_.datavalues, ranked)
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == list(ranked.index)
    assert display.ax_.get_xlabel() == f"relevance (8 more, together {1 - ranked.sum():.2g})"


@pytest.mark.parametrize("is_scaled", [False, True])
def test_following_the_drawn_conditions_gives_the_predictions(is_scaled):
    rng = np.random.default_rng(0)
    rows = (X + rng.normal(scale=0.1, size=X.shape) + 1e6).mask(rng.random(X.shape) < 0.05)
    tree = PrototypeTreeClassifier(max_leaf_nodes=5)
    model = make_pipeline(StandardScaler() if is_scaled else None, tree).fit(rows, y)
    display = RuleTreeDisplay.from_estimator(model)
    reaches = {0: np.ones(len(rows), bool)}
    for parent in np.flatnonzero(tree.tree_["feature"] >= 0):
        for node in (tree.tree_[side][parent] for side in ("children_left", "children_right")):
            text = display.conditions_[node].get_text()
            name, sign, value, gaps = re.fullmatch(
                r"(.*) ([≤>]) (\S+)( or missing)?", text
            ).groups()
            holds = rows[name] <= float(value) if sign == "≤" else rows[name] > float(value)
            reaches[node] = reaches[parent] & (holds | (rows[name].isna() & bool(gaps)))
    assert len({box.xy for box in display.leaves_.values()}) == tree.n_leaves_
    for node, box in display.leaves_.items():
        (label,) = set(model.predict(rows[reaches[node]]))
        coverage, rate = reaches[node].mean(), (y[reaches[node]] == label).mean()
        assert box.get_text() == f"{label}\n{coverage:.1%} of rows, {rate:.0%} right"


def test_tree_of_one_leaf():
    tree = PrototypeTreeClassifier().fit(np.ones((4, 2)), ["a", "a", "a", "b"])
    display = RuleTreeDisplay.from_estimator(tree)
    assert display.leaves_[0].get_text() == "a\n100.0% of rows, 75% right"


@pytest.mark.parametrize(("topology", "n_sides"), [("rectangular", 4), ("hexagonal", 6)])
def test_cells_share_an_edge_with_their_neighbours(topology, n_sides):
    model = make_pipeline(StandardScaler(), SelfOrganizingMap((3, 5), topology=topology)).fit(X)
    display, som = UMatrixDisplay.from_estimator(model, X, y), model[-1]
    assert_allclose(display.cells_.get_array(), som.u_matrix_.ravel())
    cells = [path.vertices[:-1] for path in display.cells_.get_paths()]
    assert np.shape(cells) == (15, n_sides, 2)
    assert_allclose(np.mean(cells, axis=1), som.positions_, atol=1e-12)
    shared = np.array([[(cdist(a, b) < 1e-9).sum() for a in cells] for b in cells])
    assert_array_equal(shared == 2, np.isclose(cdist(som.positions_, som.positions_), 1))
    commonest = pd.crosstab(model.predict(X), y).idxmax(axis=1)
    for label, marks in enumerate(display.scatter_):
        assert_allclose(marks.get_offsets(), som.positions_[commonest.index[commonest == label]])


def test_map_of_one_row_without_data():
    display = UMatrixDisplay.from_estimator(SelfOrganizingMap((1, 4)).fit(X))
    assert_array_equal(display.ax_.get_xticks(), range(4))
    assert_array_equal(display.ax_.get_yticks(), [0])
    assert display.scatter_ == []
