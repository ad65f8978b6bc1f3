"""Prediction: weighted sums of kernel values between new rows and the support vectors."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import readonly
from sklearn_nnss02._core.threads import READ_COST, pieces, thread_map
from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.svm.kernels.functions import (
    Kernel,
    dense_sums,
    kernel_values,
    typed,
)
from sklearn_nnss02.svm.kernels.sparse_rows import (
    canonical,
    sparse_norms,
    sparse_products,
    sparse_rows,
)

_TILE_COLUMNS = 2048
_FEW_ROWS, _FEW_GROUPS, _FEW_ENTRIES = 256, 6, 2**14
_SMALL_MODEL, _LARGE_MODEL = 2**12, 2**19  # in values of the support vectors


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
    n_jobs: int | None

    def sums(self, X: Any) -> np.ndarray:
        """Return the weighted sums of kernel values, by group, row and output."""
        if sparse.issparse(self.vectors):
            return self._sparse_sums(canonical(X))
        X = np.subtract(to_dense(X), self.centre, order="C")
        # With x centred, ‖x − (s − c)‖² = ‖x‖² + 2x·c + ‖s − c‖² − 2x·s, so s needs no copy.
        norms = np.vecdot(X, X) + 2 * (X @ self.centre)
        is_small = self.vectors.size < _SMALL_MODEL and len(self.bounds) <= _FEW_GROUPS
        if is_small and len(X) * len(self.vectors) < _FEW_ENTRIES:  # not worth a compilation
            K = kernel_values(self.kernel, X @ self.vectors.T, norms, self.norms)
            return group_sums(lambda part: K[:, part], len(X), self.weights, self.bounds)
        return self.dense_sums(X, norms)

    def dense_sums(self, X: np.ndarray, norms: np.ndarray) -> np.ndarray:
        arrays = map(readonly, (X, norms, self.vectors, self.norms, self.weights))
        sums = partial(dense_sums, typed(self.kernel), *arrays)
        if not is_split_by_vectors(len(X), self.vectors, self.weights.shape[1]):
            return sums(self.bounds)
        most = 2 if len(self.vectors) < 16 * len(X) else 8  # each part turns all rows
        parts = pieces(len(self.vectors), self.vectors.size * (len(X) + READ_COST), most)
        spans = [self.bounds.clip(part.start, part.stop) for part in parts]
        return np.sum(thread_map(sums, spans, self.n_jobs), axis=0)

    def _sparse_sums(self, X: Any) -> np.ndarray:
        rows, vectors, norms = sparse_rows(X), sparse_rows(self.vectors), sparse_norms(X)

        def block(part: slice) -> np.ndarray:
            products = sparse_products(rows, vectors.take(part))
            return kernel_values(self.kernel, products, norms, self.norms[part])

        return group_sums(block, len(norms), self.weights, self.bounds)


def is_split_by_vectors(n_rows: int, vectors: Any, n_outputs: int) -> bool:
    """Tell whether threads share the vectors instead of the rows, so that each is read once.

    Each thread then returns all sums, which must be few beside its products.
    """
    is_large = vectors.size > _LARGE_MODEL + 1000 * n_outputs**2
    return n_rows <= _FEW_ROWS and is_large and isinstance(vectors, np.ndarray)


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
