import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_nnss02 import (
    GRLVQ,
    LGMLVQ,
    KernelSVC,
    KernelSVR,
    PrototypeTreeClassifier,
    RegularizedGLM,
    SelfOrganizingMap,
)
from sklearn_nnss02.model_selection import AlphaSearchCV
from tests.onnx.helpers import (
    assert_same_classifier,
    assert_same_regressor,
    classes,
    open_session,
    run,
    targets,
    to_onnx,
)

LABELS = [
    np.array(["$x$", "_naïve <b>", "日本"]),
    np.array(["b", "a"], dtype=object),
    np.array([-1, 7, 2**40]),
    np.array([3, 200], dtype=np.uint8),
    np.array([1.0, 5.0, 2.0]),
    np.array([True, False]),
]


@pytest.mark.parametrize("names", LABELS, ids=lambda names: str(names.dtype))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_labels_under_each_zipmap_option(names, dtype):
    X, y = classes(len(names), dtype)
    model = RegularizedGLM().fit(X, names[y])
    expected = model.predict_proba(X)
    assert_same_classifier(model, X)

    labels, maps = run(model, X)
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose([[row[c] for c in model.classes_] for row in maps], expected, 1e-4)

    labels, *columns = run(model, X, zipmap="columns")
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(np.column_stack(columns), expected, atol=1e-6)

    listed = run(model, X, zipmap=False, output_class_labels=True)[2]
    np.testing.assert_array_equal(listed, model.classes_)
    np.testing.assert_array_equal(run(model, X, nocl=True)[0], expected.argmax(axis=1))


@pytest.mark.parametrize("model", [RegularizedGLM(), GRLVQ()], ids=repr)
def test_raw_scores_of_two_classes(model):
    X, y = classes(2)
    expected = model.fit(X, y).decision_function(X)[:, None] * [-1, 1]
    np.testing.assert_allclose(run(model, X, zipmap=False, raw_scores=True)[1], expected, atol=1e-5)


def test_integer_input():
    X, y = classes()
    X = (10 * X).astype(np.int64)
    model = GRLVQ().fit(X, y)
    np.testing.assert_allclose(run(model, X, zipmap=False)[1], model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("has_text", [True, False])
def test_data_frame(has_text):
    X, y = classes()
    frame, model = pd.DataFrame(X, columns=list("abcdef")), GRLVQ()
    if has_text:
        frame["a"] = pd.Series(np.where(X[:, 0] > 0, "high", "low"), dtype=object)
        columns = make_column_transformer((OneHotEncoder(), ["a"]), (StandardScaler(), list("bcd")))
        model = make_pipeline(columns, model)
    model.fit(frame, y)
    session = open_session(to_onnx(model, frame[:1], options={"zipmap": False}))
    feed = {each.name: frame[[each.name]].to_numpy() for each in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, feed)[1], model.predict_proba(frame), atol=1e-5)


@pytest.mark.parametrize("is_grid", [True, False])
@pytest.mark.parametrize("nesting", ["alone", "around", "inside"])
@pytest.mark.parametrize("kind", [RegularizedGLM, GRLVQ, KernelSVC, KernelSVR])
def test_searches_and_pipelines(kind, nesting, is_grid):
    X, y = targets() if kind is KernelSVR else classes()
    inner, name = kind(), "alpha"
    if nesting == "around":
        inner, name = make_pipeline(StandardScaler(), inner), f"{kind.__name__.lower()}__alpha"
    search = AlphaSearchCV(inner, [0.1, 1], cv=2)
    search = GridSearchCV(inner, {name: [0.1, 1]}, cv=2) if is_grid else search
    model = (make_pipeline(StandardScaler(), search) if nesting == "inside" else search).fit(X, y)
    if kind is KernelSVR:
        assert_same_regressor(model, X, 1e-5)
        return
    np.testing.assert_array_equal(run(model, X)[0], model.predict(X))
    if kind is not KernelSVC:
        assert_same_classifier(model, X, 1e-5)


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(KernelSVC(), cv=2),
        OneVsRestClassifier(RegularizedGLM()),
        VotingClassifier(
            [("a", GRLVQ()), ("b", RegularizedGLM())], voting="soft", flatten_transform=False
        ),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_inside_scikit_learns_ensembles(model, n_classes):
    X, y = classes(n_classes)
    assert_same_classifier(model.fit(X, y), X, 1e-5)


@pytest.mark.parametrize("kind", [LGMLVQ, PrototypeTreeClassifier, SelfOrganizingMap])
def test_models_without_a_converter_say_so(kind):
    X, y = classes()
    with pytest.raises(ValueError, match=f"{kind.__name__} cannot be exported.*GMLVQ"):
        run(make_pipeline(StandardScaler(), kind()).fit(X, y), X)


def test_mistakes_are_named():
    X, y = classes()
    model = RegularizedGLM().fit(X, y)
    with pytest.raises(NotFittedError):
        run(KernelSVR(), X)
    with pytest.raises(NotFittedError, match="refit=True"):
        run(AlphaSearchCV(model, [1], cv=2, refit=False).fit(X, y), X)
    with pytest.raises(ValueError, match="takes 6 features, but its input has 4"):
        run(model, X[:, :4])
    with pytest.raises(ValueError, match="declared as text"):
        run(model, X.astype(str))
    with pytest.raises(ValueError, match="target_opset >= 13"):
        run(model, X, target_opset=12)
    with pytest.raises(ValueError, match="needs zipmap=False"):
        run(model, X, output_class_labels=True)
    with pytest.raises(ValueError, match="nocl=True"):
        run(RegularizedGLM().fit(X, y.astype("datetime64[D]")), X)
