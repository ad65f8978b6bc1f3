"""The search for the α of highest evidence."""

import math
from collections.abc import Callable
from typing import NamedTuple

from sklearn_nnss02.optimize import evidence


class Evidence(NamedTuple):
    alpha: float
    log_evidence: float
    n_effective: float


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
