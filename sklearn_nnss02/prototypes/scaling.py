"""Standardisation with weights and missing values, at once or batch by batch."""

import math
from typing import Any

import numpy as np

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.validation import to_dense

# No distance overflows within this many standard deviations, and none is useful beyond.
LARGEST = 1e100
# Added where a sum must not be zero.
NEGLIGIBLE = 1e-100


def dense_rows(X: Any) -> np.ndarray:
    """Return X as the kernels read it: dense, float64 and C-contiguous."""
    require_memory(
        16 * math.prod(X.shape),
        f"A dense, standardised copy of {X.shape[0]:,} × {X.shape[1]:,} values",
        "Use fewer features, or partial_fit.",
    )
    return readonly(to_dense(X), np.float64)


def column_moments(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return three rows: each column's observed weight, its mean and its standard deviation.

    The deviation of a constant column is exactly 0.
    """
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    low, high = np.where(low == low, low, 0.0), np.where(high == high, high, 0.0)
    # In units of the half range, no square overflows or underflows.
    half = high / 2 - low / 2
    moments = _moments(X, weights, low + half, np.where(half > 0, half, 1.0))
    moments[2, half <= np.spacing(np.abs(low))] = 0  # constant but for rounding
    return moments


def choose_scale(deviation: np.ndarray, standardize: bool) -> np.ndarray:
    """Return what to divide each column by."""
    if standardize:
        return np.where(deviation > 0, deviation, 1.0)
    if deviation.any() and not 1 / LARGEST < deviation.max() < LARGEST:
        raise ValueError(
            f"X varies on a scale of {deviation.max():.0e}, whose squares cannot be computed. "
            "Rescale it, or set standardize=True."
        )
    return np.ones_like(deviation)


@jit
def _moments(
    X: np.ndarray, weights: np.ndarray, origin: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    n_features = X.shape[1]
    moments = np.zeros((3, n_features))
    mass, mean, scatter = moments[0], moments[1], moments[2]
    for i in range(len(X)):
        for k in range(n_features):
            is_observed = X[i, k] == X[i, k]
            mass[k] += weights[i] if is_observed else 0.0
            mean[k] += weights[i] * ((X[i, k] - origin[k]) / unit[k]) if is_observed else 0.0
    for k in range(n_features):
        mean[k] = origin[k] + (mean[k] / mass[k] * unit[k] if mass[k] > 0 else 0.0)
    for i in range(len(X)):
        for k in range(n_features):
            deviation = (X[i, k] - mean[k]) / unit[k]
            scatter[k] += weights[i] * deviation**2 if deviation == deviation else 0.0
    for k in range(n_features):
        scatter[k] = math.sqrt(scatter[k] / mass[k]) * unit[k] if mass[k] > 0 else 0.0
    return moments


def standardized(
    X: Any, mean: np.ndarray, scale: np.ndarray, missing: float = np.nan
) -> np.ndarray:
    """Return (X − mean)/scale as a new dense array, with `missing` in the place of NaN."""
    rows = readonly(to_dense(X), np.float64)
    result = np.empty(rows.shape)
    _standardize(rows, readonly(mean), readonly(scale), missing, result)
    return result


@jit
def _standardize(
    X: np.ndarray, mean: np.ndarray, scale: np.ndarray, missing: float, result: np.ndarray
) -> None:
    for i in range(len(X)):
        for k in range(len(mean)):
            value = (X[i, k] - mean[k]) / scale[k]
            value = math.copysign(LARGEST, value) if abs(value) > LARGEST else value
            result[i, k] = value if value == value else missing
