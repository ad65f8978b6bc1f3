"""The linear algebra of Optimal Brain Surgeon."""

import numpy as np
from scipy.linalg import lapack

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.pruning import sensitivity

# Up to here the full Hessian costs about as much as a round's retraining.
FULL_LIMIT = 1000
BLOCK_SIZE = 128
# Added to H's diagonal, as a share of itself. It keeps corrections where H describes the error.
DAMPING = 1e-2

# Positions in `network.parameters`, and the inverse of H among them.
Block = tuple[np.ndarray, np.ndarray]


def inverse_blocks(network: Network, samples: Samples) -> list[Block]:
    """Return H⁻¹: whole for a small network, else in blocks that each belong to one neuron."""
    # Training minimises the objective, not the loss, so the decay's curvature counts.
    left, decay = np.flatnonzero(network.mask), network.decay * network.is_weight
    if len(left) <= FULL_LIMIT:
        return [(left, _invert(sensitivity.curvature_matrix(network, samples), decay[left]))]
    require_memory(8 * BLOCK_SIZE * len(left), "OBSPruner's Hessian", "Use OBDPruner.")
    blocks = sensitivity.curvature_blocks(network, samples, BLOCK_SIZE)
    return [(places, _invert(curvature, decay[places])) for places, curvature in blocks]


def _invert(curvature: np.ndarray, decay: np.ndarray) -> np.ndarray:
    diagonal = curvature.diagonal()
    # The floor is for weights that no sample depends on.
    np.fill_diagonal(curvature, diagonal * (1 + DAMPING) + decay + 1e-12)
    factor, _ = lapack.dpotrf(curvature, lower=True)
    lower, _ = lapack.dpotri(factor, lower=True)
    return np.ascontiguousarray(lower + lower.T - np.diag(lower.diagonal()))


def saliencies(network: Network, blocks: list[Block]) -> np.ndarray:
    """Return w²/(2·[H⁻¹]ᵢᵢ) of each of `network.parameters`."""
    flat = np.zeros(len(network.mask))
    for places, inverse in blocks:
        flat[places] = network.parameters[places] ** 2 / (2 * inverse.diagonal())
    return flat


def operate(network: Network, samples: Samples, count: int) -> None:
    """Remove `count` parameters. A block loses as many as it has among the least salient."""
    blocks = inverse_blocks(network, samples)
    is_full = np.count_nonzero(network.mask) <= FULL_LIMIT
    is_removable = network.mask.copy() if is_full else network.is_weight
    ranking = np.argsort(np.where(is_removable, saliencies(network, blocks), np.inf), kind="stable")
    is_low = np.zeros_like(is_removable)
    is_low[ranking[:count]] = True
    for places, inverse in blocks:
        weights, is_candidate = network.parameters[places].astype(float), is_removable[places]
        _remove_greedily(inverse, weights, is_candidate, int(is_low[places].sum()))
        network.parameters[places] = weights
        network.mask[places[is_removable[places] & ~is_candidate]] = False


@jit
def _remove_greedily(
    inverse: np.ndarray, weights: np.ndarray, is_candidate: np.ndarray, count: int
) -> None:
    """Strike the least salient candidate `count` times, updating `weights` and H⁻¹ to match."""
    size = len(weights)
    column = np.empty(size)
    for _ in range(count):
        lowest, chosen = np.inf, 0
        for i in range(size):
            if is_candidate[i] and weights[i] * weights[i] < lowest * inverse[i, i]:
                lowest, chosen = weights[i] * weights[i] / inverse[i, i], i
        for i in range(size):
            column[i] = inverse[chosen, i]
        removed, is_candidate[chosen] = weights[chosen], False
        for i in range(size):
            share = column[i] / column[chosen]
            weights[i] -= share * removed
            for j in range(size):
                inverse[i, j] -= share * column[j]
