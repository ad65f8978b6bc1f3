"""Prediction: weighted sums of kernel values between new rows and the support vectors."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.tiles import map_tiles
from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.svm.kernels.functions import (
    Kernel,
    dense_sums,
    float32_error,
    kernel_values,
    typed,
)
from sklearn_nnss02.svm.kernels.gram import THREADED_NANOSECONDS
from sklearn_nnss02.svm.kernels.sparse_rows import (
    canonical,
    sparse_norms,
    sparse_products,
    sparse_rows,
)

_TILE_ROWS, _TILE_COLUMNS = 256, 2048


class Expansion(NamedTuple):
    """Support vectors in groups that end at `bounds`, each with a column of `weights` per output.

    `norms` has their squared distances from `centre`, or if they are sparse from the origin.
    """

    kernel: Kernel
    vectors: Any
    centre: np.ndarray
    norms: np.ndarray
    weights: np.ndarray
    bounds: np.ndarray

    def sums(self, X: Any) -> np.ndarray:
        """Return the weighted sums of kernel values, by group, row and output."""
        if sparse.issparse(self.vectors):
            return self._sparse_sums(canonical(X))
        X = np.subtract(to_dense(X), self.centre, order="C")
        # With x centred, ‖x − (s − c)‖² = ‖x‖² + 2x·c + ‖s − c‖² − 2x·s, so s needs no copy.
        return self.dense_sums(X, np.vecdot(X, X) + 2 * (X @ self.centre))

    def dense_sums(self, X: np.ndarray, norms: np.ndarray) -> np.ndarray:
        model = map(readonly, (self.vectors, self.norms, self.weights))
        return dense_sums(typed(self.kernel), X, norms, *model, self.bounds)

    def _sparse_sums(self, X: Any) -> np.ndarray:
        rows, vectors, norms = sparse_rows(X), sparse_rows(self.vectors), sparse_norms(X)

        def block(part: slice) -> np.ndarray:
            products = sparse_products(rows, vectors.take(part))
            return kernel_values(self.kernel, products, norms, self.norms[part])

        return group_sums(block, len(norms), self.weights, self.bounds)


class RoundedExpansion:
    """A dense expansion in float32. A sum is off by less than its row's error times its `mass`."""

    def __init__(self, exact: Expansion) -> None:
        # Folding γ into the data keeps it in float32's range.
        self._centre, self._scale = exact.centre, math.sqrt(exact.kernel.gamma)
        kernel, (vectors, norms) = exact.kernel._replace(gamma=1.0), self._round(exact.vectors)
        weights = exact.weights.astype(np.float32, order="C")
        self._model = Expansion(kernel, vectors, exact.centre, norms, weights, exact.bounds)
        size = float32_error(kernel, norms, vectors.shape[1])[1]
        magnitudes = np.abs(exact.weights) + 1e-30  # covers underflow
        self.mass = group_sums(lambda part: size[None, part], 1, magnitudes, exact.bounds)

    def _round(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rounded = np.empty(X.shape, np.float32)
        _centre_and_scale(readonly(X), readonly(self._centre), self._scale, rounded)
        return rounded, np.vecdot(rounded, rounded)

    def sums_and_errors(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        X, norms = self._round(to_dense(X))
        errors = float32_error(self._model.kernel, norms, X.shape[1])[0]
        return self._model.dense_sums(X, norms), errors


@jit
def _centre_and_scale(X: np.ndarray, centre: np.ndarray, scale: float, out: np.ndarray) -> None:
    for i in range(len(X)):
        for k in range(len(centre)):
            out[i, k] = scale * (X[i, k] - centre[k])


def group_sums(
    block: Callable[[slice], np.ndarray], n_rows: int, weights: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Return ``K[:, group] @ weights[group]`` for each group. `block` gives columns of K."""
    sums = np.zeros((len(bounds) - 1, n_rows, weights.shape[1]))
    for total, (first, last) in zip(sums, pairwise(bounds.tolist()), strict=True):
        for start in range(first, last, _TILE_COLUMNS):
            part = slice(start, min(start + _TILE_COLUMNS, last))
            total += block(part) @ weights[part]
    return sums


def map_rows(
    function: Callable[[Any], np.ndarray],
    X: Any,
    row_nanoseconds: float,
    row_floats: int,
    n_jobs: int | None,
) -> np.ndarray:
    """Apply `function` to X a few rows at a time, which bounds the memory, and join the results."""
    n = X.shape[0]
    height = max(1, min(max(_TILE_ROWS, int(1e5 / (1 + row_nanoseconds))), 2**20 // row_floats))
    is_long = n * row_nanoseconds > THREADED_NANOSECONDS

    def apply(rows: Any) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # callers check the result
            return function(rows)

    if is_long:
        return map_tiles(apply, X, min(height, -(-n // 2)), n_jobs)
    return map_tiles(apply, X, height, n_jobs=1)
