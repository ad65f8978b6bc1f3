"""The multilayer perceptron for regression."""

from dataclasses import KW_ONLY
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if

from sklearn_nnss02._core.params import Positive, with_parameters
from sklearn_nnss02._core.statistics import merge_moments
from sklearn_nnss02.neural_network.base import Activation, BaseMLP, LayerSizes
from sklearn_nnss02.neural_network.docstrings import with_shared_docs
from sklearn_nnss02.neural_network.fitted import Weights
from sklearn_nnss02.neural_network.network import Samples
from sklearn_nnss02.neural_network.scaling import measure_targets
from sklearn_nnss02.objective import losses
from sklearn_nnss02.objective.losses import Loss

_LOSSES = {
    "squared_error": losses.SQUARED,
    "absolute_error": losses.ABSOLUTE,
    "huber": losses.HUBER,
    "cauchy": losses.CAUCHY,
    "poisson": losses.POISSON,
}


@with_shared_docs
@with_parameters()
class MLPRegressor(RegressorMixin, BaseMLP):
    r"""A multilayer perceptron for one or several real targets.

    It takes the place of scikit-learn's, and minimises the mean error plus
    :math:`\alpha |w|^2 / (2b)`, with b the batch size, by backpropagation (Rumelhart, Hinton and
    Williams, "Learning representations by back-propagating errors", 1986). Each target is
    standardised for training, so that no setting depends on its units; the weights and the
    predictions are in the target's own.

    Parameters
    ----------
    loss : str, default="squared_error"
        The negative log density of the noise. "absolute_error", "huber" and most of all "cauchy"
        resist outliers. "poisson" is for counts, and has an exponential output.
    {parameters}
    loss_scale : float, default=0.3
        The residual from which "huber" and "cauchy" leave the squared error, as a share of the
        target's spread.

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nnss02 import MLPRegressor
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> y = 1e6 + X[:, 0] * X[:, 1]
    >>> MLPRegressor(random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    loss: Literal["squared_error", "absolute_error", "huber", "cauchy", "poisson"] = "squared_error"
    hidden_layer_sizes: LayerSizes = (100,)
    activation: Activation = "relu"
    _: KW_ONLY
    loss_scale: Positive = 0.3

    @available_if(BaseMLP._has_partial_fit)
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train for one epoch on the given rows. Pruned weights stay zero, and no more are pruned.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self
            The updated estimator.
        """
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """Return float64 predictions: (n_samples,) for one target, else (n_samples, n_outputs)."""
        raw, _ = self._raw_outputs(X)
        predicted = np.exp(raw) if self.out_activation_ == "exp" else raw
        return predicted.ravel() if raw.shape[1] == 1 else predicted

    def _loss(self) -> Loss:
        return Loss(_LOSSES[self.loss], float(self.loss_scale))

    def _columns(self, y: Any) -> np.ndarray:
        if not (type(y) is np.ndarray and y.dtype.kind in "fiub" and np.isfinite(y).all()):
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError("loss='poisson' needs y ≥ 0, but y has negative values.")
        return y.reshape(len(y), -1).astype(np.float64)

    def _learn_targets(
        self, y: Any, weight: np.ndarray, resumes: bool, is_batch: bool = False, classes: Any = None
    ) -> None:
        y, link = self._columns(y), "exp" if self.loss == "poisson" else "identity"
        if resumes and (y.shape[1], link) != (self.n_outputs_, self.out_activation_):
            raise ValueError(
                f"The fitted network has {self.n_outputs_} {self.out_activation_} outputs, and "
                f"cannot go on with {y.shape[1]} {link} outputs."
            )
        self.n_outputs_, self.out_activation_ = y.shape[1], link
        # The weights are stored in y's units, so a change of these leaves the predictions alone.
        spread = measure_targets(y, weight, self._loss().kind)
        if resumes and is_batch:
            spread = merge_moments(self._spread, spread)
        self._spread: np.ndarray = spread

    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the y that a standardised target of 0 stands for, and the size of its unit."""
        _, centre, spread = self._spread
        if self.out_activation_ == "exp":
            return np.zeros_like(centre), np.where(centre > 0, centre, 1)
        # A constant target gets a unit so small that any output is as good as exact.
        return centre, np.maximum(spread, 1e-12 * np.abs(centre) + 1e-150)

    def _encode(self, y: Any) -> np.ndarray:
        (origin, unit), y = self._units(), self._columns(y)
        if y.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {y.shape[1]} columns, but {self.n_outputs_} were fitted.")
        return (y - origin) / unit

    def _decode(self, target: np.ndarray) -> np.ndarray:
        origin, unit = self._units()
        y = origin + unit * target
        return y.ravel() if self.n_outputs_ == 1 else y

    def _output_map(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the shift and factor that take a raw output from training's units to y's."""
        origin, unit = self._units()
        return (
            (np.log(unit), np.ones_like(unit)) if self.out_activation_ == "exp" else (origin, unit)
        )

    def _to_user_units(self, weights: Weights) -> Weights:
        (*coefs, coef), (*biases, bias) = weights
        shift, factor = self._output_map()
        return [*coefs, coef * factor], [*biases, bias * factor + shift]

    def _to_training_units(self, weights: Weights) -> Weights:
        (*coefs, coef), (*biases, bias) = weights
        shift, factor = self._output_map()
        return [*coefs, coef / factor], [*biases, (bias - shift) / factor]

    def _strata(self, target: np.ndarray) -> np.ndarray:
        return np.zeros(len(target), dtype=int)

    def _score_outputs(self, outputs: np.ndarray, samples: Samples) -> float:
        share, target = samples.weight / samples.weight.sum(), samples.target
        unexplained = share @ np.square(target - losses.expected_target(self._loss(), outputs).T)
        variance = share @ np.square(target - share @ target)
        ratios = np.divide(unexplained, variance, out=np.ones_like(variance), where=variance > 0)
        return float(1 - ratios.mean())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
