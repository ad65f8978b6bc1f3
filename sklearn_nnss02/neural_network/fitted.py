"""A fitted network as an estimator holds it: storage, prediction and inspection."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.validation import (
    FLOATS,
    check_predict_input,
    check_sample_weight,
    require_finite,
)
from sklearn_nnss02.neural_network.inference import dense_layer, is_finite, raw_outputs, store_layer
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.pruners import OBDPruner, PruningCallback
from sklearn_nnss02.neural_network.training.solvers import FullBatch, Settings
from sklearn_nnss02.objective import Objective
from sklearn_nnss02.objective.losses import Loss

Weights = tuple[list[np.ndarray], list[np.ndarray]]


class FittedNetwork(BaseEstimator, ABC):
    """The half of an MLP that needs no training. Subclasses say what the targets mean."""

    activation: str
    alpha: Any
    alpha_: float
    dtype: Any
    hidden_layer_sizes: Any
    intercepts_: list[np.ndarray]
    n_outputs_: int
    out_activation_: str
    pruner: PruningCallback | None
    pruning_history_: dict[str, np.ndarray] | None
    _is_pruned: bool
    _memory: dict[str, Any]

    @abstractmethod
    def _loss(self) -> Loss:
        """Return the error function."""

    @abstractmethod
    def _encode(self, y: Any) -> np.ndarray:
        """Return the (n_rows, n_outputs) targets that stand for y."""

    def _row_weights(self, target: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        return sample_weight

    def _to_user_units(self, weights: Weights) -> Weights:
        return weights

    def _to_training_units(self, weights: Weights) -> Weights:
        return weights

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The (n_in, n_out) weights of each layer, as dense arrays however they are stored."""
        if not any(isinstance(layer, dict) for layer in self._layers):
            return self._layers
        copies = [dense_layer(layer).view() for layer in self._layers]
        for layer in copies:  # a change to a copy would be lost
            layer.flags.writeable = False
        return copies

    @coefs_.setter
    def coefs_(self, coefs: list[np.ndarray]) -> None:
        self._layers = coefs

    def _attributes_of(self, network: Network) -> dict[str, Any]:
        """Return the fitted attributes that hold a copy of `network`."""
        coefs, intercepts = self._to_user_units(
            ([coef.copy() for coef in network.coefs], [bias.copy() for bias in network.intercepts])
        )
        is_pruned = not network.mask.all()
        return {
            "_layers": [store_layer(coef) for coef in coefs] if is_pruned else coefs,
            "_is_pruned": is_pruned,
            "intercepts_": intercepts,
            "n_weights_": network.n_weights,
            "n_layers_": len(network.sizes),
        }

    def _network(self) -> Network:
        """Undo `_attributes_of`."""
        weights = self._to_training_units((self.coefs_, self.intercepts_))
        network = Network(*weights, self.activation, self._loss(), self.dtype)
        if self._is_pruned:
            network.mask = network.parameters != 0
        return network

    def _settings(self, alpha: Any) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings._fields})._replace(
            alpha=alpha
        )

    def _samples(self, X: Any, y: Any, sample_weight: np.ndarray) -> Samples:
        """Return the rows that have weight, in the precision of training. X is valid."""
        target = self._encode(y)
        if len(target) != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but y has {len(target)}.")
        samples = Samples(
            _narrowed(X, self.dtype),
            np.ascontiguousarray(target, self.dtype),
            self._row_weights(target, sample_weight),
        )
        if not samples.weight.any():
            raise ValueError("sample_weight and class_weight leave no row with any weight.")
        return samples if samples.weight.all() else samples.take(np.flatnonzero(samples.weight))

    def _checked_samples(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Samples:
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=FLOATS)
        return self._samples(X, y, check_sample_weight(sample_weight, X.shape[0]))

    def _raw_outputs(self, X: Any) -> tuple[np.ndarray, np.dtype]:
        """Return the (n_rows, n_outputs) raw outputs, and the float type of X."""
        X = check_predict_input(self, X, accept_sparse="csr", ensure_all_finite=False)
        check = partial(require_finite, self)
        raw = raw_outputs(X, self._layers, self.intercepts_, self.activation, check)
        if not is_finite(raw):
            raise ValueError("X holds values so large that the network's outputs overflow.")
        return raw, X.dtype

    def objective(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Objective:
        """Return L, R and F = L + α·R of the fitted network on the given data.

        L is the mean loss, plus the curvature term if there is one. R is ½|w|² over the weight of
        a batch, as in scikit-learn. A regressor measures both on its standardised targets.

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
        Objective
            A named tuple of ``loss``, ``penalty`` and ``total``.
        """
        check_is_fitted(self)
        samples, settings = self._checked_samples(X, y, sample_weight), self._settings(self.alpha_)
        return FullBatch(self._network(), samples, settings, self._memory["seed"]).evaluate()[0]

    def saliencies(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        pruner: PruningCallback | None = None,
    ) -> list[np.ndarray]:
        """Return how much each weight of the fitted network matters, in a pruner's view.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The inputs, usually those of training.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        pruner : PruningCallback, default=None
            Whose saliency to use. None means the network's own pruner, or else `OBDPruner`.

        Returns
        -------
        list of ndarray
            One array a layer, shaped like ``coefs_``. `SkeletonizationPruner` gives one value for
            each unit that feeds the layer.
        """
        check_is_fitted(self)
        network, samples = self._network(), self._checked_samples(X, y, sample_weight)
        network.decay = self.alpha_ * self._settings(self.alpha_).penalty_scale(samples)
        with serial_blas():
            return (pruner or self.pruner or OBDPruner()).saliency(network, samples)

    def __sklearn_is_fitted__(self) -> bool:
        return "_layers" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _narrowed(X: Any, dtype: Any) -> Any:
    try:
        with np.errstate(over="raise"):
            return X.astype(dtype, copy=False) if sparse.issparse(X) else np.asarray(X, dtype, "C")
    except FloatingPointError:
        raise ValueError(
            "X holds values too large for float32. Scale it, or set dtype=np.float64."
        ) from None
