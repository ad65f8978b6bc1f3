"""Randomness in training: the order of rows, dropout and the curvature regulariser's probes.

Each random number is a hash of a seed and a position. So there is no generator to store between
warm starts or to share between threads, and the loops vectorise.
"""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.neural_network.activations import scale_by_slope

# A probe moves each input by this many of its standard deviations: little enough to be local,
# and enough to cross the kinks of ReLU units.
PROBE_SIZE = 0.2

_RANGE = 2**63


@jit(forceinline=True)
def draw(seed: int, position: int) -> int:
    """Return 63 random bits, by SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@jit
def permute(order: np.ndarray, seed: int, epoch: int) -> None:
    """Fill `order` with the permutation of 0, 1, … that belongs to this epoch."""
    key = draw(seed, -epoch - 1)
    for i in range(len(order)):
        other = min(int(draw(key, i) * ((i + 1) / _RANGE)), i)
        order[i] = order[other]
        order[other] = i


@jit
def drop_units(outputs: np.ndarray, rate: float, seed: int, n_copies: int) -> None:
    """Zero a share `rate` of the outputs, the same in each copy of the rows, and scale the rest."""
    real = outputs.dtype.type
    threshold, gain = np.int64(rate * _RANGE), real(1 / (1 - rate))
    size = len(outputs) // n_copies
    for copy in range(n_copies):
        values = outputs[copy * size : (copy + 1) * size]
        for i in range(size):
            values[i] = real(0) if draw(seed, i) < threshold else values[i] * gain


@jit
def scale_by_dropped_slope(
    kind: int, outputs: np.ndarray, deltas: np.ndarray, rate: float, scratch: np.ndarray
) -> None:
    """Do `scale_by_slope` for outputs that went through `drop_units`."""
    real = outputs.dtype.type
    kept, gain = real(1 - rate), real(1 / (1 - rate))
    for i in range(len(deltas)):
        scratch[i] = outputs[i] * kept
        deltas[i] = real(0) if outputs[i] == 0 else deltas[i] * gain
    scale_by_slope(kind, scratch, deltas)


@jit
def add_probes(inputs: np.ndarray, sizes: np.ndarray, seed: int) -> None:
    """Given x in the first third of the rows, put x + d and x − d, with d = ±sizes, below it."""
    n_rows = len(inputs) // 3
    for i in range(n_rows):
        for j in range(len(sizes)):
            shift = sizes[j] if draw(seed, i * len(sizes) + j) & 1 else -sizes[j]
            inputs[n_rows + i, j] = inputs[i, j] + shift
            inputs[2 * n_rows + i, j] = inputs[i, j] - shift


@jit
def curvature_penalty(
    outputs: np.ndarray, weight: np.ndarray, strength: float, deltas: np.ndarray
) -> float:
    """Return Σ weight·strength·½|f(x+d) + f(x−d) − 2f(x)|²/h⁴, and add its gradient to `deltas`."""
    n_rows, total = len(weight), 0.0
    for i in range(n_rows):
        factor = weight[i] * strength / PROBE_SIZE**4
        for k in range(outputs.shape[1]):
            bend = outputs[n_rows + i, k] + outputs[2 * n_rows + i, k] - 2 * outputs[i, k]
            total += 0.5 * factor * bend * bend
            deltas[i, k] -= 2 * factor * bend
            deltas[n_rows + i, k] = deltas[2 * n_rows + i, k] = factor * bend
    return total
