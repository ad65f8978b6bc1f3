"""Minimise a loss plus a prior by Newton's method, with conjugate gradients for each step."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from sklearn_nnss02.glm.prior import Curvature, Prior
from sklearn_nnss02.optimize.conjugate_gradient import Operator, conjugate_gradient

# What conjugate gradients leave of a step's residual, unless they run out of products.
ROUGH, MAX_PRODUCTS = 0.2, 300
# So the last step gains about this many times what it leaves.
LAST_STEP_GAIN = ROUGH**-2
# A step that gains this much more than it promised was too short: the curvature is falling.
_UNDERSHOOT = 1.17
# Under a prior that is not convex, single voxels go on tipping between equally good minima long
# after the map has settled. The descent ends when steps this close to the goal stop shrinking.
_TRICKLE = 3e3
# Where rounding stalls the descent, this share of the objective may be left without a warning.
_NEGLIGIBLE_SHARE = 1e-6
# Values closer than this share of the objective differ by rounding only, and cannot judge a step.
_ROUNDING = 1e-14


class Loss(Protocol):
    """A convex loss of a stack of maps."""

    def evaluate(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the value and the gradient."""

    def newton_step(self, gradient: np.ndarray, curvature: Curvature) -> np.ndarray:
        """Roughly solve (Hessian + curvature)·step = −gradient, at the point last evaluated."""


class Solution(NamedTuple):
    maps: np.ndarray
    n_iter: int
    converged: bool


class _Point(NamedTuple):
    maps: np.ndarray
    value: float
    loss_gradient: np.ndarray


def reciprocal(diagonal: np.ndarray) -> np.ndarray:
    """Invert a diagonal. Where it is 0 nothing determines the unknown, which then stays put."""
    return np.divide(1.0, diagonal, out=np.zeros(diagonal.shape), where=diagonal > 1e-300)


def rough_step(
    product: Operator, precondition: Operator, gradient: np.ndarray, **options: Any
) -> np.ndarray:
    """Solve for a Newton step roughly, since the next one starts from a better expansion."""
    options.setdefault("reduction", ROUGH)
    return conjugate_gradient(product, precondition, -gradient, MAX_PRODUCTS, **options)


def minimize(
    loss: Loss, prior: Prior, start: np.ndarray, gain: float, max_iter: int, radius: float = np.inf
) -> Solution:
    """Descend until a step promises to lower the objective by less than `gain`.

    The loss is nearly quadratic within `radius`, so that a shorter last step needs no check.
    """

    def visit(maps: np.ndarray) -> _Point:
        value, gradient = loss.evaluate(maps)
        return _Point(maps, value + prior.value(maps), gradient)

    point, caution, promise = visit(start), 1.0, np.inf
    last: tuple[np.ndarray, Curvature, np.ndarray] | None = None  # once a step has overshot
    size = 0.0  # of the objective, whose rounding errors stay where it falls to nothing
    for n_iter in range(1, max_iter + 1):
        size = max(size, abs(point.value))
        gradient, curvature = prior.expand(point.maps, caution)
        gradient += point.loss_gradient
        if last:
            curvature = prior.refined(curvature, point.maps, *last)
        step = loss.newton_step(gradient, curvature)
        promise, last_promise = -0.5 * float(np.vdot(gradient, step)), promise
        if promise <= gain:
            is_trusted = not last and np.vdot(step, step) ** 0.5 <= radius
            is_safe = is_trusted or visit(point.maps + step).value <= point.value + gain
            return Solution(point.maps + step * is_safe, n_iter, True)
        if not prior.is_convex and last_promise < promise < _TRICKLE * gain:
            return Solution(point.maps, n_iter, True)
        following, length = _line_search(visit, point, step, promise, _ROUNDING * size)
        if following.value >= point.value and promise > last_promise / 2:
            is_close = promise <= max(_TRICKLE * gain, _NEGLIGIBLE_SHARE * size)
            return Solution(point.maps, n_iter, is_close)
        last = (point.maps, curvature, step) if last or length < 1 else None
        point = following
        caution = min(1.0, 4 * caution) if length < 1 else max(caution / 2, 1e-3)
    return Solution(point.maps, max_iter, False)


def _line_search(
    visit: Callable[[np.ndarray], _Point],
    origin: _Point,
    step: np.ndarray,
    promise: float,
    rounding: float,
) -> tuple[_Point, float]:
    """Return the last point visited, which is lower if any is, and the length of the step to it."""
    point, length = visit(origin.maps + step), 1.0
    if origin.value - point.value > _UNDERSHOOT * promise + rounding:
        longer = visit(origin.maps + 2 * step)
        return (longer, 2.0) if longer.value < point.value else (visit(point.maps), 1.0)
    while not point.value <= origin.value - 0.2 * length * promise + rounding:
        if not length * promise > rounding:
            return visit(origin.maps), 0.0
        # An outlier on the wrong side has no curvature, and can lengthen a step without bound.
        length /= 2 if length > 0.1 else 8
        point = visit(origin.maps + length * step)
    return point, length
