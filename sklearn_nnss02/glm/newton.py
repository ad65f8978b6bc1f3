"""Minimise a loss plus a prior by Newton's method, with conjugate gradients for each step."""

from typing import NamedTuple, Protocol

import numpy as np

from sklearn_nnss02.glm.prior import Curvature, Prior
from sklearn_nnss02.optimize.conjugate_gradient import Operator, conjugate_gradient

# A step is worth solving roughly only: the next one starts from a better expansion.
_STEP_ACCURACY = 0.2
_MAX_CG_ITERATIONS = 300
# Under 1e-10 of a step nothing is left to gain.
_MAX_HALVINGS = 33


class Loss(Protocol):
    """A convex loss of a stack of maps."""

    def evaluate(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the value and the gradient."""

    def newton_system(self, curvature: Curvature) -> tuple[Operator, Operator]:
        """Return the product with Hessian + `curvature`, and an approximate inverse of it.

        The Hessian is that at the point last evaluated.
        """


class Solution(NamedTuple):
    maps: np.ndarray
    n_iter: int
    converged: bool


def reciprocal(diagonal: np.ndarray) -> np.ndarray:
    """Invert a diagonal. Where it is 0 nothing determines the unknown, which then stays put."""
    return np.divide(1.0, diagonal, out=np.zeros(diagonal.shape), where=diagonal > 1e-300)


def minimize(loss: Loss, prior: Prior, start: np.ndarray, gain: float, max_iter: int) -> Solution:
    """Descend until a step promises to lower the objective by less than `gain`."""
    maps, caution = start, 1.0
    value, loss_gradient = loss.evaluate(maps)
    value += prior.value(maps)
    for n_iter in range(1, max_iter + 1):
        gradient, curvature = prior.expand(maps, caution)
        gradient += loss_gradient
        product, precondition = loss.newton_system(curvature)
        step = conjugate_gradient(
            product, precondition, -gradient, _MAX_CG_ITERATIONS, reduction=_STEP_ACCURACY
        )
        promise = -0.5 * np.vdot(gradient, step)
        # Below this the values differ by rounding only, and cannot judge a step.
        rounding = 1e-14 * abs(value)
        if promise <= gain:
            return Solution(maps + step, n_iter, True)
        for halvings in range(_MAX_HALVINGS):
            length = 0.5**halvings
            trial = maps + length * step
            trial_value, loss_gradient = loss.evaluate(trial)
            trial_value += prior.value(trial)
            if trial_value <= value - 0.2 * length * promise + rounding:
                break
        else:
            return Solution(maps, n_iter, True)
        maps, value = trial, trial_value
        caution = min(1.0, 4 * caution) if halvings else max(caution / 2, 1e-3)
    return Solution(maps, max_iter, False)
