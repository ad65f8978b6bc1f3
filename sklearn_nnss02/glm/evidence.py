"""The search for the α of highest evidence."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_nnss02.optimize import evidence


class Evidence(NamedTuple):
    alpha: float
    log_evidence: float
    n_effective: float


def maximize_gaussian_evidence(
    measure: Callable[[float], tuple[float, float]],
    curvatures: np.ndarray,
    counts: np.ndarray | float,
    n_values: int,
    log_normalizer: float,
    tol: float,
) -> Evidence:
    """Fit α together with one factor on all noise variances, for data of `n_values` free values.

    `measure(α)` gives the sum of the squared, standardised residuals, and R. The factor is folded
    into α, so that a fit with that number gives the same maps.
    """
    state = (0.0,) * 4

    def update(alpha: float) -> float:
        nonlocal state
        misfit, penalty = measure(alpha)
        n_effective = evidence.effective_parameters(curvatures, alpha, counts)
        noise = evidence.update_noise_variance(misfit, n_values, n_effective)
        state = misfit, penalty, n_effective, noise
        return evidence.update_alpha(n_effective, penalty, noise)

    alpha = find_fixed_point(update, 1.0, tol)
    misfit, penalty, n_effective, noise = state
    loss = 0.5 * (misfit / noise + n_values * math.log(noise)) + log_normalizer
    value = evidence.log_evidence(loss, penalty / noise, curvatures, alpha, counts)
    return Evidence(alpha, value, n_effective)


def find_fixed_point(update: Callable[[float], float], alpha: float, tol: float) -> float:
    """Return the α that `update` leaves in place, and which it was last called with.

    The plain iteration crawls where the evidence is flat, so steps in ln α follow the secant.
    """
    lowest, highest = evidence.ALPHA_RANGE
    move, previous = 0.0, math.nan
    for remaining in reversed(range(100)):
        step = math.log(update(alpha) / alpha)
        if step * previous < 0 or abs(step) < abs(previous):
            move *= step / (previous - step)
        else:
            move = step + (2 * move if step * previous > 0 else 0.0)
        # A secant is not trusted beyond a hundredfold change.
        move, previous = min(max(move, -4.6), 4.6), step
        following = min(max(alpha * math.exp(move), lowest), highest)
        if abs(math.log(following / alpha)) < tol or not remaining:
            break
        alpha = following
    return alpha
