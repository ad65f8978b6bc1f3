"""Limited-memory BFGS (Liu and Nocedal 1989) with a weak Wolfe line search.

The weak conditions also cope with kinks, as in ReLU networks and nearest-prototype costs
(Lewis and Overton 2013). An iteration costs a few microseconds beyond the function itself.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import raise_if_cancelled

# Maps a flat x, which it must not change, to the value and a newly allocated gradient.
Function = Callable[[np.ndarray], tuple[float, np.ndarray]]

# The textbook Wolfe constants for quasi-Newton methods, under which most unit steps pass.
_DECREASE, _CURVATURE = 1e-4, 0.9
# Each trial at least halves the bracket or quadruples the step, so this spans any sane scale.
_MAX_TRIALS = 30


class Iterate(NamedTuple):
    """A point on the way down, and the work spent so far.

    `drop` is what the last step gained according to its slopes, which round less than values do.
    """

    x: np.ndarray
    value: float
    gradient: np.ndarray
    n_iter: int
    n_evaluations: int
    drop: float = math.inf


class Solution(NamedTuple):
    """Where the descent ended. `converged` is False if it ran into `max_iter` or `max_fun`."""

    x: np.ndarray
    value: float
    n_iter: int
    converged: bool
    history: list[float]


class Metric(NamedTuple):
    """What is known of the function beyond its values and gradients.

    `precondition` multiplies by a guess of the inverse Hessian, of any scale, which may change
    from step to step. `first_length` maps a direction and the slope along it to the length of a
    step without memory. `noise` is the relative error of the values, if it exceeds rounding.
    """

    precondition: Callable[[np.ndarray], np.ndarray] = np.asarray
    first_length: Callable[[np.ndarray, float], float] = lambda _, slope: (-slope) ** -0.5
    noise: float = 0.0


_EUCLIDEAN = Metric()


def minimize_lbfgs(
    function: Function,
    start: np.ndarray,
    *,
    max_iter: int,
    gtol: float = 0.0,
    ftol: float = 0.0,
    max_fun: float = math.inf,
    memory: int = 10,
) -> Solution:
    """Descend from `start` until a stopping rule holds, or no step lowers the value.

    The rules are SciPy's: no gradient entry exceeds `gtol`, or an iteration gains less than
    `ftol` (0 is off) times max(|value|, 1). `history` holds the value after each iteration.
    """
    values, converged = [math.inf], True
    for point in iterate_lbfgs(function, start, memory):
        has_stalled = ftol > 0 and values[-1] - point.value < ftol * max(abs(point.value), 1)
        values.append(point.value)
        if has_stalled or np.abs(point.gradient).max() <= gtol:
            break
        if point.n_iter >= max_iter or point.n_evaluations >= max_fun:
            converged = False
            break
    return Solution(point.x, point.value, point.n_iter, converged, values[2:])


def iterate_lbfgs(
    function: Function, start: np.ndarray, memory: int = 10, metric: Metric = _EUCLIDEAN
) -> Iterator[Iterate]:
    """Yield the start and then each iterate, for a caller with a stopping rule of its own.

    The work is done in the precision of `start`. It ends when no step lowers the value.
    """
    value, gradient = function(start)
    if not (math.isfinite(value) and np.isfinite(gradient).all()):
        raise ValueError("The objective is not finite at the starting point. Scale the data.")
    point: Iterate | None = Iterate(start, float(value), gradient, 0, 1)
    steps, changes = np.empty((2, memory, start.size), start.dtype)
    curvatures, n_pairs = np.empty(memory), 0
    noise = max(metric.noise, 8 * float(np.finfo(start.dtype).eps))
    while point is not None:
        yield point
        raise_if_cancelled()
        direction = _direction(point.gradient, steps, changes, curvatures, n_pairs, metric)
        following = _line_search(function, point, direction, noise)
        if following is None and n_pairs:  # the memory misleads: try steepest descent
            n_pairs = 0
            direction = _direction(point.gradient, steps, changes, curvatures, n_pairs, metric)
            following = _line_search(function, point, direction, noise)
        if following is not None:
            step, change = following.x - point.x, following.gradient - point.gradient
            if (curvature := step @ change) > 0:
                slot = n_pairs % memory
                steps[slot], changes[slot], curvatures[slot] = step, change, curvature
                n_pairs += 1
        point = following


def _line_search(
    function: Function, origin: Iterate, direction: np.ndarray, noise: float
) -> Iterate | None:
    """Return a point that meets the Wolfe conditions, else one that is lower, else None."""
    slope = float(origin.gradient @ direction)
    if not -math.inf < slope < 0:
        return None
    noise *= abs(origin.value)  # values closer than this differ by rounding only
    low, high, length, best = 0.0, math.inf, 1.0, None
    for trial in range(1, _MAX_TRIALS + 1):
        x = origin.x + length * direction
        value, gradient = function(x)
        rise, new_slope = float(value) - origin.value, float(gradient @ direction)
        counts = origin.n_iter + 1, origin.n_evaluations + trial
        point = Iterate(x, float(value), gradient, *counts, -length * (slope + new_slope) / 2)
        has_flattened = new_slope >= _CURVATURE * slope
        # Where the values cannot tell, the slope still can (Hager and Zhang 2005).
        if abs(rise) <= noise and abs(new_slope) <= -_CURVATURE * slope:
            return point
        if not (rise <= _DECREASE * length * slope and rise < 0 and math.isfinite(new_slope)):
            high = length
        elif has_flattened:
            return point
        else:
            low, best = length, point
        length = _next_length(low, high, rise, slope)
    return best and best._replace(n_evaluations=point.n_evaluations)


def _next_length(low: float, high: float, rise: float, slope: float) -> float:
    if high == math.inf:
        return 4 * low
    if low > 0:
        return (low + high) / 2
    # The minimum of the parabola through the failed trial, kept away from both ends.
    excess = rise - slope * high
    share = -slope * high / (2 * excess) if excess > 0 else 0.0
    return high * min(max(share, 0.1), 0.5)


def _direction(
    gradient: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    n_pairs: int,
    metric: Metric,
) -> np.ndarray:
    """Return −H·gradient by the two-loop recursion."""
    direction, shares = _newest_to_oldest(gradient, steps, changes, curvatures, n_pairs)
    direction = metric.precondition(direction)
    if n_pairs:
        newest = (n_pairs - 1) % len(steps)
        size = _dot(changes[newest], metric.precondition(changes[newest]))
        scale = float(curvatures[newest]) / size if size > 0 else 0.0
    else:
        slope = _dot(gradient, direction)
        scale = metric.first_length(direction, slope) if slope < 0 else 0.0
    _oldest_to_newest(direction, scale, shares, steps, changes, curvatures, n_pairs)
    return direction


@jit
def _newest_to_oldest(
    gradient: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    n_pairs: int,
) -> tuple[np.ndarray, np.ndarray]:
    direction, shares = np.empty_like(gradient), np.empty_like(curvatures)
    for i in range(len(gradient)):
        direction[i] = -gradient[i]
    for pair in range(n_pairs - 1, max(0, n_pairs - len(steps)) - 1, -1):
        slot = pair % len(steps)
        shares[slot] = _dot(steps[slot], direction) / curvatures[slot]
        _add_multiple(direction, -shares[slot], changes[slot])
    return direction, shares


@jit
def _oldest_to_newest(
    direction: np.ndarray,
    scale: float,
    shares: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    n_pairs: int,
) -> None:
    for i in range(len(direction)):
        direction[i] *= scale
    for pair in range(max(0, n_pairs - len(steps)), n_pairs):
        slot = pair % len(steps)
        excess = _dot(changes[slot], direction) / curvatures[slot]
        _add_multiple(direction, shares[slot] - excess, steps[slot])


@jit
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += np.float64(a[i]) * b[i]
    return total


@jit
def _add_multiple(target: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * vector[i]
