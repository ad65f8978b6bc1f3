"""What users see of the seven classifiers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

from sklearn_nnss02 import GLVQ, GMLVQ, GRLVQ, LGMLVQ, RLVQ, DynamicLVQ

NAMES = np.array(["c", "a", "b"])


def with_noise(X, n_columns, seed=0):
    return np.column_stack([X, np.random.default_rng(seed).normal(size=(len(X), n_columns))])


def test_unscaled_wine_gives_the_model_of_scaled_wine(model, wine):
    X, X_test, y, y_test = wine
    mean, std = X.mean(axis=0), X.std(axis=0)
    scaled = clone(model).fit((X - mean) / std, y)
    assert model.fit(X, y).score(X_test, y_test) > 0.93
    assert_allclose((model.prototypes_ - mean) / std, scaled.prototypes_, atol=1e-4)
    assert_allclose(model.scale_, std)


@pytest.mark.parametrize("solver", ["lbfgs", "adam", "sgd"])
@pytest.mark.parametrize("cls", [GLVQ, GRLVQ, GMLVQ, LGMLVQ])
def test_every_solver_learns_in_any_unit(cls, solver, iris):
    X, y = iris
    model = cls(1, solver=solver, standardize=False, random_state=0)
    start = clone(model).set_params(solver="sgd", learning_rate=1e-12, max_iter=1).fit(X, y)
    for unit in 1e-4, 1e4:
        assert model.fit(unit * X, y).objective(unit * X, y).loss < 0.9 * start.objective(X, y).loss


@pytest.mark.parametrize(
    "counts",
    [[1, 2, 3], {"a": 1, "b": 2, "c": 3, "absent": 4}, pd.Series({"c": 3, "a": 1, "b": 2})],
)
def test_prototypes_per_class(counts, iris):
    model = GRLVQ(counts).fit(iris[0], NAMES[iris[1]])
    assert model.prototype_labels_.tolist() == list("abbccc")


def test_a_class_with_few_distinct_rows_gets_fewer_prototypes(model):
    X, y = [[0.1, 0], [0.1, 0], [0.1, 0], [5, 5], [5, 6], [9, 0]], [0, 0, 0, 1, 1, 2]
    model.set_params(prototypes_per_class=3).fit(X, y)
    assert model.prototype_labels_.tolist() == [0, 1, 1, 2]
    assert model.score(X, y) == 1


def test_initial_prototypes_by_label(iris):
    X, y = iris
    given = {"c": X[0], "a": X[50:52], "b": X[100:101]}
    model = GLVQ(initial_prototypes=given, solver="sgd", learning_rate=1e-12).fit(X, NAMES[y])
    assert_allclose(model.prototypes_, X[[50, 51, 100, 0]])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"prototypes_per_class": [1, 2]}, "2 entries, but y has 3"),
        ({"prototypes_per_class": {0: 1, 1: 1}}, r"no entry for the classes \[2\]"),
        ({"prototypes_per_class": {0: 1, 1: 0, 2: 1}}, "positive integers"),
        ({"prototypes_per_class": {0: 1, 1: 1.5, 2: 1}}, "positive integers"),
        ({"initial_prototypes": np.ones((3, 4))}, "3 rows, but prototypes_per_class asks for 9"),
        ({"initial_prototypes": np.ones((9, 2))}, "4 columns"),
        ({"initial_prototypes": np.full((9, 4), np.nan)}, "NaN"),
        ({"class_weight": {0: 1, 1: 0, 2: 0}}, "one class"),
        ({"solver": "sgd", "learning_rate": 1e300}, "diverged"),
        ({"solver": "adam", "learning_rate": 1e300}, "diverged"),
        *(({name: "?"}, f"'{name}' parameter") for name in LGMLVQ().get_params()),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_parameters_are_named_and_leave_the_model_as_it_was(params, message, iris):
    model = LGMLVQ().fit(*iris)
    before = model.decision_function(iris[0])
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(*iris)
    assert_array_equal(model.decision_function(iris[0]), before)


def test_initial_prototypes_with_other_columns_are_refused(iris):
    X = pd.DataFrame(iris[0], columns=list("abcd"))
    with pytest.raises(ValueError, match="in the same order"):
        GLVQ(1, initial_prototypes=X.iloc[::50, ::-1]).fit(X, iris[1])


def test_the_same_point_under_two_labels(model, iris):
    X = np.vstack([iris[0], iris[0]])
    model.fit(X, np.r_[iris[1], (iris[1] + 1) % 3])
    assert np.abs((model.prototypes_ - X.mean(axis=0)) / X.std(axis=0)).max() < 6
    model.fit([[1.0, 2.0]] * 4, [0, 1, 0, 1])
    assert_allclose(model.prototypes_, [[1, 2], [1, 2]])
    assert_allclose(model.predict_proba([[1, 2], [3, 3]]), 0.5)


@pytest.mark.parametrize("constant", [0.1, np.nan])
def test_a_constant_column_has_no_say(model, iris, constant):
    X, y = iris
    plain = clone(model).fit(X, y)
    model.fit(np.insert(X, 1, constant, axis=1), y)
    assert model.relevances_[1] == 0
    assert_allclose(model.relevances_.sum(), 1)
    assert_allclose(
        model.predict_proba(np.insert(X, 1, 7, axis=1)), plain.predict_proba(X), atol=1e-6
    )


def test_scores_follow_the_documented_formula(model, wine):
    X, X_test, y, _ = wine
    distances = model.fit(X, y).prototype_distances(X_test)
    by_class = np.column_stack(
        [distances[:, model.prototype_labels_ == c].min(1) for c in range(3)]
    )
    least = distances.min(axis=1, keepdims=True)
    scores = (least - by_class) / (least + by_class) / model.temperature_
    scores += np.log(np.bincount(y) / len(y))
    assert_allclose(model.decision_function(X_test), scores)
    assert_allclose(model.predict_proba(X_test), softmax(scores, axis=1))


def test_without_priors_the_closest_prototype_decides(model, rare):
    X, y = rare[0][:600], rare[2][:600]
    winners = model.set_params(use_priors=False).fit(X, y).prototype_distances(X).argmin(axis=1)
    assert_array_equal(model.predict(X), model.prototype_labels_[winners])


def test_iris_probabilities_span_the_range(model, iris):
    proba = model.fit(*iris).predict_proba(iris[0])
    assert proba.min() < 0.01
    assert proba.max() > 0.99
    assert_array_equal(proba.argmax(axis=1), model.predict(iris[0]))


def test_probabilities_are_calibrated_on_many_rows():
    X, y = make_blobs(24_000, centers=[[0, 0], [2, 0], [0, 2]], random_state=0)
    model = GRLVQ(max_iter=3, random_state=0).fit(X[:12_000], y[:12_000])
    X, y = X[12_000:], y[12_000:]
    proba = model.predict_proba(X)
    assert abs(proba.max(axis=1).mean() - model.score(X, y)) < 0.02
    assert log_loss(y, proba) < log_loss(y, LogisticRegression().fit(X, y).predict_proba(X)) + 0.1


@pytest.mark.parametrize("signal", [0, 1], ids=["pure noise", "weak signal"])
def test_probabilities_are_calibrated_on_few_wide_rows(model, signal):
    gaps = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1150, 40))
        y = signal * X[:, :10].sum(axis=1) + 2 * rng.normal(size=len(X)) > 0
        proba = model.fit(X[:150], y[:150]).predict_proba(X[150:])
        gaps.append(proba.max(axis=1).mean() - model.score(X[150:], y[150:]))
    assert abs(np.mean(gaps)) < 0.08


def test_cross_validated_temperature_takes_weights_as_repeats():
    rng = np.random.default_rng(0)
    X, y, repeats = rng.normal(size=(40, 30)), np.arange(40) % 2, rng.integers(4, size=40)
    y[0], repeats[0] = 2, 3  # a class that cannot be held out
    rows = rng.permutation(np.arange(40).repeat(repeats))
    weighted = GLVQ().fit(X, y, sample_weight=repeats)
    assert_allclose(weighted.temperature_, GLVQ().fit(X[rows], y[rows]).temperature_, rtol=1e-6)


def test_rejecting_uncertain_rows_removes_errors():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = GRLVQ().fit(X, y)
    certainty, is_wrong = model.certainty(X_test), model.predict(X_test) != y_test
    assert is_wrong.mean() < 0.04
    assert is_wrong[certainty > np.quantile(certainty, 0.1)].sum() < 0.4 * is_wrong.sum()


def test_a_rare_class(model, rare):
    X, X_test, y, y_test = rare
    proba = model.fit(X, y).predict_proba(X_test)[:, 1]
    linear = roc_auc_score(y_test, LogisticRegression().fit(X, y).decision_function(X_test))
    assert roc_auc_score(y_test, proba) > linear - (0.05 if type(model) is GRLVQ else 0.1)
    assert abs(proba.mean() - y.mean()) < 0.02


def test_works_in_threshold_tuning_and_calibration(model, rare):
    X, X_test, y, y_test = rare
    X, y, X_test = X[:1500, :4], y[:1500], X_test[:, :4]
    tuned = TunedThresholdClassifierCV(model, cv=2, thresholds=20).fit(X, y)
    assert tuned.predict(X_test)[y_test == 1].mean() > 0.3
    calibrated = CalibratedClassifierCV(model, cv=2).fit(X, y)
    assert roc_auc_score(y_test, calibrated.predict_proba(X_test)[:, 1]) > 0.65


def test_class_weights_set_the_priors(model, iris):
    model.set_params(class_weight={0: 0, 1: 1, 2: 3}).fit(*iris)
    assert_allclose(model.class_prior_, [0, 0.25, 0.75])
    assert_array_equal(model.predict_proba(iris[0])[:, 0], 0)
    assert 0 not in model.prototype_labels_


@pytest.mark.parametrize("n_noise", [6, 50, 200])
def test_noise_columns_lose_their_relevance(n_noise, iris):
    results = []
    for seed in range(10):
        X = with_noise(iris[0], n_noise, seed)
        X, X_test, y, y_test = train_test_split(X, iris[1], stratify=iris[1], random_state=seed)
        model = GRLVQ().fit(X, y)
        results.append((model.score(X_test, y_test), model.relevances_[4:].sum()))
    accuracy, noise = np.mean(results, axis=0)
    assert accuracy >= 0.93
    assert noise <= 0.1


def test_features_that_matter_only_together_are_found():
    X = np.random.default_rng(0).normal(size=(800, 12))
    assert GRLVQ().fit(X, X[:, 0] * X[:, 1] > 0).relevances_[:2].sum() > 0.9


@pytest.mark.parametrize("solver", ["lbfgs", "adam", "sgd"])
@pytest.mark.parametrize("cls", [GRLVQ, GMLVQ])
def test_a_large_alpha_gives_uniform_relevances(cls, solver, iris):
    model = cls(alpha=1e3, solver=solver, random_state=0).fit(*iris)
    assert_allclose(model.relevances_, 0.25, atol=0.01)


@pytest.mark.parametrize("cls", [RLVQ, GRLVQ, GMLVQ])
def test_feature_selectors(cls, iris):
    X, y = with_noise(iris[0], 4), iris[1]
    assert RFE(cls(random_state=0), n_features_to_select=2).fit(X, y).support_[2:4].all()
    assert SelectFromModel(cls(random_state=0)).fit(X, y).get_support()[3]


@pytest.mark.parametrize("model", [GLVQ(), GRLVQ(), GMLVQ(), GMLVQ(n_components=2)], ids=repr)
def test_the_metric_is_euclidean_after_transform(model, wine):
    X, _, y, _ = wine
    deltas = model.fit_transform(X, y)[:, None] - model.transform(model.prototypes_)
    assert_allclose((deltas**2).sum(axis=2), model.prototype_distances(X), atol=1e-12)


def test_limited_rank_and_its_names(wine):
    X, X_test, y, y_test = wine
    model = GMLVQ(n_components=2).set_output(transform="pandas").fit(pd.DataFrame(X), y)
    assert model.transform(X).columns.tolist() == ["gmlvq0", "gmlvq1"]
    assert np.linalg.matrix_rank(model.relevance_matrix_) == 2
    assert_allclose(model.relevance_matrix_.diagonal(), model.relevances_)
    assert model.score(X_test, y_test) > 0.95


@pytest.mark.parametrize(("classwise", "n_matrices"), [(True, 2), (False, 4)])
def test_local_matrices_draw_curved_borders(classwise, n_matrices):
    X = np.random.default_rng(0).normal(size=(600, 2)) * np.repeat([[1, 9], [9, 1]], 300, axis=0)
    y = np.repeat([0, 1], 300)
    model = LGMLVQ(2, classwise=classwise, alpha=0.01).fit(X, y)
    assert model.score(X, y) > 0.9
    assert_allclose(np.trace(model.relevance_matrix_, axis1=1, axis2=2), np.ones(n_matrices))


def test_dynamic_lvq_grows_only_where_needed():
    circles = make_circles(600, noise=0.05, factor=0.5, random_state=0)
    model = DynamicLVQ(random_state=0).fit(*circles)
    assert model.score(*circles) > 0.97
    assert model.validation_errors_[0] > 0.3
    assert len(model.set_params(max_prototypes=3).fit(*circles).prototypes_) <= 3
    assert len(model.fit(*make_blobs(centers=[[0, 0], [20, 20]], random_state=0)).prototypes_) == 2


def test_dynamic_lvq_settles_on_many_rows_with_few_epochs():
    X = np.random.default_rng(0).normal(size=(270_000, 10))
    y = X[:, 0] * X[:, 1] + X[:, 2] > 0
    model = DynamicLVQ(n_iter_no_change=1, random_state=0).fit(X[20_000:], y[20_000:])
    assert model.n_iter_ == 2
    assert model.score(X[:20_000], y[:20_000]) > 0.93


def test_missing_values(model, wine):
    X, X_test, y, y_test = wine
    rng = np.random.default_rng(0)
    X, X_test = (np.where(rng.random(part.shape) < 0.2, np.nan, part) for part in (X, X_test))
    assert model.fit(X, y).score(X_test, y_test) > 0.88
    assert np.isfinite(model.transform(X_test)).all()
    assert_allclose(model.predict_proba(np.full((1, 13), np.nan))[0], model.class_prior_)
