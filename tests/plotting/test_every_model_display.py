import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from sklearn_nnss02 import (
    GRLVQ,
    KernelSVC,
    MLPClassifier,
    PrototypeTreeClassifier,
    SelfOrganizingMap,
    plotting,
)
from tests.plotting.helpers import iris, rendered_texts

COLUMNS, CLASSES = ["_cost in $ or $", r"<i>\$ $\nonsense$"], ["$x$", "<b>", "_hidden"]
X, y = iris()
X, y = X.iloc[:, 2:].set_axis(COLUMNS, axis=1), np.array(CLASSES)[y]
CASES = [
    (plotting.NetworkDisplay, MLPClassifier(3, tol=1), (), COLUMNS + CLASSES),
    (plotting.MarginDisplay, KernelSVC(), (X, y), COLUMNS + CLASSES),
    (plotting.PrototypeDisplay, GRLVQ(), (X, y), COLUMNS + CLASSES),
    (plotting.RelevanceDisplay, GRLVQ(), (), COLUMNS),
    (plotting.RuleTreeDisplay, PrototypeTreeClassifier(), (), COLUMNS + CLASSES),
    (plotting.UMatrixDisplay, SelfOrganizingMap((3, 3)), (X, y), CLASSES),
]
each_display = pytest.mark.parametrize(
    ("kind", "model", "data", "texts"), CASES, ids=[case[0].__name__ for case in CASES]
)


@each_display
@pytest.mark.filterwarnings("error")
def test_users_text_is_printed_as_it_is_through_a_search_and_a_pipeline(kind, model, data, texts):
    pipeline = make_pipeline(StandardScaler(), "passthrough", make_pipeline(clone(model)))
    search = FrozenEstimator(
        GridSearchCV(pipeline, {}, cv=KFold(2, shuffle=True, random_state=0)).fit(X, y)
    )
    lines = rendered_texts(kind.from_estimator(search, *data))
    assert [text for text in texts if not any(line and text in line for line in lines)] == []


@each_display
def test_draws_on_the_given_axes_and_again(kind, model, data, texts):
    figure, (first, second) = plt.subplots(ncols=2)
    display = kind.from_estimator(clone(model).fit(X, y), *data, ax=first)
    assert (display.ax_, display.figure_) == (first, figure)
    assert display.plot(second).ax_ is second
    assert len(second.get_children()) == len(first.get_children())
    assert len(plt.get_fignums()) == 1


@each_display
def test_wrong_and_unfitted_models_are_refused(kind, model, data, texts):
    with pytest.raises(TypeError, match="Got Ridge"):
        kind.from_estimator(make_pipeline(StandardScaler(), Ridge()), *data)
    with pytest.raises(NotFittedError):
        kind.from_estimator(model, *data)
    with pytest.raises(NotFittedError, match="refit=True"):
        kind.from_estimator(GridSearchCV(model, {}), *data)


def names_of(model, **options):
    display = plotting.RelevanceDisplay.from_estimator(model, **options)
    return sorted(text.get_text() for text in display.ax_.get_yticklabels())


def test_names_follow_the_encoders():
    frame = X.set_axis(["a", "b"], axis=1).assign(b=lambda d: np.where(d.b > 1, "big", "small"))
    columns = make_column_transformer(
        (OneHotEncoder(), ["b"]), remainder="passthrough", verbose_feature_names_out=False
    )
    model = make_pipeline(columns, StandardScaler(), GRLVQ()).fit(frame, y)
    assert names_of(model) == ["a", "b_big", "b_small"]
    assert names_of(model, feature_names=["u", "v", "w" * 50]) == [
        "u",
        "v",
        f"{'w' * 19}…{'w' * 20}",
    ]
    with pytest.raises(ValueError, match="2 feature names for 3"):
        names_of(model, feature_names=["a", "b"])
    nameless = make_pipeline(FunctionTransformer(np.asarray), GRLVQ()).fit(X, y)
    assert names_of(nameless) == ["x0", "x1"]
