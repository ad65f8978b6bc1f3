"""Matrix products inside kernels.

At the size of a minibatch, BLAS spends much of its time on packing and on waking threads, and its
rounding depends on the shape. Here each entry is summed in one fixed order, so a row's result
depends neither on the other rows nor on how threads share the work.
"""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.simd import (
    SQUARE,
    TILE_ROWS,
    TILE_VECTORS,
    VECTOR_BYTES,
    as_matrix,
    product_tile,
    transpose_square,
)

_SHORT = 2
_tall_2, _tall_3 = (product_tile(TILE_ROWS, n) for n in (2, 3))
_short_2, _short_3 = (product_tile(_SHORT, n) for n in (2, 3))
# A single vector's sums take few registers, and need many rows to hide an addition's latency.
_SLIM_ROWS = 8
_slim, _narrow = (product_tile(_SLIM_ROWS, 1, is_narrow) for is_narrow in (False, True))


@jit(inline="always")
def multiply(left: np.ndarray, right: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to left @ right + bias. Only `left` may be strided; `bias` may be empty."""
    _multiply(left[:, :], right, bias, out, np.intp(0), out.shape[1])  # a slice has any layout


@jit(no_cpython_wrapper=True)
def _multiply(
    left: np.ndarray, right: np.ndarray, bias: np.ndarray, out: np.ndarray, first: int, last: int
) -> None:
    """Fill the strips of `out` that start between the columns `first` and `last`."""
    n_rows, n_columns = out.shape
    lanes = VECTOR_BYTES // out.itemsize
    for column in range(first, last, TILE_VECTORS * lanes):
        width = n_columns - column
        for row in range(0, n_rows, TILE_ROWS if width > lanes else _SLIM_ROWS):
            if n_columns < lanes:
                _narrow(left, right, bias, out, row, column)
            elif width <= lanes:
                _slim(left, right, bias, out, row, column)
            elif n_rows - row > _SHORT:
                if width > 2 * lanes:
                    _tall_3(left, right, bias, out, row, column)
                else:
                    _tall_2(left, right, bias, out, row, column)
            elif width > 2 * lanes:
                _short_3(left, right, bias, out, row, column)
            else:
                _short_2(left, right, bias, out, row, column)


@jit(inline="always")
def panel_size(n_rows: int, n_in: int, n_out: int) -> int:
    """Return the scratch that `multiply_packed` needs, or 0 where it would gain nothing.

    A strip of a tall layer is spread over more pages and cache lines than stay at hand.
    """
    span = TILE_VECTORS * VECTOR_BYTES // 4
    return n_in * span if n_in >= 512 and n_out >= span and n_rows >= 32 else 0


@jit(inline="always")
def multiply_packed(
    rows: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray, panel: np.ndarray
) -> None:
    """Do `multiply`, copying each strip of the weights to `panel` before its rows pass it."""
    (n_in, n_out), span = weights.shape, TILE_VECTORS * VECTOR_BYTES // weights.itemsize
    strip = as_matrix(panel, 0, n_in, span)
    for column in range(0, n_out, span):
        first = min(column, n_out - span)
        for k in range(n_in):
            source = weights[k, first:]
            for j in range(span):
                strip[k, j] = source[j]
        # In this view, the strip's columns keep their numbers.
        _multiply(rows[:, :], as_matrix(panel, -first, n_in, span), bias, out, column, column + 1)


@jit(inline="always")
def apply_weights(rows: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Do `multiply` for contiguous rows. A single column would leave its vectors nearly empty."""
    if len(bias) > 1:
        _multiply(rows[:, :], weights, bias, out, np.intp(0), len(bias))
    else:
        column, sums = as_matrix(weights, 0, 1, len(weights)), as_matrix(out, 0, 1, len(out))
        multiply_vector(rows, column[0], bias[0], sums[0])


@jit(no_cpython_wrapper=True)
def inner_products(rows: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to rows @ others.T. One factor is turned, and the other read where it lies."""
    (n_rows, depth), n_others = rows.shape, len(others)
    if n_rows == 1:
        multiply_vector(others, rows[0], out.dtype.type(0), out[0])
    elif depth * n_rows + 2 * out.size < depth * n_others:
        flipped = np.empty((n_others, n_rows), out.dtype)
        _multiply_turned(others, rows, flipped)
        transpose(flipped, out)
    else:
        _multiply_turned(rows, others, out)


@jit(no_cpython_wrapper=True)
def _multiply_turned(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    span, depth = min(TILE_VECTORS * VECTOR_BYTES // out.itemsize, len(right)), left.shape[1]
    panel = np.empty(span * depth, out.dtype)
    for column in range(0, len(right), span):
        first = min(column, len(right) - span)
        transpose(right[first : first + span], as_matrix(panel, 0, depth, span))
        strip = as_matrix(panel, -first, depth, span)
        _multiply(left[:, :], strip, panel[:0], out, column, column + 1)


@jit(_nrt=False)
def add_rows(matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Add Σ factors[k]·matrix[rows[k]] to `out`, four rows to a pass over it."""
    last, real, zero = len(factors) - 1, out.dtype.type, factors.dtype.type(0)
    for i in range(0, len(factors), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = matrix[rows[i]], matrix[rows[j]], matrix[rows[k]], matrix[rows[m]]
        p, q = factors[i], factors[j] if j > i else zero
        r, s = factors[k] if k > j else zero, factors[m] if m > k else zero
        for column in range(len(out)):
            first = p * real(a[column]) + q * real(b[column])
            out[column] += first + r * real(c[column]) + s * real(d[column])


@jit
def transpose(source: np.ndarray, target: np.ndarray) -> None:
    """Set `target` to source.T."""
    n_rows, n_columns = source.shape
    if min(n_rows, n_columns) == 1:
        line, copy = as_matrix(source, 0, 1, source.size), as_matrix(target, 0, 1, source.size)
        for i in range(source.size):
            copy[0, i] = line[0, i]
        return
    if min(n_rows, n_columns) < SQUARE:
        for column in range(n_columns):
            for row in range(n_rows):
                target[column, row] = source[row, column]
        return
    # The last squares overlap their neighbours.
    for row in range(0, n_rows, SQUARE):
        for column in range(0, n_columns, SQUARE):
            transpose_square(
                source, target, min(row, n_rows - SQUARE), min(column, n_columns - SQUARE)
            )


@jit(_nrt=False, no_cpython_wrapper=True)
def multiply_vector(rows: np.ndarray, vector: np.ndarray, bias: float, out: np.ndarray) -> None:
    """Set `out` to rows @ vector + bias, four rows to a pass over the vector."""
    last, real = len(rows) - 1, out.dtype.type
    for i in range(0, len(rows), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = rows[i], rows[j], rows[k], rows[m]
        p = q = r = s = real(0)
        for column in range(len(vector)):
            weight = vector[column]
            p += real(a[column]) * weight
            q += real(b[column]) * weight
            r += real(c[column]) * weight
            s += real(d[column]) * weight
        out[i], out[j], out[k], out[m] = p + bias, q + bias, r + bias, s + bias
