"""Newton steps on the free variables, which take a nearly optimal β to the limit of float64.

An interior point never reaches a bound, and putting it there disturbs an ill-conditioned problem
by far more than `tol`.
"""

import numpy as np

from sklearn_nnss02.svm.dual import Dual, extremes, slopes
from sklearn_nnss02.svm.qp.hessians import Hessian, cholesky_solver

_MAX_STEPS = 300
_MAX_FLOPS = 3e10
_RIDGE = 1e-14  # of the diagonal: the least that lets a singular block be factored


def polish(hessian: Hessian, dual: Dual, beta: np.ndarray, total: float, tol: float) -> None:
    """Improve β in place, and restore Σβ = `total`."""
    flops, is_stationary, previous = 0.0, False, np.inf
    for _ in range(_MAX_STEPS):
        rise, fall = slopes(dual, beta, dual.target - hessian.dot(beta))
        high, low, bias = extremes(rise, fall, dual.has_bias)
        rising, falling = rise == fall, np.zeros(len(beta), bool)
        if is_stationary or not rising.any():
            # Release the worst violators, unless the free variables' own rounding is as bad.
            noise = np.abs(rise[rising] - bias).max(initial=0)
            if high - low <= tol or (high - low <= 4 * noise and high - low > previous / 2):
                break
            previous = high - low
            if high - bias >= bias - low or not rising.any():
                rising[rise.argmax()] = high > bias
            if high - bias < bias - low or not is_stationary:
                falling[fall.argmin()] = low < bias
        free = np.flatnonzero(rising | falling)
        flops += len(free) ** 3 / 3
        if flops > _MAX_FLOPS or len(free) == 0:
            break
        slope = np.where(falling, fall, rise)[free] - bias
        is_positive = (beta[free] > 0) | ((beta[free] == 0) & ~falling[free])
        step = _newton_step(
            hessian.block(free), slope, total - beta.sum() if dual.has_bias else None
        )
        is_stationary = _move(beta, free, step, dual, is_positive)
    if dual.has_bias:
        _restore_sum(beta, dual, total)


def _newton_step(K: np.ndarray, slope: np.ndarray, deficit: float | None) -> np.ndarray:
    """Return the step to the minimum, among those that add up to `deficit` if it is given."""
    diagonal = K.diagonal() + (1e-6 * K.diagonal().mean() or 1.0)
    for ridge in _RIDGE * 100.0 ** np.arange(8):
        try:
            solve = cholesky_solver(K + np.diag(ridge * diagonal))
        except ArithmeticError:
            continue
        step = solve(slope)
        if deficit is not None:
            towards_sum = solve(np.ones(len(slope)))
            step += (deficit - step.sum()) / towards_sum.sum() * towards_sum
        return step
    return np.zeros(len(slope))


def _move(
    beta: np.ndarray, free: np.ndarray, step: np.ndarray, dual: Dual, is_positive: np.ndarray
) -> bool:
    """Follow `step` until a variable meets its bound or zero. Tell whether none did."""
    top = np.where(is_positive, dual.upper[free], 0)
    bottom = np.where(is_positive, 0, dual.lower[free])
    stop = np.where(step > 0, top, bottom)
    room = np.divide(stop - beta[free], step, out=np.full(len(step), np.inf), where=step != 0)
    length = min(1.0, room.min())
    beta[free] = np.where(room <= length, stop, (beta[free] + length * step).clip(bottom, top))
    return length == 1


def _restore_sum(beta: np.ndarray, dual: Dual, total: float) -> None:
    """Spread any deficit over the free variables or, if they lack the room, over all."""
    deficit = total - beta.sum()
    room = (dual.upper if deficit > 0 else dual.lower) - beta
    free_room = np.minimum(np.minimum(dual.upper - beta, beta - dual.lower), np.abs(beta))
    if free_room.sum() > abs(deficit):
        beta += deficit * free_room / free_room.sum()
    elif abs(deficit) > 1e-13 * np.abs(beta).sum() and room.any():
        beta += deficit * room / room.sum()
