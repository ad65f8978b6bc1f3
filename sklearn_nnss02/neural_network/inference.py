"""The forward pass for prediction, through layers that are stored dense or sparse."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.products import apply_weights, transpose
from sklearn_nnss02._core.simd import as_matrix, combine_rows
from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02._core.vectormath import exp
from sklearn_nnss02.neural_network.activations import ACTIVATIONS, IDENTITY, activate

# Either an (n_in, n_out) array, or a dict of the "shape", "data", "indices" and "indptr" of its
# compressed sparse columns.
Layer = Any

# The sparse kernel takes about three times as long for each weight as the dense one.
_SPARSE_DENSITY = 0.25
# Rows that pass a sparse layer together: the four vectors of `combine_rows`.
_LANES = 64
# The values of one level in a tile of rows, which should stay in the second-level cache.
_TILE_VALUES = 2**17
# A layer this large outgrows the cache, and BLAS's packing of it then repays a few hundred rows.
_BLAS_WEIGHTS, _BLAS_ROWS = 2**18, 256
# Multiplications that outweigh starting the threads.
_THREADED_WORK = 3 * 10**7


def store_layer(coef: np.ndarray) -> Layer:
    """Return a pruned layer in the form that predicts sooner."""
    if np.count_nonzero(coef) > _SPARSE_DENSITY * coef.size:
        return coef
    columns = sparse.csc_array(coef)
    index = np.uint16 if len(coef) <= 2**16 else np.uint32
    return {
        "shape": coef.shape,
        "data": columns.data,
        "indices": columns.indices.astype(index),
        "indptr": columns.indptr.astype(np.int64),
    }


def dense_layer(layer: Layer) -> np.ndarray:
    """Undo `store_layer`."""
    return _as_scipy(layer).toarray(order="C") if isinstance(layer, dict) else layer


def _as_scipy(layer: dict[str, Any]) -> sparse.csc_array:
    return sparse.csc_array((layer["data"], layer["indices"], layer["indptr"]), layer["shape"])


def raw_outputs(X: Any, layers: list[Layer], biases: list[Any], activation: str) -> np.ndarray:
    """Return the output units' (n_rows, n_outputs) values, before any link function."""
    kind, n_rows = ACTIVATIONS[activation], X.shape[0]
    if n_rows <= _LANES:
        return _forward(X, layers, biases, kind)
    widest = max(*map(len, biases), 0 if sparse.issparse(X) else X.shape[1])
    tile = _LANES * max(1, _TILE_VALUES // (_LANES * widest))
    sizes = [X.nnz // n_rows if sparse.issparse(X) else X.shape[1], *map(len, biases)]
    n_weights = [n_in * n_out for n_in, n_out in pairwise(sizes)]
    is_long = n_rows * sum(n_weights) > _THREADED_WORK
    is_wide = max(n_weights) >= _BLAS_WEIGHTS and not isinstance(layers[0], dict)
    if is_long and is_wide:
        tile = min(_BLAS_ROWS, -(-n_rows // 2))
    elif is_long:
        tile = min(tile, _LANES * max(1, n_rows // (8 * _LANES)))
    elif n_rows <= tile:
        return _forward(X, layers, biases, kind)
    tiles = thread_map(
        lambda start: _forward(X[start : start + tile], layers, biases, kind),
        range(0, n_rows, tile),
        n_jobs=None if is_long else 1,
    )
    return np.concatenate(tiles)


def _forward(X: Any, layers: list[Layer], biases: list[Any], kind: int) -> np.ndarray:
    for index in range(len(layers) - 1):
        X = apply_layer(X, layers[index], biases[index], kind)
    return apply_layer(X, layers[-1], biases[-1], IDENTITY)


def apply_layer(X: Any, layer: Layer, bias: np.ndarray, kind: int) -> np.ndarray:
    """Return f(X @ layer + bias) in the layer's precision. X is an array or in CSR form."""
    is_stored_sparse = isinstance(layer, dict)
    dtype = (layer["data"] if is_stored_sparse else layer).dtype
    bias = np.ascontiguousarray(bias, dtype)
    if not isinstance(X, np.ndarray):
        return _apply_to_sparse_rows(X, layer, bias, kind)
    X = np.ascontiguousarray(X, dtype)
    if not X.flags.writeable:  # a copy is cheaper than a second compilation
        X = X.copy()
    if is_stored_sparse:
        _check_shapes(X.shape, layer["shape"], bias)
        return _through_sparse(X, layer["data"], layer["indices"], layer["indptr"], bias, kind)
    _check_shapes(X.shape, layer.shape, bias)
    if layer.size >= _BLAS_WEIGHTS and len(X) > _LANES:
        out = X @ layer
        out += bias
        activate(kind, out.ravel())
        return out
    return _through_dense(X, np.ascontiguousarray(layer), bias, kind)


def _check_shapes(rows: tuple[int, ...], layer: tuple[int, ...], bias: np.ndarray) -> None:
    """Users may assign weights, and the kernels check no bounds."""
    if (rows[1], *bias.shape) != layer:
        raise ValueError(
            f"A layer of shape {layer} in coefs_ does not fit its {rows[1]} inputs and its "
            f"intercepts of shape {bias.shape}."
        )


def _apply_to_sparse_rows(X: Any, layer: Layer, bias: np.ndarray, kind: int) -> np.ndarray:
    if isinstance(layer, dict):
        out = (X.astype(bias.dtype) @ _as_scipy(layer)).toarray(order="C") + bias
    else:
        _check_shapes(X.shape, layer.shape, bias)
        out = np.tile(bias, (X.shape[0], 1))
        _add_sparse_product(*csr_arrays(X, bias.dtype), readonly(layer), out)
    activate(kind, out.ravel())
    return out


def csr_arrays(X: Any, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values, indices and row pointers of X, in the types that the kernels take."""
    return readonly(X.data, dtype), readonly(X.indices, np.int32), readonly(X.indptr, np.int64)


@jit
def _add_sparse_product(
    values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        combine_rows(values, indices, indptr[row], indptr[row + 1], right, out, row)


@jit
def _through_dense(X: np.ndarray, weights: np.ndarray, bias: np.ndarray, kind: int) -> np.ndarray:
    out = np.empty(len(X) * len(bias), X.dtype)
    matrix = out.reshape(len(X), len(bias))
    apply_weights(X, weights, bias, matrix, out[:0])
    activate(kind, out)
    return matrix


@jit
def _through_sparse(
    X: np.ndarray,
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    bias: np.ndarray,
    kind: int,
) -> np.ndarray:
    """Turn the rows on their side, so that each weight multiplies a whole vector of them."""
    n_in, n_out = X.shape[1], len(bias)
    out = np.empty(len(X) * n_out, X.dtype)
    matrix = out.reshape(len(X), n_out)
    scratch = np.empty((n_in + n_out) * min(_LANES, len(X)), X.dtype)
    for start in range(0, len(X), _LANES):
        width = min(_LANES, len(X) - start)
        units = scratch[: (n_in + n_out) * width].reshape(n_in + n_out, width)
        inputs, sums = units[:n_in], units[n_in:]
        transpose(X[start : start + width], inputs)
        for unit in range(n_out):
            for i in range(width):
                sums[unit, i] = bias[unit]
        _add_sparse_product(values, indices, indptr, inputs, sums)
        transpose(sums, matrix[start : start + width])
    activate(kind, out)
    return matrix


@jit
def softmax_rows(raw: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to each row's softmax, in the precision of `out`. A lone column is the log odds."""
    n_rows, n_classes = out.shape
    first = n_classes - raw.shape[1]
    for i in range(n_rows):
        largest = out[i, 0] = 0 if first else raw[i, 0]
        for k in range(first, n_classes):
            out[i, k] = raw[i, k - first]
            largest = out[i, k] if out[i, k] > largest else largest
        for k in range(n_classes):
            out[i, k] -= largest
    flat = as_matrix(out, 0, 1, out.size)[0]  # a single loop vectorises for few classes too
    for i in range(len(flat)):
        flat[i] = exp(flat[i])
    for i in range(n_rows):
        mass = 0.0
        for k in range(n_classes):
            mass += out[i, k]
        scale = 1 / mass
        for k in range(n_classes):
            out[i, k] *= scale


@jit
def is_finite(outputs: np.ndarray) -> bool:
    """Do `np.isfinite(outputs).all()`, which takes as long as a small network's layer."""
    verdict = True
    for value in outputs.flat:
        verdict &= abs(value) < np.inf
    return verdict
