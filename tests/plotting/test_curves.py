import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, validation_curve
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02 import MagnitudePruner, MLPClassifier, OBDPruner, RegularizedGLM
from sklearn_nnss02.model_selection import AlphaSearchCV, bias_variance_decomposition
from sklearn_nnss02.plotting import AlphaSearchDisplay, BiasVarianceDisplay, PruningDisplay
from tests.plotting.helpers import iris, legend_texts

X, y = iris()
ALPHAS = [0.1, 10, 1000]


def test_search_curves_are_the_errors_of_validation_curve():
    pipeline = make_pipeline(StandardScaler(), RidgeClassifier())
    search = AlphaSearchCV(pipeline, ALPHAS, cv=3, return_train_score=True).fit(X, y)
    display = AlphaSearchDisplay.from_estimator(search)
    expected = validation_curve(
        pipeline, X, y, param_name="ridgeclassifier__alpha", param_range=ALPHAS, cv=3
    )
    for line, scores in zip(display.lines_, expected, strict=True):
        assert_allclose(line.get_xydata().T, [ALPHAS, 1 - scores.mean(axis=1)])
    assert display.chosen_line_.get_xdata()[0] == search.alpha_
    assert (display.ax_.get_xscale(), display.ax_.get_ylabel()) == ("log", "error rate")
    legend = display.ax_.get_legend()
    colors = dict(zip(legend_texts(display), legend.legend_handles, strict=True))
    assert colors["training"].get_color() == display.lines_[0].get_color()
    assert colors["validation"].get_color() == display.lines_[1].get_color()


@pytest.mark.parametrize(
    ("scoring", "name", "to_error"),
    [
        (None, "1 − R²", lambda score: 1 - score),
        ("neg_mean_absolute_error", "mean absolute error", np.negative),
        ("explained_variance", "1 − explained variance", lambda score: 1 - score),
        (make_scorer(r2_score), "score (higher is better)", np.positive),
    ],
)
def test_search_without_training_scores_and_with_alpha_zero(scoring, name, to_error):
    search = GridSearchCV(Ridge(), {"alpha": [0, 1, 100]}, scoring=scoring, cv=2).fit(
        X, X.sum(axis=1)
    )
    display = AlphaSearchDisplay.from_estimator(search)
    (line,) = display.lines_
    assert_allclose(line.get_ydata(), to_error(search.cv_results_["mean_test_score"]), atol=1e-12)
    assert display.ax_.get_ylabel() == name
    assert display.ax_.get_xscale() == "symlog"
    assert -1 < display.ax_.get_xlim()[0] <= 0


def test_grid_over_models_shows_the_best_one():
    grid = {"model": [RidgeClassifier(), RegularizedGLM()], "model__alpha": ALPHAS}
    scoring = ["accuracy", "f1_macro"]
    pipeline = Pipeline([("model", RidgeClassifier())])
    search = GridSearchCV(pipeline, grid, cv=3, scoring=scoring, refit=False).fit(X, y)
    (line,) = AlphaSearchDisplay.from_estimator(search, metric="f1_macro").lines_
    assert_allclose(line.get_ydata(), 1 - search.cv_results_["mean_test_f1_macro"][3:])
    with pytest.raises(ValueError, match="metric must be one of"):
        AlphaSearchDisplay.from_estimator(search, metric="recall")
    with pytest.raises(ValueError, match="Set param_name"):
        AlphaSearchDisplay.from_estimator(search, param_name="C")


def test_alpha_that_is_no_number_is_left_out():
    search = GridSearchCV(RegularizedGLM(), {"alpha": ["evidence", 1e4, 1e3]}, cv=2).fit(X, y)
    display = AlphaSearchDisplay.from_estimator(make_pipeline(search))
    assert_array_equal(display.lines_[0].get_xdata(), [1e3, 1e4])
    assert display.chosen_line_ is None


def test_search_without_a_curve():
    with pytest.raises(NotFittedError, match="fitted search"):
        AlphaSearchDisplay.from_estimator(Ridge().fit(X, y))
    with pytest.raises(ValueError, match="two or more values"):
        AlphaSearchDisplay.from_estimator(GridSearchCV(Ridge(), {"alpha": [1]}).fit(X, y))


def test_bias_and_variance_along_alpha():
    options = {
        "alphas": ALPHAS,
        "n_repeats": 5,
        "random_state": 0,
        "truth": lambda X: X.sum(axis=1),
    }
    target = X.sum(axis=1) + np.random.default_rng(0).normal(size=len(X))
    display = BiasVarianceDisplay.from_estimator(Ridge(), X, target, **options)
    result = bias_variance_decomposition(Ridge(), X, target, **options)
    drawn = {name: line.get_ydata() for name, line in display.lines_.items()}
    assert list(drawn) == legend_texts(display) == ["error", "bias²", "variance", "noise"]
    assert_allclose(drawn["variance"], result.variance)
    assert_allclose(drawn["bias²"] + drawn["variance"] + drawn["noise"], drawn["error"])
    assert_array_equal(display.lines_["error"].get_xdata(), result.alphas)


def test_bias_and_variance_of_one_model():
    result = bias_variance_decomposition(RidgeClassifier(), X, y, n_repeats=5, random_state=0)
    display = BiasVarianceDisplay(result).plot()
    assert_allclose(display.bars_.datavalues, [result.error, result.bias, result.variance])
    assert display.ax_.get_xticklabels()[1].get_text() == "bias + noise"


@pytest.fixture(scope="module")
def pruned():
    networks = [
        MLPClassifier(6, pruner=pruner, learning_rate_init=0.03, random_state=0)
        for pruner in (MagnitudePruner(), OBDPruner(), OBDPruner(sparsity=0.5))
    ]
    return [make_pipeline(StandardScaler(), network).fit(X, y) for network in networks]


@pytest.mark.parametrize("metric", ["validation_loss", "train_loss", "validation_score"])
def test_pruning_curves(pruned, metric):
    display = PruningDisplay.from_estimator(pruned, metric=metric)
    assert list(display.lines_) == ["MagnitudePruner", "OBDPruner 2", "OBDPruner 3"]
    assert len({line.get_linestyle() for line in display.lines_.values()}) == 3
    for name, pipeline in zip(display.lines_, pruned, strict=True):
        history = pipeline[-1].pruning_history_
        assert_allclose(
            display.lines_[name].get_xydata().T, [history["n_weights"], history[metric]]
        )
        assert_array_equal(display.selected_[name].get_xdata(), [pipeline[-1].n_weights_])


def test_pruning_curves_by_name(pruned):
    assert legend_texts(PruningDisplay.from_estimator({"_mine": pruned[0]}))[0] == "_mine"
    assert list(PruningDisplay.from_estimator(pruned[1]).lines_) == ["OBDPruner"]


def test_pruning_needs_a_history(pruned):
    with pytest.raises(ValueError, match="with a pruner"):
        PruningDisplay.from_estimator(MLPClassifier(2, tol=1).fit(X, y))
    with pytest.raises(ValueError, match="no network"):
        PruningDisplay.from_estimator([])
    with pytest.raises(ValueError, match="metric must be one of"):
        PruningDisplay.from_estimator(pruned, metric="accuracy")
