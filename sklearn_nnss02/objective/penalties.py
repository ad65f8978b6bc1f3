"""Penalties: sums of one function ρ over an array, each a negative log-prior.

`Quadratic` on the weights is weight decay. On the differences between neighbouring weights,
`Quadratic`, `Huber` and `Welsch` are the smooth, Huber and edge-preserving priors. All three are
½x² near zero.

Besides ρ′ and ρ″, each gives a `bound`: the curvature of a parabola that touches ρ at x and lies
above it everywhere, so that minimising the parabola always lowers ρ.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Derivatives(NamedTuple):
    gradient: np.ndarray
    curvature: np.ndarray | float
    bound: np.ndarray | float


@dataclass(frozen=True)
class Quadratic:
    """ρ(x) = ½x², a Gaussian prior."""

    def value(self, x: np.ndarray) -> float:
        return 0.5 * float(np.vdot(x, x))

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return x

    def derivatives(self, x: np.ndarray) -> Derivatives:
        return Derivatives(self.gradient(x), 1.0, 1.0)


@dataclass(frozen=True)
class Huber:
    """ρ(x) = ½x² up to the scale s, and s·|x| − ½s² beyond it."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        slope = np.clip(x, -self.scale, self.scale)
        return float(np.vdot(slope, x) - 0.5 * np.vdot(slope, slope))

    def derivatives(self, x: np.ndarray) -> Derivatives:
        bound = self.scale / np.maximum(np.abs(x), self.scale)
        return Derivatives(x * bound, np.floor(bound), bound)


@dataclass(frozen=True)
class Welsch:
    """ρ(x) = s²·(1 − exp(−x²/(2s²))). It levels off, so a large jump costs no more than s²."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        exponent = self._exponent(x)
        return -(self.scale**2) * float(np.expm1(exponent, out=exponent).sum())

    def derivatives(self, x: np.ndarray) -> Derivatives:
        exponent = self._exponent(x)
        bound = np.exp(exponent)
        return Derivatives(x * bound, (2 * exponent + 1) * bound, bound)

    def _exponent(self, x: np.ndarray) -> np.ndarray:
        exponent = np.square(x)
        exponent *= -0.5 / self.scale**2
        # e⁻⁸⁰ is zero for every purpose, and keeps slow denormal numbers out of the solvers.
        return exponent.clip(-80.0, 0.0, out=exponent)


@dataclass(frozen=True)
class Sign:
    """ρ(x) = ln(1 + exp(−x/s)): negative values are unlikely, positive ones are free."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        z = x / self.scale
        return float((np.log1p(np.exp(-np.abs(z))) - np.minimum(z, 0)).sum())

    def derivatives(self, x: np.ndarray) -> Derivatives:
        half = x / (2 * self.scale)
        tanh, peak = np.tanh(half), 0.25 / self.scale**2
        # The bound is Jaakkola and Jordan's.
        ratio = np.divide(tanh, half, out=np.ones_like(half), where=half != 0)
        return Derivatives((tanh - 1) / (2 * self.scale), peak * (1 - tanh**2), peak * ratio)


Penalty = Quadratic | Huber | Welsch | Sign
