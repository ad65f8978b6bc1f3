import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

from sklearn_nnss02 import GLVQ, GMLVQ, GRLVQ, LVQ, RLVQ, DynamicLVQ
from tests.onnx.helpers import assert_same_classifier, classes, run


def with_gaps(X):
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    X[3] = np.nan
    return X


@pytest.mark.parametrize("kind", [LVQ, DynamicLVQ, RLVQ, GLVQ, GRLVQ, GMLVQ])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-6), (np.float64, 1e-10)])
def test_unscaled_rows_with_and_without_gaps(kind, n_classes, dtype, atol):
    X, y = classes(n_classes, dtype)
    X = X * np.geomspace(1e-3, 1e4, 6, dtype=dtype) + np.geomspace(1, 1e7, 6, dtype=dtype)
    model = kind(random_state=0).fit(X, y)
    assert_same_classifier(model, X, atol)
    assert_same_classifier(model, with_gaps(X), atol)


@pytest.mark.parametrize("opset", [13, 17, 18])
def test_limited_rank_and_unequal_numbers_of_prototypes(opset):
    X, y = classes()
    model = GMLVQ([1, 4, 2], n_components=2, standardize=False, use_priors=False).fit(X, y)
    assert_same_classifier(model, with_gaps(X), target_opset=opset)
    assert_same_classifier(model, X[:1], target_opset=opset)


def test_class_whose_rows_have_not_arrived():
    X, y = classes()
    model = GRLVQ(random_state=0).partial_fit(X, y + 1, classes=[0, 1, 2, 3])
    np.testing.assert_allclose(
        run(model, X, zipmap=False, raw_scores=True)[1], model.decision_function(X), atol=1e-4
    )


def test_rows_that_are_prototypes():
    model = GLVQ().fit(*classes(dtype=np.float64))
    assert_same_classifier(model, model.prototypes_)


@pytest.mark.parametrize("model", [GRLVQ(), GMLVQ(n_components=2)], ids=repr)
def test_transform(model):
    X, y = classes()
    X = with_gaps(X)
    pipeline = make_pipeline(model, LogisticRegression()).fit(X, y)
    np.testing.assert_allclose(run(model, X, transform=True)[0], model.transform(X), atol=1e-6)
    assert_same_classifier(pipeline, X, 1e-5)
    assert_same_classifier(make_pipeline(pipeline[:1], pipeline[1]), X, 1e-5)


@pytest.mark.parametrize(
    "transformer",
    [
        make_union(GMLVQ(n_components=2), GRLVQ()),
        make_column_transformer((GRLVQ(), [0, 1]), remainder="passthrough"),
    ],
    ids=["union", "columns"],
)
def test_transform_beside_other_transformers(transformer):
    X, y = classes()
    assert_same_classifier(make_pipeline(transformer, LogisticRegression()).fit(X, y), X, 1e-5)
