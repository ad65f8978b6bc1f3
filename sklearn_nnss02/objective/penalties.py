"""Penalties: sums of one function ρ over an array, each a negative log-prior.

`Quadratic` on the weights is weight decay. On the differences between neighbouring weights,
`Quadratic`, `Huber` and `Welsch` are the smooth, Huber and edge-preserving priors. All three are
½x² near zero.

`derivatives(x, caution)` gives ρ′ and the curvature max(ρ″, caution·bound), never negative. The
bound is the curvature of a parabola that touches ρ at x and lies above it everywhere, so at a
`caution` of 1 a Newton step always lowers ρ.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.vectormath import exp

# With less, steps across many kinks overshoot again.
_LEAST_CAUTION = 1e-2


class Derivatives(NamedTuple):
    gradient: np.ndarray
    curvature: np.ndarray | float


@dataclass(frozen=True)
class Quadratic:
    """ρ(x) = ½x², a Gaussian prior."""

    def value(self, x: np.ndarray) -> float:
        return 0.5 * float(np.vdot(x, x))

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return x

    def derivatives(self, x: np.ndarray, caution: float) -> Derivatives:
        return Derivatives(self.gradient(x), 1.0)


@dataclass(frozen=True)
class Huber:
    """ρ(x) = ½x² up to the scale s, and s·|x| − ½s² beyond it."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        return _huber_value(x.ravel(), self.scale)

    def derivatives(self, x: np.ndarray, caution: float) -> Derivatives:
        gradient, curvature = np.empty(x.shape), np.empty(x.shape)
        _huber_derivatives(x.ravel(), self.scale, caution, gradient.ravel(), curvature.ravel())
        return Derivatives(gradient, curvature)

    def curvature_given(self, x: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return the curvature of primal-dual Newton (Chan, Golub and Mulet 1999).

        Each x gets its own caution: little where the last step `predicted` its slope well.
        """
        size = np.maximum(np.abs(x), self.scale)
        caution = np.clip(1 - predicted * np.sign(x) / self.scale, _LEAST_CAUTION, 2.0)
        return np.where(size > self.scale, caution * self.scale / size, 1.0)


@dataclass(frozen=True)
class Welsch:
    """ρ(x) = s²·(1 − exp(−x²/(2s²))). It levels off, so a large jump costs no more than s²."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        return _welsch_value(x.ravel(), self.scale)

    def derivatives(self, x: np.ndarray, caution: float) -> Derivatives:
        gradient, curvature = np.empty(x.shape), np.empty(x.shape)
        _welsch_derivatives(x.ravel(), self.scale, caution, gradient.ravel(), curvature.ravel())
        return Derivatives(gradient, curvature)


@dataclass(frozen=True)
class Sign:
    """ρ(x) = ln(1 + exp(−x/s)): negative values are unlikely, positive ones are free."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        z = x / self.scale
        return float((np.log1p(np.exp(-np.abs(z))) - np.minimum(z, 0)).sum())

    def derivatives(self, x: np.ndarray, caution: float) -> Derivatives:
        half = x / (2 * self.scale)
        tanh, peak = np.tanh(half), 0.25 / self.scale**2
        # The bound is Jaakkola and Jordan's.
        ratio = np.divide(tanh, half, out=np.ones_like(half), where=half != 0)
        curvature = peak * np.maximum(1 - tanh**2, caution * ratio)
        return Derivatives((tanh - 1) / (2 * self.scale), curvature)


Penalty = Quadratic | Huber | Welsch | Sign


@jit
def _huber_value(x: np.ndarray, scale: float) -> float:
    total = 0.0
    for i in range(len(x)):
        size = abs(x[i])
        slope = size if size < scale else scale
        total += slope * (size - 0.5 * slope)
    return total


@jit
def _huber_derivatives(
    x: np.ndarray, scale: float, caution: float, gradient: np.ndarray, curvature: np.ndarray
) -> None:
    for i in range(len(x)):
        is_linear = abs(x[i]) > scale
        bound = scale / abs(x[i]) if is_linear else 1.0
        gradient[i], curvature[i] = x[i] * bound, caution * bound if is_linear else 1.0


@jit(forceinline=True)
def _half_square(x: float) -> float:
    # e⁻⁸⁰ is zero for every purpose, and keeps slow denormal numbers out of the solvers.
    return 80.0 if x * x > 160 else 0.5 * x * x


@jit
def _welsch_value(x: np.ndarray, scale: float) -> float:
    total, factor = 0.0, 1 / scale
    for i in range(len(x)):
        u = _half_square(x[i] * factor)
        # Near 0, 1 − e⁻ᵘ would lose the digits that its series keeps.
        series = u * (1 - u * (1 / 2 - u * (1 / 6 - u * (1 / 24 - u * (1 / 120)))))
        direct = 1 - exp(-u)
        total += series if u < 4e-3 else direct
    return scale * scale * total


@jit
def _welsch_derivatives(
    x: np.ndarray, scale: float, caution: float, gradient: np.ndarray, curvature: np.ndarray
) -> None:
    factor = 1 / scale
    for i in range(len(x)):
        u = _half_square(x[i] * factor)
        bound, share = exp(-u), 1 - 2 * u
        gradient[i], curvature[i] = x[i] * bound, bound * (share if share > caution else caution)
