"""Penalties: sums of one function ρ over an array, each a negative log-prior.

`Quadratic` on the weights is weight decay. On the differences between neighbouring weights,
`Quadratic`, `Huber` and `Welsch` are the smooth, Huber and edge-preserving priors. All three are
½x² near zero.

Besides ρ′ (`gradient`) and ρ″ (`curvature`), each has a `bound`: the curvature of a parabola that
touches ρ at x and lies above it everywhere, so that minimising the parabola always lowers ρ.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit


@dataclass(frozen=True)
class Quadratic:
    """ρ(x) = ½x², a Gaussian prior."""

    def value(self, x: np.ndarray) -> float:
        return 0.5 * float(np.vdot(x, x))

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return x

    def curvature(self, x: np.ndarray) -> np.ndarray:
        return np.ones_like(x)

    bound = curvature


@dataclass(frozen=True)
class Huber:
    """ρ(x) = ½x² up to the scale s, and s·|x| − ½s² beyond it."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        slope = self.gradient(x)
        return float(np.vdot(slope, x) - 0.5 * np.vdot(slope, slope))

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return np.clip(x, -self.scale, self.scale)

    def curvature(self, x: np.ndarray) -> np.ndarray:
        return (np.abs(x) <= self.scale).astype(x.dtype)

    def bound(self, x: np.ndarray) -> np.ndarray:
        return self.scale / np.maximum(np.abs(x), self.scale)


@dataclass(frozen=True)
class Welsch:
    """ρ(x) = s²·(1 − exp(−x²/(2s²))). It levels off, so a large jump costs no more than s²."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        return -(self.scale**2) * float(np.expm1(self._exponent(x)).sum())

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return x * self.bound(x)

    def curvature(self, x: np.ndarray) -> np.ndarray:
        exponent = self._exponent(x)
        return (1 + 2 * exponent) * np.exp(exponent)

    def bound(self, x: np.ndarray) -> np.ndarray:
        return np.exp(self._exponent(x))

    def _exponent(self, x: np.ndarray) -> np.ndarray:
        # e⁻⁸⁰ is zero for every purpose, and keeps slow denormal numbers out of the solvers.
        return np.maximum(np.square(x) * (-0.5 / self.scale**2), -80.0)


@dataclass(frozen=True)
class Sign:
    """ρ(x) = ln(1 + exp(−x/s)): negative values are unlikely, positive ones are free."""

    scale: float

    def value(self, x: np.ndarray) -> float:
        z = x / self.scale
        return float((np.log1p(np.exp(-np.abs(z))) - np.minimum(z, 0)).sum())

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return expit(-x / self.scale) / -self.scale

    def curvature(self, x: np.ndarray) -> np.ndarray:
        share = expit(x / self.scale)
        return share * (1 - share) / self.scale**2

    def bound(self, x: np.ndarray) -> np.ndarray:
        # Jaakkola and Jordan's bound; the floor avoids 0/0 and changes nothing in float64.
        z = np.maximum(np.abs(x / self.scale), 1e-9)
        return np.tanh(z / 2) / (2 * self.scale**2 * z)


Penalty = Quadratic | Huber | Welsch | Sign
