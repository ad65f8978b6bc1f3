import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02.__main__ import main
from sklearn_nnss02.model_selection import compare_models
from sklearn_nnss02.model_selection.metrics import is_classification, one_vs_rest_auc

FAMILIES = ["MLPClassifier", "KernelSVC", "GRLVQ", "RegularizedGLM"]
X, y = load_iris(return_X_y=True)


def test_main_job_prints_every_family_above_the_majority(capsys):
    main(["--dataset", "wine"])
    printed = capsys.readouterr().out
    places = [printed.index(name) for name in FAMILIES]
    assert max(places) < printed.index("majority baseline")
    assert all(unit in printed for unit in ("weights", "support vectors", "prototypes"))


def test_scores_are_those_of_cross_validation():
    cv = StratifiedKFold(3)
    table = compare_models(X, y, cv=cv, scoring="f1_macro").to_frame()
    baseline = make_pipeline(StandardScaler(), LogisticRegression())
    expected = cross_val_score(baseline, X, y, cv=cv, scoring="f1_macro")
    assert table.loc["linear baseline", "f1_macro"] == pytest.approx(expected.mean())
    assert table.loc["linear baseline", "f1_macro_se"] == pytest.approx(expected.std() / np.sqrt(2))
    assert table["f1_macro"].is_monotonic_decreasing
    assert table.loc[FAMILIES, "accuracy"].min() > 0.9


def test_a_messy_frame_with_a_rare_class():
    rng = np.random.default_rng(0)
    age, city = rng.normal(50, 10, 600), rng.choice(["Köln", "<b>Bonn", None], 600)
    risk = (age - 50) / 10 + (city == "Köln") + rng.normal(size=600)
    frame = pd.DataFrame({"age": np.where(rng.random(600) < 0.1, np.nan, age), "city": city})
    labels = pd.Series(np.where(risk > 2.4, "ill", "well"), dtype="category")
    comparison = compare_models(frame, labels, cv=2)
    table = comparison.to_frame()
    assert comparison.metrics[0] == "roc_auc"
    assert table.loc["RegularizedGLM", "roc_auc"] > 0.8 > table.loc["majority baseline", "roc_auc"]
    assert set(comparison.best_pipeline.predict(frame)) <= {"ill", "well"}


def test_groups_that_give_the_label_away_do_not_leak():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    features = rng.normal(size=(60, 20))[groups]
    table = compare_models(features, groups % 2, groups=groups, cv=2).to_frame()
    assert table["accuracy"].max() < 0.75


def test_regression_on_a_target_of_any_scale():
    features, target = load_diabetes(return_X_y=True)
    comparison = compare_models(features, 1e6 + 1e3 * target, cv=TimeSeriesSplit(2))
    r2 = comparison.to_frame()["r2"]
    assert comparison.task == "regression"
    assert r2.drop("mean baseline").min() > 0.3 > r2["mean baseline"]


def test_sparse_input():
    comparison = compare_models(sparse.coo_array(X), y, cv=2)
    assert comparison.to_frame().loc[FAMILIES, "accuracy"].min() > 0.8


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (load_digits().target, True),
        (np.arange(1000) % 200, True),
        (np.array(["a", "b"]), True),
        (load_diabetes().target, False),
        (np.arange(1000) % 60 + 18, False),
        (np.linspace(0, 1, 3).repeat(9), False),
    ],
)
def test_task_detection(target, expected):
    assert is_classification(target) == expected


def test_auc_agrees_with_scikit_learn():
    model = LogisticRegression().fit(X[:, :1], y)
    expected = roc_auc_score(y, model.predict_proba(X[:, :1]), multi_class="ovr")
    assert one_vs_rest_auc(model, X[:, :1], y) == pytest.approx(expected)
