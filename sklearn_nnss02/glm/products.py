"""Large matrix products on threads, cut by their size alone so that the result never varies."""

import numpy as np

from sklearn_nnss02._core.threads import thread_map

# Multiplications in about a millisecond, below which a thread is not worth waking.
_PIECE_COST = 3e7


def _pieces(length: int, cost: float, most: int) -> list[slice]:
    count = min(2 ** int(np.log2(max(cost / _PIECE_COST, 1))), most)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def gram(matrix: np.ndarray) -> np.ndarray:
    """Return matrixᵀ·matrix."""
    n_rows, width = matrix.shape
    # Each piece returns a whole result, which must stay small beside the piece itself.
    pieces = _pieces(n_rows, matrix.size * width, 2 if n_rows < 32 * width else 8)
    total, *others = thread_map(lambda rows: matrix[rows].T @ matrix[rows], pieces)
    for other in others:
        total += other
    return total


def multiply(tall: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Return tall·small."""
    result = np.empty((len(tall), small.shape[1]))
    pieces = _pieces(len(tall), tall.size * small.shape[1], 8)
    thread_map(lambda rows: np.matmul(tall[rows], small, out=result[rows]), pieces)
    return result
