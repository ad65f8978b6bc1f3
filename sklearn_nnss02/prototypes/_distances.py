"""Squared distances from rows to prototypes, as (n_prototypes, n_rows) arrays.

In that layout, a search for the closest prototype vectorises along the rows.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.prototypes import _matrices, _relevances
from sklearn_nnss02.prototypes._problem import Codebook

# A block of rows, and its distances, stay in the second-level cache.
_BLOCK_NUMBERS = 2**15
# Below this many rows a matrix product spends its time on packing the prototypes.
_MIN_BLOCK_ROWS = 128
# About a millisecond of multiplications, which repays the start of a thread pool.
_WORK_FOR_THREADS = 2e7


def kind_of(metric: np.ndarray) -> ModuleType:
    return _relevances if metric.ndim == 1 else _matrices


def row_blocks(n_rows: int, prototypes: np.ndarray) -> list[slice]:
    size = max(_BLOCK_NUMBERS // max(prototypes.shape) // 8 * 8, _MIN_BLOCK_ROWS)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def map_blocks(
    function: Callable[[slice], np.ndarray], n_rows: int, codebook: Codebook
) -> np.ndarray:
    """Join the results of `function` on each block of rows, on threads if that pays."""
    blocks = row_blocks(n_rows, codebook.prototypes)
    if len(blocks) == 1:
        return function(blocks[0])
    n_jobs = None if n_rows * codebook.work_per_row > _WORK_FOR_THREADS else 1
    return np.concatenate(thread_map(function, blocks, n_jobs))


def closest_prototypes(X: np.ndarray, codebook: Codebook) -> np.ndarray:
    return map_blocks(lambda rows: squared_distances(X[rows], codebook).argmin(0), len(X), codebook)


def squared_distances(X: np.ndarray, codebook: Codebook) -> np.ndarray:
    """Return the distances of one block of rows, over the features that each row has."""
    prototypes, metric = codebook.prototypes, codebook.metric
    if metric.ndim == 1:
        return _diagonal_distances(X, prototypes, metric)
    if len(metric) == 1 and not np.isnan(X).any():
        omega = metric[0].T
        return _diagonal_distances(X @ omega, prototypes @ omega, np.ones(omega.shape[1]))
    distances = np.empty((len(prototypes), len(X)))
    _matrices.fill_distances(X, codebook, distances)
    return distances


def _diagonal_distances(X: np.ndarray, prototypes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Expand the square, so that a matrix product does the work."""
    row_norms, is_complete = _norms(X, weights)
    weighted = prototypes * weights
    if is_complete:
        products, prototype_norms = weighted @ X.T, _norms(prototypes, weights)[0]
    else:
        is_missing = np.isnan(X)
        X = np.where(is_missing, 0.0, X)
        products = weighted @ X.T - (weighted * prototypes / 2) @ ~is_missing.T
        row_norms, prototype_norms = _norms(X, weights)[0], np.zeros(len(prototypes))
    _complete_squares(products, row_norms, prototype_norms)
    return products


@jit
def _norms(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, bool]:
    norms, is_complete = np.empty(len(X)), True
    for i in range(len(X)):
        total = 0.0
        for k in range(len(weights)):
            total += weights[k] * X[i, k] ** 2
        norms[i] = total
        is_complete &= total == total
    return norms, is_complete


@jit
def _complete_squares(products: np.ndarray, row_norms: np.ndarray, norms: np.ndarray) -> None:
    for p in range(len(norms)):
        norm = norms[p]
        for i in range(len(row_norms)):
            products[p, i] = max(row_norms[i] + norm - 2 * products[p, i], 0.0)
