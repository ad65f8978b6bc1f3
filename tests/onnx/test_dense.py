import numpy as np
import pytest

from sklearn_nnss02 import (
    MagnitudePruner,
    MLPClassifier,
    MLPRegressor,
    RegularizedGLM,
    RegularizedGLMRegressor,
    SkeletonizationPruner,
)
from tests.onnx.helpers import assert_same_classifier, assert_same_regressor, classes, run, targets

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"max_iter": 30, "learning_rate_init": 0.02, "random_state": 0}


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-5), ("float64", 1e-12)])
def test_network_classifier(activation, n_classes, dtype, atol):
    X, y = classes(n_classes, dtype)
    model = MLPClassifier((8, 5), activation, dtype=dtype, **QUICK).fit(X, y)
    assert_same_classifier(model, X, atol)


@pytest.mark.parametrize("layers", [(), (12, 6)])
@pytest.mark.parametrize(
    "pruner",
    [MagnitudePruner(sparsity=0.8), MagnitudePruner(sparsity=0.99), SkeletonizationPruner()],
    ids=repr,
)
def test_pruned_network(pruner, layers):
    X, y = classes(dtype=np.float64)
    assert_same_classifier(MLPClassifier(layers, pruner=pruner, **QUICK).fit(X, y), X, 1e-5)


@pytest.mark.parametrize("n_labels", [2, 4])
def test_multilabel_network_gives_tensors_even_under_the_default_zipmap(n_labels):
    X = classes()[0]
    model = MLPClassifier(8, **QUICK).fit(X, X[:, :n_labels] > 0)
    labels, probabilities = run(model, X)
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("loss", ["log_loss", "generalized_cross_entropy"])
def test_each_classification_loss(loss):
    X, y = classes()
    assert_same_classifier(MLPClassifier(8, loss=loss, **QUICK).fit(X, y), X, 1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "cauchy", "poisson"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_each_regression_loss(loss, n_outputs):
    X, y = targets(n_outputs)
    assert_same_regressor(MLPRegressor(hidden_layer_sizes=8, loss=loss, **QUICK).fit(X, y), X, 1e-5)


def test_network_keeps_the_digits_of_offset_targets():
    X, y = targets(dtype=np.float64)
    assert_same_regressor(MLPRegressor(hidden_layer_sizes=8, **QUICK).fit(X, y + 1e8), X, 1e-5)


@pytest.mark.parametrize("prior", ["ridge", "smooth", "edge_preserving"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_glm_on_offset_data(prior, n_classes):
    X, y = classes(n_classes)
    model = RegularizedGLM(prior=prior).fit(X.astype(float) + 1000, y)
    X += 1000
    labels, probabilities = run(model, X, zipmap=False)
    np.testing.assert_array_equal(labels, model.predict(X.astype(float)))
    np.testing.assert_allclose(probabilities, model.predict_proba(X.astype(float)), atol=1e-7)


def test_glm_with_a_class_of_no_weight():
    X, y = classes()
    assert_same_classifier(RegularizedGLM().fit(X, y, sample_weight=y > 0), X)


@pytest.mark.parametrize("n_outputs", [1, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_glm_regressor(n_outputs, fit_intercept):
    X, y = targets(n_outputs, np.float64)
    model = RegularizedGLMRegressor(fit_intercept=fit_intercept).fit(X, y)
    assert_same_regressor(model, X, 1e-12)
