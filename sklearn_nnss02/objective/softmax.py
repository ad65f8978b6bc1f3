"""Class probabilities from a model's (n_rows, n_outputs) raw outputs."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import log_expit, log_softmax

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.simd import as_matrix
from sklearn_nnss02._core.vectormath import exp


def likeliest(raw: np.ndarray) -> np.ndarray:
    """Return each row's class number. Here and below, a lone column is the second's log odds."""
    return raw[:, 0] > 0 if raw.shape[1] == 1 else raw.argmax(axis=1)


def probabilities(raw: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
    out = np.empty((len(raw), max(2, raw.shape[1])), dtype)
    _softmax(np.ascontiguousarray(raw), out)
    return out


def log_probabilities(raw: np.ndarray) -> np.ndarray:
    """Return the logarithm of `probabilities`, finite even where those round to zero."""
    return log_expit(np.hstack([-raw, raw])) if raw.shape[1] == 1 else log_softmax(raw, axis=1)


@jit
def _softmax(raw: np.ndarray, out: np.ndarray) -> None:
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
    real = out.dtype.type
    least = real(2 * np.finfo(real).tiny)  # `exp` saturates just below
    for i in range(len(flat)):
        value = exp(flat[i])
        flat[i] = value if value > least else real(0)
    for i in range(n_rows):
        mass = 0.0
        for k in range(n_classes):
            mass += out[i, k]
        scale = 1 / mass
        for k in range(n_classes):
            out[i, k] *= scale
