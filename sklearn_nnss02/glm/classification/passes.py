"""Passes over the classifier's rows: the loss with its gradient, and products with its Hessian.

A pass takes a tile of rows forward to their logits and, while it is still in the cache, back to
the weights. Kernels take the weights as (n_columns + 1, n_outputs), with the intercepts last, and
return them transposed.
"""

from collections.abc import Callable
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from scipy import sparse

from sklearn_nnss02._core.jit import OPTIONS, jit, readonly
from sklearn_nnss02._core.processor import flush_denormals, restore_mode
from sklearn_nnss02._core.products import add_rows, apply_weights, multiply, transpose
from sklearn_nnss02._core.simd import VECTOR_BYTES, as_matrix, combine_rows, scatter_row
from sklearn_nnss02._core.threads import raise_if_cancelled, thread_map
from sklearn_nnss02.objective import losses

# A tile stays in the second-level cache, and has enough rows to repay adding up its gradient.
_TILE_VALUES, _LEAST_TILE_ROWS, _MOST_TILE_ROWS = 2**15, 16, 512
# In nanoseconds: less does not repay waking a thread, and more would keep Ctrl-C waiting.
THREADED_COST, _LONGEST_CALL = 5e5, 1e8
_MAX_THREADS = 8
_IN_ORDER = np.arange(_MOST_TILE_ROWS)


class SparseRows(NamedTuple):
    """CSR arrays. Unsigned indices spare a kernel the test for negative ones."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Passes:
    """Runs kernels over the rows of X, in `parts` whose results are added up in a fixed order.

    `cost` is the rough time of one pass in nanoseconds. Costs choose among routes, and are
    formulas, not measurements, so that the result does not depend on the machine.
    """

    def __init__(self, X: Any, n_outputs: int) -> None:
        n_rows, self.n_columns = X.shape
        is_sparse = sparse.issparse(X)
        self.X: Any = sparse_rows(X) if is_sparse else readonly(X)
        self.dtype: type[np.floating] = np.float64  # of the arithmetic
        per_value = 1.5 + 0.15 * n_outputs if is_sparse else 0.15 + 0.025 * n_outputs
        self.cost = 3e4 + per_value * X.size + 3 * n_outputs * n_rows
        height = _TILE_VALUES // (n_outputs + (0 if is_sparse else self.n_columns)) // 16 * 16
        self.height = min(max(height, _LEAST_TILE_ROWS), _MOST_TILE_ROWS)
        # Each part returns a whole gradient, which must stay small beside the part itself.
        worthwhile = min(
            2 * (self.cost / THREADED_COST) ** 0.5, self.cost / (n_outputs * X.shape[1])
        )
        count = 2 ** int(np.log2(np.clip(worthwhile, 1, _MAX_THREADS)))
        count = min(max(count, int(self.cost / _LONGEST_CALL)), n_rows)
        self.parts = list(pairwise(n_rows * i // count for i in range(count + 1)))

    def in_float32(self) -> "Passes":
        """Return the same passes over X as it is rounded to float32."""
        twin, X = copy(self), self.X
        twin.dtype = np.float32
        if isinstance(X, SparseRows):
            twin.X = X._replace(values=readonly(X.values, np.float32))
        elif X.dtype == np.float64:
            rounded, parts = np.empty(X.shape, np.float32), [slice(*part) for part in self.parts]
            thread_map(lambda rows: np.copyto(rounded[rows], X[rows], "same_kind"), parts)
            twin.X = readonly(rounded)
        return twin

    def loss(
        self, maps: np.ndarray, labels: np.ndarray, weight: np.ndarray, expected: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Return the summed log-loss and its gradient, and write the `expected` targets."""
        return self._run(_loss_pass, maps, labels, weight, expected)

    def curvature(self, maps: np.ndarray, weight: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return the product of `maps` with the Hessian at the `expected` targets."""
        size = np.abs(maps).max() or 1.0  # keeps the logits in float32's range
        product = self._run(_curvature_pass, maps / size, weight, expected)[1]
        product *= size
        return product

    def _run(self, kernel: Any, maps: np.ndarray, *by_row: np.ndarray) -> tuple[float, np.ndarray]:
        width = maps.shape[1]
        weights = np.zeros((self.n_columns + 1, len(maps)), self.dtype)
        weights[:width] = maps.T

        def run(part: tuple[int, int]) -> tuple[float, np.ndarray]:
            raise_if_cancelled()
            if isinstance(self.X, SparseRows):  # with the room that `scatter_row` needs
                result = np.zeros((len(weights) + VECTOR_BYTES, len(maps)), self.dtype)
                result = result[: len(weights)].T
            else:
                result = np.zeros(weights.shape[::-1], self.dtype)
            return kernel(self.X, *part, self.height, weights, *by_row, result), result

        results = thread_map(run, self.parts) if len(self.parts) > 1 else [run(self.parts[0])]
        value, total = results[0]
        for other in results[1:]:
            value += other[0]
            total += other[1]
        return value, total[:, :width].astype(np.float64, order="C")


def sparse_rows(X: Any) -> SparseRows:
    starts, columns = (readonly(part).view(f"u{part.itemsize}") for part in (X.indptr, X.indices))
    return SparseRows(starts, columns, readonly(X.data))


@jit
def _loss_pass(
    X: Any,
    first: int,
    last: int,
    height: int,
    weights: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    expected: np.ndarray,
    gradient: np.ndarray,
) -> float:
    n_outputs, total = len(expected), 0.0
    memory = np.empty((4, n_outputs * height), weights.dtype)
    scratch = np.empty(n_outputs * max(len(weights), height), weights.dtype)
    for start in range(first, last, height):
        n = min(height, last - start)
        by_row, raw = as_matrix(memory[0], 0, n, n_outputs), as_matrix(memory[1], 0, n_outputs, n)
        target, slope = as_matrix(memory[2], 0, n_outputs, n), as_matrix(memory[3], 0, n_outputs, n)
        _forward(X, start, weights, by_row)
        transpose(by_row, raw)
        own, share = labels[start : start + n], weight[start : start + n]
        for k in range(n_outputs):
            for i in range(n):
                target[k, i] = own[i] == k + (n_outputs == 1)
        if n_outputs == 1:
            total += losses.logistic_loss(0.0, raw, target, share, slope)
        else:
            total += losses.multinomial_loss(0.0, raw, target, share, slope)
        for k in range(n_outputs):
            probability = expected[k, start:]
            for i in range(n):
                probability[i] = slope[k, i] / share[i] + target[k, i]
        _pull_back(X, start, slope, scratch, gradient)
    return total


@jit
def _curvature_pass(
    X: Any,
    first: int,
    last: int,
    height: int,
    weights: np.ndarray,
    weight: np.ndarray,
    expected: np.ndarray,
    product: np.ndarray,
) -> float:
    mode, n_outputs, mean = flush_denormals(), len(expected), np.empty(height)
    memory = np.empty((2, n_outputs * height), weights.dtype)
    scratch = np.empty(n_outputs * max(len(weights), height), weights.dtype)
    for start in range(first, last, height):
        n = min(height, last - start)
        by_row, raw = as_matrix(memory[0], 0, n, n_outputs), as_matrix(memory[1], 0, n_outputs, n)
        _forward(X, start, weights, by_row)
        transpose(by_row, raw)
        # A row's Hessian is diag(p) − p·pᵀ, for one output as for many.
        share = weight[start:]
        for i in range(n):
            mean[i] = 0
        for k in range(n_outputs):
            probability = expected[k, start:]
            for i in range(n):
                mean[i] += probability[i] * raw[k, i]
        for k in range(n_outputs):
            probability = expected[k, start:]
            for i in range(n):
                raw[k, i] = share[i] * probability[i] * (raw[k, i] - mean[i])
        _pull_back(X, start, raw, scratch, product)
    restore_mode(mode)
    return 0.0


@jit(no_cpython_wrapper=True)
def _pull_back(X: Any, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` what a tile's (n_outputs, n_rows) `slope` gives each weight and intercept."""
    for k in range(len(slope)):
        total = 0.0
        for i in range(slope.shape[1]):
            total += slope[k, i]
        out[k, -1] += total
    _backward(X, start, slope, scratch, out)


def _forward(X: Any, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the logits of the rows from `start` on. Only kernels call this."""


def _backward(X: Any, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Add `slope` times the rows from `start` on to `out`. Only kernels call this."""


@overload(_forward, jit_options=OPTIONS, strict=False)
def _choose_forward(X: Any, start: Any, weights: Any, out: Any) -> Callable[..., None]:
    return _dense_forward if isinstance(X, types.Array) else _sparse_forward


@overload(_backward, jit_options=OPTIONS, strict=False)
def _choose_backward(X: Any, start: Any, slope: Any, scratch: Any, out: Any) -> Callable[..., None]:
    return _dense_backward if isinstance(X, types.Array) else _sparse_backward


def _dense_forward(X: np.ndarray, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    apply_weights(X[start : start + len(out)], weights[:-1], weights[-1], out)


def _dense_backward(
    X: np.ndarray, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    rows, term = X[start : start + slope.shape[1]], as_matrix(scratch, 0, len(slope), X.shape[1])
    if len(slope) == 1:
        add_rows(rows, _IN_ORDER, slope[0], out[0, :-1])
        return
    multiply(slope, rows, scratch[:0], term)
    for k in range(len(term)):
        for j in range(X.shape[1]):
            out[k, j] += term[k, j]


def _sparse_forward(X: SparseRows, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    (starts, columns, values), flat = X, weights.reshape(-1)
    for i in range(len(out)):
        low, high = starts[start + i], starts[start + i + 1]
        if out.shape[1] == 1:
            total = flat[-1]
            for entry in range(low, high):
                total += values[entry] * flat[columns[entry]]
            out[i, 0] = total
        else:
            for k in range(out.shape[1]):
                out[i, k] = weights[-1, k]
            combine_rows(values, columns, low, high, weights, out, i)


def _sparse_backward(
    X: SparseRows, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    (starts, columns, values), by_row = X, as_matrix(scratch, 0, slope.shape[1], len(slope))
    by_column = out.T
    transpose(slope, by_row)
    for i in range(len(by_row)):
        low, high = starts[start + i], starts[start + i + 1]
        if len(slope) == 1:
            factor = by_row[i, 0]
            for entry in range(low, high):
                out[0, columns[entry]] += factor * values[entry]
        else:
            scatter_row(values, columns, low, high, by_row, i, by_column)
