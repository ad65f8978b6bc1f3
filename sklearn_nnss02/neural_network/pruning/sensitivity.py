"""How the error depends on a network's weights and units: the raw material of the saliencies.

Curvature always means that of the mean loss in the Gauss-Newton approximation, H = JᵀJ, where J
has a row for each sample and output.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.neural_network.activations import ACTIVATIONS, IDENTITY, scale_by_slope
from sklearn_nnss02.neural_network.inference import apply_layer
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.objective import losses

# J has at most this many rows, which estimate a curvature to a few percent.
MAX_ROWS = 8192


def forward(network: Network, X: Any) -> tuple[list[Any], np.ndarray]:
    """Return each layer's inputs, and the (n_outputs, n_rows) predictions."""
    levels, kinds = [X], [ACTIVATIONS[network.activation]] * (len(network.coefs) - 1) + [IDENTITY]
    for coef, intercept, kind in zip(network.coefs, network.intercepts, kinds, strict=True):
        levels.append(apply_layer(levels[-1], coef, intercept, kind))
    return levels[:-1], losses.expected_target(network.loss, levels[-1].T)


def backward(network: Network, inputs: list[Any], slope: np.ndarray) -> list[np.ndarray]:
    """Return the derivatives by each layer's (n_rows, n_out) sums, given those by the last's."""
    deltas = [np.ascontiguousarray(slope.T, dtype=network.parameters.dtype)]
    for coef, outputs in zip(network.coefs[:0:-1], inputs[:0:-1], strict=True):
        deltas.insert(0, apply_layer(deltas[0], coef.T, np.zeros(len(coef)), IDENTITY))
        scale_by_slope(ACTIVATIONS[network.activation], outputs.ravel(), deltas[0].ravel())
    return deltas


def jacobian_factors(
    network: Network, samples: Samples, max_rows: int = MAX_ROWS
) -> tuple[list[Any], list[np.ndarray]]:
    """Return each layer's inputs a and deltas δ, such that J[r, (i, j)] = a[r, i]·δ[r, j].

    The inputs end in a column of ones, for the biases. Where J would exceed `max_rows`, the
    outputs are mixed with random signs and the samples are thinned; both leave JᵀJ unbiased.
    """
    rng = np.random.default_rng(0)
    n_rows, n_outputs = samples.target.shape
    if n_rows * n_outputs <= max_rows:
        samples = samples.take(np.tile(np.arange(n_rows), n_outputs))
        directions = np.repeat(np.eye(n_outputs), n_rows, axis=1) * np.sqrt(n_outputs)
    else:
        if n_rows > max_rows:
            samples = samples.take(np.sort(rng.choice(n_rows, max_rows, replace=False)))
        directions = rng.choice([-1.0, 1.0], size=samples.target.T.shape)
    inputs, expected = forward(network, samples.X)
    roots = losses.curvature_root_product(network.loss, expected, directions)
    deltas = backward(network, inputs, roots * np.sqrt(samples.weight / samples.weight.sum()))
    return [_with_ones(level) for level in inputs], deltas


def _with_ones(level: Any) -> Any:
    ones = np.ones((level.shape[0], 1), level.dtype)
    return (
        sparse.hstack([level, ones], "csr") if sparse.issparse(level) else np.hstack([level, ones])
    )


def curvature_diagonal(network: Network, samples: Samples) -> list[np.ndarray]:
    """Return Hᵢᵢ of each layer's weights."""
    return [
        ((a.power(2) if sparse.issparse(a) else np.square(a)).T @ np.square(delta))[:-1]
        for a, delta in zip(*jacobian_factors(network, samples), strict=True)
    ]


def curvature_matrix(network: Network, samples: Samples) -> np.ndarray:
    """Return H among the parameters that are left, in the order of `network.parameters`."""
    columns = []
    factors = jacobian_factors(network, samples)
    for a, delta, mask in zip(*factors, network.split(network.mask), strict=True):
        sources, units = np.nonzero(mask)
        columns.append(to_dense(a[:, sources]) * delta[:, units])
    jacobian = np.hstack(columns, dtype=float)
    return jacobian.T @ jacobian


def curvature_operator(network: Network, samples: Samples) -> Callable[[np.ndarray], np.ndarray]:
    """Return the product of H with a vector that is laid out like `network.parameters`."""
    factors = list(zip(*jacobian_factors(network, samples), strict=True))

    def product(vector: np.ndarray) -> np.ndarray:
        layers = network.split(vector.astype(network.parameters.dtype))
        terms = [np.vecdot(a @ v, delta) for (a, delta), v in zip(factors, layers, strict=True)]
        along = np.sum(terms, axis=0)
        return np.concatenate([(a.T @ (along[:, None] * delta)).ravel() for a, delta in factors])

    return product


def curvature_blocks(
    network: Network, samples: Samples, block_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield positions in `network.parameters` that belong to one neuron, and H among them."""
    positions = network.split(np.arange(len(network.mask)))
    factors = jacobian_factors(network, samples, MAX_ROWS // 2)
    for a, delta, place in zip(*factors, positions, strict=True):
        by_source: Any = a.T.tocsr() if sparse.issparse(a) else np.ascontiguousarray(a.T)
        for unit, slope in enumerate(np.ascontiguousarray(delta.T)):
            raise_if_cancelled()
            sources = np.flatnonzero(network.mask[place[:, unit]])
            for start in range(0, len(sources), block_size):
                chosen = sources[start : start + block_size]
                jacobian = to_dense(by_source[chosen])
                jacobian *= slope
                yield place[chosen, unit], (jacobian @ jacobian.T).astype(float)


def gate_relevances(network: Network, samples: Samples) -> list[np.ndarray]:
    """Return −∂E/∂gate of the units that feed each layer, with E the mean Σ|target − output|."""
    relevances = [np.zeros(size) for size in network.sizes[:-1]]
    mass = samples.weight.sum()
    for start in range(0, len(samples.weight), MAX_ROWS):
        piece = samples.take(slice(start, start + MAX_ROWS))
        inputs, expected = forward(network, piece.X)
        signs = np.sign(piece.target.T - expected) * (piece.weight / mass)
        # For these links the loss's curvature is also the derivative of the prediction.
        deltas = backward(network, inputs, losses.curvature_product(network.loss, expected, signs))
        for total, a, delta, coef in zip(relevances, inputs, deltas, network.coefs, strict=True):
            total += (coef * (a.T @ delta)).sum(axis=1)
    return relevances
