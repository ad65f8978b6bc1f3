"""Prediction: weighted sums of kernel values between new rows and the support vectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.svm.gram import THREADED_NANOSECONDS, sparse_rows
from sklearn_nnss02.svm.kernels import RBF, Kernel, kernel_values, sparse_products

_TILE_COLUMNS = 512
Blocks = Callable[[slice], np.ndarray]


class SupportVectors(NamedTuple):
    """`norms` has the vectors' squared distances from `centre`, or if sparse from the origin."""

    kernel: Kernel
    vectors: Any
    centre: np.ndarray
    norms: np.ndarray

    def against(self, X: Any) -> Blocks:
        """Return a function that gives the kernel between X and a slice of the vectors."""
        if sparse.issparse(self.vectors):
            return self._against_sparse(canonical(X))
        X = X.toarray() if sparse.issparse(X) else X
        if self.kernel.kind == RBF:
            X = X - self.centre
            # With x centred, |x − (s − c)|² = |x|² + 2x·c + |s − c|² − 2x·s: s needs no copy.
            norms = np.vecdot(X, X) + 2 * (X @ self.centre)
        else:
            norms = np.empty(len(X))
        return lambda part: kernel_values(
            self.kernel, X @ self.vectors[part].T, norms, self.norms[part]
        )

    def _against_sparse(self, X: Any) -> Blocks:
        rows, vectors, norms = sparse_rows(X), sparse_rows(self.vectors), sparse_norms(X)
        return lambda part: kernel_values(
            self.kernel, sparse_products(rows, vectors.take(part)), norms, self.norms[part]
        )


def canonical(X: Any) -> Any:
    """Return float64 CSR without duplicate entries, leaving X as it is."""
    if not sparse.issparse(X):
        return sparse.csr_array(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X.astype(np.float64, copy=False)


def sparse_norms(X: Any) -> np.ndarray:
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    return np.bincount(rows, X.data**2, X.shape[0]).astype(np.float64, copy=False)


def group_sums(blocks: Blocks, n_rows: int, weights: np.ndarray, bounds: list[int]) -> np.ndarray:
    """Return ``K[:, group] @ weights[:, group].T`` for each group of support vectors."""
    sums = np.zeros((len(bounds) - 1, n_rows, len(weights)))
    group = 0
    for start in range(0, bounds[-1], _TILE_COLUMNS):
        stop = min(start + _TILE_COLUMNS, bounds[-1])
        block, position = blocks(slice(start, stop)), start
        while position < stop:
            while bounds[group + 1] <= position:
                group += 1
            end = min(stop, bounds[group + 1])
            sums[group] += block[:, position - start : end - start] @ weights[:, position:end].T
            position = end
    return sums


def map_tiles(
    function: Callable[[Any], np.ndarray], X: Any, row_nanoseconds: float, n_jobs: int | None
) -> np.ndarray:
    """Apply `function` to X a few rows at a time, which bounds the memory, and join the results."""
    n = X.shape[0]
    is_long = n * row_nanoseconds > THREADED_NANOSECONDS
    n_tiles = 2 * -(-n // 384) if is_long else -(-n // 256)
    if n_tiles == 1:
        return thread_map(function, [X], 1)[0]
    height = -(-n // n_tiles)
    starts = range(0, n, height)
    tiles = thread_map(lambda i: function(X[i : i + height]), starts, n_jobs if is_long else 1)
    return np.concatenate(tiles)
