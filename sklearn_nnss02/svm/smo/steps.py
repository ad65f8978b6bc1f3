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

_INDEX_MASK = 2**13 - 1
_PADDING = 32  # variables that cannot move fill the last vector, so that no loop has a scalar tail
MAX_WORKING_SET = _INDEX_MASK - _PADDING


class KernelRows(NamedTuple):
    """Row i of the kernel matrix is ``values[slot[i]]``, or is missing if ``slot[i]`` is −1.

    Rows are filled up with zeros to the `padded` length.
    """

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


@jit(_nrt=False, no_cpython_wrapper=True)
def _move_and_pick_first(
    residual: np.ndarray, rise: np.ndarray, row_i: np.ndarray, row_j: np.ndarray, step: float
) -> int:
    """Apply a step to the residuals, and return the variable that now has the highest rise."""
    best = _key(residual.dtype.type(-np.inf), 0)
    for k in range(len(residual)):
        residual[k] -= step * (row_i[k] - row_j[k])
        best = max(best, _key(residual[k] + rise[k], k))
    return best & _INDEX_MASK


@jit(_nrt=False, no_cpython_wrapper=True)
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


@jit(_nrt=False, no_cpython_wrapper=True)
def _locate_row(
    matrix: np.ndarray, slot: np.ndarray, i: int, rows: KernelRows, members: np.ndarray
) -> int:
    """Return the slot of variable i's kernel row, gathering it from the cache on first use."""
    if slot[i] < 0:
        source, out = rows.values[rows.slot[members[i]]], matrix[i]
        for k in range(len(members)):
            out[k] = source[np.uint64(members[k])]
        for k in range(len(members), len(out)):
            out[k] = 0
        slot[i] = i
    return slot[i]


@jit(forceinline=True, no_cpython_wrapper=True)
def _advance(value: float, step: float, stop: float) -> float:
    """Land exactly on `stop` where only rounding keeps a step from it."""
    return stop if abs(step) >= abs(stop - value) * (1 - 1e-13) else value + step


@jit(inline="always")
def padded(n: int) -> int:
    """Return the length of a row for `n` variables and the origin."""
    return (n // _PADDING + 1) * _PADDING


class Subproblem(NamedTuple):
    """The working set, laid out for vector loops. Member k is variable ``place[k]``.

    Variable i has the kernel row ``matrix[slot[i]]``, and the origin comes after the members.
    """

    place: np.ndarray
    origin: int
    beta: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    shift: np.ndarray  # ±ε, added to the residual so that it is small on the edge of the tube
    residual: np.ndarray
    rise: np.ndarray  # offsets from the shifted residual, as is `fall`
    fall: np.ndarray
    diagonal: np.ndarray
    matrix: np.ndarray
    slot: np.ndarray


@jit(no_cpython_wrapper=True)
def lay_out(
    dual: Dual,
    beta: np.ndarray,
    residual: np.ndarray,
    rows: KernelRows,
    members: np.ndarray,
    bias: float,
) -> Subproblem:
    """Copy the members' state, in the precision of `rows`, with `bias` taken off the residuals.

    A set that has most of the variables uses the cached rows where they are.
    """
    in_place = 2 * len(members) > len(beta) and len(beta) <= MAX_WORKING_SET
    origin = len(beta) if in_place else len(members)
    size, dtype = padded(origin), rows.values.dtype
    exact, rounded = np.empty((4, size)), np.empty((4, size), dtype)
    sub = Subproblem(
        np.empty(len(members), np.intp), origin, exact[0], exact[1], exact[2], exact[3],
        rounded[0], rounded[1], rounded[2], rounded[3],
        rows.values if in_place else np.empty((origin, size), dtype), np.empty(size, np.intp),
    )  # fmt: skip
    for i in range(size):
        rounded[0, i], rounded[1, i], rounded[2, i], rounded[3, i] = 0.0, -np.inf, np.inf, 0.0
    for k in range(len(members)):
        row = members[k]
        i = sub.place[k] = row if in_place else k
        sub.beta[i], sub.lower[i], sub.upper[i] = beta[row], dual.lower[row], dual.upper[row]
        error = residual[row] - bias
        shift = sub.shift[i] = -dual.epsilon if error > 0 else dual.epsilon
        sub.residual[i], sub.diagonal[i] = error + shift, rows.diagonal[row]
        sub.rise[i] = rise_offset(beta[row], dual.upper[row], dual.epsilon) - shift
        sub.fall[i] = fall_offset(beta[row], dual.lower[row], dual.epsilon) - shift
        sub.slot[i] = rows.slot[row] if in_place else -1
    sub.beta[origin] = 0.0
    if not dual.has_bias:
        sub.rise[origin] = sub.fall[origin] = 0.0
    return sub


# Reference counts would cost as much as a small step does.
@jit(_nrt=False, no_cpython_wrapper=True)
def take_steps(
    sub: Subproblem,
    rows: KernelRows,
    members: np.ndarray,
    zeros: np.ndarray,
    epsilon: float,
    tol: float,
    max_steps: int,
) -> int:
    """Move pairs of variables until the violation is within `tol`, and return how many."""
    _, origin, beta, lower, upper, shift, residual, rise, fall, diagonal, matrix, slot = sub
    real = matrix.dtype.type
    i = _move_and_pick_first(residual, rise, zeros, zeros, real(0))
    for n_steps in range(max_steps):
        high = residual[i] + rise[i]
        if not high > -np.inf:
            return n_steps
        row_i = zeros if i == origin else matrix[_locate_row(matrix, slot, i, rows, members)]
        # Curvature below this is rounding, or the kernel is indefinite.
        flat = real(np.finfo(real).eps * abs(diagonal[i]) + np.sqrt(np.finfo(real).tiny))
        j, worst = _pick_second(residual, fall, diagonal, row_i, diagonal[i], high, flat)
        slope = high - (residual[j] + fall[j])
        if not (slope > 0 and high - (residual[worst] + fall[worst]) > tol):
            return n_steps
        row_j = zeros if j == origin else matrix[_locate_row(matrix, slot, j, rows, members)]
        curvature = max((diagonal[i] - row_i[j]) + (diagonal[j] - row_i[j]), flat)
        # The slope changes at zero, so a step ends there.
        top = np.inf if i == origin else (0.0 if beta[i] < 0 else upper[i])
        bottom = -np.inf if j == origin else (0.0 if beta[j] > 0 else lower[j])
        step = min(np.float64(slope) / curvature, top - beta[i], beta[j] - bottom)
        beta[i], beta[j] = _advance(beta[i], step, top), _advance(beta[j], -step, bottom)
        for k in (i, j):
            if k != origin:
                rise[k] = rise_offset(beta[k], upper[k], epsilon) - shift[k]
                fall[k] = fall_offset(beta[k], lower[k], epsilon) - shift[k]
        i = _move_and_pick_first(residual, rise, row_i, row_j, real(step))
    return max_steps
