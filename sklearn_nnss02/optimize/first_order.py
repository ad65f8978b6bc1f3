"""First-order steps, made in place on flat arrays of one float type.

Both follow scikit-learn's optimisers, so that a learning rate means the same here.
"""

import math

import numpy as np

from sklearn_nnss02._core.jit import jit


@jit
def adam_rate(rate: float, step: int, beta_1: float, beta_2: float) -> float:
    """Return `rate` corrected for moments that started at zero. Steps count from 1."""
    return rate * math.sqrt(1 - math.pow(beta_2, step)) / (1 - math.pow(beta_1, step))


@jit
def adam_step(
    parameters: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    mean_square: np.ndarray,
    rate: float,
    beta_1: float,
    beta_2: float,
    epsilon: float,
) -> None:
    """Make one step of Adam (Kingma and Ba, 2015). `rate` comes from `adam_rate`."""
    real = parameters.dtype.type
    size, floor = real(rate), real(epsilon)
    keep_1, take_1, keep_2, take_2 = real(beta_1), real(1 - beta_1), real(beta_2), real(1 - beta_2)
    for i in range(len(parameters)):
        slope = gradient[i]
        first = keep_1 * mean[i] + take_1 * slope
        second = keep_2 * mean_square[i] + take_2 * slope * slope
        mean[i], mean_square[i] = first, second
        parameters[i] -= size * first / (math.sqrt(second) + floor)


@jit
def momentum_step(
    parameters: np.ndarray,
    gradient: np.ndarray,
    velocity: np.ndarray,
    rate: float,
    momentum: float,
    nesterov: bool,
) -> None:
    """Make one step of gradient descent with classical or Nesterov momentum."""
    real = parameters.dtype.type
    size, keep = real(rate), real(momentum)
    for i in range(len(parameters)):
        push = size * gradient[i]
        speed = keep * velocity[i] - push
        velocity[i] = speed
        parameters[i] += keep * speed - push if nesterov else speed
