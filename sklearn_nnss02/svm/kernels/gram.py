"""The training set's kernel matrix, computed a block at a time from dense, sparse or given data."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.threads import raise_if_cancelled, thread_map
from sklearn_nnss02.svm.kernels.functions import (
    LINEAR,
    RBF,
    SIGMOID,
    Kernel,
    dense_sums,
    kernel_values,
    typed,
)
from sklearn_nnss02.svm.kernels.sparse_rows import SparseRows, sparse_products, sparse_rows

TILE_ENTRIES = 2**16  # a block of this many stays in the level 2 cache
THREADED_NANOSECONDS = 4e5  # less work than this does not repay starting threads
_MAX_COLUMNS = 2048
_FEW_COLUMNS = 64  # too few to fill the vectors, so that the block is better turned
_COMPILED_SUMS_ROWS = 4096  # a smaller problem would not repay the compilation
Rows = np.ndarray | slice
ALL = slice(None)


class Points(NamedTuple):
    """Rows in the form that `Gram.products` takes, with their squared norms."""

    values: Any
    norms: np.ndarray

    def take(self, rows: Rows) -> "Points":
        is_sparse = isinstance(self.values, SparseRows)
        return Points(self.values.take(rows) if is_sparse else self.values[rows], self.norms[rows])


class Gram(ABC):
    """The kernel matrix of some `rows` of the data. `norms` has their squared norms."""

    def __init__(self, kernel: Kernel, norms: np.ndarray, n_features: int, width: float) -> None:
        self.kernel = kernel
        self.rows = np.arange(len(norms))
        self.norms = norms
        self.n_features = n_features
        self.width = width  # terms in an inner product

    @abstractmethod
    def points(self, rows: Rows = ALL, dtype: type = np.float64) -> Points: ...

    @abstractmethod
    def products(self, a: Points, b: Points) -> np.ndarray: ...

    @property
    @abstractmethod
    def entry_nanoseconds(self) -> float:
        """Return the rough cost of one entry. Solvers plan by it, never by the clock."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Rows) -> Self:
        part = copy(self)
        part.rows, part.norms = self.rows[rows], self.norms[rows]
        return part

    def block(self, a: Points, b: Points) -> np.ndarray:
        return kernel_values(self.kernel, self.products(a, b), a.norms, b.norms)

    def matrix(self, rows: Rows = ALL) -> np.ndarray:
        points = self.points(rows)
        return self.block(points, points)

    def precomputed(self, n_threads: int) -> "Gram":
        """Compute the whole matrix, from its upper triangle."""
        n, points = len(self), self.points()
        require_memory(8 * n**2, "The kernel cache", "Lower cache_size.")
        K = np.empty((n, n))

        def fill(place: tuple[slice, slice]) -> None:
            raise_if_cancelled()
            block = self.block(*map(points.take, place))
            K[place], K[place[::-1]] = block, block.T

        # BLAS computes a square on the diagonal in half the time, if it comes by itself.
        strips = [slice(start, start + 128) for start in range(0, n, 128)]
        places = [(rows, slice(rows.stop, n)) for rows in strips[:-1]]
        places += [(rows, rows) for rows in strips]
        thread_map(fill, places, self.threads_for(n * n // 2, n_threads))
        return GivenGram(K)

    def dot(
        self, beta: np.ndarray, rows: np.ndarray, n_threads: int, dtype: type = np.float64
    ) -> np.ndarray:
        """Return ``(K @ beta)[rows]``, computing K in `dtype`."""
        support = np.flatnonzero(beta)
        total = np.zeros(len(rows))
        for start in range(0, len(support), _MAX_COLUMNS):
            part = support[start : start + _MAX_COLUMNS]
            total += self._dot(rows, self.points(part, dtype), beta[part].astype(dtype), n_threads)
        return total

    def _dot(
        self, rows: np.ndarray, columns: Points, weights: np.ndarray, n_threads: int
    ) -> np.ndarray:
        def multiply(tile: np.ndarray) -> np.ndarray:
            raise_if_cancelled()
            return self._weighted_sums(self.points(tile, weights.dtype.type), columns, weights)

        tiles = _split(rows, max(256, int(2 * TILE_ENTRIES / (len(weights) + self.width))))
        n_threads = self.threads_for(len(rows) * len(weights), n_threads)
        return np.concatenate(thread_map(multiply, tiles, n_threads))

    def _weighted_sums(self, rows: Points, columns: Points, weights: np.ndarray) -> np.ndarray:
        return self.block(rows, columns) @ weights

    def threads_for(self, n_entries: int, n_threads: int) -> int:
        return n_threads if n_entries * self.entry_nanoseconds > THREADED_NANOSECONDS else 1

    def diagonal(self) -> np.ndarray:
        if self.kernel.kind == RBF:
            return np.ones(len(self))
        return kernel_values(self.kernel, self.norms[None].copy(), self.norms, self.norms)[0]

    def dense_rows(self) -> np.ndarray:
        """Return the rows of a linear kernel, as its products see them."""
        return self.points().values

    @property
    def is_linear(self) -> bool:
        return self.kernel.kind == LINEAR and self.n_features > 0

    @property
    def is_semidefinite(self) -> bool:
        """Tell whether the kernel is positive semidefinite on any data."""
        return self.kernel.kind != SIGMOID and self.kernel.coef0 >= 0


class DenseGram(Gram):
    """Rows are measured from `centre`, which keeps large offsets out of the products."""

    def __init__(
        self, kernel: Kernel, X: np.ndarray, centre: np.ndarray, norms: np.ndarray
    ) -> None:
        super().__init__(kernel, norms, X.shape[1], X.shape[1])
        self.X, self.centre = readonly(X), centre

    def points(self, rows: Rows = ALL, dtype: type = np.float64) -> Points:
        chosen = np.ascontiguousarray(self.rows[rows])
        values: np.ndarray = np.empty((len(chosen), self.X.shape[1]), dtype)
        _take_centred(self.X, chosen, self.centre, values)
        return Points(values, self.norms[rows].astype(dtype))

    def products(self, a: Points, b: Points) -> np.ndarray:
        return a.values @ b.values.T

    def dot(
        self, beta: np.ndarray, rows: np.ndarray, n_threads: int, dtype: type = np.float64
    ) -> np.ndarray:
        if self.kernel.kind != LINEAR:
            return super().dot(beta, rows, n_threads, dtype)
        # Through the weights of the features, which is quicker and rounds less.
        height = max(1, TILE_ENTRIES // self.n_features)
        weights = np.zeros(self.n_features)
        for part in _split(np.flatnonzero(beta), height):
            weights += beta[part] @ self.points(part).values
        return np.concatenate([self.points(part).values @ weights for part in _split(rows, height)])

    def _weighted_sums(self, rows: Points, columns: Points, weights: np.ndarray) -> np.ndarray:
        if len(weights) < _FEW_COLUMNS:
            return weights @ self.block(columns, rows)
        if len(self) < _COMPILED_SUMS_ROWS:
            return super()._weighted_sums(rows, columns, weights)
        return dense_sums(
            typed(self.kernel), *map(readonly, (*rows, *columns, weights[:, None])),
            np.array([0, len(weights)]),
        ).ravel()  # fmt: skip

    @property
    def entry_nanoseconds(self) -> float:
        return 0.4 + 0.015 * self.width


class SparseGram(Gram):
    def __init__(self, kernel: Kernel, X: Any, norms: np.ndarray) -> None:
        super().__init__(kernel, norms, X.shape[1], X.nnz / X.shape[0])
        exact = sparse_rows(X)
        with np.errstate(over="ignore"):  # such data is never solved in float32
            rounded = exact._replace(data=readonly(exact.data, np.float32))
        self.X: dict[type, SparseRows] = {np.float64: exact, np.float32: rounded}

    def points(self, rows: Rows = ALL, dtype: type = np.float64) -> Points:
        values = self.X[dtype].take(self.rows[rows])
        return Points(values, self.norms[rows].astype(dtype))

    def products(self, a: Points, b: Points) -> np.ndarray:
        return sparse_products(a.values, b.values)

    def dense_rows(self) -> np.ndarray:
        identity = sparse_rows(sparse.eye_array(self.n_features, format="csr"))
        return sparse_products(self.points().values, identity)

    @property
    def entry_nanoseconds(self) -> float:
        return 1 + 0.05 * self.width


class GivenGram(Gram):
    """A matrix that the user computed. A point is its index."""

    def __init__(self, K: np.ndarray) -> None:
        super().__init__(Kernel(LINEAR), K.diagonal().copy(), 0, 0)
        self.K = readonly(K)

    def points(self, rows: Rows = ALL, dtype: type = np.float64) -> Points:
        return Points(self.rows[rows], self.norms[rows].astype(dtype))

    def products(self, a: Points, b: Points) -> np.ndarray:
        return _take_block(self.K, a.values, b.values).astype(a.norms.dtype, copy=False)

    @property
    def entry_nanoseconds(self) -> float:
        return 1.0

    @property
    def is_semidefinite(self) -> bool:
        return False


def _split(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows) or 1, size)]


@jit
def squared_distances(X: np.ndarray, centre: np.ndarray) -> np.ndarray:
    out = np.empty(len(X))
    for i in range(len(X)):
        total = 0.0
        for k in range(len(centre)):
            total += (X[i, k] - centre[k]) ** 2
        out[i] = total
    return out


@jit
def _take_centred(X: np.ndarray, rows: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        source = X[rows[i]]
        for k in range(len(centre)):
            out[i, k] = source[k] - centre[k]


@jit
def _take_block(K: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        source = K[rows[i]]
        for j in range(len(columns)):
            out[i, j] = source[np.uint64(columns[j])]
    return out
