"""Sequential minimal optimisation within a working set.

Pairs are chosen by the second-order rule of Fan, Chen and Lin (2005). A machine without a bias
gets one more variable, unbounded and at the origin of feature space: it absorbs Σβ, so that the
same pair steps serve both kinds.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from sklearn_nnss02._core.jit import OPTIONS, jit
from sklearn_nnss02.svm.dual import Dual, fall_offset, rise_offset

_INDEX_MASK = 2**11 - 1
MAX_WORKING_SET = _INDEX_MASK  # one index is the origin's
_PADDING = 32  # variables that cannot move fill the last vector, so that no loop has a scalar tail


class KernelRows(NamedTuple):
    """Row i of the kernel matrix is ``values[slot[i]]``, or is missing if ``slot[i]`` is −1."""

    values: np.ndarray
    slot: np.ndarray
    diagonal: np.ndarray


def _key(value: float, index: int) -> int:
    """Pack the leading bits of `value` and `index` into an integer that sorts as the value does.

    The maximum of integers vectorises; an argmax of floats does not.
    """
    bits = int(np.float64(value).view(np.int64))
    return (bits ^ (bits >> 63 & 2**63 - 1)) & ~_INDEX_MASK | index


@overload(_key, jit_options={**OPTIONS, "forceinline": True})
def _key_kernel(value: Any, index: Any) -> Callable[[Any, Any], Any]:
    real: Any = np.float32 if value == types.float32 else np.float64
    integer: Any = np.int32 if value == types.float32 else np.int64
    magnitude = np.iinfo(integer).max

    def kernel(value: Any, index: Any) -> Any:
        bits = real(value).view(integer)
        ordered = integer(bits ^ magnitude) if bits < 0 else bits
        return integer(ordered & ~_INDEX_MASK | index)

    return kernel


@jit
def _move_and_pick_first(
    residual: np.ndarray, rise: np.ndarray, row_i: np.ndarray, row_j: np.ndarray, step: float
) -> int:
    """Apply a step to the residuals, and return the variable that now has the highest rise."""
    best = _key(residual.dtype.type(-np.inf), 0)
    for k in range(len(residual)):
        residual[k] -= step * (row_i[k] - row_j[k])
        best = max(best, _key(residual[k] + rise[k], k))
    return best & _INDEX_MASK


@jit
def _pick_second(
    residual: np.ndarray,
    fall: np.ndarray,
    diagonal: np.ndarray,
    row: np.ndarray,
    own: float,
    high: float,
    flat: float,
) -> tuple[int, int]:
    """Return the partner that gains most, and the one that violates the conditions most."""
    zero = residual.dtype.type(0)
    best = worst = _key(zero, 0)
    for k in range(len(residual)):
        slope = high - (residual[k] + fall[k])
        slope = slope if slope > zero else zero
        curvature = (own - row[k]) + (diagonal[k] - row[k])
        curvature = curvature if curvature > flat else flat
        best = max(best, _key(abs(slope * slope / curvature), k))
        worst = max(worst, _key(abs(slope), k))
    return best & _INDEX_MASK, worst & _INDEX_MASK


@jit
def _gather(source: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(members)):
        out[k] = source[np.uint64(members[k])]
    for k in range(len(members), len(out)):
        out[k] = 0


@jit(inline="always")
def _advance(value: float, step: float, stop: float) -> float:
    """Land exactly on `stop` where only rounding keeps a step from it."""
    return stop if abs(step) >= abs(stop - value) * (1 - 1e-13) else value + step


@jit
def optimise_working_set(
    dual: Dual,
    beta: np.ndarray,
    residual: np.ndarray,
    rows: KernelRows,
    members: np.ndarray,
    bias: float,
    tol: float,
    max_steps: int,
) -> tuple[np.ndarray, int]:
    """Return the new β of `members`, once their violation is within `tol`, and the steps taken.

    The work is done in the precision of `rows`, on residuals that subtracting `bias` makes small.
    """
    real, epsilon, n = rows.values.dtype.type, dual.epsilon, len(members)
    size = (n // _PADDING + 1) * _PADDING
    local = np.empty((size + 4, size), rows.values.dtype)
    centred, rise, fall, diagonal = local[size], local[size + 1], local[size + 2], local[size + 3]
    state = np.empty((4, size))
    value, lower, upper, used = state[0], state[1], state[2], state[3]
    for k in range(size):
        value[k] = lower[k] = upper[k] = used[k] = centred[k] = diagonal[k] = local[n, k] = 0
        if k < n:
            row = members[k]
            value[k], lower[k], upper[k] = beta[row], dual.lower[row], dual.upper[row]
            centred[k], diagonal[k] = residual[row] - bias, rows.diagonal[row]
        rise[k] = rise_offset(value[k], upper[k], epsilon)
        fall[k] = fall_offset(value[k], lower[k], epsilon)
    if not dual.has_bias:
        rise[n] = fall[n] = 0
    used[n] = 1

    i = _move_and_pick_first(centred, rise, local[n], local[n], real(0))
    for n_steps in range(max_steps):
        if not used[i]:
            _gather(rows.values[rows.slot[members[i]]], members, local[i])
            used[i] = 1
        high = centred[i] + rise[i]
        # Curvature below this is rounding, or the kernel is indefinite.
        flat = real(np.finfo(real).eps * abs(diagonal[i]) + np.sqrt(np.finfo(real).tiny))
        j, worst = _pick_second(centred, fall, diagonal, local[i], diagonal[i], high, flat)
        slope = high - (centred[j] + fall[j])
        if not (slope > 0 and high - (centred[worst] + fall[worst]) > tol):
            return value, n_steps
        if not used[j]:
            _gather(rows.values[rows.slot[members[j]]], members, local[j])
            used[j] = 1
        curvature = max((diagonal[i] - local[i, j]) + (diagonal[j] - local[i, j]), flat)
        # The slope changes at zero, so a step ends there.
        top = np.inf if i == n else (0.0 if value[i] < 0 else upper[i])
        bottom = -np.inf if j == n else (0.0 if value[j] > 0 else lower[j])
        step = min(np.float64(slope) / curvature, top - value[i], value[j] - bottom)
        value[i], value[j] = _advance(value[i], step, top), _advance(value[j], -step, bottom)
        for k in (i, j):
            if k != n:
                rise[k] = rise_offset(value[k], upper[k], epsilon)
                fall[k] = fall_offset(value[k], lower[k], epsilon)
        i = _move_and_pick_first(centred, rise, local[i], local[j], real(step))
    return value, max_steps
