"""Default splits."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    KFold,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    check_cv,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import type_of_target

Split = tuple[np.ndarray, np.ndarray]


def choose_splitter(
    cv: Any, estimator: BaseEstimator, y: Any, fit_params: dict[str, Any], random_state: Any
) -> BaseCrossValidator:
    """Return the splitter that a search's `cv` stands for."""
    groups = fit_params.get("groups")
    is_stratified = (
        is_classifier(estimator)
        and y is not None
        and type_of_target(y, "y") in ("binary", "multiclass")
    )
    labels = y if is_stratified else None
    if groups is not None and (cv is None or isinstance(cv, Integral)):
        return random_folds(5 if cv is None else int(cv), labels, groups, random_state)
    if cv is not None:
        return check_cv(cv, y, classifier=is_stratified)
    if _models_a_time_series(estimator, fit_params):
        return KFold(5)
    return random_folds(5, labels, None, random_state, n_repeats=2)


def _models_a_time_series(estimator: BaseEstimator, fit_params: dict[str, Any]) -> bool:
    """Neighbouring scans share noise, so random splits would choose too small an α."""
    model = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    noise_model = getattr(model, "noise_model", None)
    has_runs = any(name.rpartition("__")[2] == "runs" for name in fit_params)
    return noise_model is not None and (noise_model == "ar1" or has_runs or model.mask is not None)


def random_folds(
    n_folds: int, labels: Any, groups: Any, random_state: Any, n_repeats: int = 1
) -> BaseCrossValidator:
    """Return shuffled folds that keep `groups` whole and the classes of `labels` in proportion.

    Either may be None. Small data gets fewer folds, so that each holds a group and two classes.
    """
    if labels is not None:
        sizes = np.sort(np.unique(np.asarray(labels), return_counts=True)[1])
        n_folds = min([n_folds, *sizes[-2:]])
    if groups is not None:
        n_folds = min(n_folds, len(np.unique(groups)))
        grouped = GroupKFold if labels is None else StratifiedGroupKFold
        return grouped(max(n_folds, 2), shuffle=True, random_state=random_state)
    repeated = RepeatedKFold if labels is None else RepeatedStratifiedKFold
    return repeated(n_splits=max(n_folds, 2), n_repeats=n_repeats, random_state=random_state)


class DrawnOnce:
    """A splitter that repeats its first draw, so that every α is judged on the same rows."""

    def __init__(self, splitter: BaseCrossValidator) -> None:
        self.splitter = splitter
        self.splits: list[Split] = []

    def split(self, *args: Any, **kwargs: Any) -> Iterator[Split]:
        self.splits = self.splits or list(self.splitter.split(*args, **kwargs))
        return iter(self.splits)
