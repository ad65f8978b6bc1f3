"""The multilayer perceptron for classification."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.metaestimators import available_if

from sklearn_nnss02._core.params import ClassWeight, Range, with_parameters
from sklearn_nnss02._core.validation import encode_classes, weights_of_classes
from sklearn_nnss02.neural_network.base import Activation, BaseMLP, LayerSizes
from sklearn_nnss02.neural_network.docstrings import with_shared_docs
from sklearn_nnss02.neural_network.network import Samples
from sklearn_nnss02.objective import losses
from sklearn_nnss02.objective.losses import Loss
from sklearn_nnss02.objective.softmax import likeliest, log_probabilities, probabilities


@with_shared_docs
@with_parameters()
class MLPClassifier(ClassifierMixin, BaseMLP):
    r"""A multilayer perceptron for binary, multiclass and multilabel classification.

    It takes the place of scikit-learn's, and minimises the mean cross-entropy plus
    :math:`\alpha |w|^2 / (2b)`, with b the batch size, by backpropagation (Rumelhart, Hinton and
    Williams, "Learning representations by back-propagating errors", 1986).

    Parameters
    ----------
    {parameters}
    loss : {"log_loss", "generalized_cross_entropy"}, default="log_loss"
        :math:`-\ln p`, or :math:`(1 - p^q)/q`, on which wrong labels pull less. p is the
        probability of the given class.
    q : float, default=0.7
        The exponent of the generalised cross-entropy, in (0, 1].
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_nnss02 import MLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MLPClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    hidden_layer_sizes: LayerSizes = (100,)
    activation: Activation = "relu"
    _: KW_ONLY
    loss: Literal["log_loss", "generalized_cross_entropy"] = "log_loss"
    q: Annotated[float, Range(0, 1, "(]")] = 0.7
    class_weight: ClassWeight = None

    @available_if(BaseMLP._has_partial_fit)
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on the given rows. Pruned weights stay zero, and no more are pruned.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The classes, or a 0/1 column for each label.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        classes : array-like of shape (n_classes,), default=None
            All the classes that will occur. The first call needs them.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row of X, or a 0/1 column for each label."""
        raw, _ = self._raw_outputs(X)
        if self._is_multilabel:
            return (raw > 0).astype(int)
        return self.classes_.take(likeliest(raw))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the (n_samples, n_classes) probabilities, in the order of ``classes_``."""
        raw, dtype = self._raw_outputs(X)
        return expit(raw, dtype=dtype) if self._is_multilabel else probabilities(raw, dtype)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, finite even where that rounds to zero."""
        raw, dtype = self._raw_outputs(X)
        return (log_expit if self._is_multilabel else log_probabilities)(raw.astype(dtype))

    def _loss(self) -> Loss:
        kind = losses.MULTINOMIAL if self.out_activation_ == "softmax" else losses.LOGISTIC
        return Loss(kind, 0.0 if self.loss == "log_loss" else float(self.q))

    def _learn_targets(
        self, y: Any, weight: np.ndarray, resumes: bool, is_batch: bool = False, classes: Any = None
    ) -> None:
        is_multilabel = y.ndim == 2 and y.shape[1] > 1
        if is_multilabel:
            classes = np.arange(y.shape[1])
        elif classes is not None or not is_batch:
            classes = encode_classes(column_or_1d(classes) if is_batch else y.ravel())[0]
        elif not resumes:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if not resumes:
            self.classes_, self._is_multilabel = classes, is_multilabel
            self.n_outputs_ = 1 if len(classes) == 2 and not is_multilabel else len(classes)
            self.out_activation_ = "logistic" if is_multilabel or len(classes) == 2 else "softmax"
        elif classes is not None and not np.array_equal(classes, self.classes_):
            raise ValueError(
                "warm_start and partial_fit need the same classes as the previous call, "
                f"{self.classes_}. Got {classes}."
            )
        self._weigh_classes(y, weight, is_batch, resumes)

    def _weigh_classes(self, y: Any, weight: np.ndarray, is_batch: bool, resumes: bool) -> None:
        if self.class_weight is None:
            self._class_factors = None
        elif self._is_multilabel:
            raise ValueError("class_weight does not apply to multilabel y. Use sample_weight.")
        elif not (is_batch and self.class_weight == "balanced"):
            labels = self._labels(y.ravel())
            self._class_factors = weights_of_classes(
                self.class_weight, self.classes_, labels, weight
            )
        elif not resumes or self._class_factors is None:
            raise ValueError(
                "class_weight='balanced' needs all the data. For partial_fit, give a dict, as "
                "from sklearn.utils.class_weight.compute_class_weight."
            )

    def _labels(self, y: np.ndarray) -> np.ndarray:
        """Return each row's index into `classes_`."""
        distinct, inverse = np.unique(y, return_inverse=True)
        index = {label: i for i, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in distinct.tolist() if label not in index]:
            raise ValueError(f"y has classes {unknown} that are not in classes_, {self.classes_}.")
        return np.array([index[label] for label in distinct.tolist()])[inverse]

    def _encode(self, y: Any) -> np.ndarray:
        if self._is_multilabel:
            y = y.toarray() if sparse.issparse(y) else check_array(y, input_name="y")
            if y.shape[1] != self.n_outputs_ or not np.isin(y, (0, 1)).all():
                raise ValueError(f"A multilabel y must be {self.n_outputs_} columns of 0 and 1.")
            return y
        labels = self._labels(
            y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
        )
        return labels[:, None] == np.arange(len(self.classes_))[-self.n_outputs_ :]

    def _strata(self, target: np.ndarray) -> np.ndarray:
        if self._is_multilabel:  # each row's rarest label
            return (target / (1 + target.sum(axis=0))).argmax(axis=1)
        return target[:, 0].astype(int) if self.n_outputs_ == 1 else target.argmax(axis=1)

    def _decode(self, target: np.ndarray) -> np.ndarray:
        return target.astype(int) if self._is_multilabel else self.classes_[self._strata(target)]

    def _row_weights(self, target: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        if self._class_factors is None:
            return sample_weight
        return sample_weight * self._class_factors[self._strata(target)]

    def _score_outputs(self, outputs: np.ndarray, samples: Samples) -> float:
        if self.out_activation_ == "softmax":
            is_right = outputs.argmax(axis=0) == samples.target.argmax(axis=1)
        else:
            is_right = ((outputs > 0) == samples.target.T).all(axis=0)
        return float(samples.weight @ is_right / samples.weight.sum())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
