"""A network under training, and the data that it is trained on."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_nnss02.neural_network.activations import ACTIVATIONS, activate
from sklearn_nnss02.neural_network.inference import raw_outputs
from sklearn_nnss02.objective.losses import Loss, loss_and_gradient


class Samples(NamedTuple):
    """Rows of data in the network's precision.

    Attributes
    ----------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
        The inputs.
    target : ndarray of shape (n_rows, n_outputs)
        Class indicators, or standardised regression targets.
    weight : ndarray of shape (n_rows,)
        Positive float64 weights.
    """

    X: Any
    target: np.ndarray
    weight: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Samples":
        """Return the given rows."""
        return Samples(self.X[rows], self.target[rows], self.weight[rows])


class Network:
    """The weights of a multilayer perceptron, as a pruner sees them.

    Attributes
    ----------
    coefs, intercepts : list of ndarray
        Each layer's (n_in, n_out) weights and (n_out,) biases, as views of `parameters`.
    masks : list of ndarray
        True for each weight that is left, as views of `mask`.
    parameters, mask : ndarray
        All of the above, flat: each layer's weights row by row, followed by its biases.
    sizes : list of int
        The number of units of each level, from the inputs to the outputs.
    activation : str
        The hidden units' function.
    loss : Loss
        The error function.
    decay : float
        The factor of ½|w|² beside the mean loss in the objective.
    """

    decay = 0.0

    def __init__(
        self, coefs: list[Any], intercepts: list[Any], activation: str, loss: Loss, dtype: Any
    ) -> None:
        self.activation, self.loss = activation, loss
        self.sizes = [len(coefs[0]), *map(len, intercepts)]
        if [coef.shape for coef in coefs] != list(pairwise(self.sizes)):
            raise ValueError("The shapes of coefs_ and intercepts_ do not fit one another.")
        pieces = [piece.ravel() for pair in zip(coefs, intercepts, strict=True) for piece in pair]
        self.parameters = np.concatenate(pieces, dtype=dtype)
        self.mask = np.ones(len(self.parameters), dtype=bool)
        layers = self.split(self.parameters)
        self.coefs, self.intercepts = [m[:-1] for m in layers], [m[-1] for m in layers]

    @classmethod
    def random(
        cls, sizes: list[int], activation: str, loss: Loss, dtype: Any, rng: np.random.RandomState
    ) -> Self:
        """Draw Glorot's initial weights: for one `rng`, the same as scikit-learn's."""
        layers = []
        for n_in, n_out in pairwise(sizes):
            bound = np.sqrt((2 if activation == "logistic" else 6) / (n_in + n_out))
            layers.append(rng.uniform(-bound, bound, (n_in + 1, n_out)))
        return cls([m[:-1] for m in layers], [m[-1] for m in layers], activation, loss, dtype)

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """Return an array like `parameters` as one view a layer, with the biases as last row."""
        layers, start = [], 0
        for n_in, n_out in pairwise(self.sizes):
            layers.append(flat[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out))
            start += layers[-1].size
        return layers

    @property
    def masks(self) -> list[np.ndarray]:
        return [layer[:-1] for layer in self.split(self.mask)]

    @property
    def is_weight(self) -> np.ndarray:
        """A copy of `mask` that is false for the biases."""
        flat = self.mask.copy()
        for layer in self.split(flat):
            layer[-1] = False
        return flat

    @property
    def n_weights(self) -> int:
        """The number of connections left, biases apart."""
        return sum(int(np.count_nonzero(mask)) for mask in self.masks)

    def outputs(self, X: Any) -> np.ndarray:
        """Return the (n_outputs, n_rows) raw outputs, which is the layout of the losses."""
        return np.ascontiguousarray(raw_outputs(X, self.coefs, self.intercepts, self.activation).T)

    def error(self, samples: Samples, outputs: np.ndarray | None = None) -> float:
        """Return the weighted mean loss on `samples`, from their `outputs` if those are at hand."""
        raw = self.outputs(samples.X) if outputs is None else outputs
        share = (samples.weight / samples.weight.sum()).astype(raw.dtype)
        return loss_and_gradient(self.loss, raw, samples.target.T.copy(), share, np.empty_like(raw))

    def compacted(self) -> "Network":
        """Return a copy in which pruned weights are zero and dead neurons are gone."""
        layers = self.split(np.where(self.mask, self.parameters, 0))
        masks = self.split(self.mask.copy())
        hidden = range(1, len(layers))
        for level in hidden:
            self._fold_constant_units(layers[level - 1 : level + 1], masks[level - 1 : level + 1])
        for level in reversed(hidden):
            alive = np.count_nonzero(masks[level][:-1], axis=1) > 0
            masks[level - 1][:, ~alive], layers[level - 1][:, ~alive] = False, 0
            alive[0] |= not alive.any()  # a level needs a unit, even an idle one
            for arrays in (layers, masks):
                arrays[level - 1] = arrays[level - 1][:, alive]
                arrays[level] = arrays[level][np.append(alive, True)]
        coefs, intercepts = [m[:-1] for m in layers], [m[-1] for m in layers]
        network = Network(coefs, intercepts, self.activation, self.loss, self.parameters.dtype)
        network.mask, network.decay = np.concatenate([mask.ravel() for mask in masks]), self.decay
        return network

    def _fold_constant_units(self, layers: list[np.ndarray], masks: list[np.ndarray]) -> None:
        """Move the output of each unit between two layers that has no inputs into the biases."""
        constant = np.flatnonzero(~masks[0][:-1].any(axis=0))
        outputs = layers[0][-1, constant]
        activate(ACTIVATIONS[self.activation], outputs)
        layers[1][-1] += (outputs[:, None] * layers[1][constant]).sum(axis=0)
        masks[1][-1] |= layers[1][-1] != 0
        layers[1][constant], masks[1][constant] = 0, False
