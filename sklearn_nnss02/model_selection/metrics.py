"""What kind of task a target poses, and the metrics that suit it."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import get_scorer, make_scorer, root_mean_squared_error

# Whole numbers with more distinct values than this are a quantity, unless they look like codes.
_MAX_OBVIOUS_CLASSES = 20
_MIN_ROWS_PER_CODE = 5


def is_classification(y: np.ndarray) -> bool:
    """Tell labels from quantities. Whole numbers may be either."""
    if y.dtype.kind not in "fiu":
        return True
    values, counts = np.unique(y, return_counts=True)
    if (values % 1).any():
        return False
    are_codes = values[0] in (0, 1) and (np.diff(values) == 1).all()
    is_few = len(values) <= min(_MAX_OBVIOUS_CLASSES, len(y) / 2)
    return is_few or bool(are_codes and counts.min() >= _MIN_ROWS_PER_CODE)


def choose_metrics(y: np.ndarray, classify: bool, scoring: Any) -> dict[str, Any]:
    """Return scorers by column title. The first is the one to tune."""
    if classify:
        metrics = {name: get_scorer(name) for name in ("accuracy", "balanced_accuracy")}
        metrics["roc_auc"] = one_vs_rest_auc
        counts = np.unique(y, return_counts=True)[1]
        # Where a class has under half its even share, every model's accuracy nears the
        # majority's, and only the ranking of the rows tells them apart.
        default = "roc_auc" if counts.min() < counts.mean() / 2 else "accuracy"
    else:
        metrics = {"r2": get_scorer("r2"), "rmse": make_scorer(root_mean_squared_error)}
        default = "r2"
    scoring = default if scoring is None else scoring
    if not isinstance(scoring, str):
        return {"score": scoring, **metrics}
    is_shown = scoring in metrics and scoring != "rmse"
    return {scoring: metrics[scoring] if is_shown else get_scorer(scoring), **metrics}


def one_vs_rest_auc(classifier: Any, X: Any, y: np.ndarray) -> float:
    """Return the mean AUC of the classes in y.

    Unlike scikit-learn's scorers, it needs no probabilities and allows a class to be absent.
    """
    has_probabilities = hasattr(classifier, "predict_proba")
    scores = classifier.predict_proba(X) if has_probabilities else classifier.decision_function(X)
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    is_member = y[:, None] == classifier.classes_
    n_in = is_member.sum(axis=0)
    n_pairs = n_in * (len(y) - n_in)
    wins = (rankdata(scores, axis=0) * is_member).sum(axis=0) - n_in * (n_in + 1) / 2
    return float(np.mean(wins[n_pairs > 0] / n_pairs[n_pairs > 0])) if n_pairs.any() else np.nan
