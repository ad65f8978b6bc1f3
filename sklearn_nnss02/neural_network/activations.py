"""The hidden units' activation functions, applied in place to flat arrays."""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.vectormath import exp

IDENTITY, LOGISTIC, TANH, RELU = range(4)
ACTIVATIONS = {"identity": IDENTITY, "logistic": LOGISTIC, "tanh": TANH, "relu": RELU}

# Below this, 1 − e⁻²ˣ loses more to rounding in float32 than x − x³/3 does to truncation.
_TANH_SERIES_LIMIT = 0.04


@jit
def activate(kind: int, values: np.ndarray) -> None:
    """Replace each value z by f(z)."""
    real = values.dtype.type
    zero, one = real(0), real(1)
    if kind == RELU:
        for i in range(len(values)):
            values[i] = zero if values[i] < zero else values[i]
    elif kind == LOGISTIC:
        for i in range(len(values)):
            values[i] = one / (one + exp(-values[i]))
    elif kind == TANH:
        limit = real(_TANH_SERIES_LIMIT if values.itemsize == 4 else _TANH_SERIES_LIMIT**2 / 2)
        for i in range(len(values)):
            z = values[i]
            decay = exp(-z - z)
            series = z - z * z * z * real(1 / 3)
            values[i] = series if abs(z) < limit else (one - decay) / (one + decay)


@jit
def scale_by_slope(kind: int, outputs: np.ndarray, deltas: np.ndarray) -> None:
    """Multiply each delta by f′(z), given the outputs f(z)."""
    real = deltas.dtype.type
    zero, one = real(0), real(1)
    if kind == RELU:
        for i in range(len(deltas)):
            deltas[i] = deltas[i] if outputs[i] > zero else zero
    elif kind == LOGISTIC:
        for i in range(len(deltas)):
            deltas[i] *= outputs[i] * (one - outputs[i])
    elif kind == TANH:
        for i in range(len(deltas)):
            deltas[i] *= one - outputs[i] * outputs[i]
