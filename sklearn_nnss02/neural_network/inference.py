"""The forward pass for prediction, through layers that are stored dense or sparse."""

from collections.abc import Callable
from itertools import pairwise, starmap
from operator import mul
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.affine import add_sparse_product, affine, is_for_blas
from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.products import transpose
from sklearn_nnss02._core.tiles import map_tiles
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
# Rows that repay the packing of a layer by BLAS.
_BLAS_ROWS = 512
# Multiplications that outweigh starting the threads.
_THREADED_WORK = 15 * 10**6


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


def raw_outputs(
    X: Any,
    layers: list[Layer],
    biases: list[Any],
    activation: str,
    check: Callable[[Any], None] | None = None,
) -> np.ndarray:
    """Return the output units' (n_rows, n_outputs) values, before any link function.

    `check` sees each tile of X, which brings it into the cache.
    """
    kind, n_rows = ACTIVATIONS[activation], X.shape[0]

    def forward(rows: Any) -> np.ndarray:
        if check:
            check(rows)
        for index in range(len(layers) - 1):
            rows = apply_layer(rows, layers[index], biases[index], kind)
        return apply_layer(rows, layers[-1], biases[-1], IDENTITY)

    if n_rows <= _LANES:
        return forward(X)
    widest = max(*map(len, biases), 0 if sparse.issparse(X) else X.shape[1])
    height = _LANES * max(1, _TILE_VALUES // (_LANES * widest))
    sizes = [X.nnz // n_rows if sparse.issparse(X) else X.shape[1], *map(len, biases)]
    if any(starmap(is_for_blas, pairwise(sizes))) and not isinstance(layers[0], dict):
        if n_rows < _BLAS_ROWS:  # BLAS's own threads then share the packing
            return forward(X)
        height = max(height, _BLAS_ROWS)
    work = n_rows * sum(starmap(mul, pairwise(sizes)))
    return map_tiles(forward, X, height, work > _THREADED_WORK)


def apply_layer(X: Any, layer: Layer, bias: np.ndarray, kind: int) -> np.ndarray:
    """Return f(X @ layer + bias) in the layer's precision. X is an array or in CSR form."""
    is_stored_sparse = isinstance(layer, dict)
    bias = np.ascontiguousarray(bias, (layer["data"] if is_stored_sparse else layer).dtype)
    _check_shapes(X.shape, layer["shape"] if is_stored_sparse else layer.shape, bias)
    if not is_stored_sparse:
        out = affine(X, layer, bias)
    elif isinstance(X, np.ndarray):
        columns = layer["data"], layer["indices"], layer["indptr"]
        out = _through_sparse(readonly(X, bias.dtype), *columns, bias)
    else:
        out = (X.astype(bias.dtype) @ _as_scipy(layer)).toarray(order="C") + bias
    if kind != IDENTITY:
        activate(kind, out.ravel())
    return out


def _check_shapes(rows: tuple[int, ...], layer: tuple[int, ...], bias: np.ndarray) -> None:
    """Users may assign weights, and the kernels check no bounds."""
    if (rows[1], *bias.shape) != layer:
        raise ValueError(
            f"A layer of shape {layer} in coefs_ does not fit its {rows[1]} inputs and its "
            f"intercepts of shape {bias.shape}."
        )


@jit
def _through_sparse(
    X: np.ndarray, values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """Turn the rows on their side, so that each weight multiplies a whole vector of them."""
    n_in, n_out = X.shape[1], len(bias)
    out = np.empty((len(X), n_out), X.dtype)
    scratch = np.empty((n_in + n_out) * min(_LANES, len(X)), X.dtype)
    for start in range(0, len(X), _LANES):
        width = min(_LANES, len(X) - start)
        units = scratch[: (n_in + n_out) * width].reshape(n_in + n_out, width)
        inputs, sums = units[:n_in], units[n_in:]
        transpose(X[start : start + width], inputs)
        for unit in range(n_out):
            for i in range(width):
                sums[unit, i] = bias[unit]
        add_sparse_product(values, indices, indptr, inputs, sums)
        transpose(sums, out[start : start + width])
    return out


@jit
def is_finite(outputs: np.ndarray) -> bool:
    """Do `np.isfinite(outputs).all()`, which takes as long as a small network's layer."""
    verdict = True
    for value in outputs.flat:
        verdict &= abs(value) < np.inf
    return verdict
