"""One round of decomposition: choose a working set, optimise it, and update every residual."""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.svm.dual import Dual, extremes, slopes
from sklearn_nnss02.svm.smo import KernelRows, optimise_working_set

# A round ends once it has cut the violation to this share: the rest of the problem has moved.
_ROUND_REDUCTION = 0.1
_STEPS_PER_MEMBER = 20
_REACH = 0.3


class WorkingSet(NamedTuple):
    members: np.ndarray
    violation: float
    bias: float


@jit
def _count_above(scores: np.ndarray, threshold: float) -> int:
    count = 0
    for i in range(len(scores)):
        count += scores[i] > threshold
    return count


@jit
def _mark_highest(scores: np.ndarray, quota: int, ceiling: float, chosen: np.ndarray) -> None:
    """Mark the `quota` highest of the positive scores. Bisection is quicker than a sort."""
    low, high = 0.0, 0.0
    n_above = _count_above(scores, high)
    if n_above > quota:
        high, n_above = ceiling, 0
        for _ in range(24):
            middle = (low + high) / 2
            count = _count_above(scores, middle)
            if count > quota:
                low = middle
            else:
                high, n_above = middle, count
            if n_above >= 0.9 * quota:
                low = high
                break
    n_ties = quota - n_above
    for i in range(len(scores)):
        if scores[i] > low and (scores[i] > high or n_ties > 0):
            n_ties -= scores[i] <= high
            chosen[i] = True


@jit
def choose_working_set(
    dual: Dual, beta: np.ndarray, residual: np.ndarray, slot: np.ndarray, n_kept: int, n_new: int
) -> WorkingSet:
    """Choose the worst violators: up to `n_kept` whose rows are at hand and `n_new` others."""
    n = len(beta)
    rise, fall = slopes(dual, beta, residual)
    high, low, bias = extremes(rise, fall, dual.has_bias)
    scores, chosen = np.empty(n), np.empty(n, np.bool_)
    for i in range(n):
        chosen[i] = False
    for at_hand in (True, False):
        # A row that is at hand costs little, so it may join before it violates anything.
        reach = _REACH * (high - low) if at_hand else 1e-3 * (high - low)
        quota = (n_kept if at_hand else n_new) // 2
        for slope, sign, extreme in ((rise, 1.0, high), (fall, -1.0, low)):
            for i in range(n):
                eligible = (slot[i] >= 0) == at_hand
                scores[i] = sign * (slope[i] - bias) + reach if eligible else 0.0
            _mark_highest(scores, quota, sign * (extreme - bias) + reach, chosen)
    members, size = np.empty(n, np.intp), 0
    for i in range(n):
        members[size] = i
        size += chosen[i]
    return WorkingSet(members[:size], high - low, bias)


@jit
def _subtract_rows(
    residual: np.ndarray, values: np.ndarray, slots: np.ndarray, weights: np.ndarray, count: int
) -> None:
    """Subtract weighted rows, four to a pass over the residuals."""
    for k in range(count, count + 3):
        slots[k], weights[k] = slots[0], 0.0
    for k in range(0, count, 4):
        a, b, c, d = (
            values[slots[k]],
            values[slots[k + 1]],
            values[slots[k + 2]],
            values[slots[k + 3]],
        )
        p, q, r, s = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(residual)):
            residual[i] -= p * a[i] + q * b[i] + r * c[i] + s * d[i]


@jit
def improve(
    dual: Dual,
    beta: np.ndarray,
    residual: np.ndarray,
    rows: KernelRows,
    working: WorkingSet,
    tol: float,
    max_steps: int,
) -> tuple[int, int]:
    """Optimise the working set in place. Return the steps taken and the variables changed."""
    members = working.members
    goal = max(0.8 * tol, _ROUND_REDUCTION * working.violation)
    max_steps = min(max_steps, _STEPS_PER_MEMBER * len(members))
    values, n_steps = optimise_working_set(
        dual, beta, residual, rows, members, working.bias, goal, max_steps
    )
    slots, changes = np.empty(len(members) + 3, np.intp), np.empty(len(members) + 3)
    n_changed = 0
    for k in range(len(members)):
        row = members[k]
        slots[n_changed], changes[n_changed] = rows.slot[row], values[k] - beta[row]
        n_changed += values[k] != beta[row]
        beta[row] = values[k]
    _subtract_rows(residual, rows.values, slots, changes, n_changed)
    return n_steps, n_changed
