"""Linear algebra. Large products go to threads, cut by size alone so that results never vary."""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf

from sklearn_nnss02._core.threads import thread_map

# Multiplications in about a millisecond, below which a thread is not worth waking.
_PIECE_COST = 3e7


def pieces(length: int, cost: float, most: int) -> list[slice]:
    """Cut a range for threads, given the number of multiplications that its work is worth."""
    count = min(2 ** int(math.log2(max(cost / _PIECE_COST, 1))), most)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def gram(matrix: np.ndarray) -> np.ndarray:
    """Return matrixᵀ·matrix."""
    n_rows, width = matrix.shape
    # Each piece returns a whole result, which must stay small beside the piece itself.
    parts = pieces(n_rows, matrix.size * width, 2 if n_rows < 32 * width else 8)
    if len(parts) == 1:
        return matrix.T @ matrix
    total, *others = thread_map(lambda rows: matrix[rows].T @ matrix[rows], parts)
    for other in others:
        total += other
    return total


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left·right."""
    parts = pieces(len(left), left.size * right.shape[1], 2 if len(left) < 4096 else 8)
    if len(parts) == 1:
        return left @ right
    result = np.empty((len(left), right.shape[1]))
    thread_map(lambda rows: np.matmul(left[rows], right, out=result[rows]), parts)
    return result


def median(values: np.ndarray) -> float:
    """Return a vector's median, or 1 if it is empty. NumPy's takes as long as a small fit does."""
    middle = np.sort(values)[(len(values) - 1) // 2 : len(values) // 2 + 1]
    return float(middle[0] + middle[-1]) / 2 if len(middle) else 1.0


def row_triangle(kernel: np.ndarray) -> np.ndarray | None:
    """Return U with UᵀU = `kernel`, or None if rows that nearly repeat others lost their digits.

    The rows of Uᵀ have the inner products of the kernel's rows. To a prior that favours no
    direction they are the same data, in no more columns than rows.
    """
    upper, has_failed = dpotrf(kernel.T)
    is_accurate = not has_failed and np.all(upper.diagonal() ** 2 > 1e-8 * kernel.diagonal())
    return upper if is_accurate else None
