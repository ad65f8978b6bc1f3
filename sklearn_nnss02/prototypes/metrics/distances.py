"""Squared distances from rows to prototypes, as (n_prototypes, n_rows) arrays.

In that layout, a search for the closest prototype vectorises along the rows.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.tiles import map_tiles
from sklearn_nnss02.prototypes.metrics import matrices, relevances
from sklearn_nnss02.prototypes.problem import Codebook

# A block of rows, and its distances, stay in the second-level cache.
_BLOCK_NUMBERS = 2**15
# Below this many rows a matrix product spends its time on packing the prototypes.
_MIN_BLOCK_ROWS = 128
# About a millisecond of multiplications, which repays the start of a thread pool.
_WORK_FOR_THREADS = 1.5e7
# Each feature and each distance of a row takes, besides, as long as this many.
_WORK_PER_NUMBER = 40
# Below this, BLAS stays on one thread without being told.
_WORK_FOR_BLAS_THREADS = 2**16
_NO_PROTOTYPE = np.iinfo(np.int64).max


def kind_of(metric: np.ndarray) -> ModuleType:
    return relevances if metric.ndim == 1 else matrices


def block_height(prototypes: np.ndarray) -> int:
    return max(_BLOCK_NUMBERS // max(prototypes.shape) // 8 * 8, _MIN_BLOCK_ROWS)


def row_blocks(n_rows: int, prototypes: np.ndarray) -> list[slice]:
    size = block_height(prototypes)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def map_blocks(function: Callable[[Any], np.ndarray], X: Any, codebook: Codebook) -> np.ndarray:
    """Join the results of `function` on each block of rows, on threads if that pays."""
    height, work = block_height(codebook.prototypes), X.shape[0] * codebook.work_per_row
    if X.shape[0] <= height and work < _WORK_FOR_BLAS_THREADS:
        return function(X)
    work += X.shape[0] * _WORK_PER_NUMBER * sum(codebook.prototypes.shape)
    return map_tiles(function, X, height, work > _WORK_FOR_THREADS)


def closest_prototypes(X: np.ndarray, codebook: Codebook) -> np.ndarray:
    return map_blocks(lambda rows: closest(squared_distances(rows, codebook)), X, codebook)


def closest(distances: np.ndarray, apart_from: np.ndarray | None = None) -> np.ndarray:
    """Return each row's closest prototype, leaving out the one that `apart_from` names for it."""
    n_prototypes, n_rows = distances.shape
    excluded = np.full(n_rows, -1) if apart_from is None else apart_from
    winners = np.empty((2, n_rows), np.intp)
    find_rivals(distances, excluded, np.arange(n_prototypes), winners, np.empty((2, n_rows)))
    return winners[1]


@jit
def find_rivals(
    distances: np.ndarray,
    labels: np.ndarray,
    prototype_labels: np.ndarray,
    winners: np.ndarray,
    least: np.ndarray,
) -> None:
    """Write the number and distance of the closest right (row 0) and wrong (row 1) prototype.

    Where there is none, they are 0 and infinity. The bits of a non-negative float sort as an
    integer does, so with the number put in the last bits, a plain minimum finds both.
    """
    number_bits = 1
    while number_bits < len(distances):
        number_bits = 2 * number_bits + 1
    for i in range(len(labels)):
        winners[0, i] = winners[1, i] = _NO_PROTOTYPE
    for p in range(len(distances)):
        label = prototype_labels[p]
        for i in range(len(labels)):
            key = np.float64(distances[p, i]).view(np.int64) & ~number_bits | p
            winners[0, i] = min(winners[0, i], key if labels[i] == label else _NO_PROTOTYPE)
            winners[1, i] = min(winners[1, i], _NO_PROTOTYPE if labels[i] == label else key)
    for j in range(2):
        for i in range(len(labels)):
            exists = winners[j, i] != _NO_PROTOTYPE
            winners[j, i] = winners[j, i] & number_bits if exists else 0
            least[j, i] = distances[winners[j, i], i] if exists else np.inf


def squared_distances(X: np.ndarray, codebook: Codebook) -> np.ndarray:
    """Return the distances of one block of rows, over the features that each row has."""
    prototypes, metric = codebook.prototypes, codebook.metric
    if metric.ndim == 1:
        return _diagonal_distances(X, prototypes, metric)
    distances = np.empty((len(prototypes), len(X)))
    if np.isnan(X).any():
        matrices.fill_distances(X, codebook, distances)
    elif len(metric) == 1:
        omega = metric[0].T
        return _diagonal_distances(X @ omega, prototypes @ omega, np.ones(omega.shape[1]))
    else:
        _local_distances(np.ascontiguousarray(X.T), codebook, distances)
    return distances


@jit
def _local_distances(columns: np.ndarray, codebook: Codebook, distances: np.ndarray) -> None:
    """Map the rows, given as columns, once for each matrix."""
    images = np.empty((codebook.metric.shape[1], columns.shape[1]))
    for m in range(len(codebook.metric)):
        omega = codebook.metric[m]
        np.dot(omega, columns, images)
        for p in range(len(distances)):
            if codebook.owners[p] == m:
                centre = np.dot(omega, codebook.prototypes[p])
                for i in range(images.shape[1]):
                    distances[p, i] = 0
                for r in range(len(images)):
                    for i in range(images.shape[1]):
                        distances[p, i] += (images[r, i] - centre[r]) ** 2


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
