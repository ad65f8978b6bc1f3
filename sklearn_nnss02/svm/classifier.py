"""The support vector classifier."""

from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, column_or_1d

from sklearn_nnss02._core.fitting import fit_method
from sklearn_nnss02._core.params import ClassWeight, Seed, with_parameters
from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.validation import check_sample_weight, encode_classes, weights_of_classes
from sklearn_nnss02.objective import Objective
from sklearn_nnss02.svm.docstrings import with_shared_docs
from sklearn_nnss02.svm.fitted import FittedMachine
from sklearn_nnss02.svm.one_vs_one import fit_pairs
from sklearn_nnss02.svm.voting import class_scores, clear_winners, pair_sums

_CONFIDENCE = 1 / 3  # of a vote: enough to break a tie, never enough to overturn a vote


@with_shared_docs
@with_parameters(kw_only=True)
class KernelSVC(ClassifierMixin, FittedMachine):
    """Support vector classifier with a soft or hard margin.

    For each pair of classes, with f(x) = w·φ(x) + b and y = ±1, it minimises::

        F = Σᵢ max(0, 1 − yᵢ f(xᵢ)) + α · ½‖w‖²,    α = 1/C

    and the pairs vote. It takes the place of :class:`sklearn.svm.SVC`.

    Parameters
    ----------
    {parameters}
    class_weight : dict, "balanced" or None, default=None
        A factor on each class's loss. "balanced" gives every class the same total weight.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column per class or per pair of classes.
    break_ties : bool, default=True
        Whether tied votes go to the class with the largest summed decision values, or else to
        the first class.
    random_state : int, RandomState or None, default=None
        Accepted as in `SVC`. The fit draws no random numbers.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    class_weight_ : ndarray of shape (n_classes,)
        The factor on each class's loss.
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors of each class. They are stored class by class.
    dual_coef_ : ndarray of shape (n_classes - 1, n_SV)
        Each support vector's coefficient against each other class, as in `SVC`.
    intercept_ : ndarray of shape (n_pairs,)
        The biases.
    coef_ : ndarray of shape (n_pairs, n_features)
        w, for the linear kernel only.
    margin_ : float, or ndarray of shape (n_pairs,) for more than two classes
        1/‖w‖, the distance in feature space from the boundary to either edge of the margin.
    n_iter_ : ndarray of shape (n_pairs,)
        SMO's steps plus cvxopt's iterations.
    {attributes}

    References
    ----------
    Cortes and Vapnik (1995), Support-vector networks. Fan, Chen and Lin (2005), Working set
    selection using second order information for training support vector machines.

    Examples
    --------
    >>> from sklearn_nnss02 import KernelSVC
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]
    >>> model = KernelSVC(kernel="poly", degree=2, coef0=1, alpha=0).fit(X, y)
    >>> model.predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    class_weight: ClassWeight = None
    decision_function_shape: Literal["ovr", "ovo"] = "ovr"
    break_ties: bool = True
    random_state: Seed = None

    @fit_method
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one machine for each pair of classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their square kernel matrix if `kernel` is "precomputed".
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's loss. A row of weight zero is left out.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, y = self._check_training_data(X, y)
        self.classes_, labels = encode_classes(y)
        weight = check_sample_weight(sample_weight, len(labels))
        self.class_weight_ = weights_of_classes(self.class_weight, self.classes_, labels, weight)
        factor = weight * self.class_weight_[labels]
        rows = np.flatnonzero(factor)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        if len(rows) == 0 or labels[rows[0]] == labels[rows[-1]]:
            raise ValueError("Two or more classes must have rows of positive weight.")
        bounds = np.searchsorted(labels[rows], np.arange(len(self.classes_) + 1))
        settings = self._settings(len(rows))
        with serial_blas():
            gram = self._gram(X, weight).take(rows)
            cost = self._cost * factor[rows]
            machines = fit_pairs(gram, bounds, cost, bool(self.fit_intercept), settings)
            kept = self._store(X, gram, machines, settings)
            self.n_support_ = np.diff(np.searchsorted(kept, bounds)).astype(np.int32)
            self.n_iter_ = machines.n_iter
            self._store_linear_weights(self._pair_weights, machines.weights)
        if len(self.classes_) == 2:  # scikit-learn's positive class is the second
            self.dual_coef_, self.intercept_ = -self.dual_coef_, -self.intercept_
            self._coef = None if self._coef is None else -self._coef
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the decision values.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            For two classes, f(x), which is positive for the second. Otherwise each class's votes
            plus a tie-breaker under 1/3, or with "ovo" each pair's f(x), positive for its first.
        """
        return self._decide_within_tol(self._check_new_data(X), self._decision_values)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        X = self._check_new_data(X)
        if not self._repays_float32(X):
            return self.classes_[self._decide(X, self._winners)]
        model = self._rounded_expansion()
        winners = self._try_float32(X, model, self._clear_winners, self._winners)
        return self.classes_[winners.astype(np.intp)]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The weighted share of rows that `predict` gets right.
        """
        predicted, labels = self.predict(X), np.asarray(y)
        # Integers need none of scikit-learn's checks, which outlast a small prediction.
        is_plain = labels.shape == predicted.shape and labels.dtype.kind in "iub"
        if is_plain and labels.dtype == predicted.dtype and sample_weight is None:
            return float(np.mean(labels == predicted))
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def objective(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Objective:
        """Return the hinge loss L, R = ½‖w‖² and F = L + α·R, each summed over the pairs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's loss, beside `class_weight_`.

        Returns
        -------
        Objective
            The named tuple (loss, penalty, total).
        """
        values = self._decide(self._check_new_data(X), np.asarray)
        y = column_or_1d(y)
        check_consistent_length(values, y)
        if not np.isin(y, self.classes_).all():
            raise ValueError("y holds labels that were not seen in fit.")
        labels = np.searchsorted(self.classes_, y)
        weight = check_sample_weight(sample_weight, len(labels)) * self.class_weight_[labels]
        first, second = np.triu_indices(len(self.classes_), 1)
        if len(self.classes_) == 2:
            first, second = second, first
        loss = 0.0
        for side, sign in ((first, 1), (second, -1)):
            rows, pairs = np.nonzero(labels[:, None] == side)
            loss += weight[rows] @ np.maximum(0, 1 - sign * values[rows, pairs])
        return self._objective(loss)

    def _join(self, sums: np.ndarray) -> np.ndarray:
        return pair_sums(sums)

    def _own_machines(self, values: np.ndarray) -> np.ndarray:
        labels = np.repeat(np.arange(len(self.classes_)), self.n_support_)[:, None]
        first, second = np.triu_indices(len(self.classes_), 1)
        return values[(labels == first) | (labels == second)]

    def _clear_winners(
        self, sums: np.ndarray, row_error: np.ndarray, pair_error: np.ndarray
    ) -> np.ndarray:
        winners = clear_winners(sums, self.intercept_, row_error, pair_error)
        return 1 - winners if len(self.classes_) == 2 else winners  # the second is the positive one

    def _is_clear(self, sums: np.ndarray, row_error: np.ndarray, machine_error: np.ndarray) -> Any:
        return self._clear_winners(sums, row_error, machine_error) >= 0

    def _decision_values(self, values: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 2:
            return values[:, 0]
        if self.decision_function_shape == "ovo":
            return values
        return class_scores(np.ascontiguousarray(values), len(self.classes_), _CONFIDENCE)

    def _winners(self, values: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 2:
            return (values[:, 0] > 0).astype(np.intp)
        confidence = _CONFIDENCE if self.break_ties else 0.0
        return class_scores(np.ascontiguousarray(values), len(self.classes_), confidence).argmax(
            axis=1
        )

    def _pair_weights(self, vectors: Any) -> Any:
        """Return w for each pair: the sum of its two classes' weighted vectors."""
        n_classes = len(self.classes_)
        bounds = self._support_bounds
        convert, stack = (
            (sparse.csr_array, sparse.vstack)
            if sparse.issparse(vectors)
            else (np.asarray, np.vstack)
        )
        halves = stack(
            [convert(self.dual_coef_[:, i:j]) @ vectors[i:j] for i, j in pairwise(bounds)]
        )
        a, b = np.triu_indices(n_classes, 1)
        return halves[a * (n_classes - 1) + b - 1] + halves[b * (n_classes - 1) + a]
