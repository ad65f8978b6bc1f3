"""Error functions L: the negative log-likelihood of a target, given a model's raw output.

Raw outputs, targets and gradients are C-contiguous (n_outputs, n_rows) arrays of one float type,
so that every loop runs along the rows and vectorises. Class targets are 0/1 indicators: one
output for `LOGISTIC` (or one per label), one per class for `MULTINOMIAL`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.vectormath import decay_in_place, exp

SQUARED, ABSOLUTE, HUBER, CAUCHY, POISSON, LOGISTIC, MULTINOMIAL = range(7)

# ln(1 + e) = 2·atanh(e / (2 + e)). For e ≤ 1 each term is a ninth of the last: 17 fill a float64,
# and half as many a float32.
_ATANH_TERMS = 17


class Loss(NamedTuple):
    """An error function. With r = raw − target and p the probability of the right class:

    =====================  ===================================================================
    SQUARED                r²/2
    ABSOLUTE               abs(r)
    HUBER                  r²/2 up to abs(r) = shape, linear beyond
    CAUCHY                 shape²/2 · ln(1 + r²/shape²)
    POISSON                half the deviance of the mean exp(raw)
    LOGISTIC, MULTINOMIAL  −ln p; with shape = q > 0 the generalised cross-entropy (1 − p^q)/q
    =====================  ===================================================================
    """

    kind: int
    shape: float = 0.0


def expected_target(loss: Loss, raw: np.ndarray) -> np.ndarray:
    """Return the prediction that `raw` stands for: a probability, a rate or `raw` itself."""
    if loss.kind == MULTINOMIAL:
        return softmax(raw, axis=0)
    if loss.kind == LOGISTIC:
        return expit(raw)
    return np.exp(raw) if loss.kind == POISSON else raw


def curvature_diagonal(loss: Loss, expected: np.ndarray) -> np.ndarray:
    """Return ∂²L/∂raw² of each output and row, given `expected_target`.

    The robust losses, whose own curvature vanishes or is negative, get that of the squared error
    or cross-entropy that they temper.
    """
    if loss.kind in (LOGISTIC, MULTINOMIAL):
        return expected * (1 - expected)
    return expected if loss.kind == POISSON else np.ones_like(expected)


def curvature_product(loss: Loss, expected: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return H·direction, where H is each row's Hessian of L in its raw outputs."""
    if loss.kind == MULTINOMIAL:
        return expected * (direction - (expected * direction).sum(axis=0))
    return curvature_diagonal(loss, expected) * direction


def curvature_root_product(loss: Loss, expected: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return S·direction, where S·Sᵀ is each row's Hessian of L in its raw outputs."""
    if loss.kind == MULTINOMIAL:
        scaled = np.sqrt(expected) * direction
        return scaled - expected * scaled.sum(axis=0)
    return np.sqrt(curvature_diagonal(loss, expected)) * direction


@jit
def loss_and_gradient(
    loss: Loss, raw: np.ndarray, target: np.ndarray, weight: np.ndarray, gradient: np.ndarray
) -> float:
    """Return Σ weight·L over the rows, and write its derivative by `raw` into `gradient`."""
    if loss.kind == MULTINOMIAL:
        return multinomial_loss(loss.shape, raw, target, weight, gradient)
    if loss.kind == LOGISTIC:
        return logistic_loss(loss.shape, raw, target, weight, gradient)
    total = 0.0
    for k in range(raw.shape[0]):
        for i in range(raw.shape[1]):
            value, slope = _regression_error(loss, np.float64(raw[k, i]), np.float64(target[k, i]))
            total += weight[i] * value
            gradient[k, i] = weight[i] * slope
    return total


@jit(inline="always")
def _regression_error(loss: Loss, raw: float, target: float) -> tuple[float, float]:
    residual = raw - target
    if loss.kind == SQUARED:
        return 0.5 * residual * residual, residual
    if loss.kind == ABSOLUTE:
        return abs(residual), math.copysign(residual != 0, residual)
    if loss.kind == HUBER:
        slope = math.copysign(loss.shape, residual) if abs(residual) > loss.shape else residual
        return slope * (residual - 0.5 * slope), slope
    if loss.kind == CAUCHY:
        ratio = residual * residual / (loss.shape * loss.shape)
        return 0.5 * loss.shape * loss.shape * math.log1p(ratio), residual / (1 + ratio)
    excess = math.exp(raw) - target
    return excess + (target * (math.log(target) - raw) if target > 0 else 0.0), excess


@jit
def logistic_loss(
    q: float, raw: np.ndarray, target: np.ndarray, weight: np.ndarray, gradient: np.ndarray
) -> float:
    """Do `loss_and_gradient` for `Loss(LOGISTIC, q)`, without compiling the other losses."""
    total, n_terms = 0.0, _ATANH_TERMS * np.finfo(raw.dtype).bits // 64
    for k in range(raw.shape[0]):
        for i in range(raw.shape[1]):
            gradient[k, i] = -abs(raw[k, i])
        decay_in_place(gradient[k])
        for i in range(raw.shape[1]):
            z, small = np.float64(raw[k, i]), np.float64(gradient[k, i])
            value = _log1p(small, n_terms) + ((z if z > 0 else 0.0) - z * target[k, i])
            value, damping = _generalise(value, q)
            probability = (1.0 if z > 0 else small) / (1 + small)
            total += weight[i] * value
            gradient[k, i] = weight[i] * damping * (probability - target[k, i])
    return total


@jit(_nrt=True)  # it allocates, even for a caller that counts no references
def multinomial_loss(
    q: float, raw: np.ndarray, target: np.ndarray, weight: np.ndarray, gradient: np.ndarray
) -> float:
    """Do `loss_and_gradient` for `Loss(MULTINOMIAL, q)`, without compiling the other losses."""
    n_classes, n_rows = raw.shape
    scratch = np.empty((3, n_rows), raw.dtype)
    largest, mass, margin = scratch[0], scratch[1], scratch[2]
    for i in range(n_rows):
        largest[i], mass[i], margin[i] = raw[0, i], 0, 0
    for k in range(1, n_classes):
        for i in range(n_rows):
            largest[i] = raw[k, i] if raw[k, i] > largest[i] else largest[i]
    for k in range(n_classes):
        for i in range(n_rows):
            gradient[k, i] = shifted = raw[k, i] - largest[i]
            margin[i] -= shifted * target[k, i]
        decay_in_place(gradient[k])
        for i in range(n_rows):
            mass[i] += gradient[k, i]
    total = 0.0
    factor = largest
    for i in range(n_rows):
        value, damping = _generalise(math.log(np.float64(mass[i])) + margin[i], q)
        total += weight[i] * value
        factor[i] = weight[i] * damping
    for k in range(n_classes):
        for i in range(n_rows):
            gradient[k, i] = factor[i] * (gradient[k, i] / mass[i] - target[k, i])
    return total


@jit(forceinline=True)
def _generalise(cross_entropy: float, q: float) -> tuple[float, float]:
    """Return (1 − p^q)/q, and its derivative by the cross-entropy −ln p."""
    if q == 0:
        return cross_entropy, 1.0
    damping = exp(-q * cross_entropy)
    return (1 - damping) / q, damping


@jit(forceinline=True)
def _log1p(small: float, n_terms: int) -> float:
    """Return ln(1 + small) for small in [0, 1]. Unlike libm's, it vectorises."""
    ratio = small / (2 + small)
    # Below 1e-20 the square changes nothing, and could be a slow denormal.
    square = ratio * ratio if ratio > 1e-20 else 0.0
    series = 0.0
    for k in range(n_terms - 1, -1, -1):
        series = series * square + 2 / (2 * k + 1)
    return series * ratio
