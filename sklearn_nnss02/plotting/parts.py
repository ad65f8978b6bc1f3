"""Finding the model in a pipeline or a search, and the columns that it sees."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_nnss02._core.validation import to_dense

# These map each column on its own and keep its order, so a plot can undo them.
_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
)


class Parts:
    """A fitted `model`, the `scalers` right before it, and the `encoders` before those.

    The displays show what the encoders put out: the model's columns in their unscaled units.
    """

    def __init__(self, estimator: Any, kinds: type | tuple[type, ...], wanted: str) -> None:
        *steps, self.model = _flatten(estimator) or [estimator]
        if not isinstance(self.model, kinds):
            raise TypeError(
                f"This display needs {wanted}, or a pipeline or search that ends in one. "
                f"Got {type(self.model).__name__}."
            )
        check_is_fitted(self.model)
        n_encoders = len(steps)
        while n_encoders and isinstance(steps[n_encoders - 1], _SCALERS):
            n_encoders -= 1
        self.encoders, self.scalers = steps[:n_encoders], steps[n_encoders:]

    @property
    def _first(self) -> Any:
        """The step that takes the displayed columns."""
        return [*self.scalers, self.model][0]

    def names(self, given: Sequence[str] | None = None) -> list[str]:
        """Return the names of the model's columns."""
        n_features = self._first.n_features_in_
        names = self._learned_names() if given is None else given
        if names is None:
            return [f"x{k}" for k in range(n_features)]
        if len(names) != n_features:
            raise ValueError(f"Got {len(names)} feature names for {n_features} features.")
        return [str(name) for name in names]

    def encode(self, X: Any) -> np.ndarray:
        """Return the user's rows in the displayed columns and units."""
        for step in self.encoders:
            X = step.transform(X)
        with _unnamed_columns_allowed():
            validate_data(self._first, X, reset=False, skip_check_array=True)
        X = to_dense(X)
        return check_array(X, dtype=np.float64, ensure_all_finite="allow-nan")

    def unscale(self, rows: np.ndarray) -> np.ndarray:
        """Take rows from the model's units to the displayed ones."""
        return _chain([step.inverse_transform for step in reversed(self.scalers)], rows)

    def call(self, method: Callable[[Any], Any], rows: np.ndarray) -> np.ndarray:
        """Apply one of the model's methods to displayed rows."""
        return _chain([*(step.transform for step in self.scalers), method], rows)

    def _learned_names(self) -> Any:
        names = getattr([*self.encoders, *self.scalers, self.model][0], "feature_names_in_", None)
        for step in self.encoders:
            if not hasattr(step, "get_feature_names_out"):
                return getattr(self._first, "feature_names_in_", None)
            names = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
        return names


def find_pair(features: Sequence[int | str], names: list[str]) -> list[int]:
    """Return the positions of two features that are given by name or by position."""
    places = {name: k for k, name in enumerate(names)} | {k: k for k in range(len(names))}
    pair = [places.get(feature, -1) for feature in features]
    if len(pair) != 2 or pair[0] == pair[1] or -1 in pair:
        raise ValueError(
            f"features must be two different names, or positions below {len(names)}, of the "
            f"model's columns, which start with {names[:5]}. Got {features!r}."
        )
    return pair


def check_labels(X: Any, y: Any, classes: np.ndarray | None = None) -> np.ndarray:
    """Return y as a vector, with one label for each row of X, all of them among `classes`."""
    if X is None or y is None:
        raise ValueError("X and y must be given together.")
    labels = column_or_1d(y)
    check_consistent_length(X, labels)
    if classes is not None and (unknown := set(labels.tolist()) - set(classes.tolist())):
        raise ValueError(f"y has the label {unknown.pop()!r}, which the model has not seen.")
    return labels


def _flatten(estimator: Any) -> list[Any]:
    if isinstance(estimator, FrozenEstimator):
        return _flatten(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return [step for _, part in estimator.steps for step in _flatten(part)]
    if hasattr(estimator, "refit"):
        check_is_fitted(estimator, "best_estimator_", msg="Fit %(name)s with refit=True first.")
        return _flatten(estimator.best_estimator_)
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def _chain(functions: list[Callable[[Any], Any]], rows: Any) -> np.ndarray:
    with _unnamed_columns_allowed():
        for function in functions:
            rows = function(rows)
    return np.asarray(rows)


def _unnamed_columns_allowed() -> warnings.catch_warnings:
    """The rows that a display makes up are plain arrays, in the fitted order of columns."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)
