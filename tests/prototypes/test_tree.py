import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sklearn_nnss02 import GRLVQ, PrototypeTreeClassifier
from sklearn_nnss02.prototypes.tree_growth import find_leaves, grow_tree


@pytest.fixture
def frame():
    wine = load_wine(as_frame=True)
    return wine.data.rename(columns=lambda name: name.replace("/", "_")), wine.target_names[
        wine.target
    ]


def rows_of_rule(rule, X):
    """Read a rule as a person would."""
    condition = re.match(r"if (.*) then", rule)[1]
    condition = re.sub(r"(\w+) is missing", r"\1.isna()", condition)
    condition = re.sub(r"\(([^()]*?([a-z]\w*)[^()]*) or missing\)", r"(\1 or \2.isna())", condition)
    return X.eval(condition, engine="python").to_numpy()


def test_growth_equals_cart_given_all_cuts():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(20, size=(500, 4)).astype(float), rng.random(500)
    X[rng.random(500) < 0.2, 0] = np.nan
    targets = np.sin(np.nan_to_num(X, nan=3) @ rng.normal(size=(4, 3)) / 8)
    tree = grow_tree(X, dict.fromkeys(range(4), np.arange(20) + 0.5), targets, weights, 12)
    ours = find_leaves(X, *tree.values())
    cart = DecisionTreeRegressor(max_leaf_nodes=12).fit(X, targets, weights).apply(X)
    assert_array_equal(ours[:, None] == ours, cart[:, None] == cart)


@pytest.mark.parametrize("missing", [0, 0.15])
def test_printed_rules_are_what_the_tree_does(frame, missing):
    X, y = frame
    X = X.mask(np.random.default_rng(0).random(X.shape) < missing)
    tree = PrototypeTreeClassifier(max_leaf_nodes=12).fit(X, y)
    covered = np.array([rows_of_rule(rule, X) for rule in tree.rules_])
    assert_array_equal(covered.sum(axis=0), 1)
    for rule, rows in zip(tree.rules_, covered, strict=True):
        rates = (y[rows, None] == tree.classes_).mean(axis=0)
        label = tree.classes_[rates.argmax()]
        assert_allclose(tree.predict_proba(X[rows]) - rates, 0, atol=1e-12)
        assert f"then {label}  [covers {rows.mean():.1%}: {label} {rates.max():.1%}" in rule
    assert (
        tree.fidelity_ == tree.fidelity(X) == np.mean(tree.predict(X) == tree.estimator_.predict(X))
    )


def test_cuts_are_midpoints_between_prototypes(frame):
    tree = PrototypeTreeClassifier().fit(*frame)
    for feature, threshold in zip(tree.tree_["feature"], tree.tree_["threshold"], strict=True):
        if feature >= 0:
            values = tree.estimator_.prototypes_[:, feature]
            assert np.abs(np.add.outer(values, values) / 2 - threshold).min() < 0.006 * np.ptp(
                values
            )


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=repr)
@pytest.mark.parametrize("container", ["default", "pandas"])
@pytest.mark.filterwarnings("error")
def test_rules_are_in_the_users_units_behind_a_scaler(frame, scaler, container):
    X, y = frame
    scaler.set_output(transform=container)
    expected = PrototypeTreeClassifier(max_leaf_nodes=4).fit(X, y).rules_
    inner = make_pipeline(scaler, GRLVQ())
    for model in inner, FrozenEstimator(inner.fit(X, y)):
        tree = PrototypeTreeClassifier(model, max_leaf_nodes=4).fit(X, y, np.ones(len(y)))
        assert tree.rules_ == expected
    outer = make_pipeline(scaler, PrototypeTreeClassifier(max_leaf_nodes=4)).fit(X, y)
    rules = outer[-1].export_text(scaler=outer[:-1]).splitlines()
    for rule in rules:
        label = re.search(r"then (\S+)", rule)[1]
        assert np.mean(outer.predict(X[rows_of_rule(rule, X)]) == label) > 0.95


def test_a_frozen_model_is_not_refitted(iris):
    X, y = iris
    model = GRLVQ().fit(X[::2], y[::2])
    tree = PrototypeTreeClassifier(FrozenEstimator(model)).fit(X[50:], y[50:])
    assert tree.prototypes_ is model.prototypes_
    assert tree.classes_.tolist() == [1, 2]
    assert tree.fidelity_ > 0.95


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LogisticRegression(), "must be an LVQ classifier"),
        (make_pipeline(PCA(), GRLVQ()), "each feature on its own"),
        (make_pipeline(PCA(2), GRLVQ()), "each feature on its own"),
        (make_pipeline(Normalizer(), GRLVQ()), "each feature on its own"),
    ],
)
def test_models_that_give_no_rules_are_refused(estimator, message, iris):
    with pytest.raises(ValueError, match=message):
        PrototypeTreeClassifier(estimator).fit(*iris)


def test_a_frozen_search_is_taken_but_not_labels_that_it_never_saw(iris):
    X, y = iris
    search = FrozenEstimator(GridSearchCV(GRLVQ(), {"alpha": [0, 1]}, cv=2).fit(X, y))
    assert PrototypeTreeClassifier(search).fit(X, y).fidelity_ > 0.9
    with pytest.raises(ValueError, match="none of the frozen"):
        PrototypeTreeClassifier(search).fit(X, y.astype(str))


def test_an_outlier_does_not_blur_the_cuts(wine):
    X, X_test, y, y_test = wine
    X[5] *= 1000
    assert PrototypeTreeClassifier().fit(X, y).score(X_test, y_test) > 0.85


def test_names_and_units(iris):
    tree = PrototypeTreeClassifier(max_leaf_nodes=2).fit(iris[0][:, 3:], iris[1])
    assert re.match(
        r"if width <= 0\.\d+ cm then 0", tree.export_text(["width"], units={"width": "cm"})
    )
    with pytest.raises(ValueError, match="2 feature names for 1"):
        tree.export_text(["a", "b"])
    with pytest.raises(ValueError, match="not among the features"):
        tree.export_text(units={"width": "cm"})
    assert tree.fit([[1], [1]], ["a", "b"]).rules_ == [
        "always a  [covers 100.0%: a 50.0%, b 50.0%]"
    ]


def test_as_accurate_as_cart_of_the_same_size():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    tree = PrototypeTreeClassifier().fit(X, y)
    cart = DecisionTreeClassifier(max_leaf_nodes=20, random_state=0).fit(X, y)
    assert tree.n_leaves_ == 20
    assert tree.score(X_test, y_test) > cart.score(X_test, y_test) - 0.03


def test_a_rare_class_gets_rules_that_differ_in_its_rate(rare):
    X, X_test, y, y_test = rare
    proba = PrototypeTreeClassifier().fit(X, y).predict_proba(X_test)[:, 1]
    assert proba.max() > 4 * proba.min()
    assert roc_auc_score(y_test, proba) > 0.65
    for wrapper in TunedThresholdClassifierCV, CalibratedClassifierCV:
        wrapped = wrapper(PrototypeTreeClassifier(), cv=2).fit(X[:, :4], y)
        assert roc_auc_score(y_test, wrapped.predict_proba(X_test[:, :4])[:, 1]) > 0.65


def test_no_limit_on_the_leaves(wine):
    X, _, y, _ = wine
    tree = PrototypeTreeClassifier(max_leaf_nodes=None).fit(X, y)
    assert tree.n_leaves_ > 8
    assert tree.fidelity_ > 0.99


@pytest.mark.parametrize("imputer", [SimpleImputer, KNNImputer])
def test_a_model_behind_an_imputer(imputer, wine):
    X, X_test, y, y_test = wine
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    tree = PrototypeTreeClassifier(make_pipeline(imputer(), StandardScaler(), GRLVQ())).fit(X, y)
    _, scaler, model = tree.estimator_
    assert_allclose(tree.prototypes_, scaler.inverse_transform(model.prototypes_))
    assert tree.score(X_test, y_test) > 0.8
    assert "missing" in tree.export_text()
    for changes_columns in imputer(add_indicator=True), imputer():
        tree.set_params(estimator=make_pipeline(changes_columns, GRLVQ()))
        with (
            pytest.raises(ValueError, match="traced back"),
            warnings.catch_warnings(action="ignore"),
        ):
            tree.fit(np.insert(X, 0, np.nan, axis=1), y)
