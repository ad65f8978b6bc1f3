"""Logistic regression with a prior on its coefficient map."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, column_or_1d

from sklearn_nnss02._core.affine import predict_linear
from sklearn_nnss02._core.fitting import fit_method, forget_fit
from sklearn_nnss02._core.params import ClassWeight, NonNegative, PositiveCount, with_parameters
from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.validation import (
    check_fit_input,
    check_sample_weight,
    encode_classes,
    require_finite,
    weights_of_classes,
)
from sklearn_nnss02.glm.base import BaseGLM
from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.classification.laplace import maximize_logistic_evidence
from sklearn_nnss02.glm.classification.logistic import LogisticLoss, log_loss
from sklearn_nnss02.glm.newton import LAST_STEP_GAIN
from sklearn_nnss02.glm.prior import Prior
from sklearn_nnss02.objective import Objective
from sklearn_nnss02.objective.softmax import likeliest, log_probabilities, probabilities

# The intercept of a class without weight: never predicted, and still finite in float32.
_NEVER = -1e30
_FITS_FOR_EVIDENCE = 6  # about


def _leeway(n_rows: int, n_products: int, prior: Prior) -> float:
    """Return the factor on the gain at which a fit ends: cheap digits are taken, dear ones not."""
    if n_rows < 50:
        return 1e-8
    # The last step then still ends within the tolerance, unless a prior makes it cautious.
    return LAST_STEP_GAIN if n_products > 200_000 and prior.is_gaussian else 1.0


def _allowing_for_outliers(gain: float, alpha: float, reach: float) -> float:
    """Return the gain at which a fit may end although a row lies `reach` away.

    Such a row keeps its curvature long after its loss has vanished. That shortens the steps, and
    hides up to (promise·reach)²/(2α) that the other rows have left to gain.
    """
    return gain * max(min(1.0, math.sqrt(2 * alpha / gain) / (reach or 1.0)), 1e-8)


@with_parameters()
class RegularizedGLM(ClassifierMixin, BaseGLM):
    r"""Binary or multinomial logistic regression with a prior on the coefficient map.

    The fit minimises

    .. math::

        F = -\sum_i s_i \ln p(y_i \mid x_i)
          + \alpha \Big(\sum_\text{edges} \rho(\Delta w) + \frac{r}{2} |w|^2\Big)
          + \sum \ln(1 + e^{-w / \sigma_s}),

    where :math:`s_i` are the rows' weights. Under the ridge prior the bracket is
    :math:`\frac12 |w|^2`, and the model is ``LogisticRegression(C=1/alpha)``. See the
    :doc:`guide </guide/glm>`.

    Parameters
    ----------
    alpha : float or "evidence", default=1.0
        The prior's weight. ``"evidence"`` maximises the marginal likelihood under Laplace's
        approximation, for a Gaussian prior.
    prior : {"auto", "ridge", "smooth", "huber", "edge_preserving"}, default="auto"
        Weight decay, or the penalty ρ on differences between neighbouring features: quadratic,
        linear for large differences, or bounded. ``"auto"`` is ``"smooth"`` with a mask and
        ``"ridge"`` without.
    ridge_ratio : float, default=0.0
        The share r of weight decay that is added to a spatial prior.
    edge_scale : float, default=0.5
        The difference between coefficients at which the Huber and edge-preserving priors begin to
        treat it as an edge.
    sign_scale : float or None, default=None
        The scale σₛ of a prior against negative coefficients. None is off.
    mask : array of bool with one to three dimensions, default=None
        Its true cells, in C order, are the columns of X. Without one, a spatial prior treats the
        columns as a chain.
    voxel_size : float or sequence of float, default=None
        The spacing along each of the mask's axes. Only the ratios matter.
    fit_intercept : bool, default=True
        Whether to add an unpenalised constant.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows.
    tol : float, default=1e-4
        The fit ends once F is estimated to be within ``tol**2`` times the loss of a model without
        features of its minimum. Small problems are solved more exactly.
    max_iter : int, default=200
        The largest number of Newton steps. Under the ridge prior, sweeps of dual coordinate ascent
        and up to 100 passes of L-BFGS may come first, which are not counted.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The coefficient maps.
    intercept_ : ndarray of shape (n_classes,) or (1,)
        The constants.
    alpha_ : float
        The α that was used.
    log_evidence_, n_effective_params_ : float
        With ``alpha="evidence"``: the log marginal likelihood, and the number of penalised
        coefficients that the data determine.
    n_iter_ : int
        The number of Newton steps.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    References
    ----------
    MacKay (1992), The evidence framework applied to classification networks.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_nnss02 import RegularizedGLM
    >>> X, y = load_digits(return_X_y=True)
    >>> model = RegularizedGLM(mask=np.ones((8, 8), bool)).fit(X[::2] / 16, y[::2])
    >>> model.score(X[1::2] / 16, y[1::2]) > 0.93
    True
    """

    _voxels_are = "columns in X"

    alpha: NonNegative | Literal["evidence"] = 1.0
    _: KW_ONLY
    class_weight: ClassWeight = None
    max_iter: PositiveCount = 200

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @fit_method
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        forget_fit(self)
        X, target = check_fit_input(self, X, y, accept_sparse="csr", ensure_all_finite=False)
        self.classes_, labels = encode_classes(target)
        weight = self._row_weights(labels, sample_weight)
        if not weight.all():
            require_finite(self, X)
            X, labels, weight = X[weight > 0], labels[weight > 0], weight[weight > 0]
        is_present = np.bincount(labels, minlength=len(self.classes_)) > 0
        if is_present.sum() < 2:
            raise ValueError("The weights leave only one class; two or more are needed.")
        outputs = is_present if len(is_present) > 2 else np.array([True])
        self.coef_ = np.zeros((len(outputs), X.shape[1]), order="F")  # as sparse products read it
        self.intercept_ = np.full(len(outputs), _NEVER)
        with serial_blas():
            labels = (np.cumsum(is_present) - 1)[labels]
            self.coef_[outputs], self.intercept_[outputs] = self._solve(
                X, labels, weight, int(outputs.sum())
            )
        return self

    def _row_weights(self, labels: np.ndarray, sample_weight: ArrayLike | None) -> np.ndarray:
        weight = check_sample_weight(sample_weight, len(labels))
        return weight * weights_of_classes(self.class_weight, self.classes_, labels, weight)[labels]

    def _solve(
        self, X: Any, labels: np.ndarray, weight: np.ndarray, n_outputs: int
    ) -> tuple[np.ndarray, np.ndarray]:
        prior = self._make_prior(X.shape[1], self.alpha)[0]
        n_maps = n_outputs * (_FITS_FOR_EVIDENCE if self.alpha == "evidence" else 1)
        features = Features(X, weight, bool(self.fit_intercept), prior, n_maps)
        loss = LogisticLoss(features, labels, weight, n_outputs, prior.is_gaussian)
        mass = np.bincount(labels, weight)
        log_share = np.log(mass / mass.sum())
        maps = np.zeros((n_outputs, features.width))
        if self.fit_intercept:
            maps[:, -1] = log_share - log_share.mean() if n_outputs > 1 else np.diff(log_share)
        gain = -mass @ log_share * self.tol**2 * _leeway(len(labels), X.size * n_outputs, prior)
        gain = _allowing_for_outliers(gain, prior.alpha, features.reach)
        self.alpha_ = prior.alpha
        if self.alpha == "evidence":
            evidence, maps = maximize_logistic_evidence(loss, prior, maps, gain, self.max_iter)
            self._store_evidence(evidence)
        prior = replace(prior, alpha=self.alpha_).for_maps_of(
            features.width, features.fit_intercept
        )
        if not prior.is_convex:
            maps = loss.minimize(prior.convex(), maps, gain, self.max_iter).maps
        solution = loss.minimize(prior, maps, gain, self.max_iter)
        self._store_progress(solution)
        coef, intercept = features.coefficients(solution.maps)
        return coef, intercept - intercept.mean() if n_outputs > 1 else intercept

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the logits: (n_samples, n_classes), or (n_samples,) for the second of two."""
        logits = self._map_logits(X, np.asarray)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        best = self._map_logits(X, likeliest)
        return self.classes_.take(best)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities, of shape (n_samples, n_classes)."""
        return self._map_logits(X, probabilities)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of the probabilities, finite even where those round to 0."""
        return self._map_logits(X, log_probabilities)

    def _map_logits(self, X: Any, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return predict_linear(self, X, function, accept_sparse="csr")

    def objective(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Objective:
        """Return the summed log-loss L, the penalty R and F at the fitted coefficients."""
        logits, target = self._map_logits(X, np.asarray).T, column_or_1d(y)
        if len(target) != logits.shape[1] or not np.isin(target, self.classes_).all():
            raise ValueError("y must hold one of the fitted classes for each row of X.")
        labels = np.searchsorted(self.classes_, target)
        weight = self._row_weights(labels, sample_weight)
        loss = log_loss(logits, labels, weight)
        prior = self._make_prior(self.n_features_in_, self.alpha_)[0]
        return Objective(loss, prior.penalty(self.coef_), loss + prior.value(self.coef_))
