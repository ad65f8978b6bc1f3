"""One round of decomposition: choose a working set, optimise it, and update every residual."""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.products import add_rows
from sklearn_nnss02.svm.dual import Dual, extremes, slopes
from sklearn_nnss02.svm.smo.steps import KernelRows, lay_out, take_steps

# A round ends once it has cut the violation to this share: the rest of the problem has moved.
_ROUND_REDUCTION = 0.1
_STEPS_PER_MEMBER = 20
_ROUND_WORK = 5 * 10**8  # steps times members: half a second at worst, so that Ctrl-C is heard
_REACH = 0.05  # of the violation


class WorkingSet(NamedTuple):
    members: np.ndarray
    violation: float
    bias: float
    n_free: int


@jit(inline="always")
def batch_size(n_admitted: int) -> int:
    """Return how many new rows a round may add. Early choices are poor, so batches start small."""
    return min(max(32, n_admitted // 3), 256)


@jit(_nrt=False, no_cpython_wrapper=True)
def _count_above(scores: np.ndarray, threshold: float) -> int:
    count = 0
    for i in range(len(scores)):
        count += scores[i] > threshold
    return count


@jit(_nrt=False, no_cpython_wrapper=True)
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
            if quota - n_above <= min(quota // 8, 32):
                low = high
                break
    n_ties = quota - n_above
    for i in range(len(scores)):
        if scores[i] > low and (scores[i] > high or n_ties > 0):
            n_ties -= scores[i] <= high
            chosen[i] = True


@jit
def choose_working_set(
    dual: Dual, beta: np.ndarray, residual: np.ndarray, slot: np.ndarray, size: int, n_new: int
) -> WorkingSet:
    """Choose the worst violators: up to `size`, of which `n_new` may lack their rows."""
    n = len(beta)
    rise, fall = slopes(dual, beta, residual)
    high, low, bias = extremes(rise, fall, dual.has_bias)
    violation, scores, chosen = high - low, np.empty(n), np.empty(n, np.bool_)
    for i in range(n):
        chosen[i] = False
    for slope, sign in ((rise, 1.0), (fall, -1.0)):
        for i in range(n):
            scores[i] = sign * (slope[i] - bias) + 1e-3 * violation if slot[i] < 0 else 0.0
        _mark_highest(scores, n_new // 2, 2 * violation, chosen)
    # A row that is at hand costs little, so it may join before it violates anything. The free
    # variables come first: they hold the function in place while the others move.
    n_free, room = 0, size
    for i in range(n):
        is_free = rise[i] == fall[i]
        score = max(rise[i] - bias, bias - fall[i]) + violation * (_REACH + is_free)
        scores[i] = score if slot[i] >= 0 else 0.0
        n_free, room = n_free + is_free, room - chosen[i]
    _mark_highest(scores, room, 3 * violation, chosen)
    members, count = np.empty(n, np.intp), 0
    for i in range(n):
        members[count] = i
        count += chosen[i]
    return WorkingSet(members[:count], violation, bias, n_free)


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
    max_steps = min(max_steps, _STEPS_PER_MEMBER * len(members), _ROUND_WORK // (len(members) + 1))
    sub = lay_out(dual, beta, residual, rows, members, working.bias)
    zeros = np.empty(len(sub.rise), sub.rise.dtype)
    for k in range(len(zeros)):
        zeros[k] = 0
    n_steps = take_steps(sub, rows, members, zeros, dual.epsilon, goal, max_steps)
    slots, changes = np.empty(len(members), np.intp), np.empty(len(members))
    n_changed = 0
    for k in range(len(members)):
        row, value = members[k], sub.beta[sub.place[k]]
        slots[n_changed], changes[n_changed] = rows.slot[row], beta[row] - value
        n_changed += value != beta[row]
        beta[row] = value
    add_rows(rows.values, slots[:n_changed], changes[:n_changed], residual)
    return n_steps, n_changed
