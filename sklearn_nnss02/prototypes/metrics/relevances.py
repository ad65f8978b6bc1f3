"""The diagonal metric d(x, w) = Σ λₗ(xₗ − wₗ)², with λ ≥ 0 and Σλ = 1.

`matrices` has the same functions for the matrix metrics.
"""

import math

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.prototypes.problem import Codebook

# As good as zero, but with a logarithm, and far from the slow denormal numbers.
_TINY = 1e-100


def to_free(relevances: np.ndarray) -> np.ndarray:
    """Return unconstrained parameters θ, with λ = softmax(θ).

    Steps in θ multiply the relevances, so that those of useless features die out.
    """
    return np.log(np.maximum(relevances, _TINY))


def from_free(free: np.ndarray) -> np.ndarray:
    powers = np.exp(np.maximum(free - free.max(), math.log(_TINY)))
    return powers / powers.sum()


def free_gradient(free: np.ndarray, relevances: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Turn a gradient by λ into one by θ."""
    return (gradient - gradient @ relevances) * relevances


def penalty(relevances: np.ndarray) -> tuple[float, np.ndarray]:
    """Return R = −mean ln(nλ) and its gradient."""
    shares = np.maximum(len(relevances) * relevances, _TINY)
    return -np.log(shares).mean(), -1 / shares


def relax(relevances: np.ndarray, step: float) -> np.ndarray:
    """Take an implicit step down R, which is stable at any length and lifts zeros."""
    half = (relevances - step) / 2
    relaxed = half + np.sqrt(half * half + step / len(relevances))
    return relaxed / relaxed.sum()


@jit
def fill_distances(X: np.ndarray, codebook: Codebook, distances: np.ndarray) -> None:
    """Write the (n_prototypes, n_rows) distances over the observed features."""
    prototypes, relevances = codebook.prototypes, codebook.metric
    for i in range(len(X)):
        for p in range(len(prototypes)):
            total = 0.0
            for k in range(len(relevances)):
                total += relevances[k] * difference(X[i, k], prototypes[p, k]) ** 2
            distances[p, i] = total


@jit
def add_gradient(
    X: np.ndarray,
    codebook: Codebook,
    winners: np.ndarray,
    slopes: np.ndarray,
    by_prototypes: np.ndarray,
    by_metric: np.ndarray,
) -> None:
    """Add the gradient of Σ slopes[j, i]·d(X[i], prototypes[winners[j, i]])."""
    prototypes, relevances = codebook.prototypes, codebook.metric
    for i in range(len(X)):
        for j in range(len(winners)):
            p, slope = winners[j, i], slopes[j, i]
            if slope != 0:
                for k in range(len(relevances)):
                    delta = difference(X[i, k], prototypes[p, k])
                    by_prototypes[p, k] -= 2 * slope * relevances[k] * delta
                    by_metric[k] += slope * delta * delta


@jit
def descend(relevances: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    """Step, clip at zero and normalise, in place. A step that would clip all is left out."""
    total = 0.0
    for k in range(len(relevances)):
        total += max(relevances[k] - rate * gradient[k], 0.0)
    if total > 0:
        for k in range(len(relevances)):
            relevances[k] = max(relevances[k] - rate * gradient[k], 0.0) * (1 / total)


@jit(forceinline=True)
def difference(value: float, prototype: float) -> float:
    """Return value − prototype, or 0 for a missing value."""
    return value - prototype if value == value else 0.0
