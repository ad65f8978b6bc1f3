"""The support vector regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from sklearn_nnss02._core.fitting import fit_method
from sklearn_nnss02._core.params import NonNegative, with_parameters
from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.validation import check_sample_weight
from sklearn_nnss02.objective import Objective
from sklearn_nnss02.svm.docstrings import with_shared_docs
from sklearn_nnss02.svm.dual import Dual
from sklearn_nnss02.svm.fitted import FittedMachine
from sklearn_nnss02.svm.machines import Machines
from sklearn_nnss02.svm.solver import solve


@with_shared_docs
@with_parameters(kw_only=True)
class KernelSVR(RegressorMixin, FittedMachine):
    """Support vector regressor with an ε-insensitive tube.

    With f(x) = w·φ(x) + b, it minimises::

        F = Σᵢ max(0, |yᵢ − f(xᵢ)| − ε) + α · ½‖w‖²,    α = 1/C

    It takes the place of :class:`sklearn.svm.SVR`.

    Parameters
    ----------
    epsilon : float, default=0.1
        ε, the half-width of the tube within which errors cost nothing.
    {parameters}

    Attributes
    ----------
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    dual_coef_ : ndarray of shape (1, n_SV)
        Their coefficients.
    intercept_ : ndarray of shape (1,)
        The bias.
    coef_ : ndarray of shape (1, n_features)
        w, for the linear kernel only.
    margin_ : float
        1/‖w‖.
    n_iter_ : int
        SMO's steps plus cvxopt's iterations.
    {attributes}

    References
    ----------
    Smola and Schölkopf (2004), A tutorial on support vector regression.

    Examples
    --------
    >>> from sklearn_nnss02 import KernelSVR
    >>> model = KernelSVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> model.coef_.round(3), model.intercept_.round(3)
    (array([[1.5]]), array([0.5]))
    """

    epsilon: NonNegative = 0.1

    @fit_method
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or their square kernel matrix if `kernel` is "precomputed".
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's loss. A row of weight zero is left out.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, y = self._check_training_data(X, y, y_numeric=True)
        weight = check_sample_weight(sample_weight, len(y))
        rows = np.flatnonzero(weight)
        cost = self._cost * weight[rows]
        target = y[rows].astype(np.float64)
        # The bias absorbs an offset, which would otherwise cost the residuals their precision.
        offset = target.mean() if self.fit_intercept else 0.0
        dual = Dual(target - offset, -cost, cost, float(self.epsilon), bool(self.fit_intercept))
        settings = self._settings(len(rows))
        with serial_blas():
            gram = self._gram(X, weight).take(rows)
            point, quality = solve(gram, dual, settings)
            machines = Machines.empty(1, 1, len(rows))
            machines.coefficients[0] = point.beta
            machines.record(0, point, quality._replace(bias=quality.bias + offset))
            kept = self._store(X, gram, machines, settings)
            self.n_support_ = np.array([len(kept)], dtype=np.int32)
            self.n_iter_ = point.n_iter
            self._store_linear_weights(lambda vectors: self.dual_coef_ @ vectors, machines.weights)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return f(x).

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._decide_within_tol(self._check_new_data(X), np.ravel)

    def objective(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Objective:
        """Return the ε-insensitive loss L, R = ½‖w‖² and F = L + α·R.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on each row's loss.

        Returns
        -------
        Objective
            The named tuple (loss, penalty, total).
        """
        predicted = self.predict(X)
        y = column_or_1d(check_array(y, ensure_2d=False, input_name="y"))
        check_consistent_length(predicted, y)
        excess = np.maximum(0, np.abs(y - predicted) - self.epsilon)
        return self._objective(check_sample_weight(sample_weight, len(excess)) @ excess)
