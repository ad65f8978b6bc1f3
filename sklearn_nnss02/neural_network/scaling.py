"""Where regression targets lie, as a (3, n_outputs) array of total weight, centre and spread."""

import numpy as np

from sklearn_nnss02.objective.losses import POISSON, SQUARED

# The median absolute deviation of a standard normal variable.
_NORMAL_MAD = 0.6745


def measure_targets(y: np.ndarray, weight: np.ndarray, loss_kind: int) -> np.ndarray:
    """Use mean and standard deviation, or for a robust loss what outliers do not move."""
    if not weight.all():
        y, weight = y[weight > 0], weight[weight > 0]
    mass = weight.sum()
    share = (weight / mass)[:, None]
    is_robust = loss_kind not in (SQUARED, POISSON)
    centre = _median(y, weight) if is_robust else y[0] + (share * (y - y[0])).sum(axis=0)
    distance = np.abs(y - centre)
    # Dividing by the largest distance keeps the squares within range.
    largest = distance.max(axis=0) + np.finfo(float).tiny
    spread = largest * np.sqrt((share * np.square(distance / largest)).sum(axis=0))
    if is_robust:
        typical = _median(distance, weight) / _NORMAL_MAD
        spread = np.where(typical > 0, typical, spread)
    return np.array([np.full_like(centre, mass), centre, spread])


def _median(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.quantile(values, 0.5, axis=0, weights=weight, method="inverted_cdf")
