"""What every fitted prototype classifier can do: predict, score and transform."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02._core.validation import check_predict_input
from sklearn_nnss02.objective.softmax import probabilities
from sklearn_nnss02.prototypes.inputs import INPUT_RULES
from sklearn_nnss02.prototypes.metrics.distances import map_blocks, squared_distances
from sklearn_nnss02.prototypes.problem import Codebook
from sklearn_nnss02.prototypes.scaling import standardized
from sklearn_nnss02.prototypes.scores import best_classes, class_margins


class PrototypeModel(OneToOneFeatureMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """Labelled prototypes under a metric, which is diagonal unless a subclass says otherwise."""

    classes_: np.ndarray
    prototypes_: np.ndarray
    prototype_labels_: np.ndarray
    mean_: np.ndarray
    scale_: np.ndarray
    relevances_: np.ndarray
    class_prior_: np.ndarray
    class_log_prior_: np.ndarray
    temperature_: float

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class of the highest score."""
        best = self._map_scores(X, best_classes)
        return self.classes_.take(best)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return each class's score; for two classes, the log odds of the second."""
        return self._map_scores(X, lambda s: s[1] - s[0] if len(s) == 2 else s.T)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return calibrated class probabilities: the softmax of the scores."""
        return self._map_scores(X, lambda scores: probabilities(scores.T))

    def certainty(self, X: ArrayLike) -> np.ndarray:
        """Return the likeliest class's lead in probability, from 0 to 1. Reject where it is low."""
        ranked = np.partition(self.predict_proba(X), -2, axis=1)
        return ranked[:, -1] - ranked[:, -2]

    def prototype_distances(self, X: ArrayLike) -> np.ndarray:
        """Return the squared distances in the learned metric, (n_samples, n_prototypes)."""
        return self._map(X, lambda rows, codebook: squared_distances(rows, codebook).T)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Map X to where the learned metric is Euclidean. A missing value counts as the mean."""
        return self._map(X, lambda rows, _: rows * np.sqrt(self.relevances_), missing=0.0)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The relevances, under the name that feature selectors look for."""
        check_is_fitted(self)
        return self.relevances_

    def __sklearn_is_fitted__(self) -> bool:
        # A stream that has skipped all its rows so far knows the classes, but has no model.
        return hasattr(self, "class_log_prior_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _metric(self) -> np.ndarray:
        return self.relevances_

    def _owners(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(len(labels), np.intp)

    def _codebook(self) -> Codebook:
        labels = self.classes_.searchsorted(self.prototype_labels_)
        prototypes = standardized(self.prototypes_, self.mean_, self.scale_)
        return Codebook(prototypes, labels, self._metric().copy(), self._owners(labels))

    def _checked(self, X: ArrayLike, **options: Any) -> Any:
        if not self.__sklearn_is_fitted__():  # the input check's fast path looks at the width only
            check_is_fitted(self)
        return check_predict_input(self, X, **INPUT_RULES | options)

    def _map(
        self,
        X: ArrayLike,
        function: Callable[[np.ndarray, Codebook], np.ndarray],
        missing: float = np.nan,
    ) -> np.ndarray:
        """Apply `function` to standardised blocks of X, so that memory stays bounded."""
        data, codebook = self._checked(X), self._codebook()
        return map_blocks(
            lambda rows: function(standardized(rows, self.mean_, self.scale_, missing), codebook),
            data,
            codebook,
        )

    def _map_scores(self, X: ArrayLike, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply `function` to (n_classes, n_rows) blocks of scores."""

        def on_block(rows: np.ndarray, codebook: Codebook) -> np.ndarray:
            scores = class_margins(rows, codebook, len(self.classes_))
            scores *= 1 / self.temperature_
            scores += self.class_log_prior_[:, None]
            return function(scores)

        return self._map(X, on_block)
