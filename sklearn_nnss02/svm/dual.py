"""The one dual problem behind every machine, and its optimality conditions.

    minimise ½ βᵀKβ − targetᵀβ + ε‖β‖₁   with   lower ≤ β ≤ upper   and, given a bias, Σβ = 0

A classifier has β = yα, targets ±1 and ε = 0; a regressor has β = α − α*. Solvers keep the
residual, target − Kβ. A variable's *rise* is the gain from raising it a little and its *fall* the
loss from lowering it. β is optimal when no rise exceeds any fall, and the bias lies between them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit

# Problems this small are solved in float64 and to rounding, which costs little and makes weights
# equal repeats.
TINY_ROWS = 64


class Dual(NamedTuple):
    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float
    has_bias: bool

    def take(self, rows: np.ndarray) -> "Dual":
        return Dual(self.target[rows], self.lower[rows], self.upper[rows], *self[3:])


class Settings(NamedTuple):
    solver: str
    tol: float
    aim: float  # the violation to stop at, which may be below `tol`
    max_iter: int
    hard: bool
    cache_bytes: float
    n_threads: int
    max_chunks: int = 40


@dataclass
class Iterate:
    """A feasible point, which solvers improve in place."""

    beta: np.ndarray
    residual: np.ndarray
    n_iter: int = 0
    solver: str = "smo"
    weights: np.ndarray | None = None  # of the features, where β cannot give them accurately


def require_separable(dual: Dual, beta: np.ndarray, settings: Settings) -> None:
    """Refuse a hard margin whose β nears its stand-in for infinity: the dual is unbounded."""
    if settings.hard and (np.abs(beta) > 0.1 * np.maximum(dual.upper, -dual.lower)).any():
        is_tube = dual.upper[0] > 0 > dual.lower[0]
        problem = "No function fits within epsilon" if is_tube else "The classes are not separable"
        raise ValueError(
            f"{problem} with this kernel, as far as float64 can tell. Use a soft margin "
            "(alpha > 0, or a finite C) or a more flexible kernel, and scale the features."
        )


@jit(forceinline=True, no_cpython_wrapper=True)
def rise_offset(beta: float, upper: float, epsilon: float) -> float:
    """Return the rise less the residual."""
    return -np.inf if beta >= upper else (-epsilon if beta >= 0 else epsilon)


@jit(forceinline=True, no_cpython_wrapper=True)
def fall_offset(beta: float, lower: float, epsilon: float) -> float:
    """Return the fall less the residual."""
    return np.inf if beta <= lower else (epsilon if beta <= 0 else -epsilon)


@jit
def slopes(dual: Dual, beta: np.ndarray, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each variable's rise and fall. They are equal where the variable is free."""
    rise, fall = np.empty(len(beta)), np.empty(len(beta))
    lower, upper, epsilon = dual.lower, dual.upper, dual.epsilon
    for i in range(len(beta)):
        rise[i] = residual[i] + rise_offset(beta[i], upper[i], epsilon)
        fall[i] = residual[i] + fall_offset(beta[i], lower[i], epsilon)
    return rise, fall


@jit
def extremes(rise: np.ndarray, fall: np.ndarray, has_bias: bool) -> tuple[float, float, float]:
    """Return the highest rise, the lowest fall, and the bias, chosen as libsvm chooses it."""
    high, low = (-np.inf, np.inf) if has_bias else (0.0, 0.0)
    for i in range(len(rise)):
        high = rise[i] if rise[i] > high else high
        low = fall[i] if fall[i] < low else low
    if not has_bias:
        return high, low, 0.0
    total, n_free = 0.0, 0
    for i in range(len(rise)):
        total += rise[i] if rise[i] == fall[i] else 0.0
        n_free += rise[i] == fall[i]
    return high, low, total / n_free if n_free else (high + low) / 2


class Quality(NamedTuple):
    violation: float
    bias: float
    squared_norm: float
    relative_gap: float


@jit
def assess(dual: Dual, beta: np.ndarray, residual: np.ndarray, hard: bool) -> Quality:
    """Return the KKT violation, the bias, ‖w‖² and (primal − dual) / primal.

    A `hard` margin has no loss term.
    """
    rise, fall = slopes(dual, beta, residual)
    high, low, bias = extremes(rise, fall, dual.has_bias)
    squared_norm, loss, gap = 0.0, 0.0, 0.0
    for i in range(len(beta)):
        error = residual[i] - bias
        cost = 0.0 if hard else (dual.upper[i] if error > 0 else -dual.lower[i])
        row_loss = cost * max(abs(error) - dual.epsilon, 0.0)
        squared_norm += beta[i] * (dual.target[i] - residual[i])
        loss += row_loss
        gap += row_loss + dual.epsilon * abs(beta[i]) - beta[i] * error
    primal = abs(squared_norm) / 2 + loss
    return Quality(high - low, bias, squared_norm, abs(gap) / primal if primal > 0 else 0.0)
