import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.datasets import load_breast_cancer, load_diabetes, make_regression
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_nnss02.model_selection import AlphaSearchCV
from sklearn_nnss02.model_selection.stopping import next_steps

X, y = load_diabetes(return_X_y=True)
ALPHAS = np.logspace(4, -5.5, 20)


@parametrize_with_checks(
    [
        AlphaSearchCV(Ridge(), [10, 0.1], cv=2, error_score="raise"),
        AlphaSearchCV(RidgeClassifier(), [10, 0.1]),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_finds_the_grids_best_after_a_flat_stretch_and_stops_early():
    search = AlphaSearchCV(Lasso(), ALPHAS[::-1], cv=KFold(5)).fit(X, y)
    grid = GridSearchCV(Lasso(), {"alpha": ALPHAS}, cv=KFold(5)).fit(X, y)
    n_tried = len(search.alphas_)
    assert np.ptp(grid.cv_results_["mean_test_score"][:7]) == 0
    assert 7 < n_tried < 17
    assert_array_equal(search.alphas_, ALPHAS[:n_tried])
    assert_allclose(
        search.cv_results_["mean_test_score"], grid.cv_results_["mean_test_score"][:n_tried]
    )
    assert search.best_score_ == pytest.approx(grid.best_score_, abs=1e-3)
    assert {name for name in vars(grid) if name.endswith("_")} <= set(vars(search))


@pytest.mark.parametrize(
    ("means", "stops"),
    [
        ([0.4, 0.4, 0.4, 0.4, 0.4, 0.4], False),
        ([0.27, 0.33, 0.4, 0.4, 0.4, 0.4], False),  # constant models that favour other classes
        ([0.8, 0.8, 0.8, 0.8, 0.8, 0.8], False),  # above chance, but nothing has moved yet
        ([0.4, 0.7, 0.9, 0.8, 0.7, 0.7], True),
        ([0.4, 0.7, 0.9, 0.9, 0.9, 0.9], True),
        ([0.9, 0.8, 0.7, 0.6, 0.6, 0.6], True),
        ([0.4, 0.7, 0.6, 0.6, 0.8, 0.7], False),
        ([np.nan, 0.8, 0.8, 0.8, 0.8, 0.8], False),
    ],
)
def test_stopping_rule(means, stops):
    scores = np.add.outer(means, [-0.01, 0, 0.01])
    assert (
        len(ALPHAS[6:][next_steps(scores, ALPHAS[:6], ALPHAS[6:], 3, lambda: 0.4)]) == 0
    ) == stops


def test_a_fine_grid_does_not_stop_at_a_small_dip():
    scores = np.add.outer([0.4, 0.7, 0.69, 0.69, 0.69], [-0.01, 0, 0.01])
    assert next_steps(scores, np.geomspace(1, 0.5, 5), [0.4, 0.3], 3, lambda: 0.4) == slice(1)


def test_one_standard_error_rule():
    search = AlphaSearchCV(Ridge(), cv=KFold(5), one_standard_error=True).fit(X, y)
    means, stds = search.cv_results_["mean_test_score"], search.cv_results_["std_test_score"]
    is_close = means >= means.max() - stds[means.argmax()] / 2
    assert search.alpha_ == search.alphas_[is_close].max() > search.alphas_[means.argmax()]
    assert search.best_estimator_.alpha == search.alpha_
    assert search.best_score_ == means[search.best_index_]


class Ignoring(LinearRegression):
    def __init__(self, alpha=1.0):
        super().__init__()
        self.alpha = alpha


@pytest.mark.parametrize("cv", [None, ShuffleSplit(3), KFold(3).split(X)])
def test_every_alpha_sees_the_same_splits(cv):
    search = AlphaSearchCV(Ignoring(), cv=cv).fit(X, y)
    assert search.alphas_[-1] == ALPHAS[-1]
    assert np.ptp(search.cv_results_["mean_test_score"]) == 0


@pytest.mark.parametrize(
    "refit", [True, False, lambda results: results["rank_test_score"].argmin()]
)
@pytest.mark.parametrize("peak", range(8, 13))
def test_long_strides_over_a_plateau_still_find_a_sudden_peak(peak, refit):
    def score(model, X, y):
        place = np.abs(ALPHAS - getattr(model, "alpha", np.nan)).argmin()
        return 0.0 if not hasattr(model, "alpha") else 0.9 - 0.01 * place if place >= peak else 0.5

    search = AlphaSearchCV(Ignoring(), cv=2, scoring=score, refit=refit).fit(X, y)
    results = search.cv_results_
    assert search.alpha_ == search.alphas_[search.best_index_] == ALPHAS[peak]
    assert results["rank_test_score"][search.best_index_] == 1
    assert_array_equal(results["param_alpha"], np.sort(search.alphas_)[::-1])
    assert ALPHAS[4] not in search.alphas_


def test_a_grid_of_decades_is_walked_value_by_value():
    alphas = np.logspace(4, -5, 10)
    assert_array_equal(AlphaSearchCV(Ignoring(), alphas, cv=3).fit(X, y).alphas_, alphas)


class RemembersGroups(BaseEstimator):
    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def fit(self, X, y):
        self.seen_ = X[:, 0]
        return self

    def score(self, X, y):
        return np.isin(X[:, 0], self.seen_).mean()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_groups_stay_whole(cv, routing):
    groups = np.arange(60) % 4
    with sklearn.config_context(enable_metadata_routing=routing):
        search = AlphaSearchCV(RemembersGroups(), [1, 2], cv=cv)
        assert search.fit(groups[:, None], groups, groups=groups).best_score_ == 0


def test_weights_are_routed():
    weight = np.random.default_rng(0).exponential(size=len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        search = AlphaSearchCV(ridge, [1, 0.1], cv=3).fit(X, y, sample_weight=weight)
    expected = Ridge(search.alpha_).fit(X, y, sample_weight=weight)
    assert_allclose(search.best_estimator_.coef_, expected.coef_)


def test_pipeline_with_several_metrics():
    pipeline = make_pipeline(StandardScaler(), RidgeClassifier())
    search = AlphaSearchCV(
        pipeline, scoring=["accuracy", "roc_auc"], refit="roc_auc", random_state=0
    )
    search.fit(*load_breast_cancer(return_X_y=True))
    assert search.best_params_ == {"ridgeclassifier__alpha": search.alpha_}
    assert search.best_score_ == search.cv_results_["mean_test_roc_auc"].max()


def test_parallel_and_pickled_searches_agree():
    serial = AlphaSearchCV(Ridge(), random_state=0).fit(X, y)
    parallel = pickle.loads(
        pickle.dumps(AlphaSearchCV(Ridge(), random_state=0, n_jobs=2).fit(X, y))
    )
    assert_allclose(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])


class DivergesWhenLarge(Ridge):
    def fit(self, X, y):
        if self.alpha > 10:
            raise ValueError("diverged")
        return super().fit(X, y)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_failing_values_are_passed_over():
    data = make_regression(40, 30, noise=50, random_state=0)
    with pytest.warns(FitFailedWarning, match="diverged"):
        search = AlphaSearchCV(DivergesWhenLarge(), cv=3).fit(*data)
    assert search.alpha_ <= 10
    assert np.isfinite(search.best_score_)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (AlphaSearchCV(LinearRegression()), "no parameter named alpha"),
        (AlphaSearchCV(make_pipeline(SelectFromModel(Lasso()), Ridge())), "param_name"),
        (AlphaSearchCV(Ridge(), param_name="beta"), "not a parameter"),
        (AlphaSearchCV(Ridge(), []), "empty"),
        (AlphaSearchCV(Ridge(), [1, np.nan]), "'alphas' parameter"),
        (AlphaSearchCV(Ridge(), scoring=["r2"], refit="mse"), "none of the metrics"),
    ],
)
def test_bad_settings(search, message):
    with pytest.raises(ValueError, match=message):
        search.fit(X, y)
