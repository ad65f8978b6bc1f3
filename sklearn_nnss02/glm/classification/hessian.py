"""Dense Hessians of the log-loss, whole or class by class."""

from typing import Any

import numpy as np

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.glm.linalg import gram, lapack_in_place

_ROWS_AT_ONCE = 1024
# Shares of the diagonal that are added, so that redundant columns do not break a factorisation. A
# preconditioner needs the larger one, or it would amplify the rounding of float32 products.
_JITTER, _PRECONDITIONER_JITTER = 1e-14, 1e-10


def cost(n_rows: int, size: int) -> float:
    """Return the rough time in nanoseconds to build and factorise a Hessian of this size."""
    return 2e4 + size * (n_rows * (1.5 + 0.025 * size) + size * (5 + 0.03 * size))


def scaled_rows(X: Any, factor: np.ndarray, width: int) -> np.ndarray:
    """Return factor·X, row by row, with a column of ones appended if `width` leaves room."""
    scaled = np.empty((X.shape[0], width))
    _scale_rows(readonly(to_dense(X)), factor, scaled)
    return scaled


@jit
def _scale_rows(X: np.ndarray, factor: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(X)):
        out[i, -1] = row_factor = factor[i]
        for j in range(X.shape[1]):
            out[i, j] = X[i, j] * row_factor


def weighted_gram(
    X: Any, weight: np.ndarray, width: int, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return Σ weight·x·xᵀ, over all rows or the given ones. `weight` has an entry for each."""
    total, root = np.zeros((width, width)), np.sqrt(np.abs(weight))
    for start in range(0, len(root), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        raise_if_cancelled()
        scaled = scaled_rows(X[part if rows is None else rows[part]], root[part], width)
        total += gram(scaled)
    return total


def joint_hessian(X: Any, expected: np.ndarray, weight: np.ndarray, width: int) -> np.ndarray:
    """Return the Hessian in all weights, class after class, at the probabilities `expected`."""
    n_outputs = len(expected)
    if n_outputs == 1:
        return weighted_gram(X, weight * expected[0] * (1 - expected[0]), width)
    hessian = np.zeros((n_outputs * width,) * 2)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        scaled = scaled_rows(X[part], np.sqrt(weight[part]), width).T.copy()
        joint = (expected[:, None, part] * scaled).reshape(len(hessian), -1)
        hessian -= gram(joint.T)
    # Probabilities add up to 1, so each row of blocks adds up to 0.
    own = own_blocks(hessian, n_outputs)
    own[:] = 0.0
    own -= hessian.reshape(n_outputs, width, n_outputs, width).sum(axis=2)
    return hessian


def own_blocks(hessian: np.ndarray, n_outputs: int) -> np.ndarray:
    """Return a view of the blocks on the diagonal."""
    return np.einsum("kikj->kij", hessian.reshape((n_outputs, len(hessian) // n_outputs) * 2))


def cholesky(matrix: np.ndarray, jitter: float = _JITTER) -> np.ndarray:
    """Return an array whose upper triangle is the factor of a positive semi-definite matrix."""
    lower, diagonal = matrix.copy(), matrix.diagonal()
    np.fill_diagonal(lower, np.where(diagonal > 1e-300, diagonal * (1 + jitter), 1.0))
    is_done = lapack_in_place("potrf", lower) or jitter >= 1
    return lower.T if is_done else cholesky(matrix, 1000 * jitter)


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Return the inverse of a positive semi-definite matrix."""
    lower = cholesky(matrix, _PRECONDITIONER_JITTER).T
    lapack_in_place("potri", lower)
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
