"""Coordinate ascent on the dual of a wide, two-class problem (Yu, Huang and Lin 2011).

At the optimum, the coefficients are the sum of the rows, each with the sign of its class and a
weight that falls with its margin. Wide rows lie nearly at right angles, so setting one weight at a
time finds all of them in a few sweeps.
"""

import math
from collections.abc import Iterator

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import raise_if_cancelled

# A sweep runs on one thread. Outside these bounds, passes on threads are the quicker.
_LEAST_COLUMNS_PER_ROW, _MAX_ROWS = 2, 800
# Sweeps go on while two of them leave no more than this share of the squared gradient.
_SLOWEST_RATE = 0.3
# The first sweeps start from far too large a gradient to tell the rate.
_FIRST_SWEEPS = 3
_MAX_NEWTON_STEPS = 50


def suits_dual(shape: tuple[int, int], n_maps: int) -> bool:
    """Tell whether a dense X is wide enough, given the number of maps that will be fitted."""
    return n_maps == 1 and shape[0] <= min(shape[1] // _LEAST_COLUMNS_PER_ROW, _MAX_ROWS)


def ascend_dual(
    X: np.ndarray, labels: np.ndarray, limits: np.ndarray, intercept: float | None, goal: float
) -> Iterator[np.ndarray]:
    """Yield the coefficients, followed by any intercept, of which a first guess is given.

    X is float32, and `limits` are the rows' weights over α. Each result but the last seems to leave
    F/α a squared gradient below `goal`. The last is where progress became slow.
    """
    signs, squares = 2.0 * labels - 1, np.vecdot(X, X).astype(np.float64)
    constant = longest = 0.0
    if intercept is not None:
        # It is a constant feature whose prior follows it, as in the method of multipliers.
        constant, longest = (squares.mean() + 4 / limits.mean()) / len(X), squares.max() ** 0.5
    coef, duals, centre = np.zeros(X.shape[1], np.float32), np.zeros(len(X)), intercept or 0.0
    rng, left, is_slow = np.random.default_rng(0), [], False
    while not is_slow:
        raise_if_cancelled()
        centre += (pull := constant * (signs @ duals))
        order = rng.permutation(len(X))
        square, offset = _sweep(
            X, order, signs, limits, squares, constant, centre + pull, duals, coef
        )
        left.append((square**0.5 + longest * abs(signs @ duals)) ** 2)
        is_slow = len(left) > _FIRST_SWEEPS and not left[-1] < _SLOWEST_RATE * left[-3]
        if is_slow or left[-1] < goal:
            yield np.append(coef.astype(np.float64), [] if intercept is None else offset)


@jit
def _sweep(
    X: np.ndarray,
    order: np.ndarray,
    signs: np.ndarray,
    limits: np.ndarray,
    squares: np.ndarray,
    constant: float,
    intercept: float,
    duals: np.ndarray,
    coef: np.ndarray,
) -> tuple[float, float]:
    """Update `duals` and `coef`. Return an estimate of the squared gradient, and the intercept."""
    gradient, previous, factor = 0.0, X[0], np.float32(0)
    for i in order:
        row, logit, square = X[i], np.float32(0), max(squares[i] + constant, 1e-100)
        for j in range(len(coef)):  # the last row's change is added while this one is read
            coef[j] += factor * previous[j]
            logit += row[j] * coef[j]
        margin, own = signs[i] * (logit + intercept), duals[i] * square
        gradient += square * (limits[i] / (1 + math.exp(margin)) - duals[i]) ** 2
        change = _own_margin(margin - own, limits[i] * square + 1e-300, own) / square - duals[i]
        duals[i] += change
        intercept += signs[i] * change * constant
        previous, factor = row, np.float32(signs[i] * change)
    for j in range(len(coef)):
        coef[j] += factor * previous[j]
    return gradient, intercept


@jit(inline="always")
def _own_margin(others: float, most: float, guess: float) -> float:
    """Solve x = most / (1 + exp(others + x)), by Newton's method on ln x, where it is convex."""
    log_most = math.log(most)
    ceiling = min(most, max(log_most - others, 1.0))
    x = min(guess, ceiling) if guess > 0 else ceiling
    for _ in range(_MAX_NEWTON_STEPS):
        margin = others + x
        tail = math.exp(-abs(margin))
        excess = math.log(x * (1 + tail)) - log_most + max(margin, 0.0)
        step = excess / (1 + x * (1.0 if margin > 0 else tail) / (1 + tail))
        x = min(x * math.exp(-step), ceiling)
        if x < 1e-300 or step * step * x < 1e-5:
            break
    return x
