"""Prediction: weighted sums of kernel values between new rows and the support vectors."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.svm.gram import THREADED_NANOSECONDS
from sklearn_nnss02.svm.kernels import RBF, Kernel, float32_error, kernel_values
from sklearn_nnss02.svm.sparse_rows import canonical, sparse_norms, sparse_products, sparse_rows

_TILE_ROWS, _TILE_COLUMNS = 256, 512
Blocks = Callable[[slice], np.ndarray]  # the kernel between some rows and a slice of the vectors


class SupportVectors(NamedTuple):
    """`norms` has the vectors' squared distances from `centre`, or if sparse from the origin."""

    kernel: Kernel
    vectors: Any
    centre: np.ndarray
    norms: np.ndarray

    def against(self, X: Any) -> Blocks:
        if sparse.issparse(self.vectors):
            return self._against_sparse(canonical(X))
        X = to_dense(X) - self.centre
        # With x centred, ‖x − (s − c)‖² = ‖x‖² + 2x·c + ‖s − c‖² − 2x·s, so s needs no copy.
        norms = (
            np.vecdot(X, X) + 2 * (X @ self.centre) if self.kernel.kind == RBF else np.empty(len(X))
        )
        return lambda part: kernel_values(
            self.kernel, X @ self.vectors[part].T, norms, self.norms[part]
        )

    def _against_sparse(self, X: Any) -> Blocks:
        rows, vectors, norms = sparse_rows(X), sparse_rows(self.vectors), sparse_norms(X)
        return lambda part: kernel_values(
            self.kernel, sparse_products(rows, vectors.take(part)), norms, self.norms[part]
        )


class RoundedVectors:
    """Dense support vectors in float32. Kernel value (i, j) is off by under error[i]·size[j]."""

    def __init__(self, exact: SupportVectors) -> None:
        # Folding γ into the data keeps it in float32's range.
        self._exact, self._scale = exact, math.sqrt(exact.kernel.gamma)
        self._kernel = exact.kernel._replace(gamma=1.0)
        self._vectors, self._norms = self._round(exact.vectors)
        self.size = float32_error(self._kernel, self._norms, len(exact.centre))[1]

    def _round(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rounded = np.subtract(X, self._exact.centre, out=np.empty(X.shape, np.float32))
        rounded *= np.float32(self._scale)
        return rounded, np.vecdot(rounded, rounded)

    def against(self, X: Any) -> tuple[Blocks, np.ndarray]:
        """Return the kernel's blocks, and each row's error."""
        X, norms = self._round(to_dense(X))

        def blocks(part: slice) -> np.ndarray:
            return kernel_values(self._kernel, X @ self._vectors[part].T, norms, self._norms[part])

        return blocks, float32_error(self._kernel, norms, X.shape[1])[0]


def to_dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def group_sums(blocks: Blocks, n_rows: int, weights: np.ndarray, bounds: list[int]) -> np.ndarray:
    """Return ``K[:, group] @ weights[:, group].T`` for each group of support vectors."""
    sums = np.zeros((len(bounds) - 1, n_rows, len(weights)), weights.dtype)
    width = _TILE_COLUMNS * max(1, _TILE_ROWS // 2 // n_rows)
    group = 0
    for start in range(0, bounds[-1], width):
        stop = min(start + width, bounds[-1])
        block, position = blocks(slice(start, stop)), start
        while position < stop:
            while bounds[group + 1] <= position:
                group += 1
            end = min(stop, bounds[group + 1])
            sums[group] += block[:, position - start : end - start] @ weights[:, position:end].T
            position = end
    return sums


def map_tiles(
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

    n_tiles = 2 * math.ceil(n / height / 2) if is_long else math.ceil(n / height)
    if n_tiles == 1:
        return thread_map(apply, [X], 1)[0]
    height = math.ceil(n / n_tiles)
    starts = range(0, n, height)
    tiles = thread_map(lambda i: apply(X[i : i + height]), starts, n_jobs if is_long else 1)
    return np.concatenate(tiles)
